"""Convolutions. Keras holds a kernel as (*window, in, out)."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np
from pydantic import PositiveInt

from ...._errors import Unsupported
from ....schema import Dim, Value, compose, dims, ops
from ....schema.base import NDArray
from ..call import Context
from ..table import in_each_rank, translates
from .activations import LINEAR, Function
from .spatial import Spatial

Sizes: TypeAlias = PositiveInt | list[PositiveInt]


class Convolution(Spatial):
    kernel_size: Sizes
    strides: Sizes = 1
    dilation_rate: Sizes = 1
    padding: Literal["valid", "same", "causal"] = "valid"
    activation: Function = LINEAR
    use_bias: bool = True
    groups: PositiveInt = 1

    def kernel_names(self) -> Sequence[str]:
        return ("kernel",)

    def convolve(self, x: Value, context: Context) -> Value:
        """From channels first to channels first."""
        raise NotImplementedError

    def weight_names(self) -> Sequence[str]:
        return [*self.kernel_names(), *(["bias"] if self.use_bias else [])]

    def compute(self, x: Value, context: Context) -> Value:
        if context.version.backend == "theano" and not isinstance(self, Conv):
            raise Unsupported("it was trained on Theano, whose kernels are supported in plain convolutions only")
        return self.activation(self.channels_as_given(self.convolve(self.channels_first(x), context)), context)

    def geometry(self) -> tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]:
        """The window, the strides and the dilations."""
        return (
            self.per_axis(self.kernel_size, "kernel_size"),
            self.per_axis(self.strides, "strides"),
            self.per_axis(self.dilation_rate, "dilation_rate"),
        )

    def bias(self, channels: int) -> NDArray:
        return self.weight("bias", channels) if self.use_bias else np.zeros(channels, np.float32)

    def unflipped(self, kernel: NDArray, context: Context) -> NDArray:
        if context.version.backend != "theano":
            return kernel
        context.builder.note("changed", "convolution kernels are flipped, since Theano convolves the other way")
        return np.flip(kernel, tuple(range(self.rank)))

    def slide(self, x: Value, kernel: NDArray, bias: NDArray, groups: int) -> Value:
        window, strides, dilations = self.geometry()
        pads = tuple(map(self._pads, x.shape[2:], window, strides, dilations))
        op = ops.Convolve(
            kernel=channels_in_front(kernel), bias=bias, strides=strides, dilations=dilations, pads=pads, groups=groups
        )
        return x.apply(op)

    def _pads(self, size: Dim, width: int, stride: int, dilation: int) -> tuple[Dim, Dim]:
        if self.padding == "same":
            return compose.same_padding(size, width, stride, dilation)
        return (width - 1) * dilation if self.padding == "causal" else 0, 0


@translates("Convolution", *in_each_rank("Conv{}D"))
class Conv(Convolution):
    filters: PositiveInt

    def convolve(self, x: Value, context: Context) -> Value:
        channels = self.width(x, 1, "kernel", -2) if self.groups == 1 else x.shape[1] // self.groups
        kernel = self.weight("kernel", *self.geometry()[0], channels, self.filters)
        return self.slide(x, self.unflipped(kernel, context), self.bias(self.filters), self.groups)


@translates("Convolution", "DepthwiseConv1D", "DepthwiseConv2D")
class DepthwiseConv(Convolution):
    depth_multiplier: PositiveInt = 1
    groups: Literal[1] = 1

    def kernel_names(self) -> Sequence[str]:
        return ("depthwise_kernel",)

    def convolve(self, x: Value, context: Context) -> Value:
        kernel = self.depthwise_kernel(x)
        return self.slide(x, kernel, self.bias(kernel.shape[-1]), dims.fixed(x.shape[1]))

    def depthwise_kernel(self, x: Value) -> NDArray:
        """As the kernel of a convolution with one group for each channel."""
        window, channels = self.geometry()[0], self.width(x, 1, "depthwise_kernel", -2)
        return self.weight("depthwise_kernel", *window, channels, self.depth_multiplier).reshape(*window, 1, -1)


@translates("Convolution", "SeparableConv1D", "SeparableConv2D")
class SeparableConv(DepthwiseConv):
    filters: PositiveInt

    def kernel_names(self) -> Sequence[str]:
        return ("depthwise_kernel", "pointwise_kernel")

    def convolve(self, x: Value, context: Context) -> Value:
        depthwise, ones = self.depthwise_kernel(x), (1,) * self.rank
        y = self.slide(x, depthwise, np.zeros(depthwise.shape[-1], np.float32), dims.fixed(x.shape[1]))
        kernel = channels_in_front(self.weight("pointwise_kernel", *ones, y.shape[1], self.filters))
        bias = self.bias(self.filters)
        return y.apply(ops.Convolve(kernel=kernel, bias=bias, strides=ones, dilations=ones, pads=((0, 0),) * self.rank))


@translates("Convolution", *in_each_rank("Conv{}DTranspose"))
class ConvTranspose(Convolution):
    filters: PositiveInt
    groups: Literal[1] = 1
    padding: Literal["valid", "same"] = "valid"
    output_padding: None = None

    def convolve(self, x: Value, context: Context) -> Value:
        window, strides, dilations = self.geometry()
        kernel = self.weight("kernel", *window, self.filters, self.width(x, 1, "kernel", -1))
        crops = []
        for width, stride, dilation in zip(window, strides, dilations):
            excess = (width - 1) * dilation + 1 - stride  # over the input's size times the stride
            before = max(excess, 0) // 2 if self.padding == "same" else 0
            crops.append((before, excess - before if self.padding == "same" else min(excess, 0)))
        op = ops.ConvolveTransposed(
            kernel=channels_in_front(kernel),
            bias=self.bias(self.filters),
            strides=strides,
            dilations=dilations,
            crops=tuple(crops),
        )
        return x.apply(op)


def channels_in_front(kernel: NDArray) -> NDArray:
    return np.ascontiguousarray(np.moveaxis(kernel, (-1, -2), (0, 1)))
