"""lstmtrt build"""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from .flags import BuildFlags, SkipVerifying, SourceFlags
from .verb import Result, Status

if TYPE_CHECKING:
    from ..api.loaded_model import Built


def build(
    source: SourceFlags,
    out: Annotated[str, Option("-o", "--out", metavar="PLAN", help="The plan to write.")],
    options: BuildFlags,
    no_verify: SkipVerifying = False,
) -> Result:
    """Build and verify an engine, and save its plan.

    Example: lstmtrt build model.h5 --shape batch=1:8:64 -o model.plan
    """
    from ..api.loaded_model import LoadedModel
    from .console import metering

    task = source.task(**options.options(), verify=not no_verify)
    with metering() as meter:
        meter.stage(f"Reading {task.source}")
        built = LoadedModel.read(task).build_plan(out, meter.stage)
    return outcome(built, out)


def outcome(built: "Built", written: str) -> Result:
    """What was compared, and what was written or held back."""
    from ..api.description import describe_plan
    from .console import text
    from .description import show_plan

    plan, report = describe_plan(built.info), built.report
    compared = text("Not verified: nothing was compared.", "yellow") if report is None else report
    data = {**plan, "verification": None if report is None else report.to_dict()}
    if not built.ok:
        why = "the outputs differ" if report is None or report._findings.differs else "it could not be verified"
        held_back = text(f"{written} was not written, since {why}.", "bold red")
        return Result([compared, text(""), held_back], {"path": None, **data}, Status.OUTPUTS_DIFFER)
    shown = [*show_plan(plan), text(""), compared, text(""), text(f"Wrote {written}", "bold")]
    return Result(shown, {"path": written, **data})
