"""Turns a model's own state arguments, and the outputs that follow them, into state that a runner carries."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from ..._errors import Error
from ...schema import Builder, Model, Port, dims
from ...schema.base import with_sizes
from ...schema.sizes import Sizes
from .fixing import with_fixed_axes
from .places import Place, trail
from .state_layout import StateLayout

StateNames: TypeAlias = Sequence[str | int] | Mapping[str | int, str | int]


def state_pairs(model: Model, state: StateNames) -> dict[int, int]:
    """The position of each named input, in the model's order, with that of the output that follows it."""
    inputs = [port.name for port in model.inputs[: len(model.inputs) - model.state_count]]
    outputs = [output.name for output in model.outputs[: len(model.outputs) - model.state_count]]
    olds = [_position(key, inputs, "input") for key in state]
    if isinstance(state, Mapping):
        news = [_position(key, outputs, "output") for key in state.values()]
    elif len(olds) > len(outputs):
        raise Error(f"state names {len(olds)} inputs, but the model has only the outputs {outputs} to follow them")
    else:
        olds, news = sorted(olds), list(range(len(outputs) - len(olds), len(outputs)))
    if len(set(olds)) != len(olds) or len(olds) == len(inputs):
        raise Error(f"state is {state!r}; name each of the inputs {inputs} once at most, and leave one to call with")
    return dict(sorted(zip(olds, news)))


def with_own_state(model: Model, state: StateNames) -> Model:
    """The named inputs and their outputs become batch-first state. If no output would be left, the first one stays."""
    pairs = state_pairs(model, state)
    model = _with_settled_shapes(model, pairs)
    builder = Builder()
    builder.sizes = Sizes()
    inputs, stored = [], {}
    for position, port in enumerate(model.inputs):
        layout = _layout(model, port, model.graph.outputs[pairs[position]]) if position in pairs else None
        given = builder.input(port.name, port.dtype, layout.stored_shape if layout else port.shape)
        stored[position] = given, layout
        inputs.append(layout.restored(given) if layout else given)
    outputs = builder.inline(model.graph, inputs)
    own = len(outputs) - model.state_count
    kept = [position for position in range(own) if position not in pairs.values()] or [0]
    states = []
    for old, new in (*pairs.items(), *((len(inputs) - n, len(outputs) - n) for n in range(model.state_count, 0, -1))):
        given, layout = stored[old]
        states.append((given, layout.stored(outputs[new]) if layout else outputs[new]))
    dtypes: Any = [model.outputs[position].dtype for position in kept]
    named = [(model.outputs[position].name, outputs[position]) for position in kept]
    made = builder.finish(named, source=model.source, int_type=dtypes, states=states)
    return model.model_copy(update={name: getattr(made, name) for name in ("graph", "outputs", "state_count")})


def _position(key: str | int, names: Sequence[str], side: str) -> int:
    """By name or by position, which a command line gives as text."""
    for position, name in enumerate(names):
        if key in (name, name.removesuffix(":0")):
            return position
    for position in range(len(names)):
        if str(key) in (str(position), str(position - len(names))):
            return position
    raise Error(f"state names the {side} {key!r}, but the model's are {list(names)}; give one of those or its position")


def _with_settled_shapes(model: Model, pairs: Mapping[int, int]) -> Model:
    """An axis that only the state has cannot be read off a call's inputs, so it is fixed, or follows the batch."""
    given = dims.names(*(size for at, port in enumerate(model.inputs) if at not in pairs for size in port.shape))
    outputs, tied = model.output_ports(), {}
    for old, new in pairs.items():
        for size, following in zip(model.inputs[old].shape, outputs[new].shape):
            if not isinstance(size, int) and str(size) not in given:
                tied[str(size)] = size if str(size) in dims.names(following) else following
    examples = model.example_sizes
    if unknown := sorted(dims.names(*tied.values()) - {"batch", *examples}):
        raise Error(f"the state's shape depends on the axis {unknown[0]}, whose size is not known; give example_inputs")
    sizes = {axis: examples[axis] for axis in dims.names(*tied.values()) - {"batch"}}
    tied = {axis: dims.substitute(size, sizes) for axis, size in tied.items()}
    sizes |= {axis: size for axis, size in tied.items() if isinstance(size, int)}
    with_batch = {axis: size for axis, size in tied.items() if axis not in sizes}
    others = {axis: size for axis, size in examples.items() if axis not in with_batch}
    model = with_sizes(model, with_batch).model_copy(update={"example_sizes": others})
    model = with_fixed_axes(model, sizes, "the shape of the stream's state depends on it")
    outputs = model.output_ports()
    for old, new in pairs.items():
        port, output = model.inputs[old], outputs[new]
        if port.type != output.type:
            raise Error(
                f"the state {port.name!r} is {port.dtype} of shape {port.shape}, but the output {output.name!r} that "
                f"should follow it is {output.dtype} of shape {output.shape}; pair them as in state={{'h': 'h_out'}}"
            )
    return model


def _layout(model: Model, port: Port, following: int) -> StateLayout | None:
    """PyTorch's recurrent layers hold their state as (layers, batch, width), and a dual path has batch * bands rows."""
    types, batch = model.types(), dims.symbol("batch")
    if batch not in port.shape and "batch" in dims.names(*port.shape):
        rows = {each.value: Place(each.shape.index(batch), batch) for each in model.inputs if batch in each.shape}
        if (place := trail(model.graph, types, rows).get(following)) is None:
            raise Error(f"the state {port.name!r} has shape {port.shape}, in which the rows cannot be told apart")
        return StateLayout(port.shape, place.axis, place.outer, batch)
    sizes = (node.op.batch_size([types[value] for value in node.inputs]) for node in model.graph.nodes)
    size = batch if batch in port.shape else next(filter(None, sizes), None)
    return StateLayout(port.shape, port.shape.index(size), 1, size) if size is not None and size in port.shape else None
