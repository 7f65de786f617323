"""Rewrites a one-way model so that it can be fed a sequence in chunks.

After each chunk, an output with a time axis holds that chunk's steps, and any other output is what the source gives
for the whole sequence so far.
"""

import warnings

from ..._errors import AssumptionWarning, Unsupported
from ...schema import Model, dims
from ...schema.model import ONE_STEP
from .canonical import canonical
from .fixing import with_fixed_axes, with_one_time
from .rewriting import NeedsFixedAxes, Rewriter
from .time_axis import TimeAxis, find_time_axis, sequence_layers, time_axes_without_layers


def with_state(model: Model, time_axis: int | None = None) -> Model:
    """The model with all that it must remember as state. Raises Unsupported where no state would be enough."""
    if model.state_count and not sequence_layers(model.graph):
        return model
    if not model.state_count and (unrolled := [each for each in model.fixed_axes if ONE_STEP in each.reason]):
        raise Unsupported(f"{unrolled[0].reason}, so its state cannot be carried; give a longer example")
    rewritable = canonical(model)
    if (time := _time_axis(rewritable, time_axis)) is None:
        raise Unsupported(
            "the model has no recurrent layer or causal convolution, so it has no state to carry; leave out streaming. "
            "If it takes its state as arguments, name them with state=..."
        )
    try:
        streamed = Rewriter(rewritable, time).run()
    except NeedsFixedAxes as needed:
        sizes = {axis: model.example_sizes[axis] for axis in needed.axes}
        return with_state(with_fixed_axes(model, sizes, "the shape of the stream's state depends on it"), time_axis)
    except Unsupported as error:
        if time.doubt:
            raise Unsupported(f"{error}. Here {time.doubt}; time_axis=... chooses") from None
        if model.state_count:
            raise Unsupported(f"{error}. The model's own state is carried even without streaming") from None
        raise
    if time.doubt:
        warnings.warn(f"{time.doubt}. State it with time_axis=... or --time-axis", AssumptionWarning, stacklevel=2)
    return with_one_time(streamed, time.size, next(iter(time.axes))) if time.axes else streamed


def sequence_axes(model: Model, time_axis: int | None = None) -> dict[int, int]:
    """The axis along which a stream cuts an input, by the input's position."""
    try:
        time = _time_axis(canonical(model), time_axis)
    except Unsupported:  # which `with_state` reports, unless the model's own state makes up for it
        return {}
    axes = time.axes if time else {}
    return {position: axes[port.value] for position, port in enumerate(model.inputs) if port.value in axes}


def _time_axis(model: Model, stated: int | None) -> TimeAxis | None:
    """With no recurrent layer to go by, time is the one axis along which the model only looks back."""
    if sequence_layers(model.graph):
        return find_time_axis(model.graph, model.state_count, stated)
    causal, refusal = [], None
    for time in time_axes_without_layers(model.graph, stated):
        try:
            if Rewriter(model, time).timeline.remembering:
                causal.append(time)
        except Unsupported as error:
            refusal = error if stated is not None or time.size == dims.symbol("time") else refusal
    if len(causal) > 1:
        raise Unsupported("the model looks back along several axes of its input; say which is time with time_axis=...")
    if refusal and not causal:
        raise refusal
    return causal[0] if causal else None
