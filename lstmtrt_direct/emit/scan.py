"""A Scan node as one loop."""

from collections.abc import Callable, Sequence

from ..schema import Graph, Value, compose, ops
from .loop import Carried, Loop
from .network import Network


def emit_scan(
    net: Network,
    op: ops.Scan,
    inputs: Sequence[Value],
    emit_graph: Callable[[Network, Graph, Sequence[Value]], Sequence[Value]],
    *,
    is_nested: bool,
) -> list[Value]:
    """A loop that stops takes all its steps and ignores the last ones, unless the build asks for an early exit."""
    initial, sequences, context = op.unpack(inputs)
    # An inner loop would waste its steps in each outer one, and TensorRT-RTX 1.5 fails to build some that are counted.
    exits = op.stops and (net.options.early_exit or is_nested)
    loop = Loop(net, op.steps, counted=not exits)
    states = [_carry(loop, state) for state in initial]
    old = [state.value.cast(given.kind) for state, given in zip(states, initial)]
    taken = loop.carry(net.constant(0)) if op.stops else None
    if taken and exits:  # an iterator needs a counted loop
        position = net.operand(op.steps - 1) - taken.value if op.reverse else taken.value
        entries = [sequence.take(position) for sequence in sequences]
        loop.run_while((taken.value < op.steps) & ~old[-1])
    else:
        entries = [loop.iterate(sequence, op.reverse) for sequence in sequences]
        if net.backend.skips_invariant_padding and not isinstance(op.steps, int):
            context = _tied_to_loop(net, loop, op, context)

    with net.at(net.sizes.place):
        new, outputs = op.split(emit_graph(net, op.body, [*old, *entries, *context]))
    if taken and not exits:
        new = tuple(compose.where(old[-1], before, after) for before, after in zip(old, new))
    for state, value in zip(states, new):
        state.update_with_copy(_without_booleans(value))

    stacked = [loop.collect(_without_booleans(output)) for output in outputs]
    if taken:
        taken.update(taken.value + (~old[-1]).cast("int"))
        is_taken = compose.arange(net, op.steps) < taken.last()
        stacked = [compose.where(is_taken.reshape(-1, *[1] * (each.rank - 1)), each, 0) for each in stacked]
    results = [*(state.last() for state in states), *(each.flip(0) if op.reverse else each for each in stacked)]
    return [result.cast(like.kind) for result, like in zip(results, (*initial, *outputs))]


def _tied_to_loop(net: Network, loop: Loop, op: ops.Scan, context: Sequence[Value]) -> tuple[Value, ...]:
    """The same context, but what a product may read of it seems to differ from step to step."""
    states, entries, ports = op.unpack([port.value for port in op.body.inputs])
    varying, sources = {*states, *entries}, {port: {port} for port in ports}
    at_risk: set[int] = set()
    for node in op.body.nodes:
        read = {port for value in node.inputs for port in sources.get(value, ())}
        if varying.isdisjoint(node.inputs):
            sources.update(dict.fromkeys(node.outputs, read))
        else:
            varying.update(node.outputs)
            if isinstance(node.op, ops.MatMul | ops.CellStep) or node.op.subgraph:
                at_risk |= read
    tied = [port in at_risk and value.array is None and value.kind == "float" for port, value in zip(ports, context)]
    if not any(tied):
        return tuple(context)
    always = loop.iterate(compose.arange(net, op.steps)) > -1
    return tuple(compose.where(always, value, 0.0) if is_tied else value for value, is_tied in zip(context, tied))


def _carry(loop: Loop, initial: Value) -> Carried:
    """Floats are carried in FP32, since a cell's memory would drift in FP16."""
    return loop.carry(_without_booleans(initial), "float32" if initial.kind == "float" else "int32")


def _without_booleans(value: Value) -> Value:
    """Older releases cannot carry, join or flip booleans."""
    return value.cast("int") if value.kind == "bool" else value
