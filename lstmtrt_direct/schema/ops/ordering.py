"""Ops whose result depends on the order of the entries along an axis."""

from collections.abc import Sequence

import numpy as np

from ..base import NDArray, TensorType
from ..dims import Dim, fixed
from ..op import PlainOp, expect_axes, expect_kind
from ..sizes import Sizes


class CumSum(PlainOp):
    """The sum of each entry and those before it, or those after it."""

    axis: int
    reverse: bool = False

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        expect_kind(inputs[0], "float", "int")
        expect_axes(inputs[0], self.axis)
        return inputs[0]

    def evaluate(self, inputs: Sequence[NDArray]) -> NDArray:
        flipped = self.axis if self.reverse else ()
        return np.flip(np.flip(inputs[0], flipped).cumsum(self.axis), flipped)

    def follow(self, inputs: Sequence[TensorType], position: int, axis: int) -> int | None:
        return None if axis == self.axis else axis


class TopK(PlainOp):
    """The indices of the k largest or smallest entries, in order. Of equal entries, the earlier comes first.

    The input holds no NaN.
    """

    axis: int
    k: Dim
    largest: bool = True
    stable: bool = True  # if not, an engine may put equal entries in any order, which is quicker

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        (x,) = inputs
        expect_kind(x, "float", "int")
        expect_axes(x, self.axis)
        sizes.require(self.k, ">=", 1, "at least one entry must be picked")
        sizes.require(x.shape[self.axis], ">=", self.k, "an axis must hold the entries that are picked from it")
        return TensorType(kind="int", shape=(*x.shape[: self.axis], self.k, *x.shape[self.axis + 1 :]))

    def evaluate(self, inputs: Sequence[NDArray]) -> NDArray:
        (x,) = inputs
        keys = (-x if x.dtype.kind == "f" else ~x) if self.largest else x
        return keys.argsort(self.axis, kind="stable").take(np.arange(fixed(self.k)), self.axis)

    def follow(self, inputs: Sequence[TensorType], position: int, axis: int) -> int | None:
        return None if axis == self.axis else axis
