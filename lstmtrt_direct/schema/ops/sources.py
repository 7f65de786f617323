"""Ops with no inputs."""

from collections.abc import Sequence

import numpy as np
from pydantic import model_validator

from ..._errors import Error
from ..base import WIDEST_TYPE, Array, NDArray, TensorType, kind_of
from ..dims import Dim, fixed
from ..op import PlainOp
from ..sizes import Sizes


class Constant(PlainOp):
    arity = 0
    value: Array

    @classmethod
    def folded(cls, value: NDArray) -> "Constant":
        """It may hold NaN for now, since a later op may discard that, as where(t == 0, 1, sin(t) / t) does."""
        if value.dtype.kind == "f" and np.isnan(value).any():
            return cls.model_construct(value=value.astype(np.float32))
        return cls(value=value)

    @model_validator(mode="after")
    def _check(self) -> "Constant":
        self.refuse_nan()
        return self

    def refuse_nan(self) -> None:
        # An infinite fill value is how masks are written. Readers refuse infinite weights.
        if self.value.dtype.kind == "f" and np.isnan(self.value).any():
            raise Error(f"a constant of shape {self.value.shape} holds NaN; use weights saved before training diverged")

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        return TensorType(kind=kind_of(self.value.dtype), shape=self.value.shape)

    def evaluate(self, inputs: Sequence[NDArray]) -> NDArray:
        return self.value.astype(WIDEST_TYPE[kind_of(self.value.dtype)])


class Size(PlainOp):
    """A size as an integer scalar."""

    arity = 0
    size: Dim

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        return TensorType(kind="int", shape=())

    def evaluate(self, inputs: Sequence[NDArray]) -> NDArray:
        return np.array(self.size, dtype="int64")


class Range(PlainOp):
    """0, 1, ..., length - 1"""

    arity = 0
    length: Dim

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        return TensorType(kind="int", shape=(self.length,))

    def evaluate(self, inputs: Sequence[NDArray]) -> NDArray:
        return np.arange(fixed(self.length), dtype="int64")
