"""Tells whether two graphs compute the same, when axes of size 1 may stand in different places."""

from collections.abc import Hashable, Mapping

from ...schema import Builder, Dim, Graph, Value, dims, ops
from ...schema.base import with_sizes
from ...schema.dims import Shape
from ...schema.matching import op_of, port_of
from ...schema.rewriter import fingerprint

# What these do is settled by where each longer axis goes, whatever its number.
_BY_AXIS = (
    ops.Elementwise, ops.MatMul, ops.Reduce, ops.Softmax, ops.Normalize, ops.ArgMax, ops.Slice, ops.Concat,
    ops.Transpose, ops.Broadcast, ops.Gather,
)  # fmt: skip
_AXIS_FIELDS = ("axis", "axes", "order", "shape")


def are_equivalent(general: Graph, special: Graph, sizes: Mapping[str, Dim]) -> bool:
    """Whether `general`, with these sizes put in, gives the entries that `special` gives, in the same order."""
    ports = [[port.type for port in each] for each in (with_sizes(general.inputs, sizes), special.inputs)]
    if ports[0] != ports[1] or len(general.outputs) != len(special.outputs):
        return False
    builder = Builder()
    builder.sizes.solving = False
    inputs = [builder.input(port.name, port.dtype, port.shape) for port in special.inputs]
    waiting, seen = list(zip(builder.inline(general, inputs, sizes), builder.inline(special, inputs))), set()
    while waiting:
        a, b = waiting.pop()
        if without_ones(a.shape) != without_ones(b.shape):
            return False
        a, b = pair = _source(a), _source(b)
        if a is b or pair in seen:
            continue
        seen.add(pair)
        if not (a.node and b.node) or _effect(a) != _effect(b):
            return False
        bodies = a.node.op.subgraph, b.node.op.subgraph
        if bodies[0] and bodies[1] and not are_equivalent(bodies[0], bodies[1], {}):
            return False
        waiting += zip(a.inputs, b.inputs)
    return True


def without_ones(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def _source(value: Value) -> Value:
    """The value before the ops that keep all the entries in their order."""
    while (op := op_of(value)) and value.inputs and dims.product(value.shape) == dims.product(value.inputs[0].shape):
        moved = [axis for axis, size in zip(getattr(op, "order", ()), value.shape) if size != 1]
        is_plain = isinstance(op, ops.Reshape | ops.Broadcast | ops.Transpose) and moved == sorted(moved)
        if not is_plain and not (isinstance(op, ops.Slice) and (op.step > 0 or op.size == 1)):
            break
        (value,) = value.inputs
    return value


def _effect(value: Value) -> Hashable:
    op, types = op_of(value), [each.type for each in value.inputs]
    assert op
    if value.array is not None:
        return fingerprint(value.array.ravel())
    ignored = _AXIS_FIELDS if isinstance(op, _BY_AXIS) else (op.subgraph_field,)
    fields = type(op), port_of(value), *(fingerprint(item) for name, item in vars(op).items() if name not in ignored)
    if not isinstance(op, _BY_AXIS):
        return fields, tuple(each.shape for each in types)
    routes = []
    for position, tensor in enumerate(types):
        targets = (op.follow(types, position, axis) for axis, size in enumerate(tensor.shape) if size != 1)
        routes.append(tuple(None if axis is None else len(without_ones(value.shape[:axis])) for axis in targets))
    return fields, without_ones(value.shape), tuple(routes)
