"""Comparisons, boolean logic and masks."""

import math
from collections.abc import Callable

import numpy as np

from ...._errors import Unsupported
from ....schema import Dim, Value, arrays, compose
from ..context import Context
from ..table import Group
from .arithmetic import register_unary

op = Group("Comparisons and masks")

_SHORT_NAMES = {"not_equal": ["ne"], "less": ["lt"], "greater": ["gt"], "less_equal": ["le"], "greater_equal": ["ge"]}
_COMPARISONS: dict[tuple[str, ...], Callable[[Value, Value], Value]] = {
    **{(name, *_SHORT_NAMES.get(name, ())): each for name, each in arrays.COMPARISONS.items() if name != "equal"},
    ("eq",): arrays.COMPARISONS["equal"],  # aten::equal compares whole tensors
    ("bitwise_and", "__and__"): lambda a, b: _boolean(a) & _boolean(b),
    ("bitwise_or", "__or__"): lambda a, b: _boolean(a) | _boolean(b),
    ("bitwise_xor", "__xor__"): lambda a, b: _boolean(a).binary("xor", _boolean(b)),
}
_TESTS = arrays.TESTS | {"bitwise_not": lambda x: ~_boolean(x)}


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


@op("isclose")
def isclose(
    cx: Context, x: Value, other: Value, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Value:
    close = x.equal(other) | ((x - other).unary("abs") - other.unary("abs") * rtol <= atol)
    return close | ~(x.equal(x) | other.equal(other)) if equal_nan else close


@op("_assert_async")
def assert_async(cx: Context, x: Value, assert_msg: str = "") -> None:
    cx.assume_passed(cx.sizes.place)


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


@op("triu")
def triu(cx: Context, x: Value, diagonal: Dim = 0) -> Value:
    return masked_fill(cx, x, arrays.diagonals(cx.builder, *x.shape[-2:]) < diagonal, cx.value(0))


@op("tril")
def tril(cx: Context, x: Value, diagonal: Dim = 0) -> Value:
    return masked_fill(cx, x, arrays.diagonals(cx.builder, *x.shape[-2:]) > diagonal, cx.value(0))
