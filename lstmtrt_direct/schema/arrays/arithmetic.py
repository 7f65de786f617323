"""Arithmetic, entry by entry."""

import math
from collections.abc import Callable
from typing import TypeAlias

from ..activation import TANH, Activation
from ..compose import where
from ..ops.elementwise import UnaryName
from ..value import Operand, Value

Formula: TypeAlias = Callable[[Value], Value]


def exp(x: Value) -> Value:
    return x.cast("float").activate(Activation(name="exp"))


def arctan2(y: Value, x: Value) -> Value:
    """The angle of the point (x, y). A negative zero counts as zero."""
    y, x = y.cast("float"), x.cast("float")
    is_steep = x.unary("abs") < y.unary("abs")
    larger = where(is_steep, y, x)
    angle = (where(is_steep, x, y) / where(larger.equal(0), 1.0, larger)).unary("atan")
    half_turn = where(y < 0, -math.pi, math.pi)
    return where(is_steep, half_turn / 2 - angle, where(x < 0, angle + half_turn, angle))


def clip(x: Value, low: "Operand | None", high: "Operand | None") -> Value:
    x = x if low is None else x.binary("max", low)
    return x if high is None else x.binary("min", high)


def remainder(a: Value, b: Operand) -> Value:
    """With the sign of the divisor, as Python's %."""
    return a - (a // b) * b


def truncated_quotient(a: Value, b: Value) -> Value:
    """a / b, rounded towards zero."""
    return a.unary("sign") * b.unary("sign") * (a.unary("abs") // b.unary("abs"))


def power(x: Value, exponent: Value) -> Value:
    """An integer if both operands are."""
    integers = "float" not in (x.kind, exponent.kind)
    x = x if integers else x.cast("float")
    number = exponent.array.item() if exponent.array is not None and exponent.rank == 0 else None
    if number in (1, 2, 3, 4):  # a product is exact, also for a negative base
        return math.prod([x] * (int(number) - 1), start=x)
    if number == 0.5:
        return x.unary("sqrt")
    return (x**exponent).unary("round").cast("int") if integers else x**exponent


def _log1p(x: Value) -> Value:
    # The correction term restores what rounding 1 + x loses, which is all of a tiny x.
    near = 1.0 + x
    return near.unary("log") - where(x.unary("abs") < 0.5, (near - 1 - x) / near, 0.0)


def _expm1(x: Value) -> Value:
    return where(x.unary("abs") < 1e-2, x * (1 + x * (1 / 2 + x / 6)), exp(x) - 1)


def _of_floats(name: UnaryName) -> Formula:
    return lambda x: x.cast("float").unary(name)


def _rounding(name: UnaryName) -> Formula:
    return lambda x: x.unary(name) if x.kind == "float" else x


_log, _sqrt, _sin, _cos = _of_floats("log"), _of_floats("sqrt"), _of_floats("sin"), _of_floats("cos")

ELEMENTWISE: dict[str, Formula] = {
    "abs": lambda x: x.unary("abs"),
    "arctan": _of_floats("atan"),
    "ceil": _rounding("ceil"),
    "cos": _cos,
    "cosh": lambda x: (exp(x) + exp(-x)) / 2,
    "erf": _of_floats("erf"),
    "exp": exp,
    "exp2": lambda x: exp(x * math.log(2)),
    "expm1": _expm1,
    "floor": _rounding("floor"),
    "log": _log,
    "log10": lambda x: _log(x) / math.log(10),
    "log1p": _log1p,
    "log2": lambda x: _log(x) / math.log(2),
    "negative": lambda x: -x,
    "reciprocal": lambda x: 1 / x,
    "round": _rounding("round"),
    "rsqrt": lambda x: 1 / _sqrt(x),
    "sign": lambda x: x.unary("sign"),
    "sin": _sin,
    "sinh": lambda x: (_expm1(x) - _expm1(-x)) / 2,
    "sqrt": _sqrt,
    "square": lambda x: x * x,
    "tan": lambda x: _sin(x) / _cos(x),
    "tanh": lambda x: x.cast("float").activate(TANH),
    "trunc": lambda x: x.unary("sign") * x.unary("abs").unary("floor") if x.kind == "float" else x,
}
