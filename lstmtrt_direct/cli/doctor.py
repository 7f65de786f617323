"""lstmtrt doctor"""

from .verb import Result


def doctor() -> Result:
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
    return Result(shown, machine)
