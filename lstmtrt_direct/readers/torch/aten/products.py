"""Matrix products and attention."""

import math

from ...._errors import Unsupported
from ....schema import Value, arrays, compose
from ..context import Context
from ..table import Group, Ints, Values
from .arithmetic import scaled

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


@op("tensordot")
def tensordot(cx: Context, x: Value, other: Value, dims_self: Ints, dims_other: Ints) -> Value:
    return arrays.tensordot(x, other, dims_self, dims_other)


@op("einsum")
def einsum(cx: Context, equation: str, tensors: Values, *, path: object = None) -> Value:
    return arrays.einsum(equation, *tensors)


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
    if scale is None:
        scale = cx.sizes.fix(query.shape[-1], "it scales the scores of attention") ** -0.5
    scores = query @ key.swap(-2, -1) * scale
    if is_causal:
        scores = compose.where(arrays.diagonals(cx.builder, *scores.shape[-2:]) > 0, -math.inf, scores)
    if attn_mask is None:
        return scores.softmax() @ value
    scores = compose.where(attn_mask, scores, -math.inf) if attn_mask.kind == "bool" else scores + attn_mask
    attends = scores.reduce("max", [-1], keep=True) > -math.inf  # a row that is masked whole gives zeros
    return compose.where(attends, scores.softmax(), 0.0) @ value
