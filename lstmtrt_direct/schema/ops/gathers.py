"""Lookups by index. An index outside its axis reads the nearest end, on every runner."""

from collections.abc import Sequence

import numpy as np

from ..._errors import Error
from ..base import NDArray, TensorType
from ..op import PlainOp, expect_axes, expect_kind
from ..sizes import Sizes


class Gather(PlainOp):
    """np.take. Inputs: table, indices."""

    arity = 2
    axis: int = 0

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        table, indices = inputs
        expect_kind(indices, "int")
        expect_axes(table, self.axis)
        return table.shaped(*table.shape[: self.axis], *indices.shape, *table.shape[self.axis + 1 :])

    def evaluate(self, inputs: Sequence[NDArray]) -> NDArray:
        return np.asarray(inputs[0].take(inputs[1], self.axis, mode="clip"))

    def follow(self, inputs: Sequence[TensorType], position: int, axis: int) -> int | None:
        if position == 1:
            return self.axis + axis
        if axis == self.axis:
            return None
        return axis if axis < self.axis else axis + inputs[1].rank - 1


class GatherAlong(PlainOp):
    """np.take_along_axis. Inputs: data, and indices whose other axes are the data's."""

    arity = 2
    axis: int

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        data, indices = inputs
        expect_kind(indices, "int")
        expect_axes(data, self.axis)
        if data.rank != indices.rank:
            raise Error(f"indices of shape {indices.shape} need as many axes as the data, of shape {data.shape}")
        what = f"the other axes of data {data.shape} and indices {indices.shape}"
        pairs = enumerate(zip(data.shape, indices.shape))
        return data.shaped(*(b if axis == self.axis else sizes.same(a, b, what) for axis, (a, b) in pairs))

    def evaluate(self, inputs: Sequence[NDArray]) -> NDArray:
        data, indices = inputs
        return np.take_along_axis(data, indices.clip(0, data.shape[self.axis] - 1), self.axis)

    def follow(self, inputs: Sequence[TensorType], position: int, axis: int) -> int | None:
        return None if (position, axis) == (0, self.axis) else axis
