"""Matrix products and attention."""

import math
from collections.abc import Sequence

from ...._errors import Unsupported
from ....schema import Value, compose, dims
from ..context import Context
from ..table import Group, Values
from .arithmetic import scaled
from .logic import diagonals

op = Group("Products and attention")


@op("matmul", "mm", "bmm", "mv", "dot")
def matmul(cx: Context, x: Value, other: Value | None = None, *, mat2: Value | None = None) -> Value:
    other = mat2 if other is None else other
    assert other is not None
    if x.kind != "float":
        raise Unsupported("it is translated for floats only")
    return x @ other


@op("linear")
def linear(cx: Context, x: Value, weight: Value, bias: Value | None = None) -> Value:
    product = matmul(cx, x, cx.transposed(weight, *reversed(range(weight.rank))))
    return product if bias is None else product + bias


@op("addmm", "baddbmm", "addmv")
def addmm(cx: Context, x: Value, mat1: Value, mat2: Value, *, beta: float = 1, alpha: Value | None = None) -> Value:
    product = scaled(matmul(cx, mat1, mat2), alpha)
    return product + scaled(x, cx.value(beta)) if beta else product


@op("outer", "ger")
def outer(cx: Context, x: Value, vec2: Value) -> Value:
    return x.unsqueeze(1) * vec2


@op("bilinear")
def bilinear(cx: Context, input1: Value, input2: Value, weight: Value, bias: Value | None = None) -> Value:
    product = einsum(cx, "...i,oij,...j->...o", (input1, weight, input2))
    return product if bias is None else product + bias


@op("einsum")
def einsum(cx: Context, equation: str, tensors: Values, *, path: object = None) -> Value:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = [_labels(term, x.rank) for term, x in zip(left.split(","), tensors, strict=True)]
    if any(len(set(term)) != len(term) for term in terms):
        raise Unsupported(f"{equation!r} takes a diagonal, which has no translation")
    every = [label for term in terms for label in term]
    unnamed = len({label for label in every if not label.isalpha()})
    if not arrow:
        right = "..." + "".join(sorted(label for label in every if label.isalpha() and every.count(label) == 1))
    wanted = _labels(right, len(right.replace("...", "")) + unnamed)
    result, labels = tensors[0], terms[0]
    for position in range(1, len(terms)):
        needed = {*wanted, *(label for term in terms[position + 1 :] for label in term)}
        result, labels = _contracted(cx, result, labels, tensors[position], terms[position], needed)
    result, labels = _summed(result, labels, set(wanted))
    return result.transpose(*map(labels.index, wanted))


def _labels(term: str, rank: int) -> list[str]:
    """One label to an axis. Those of an ellipsis are numbered from its end, as they broadcast."""
    front, ellipsis, back = term.partition("...")
    return [*front, *map(str, range(len(front + back) - rank, 0) if ellipsis else ()), *back]


def _summed(x: Value, labels: Sequence[str], needed: set[str]) -> tuple[Value, list[str]]:
    dropped = [axis for axis, label in enumerate(labels) if label not in needed]
    return x.reduce("sum", dropped), [label for label in labels if label in needed]


def _contracted(
    cx: Context, a: Value, of_a: Sequence[str], b: Value, of_b: Sequence[str], needed: set[str]
) -> tuple[Value, list[str]]:
    a, of_a = _summed(a, of_a, needed | set(of_b))
    b, of_b = _summed(b, of_b, needed | set(of_a))
    batch = [label for label in of_a if label in of_b and label in needed]
    inner = [label for label in of_a if label in of_b and label not in needed]
    rows, columns = ([label for label in own if label not in batch + inner] for own in (of_a, of_b))

    def matrices(x: Value, labels: Sequence[str], first: list[str], second: list[str]) -> Value:
        x = x.transpose(*map(labels.index, batch + first + second))
        start, middle = len(batch), len(batch + first)
        return x.reshape(*x.shape[:start], dims.product(x.shape[start:middle]), dims.product(x.shape[middle:]))

    product = matmul(cx, matrices(a, of_a, rows, inner), matrices(b, of_b, inner, columns))
    sizes = [a.shape[of_a.index(label)] for label in rows] + [b.shape[of_b.index(label)] for label in columns]
    return product.reshape(*product.shape[:-2], *sizes), batch + rows + columns


@op("scaled_dot_product_attention")
def scaled_dot_product_attention(
    cx: Context,
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Value:
    if dropout_p:
        raise Unsupported("its dropout is random; pass dropout_p=0 outside training")
    if enable_gqa:
        key, value = (compose.repeat(each, -3, query.shape[-3] // each.shape[-3]) for each in (key, value))
    scores = query @ key.swap(-2, -1) * (cx.fix(query.shape[-1]) ** -0.5 if scale is None else scale)
    if is_causal:
        scores = compose.where(diagonals(cx, *scores.shape[-2:]) > 0, -math.inf, scores)
    if attn_mask is None:
        return scores.softmax() @ value
    scores = compose.where(attn_mask, scores, -math.inf) if attn_mask.kind == "bool" else scores + attn_mask
    attends = scores.reduce("max", [-1], keep=True) > -math.inf  # a row that is masked whole gives zeros
    return compose.where(attends, scores.softmax(), 0.0) @ value
