"""Ops that rearrange entries without arithmetic."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from ..._errors import Error
from ..base import NDArray, TensorType
from ..dims import Dim, Shape, fixed, product
from ..op import PlainOp, expect_axes, expect_kind
from ..sizes import Sizes


class Reshape(PlainOp):
    shape: Shape

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        (x,) = inputs
        ours, theirs = list(x.shape), list(self.shape)
        for size in self.shape:  # shared factors cancel, so that what is left can be solved
            if size in ours and size != 0:
                ours.remove(size)
                theirs.remove(size)
        sizes.same(product(ours), product(theirs), f"the numbers of entries in shapes {x.shape} and {self.shape}")
        return x.shaped(*self.shape)

    def evaluate(self, inputs: Sequence[NDArray]) -> NDArray:
        return inputs[0].reshape([fixed(size) for size in self.shape])

    def follow(self, inputs: Sequence[TensorType], position: int, axis: int) -> int | None:
        shape = inputs[0].shape
        for target, size in enumerate(self.shape):
            if size == shape[axis] and product(self.shape[:target]) == product(shape[:axis]):
                return target
        return None


class Transpose(PlainOp):
    order: tuple[int, ...]

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        (x,) = inputs
        if sorted(self.order) != list(range(x.rank)):
            raise Error(f"{self.order} is not an order of the axes of shape {x.shape}")
        return x.shaped(*(x.shape[axis] for axis in self.order))

    def evaluate(self, inputs: Sequence[NDArray]) -> NDArray:
        return inputs[0].transpose(self.order)

    def follow(self, inputs: Sequence[TensorType], position: int, axis: int) -> int | None:
        return self.order.index(axis)


class Broadcast(PlainOp):
    shape: Shape

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        (x,) = inputs
        result = sizes.broadcast(self.shape, x.shape)
        if len(result) != len(self.shape):
            raise Error(f"shape {x.shape} does not broadcast to {self.shape}")
        for wanted, found in zip(self.shape, result):
            sizes.same(wanted, found, f"sizes in a broadcast from {x.shape} to {self.shape}")
        return x.shaped(*self.shape)

    def evaluate(self, inputs: Sequence[NDArray]) -> NDArray:
        return np.broadcast_to(inputs[0], [fixed(size) for size in self.shape])

    def follow(self, inputs: Sequence[TensorType], position: int, axis: int) -> int | None:
        return axis + len(self.shape) - inputs[0].rank


class Slice(PlainOp):
    """Entries start, start + step, ... of one axis, `size` in all. A negative step runs backwards."""

    axis: int
    start: Dim
    size: Dim
    step: int = 1

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        (x,) = inputs
        expect_axes(x, self.axis)
        if self.size != 0:
            reason = f"a slice must lie inside axis {self.axis} of shape {x.shape}"
            sizes.require(self.size, ">=", 1, reason)
            first, last = self.start, self.start + (self.size - 1) * self.step
            low, high = (first, last) if self.step > 0 else (last, first)
            sizes.require(low, ">=", 0, reason)
            sizes.require(x.shape[self.axis], ">=", high + 1, reason)
        return x.shaped(*x.shape[: self.axis], self.size, *x.shape[self.axis + 1 :])

    def evaluate(self, inputs: Sequence[NDArray]) -> NDArray:
        return inputs[0].take(fixed(self.start) + self.step * np.arange(fixed(self.size)), self.axis)

    def follow(self, inputs: Sequence[TensorType], position: int, axis: int) -> int | None:
        return None if axis == self.axis else axis


class Concat(PlainOp):
    arity = None
    axis: int

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        first, *others = inputs
        expect_axes(first, self.axis)
        shape = list(first.shape)
        for other in others:
            expect_kind(other, first.kind)
            if other.rank != first.rank:
                raise Error(f"shapes {first.shape} and {other.shape} cannot be joined: their ranks differ")
            what = f"the other axes of {first.shape} and {other.shape}, joined along axis {self.axis},"
            for axis, size in enumerate(other.shape):
                shape[axis] = shape[axis] + size if axis == self.axis else sizes.same(shape[axis], size, what)
        return first.shaped(*shape)

    def evaluate(self, inputs: Sequence[NDArray]) -> NDArray:
        return np.concatenate(inputs, self.axis)

    def follow(self, inputs: Sequence[TensorType], position: int, axis: int) -> int | None:
        return None if axis == self.axis else axis


class Pad(PlainOp):
    """Lengthens one axis. The modes are NumPy's."""

    axis: int
    before: Dim
    after: Dim
    mode: Literal["constant", "reflect", "edge"] = "constant"
    value: float = 0.0

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        (x,) = inputs
        expect_axes(x, self.axis)
        size = x.shape[self.axis]
        for width in (self.before, self.after):
            sizes.require(width, ">=", 0, "padding cannot be negative")
            if self.mode == "reflect":
                sizes.require(size, ">=", width + 1, "a reflection must be shorter than its axis")
        return x.shaped(*x.shape[: self.axis], self.before + size + self.after, *x.shape[self.axis + 1 :])

    def evaluate(self, inputs: Sequence[NDArray]) -> NDArray:
        (x,) = inputs
        widths = [(fixed(self.before), fixed(self.after)) if axis == self.axis else (0, 0) for axis in range(x.ndim)]
        return (
            np.pad(x, widths, constant_values=self.value) if self.mode == "constant" else np.pad(x, widths, self.mode)
        )

    def follow(self, inputs: Sequence[TensorType], position: int, axis: int) -> int | None:
        return None if axis == self.axis else axis
