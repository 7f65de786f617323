"""Attention layers."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any, Literal

from pydantic import PositiveInt

from ...._errors import Error
from ....schema import Dim, Value, compose
from ....schema.activation import TANH
from ..call import Call, Context, MaskedValue
from ..layer import Layer, expect_rank
from ..table import translates
from .activations import masked_softmax

PROJECTIONS = ("query", "key", "value", "output")


class SingleHead(Layer):
    arguments = ("mask", "training", "return_attention_scores", "use_causal_mask")
    use_scale: bool
    causal: bool = False

    def scores(self, query: Value, key: Value) -> Value:
        raise NotImplementedError

    def weight_names(self) -> Sequence[str]:
        return ("scale",) if self.use_scale else ()

    def translate(self, call: Call) -> list[MaskedValue]:
        query, value, key = (*call.exactly(2, 3), call.tensors[1])[:3]
        scores = self.scores(query.value.cast("float"), key.value.cast("float"))
        allowed = _allowed(scores, [_across(value.mask, -2)], self.causal or call.kwargs.get("use_causal_mask"))
        weights = masked_softmax(scores, allowed, zeroed=value.mask is not None and call.context.since(3, 16))
        y = weights @ value.value
        if query.mask is not None:
            y = compose.where(query.mask.unsqueeze(-1), y, 0.0)
        return [MaskedValue(y, call.onward_mask), MaskedValue(weights)][
            : 2 if call.kwargs.get("return_attention_scores") else 1
        ]


@translates("Attention", "Attention")
class Attention(SingleHead):
    score_mode: Literal["dot", "concat"] = "dot"

    def weight_names(self) -> Sequence[str]:
        return [*super().weight_names(), *(["concat_score_weight"] if self.score_mode == "concat" else [])]

    def scores(self, query: Value, key: Value) -> Value:
        def scaled(x: Value) -> Value:
            return x * self.weight("scale") if self.use_scale else x

        if self.score_mode == "dot":
            return scaled(query @ key.swap(-1, -2))
        return scaled(_pairs(query, key)).activate(TANH).reduce("sum", [-1]) * self.weight("concat_score_weight")


@translates("Attention", "AdditiveAttention")
class AdditiveAttention(SingleHead):
    def scores(self, query: Value, key: Value) -> Value:
        terms = _pairs(query, key).activate(TANH)
        return (terms * self.weight("scale", terms.shape[-1]) if self.use_scale else terms).reduce("sum", [-1])


@translates("Attention", "MultiHeadAttention")
class MultiHeadAttention(Layer):
    arguments = (
        "value", "key", "query_mask", "value_mask", "key_mask", "attention_mask", "return_attention_scores",
        "training", "use_causal_mask",
    )  # fmt: skip
    num_heads: PositiveInt
    key_dim: PositiveInt
    value_dim: PositiveInt | None = None
    use_bias: bool = True
    output_shape: PositiveInt | tuple[PositiveInt] | None = None
    attention_axes: tuple[Literal[1]] | None = None
    use_gate: Literal[False] = False
    sliding_window: None = None
    flash_attention: Any = None
    softmax_robust_masking: Any = None
    query_shape: Any = None
    key_shape: Any = None
    value_shape: Any = None

    def weight_names(self) -> Sequence[str]:
        return [f"{part}/{name}" for part in PROJECTIONS for name in ("kernel", "bias")[: 2 if self.use_bias else 1]]

    def bind(self, context: Context, args: Sequence[Any], kwargs: Any) -> Call:
        if not args and "query" in kwargs:
            args, kwargs = [kwargs["query"]], {name: given for name, given in kwargs.items() if name != "query"}
        return super().bind(context, args, kwargs)

    def translate(self, call: Call) -> list[MaskedValue]:
        query, value = call.tensor, call.keyword_tensor("value")
        if value is None:
            raise Error("the layer is called without a value")
        key = call.keyword_tensor("key") or value
        queries = self._heads("query", query.value, self.key_dim) / math.sqrt(self.key_dim)
        scores = queries @ self._heads("key", key.value, self.key_dim).swap(-1, -2)
        allowed = self._mask(call, scores, query, value, key)
        with_scores = bool(call.kwargs.get("return_attention_scores"))
        # Keras 3 takes a fused path where it can, which leaves a row with nothing to attend to uniform.
        zeroed = allowed is not None and (with_scores or self.saved.differs_in_training) and call.context.since(3, 10)
        weights = masked_softmax(scores, allowed, zeroed=zeroed)
        heads = weights @ self._heads("value", value.value, self.value_dim or self.key_dim)
        y = MaskedValue(self._joined(heads, query.value.shape[-1]), query.mask)
        if any(x.mask is not None for x in (query, value, key)) and call.context.since(3, 8):
            query.mask = value.mask = key.mask = None  # Keras takes them off its inputs, for later layers too
        return [y, MaskedValue(weights)] if with_scores else [y]

    def _heads(self, name: str, x: Value, size: int) -> Value:
        """(batch, time, width) -> (batch, heads, time, size)"""
        expect_rank(x, 3)
        kernel = self.weight(f"{name}/kernel", self.width(x, -1, f"{name}/kernel", 0), self.num_heads, size)
        y = (x @ kernel.reshape(len(kernel), -1)).reshape(*x.shape[:2], self.num_heads, size)
        return (y + self.weight(f"{name}/bias", self.num_heads, size) if self.use_bias else y).swap(1, 2)

    def _joined(self, heads: Value, query_width: Dim) -> Value:
        width = self.output_shape[0] if isinstance(self.output_shape, tuple) else self.output_shape or query_width
        batch, count, time, size = heads.shape
        kernel = self.weight("output/kernel", count, size, width)
        y = heads.swap(1, 2).reshape(batch, time, count * size) @ kernel.reshape(-1, kernel.shape[-1])
        return y + self.weight("output/bias", width) if self.use_bias else y

    def _mask(
        self, call: Call, scores: Value, query: MaskedValue, value: MaskedValue, key: MaskedValue
    ) -> Value | None:
        def given(name: str) -> Value | None:
            tensor = call.keyword_tensor(name)
            return tensor.value.cast("bool") if tensor else None

        masks = [given("attention_mask")]
        if call.context.version.number >= (2, 10):  # earlier versions ignore the masks of the inputs
            for name, x, axis in (("query", query, -1), ("value", value, -2), ("key", key, -2)):
                stated = given(f"{name}_mask")
                masks.append(_across(x.mask if stated is None else stated, axis))
        for_all_heads = [_across(mask, -3) if mask is not None and mask.rank == 3 else mask for mask in masks]
        return _allowed(scores, for_all_heads, call.kwargs.get("use_causal_mask"))


def _pairs(query: Value, key: Value) -> Value:
    return query.unsqueeze(-2) + key.unsqueeze(-3)


def _across(mask: Value | None, axis: int) -> Value | None:
    return None if mask is None else mask.unsqueeze(axis)


def _allowed(scores: Value, masks: Sequence[Value | None], causal: object) -> Value | None:
    found = [mask for mask in masks if mask is not None]
    if causal:
        rows, columns = (compose.arange(scores.builder, size) for size in scores.shape[-2:])
        found.append(~(rows.unsqueeze(1) < columns))
    return reduce(lambda a, b: a & b, found) if found else None
