"""Comparisons, boolean logic and masks."""

import math
from collections.abc import Callable

import numpy as np

from ...._errors import Unsupported
from ....schema import Dim, Value, compose
from ..context import Context
from ..table import Group
from .arithmetic import register_unary

op = Group("Comparisons and masks")

_COMPARISONS: dict[tuple[str, ...], Callable[[Value, Value], Value]] = {
    ("eq",): lambda a, b: a.equal(b),
    ("ne", "not_equal"): lambda a, b: ~a.equal(b),
    ("lt", "less"): lambda a, b: a < b,
    ("gt", "greater"): lambda a, b: b < a,
    ("le", "less_equal"): lambda a, b: (a < b) | a.equal(b),
    ("ge", "greater_equal"): lambda a, b: (b < a) | a.equal(b),
    ("logical_and",): lambda a, b: a.cast("bool") & b.cast("bool"),
    ("logical_or",): lambda a, b: a.cast("bool") | b.cast("bool"),
    ("logical_xor",): lambda a, b: a.cast("bool").binary("xor", b.cast("bool")),
    ("bitwise_and", "__and__"): lambda a, b: _boolean(a) & _boolean(b),
    ("bitwise_or", "__or__"): lambda a, b: _boolean(a) | _boolean(b),
    ("bitwise_xor", "__xor__"): lambda a, b: _boolean(a).binary("xor", _boolean(b)),
}
_TESTS: dict[str, Callable[[Value], Value]] = {
    "bitwise_not": lambda x: ~_boolean(x),
    "logical_not": lambda x: ~x.cast("bool"),
    "isnan": lambda x: ~x.equal(x),
    "isinf": lambda x: x.cast("float").unary("abs").equal(math.inf),
    "isfinite": lambda x: x.cast("float").unary("abs") < math.inf,
}


def _boolean(x: Value) -> Value:
    if x.kind != "bool":
        raise Unsupported("it is translated for booleans only; convert the mask with .bool()")
    return x


def _register_comparison(names: tuple[str, ...], formula: Callable[[Value, Value], Value]) -> None:
    @op(*names)
    def compare(cx: Context, x: Value, other: Value) -> Value:
        return formula(x, other)


for _names, _comparison in _COMPARISONS.items():
    _register_comparison(_names, _comparison)
for _name, _test in _TESTS.items():
    register_unary(op, _name, _test, floats=False)


@op("where")
def where(cx: Context, condition: Value, input: Value, other: Value) -> Value:
    return compose.where(condition, input, other)


@op("masked_fill")
def masked_fill(cx: Context, x: Value, mask: Value, value: Value) -> Value:
    return compose.where(mask, value.cast(x.kind), x)


@op("nan_to_num")
def nan_to_num(
    cx: Context, x: Value, nan: float | None = None, posinf: float | None = None, neginf: float | None = None
) -> Value:
    if x.kind != "float":
        return x
    largest = float(np.finfo(np.float32).max)
    x = compose.where(x.equal(x), x, nan or 0.0)
    x = compose.where(x.equal(math.inf), largest if posinf is None else posinf, x)
    return compose.where(x.equal(-math.inf), -largest if neginf is None else neginf, x)


def diagonals(cx: Context, rows: Dim, columns: Dim) -> Value:
    """column - row"""
    return compose.arange(cx.builder, columns) - compose.arange(cx.builder, rows).unsqueeze(1)


@op("triu")
def triu(cx: Context, x: Value, diagonal: Dim = 0) -> Value:
    return masked_fill(cx, x, diagonals(cx, *x.shape[-2:]) < diagonal, cx.value(0))


@op("tril")
def tril(cx: Context, x: Value, diagonal: Dim = 0) -> Value:
    return masked_fill(cx, x, diagonals(cx, *x.shape[-2:]) > diagonal, cx.value(0))
