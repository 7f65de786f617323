"""Sums, means, extremes and norms along axes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from ...._errors import Unsupported
from ....schema import Value, arrays, compose, dims
from ....schema.ops.reductions import ReduceName
from ..context import Context
from ..table import Group, Ints
from ..tensor import TracedTensor, kind_of_dtype
from .arithmetic import maximum, minimum, power

op = Group("Reductions")


def _axes(x: Value, dim: Sequence[int] | None) -> Sequence[int]:
    return dim if dim and x.rank else range(x.rank)


def _register_reduction(name: str, function: ReduceName, *, of_truth: bool = False) -> None:
    @op(name)
    def reduce(
        cx: Context, x: Value, dim: Ints | None = None, keepdim: bool = False, *, dtype: str | None = None
    ) -> Value:
        if of_truth or dtype:
            x = x.cast(kind_of_dtype(dtype or "bool"))
        return x.reduce(function, _axes(x, dim), keepdim)


_register_reduction("sum", "sum")
_register_reduction("mean", "mean")
_register_reduction("prod", "prod")
_register_reduction("amax", "max")
_register_reduction("amin", "min")
_register_reduction("any", "max", of_truth=True)
_register_reduction("all", "min", of_truth=True)


@op("argmax")
def argmax(cx: Context, x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
    if dim is None:
        return x.reshape(-1).argmax(0).reshape(*[1] * (x.rank if keepdim else 0))
    return x.argmax(dim, keepdim)


@op("argmin")
def argmin(cx: Context, x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
    return argmax(cx, arrays.in_reverse_order(x), dim, keepdim)


def _register_extreme(name: ReduceName, of_two: Any, position: Any) -> None:
    @op(name)
    def extreme(
        cx: Context, x: Value, dim: Any = None, keepdim: bool = False, *, other: Any = None
    ) -> Value | tuple[Value, Value]:
        if other is not None or isinstance(dim, TracedTensor):
            both: Value = of_two(cx, x, cx.value(dim if other is None else other))
            return both
        if dim is None:
            return x.reduce(name, range(x.rank))
        return x.reduce(name, [dim], keepdim), position(cx, x, dim, keepdim)


_register_extreme("max", maximum, argmax)
_register_extreme("min", minimum, argmin)


@op("count_nonzero")
def count_nonzero(cx: Context, x: Value, dim: Ints | None = None) -> Value:
    return x.cast("bool").reduce("sum", _axes(x, dim))


@op("logsumexp")
def logsumexp(cx: Context, x: Value, dim: Ints, keepdim: bool = False) -> Value:
    x, axes = x.cast("float"), _axes(x, dim)
    peak = x.reduce("max", axes, keep=True)
    peak = compose.where(peak.unary("abs") < math.inf, peak, 0.0)
    result = arrays.exp(x - peak).reduce("sum", axes, keep=True).unary("log") + peak
    return result if keepdim else result.squeeze(*axes)


@op("var")
def var(
    cx: Context,
    x: Value,
    dim: Any = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Value:
    if isinstance(dim, bool):  # var(x, unbiased)
        dim, unbiased = None, dim
    axes = _axes(x, [dim] if isinstance(dim, int) else dim)
    deviation = x - x.reduce("mean", axes, keep=True)
    count = cx.value(dims.product(x.shape[axis] for axis in axes))
    freedom = count - (int(unbiased) if correction is None else correction)
    return (deviation * deviation).reduce("sum", axes, keepdim) / freedom.binary("max", 0)


@op("std")
def std(cx: Context, x: Value, *args: Any, **kwargs: Any) -> Value:
    return var(cx, x, *args, **kwargs).unary("sqrt")


def _register_with_mean(name: str, spread: Any) -> None:
    @op(name)
    def with_mean(
        cx: Context,
        x: Value,
        dim: Ints | None = None,
        unbiased: bool = True,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> tuple[Value, Value]:
        return spread(cx, x, dim, unbiased, keepdim, correction=correction), x.reduce("mean", _axes(x, dim), keepdim)


_register_with_mean("var_mean", var)
_register_with_mean("std_mean", std)


@op("norm", "linalg_vector_norm")
def norm(
    cx: Context,
    x: Value,
    p: float | None = None,
    dim: Ints | None = None,
    keepdim: bool = False,
    *,
    ord: float | None = None,
    dtype: object = None,
) -> Value:
    order = next(each for each in (p, ord, 2) if each is not None)
    axes, size = _axes(x, dim), x.unary("abs")
    if math.isinf(order):
        return size.reduce("max" if order > 0 else "min", axes, keepdim)
    if order == 0:
        return x.cast("bool").cast("float").reduce("sum", axes, keepdim)
    return power(cx, power(cx, size, cx.value(order)).reduce("sum", axes, keepdim), cx.value(1 / order))


@op("frobenius_norm")
def frobenius_norm(cx: Context, x: Value, dim: Ints | None = None, keepdim: bool = False) -> Value:
    return norm(cx, x, 2, dim, keepdim)


@op("linalg_norm")
def linalg_norm(
    cx: Context, x: Value, ord: Any = None, dim: Ints | None = None, keepdim: bool = False, *, dtype: object = None
) -> Value:
    if ord in (None, "fro"):
        return norm(cx, x, 2, dim, keepdim)
    if len(_axes(x, dim)) != 1:
        raise Unsupported("of the matrix norms only the Frobenius norm is translated")
    return norm(cx, x, ord, dim, keepdim)


@op("cosine_similarity")
def cosine_similarity(cx: Context, x1: Value, x2: Value, dim: int = 1, eps: float = 1e-8) -> Value:
    shape = cx.sizes.broadcast(x1.shape, x2.shape)
    a, b = (x / norm(cx, x, 2, (dim,), True).binary("max", eps) for x in (x1.broadcast(*shape), x2.broadcast(*shape)))
    return (a * b).reduce("sum", [dim])


@op("pairwise_distance")
def pairwise_distance(
    cx: Context, x1: Value, x2: Value, p: float = 2, eps: float = 1e-6, keepdim: bool = False
) -> Value:
    return norm(cx, x1 - x2 + eps, p, (-1,), keepdim)


@op("cdist")
def cdist(cx: Context, x1: Value, x2: Value, p: float = 2, compute_mode: object = None) -> Value:
    return norm(cx, x1.unsqueeze(-2) - x2.unsqueeze(-3), p, (-1,))


def _register_loss(name: str, of_gap: Callable[[Value], Value]) -> None:
    @op(name)
    def loss(cx: Context, x: Value, target: Value, reduction: int = 1) -> Value:
        losses = of_gap(x - target)
        return losses.reduce("mean" if reduction == 1 else "sum", range(losses.rank)) if reduction else losses


_register_loss("mse_loss", lambda gap: gap * gap)
_register_loss("l1_loss", lambda gap: gap.unary("abs"))


@op("diff")
def diff(
    cx: Context, x: Value, n: int = 1, dim: int = -1, prepend: Value | None = None, append: Value | None = None
) -> Value:
    x = compose.concat([each for each in (prepend, x, append) if each is not None], dim)
    for _ in range(n):
        x = x.slice(dim, 1) - x.slice(dim, None, -1)
    return x
