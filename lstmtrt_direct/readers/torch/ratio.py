"""A float that a model's own code computes from sizes, as in `math.ceil(time / 4)`.

It is kept as an exact fraction, so that rounding it gives a size again. Python rounds every step to a float, and may so
end on another integer. Both ways are therefore compared over many sizes, and the axis is fixed if they ever differ.
"""

from __future__ import annotations

import math
import operator
import zlib
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
import torch

from ...schema import Value, dims
from ...schema.base import NDArray
from ...schema.dims import Dim, Symbolic
from .context import Context

_LARGEST_DENOMINATOR = 100_000


@lru_cache(64)
def _trial_sizes(name: str, example: int) -> NDArray:
    """The example, then every size up to 2^14 and as many up to 2^24, in an order of the axis's own."""
    sizes = np.concatenate([np.arange(1, 2**14), np.geomspace(2**14, 2**24, 2**14).astype(np.int64)])
    return np.append(example, np.random.default_rng(zlib.crc32(name.encode())).permutation(sizes))


def _trials(cx: Context, dim: Dim) -> Any:
    def named(name: str) -> Any:
        return _trial_sizes(name, cx.sizes.example(dims.symbol(name)) or 1)

    with np.errstate(all="ignore"):
        return dims.fold(dim, named, np.int64, np.floor_divide, np.minimum)


def seems_never_negative(cx: Context, dim: Dim) -> bool:
    """Tried on many sizes, where intervals are too coarse to show it."""
    return bool(np.all(_trials(cx, dim) >= 0))


def _terms(dim: Dim) -> tuple[dims.Term, ...]:
    return dim.terms if isinstance(dim, Symbolic) else (((), dim),)


def _reduced(numerator: Dim, denominator: Dim) -> tuple[Dim, Dim]:
    terms = _terms(numerator) + _terms(denominator)
    common = math.gcd(*(factor for _, factor in terms)) * (-1 if dims.bounds(denominator)[1] < 0 else 1)
    return numerator // common, denominator // common


def _as_number(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: Ratio, other: Any) -> Any:
        if not isinstance(other, Real):
            return NotImplemented
        return function(other, float(self)) if reflected else function(float(self), other)

    return method


