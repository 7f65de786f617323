"""Reductions, softmax and normalisation. Sums are always taken in float32."""

from collections.abc import Sequence

from ...schema import Value, compose, ops
from ...schema.activation import Activation
from ...schema.base import TensorType
from ..network import Network, emits
from ..reindexing import reindexed, unrolled_axes

_REDUCE = {"sum": "SUM", "mean": "AVG", "max": "MAX", "min": "MIN", "prod": "PROD"}


@emits(ops.Reduce)
def reduce(net: Network, op: ops.Reduce, inputs: Sequence[Value], result: TensorType) -> Value:
    x = inputs[0] if op.function in ("max", "min") else net.widened(inputs[0])
    x = reindexed(net, x, unrolled_axes(net, x, op.axes))
    operation = getattr(net.trt.ReduceOperation, _REDUCE[op.function])
    layer = net.definition.add_reduce(net.tensor(x), operation, sum(1 << axis for axis in op.axes), True)
    return net.result(layer, result, net.dtype(x))


@emits(ops.ArgMax)
def argmax(net: Network, op: ops.ArgMax, inputs: Sequence[Value], result: TensorType) -> Value:
    """Not a top-k layer, which may break a tie either way."""
    (x,) = inputs
    size = x.shape[op.axis]
    index = compose.arange(net, size).reshape(size, *[1] * (x.rank - op.axis - 1))
    candidates = compose.where(x < x.reduce("max", [op.axis], keep=True), size, index)
    return candidates.reduce("min", [op.axis], keep=True)


@emits(ops.Softmax)
def softmax(net: Network, op: ops.Softmax, inputs: Sequence[Value], result: TensorType) -> Value:
    x = net.widened(inputs[0])
    if op.log or unrolled_axes(net, x, [op.axis]):
        shifted = x - x.reduce("max", [op.axis], keep=True)
        powers = shifted.activate(Activation(name="exp"))
        total = powers.reduce("sum", [op.axis], keep=True)
        return shifted - total.unary("log") if op.log else powers / total
    layer = net.definition.add_softmax(net.tensor(x))
    layer.axes = 1 << op.axis
    return net.result(layer, result, "float32")


@emits(ops.Normalize)
def normalize(net: Network, op: ops.Normalize, inputs: Sequence[Value], result: TensorType) -> Value:
    x = net.widened(inputs[0])
    centred = x - x.reduce("mean", op.axes, keep=True)
    variance = (centred * centred).reduce("mean", op.axes, keep=True)
    return centred / (variance + op.epsilon).unary("sqrt")
