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
) -> list[Value]:
    """A loop that stops takes all its steps and ignores the last ones, unless the build asks for an early exit."""
    initial, sequences, context = op.unpack(inputs)
    exits = op.stops and net.options.early_exit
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


def _carry(loop: Loop, initial: Value) -> Carried:
    """Floats are carried in FP32, since a cell's memory would drift in FP16."""
    return loop.carry(_without_booleans(initial), "float32" if initial.kind == "float" else "int32")


def _without_booleans(value: Value) -> Value:
    """Older releases cannot carry, join or flip booleans."""
    return value.cast("int") if value.kind == "bool" else value
