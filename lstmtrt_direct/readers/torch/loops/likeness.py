"""Tells whether two values are computed alike."""

from collections.abc import Sequence

from ....schema import Value, ops
from ....schema.base import map_dims
from ....schema.matching import op_of, port_of, uniform, unless_zero
from ..sharing import equal


def are_alike(ours: Sequence[Value], theirs: Sequence[Value]) -> bool:
    waiting, seen = list(zip(ours, theirs, strict=True)), set()
    while waiting:
        a, b = pair = waiting.pop()
        if a is b or pair in seen:
            continue
        seen.add(pair)
        if a.type != b.type or not a.node or not b.node:
            return False
        if uniform(a) == 0 == uniform(b):
            continue
        if port_of(a) != port_of(b) or len(_inputs(a)) != len(_inputs(b)):
            return False
        if not equal(*(map_dims(node.op, a.builder.sizes.resolve) for node in (a.node, b.node))):
            return False
        waiting += zip(_inputs(a), _inputs(b))
    return True


def _inputs(value: Value) -> Sequence[Value]:
    """A zero state is the same as none."""
    if isinstance(op := op_of(value), ops.Recurrent):
        state = op.unpack(value.inputs)[2]
        return value.inputs[: len(value.inputs) - len(state) + len(unless_zero(state))]
    return value.inputs
