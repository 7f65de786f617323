"""Convolution and pooling, over channels-first tensors (batch, channels, *space) with one to three space axes."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveInt, model_validator

from ..._errors import Error
from ..base import Array, NDArray, TensorType
from ..dims import Dim, fixed
from ..op import PlainOp, expect_kind
from ..sizes import Sizes

Pads = tuple[tuple[Dim, Dim], ...]


class Convolve(PlainOp):
    kernel: Array  # (out channels, in channels / groups, *window)
    bias: Array  # (out channels,)
    strides: tuple[PositiveInt, ...]
    dilations: tuple[PositiveInt, ...]
    pads: Pads  # zeros before and after each space axis
    groups: PositiveInt = 1

    @model_validator(mode="after")
    def _check(self) -> "Convolve":
        _check_weights(self.kernel, self.bias, self.groups, transposed=False)
        return self

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        (x,) = inputs
        space = _positions(sizes, x, self.kernel.shape[2:], self.strides, self.dilations, self.pads)
        sizes.same(x.shape[1], self.kernel.shape[1] * self.groups, "the channels of the input and of the kernel")
        return x.shaped(x.shape[0], self.kernel.shape[0], *space)

    def evaluate(self, inputs: Sequence[NDArray]) -> NDArray:
        x = _padded(inputs[0], self.pads, 0)
        kernel = self.kernel.reshape(self.groups, -1, *self.kernel.shape[1:])
        y = sum(
            np.einsum("ngi...,goi->ngo...", _grouped(patch, self.groups), _in_space(kernel, offset), optimize=True)
            for offset, patch in _patches(x, self.kernel.shape[2:], self.strides, self.dilations)
        )
        return _biased(np.asarray(y), self.bias)

    def follow(self, inputs: Sequence[TensorType], position: int, axis: int) -> int | None:
        return _follow(axis, self.kernel.shape[2:], self.strides, self.pads)


class ConvolveTransposed(PlainOp):
    kernel: Array  # (in channels, out channels / groups, *window)
    bias: Array  # (out channels,)
    strides: tuple[PositiveInt, ...]
    dilations: tuple[PositiveInt, ...]
    crops: tuple[tuple[NonNegativeInt, int], ...]  # cut from each end; a negative one extends the end with the bias
    groups: PositiveInt = 1

    @model_validator(mode="after")
    def _check(self) -> "ConvolveTransposed":
        _check_weights(self.kernel, self.bias, self.groups, transposed=True)
        return self

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        (x,) = inputs
        _check_rank(x, self.kernel.shape[2:], self.strides, self.dilations, self.crops)
        sizes.same(x.shape[1], self.kernel.shape[0], "the channels of the input and of the kernel")
        space = [size - before - after for size, (before, after) in zip(self.uncropped(x.shape[2:]), self.crops)]
        for size in space:
            sizes.require(size, ">=", 1, "the transposed convolution must leave an output")
        return x.shaped(x.shape[0], len(self.bias), *space)

    def uncropped(self, space: Sequence[Dim]) -> list[Dim]:
        return [
            (size - 1) * stride + (width - 1) * dilation + 1
            for size, width, stride, dilation in zip(space, self.kernel.shape[2:], self.strides, self.dilations)
        ]

    def evaluate(self, inputs: Sequence[NDArray]) -> NDArray:
        x = _grouped(inputs[0], self.groups)
        kernel = self.kernel.reshape(self.groups, -1, *self.kernel.shape[1:])
        y = np.zeros((len(x), len(self.bias), *map(fixed, self.uncropped(x.shape[3:]))))
        for offset, patch in _patches(y, self.kernel.shape[2:], self.strides, self.dilations):
            patch += np.einsum("ngi...,gio->ngo...", x, _in_space(kernel, offset)).reshape(patch.shape)
        kept = [slice(before, size - after) for size, (before, after) in zip(y.shape[2:], self.crops)]
        y = _padded(y, tuple((0, max(-after, 0)) for _, after in self.crops), 0)
        return _biased(_grouped(_in_space(y, kept), 1), self.bias)

    def follow(self, inputs: Sequence[TensorType], position: int, axis: int) -> int | None:
        return _follow(axis, self.kernel.shape[2:], self.strides, self.crops)


class Pool(PlainOp):
    """Padding takes no part in the maximum or the mean. To count it, apply Pad first."""

    function: Literal["max", "mean"]
    window: tuple[PositiveInt, ...]
    strides: tuple[PositiveInt, ...]
    pads: Pads

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        (x,) = inputs
        return x.shaped(
            *x.shape[:2], *_positions(sizes, x, self.window, self.strides, [1] * len(self.window), self.pads)
        )

    def evaluate(self, inputs: Sequence[NDArray]) -> NDArray:
        def windows(x: NDArray, fill: float) -> NDArray:
            padded = _padded(x, self.pads, fill)
            return np.stack([patch for _, patch in _patches(padded, self.window, self.strides, [1] * len(self.window))])

        (x,) = inputs
        if self.function == "max":
            return np.asarray(windows(x, -np.inf).max(0))
        return np.asarray(windows(x, 0).sum(0) / windows(np.ones_like(x), 0).sum(0))

    def follow(self, inputs: Sequence[TensorType], position: int, axis: int) -> int | None:
        return axis if axis == 1 else _follow(axis, self.window, self.strides, self.pads)


def _check_weights(kernel: NDArray, bias: NDArray, groups: int, *, transposed: bool) -> None:
    if not 3 <= kernel.ndim <= 5 or not kernel.size or len(kernel) % groups:
        raise Error(f"a kernel of shape {kernel.shape} does not fit a convolution in {groups} group(s)")
    channels = kernel.shape[1] * groups if transposed else len(kernel)
    if bias.shape != (channels,):
        raise Error(f"the convolution's bias has shape {bias.shape}; its kernel needs {(channels,)}")
    if not all(array.dtype == np.float32 and np.isfinite(array).all() for array in (kernel, bias)):
        raise Error("the convolution's weights hold NaN, infinite or non-float values")


def _check_rank(x: TensorType, window: Sequence[int], *per_axis: Sequence[object]) -> None:
    expect_kind(x, "float")
    if not 1 <= len(window) <= 3 or any(len(values) != x.rank - 2 for values in (window, *per_axis)):
        raise Error(f"a window of {tuple(window)} does not fit a channels-first input of shape {x.shape}")


def _positions(
    sizes: Sizes, x: TensorType, window: Sequence[int], strides: Sequence[int], dilations: Sequence[int], pads: Pads
) -> list[Dim]:
    _check_rank(x, window, strides, dilations, pads)
    counts = []
    for size, width, stride, dilation, (before, after) in zip(x.shape[2:], window, strides, dilations, pads):
        if any(isinstance(pad, int) and pad < 0 for pad in (before, after)):
            raise Error(f"padding {(before, after)} is negative; slice the input instead")
        reach = (width - 1) * dilation + 1
        sizes.require(before + size + after, ">=", reach, "the window must fit in its input")
        counts.append((before + size + after - reach) // stride + 1)
    return counts


def _follow(axis: int, window: Sequence[int], strides: Sequence[int], pads: Pads) -> int | None:
    pointwise = axis >= 2 and (window[axis - 2], strides[axis - 2], pads[axis - 2]) == (1, 1, (0, 0))
    return axis if axis == 0 or pointwise else None


def _padded(x: NDArray, pads: Pads, fill: float) -> NDArray:
    widths = [(0, 0), (0, 0), *((fixed(before), fixed(after)) for before, after in pads)]
    return np.pad(x, widths, constant_values=fill)


def _patches(
    x: NDArray, window: Sequence[int], strides: Sequence[int], dilations: Sequence[int]
) -> Iterator[tuple[tuple[int, ...], NDArray]]:
    """For each offset in the window, a view of the entries that it meets."""
    for offset in itertools.product(*map(range, window)):
        cuts = [
            slice(at * dilation, size - (width - 1 - at) * dilation, stride)
            for at, size, width, stride, dilation in zip(offset, x.shape[2:], window, strides, dilations)
        ]
        yield offset, _in_space(x, cuts)


def _grouped(x: NDArray, groups: int) -> NDArray:
    return x.reshape(len(x), groups, -1, *x.shape[2:])


def _biased(grouped: NDArray, bias: NDArray) -> NDArray:
    space = grouped.shape[3:]
    return np.asarray(grouped.reshape(len(grouped), -1, *space) + bias.reshape(-1, *[1] * len(space)))


def _in_space(x: NDArray, index: Sequence[int | slice]) -> NDArray:
    """Index the last axes."""
    return x[tuple([slice(None)] * (x.ndim - len(index)) + list(index))]
