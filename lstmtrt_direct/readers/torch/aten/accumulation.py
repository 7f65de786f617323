"""Running sums, products and extremes along an axis."""

from collections.abc import Callable, Sequence

from ....schema import Value, arrays, compose
from ....schema.scanning import scan
from ..context import Context
from ..table import Group
from ..tensor import kind_of_dtype
from .arithmetic import logaddexp

op = Group("Running totals")

Combine = Callable[[Sequence[Value], Sequence[Value]], Sequence[Value]]  # the earlier parts, then the later ones


def _accumulated(parts: Sequence[Value], dim: int, combine: Combine) -> Sequence[Value]:
    """In log n rounds along an axis of a fixed size, and as a loop along a dynamic one."""
    axis, size = parts[0].axis(dim), parts[0].shape[dim]
    if isinstance(size, int):
        for shift in (1 << n for n in range((size - 1).bit_length())):
            joined = combine(*([x.narrow(axis, start, size - shift) for x in parts] for start in (0, shift)))
            parts = [compose.concat([x.narrow(axis, 0, shift), rest], axis) for x, rest in zip(parts, joined)]
        return parts

    def step(totals: list[Value], entries: list[Value]) -> tuple[list[Value], list[Value]]:
        is_first, *entries = entries
        new = [compose.where(is_first, *pair) for pair in zip(entries, combine(totals, entries))]
        return new, new

    sequences = [x.move(axis, 0) for x in parts]
    first = compose.arange(parts[0].builder, size).equal(0)
    return [y.move(0, axis) for y in scan(step, [x.index(0, 0) for x in sequences], [first, *sequences]).outputs]


@op("cumsum")
def cumsum(cx: Context, x: Value, dim: int, *, dtype: str | None = None) -> Value:
    return arrays.cumsum(x.cast(kind_of_dtype(dtype)) if dtype else x, dim)


@op("cumprod")
def cumprod(cx: Context, x: Value, dim: int, *, dtype: str | None = None) -> Value:
    x = x.cast(kind_of_dtype(dtype) if dtype else "int" if x.kind == "bool" else x.kind)
    return _accumulated([x], dim, lambda a, b: [a[0] * b[0]])[0]


@op("logcumsumexp")
def logcumsumexp(cx: Context, x: Value, dim: int) -> Value:
    return _accumulated([x.cast("float")], dim, lambda a, b: [logaddexp(cx, a[0], b[0])])[0]


def _register_extreme(name: str, keeps_earlier: Callable[[Value, Value], Value]) -> None:
    def combine(earlier: Sequence[Value], later: Sequence[Value]) -> list[Value]:
        a, b = earlier[0], later[0]
        keeps = keeps_earlier(a, b) | (~a.equal(a) & b.equal(b))  # NaN stays
        return [compose.where(keeps, *pair) for pair in zip(earlier, later)]

    @op(name)
    def extreme(cx: Context, x: Value, dim: int) -> tuple[Value, ...]:
        positions = arrays.along(compose.arange(cx.builder, x.shape[x.axis(dim)]), x.axis(dim), x.rank)
        return tuple(_accumulated([x, positions.broadcast(*x.shape)], dim, combine))


_register_extreme("cummax", Value.__gt__)
_register_extreme("cummin", Value.__lt__)
