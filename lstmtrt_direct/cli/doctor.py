"""lstmtrt doctor"""

from typing import Annotated, Any

from typer import Option

from .verb import Result, Status


def doctor(
    self_test: Annotated[
        bool, Option("--self-test", help="Also build and run a matrix of small models, in about a minute.")
    ] = False,
) -> Result:
    """Say what works on this machine, and what to install."""
    from ..api.machine import survey
    from .console import section, text

    machine = survey()
    found = [(name, version or "none") for name, version in machine["found"].items()]
    abilities = [
        (each["ability"], text("yes", "green") if each["works"] else text("no", "yellow"), each["detail"])
        for each in machine["abilities"]
    ]
    _, *shown = *section("Found", ("", ""), found), *section("What works here", ("",) * 3, abilities)
    if not self_test:
        return Result(shown, machine)
    tested = _self_test()
    return Result([*shown, *tested.shown], {**machine, "self_test": tested.data}, tested.status)


def _self_test() -> Result:
    from ..api.self_test import self_test
    from .console import metering, section, text

    def row(trial: dict[str, Any]) -> tuple[Any, ...]:
        error = "" if trial["error"] is None else f"{trial['error']:.0e}"
        verdict = text("FAILED", "bold red") if trial["fault"] else text("ok", "green")
        return trial["model"], trial["precision"], trial["strategy"], f"{trial['seconds']:.1f}", error, verdict

    with metering() as meter:
        found = self_test(meter.stage)
    trials = found["trials"]
    faults = [(f"{each['model']}, {each['precision']}, {each['strategy']}", each["fault"]) for each in trials]
    faults = [(name, fault) for name, fault in faults if fault]
    verdict = f"{len(trials) - len(faults)} of {len(trials)} agree with the reference"
    shown = [
        *section("Self-test", ("Model", "Precision", "Strategy", "Seconds", "Error", "Result"), list(map(row, trials))),
        *section("Faults", ("", ""), faults),
        text(""),
        text(f"{verdict}, built with {found['tensorrt']} and run on {found['ran_on']}.", "bold"),
    ]
    return Result(shown, found, Status.of_comparison(not faults))
