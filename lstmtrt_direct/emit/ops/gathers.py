"""Lookups. Indices are clamped first, since TensorRT's result is undefined outside the axis."""

from collections.abc import Sequence
from typing import Any

from ...schema import Value, ops
from ...schema.base import TensorType
from ..network import Network, emits


@emits(ops.Gather)
def gather(net: Network, op: ops.Gather, inputs: Sequence[Value], result: TensorType) -> Value:
    return _gather(net, inputs, op.axis, net.trt.GatherMode.DEFAULT, result)


@emits(ops.GatherAlong)
def gather_along(net: Network, op: ops.GatherAlong, inputs: Sequence[Value], result: TensorType) -> Value:
    return _gather(net, inputs, op.axis, net.trt.GatherMode.ELEMENT, result)


def _gather(net: Network, inputs: Sequence[Value], axis: int, mode: Any, result: TensorType) -> Value:
    table, indices = inputs
    if table.kind == "bool":  # older releases gather no booleans
        return _gather(net, [table.cast("int"), indices], axis, mode, result.model_copy(update={"kind": "int"})).cast(
            "bool"
        )
    clamped = indices.binary("max", 0).binary("min", table.shape[axis] - 1)
    layer = net.definition.add_gather_v2(net.tensor(table), net.tensor(clamped), mode)
    layer.axis = axis
    return net.result(layer, result, net.dtype(table))
