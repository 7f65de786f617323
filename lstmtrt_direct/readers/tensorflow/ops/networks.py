"""Convolution, pooling and batch normalisation."""

from collections.abc import Sequence

import numpy as np

from ...._errors import Unsupported
from ...._limits import check_tensor_size
from ....schema import Dim, Value, compose, dims, ops
from ....schema.arrays import along
from ....schema.base import NDArray
from ..shapes import numbers_in, sizes_in
from .table import Call, translates


class _Layout:
    """Where the op keeps its channels."""

    def __init__(self, call: Call, x: Value) -> None:
        self._call = call
        self.channel_axis = 1 if call.attr("data_format", "NHWC").startswith("NC") else x.rank - 1
        self._space_axes = [axis for axis in range(1, x.rank) if axis != self.channel_axis]
        self.space = [x.shape[axis] for axis in self._space_axes]
        self._x = x

    def in_space(self, name: str) -> tuple[int, ...]:
        entries = self._call.attr(name, None) or [1] * self._x.rank
        if (entries[0], entries[self.channel_axis]) != (1, 1):
            raise Unsupported(f"{name} {entries} reach across the batch or the channels")
        return tuple(entries[axis] for axis in self._space_axes)

    def pads(self, window: Sequence[int]) -> tuple[tuple[Dim, Dim], ...]:
        padding = self._call.attr("padding")
        if padding == "SAME":
            strides, dilations = self.in_space("strides"), self.in_space("dilations")
            return tuple(map(compose.same_padding, self.space, window, strides, dilations))
        explicit = {"EXPLICIT": self._call.attr("explicit_paddings", []), "VALID": [0, 0] * self._x.rank}[padding]
        return tuple((explicit[2 * axis], explicit[2 * axis + 1]) for axis in self._space_axes)

    def apply(self, op: ops.PlainOp) -> Value:
        return self._x.move(self.channel_axis, 1).apply(op).move(1, self.channel_axis)


def _kernel(value: Value) -> NDArray:
    if value.array is None:
        raise Unsupported("the kernel of a convolution must be a constant or a variable")
    return value.array


@translates("Conv2D", "Conv3D", "DepthwiseConv2dNative")
def convolve(call: Call, x: Value, filters: Value) -> Value:
    layout, kernel = _Layout(call, x), _kernel(filters)  # (*window, in, out)
    if call.node.op == "DepthwiseConv2dNative":
        groups, kernel = kernel.shape[-2], kernel.reshape(*kernel.shape[:-2], 1, -1)
    else:
        channels = x.shape[layout.channel_axis]
        groups = max(channels // kernel.shape[-2], 1) if isinstance(channels, int) else 1
    op = ops.Convolve(
        kernel=np.ascontiguousarray(np.moveaxis(kernel, (-1, -2), (0, 1))),
        bias=np.zeros(kernel.shape[-1], "float32"),
        strides=layout.in_space("strides"),
        dilations=layout.in_space("dilations"),
        pads=layout.pads(kernel.shape[:-2]),
        groups=groups,
    )
    return layout.apply(op)


@translates("Conv2DBackpropInput", "Conv3DBackpropInputV2")
def convolve_transposed(call: Call, shape: Value, filters: Value, x: Value) -> Value:
    layout, kernel = _Layout(call, x), _kernel(filters)  # (*window, out, in)
    window, strides, dilations = kernel.shape[:-2], layout.in_space("strides"), layout.in_space("dilations")
    result = _Layout(call, call.builder.constant(0.0).broadcast(*sizes_in(shape, "the shape of the result")))
    crops = []
    for size, wanted, width, stride, dilation, (before, _) in zip(
        layout.space, result.space, window, strides, dilations, result.pads(window), strict=True
    ):
        after = (size - 1) * stride + (width - 1) * dilation + 1 - before - wanted
        crops.append(tuple(call.builder.sizes.fix(each, "it decides how much is cropped") for each in (before, after)))
    op = ops.ConvolveTransposed(
        kernel=np.ascontiguousarray(np.moveaxis(kernel, (-1, -2), (0, 1))),
        bias=np.zeros(kernel.shape[-2], "float32"),
        strides=strides,
        dilations=dilations,
        crops=tuple(crops),
    )
    return layout.apply(op)


@translates("MaxPool", "AvgPool", "MaxPool3D", "AvgPool3D")
def pool(call: Call, x: Value) -> Value:
    layout = _Layout(call, x)
    window = layout.in_space("ksize")
    op = ops.Pool(
        function="max" if call.node.op.startswith("Max") else "mean",
        window=window,
        strides=layout.in_space("strides"),
        pads=layout.pads(window),
    )
    return layout.apply(op)


@translates("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def batch_norm(call: Call, x: Value, scale: Value, offset: Value, mean: Value, variance: Value) -> Value:
    axis, epsilon = _Layout(call, x).channel_axis, call.attr("epsilon", 1e-4)
    if call.attr("is_training", True):
        call.builder.note("changed", f"{call.node.name} is in training mode, so it uses the statistics of each batch")
        x = x.normalize([each for each in range(x.rank) if each != axis], epsilon)
    else:
        scale = scale / (variance + epsilon).unary("sqrt")
        offset = offset - mean * scale
    return x * along(scale, axis, x.rank) + along(offset, axis, x.rank)


@translates("SpaceToBatchND")
def space_to_batch(call: Call, x: Value, block_shape: Value, paddings: Value) -> Value:
    """With its inverse, this is how TensorFlow 1 writes a dilated convolution."""
    blocks, widths = numbers_in(block_shape, "the block shape"), sizes_in(paddings, "the padding")
    count, split = len(blocks), []
    for axis, block in enumerate(blocks, 1):
        x = compose.pad(x, axis, widths[2 * axis - 2], widths[2 * axis - 1])
        split += [x.shape[axis] // block, block]
    batch, rest = x.shape[0], x.shape[count + 1 :]
    x = x.reshape(batch, *split, *rest)
    order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), *range(2 * count + 1, x.rank)]
    return x.transpose(*order).reshape(dims.product(blocks) * batch, *split[::2], *rest)


@translates("BatchToSpaceND")
def batch_to_space(call: Call, x: Value, block_shape: Value, crops: Value) -> Value:
    blocks, widths = numbers_in(block_shape, "the block shape"), sizes_in(crops, "the crops")
    count = len(blocks)
    batch, space, rest = x.shape[0] // dims.product(blocks), x.shape[1 : count + 1], x.shape[count + 1 :]
    x = x.reshape(*blocks, batch, *space, *rest)
    interleaved = [axis for block in range(count) for axis in (count + 1 + block, block)]
    x = x.transpose(count, *interleaved, *range(2 * count + 1, x.rank))
    x = x.reshape(batch, *(size * block for size, block in zip(space, blocks)), *rest)
    for axis, before, after in zip(range(1, count + 1), widths[::2], widths[1::2], strict=True):
        x = x.narrow(axis, before, x.shape[axis] - before - after)
    return x


@translates("LRN")
def local_response_norm(call: Call, x: Value) -> Value:
    channels = np.arange(call.builder.sizes.fix(x.shape[-1], "it counts the channels"))
    check_tensor_size("the window over the channels", [len(channels)] * 2)
    window = np.abs(channels[:, None] - channels) <= call.attr("depth_radius", 5)
    energy: Value = (x * x) @ window
    return x / (energy * call.number("alpha", 1.0) + call.number("bias", 1.0)) ** call.number("beta", 0.5)
