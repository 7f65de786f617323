"""The size of a dynamic axis as a model's own code sees it.

Arithmetic keeps it symbolic, true division included (see `ratio`). Whatever else the code does with it is
recorded: a comparison as a condition on the sizes, and the use of its value as a fixed axis.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import torch

from ...schema import dims
from ...schema.dims import Dim, Symbolic
from ...schema.sizes import Relation
from .conditional_padding import entering_the_padding
from .context import BRANCH_ON_SIZE, Context
from .ratio import Ratio
from .shadowing import shadow_the_caller
from .spelling import as_text


def as_python(cx: Context, dim: Dim) -> Size | int:
    dim = cx.sizes.resolve(dim)
    return Size(cx, dim) if isinstance(dim, Symbolic) else dim


def as_dim(other: Any) -> Dim | None:
    if isinstance(other, Size):
        return other.dim
    return int(other) if isinstance(other, Integral) else None


def _as_number(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: Size, *others: Any) -> Any:
        if others and isinstance(others[0], torch.Tensor):
            return NotImplemented
        number = operator.index(self)
        return function(*others, number) if reflected else function(number, *others)

    return method


def _as_float(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: Size, other: Any) -> Any:
        if not isinstance(other, Real):
            return _as_number(function, reflected)(self, other)
        ratio = Ratio(self.cx, self.dim)
        return function(other, ratio) if reflected else function(ratio, other)

    return method


def _arithmetic(function: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[[Size, Any], Any]:
    def method(self: Size, other: Any) -> Any:
        dim = as_dim(other)
        if dim is None:
            return _as_float(function, reflected)(self, other)
        return as_python(self.cx, function(dim, self.dim) if reflected else function(self.dim, dim))

    return method


def _comparison(function: Callable[[Any, Any], bool], relation: Relation, offset: int = 0) -> Callable[..., Any]:
    """Every comparison is `self relation other + offset`, or the opposite of it."""

    def method(self: Size, other: Any) -> Any:
        dim = as_dim(other)
        if dim is None:
            return _as_float(function)(self, other) if isinstance(other, float) else NotImplemented
        is_opposite = function in (operator.lt, operator.le)
        gap = self.dim - dim - offset
        answer = self.cx.while_test(-gap if is_opposite else gap + 1) if relation == ">=" else None
        if answer is None:
            answer = entering_the_padding(self.cx, gap, relation, is_opposite=is_opposite)
        if answer is not None:
            return answer
        low, high = dims.bounds(self.dim - dim)
        if relation == ">=" and low <= 0 <= high:  # max and min may not need to know
            shadow_the_caller()
        with self.cx.here():
            holds = self.cx.decide(self.dim, relation, dim + offset, BRANCH_ON_SIZE)
        return holds != is_opposite

    return method


class Size(torch.SymInt):  # type: ignore[misc]
    """A SymInt, since PyTorch's argument parser accepts nothing else without asking for its value."""

    def __init__(self, cx: Context, dim: Symbolic) -> None:
        self.cx, self.dim = cx, dim

    def __index__(self) -> int:
        shadow_the_caller()
        with self.cx.here():
            return self.cx.fix(self.dim, "the code uses it as a plain number")

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __neg__(self) -> Size | int:
        return as_python(self.cx, -self.dim)

    def __pos__(self) -> Size:
        return self

    def __abs__(self) -> Size | int:
        return self if self >= 0 else -self

    def at_least(self, other: Size | int) -> Size | int:
        return as_python(self.cx, dims.maximum(self.dim, other.dim if isinstance(other, Size) else other))

    def __deepcopy__(self, memo: object) -> Size:
        return self

    def __repr__(self) -> str:
        return as_text(self.cx, self.dim)

    def __format__(self, specification: str) -> str:
        return as_text(self.cx, self.dim, specification)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """Code that asks isinstance(size, int) must take the branch that it takes for a real size."""
        return int

    @property
    def node(self) -> Any:
        """What PyTorch's C++ code asks for when it needs the number after all."""
        return _FixedNode(operator.index(self))

    __int__ = __index__
    __floor__ = __ceil__ = __trunc__ = __pos__
    __add__, __radd__ = _arithmetic(operator.add), _arithmetic(operator.add, True)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, True)
    __mul__, __rmul__ = _arithmetic(operator.mul), _arithmetic(operator.mul, True)
    __mod__, __rmod__ = _arithmetic(operator.mod), _arithmetic(operator.mod, True)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv), _arithmetic(operator.floordiv, True)
    __truediv__, __rtruediv__ = _as_float(operator.truediv), _as_float(operator.truediv, True)
    __pow__, __rpow__ = _as_number(operator.pow), _as_number(operator.pow, True)
    __lshift__, __rshift__ = _as_number(operator.lshift), _as_number(operator.rshift)
    __and__, __or__ = _as_number(operator.and_), _as_number(operator.or_)
    __float__, __round__, __hash__ = _as_number(float), _as_number(round), _as_number(hash)
    __eq__, __ne__ = _comparison(operator.eq, "=="), _comparison(operator.ne, "!=")
    __ge__, __gt__ = _comparison(operator.ge, ">="), _comparison(operator.gt, ">=", 1)
    __lt__, __le__ = _comparison(operator.lt, ">="), _comparison(operator.le, ">=", 1)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other


class _FixedNode:
    def __init__(self, number: int) -> None:
        self._number = number

    def is_int(self) -> bool:
        return True

    def guard_int(self, *place: object) -> int:
        return self._number

    int_ = maybe_as_int = guard_int
