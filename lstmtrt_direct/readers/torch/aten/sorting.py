"""Sorting, which TensorRT lacks, by comparing every pair of entries."""

from ...._errors import Unsupported
from ....schema import Value, compose
from ..context import Context
from ..table import Group
from .logic import diagonals

op = Group("Sorting")


@op("sort")
def sort(
    cx: Context, x: Value, dim: int = -1, descending: bool = False, *, stable: object = None
) -> tuple[Value, Value]:
    length = x.shape[x.axis(dim)]
    counting = compose.arange(cx.builder, length)
    if x in cx.inverses and not descending:
        return counting, cx.inverses[x]
    mine, theirs = x.move(dim, -1).unsqueeze(-1), x.move(dim, -1).unsqueeze(-2)
    ahead = (theirs > mine if descending else theirs < mine) | (
        theirs.equal(mine) & (diagonals(cx, length, length) < 0)
    )
    ranks = ahead.reduce("sum", [-1])
    order = compose.where(ranks.unsqueeze(-2).equal(counting.unsqueeze(1)), counting, 0).reduce("sum", [-1])
    if x.rank > 1:
        return x.take_along(order.move(-1, dim), dim), order.move(-1, dim)
    cx.inverses |= {order: ranks, ranks: order}
    return x.take(order), order


@op("argsort")
def argsort(cx: Context, x: Value, dim: int = -1, descending: bool = False, *, stable: object = None) -> Value:
    return sort(cx, x, dim, descending)[1]


@op("topk")
def topk(
    cx: Context, x: Value, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Value, Value]:
    if not (sorted or k == 1):
        raise Unsupported("it is translated for sorted=True")
    order = compose.top_indices(x if largest else -x.cast("float"), k, dim)
    return x.take_along(order, dim), order
