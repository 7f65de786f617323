"""lstmtrt export-triton"""

from pathlib import Path
from typing import Annotated

from typer import Option

from .._errors import Error
from .build import outcome
from .flags import BuildFlags, SkipVerifying, SourceFlags
from .verb import Result


def export_triton(
    source: SourceFlags,
    out: Annotated[str, Option("-o", "--out", metavar="FOLDER", help="The model repository to add the model to.")],
    options: BuildFlags,
    name: Annotated[str | None, Option(help="The model's name in Triton. The default is its file's.")] = None,
    python_backend: Annotated[
        bool, Option("--python-backend", help="Serve with this package's own runtime, which takes any plan.")
    ] = False,
    simulate: Annotated[
        bool, Option("--simulate", help="Serve with the simulator, to try clients where there is no GPU.")
    ] = False,
    no_verify: SkipVerifying = False,
) -> Result:
    """Add a plan or a model to a Triton model repository.

    Example: lstmtrt export-triton model.plan --python-backend -o models
    """
    from ..api.loaded_model import LoadedModel
    from ..api.naming import default_name
    from ..readers.formats import is_plan
    from ..runtime.engine import Engine
    from ..runtime.plan import Plan, plan_files
    from ..serving.triton import export_repository
    from .console import metering, text

    task = source.task(**options.options(), verify=not no_verify)
    name = name or default_name(task.source)
    if is_plan(Path(task.source)):
        task.refuse_settings("a plan")
        if simulate:
            raise Error(f"{task.source} is a plan, which cannot be simulated; give the model instead")
        engine = Engine(Plan.load(task.source), [str(path) for path in plan_files(task.source)])
        written = str(export_repository(engine, out, name, python_backend=python_backend))
        return Result([text(f"Wrote {written}", "bold")], {"path": written})
    with metering() as meter:
        meter.stage(f"Reading {task.source}")
        built = LoadedModel.read(task).build(meter.stage)
    if built.ok:
        simulated = built.model if simulate else None
        export_repository(built.engine, out, name, python_backend=python_backend, simulated=simulated)
    return outcome(built, str(Path(out, name)))
