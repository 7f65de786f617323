"""Sizes as tensors."""

from collections.abc import Sequence

from ...schema import Value, ops
from ...schema.base import TensorType
from ..network import Network, emits


@emits(ops.Size)
def size(net: Network, op: ops.Size, inputs: Sequence[Value], result: TensorType) -> Value:
    entry = net.wrap(net.shape_tensor(op.size), result.shaped(1), net.backend.size_type)
    return net.retyped(entry, "int32").reshape()


@emits(ops.Range)
def count_up(net: Network, op: ops.Range, inputs: Sequence[Value], result: TensorType) -> Value:
    start, step = net.tensor(net.constant(0)), net.tensor(net.constant([1]))
    layer = net.backend.add_integer_range(net.definition, net.shape_tensor(op.length), start, step)
    return net.result(layer, result, "int32")
