"""Ops that look along whole axes."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np
from pydantic import Field

from ..base import NDArray, TensorType
from ..op import PlainOp, expect_axes, expect_kind
from ..sizes import Sizes

ReduceName: TypeAlias = Literal["sum", "mean", "max", "min", "prod"]


class Reduce(PlainOp):
    """The reduced axes stay, with size 1."""

    function: ReduceName
    axes: tuple[int, ...] = Field(min_length=1)

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        (x,) = inputs
        expect_kind(x, "float", "float" if self.function == "mean" else "int")
        expect_axes(x, *self.axes)
        return x.shaped(*(1 if axis in self.axes else size for axis, size in enumerate(x.shape)))

    def evaluate(self, inputs: Sequence[NDArray]) -> NDArray:
        return np.asarray(getattr(np, self.function)(inputs[0], axis=self.axes, keepdims=True))

    def follow(self, inputs: Sequence[TensorType], position: int, axis: int) -> int | None:
        return None if axis in self.axes else axis


class ArgMax(PlainOp):
    """The first index of the largest entry. The axis stays, with size 1."""

    axis: int

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        (x,) = inputs
        expect_kind(x, "float", "int")
        expect_axes(x, self.axis)
        return TensorType(kind="int", shape=(*x.shape[: self.axis], 1, *x.shape[self.axis + 1 :]))

    def evaluate(self, inputs: Sequence[NDArray]) -> NDArray:
        return np.asarray(inputs[0].argmax(self.axis, keepdims=True))

    def follow(self, inputs: Sequence[TensorType], position: int, axis: int) -> int | None:
        return None if axis == self.axis else axis


class Softmax(PlainOp):
    axis: int
    log: bool = False

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        expect_kind(inputs[0], "float")
        expect_axes(inputs[0], self.axis)
        return inputs[0]

    def evaluate(self, inputs: Sequence[NDArray]) -> NDArray:
        """In one array, since over a large vocabulary this decides the memory that verifying takes."""
        largest = inputs[0].max(self.axis, keepdims=True)
        y: NDArray = inputs[0] - largest
        total = np.exp(y, out=y).sum(self.axis, keepdims=True)
        if self.log:
            np.subtract(inputs[0], largest, out=y)
            y -= np.log(total)
        else:
            y /= total
        return y

    def follow(self, inputs: Sequence[TensorType], position: int, axis: int) -> int | None:
        return None if axis == self.axis else axis


class Normalize(PlainOp):
    """(x - mean) / sqrt(variance + epsilon)"""

    axes: tuple[int, ...] = Field(min_length=1)
    epsilon: float

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        expect_kind(inputs[0], "float")
        expect_axes(inputs[0], *self.axes)
        return inputs[0]

    def evaluate(self, inputs: Sequence[NDArray]) -> NDArray:
        (x,) = inputs
        mean, variance = x.mean(self.axes, keepdims=True), x.var(self.axes, keepdims=True)
        return np.asarray((x - mean) / np.sqrt(variance + self.epsilon))

    def follow(self, inputs: Sequence[TensorType], position: int, axis: int) -> int | None:
        return None if axis in self.axes else axis
