"""lstmtrt verify"""

from pathlib import Path
from typing import Annotated

from typer import Option

from .._errors import Error
from .flags import BuildFlags, SourceFlags
from .verb import Result, Status


def verify(
    source: SourceFlags,
    options: BuildFlags,
    plan: Annotated[
        str | None, Option("--plan", metavar="PLAN", help="Verify this plan instead of a new engine. It needs a GPU.")
    ] = None,
    reports: Annotated[
        list[str] | None, Option("-o", "--report", metavar="FILE", help="Also save the report, as .html or .json.")
    ] = None,
) -> Result:
    """Compare the translation with the source, and explain any difference.

    Example: lstmtrt verify model.h5 --io io.npz -o report.html
    """
    from ..api.loaded_model import LoadedModel
    from ..runtime.engine import load_engine
    from ..runtime.plan import plan_files
    from ..system.cuda import why_no_gpu
    from .console import metering, text

    task = source.task(**options.options())
    if plan and (reason := why_no_gpu()):
        raise Error(f"{plan} cannot run here: {reason}. Without --plan, the same network is simulated")
    with metering() as meter:
        meter.stage(f"Reading {task.source}")
        loaded = LoadedModel.read(task, defer_check=True)
        for path in reports or ():
            loaded.check_output(path, *(plan_files(plan) if plan else ()))
        meter.stage("Verifying")
        report = loaded.verify(load_engine(plan) if plan else None)
    for path in reports or ():
        report.save(Path(path))
    saved = [text(f"Wrote {path}") for path in reports or ()]
    return Result([report, *saved], report.to_dict(), Status.of_comparison(report.ok))
