"""The table and the JSON report of a migration."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from .._files import write_atomically
from ..api.migration.listing import Listing
from ..api.migration.outcome import Outcome, State
from .console import message, section, table, text
from .verb import Result, Status

REPORT_NAME = "report.json"
_STYLES: dict[State, str] = {
    "built": "green", "partial": "yellow", "differs": "red", "failed": "red", "interrupted": "yellow",
}  # fmt: skip
_STATUSES: dict[State, Status] = {
    "differs": Status.OUTPUTS_DIFFER, "failed": Status.BAD_INPUT, "interrupted": Status.INTERRUPTED,
}  # fmt: skip
_ASKS_FOR_SETTINGS = re.compile(
    r"\bfacts?\b|(in|out)puts=|dropout=|\bshapes\b|example_inputs|--(set|input|output|example|io)\b|register_"
)
_MOST_PASSED_OVER = 40  # a folder of data may hold thousands
_MAX_NOTE_LENGTH = 400


def summarise(outcomes: Sequence[Outcome], listing: Listing, folder: Path) -> Result:
    outcomes = [_with_place_for_settings(outcome, listing.settings[outcome.name]) for outcome in outcomes]
    status = max(_STATUSES.get(outcome.status, Status.GOOD) for outcome in outcomes)
    counts = Counter(outcome.status for outcome in outcomes)
    report = {
        "ok": status is Status.GOOD,
        "counts": counts,
        "models": [outcome.model_dump() for outcome in outcomes],
        "passed_over": listing.passed_over,
    }
    write_atomically(folder / REPORT_NAME, json.dumps(report, indent=2) + "\n")
    rows = [
        (each.name, text(_result(each), _STYLES.get(each.status, "")), f"{each.seconds:.0f}", message(_account(each)))
        for each in outcomes
    ]
    warnings = [
        (each.name, warning) for each in outcomes for warning in each.warnings if warning not in each.assumptions
    ]
    passed_over = list(listing.passed_over.items())
    if (more := len(passed_over) - _MOST_PASSED_OVER) > 0:
        passed_over[_MOST_PASSED_OVER:] = [(f"and {more} more", f"see {REPORT_NAME}")]
    tensorrts = " and ".join(sorted({each.tensorrt for each in outcomes if each.tensorrt and each.plan}))
    total = ", ".join(f"{count} {state}" for state, count in counts.items())
    shown = [
        table(("Model", "Result", "Seconds", ""), rows),
        *section("Warnings", ("", ""), warnings),
        *section("Passed over", ("", ""), passed_over),
        text(""),
        text(f"{total}. {f'The plans are for {tensorrts}. ' if tensorrts else ''}See {folder / REPORT_NAME}", "bold"),
    ]
    return Result(shown, report, status)


def _with_place_for_settings(outcome: Outcome, place: str) -> Outcome:
    """A reader's message names the arguments of `read` and the flags of `build`."""
    if outcome.status != "failed" or not _ASKS_FOR_SETTINGS.search(outcome.detail):
        return outcome
    how = (
        f"This model's settings go in {place}, as in facts = {{ NAME = VALUE }}, inputs = [...], outputs = [...], "
        'shapes = { AXIS = [MIN, OPT, MAX] }, examples = ["1x20x8"] or layers = "FILE.py". '
        "--set NAME=VALUE states a fact for every model."
    )
    return outcome.model_copy(update={"detail": f"{outcome.detail}\n{how}"})


def _result(outcome: Outcome) -> str:
    return f"{outcome.status} (partial)" if outcome.partial and outcome.status != "partial" else outcome.status


def _account(outcome: Outcome) -> str:
    """The verdict, and below it all that limits what the verdict means."""
    notes = [
        ("Takes", ", ".join(outcome.inputs)),
        ("Gives", ", ".join(outcome.outputs)),
        ("Compared with", outcome.compared_with or ""),
        *(
            ("Note", each)
            for each in outcome.changes
            if re.search(r"\b(was cut|left out|is partial|turned off|cannot be freed)\b", each)
        ),
        *(("Assumed", each) for each in outcome.assumptions),
        *(("Unused", each) for each in outcome.unused),
    ]
    lines = (
        f"{kind}: {note[:_MAX_NOTE_LENGTH]}{'...' * (len(note) > _MAX_NOTE_LENGTH)}" for kind, note in notes if note
    )
    return "\n".join([outcome.detail, *lines])
