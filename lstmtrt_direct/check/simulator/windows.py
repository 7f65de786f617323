"""Layers that slide a window: convolution, deconvolution and pooling."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from ..._errors import Error
from .kernels import Kernel, choose, read_weights, simulates
from .tensors import Array


@dataclass(frozen=True)
class _Window:
    size: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    before: tuple[int, ...]
    after: tuple[int, ...]

    @property
    def reach(self) -> list[int]:
        return [(size - 1) * dilation + 1 for size, dilation in zip(self.size, self.dilation)]

    def check_rank(self, x: Array) -> None:
        if x.ndim != len(self.size) + 2:
            raise Error(f"a window of size {self.size} needs an input of rank {len(self.size) + 2}, not {x.shape}")

    def taps(self, counts: Sequence[int]) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...]]]:
        """For each place in the window: its index in a kernel, and what it touches as the window takes its steps."""
        for place in np.ndindex(*self.size):
            touched = (
                slice(i * dilation, i * dilation + (count - 1) * stride + 1, stride)
                for i, dilation, stride, count in zip(place, self.dilation, self.stride, counts)
            )
            yield (..., *place), (..., *touched)

    def slide(self, x: Array, fill: float = 0) -> Iterator[tuple[tuple[Any, ...], Array]]:
        self.check_rank(x)
        padded = _pad(x, self.before, self.after, fill)
        counts = [
            (size - reach) // stride + 1 for size, reach, stride in zip(padded.shape[2:], self.reach, self.stride)
        ]
        if min(counts) < 1:
            raise Error(f"a window that spans {self.reach} does not fit in the padded input {padded.shape}")
        return ((place, padded[touched]) for place, touched in self.taps(counts))


def _pad(x: Array, before: Sequence[int], after: Sequence[int], fill: float = 0) -> Array:
    """Pad the last axes. A negative amount crops."""
    widths = [(0, 0)] * (x.ndim - len(before)) + [(max(b, 0), max(a, 0)) for b, a in zip(before, after)]
    kept: list[Any] = [slice(max(-b, 0), a if a < 0 else None) for b, a in zip(before, after)]
    return np.pad(x, widths, constant_values=fill)[(..., *kept)]


def _read_window(layer: Any, size: Any, dilation: Any) -> _Window:
    choose({"EXPLICIT_ROUND_DOWN": None}, layer.padding_mode)
    return _Window(*map(tuple, (size, layer.stride_nd, dilation, layer.pre_padding, layer.post_padding)))


def _mix_channels(weights: Array, x: Array) -> Array:
    """(groups, out, in) times (batch, groups * in, *space) gives (batch, groups * out, *space)."""
    (groups, outputs, inputs), (batch, _, *space) = weights.shape, x.shape
    mixed = np.ascontiguousarray(weights) @ np.ascontiguousarray(x).reshape(batch, groups, inputs, math.prod(space))
    return np.asarray(mixed.reshape(batch, groups * outputs, *space))


def _convolve(x: Array, kernel: Array, window: _Window, groups: int, maps: int) -> Array:
    kernel = kernel.reshape(groups, maps // groups, x.shape[1] // groups, *window.size)
    return reduce(np.add, (_mix_channels(kernel[place], seen) for place, seen in window.slide(x)))


def _deconvolve(x: Array, kernel: Array, window: _Window, groups: int, maps: int) -> Array:
    window.check_rank(x)
    kernel = kernel.reshape(groups, x.shape[1] // groups, maps // groups, *window.size).swapaxes(1, 2)
    space = [(size - 1) * stride + reach for size, stride, reach in zip(x.shape[2:], window.stride, window.reach)]
    y = np.zeros((len(x), maps, *space), np.float32)
    for place, touched in window.taps(x.shape[2:]):
        y[touched] += _mix_channels(kernel[place], x)
    return _pad(y, [-size for size in window.before], [-size for size in window.after])


def _with_weights(layer: Any, operation: Callable[[Array, Array, _Window, int, int], Array]) -> Kernel:
    window = _read_window(layer, layer.kernel_size_nd, layer.dilation_nd)
    groups, maps = layer.num_groups, layer.num_output_maps
    static_kernel, static_bias = read_weights(layer.kernel), read_weights(layer.bias)

    def apply(x: Array, kernel: Array | None = None, bias: Array | None = None) -> Array:
        kernel = static_kernel if kernel is None else kernel
        bias = static_bias if bias is None else bias
        y = operation(x, kernel.astype(np.float32, copy=False), window, groups, maps)
        return y + bias.reshape(maps, *[1] * len(window.size)) if bias.size else y

    return apply


@simulates("CONVOLUTION", "IConvolutionLayer")
def _convolution(layer: Any) -> Kernel:
    return _with_weights(layer, _convolve)


@simulates("DECONVOLUTION", "IDeconvolutionLayer")
def _deconvolution(layer: Any) -> Kernel:
    return _with_weights(layer, _deconvolve)


@simulates("POOLING", "IPoolingLayer")
def _pooling(layer: Any) -> Kernel:
    window = _read_window(layer, layer.window_size_nd, [1] * len(layer.window_size_nd))
    excludes_padding = layer.average_count_excludes_padding

    def combine(x: Array, operation: np.ufunc, fill: float) -> Array:
        return reduce(operation, (seen for _, seen in window.slide(x, fill)))

    def average(x: Array) -> Any:
        count = combine(np.ones_like(x[:1, :1]), np.add, 0 if excludes_padding else 1)
        return combine(x, np.add, 0) / count

    kernels: dict[str, Kernel] = {"MAX": lambda x: combine(x, np.maximum, -np.inf), "AVERAGE": average}
    return choose(kernels, layer.type)
