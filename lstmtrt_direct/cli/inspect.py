"""lstmtrt inspect"""

from pathlib import Path
from typing import TYPE_CHECKING

from .._errors import Error
from .flags import SourceFlags
from .verb import Result, Status

if TYPE_CHECKING:
    from ..api.task import Task


def inspect(source: SourceFlags) -> Result:
    """Show the inputs, outputs and layers of a model or a plan.

    Example: lstmtrt inspect model.py:make --example int64:2x30
    """
    from ..api.description import describe_model
    from ..api.loaded_model import LoadedModel
    from ..readers.formats import is_plan
    from .console import complain
    from .description import show_model

    task = source.task()
    if is_plan(Path(task.source)):
        return _plan(task)
    if "architecture" not in task.facts and (weights := _weights_alone(task)):
        return weights
    try:
        model = describe_model(LoadedModel.read(task).model)
    except Error as error:
        if not (found := _candidates(task)):
            raise
        complain(str(error))
        return Result(found.shown, {"error": str(error), **found.data}, Status.BAD_INPUT)
    found = _candidates(task) or Result([], {})
    return Result([*show_model(model), *found.shown], model | found.data)


def _plan(task: "Task") -> Result:
    from ..api.description import describe_plan
    from ..runtime.plan import Plan, info_path
    from .description import show_plan

    task.refuse_settings("a plan")
    if (info := Plan.load(task.source).info) is None:
        raise Error(f"{task.source} is a TensorRT plan, but {info_path(task.source)}, which describes it, is missing")
    plan = describe_plan(info)
    return Result(show_plan(plan), plan)


def _weights_alone(task: "Task") -> Result | None:
    from ..api.description import shape_text
    from ..readers.keras import list_weights
    from .console import section, text

    if not Path(task.source).is_file() or (weights := list_weights(Path(task.source))) is None:
        return None
    return Result(
        [
            text("Keras weights with no architecture. To read the model, add --set architecture=model.json", "bold"),
            *section("Weights", ("", ""), [(name, shape_text(shape)) for name, shape in weights]),
        ],
        {"weights": [{"name": name, "shape": list(shape)} for name, shape in weights]},
    )


def _candidates(task: "Task") -> Result | None:
    """Where a TensorFlow graph may be cut. None for any other source, and for a graph that cannot be opened."""
    from ..readers.formats import Format, detect
    from ..readers.tensorflow import list_candidates
    from .console import section

    path = Path(task.source)
    try:
        found = list_candidates(path) if detect(path) is Format.TENSORFLOW else None
    except Error:
        return None
    if found is None:
        return None
    inputs, outputs = found
    rows = [*(("--input", each) for each in inputs), *(("--output", each) for each in outputs)]
    return Result(
        section("Tensors at which the graph may be cut", ("", ""), rows),
        {"candidates": {"inputs": inputs, "outputs": outputs}},
    )
