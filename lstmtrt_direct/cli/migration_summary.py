"""The table and the JSON report of a migration."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from .._files import write_atomically
from ..api.migration.outcome import Outcome, State
from .console import message, section, table, text
from .verb import Result, Status

REPORT_NAME = "report.json"
_STYLES: dict[State, str] = {"built": "green", "differs": "red", "failed": "red", "interrupted": "yellow"}
_STATUSES: dict[State, Status] = {
    "differs": Status.OUTPUTS_DIFFER, "failed": Status.BAD_INPUT, "interrupted": Status.INTERRUPTED,
}  # fmt: skip


def summarise(outcomes: Sequence[Outcome], passed_over: Mapping[str, str], folder: Path) -> Result:
    status = max(_STATUSES.get(outcome.status, Status.GOOD) for outcome in outcomes)
    counts = Counter(outcome.status for outcome in outcomes)
    report = {
        "ok": status is Status.GOOD,
        "counts": counts,
        "models": [outcome.model_dump() for outcome in outcomes],
        "passed_over": passed_over,
    }
    write_atomically(folder / REPORT_NAME, json.dumps(report, indent=2) + "\n")
    rows = [
        (each.name, text(each.status, _STYLES.get(each.status, "")), f"{each.seconds:.0f}", message(each.detail))
        for each in outcomes
    ]
    warnings = [(outcome.name, warning) for outcome in outcomes for warning in outcome.warnings]
    tensorrts = " and ".join(sorted({each.tensorrt for each in outcomes if each.tensorrt and each.plan}))
    total = ", ".join(f"{count} {state}" for state, count in counts.items())
    shown = [
        table(("Model", "Result", "Seconds", ""), rows),
        *section("Warnings", ("", ""), warnings),
        *section("Passed over", ("", ""), list(passed_over.items())),
        text(""),
        text(f"{total}. {f'The plans are for {tensorrts}. ' if tensorrts else ''}See {folder / REPORT_NAME}", "bold"),
    ]
    return Result(shown, report, status)
