"""Changes a model's dynamic axes: fixes some, and renames others."""

from collections.abc import Mapping

from ...schema import Dim, Model, dims
from ...schema.base import with_sizes
from ...schema.model import FixedAxis


def with_fixed_axes(model: Model, sizes: Mapping[str, int], reason: str) -> Model:
    fixed = [
        FixedAxis(input=port.name, axis=axis, reason=reason)
        for port in model.inputs
        for axis, size in enumerate(port.shape)
        if str(size) in sizes
    ]
    examples = {axis: size for axis, size in model.example_sizes.items() if axis not in sizes}
    changes = {"fixed_axes": (*model.fixed_axes, *fixed), "example_sizes": examples}
    model = with_sizes(model, sizes).model_copy(update=changes)
    other_times = [axis for axis in model.open_axes if axis.endswith("_time")]
    return _renamed(model, {other_times[0]: "time"}) if "time" in sizes and other_times else model


def with_one_time(model: Model, time: Dim, sequence: int) -> Model:
    """Readers call every axis that a layer runs along time. Of this input's, only the stream's keeps that name."""
    port = next(port for port in model.inputs if port.value == sequence)
    names = {
        str(size): f"inner_{axis}"
        for axis, size in enumerate(port.shape)
        if size != time and str(size).rpartition("_")[2] == "time"
    }
    if not set(names.values()).isdisjoint(model.open_axes):
        return model
    if ("time" in names or "time" not in model.open_axes) and not isinstance(time, int):
        names[str(time)] = "time"
    return _renamed(model, names)


def _renamed(model: Model, names: Mapping[str, str]) -> Model:
    examples = {names.get(axis, axis): size for axis, size in model.example_sizes.items()}
    renamed = with_sizes(model, {old: dims.symbol(new) for old, new in names.items()})
    return renamed.model_copy(update={"example_sizes": examples})
