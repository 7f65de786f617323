"""Arithmetic, comparisons, selects and casts."""

from collections.abc import Sequence
from typing import Any

from ...schema import Value, ops
from ...schema.base import STORED_TYPE, TensorType
from ..network import Network, emits

_UNARY = {
    "neg": "NEG", "abs": "ABS", "sign": "SIGN", "log": "LOG", "sqrt": "SQRT", "erf": "ERF", "sin": "SIN", "cos": "COS",
    "atan": "ATAN", "floor": "FLOOR", "ceil": "CEIL", "round": "ROUND", "not": "NOT",
}  # fmt: skip
_BINARY = {
    "add": "SUM", "sub": "SUB", "mul": "PROD", "div": "DIV", "floor_div": "FLOOR_DIV", "pow": "POW", "min": "MIN",
    "max": "MAX", "equal": "EQUAL", "less": "LESS", "and": "AND", "or": "OR", "xor": "XOR",
}  # fmt: skip


def with_rank(x: Value, rank: int) -> Value:
    """TensorRT broadcasts only between tensors of one rank."""
    return x.reshape(*[1] * (rank - x.rank), *x.shape)


@emits(ops.Unary)
def unary(net: Network, op: ops.Unary, inputs: Sequence[Value], result: TensorType) -> Value:
    (x,) = inputs
    if x.kind == "int":  # older releases have no unary layer for integers
        if op.function == "sign":
            return x.binary("max", -1).binary("min", 1)
        return 0 - x if op.function == "neg" else x.binary("max", 0 - x)
    return unary_layer(net, getattr(net.trt.UnaryOperation, _UNARY[op.function]), x)


def unary_layer(net: Network, operation: Any, x: Value) -> Value:
    padded = with_rank(x, max(x.rank, 1))  # the layer takes no scalars
    return net.result(net.definition.add_unary(net.tensor(padded), operation), padded.type, net.dtype(x)).reshape(
        *x.shape
    )


@emits(ops.Binary)
def binary(net: Network, op: ops.Binary, inputs: Sequence[Value], result: TensorType) -> Value:
    if op.function == "pow":
        base, exponent = inputs
        if exponent.array is not None and not exponent.rank and exponent.array == 2:
            return net.widened(base) * net.widened(base)
        inputs = [net.widened(base), exponent]
    dtype = net.dtype(*inputs)
    a, b = (net.tensor(with_rank(x, result.rank), dtype) for x in inputs)
    layer = net.definition.add_elementwise(a, b, getattr(net.trt.ElementWiseOperation, _BINARY[op.function]))
    return net.result(layer, result, "bool" if result.kind == "bool" else dtype)


@emits(ops.Select)
def select(net: Network, op: ops.Select, inputs: Sequence[Value], result: TensorType) -> Value:
    condition, a, b = (with_rank(x, result.rank) for x in inputs)
    if result.kind == "bool":
        return (condition & a) | (~condition & b)
    dtype = net.dtype(a, b)
    layer = net.definition.add_select(net.tensor(condition), net.tensor(a, dtype), net.tensor(b, dtype))
    return net.result(layer, result, dtype)


@emits(ops.Cast)
def cast(net: Network, op: ops.Cast, inputs: Sequence[Value], result: TensorType) -> Value:
    (x,) = inputs
    return ~x.equal(0) if op.kind == "bool" else net.retyped(x, STORED_TYPE[op.kind])
