"""Sorting, and picking the largest entries."""

from ...._errors import Unsupported
from ....schema import Dim, Value, arrays, compose
from ..context import Context
from ..table import Group

op = Group("Sorting")


@op("sort")
def sort(
    cx: Context, x: Value, dim: int = -1, descending: bool = False, *, stable: object = None
) -> tuple[Value, Value]:
    if x in cx.inverses and not descending:
        return compose.arange(cx.builder, x.shape[0]), cx.inverses[x]
    entries, order = arrays.top_k(x, x.shape[x.axis(dim)], dim, largest=descending)
    if x.rank == 1:
        ranks = arrays.argsort(order)
        cx.inverses |= {order: ranks, ranks: order}
    return entries, order


@op("argsort")
def argsort(cx: Context, x: Value, dim: int = -1, descending: bool = False, *, stable: object = None) -> Value:
    return sort(cx, x, dim, descending)[1]


@op("topk")
def topk(
    cx: Context, x: Value, k: Dim, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Value, Value]:
    if not (sorted or k == 1):
        raise Unsupported("it is translated for sorted=True")
    return arrays.top_k(x, k, dim, largest=largest)


@op("kthvalue")
def kthvalue(cx: Context, x: Value, k: Dim, dim: int = -1, keepdim: bool = False) -> tuple[Value, ...]:
    picked = (each.narrow(dim, k - 1, 1) for each in arrays.top_k(x, k, dim, largest=False))
    return tuple(each if keepdim else each.squeeze(dim) for each in picked)


@op("median")
def median(cx: Context, x: Value, dim: int | None = None, keepdim: bool = False) -> Value | tuple[Value, ...]:
    """The lower of the two middle entries."""
    if dim is None:
        return median(cx, x.reshape(-1), 0)[0]  # type: ignore[index]
    entries, positions = kthvalue(cx, x, (x.shape[x.axis(dim)] + 1) // 2, dim, keepdim)
    has_nan = (~x.equal(x)).reduce("max", [dim], keepdim)
    return compose.where(has_nan, x.reduce("sum", [dim], keepdim), entries), positions


@op("bucketize")
def bucketize(cx: Context, x: Value, boundaries: Value, *, out_int32: bool = False, right: bool = False) -> Value:
    x = x.unsqueeze(-1)
    return (~(x < boundaries if right else x <= boundaries)).reduce("sum", [-1])
