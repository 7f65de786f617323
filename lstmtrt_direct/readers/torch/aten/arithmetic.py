"""Arithmetic, entry by entry."""

import math
from collections.abc import Callable

from ....schema import Value, arrays, compose, dims
from ..context import Context
from ..table import Group

op = Group("Arithmetic")


_NUMPY_NAMES = {"atan": "arctan", "neg": "negative"}


def register_unary(group: Group, name: str, formula: Callable[[Value], Value], *, floats: bool) -> None:
    @group(name)
    def unary(cx: Context, x: Value) -> Value:
        return formula(x.cast("float") if floats else x)


for _name in sorted({*arrays.ELEMENTWISE, *_NUMPY_NAMES} - {"tanh"}):  # that one is among the activations
    register_unary(op, _name, arrays.ELEMENTWISE[_NUMPY_NAMES.get(_name, _name)], floats=False)


_FORMULAS: dict[str, Callable[[Value], Value]] = {
    "acos": lambda x: arrays.arctan2(((1 - x) * (1 + x)).unary("sqrt"), x),
    "asin": lambda x: arrays.arctan2(x, ((1 - x) * (1 + x)).unary("sqrt")),
    "atanh": lambda x: arrays.ELEMENTWISE["log1p"](2 * x / (1 - x)) / 2,
    "frac": lambda x: x - arrays.ELEMENTWISE["trunc"](x),
    "sinc": lambda x: compose.where(x.equal(0), 1.0, (x * math.pi).unary("sin") / (x * math.pi)),
}
for _name, _formula in _FORMULAS.items():
    register_unary(op, _name, _formula, floats=True)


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
    return arrays.truncated_quotient(x, other)


def _is_size(cx: Context, value: Value) -> bool:
    size = cx.known_dim(value)
    return size is not None and (dims.bounds(size)[0] >= 0 or cx.decide(size, ">=", 0, "a size is divided"))


@op("floor_divide")
def floor_divide(cx: Context, x: Value, other: Value) -> Value:
    return x // other


@op("remainder")
def remainder(cx: Context, x: Value, other: Value) -> Value:
    return arrays.remainder(x, other)


@op("fmod")
def fmod(cx: Context, x: Value, other: Value) -> Value:
    return x - div(cx, x, other, rounding_mode="trunc") * other


@op("pow")
def power(cx: Context, x: Value, exponent: Value) -> Value:
    return arrays.power(x, exponent)


@op("atan2", "arctan2")
def atan2(cx: Context, x: Value, other: Value) -> Value:
    return arrays.arctan2(x, other)


@op("hypot")
def hypot(cx: Context, x: Value, other: Value) -> Value:
    return (x * x + other * other).cast("float").unary("sqrt")


@op("logaddexp")
def logaddexp(cx: Context, x: Value, other: Value) -> Value:
    gap = compose.where(x.equal(other), 0.0, (x - other).unary("abs"))  # equal infinities have no difference
    return x.binary("max", other) + arrays.ELEMENTWISE["log1p"](arrays.exp(-gap))


@op("logit")
def logit(cx: Context, x: Value, eps: float | None = None) -> Value:
    x = x if eps is None else arrays.clip(x, eps, 1 - eps)
    return (x / (1 - x)).unary("log")


@op("xlogy")
def xlogy(cx: Context, x: Value, other: Value) -> Value:
    return compose.where(x.equal(0) & other.equal(other), 0.0, x * other.cast("float").unary("log"))


@op("maximum")
def maximum(cx: Context, x: Value, other: Value) -> Value:
    return x | other if x.kind == other.kind == "bool" else x.binary("max", other)


@op("minimum")
def minimum(cx: Context, x: Value, other: Value) -> Value:
    return x & other if x.kind == other.kind == "bool" else x.binary("min", other)


@op("clamp", "clip", "clamp_min")
def clamp(cx: Context, x: Value, min: Value | None = None, max: Value | None = None) -> Value:
    return arrays.clip(x, min, max)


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
