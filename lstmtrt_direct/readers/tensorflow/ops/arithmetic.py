"""Ops that work entry by entry, and matrix products."""

import operator
from collections.abc import Callable
from functools import reduce

from ...._errors import Unsupported
from ....schema import Activation, Value, arrays, compose, dims
from ....schema.activation import RELU, SELU, SIGMOID, TANH
from ....schema.base import kind_of
from ..declared import port_type, type_name
from ..graph import TensorRef
from ..shapes import known
from .complex_numbers import ComplexTensor, is_complex
from .table import Call, Result, translates

_EXP = Activation(name="exp")
_ACTIVATIONS = {
    "Sigmoid": SIGMOID, "Tanh": TANH, "Relu": RELU, "Selu": SELU, "Exp": _EXP,
    "Relu6": Activation(name="clip", alpha=0, beta=6), "Elu": Activation(name="elu", alpha=1),
    "Softplus": Activation(name="softplus"), "Softsign": Activation(name="softsign"),
    "swish_f32": Activation(name="silu"),
}  # fmt: skip
_NUMPY_NAMES = {"Neg": "negative", "Inv": "reciprocal", "Atan": "arctan", "Rint": "round", "LogicalNot": "logical_not"}
_UNARY = {
    name: (arrays.ELEMENTWISE | arrays.TESTS)[_NUMPY_NAMES.get(name, name.lower())]
    for name in (
        *_NUMPY_NAMES, "Abs", "Ceil", "Cos", "Cosh", "Erf", "Expm1", "Floor", "IsFinite", "IsInf", "IsNan", "Log",
        "Log1p", "Reciprocal", "Round", "Rsqrt", "Sign", "Sin", "Sinh", "Sqrt", "Square", "Tan",
    )
}  # fmt: skip


def _truncated_quotient(a: Value, b: Value) -> Value:
    sizes = [known(a), known(b)]
    if all(each is not None and all(dims.bounds(size)[0] >= 0 for size in each.flat) for each in sizes):
        return a // b
    return arrays.truncated_quotient(a, b)


def _squared_difference(a: Value, b: Value) -> Value:
    difference = a - b
    return difference * difference


_BINARY: dict[str, Callable[[Value, Value], Value]] = {
    "Add": operator.add,
    "AddV2": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "RealDiv": operator.truediv,
    "Div": lambda a, b: _truncated_quotient(a, b) if a.kind == "int" else a / b,
    "DivNoNan": lambda a, b: compose.where(b.equal(0), 0, a / compose.where(b.equal(0), 1, b)),
    "FloorDiv": operator.floordiv,
    "FloorMod": arrays.remainder,
    "Pow": arrays.power,
    "Minimum": lambda a, b: a.binary("min", b),
    "Maximum": lambda a, b: a.binary("max", b),
    "SquaredDifference": _squared_difference,
    "Atan2": arrays.arctan2,
    **{name.title().replace("_", ""): each for name, each in arrays.COMPARISONS.items() if name != "logical_xor"},
}


@translates(*_ACTIVATIONS)
def activation(call: Call, x: Value) -> Value:
    return x.cast("float").activate(_ACTIVATIONS[call.node.op]).cast(x.kind)


@translates("LeakyRelu")
def leaky_relu(call: Call, x: Value) -> Value:
    return x.activate(Activation(name="leaky_relu", alpha=call.number("alpha", 0.2)))


@translates(*_UNARY)
def unary(call: Call, x: Value) -> Value:
    return _UNARY[call.node.op](x)


@translates(*_BINARY)
def binary(call: Call, a: Value, b: Value) -> Value:
    # In early releases, each state of a cell has its own copy of `time >= lengths`. They must be one value.
    key = (call.node.op, a, b)
    if key not in call.reading.binaries:
        call.reading.binaries[key] = _BINARY[call.node.op](a, b)
    return call.reading.binaries[key]


@translates("AddN")
def add_n(call: Call, *terms: Value) -> Value:
    return reduce(operator.add, terms)


@translates("BiasAdd", "BiasAddV1")
def bias_add(call: Call, x: Value, bias: Value) -> Value:
    channels_first = call.attr("data_format", "NHWC") == "NCHW"
    return x + (bias.reshape(-1, *[1] * (x.rank - 2)) if channels_first else bias)


@translates("ClipByValue")
def clip(call: Call, x: Value, low: Value, high: Value) -> Value:
    return x.binary("min", high).binary("max", low)


@translates("Select", "SelectV2")
def select(call: Call, condition: Value, yes: Value, no: Value) -> Value:
    if call.node.op == "Select" and condition.rank == 1:  # the old op picks whole rows
        condition = condition.reshape(*condition.shape, *[1] * (yes.rank - 1))
    return compose.where(condition, yes, no)


@translates("Cast")
def cast(call: Call, x: Value) -> Result:
    if is_complex(call):
        return ComplexTensor(arrays.Complex.of(call.builder, x))
    target = type_name(call.reading.graph, TensorRef(call.node.name)) or "unknown"
    if target in ("int8", "uint8", "int16", "uint16"):
        raise Unsupported(f"a cast to {target} wraps around, which an engine does not do")
    return x.cast(kind_of(port_type(target)))


@translates("Einsum")
def einsum(call: Call, *operands: Value) -> Value:
    return arrays.einsum(call.attr("equation"), *operands)


@translates("Erfc")
def erfc(call: Call, x: Value) -> Value:
    return 1 - x.unary("erf")


@translates("MulNoNan")
def multiply_no_nan(call: Call, a: Value, b: Value) -> Value:
    return compose.where(b.equal(0), 0, a * b)


@translates("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def matmul(call: Call, a: Value, b: Value) -> Value:
    swaps = [
        call.attr(name, False)
        for name in (("transpose_a", "transpose_b") if call.node.op == "MatMul" else ("adj_x", "adj_y"))
    ]
    left, right = (x.swap(-1, -2) if swap else x for x, swap in zip((a, b), swaps))
    return (left @ right).cast(a.kind)
