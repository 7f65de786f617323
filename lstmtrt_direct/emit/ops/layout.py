"""Reshapes, slices, joins and padding."""

from collections.abc import Sequence

from ..._errors import Unsupported
from ...schema import Dim, Value, compose, dims, ops
from ...schema.base import TensorType
from ..network import Network, emits
from .elementwise import with_rank

_MAX_RANK = 8


@emits(ops.Reshape)
def reshape(net: Network, op: ops.Reshape, inputs: Sequence[Value], result: TensorType) -> Value:
    (x,) = inputs
    if result.rank > _MAX_RANK:
        raise Unsupported(f"a tensor of shape {op.shape} has more than TensorRT's {_MAX_RANK} axes")
    if net.backend.fails_on_reshaped_lookups and _is_transposed_lookup(net, x):
        x = net.opaque(x)
    layer = net.definition.add_shuffle(net.tensor(x))
    if all(isinstance(size, int) for size in op.shape) and all(isinstance(size, int) for size in x.shape):
        layer.reshape_dims = op.shape
    elif op.shape:
        layer.set_input(1, net.shape_tensor(*op.shape))
    else:
        layer.reshape_dims = ()
    return net.result(layer, result, net.dtype(x))


def _is_transposed_lookup(net: Network, x: Value) -> bool:
    lineage = net.lineages.get(x.id, ())
    return x.kind != "bool" and ops.Transpose in lineage and lineage[0] in (ops.Gather, ops.GatherAlong)


@emits(ops.Transpose)
def transpose(net: Network, op: ops.Transpose, inputs: Sequence[Value], result: TensorType) -> Value:
    layer = net.definition.add_shuffle(net.tensor(inputs[0]))
    layer.first_transpose = op.order
    return net.result(layer, result, net.dtype(*inputs))


@emits(ops.Broadcast)
def broadcast(net: Network, op: ops.Broadcast, inputs: Sequence[Value], result: TensorType) -> Value:
    x = with_rank(inputs[0], result.rank)
    return _strided(net, x, [0] * x.rank, [0 if size == 1 else 1 for size in x.shape], result)


@emits(ops.Slice)
def slice_(net: Network, op: ops.Slice, inputs: Sequence[Value], result: TensorType) -> Value:
    (x,) = inputs
    starts = [op.start if axis == op.axis else 0 for axis in range(x.rank)]
    return _strided(net, x, starts, [op.step if axis == op.axis else 1 for axis in range(x.rank)], result)


@emits(ops.Concat)
def concat(net: Network, op: ops.Concat, inputs: Sequence[Value], result: TensorType) -> Value:
    dtype = net.dtype(*inputs)
    layer = net.definition.add_concatenation([net.tensor(x, dtype) for x in inputs])
    layer.axis = op.axis
    return net.result(layer, result, dtype)


@emits(ops.Pad)
def pad(net: Network, op: ops.Pad, inputs: Sequence[Value], result: TensorType) -> Value:
    """Not the slice layer's padding modes, which older releases refuse beside a loop."""
    (x,) = inputs
    fill = net.operand(op.value, x.kind)
    if op.mode == "constant" and isinstance(op.before, int) and isinstance(op.after, int):
        dtype = net.dtype(x, fill)

        def border(width: int) -> list[Value]:
            shape = (*x.shape[: op.axis], width, *x.shape[op.axis + 1 :])
            return [net.retyped(fill, dtype).broadcast(*shape)] if width else []

        return compose.concat([*border(op.before), x, *border(op.after)], op.axis)
    last = x.shape[op.axis] - 1
    source = compose.arange(net, result.shape[op.axis]) - op.before
    if op.mode == "reflect":
        return x.take(net.operand(last) - (source.unary("abs") - last).unary("abs"), op.axis)
    edged = x.take(source, op.axis)
    if op.mode == "edge":
        return edged
    outside = (source < 0) | (source > last)
    return compose.where(outside.reshape(-1, *[1] * (x.rank - op.axis - 1)), fill, edged)


def _strided(net: Network, x: Value, starts: Sequence[Dim], steps: Sequence[int], result: TensorType) -> Value:
    def fixed_or(sizes: Sequence[Dim], stand_in: int) -> list[int]:
        return [size if isinstance(size, int) else stand_in for size in sizes]

    layer = net.definition.add_slice(net.tensor(x), fixed_or(starts, 0), fixed_or(result.shape, 1), list(steps))
    for position, sizes in ((1, starts), (2, result.shape)):
        if dims.names(*sizes):
            layer.set_input(position, net.shape_tensor(*sizes))
    return net.result(layer, result, net.dtype(x))
