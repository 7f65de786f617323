"""Sorting, which TensorRT lacks, by comparing every pair of entries."""

import math

from ...._errors import Unsupported
from ....schema import Value, compose
from ..context import Context
from ..table import Group
from .logic import diagonals

op = Group("Sorting")

_MOST_PICKS = 64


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
    if k > _MOST_PICKS or not (sorted or k == 1):
        raise Unsupported(f"it is translated for sorted=True and k up to {_MOST_PICKS}")
    length = x.shape[x.axis(dim)]
    cx.sizes.require(length, ">=", k, "topk needs k entries")
    # Infinite entries are raised a little, so that they still beat those already picked.
    scores = (x.cast("float") if largest else -x.cast("float")).move(dim, -1).binary("max", -3.4e38)
    picks = []
    for _ in range(k):
        picks.append(scores.argmax(-1, keep=True))
        scores = compose.where(compose.arange(cx.builder, length).equal(picks[-1]), -math.inf, scores)
    order = compose.concat(picks, -1).move(-1, dim)
    return x.take_along(order, dim), order
