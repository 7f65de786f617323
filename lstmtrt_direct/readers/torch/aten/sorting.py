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
