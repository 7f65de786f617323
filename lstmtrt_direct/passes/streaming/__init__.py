"""Rewrites a one-way model so that it can be fed a sequence in chunks.

After each chunk, an output with a time axis holds that chunk's steps, and any other output is what the source gives
for the whole sequence so far.
"""

import warnings

from ..._errors import AssumptionWarning, Unsupported
from ...schema import Model
from .fixing import with_fixed_axes, with_one_time
from .rewriting import NeedsFixedAxes, Rewriter
from .time_axis import find_time_axis, sequence_layers


def with_state(model: Model, time_axis: int | None = None) -> Model:
    """The model with all that it must remember as state. Raises Unsupported where no state would be enough."""
    if not sequence_layers(model.graph):
        if model.state_count:
            return model
        raise Unsupported(
            "the model has no layer that runs over a sequence, so it has no state to carry; leave out streaming. "
            "If it takes its state as arguments, name them with state=..."
        )
    time = find_time_axis(model.graph, model.state_count, time_axis)
    try:
        streamed = Rewriter(model, time).run()
    except NeedsFixedAxes as needed:
        sizes = {axis: model.example_sizes[axis] for axis in needed.axes}
        return with_state(with_fixed_axes(model, sizes, "the shape of the stream's state depends on it"), time_axis)
    except Unsupported as error:
        if time.doubt:
            raise Unsupported(f"{error}. Here {time.doubt}; time_axis=... chooses") from None
        raise
    if time.doubt:
        warnings.warn(f"{time.doubt}. State it with time_axis=... or --time-axis", AssumptionWarning, stacklevel=2)
    return with_one_time(streamed, time.size, next(iter(time.axes))) if time.axes else streamed


def sequence_axes(model: Model, time_axis: int | None = None) -> dict[int, int]:
    """The axis along which a stream cuts an input, by the input's position."""
    axes = find_time_axis(model.graph, model.state_count, time_axis).axes if sequence_layers(model.graph) else {}
    return {position: axes[port.value] for position, port in enumerate(model.inputs) if port.value in axes}