def _arithmetic(function: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[[Ratio, Any], Any]:
    def method(self: Ratio, other: Any) -> Any:
        if (exact := self._operand(other)) is None:
            return _as_number(function, reflected)(self, other)
        a, b = (exact, self) if reflected else (self, exact)
        if function is operator.mul:
            top, bottom = a.numerator * b.numerator, a.denominator * b.denominator
        elif function is operator.truediv:
            top, bottom = a.numerator * b.denominator, a.denominator * b.numerator
        else:
            top = function(a.numerator * b.denominator, b.numerator * a.denominator)
            bottom = a.denominator * b.denominator
        if bottom == 0:
            raise ZeroDivisionError("division by zero")
        with np.errstate(all="ignore"):
            return Ratio(self.cx, *_reduced(top, bottom), function(a.trials, b.trials))

    return method


def _comparison(function: Callable[[Any, Any], Any]) -> Callable[[Ratio, Any], Any]:
    def method(self: Ratio, other: Any) -> Any:
        exact = self._operand(other)
        if exact is not None and self._is_proper and exact._is_proper:
            gap = self.numerator * exact.denominator - exact.numerator * self.denominator
            if np.all(function(_trials(self.cx, gap), 0) == function(self.trials, exact.trials)):
                return function(self._size(gap), 0)
        return _as_number(function)(self, other)

    return method


class Ratio(torch.SymFloat):  # type: ignore[misc]
    """A SymFloat, so that PyTorch's argument parser lets it through."""

    def __init__(self, cx: Context, numerator: Dim, denominator: Dim = 1, trials: Any = None) -> None:
        self.cx, self.numerator, self.denominator = cx, numerator, denominator
        self.trials = _trials(cx, numerator) / 1 if trials is None else trials  # what Python gets for the trial sizes

    def value(self) -> Value:
        """As a tensor. It is computed in floats, since a numerator may not fit in 32 bits."""

        def as_float(size: Dim) -> Value:
            return self.cx.builder.operand(size, "float")

        def folded(dim: Dim) -> Value:
            terms = _terms(self.cx.sizes.resolve(dim))
            first, *rest = (as_float(Symbolic(((atoms, 1),)) if atoms else 1) * float(n) for atoms, n in terms)
            total: Value = sum(rest, start=first)
            return total

        value = folded(self.numerator) / folded(self.denominator)
        self.cx.fractions[value] = self.numerator, self.denominator
        return value

    @property
    def _is_proper(self) -> bool:
        return dims.bounds(self.denominator)[0] > 0

    def _operand(self, other: Any) -> Ratio | None:
        if type(other) is Ratio:
            return other
        if isinstance(other, torch.SymInt):
            return Ratio(self.cx, other.dim)
        if not isinstance(other, Real) or not math.isfinite(other):
            return None
        fraction = Fraction(float(other)).limit_denominator(_LARGEST_DENOMINATOR)
        return Ratio(self.cx, *fraction.as_integer_ratio(), float(other)) if float(fraction) == other else None

    def _size(self, dim: Dim) -> Any:
        from .size import as_python

        return as_python(self.cx, dim)

    def _rounded(self, size: Dim, in_numpy: Callable[[Any], Any], in_python: Callable[[float], int]) -> Any:
        if self._is_proper and np.all(_trials(self.cx, size) == in_numpy(self.trials)):
            return self._size(size)
        return in_python(float(self))

    def __floor__(self) -> Any:
        return self._rounded(self.numerator // self.denominator, np.floor, math.floor)

    def __ceil__(self) -> Any:
        return self._rounded((self.numerator + self.denominator - 1) // self.denominator, np.ceil, math.ceil)

    def __trunc__(self) -> Any:
        return math.floor(self) if self >= 0 else math.ceil(self)

    def __round__(self, digits: int | None = None) -> Any:
        if digits is not None:
            return round(float(self), digits)
        raised, whole = 2 * self.numerator + self.denominator, 2 * self.denominator
        nearest = raised // whole
        if not np.all(_trials(self.cx, raised % whole)):  # a half goes to the even side
            nearest = nearest - (1 - dims.minimum(raised % whole, 1)) * (nearest % 2)
        return self._rounded(nearest, np.rint, round)

    def __float__(self) -> float:
        for dim in (self.numerator, self.denominator):
            operator.index(self._size(dim))  # fixes its axes
        return float(np.ravel(self.trials)[0])

    def __int__(self) -> int:
        return operator.index(math.trunc(self))

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __hash__(self) -> int:
        return hash(float(self))

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Ratio:
        return self

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def __floordiv__(self, other: Any) -> Any:
        exact = self._operand(other)
        if exact is None or (self.denominator, exact.denominator) != (1, 1):
            return _as_number(operator.floordiv)(self, other)
        return Ratio(self.cx, self.numerator // exact.numerator)

    def __deepcopy__(self, memo: object) -> Ratio:
        return self

    def __repr__(self) -> str:
        return format(self)

    def __format__(self, specification: str) -> str:
        top, bottom = map(self.cx.sizes.example, (self.numerator, self.denominator))
        return format((top or 0) / (bottom or 1), specification)

    def __getattr__(self, name: str) -> Any:
        if not hasattr(float, name):
            raise AttributeError(name)
        return getattr(float(self), name)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray:
        return np.array(float(self), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc in (np.floor, np.ceil) and not options:
            return (math.floor if ufunc is np.floor else math.ceil)(self) / 1
        return getattr(ufunc, method)(*(float(each) if type(each) is Ratio else each for each in inputs), **options)

    def is_integer(self) -> bool:
        return bool(self == math.floor(self))

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return float

    __add__, __radd__ = _arithmetic(operator.add), _arithmetic(operator.add, True)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, True)
    __mul__, __rmul__ = _arithmetic(operator.mul), _arithmetic(operator.mul, True)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv), _arithmetic(operator.truediv, True)
    __pow__, __rpow__ = _as_number(operator.pow), _as_number(operator.pow, True)
    __mod__, __rmod__ = _as_number(operator.mod), _as_number(operator.mod, True)
    __rfloordiv__ = _as_number(operator.floordiv, True)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
