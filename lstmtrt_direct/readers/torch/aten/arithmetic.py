"""Arithmetic, entry by entry."""

import math
from collections.abc import Callable

from ....schema import Activation, Value, compose, dims
from ..context import Context
from ..table import Group

op = Group("Arithmetic")


def exp(x: Value) -> Value:
    return x.activate(Activation(name="exp"))


def _log1p(x: Value) -> Value:
    # The correction term restores what rounding 1 + x loses, which is all of a tiny x.
    near = 1 + x
    return near.unary("log") - compose.where(x.unary("abs") < 0.5, (near - 1 - x) / near, 0.0)


def _expm1(x: Value) -> Value:
    return compose.where(x.unary("abs") < 1e-2, x * (1 + x * (1 / 2 + x / 6)), exp(x) - 1)


_OF_FLOATS: dict[str, Callable[[Value], Value]] = {
    "cos": lambda x: x.unary("cos"),
    "cosh": lambda x: (exp(x) + exp(-x)) / 2,
    "erf": lambda x: x.unary("erf"),
    "exp": exp,
    "exp2": lambda x: exp(x * math.log(2)),
    "expm1": _expm1,
    "log": lambda x: x.unary("log"),
    "log10": lambda x: x.unary("log") / math.log(10),
    "log1p": _log1p,
    "log2": lambda x: x.unary("log") / math.log(2),
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / x.unary("sqrt"),
    "sin": lambda x: x.unary("sin"),
    "sinh": lambda x: (_expm1(x) - _expm1(-x)) / 2,
    "sqrt": lambda x: x.unary("sqrt"),
    "tan": lambda x: x.unary("sin") / x.unary("cos"),
}
_OF_NUMBERS: dict[str, Callable[[Value], Value]] = {
    "abs": lambda x: x.unary("abs"),
    "ceil": lambda x: x.unary("ceil") if x.kind == "float" else x,
    "floor": lambda x: x.unary("floor") if x.kind == "float" else x,
    "neg": lambda x: -x,
    "round": lambda x: x.unary("round") if x.kind == "float" else x,
    "sign": lambda x: x.unary("sign"),
    "square": lambda x: x * x,
    "trunc": lambda x: x.unary("sign") * x.unary("abs").unary("floor") if x.kind == "float" else x,
}


def register_unary(group: Group, name: str, formula: Callable[[Value], Value], *, floats: bool) -> None:
    @group(name)
    def unary(cx: Context, x: Value) -> Value:
        return formula(x.cast("float") if floats else x)


for _name, _formula in (_OF_FLOATS | _OF_NUMBERS).items():
    register_unary(op, _name, _formula, floats=_name in _OF_FLOATS)


def scaled(x: Value, factor: Value | None) -> Value:
    return x if factor is None or (factor.array is not None and factor.array.item() == 1) else x * factor


@op("add")
def add(cx: Context, x: Value, other: Value, alpha: Value | None = None) -> Value:
    return x | other if x.kind == other.kind == "bool" else x + scaled(other, alpha)


@op("sub", "subtract")
def sub(cx: Context, x: Value, other: Value, alpha: Value | None = None) -> Value:
    return x - scaled(other, alpha)


@op("rsub")
def rsub(cx: Context, x: Value, other: Value, alpha: Value | None = None) -> Value:
    return other - scaled(x, alpha)


@op("mul", "multiply")
def mul(cx: Context, x: Value, other: Value) -> Value:
    return x & other if x.kind == other.kind == "bool" else x * other


@op("div", "divide", "true_divide")
def div(cx: Context, x: Value, other: Value, *, rounding_mode: str | None = None) -> Value:
    if rounding_mode is None:
        return x / other
    if rounding_mode == "floor" or all(_is_size(cx, each) for each in (x, other)):
        return x // other
    return x.unary("sign") * other.unary("sign") * (x.unary("abs") // other.unary("abs"))


def _is_size(cx: Context, value: Value) -> bool:
    size = cx.known_dim(value)
    return size is not None and (dims.bounds(size)[0] >= 0 or cx.decide(size, ">=", 0, "a size is divided"))


@op("floor_divide")
def floor_divide(cx: Context, x: Value, other: Value) -> Value:
    return x // other


@op("remainder")
def remainder(cx: Context, x: Value, other: Value) -> Value:
    return x - (x // other) * other


@op("fmod")
def fmod(cx: Context, x: Value, other: Value) -> Value:
    return x - div(cx, x, other, rounding_mode="trunc") * other


@op("pow")
def power(cx: Context, x: Value, exponent: Value) -> Value:
    integers = "float" not in (x.kind, exponent.kind)
    x = x if integers else x.cast("float")
    number = exponent.array.item() if exponent.array is not None and exponent.rank == 0 else None
    if number in (1, 2, 3, 4):  # a product is exact, also for a negative base
        return math.prod([x] * (int(number) - 1), start=x)
    if number == 0.5:
        return x.unary("sqrt")
    return (x**exponent).unary("round").cast("int") if integers else x**exponent


@op("maximum")
def maximum(cx: Context, x: Value, other: Value) -> Value:
    return x | other if x.kind == other.kind == "bool" else x.binary("max", other)


@op("minimum")
def minimum(cx: Context, x: Value, other: Value) -> Value:
    return x & other if x.kind == other.kind == "bool" else x.binary("min", other)


@op("clamp", "clip", "clamp_min")
def clamp(cx: Context, x: Value, min: Value | None = None, max: Value | None = None) -> Value:
    x = x if min is None else x.binary("max", min)
    return x if max is None else x.binary("min", max)


@op("clamp_max")
def clamp_max(cx: Context, x: Value, max: Value) -> Value:
    return x.binary("min", max)


@op("lerp")
def lerp(cx: Context, x: Value, end: Value, weight: Value) -> Value:
    return x + weight * (end - x)


@op("addcmul")
def addcmul(cx: Context, x: Value, tensor1: Value, tensor2: Value, *, value: Value | None = None) -> Value:
    return x + scaled(tensor1 * tensor2, value)


@op("addcdiv")
def addcdiv(cx: Context, x: Value, tensor1: Value, tensor2: Value, *, value: Value | None = None) -> Value:
    return x + scaled(tensor1 / tensor2, value)
