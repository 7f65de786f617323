"""Running sums, sorting and picking. Of equal entries the earlier comes first, and NaN counts as infinity."""

import math

from .. import compose, ops
from ..dims import Dim
from ..value import Value
from .arithmetic import exp, remainder


def cumsum(x: Value, axis: int, *, exclusive: bool = False, reverse: bool = False) -> Value:
    """With `exclusive`, an entry's own value is left out of its sum."""
    axis = x.axis(axis)
    sums = _numbers(x).apply(ops.CumSum(axis=axis, reverse=reverse))
    if not exclusive:
        return sums
    return compose.pad(sums, axis, int(not reverse), int(reverse)).narrow(axis, int(reverse), x.shape[axis])


def cumprod(x: Value, axis: int, *, exclusive: bool = False, reverse: bool = False) -> Value:
    """Of floats, from running sums of their logarithms, zeros and negative signs."""
    is_zero = x.equal(0)
    size = compose.where(is_zero, 1, x.unary("abs")).unary("log")
    logarithm, zeros, negatives = (
        cumsum(y, axis, exclusive=exclusive, reverse=reverse) for y in (size, is_zero, x < 0)
    )
    return compose.where(zeros > 0, 0.0, exp(logarithm) * (1 - 2 * remainder(negatives, 2)))


def top_k(x: Value, k: Dim, axis: int = -1, *, largest: bool = True) -> tuple[Value, Value]:
    """The k largest or smallest entries, in order, and their indices."""
    keys = compose.where(x.equal(x), x, math.inf) if x.kind == "float" else _numbers(x)
    order = keys.apply(ops.TopK(axis=x.axis(axis), k=k, largest=largest))
    return (x.take(order) if x.rank == 1 else x.take_along(order, axis)), order


def sort(x: Value, axis: int = -1, *, descending: bool = False) -> Value:
    return top_k(x, x.shape[x.axis(axis)], axis, largest=descending)[0]


def argsort(x: Value, axis: int = -1, *, descending: bool = False) -> Value:
    return top_k(x, x.shape[x.axis(axis)], axis, largest=descending)[1]


def argmin(x: Value, axis: int, keep: bool = False) -> Value:
    return in_reverse_order(x).argmax(axis, keep)


def in_reverse_order(x: Value) -> Value:
    """Keys that are largest where x is smallest."""
    return -x if x.kind == "float" else -1 - x  # the lowest integer has no negative


def _numbers(x: Value) -> Value:
    return x.cast("int") if x.kind == "bool" else x
