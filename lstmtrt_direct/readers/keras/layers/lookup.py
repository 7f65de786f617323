"""IntegerLookup, as a binary search of its sorted vocabulary."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import NonNegativeInt

from ...._errors import Error
from ....schema import Value, arrays, compose
from ....schema.base import NDArray, stored
from ..call import Context
from ..layer import Simple
from ..table import translates


@translates("Core", "IntegerLookup")
class IntegerLookup(Simple):
    casts_input = False
    vocabulary: list[int] | str | None = None  # a list, unless it was adapted or read from a file
    invert: bool = False
    num_oov_indices: NonNegativeInt = 1
    oov_token: int | None = -1
    mask_token: int | None = None
    output_mode: Literal["int", "one_hot", "multi_hot", "count"] = "int"
    max_tokens: int | None = None
    pad_to_max_tokens: bool = False
    oov_method: Literal["floormod"] = "floormod"
    sparse: Literal[False] = False
    # These repeat the above, or belong to modes that are refused.
    vocabulary_size: Any = None
    vocabulary_dtype: Any = None
    has_input_vocabulary: Any = None
    idf_weights: None = None
    salt: None = None

    def weight_names(self) -> Sequence[str]:
        return () if isinstance(self.vocabulary, list) else ("vocabulary",)

    def load(self, arrays: Sequence[NDArray]) -> None:
        if self.weight_names():
            if len(arrays) != 1:
                raise Error(
                    f"the vocabulary of {self} is not among these weights; give a .keras file or the live model"
                )
            self._weights = {"vocabulary": arrays[0]}

    def compute(self, x: Value, context: Context) -> Value:
        x, tokens = x.cast("int"), self._tokens()
        has_mask_index = self.mask_token is not None and self.output_mode == "int"
        first = has_mask_index + self.num_oov_indices
        if self.invert:
            listed: list[Any] = [*[self.mask_token] * has_mask_index, *[self.oov_token] * self.num_oov_indices, *tokens]
            table = x.builder.constant(stored(listed))
            is_listed = (x > -1) & (x < len(listed))
            return compose.where(is_listed, table.take(arrays.clip(x, 0, len(listed) - 1)), self.oov_token or 0)
        if self.num_oov_indices:
            unknown = x - x // self.num_oov_indices * self.num_oov_indices + int(has_mask_index)
        else:
            context.builder.note("changed", f"{self} gives -1 for an id outside its vocabulary, where Keras raises")
            unknown = x.builder.constant(-1)
        ids = arrays.looked_up(x, tokens, first + np.arange(len(tokens)), unknown)
        if self.mask_token is not None:
            ids = compose.where(x.equal(self.mask_token), 0 if has_mask_index else -1, ids)
        return ids if self.output_mode == "int" else self._encoded(ids, first + len(tokens))

    def _tokens(self) -> NDArray:
        """Without the mask token and the tokens for unknown ids, which a vocabulary may list first."""
        tokens = stored(
            np.asarray(self.vocabulary if isinstance(self.vocabulary, list) else self.weights()[0], "int64")
        )
        tokens = tokens[[token not in (self.mask_token, self.oov_token) for token in tokens.tolist()]]
        if not tokens.size:
            raise Error("its vocabulary is empty; call adapt() or set_vocabulary() first")
        return tokens

    def _encoded(self, ids: Value, size: int) -> Value:
        depth = self.max_tokens if self.pad_to_max_tokens and self.max_tokens else size
        if self.output_mode == "one_hot":
            ids = ids.squeeze(-1) if ids.rank > 1 and ids.shape[-1] == 1 else ids
            return arrays.one_hot(ids, depth, -1, 1.0, 0.0)
        return arrays.one_hot(ids, depth, -1, 1.0, 0.0).reduce("sum" if self.output_mode == "count" else "max", [-2])
