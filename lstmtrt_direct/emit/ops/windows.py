"""Convolution and pooling. TensorRT wants at least two space axes, so a single one gets a second of size 1."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from ...schema import Value, compose, dims, ops
from ...schema.base import NDArray, TensorType
from ...schema.ops.windows import Pads
from .. import splitting
from ..network import Network, emits

T = TypeVar("T")


@emits(ops.Convolve)
def convolve(net: Network, op: ops.Convolve, inputs: Sequence[Value], result: TensorType) -> Value:
    x, pads = inputs[0], op.pads
    if any(before != after or dims.names(before) for before, after in pads):
        x, pads = _padded(x, pads, 0), ((0, 0),) * len(pads)
    x, kernel = _operands(net, x, op.kernel, op.groups, channel_axis=1)
    layer = _kernel_layer(net, net.definition.add_convolution_nd, op, x, kernel, op.bias)
    layer.padding_nd = _planar([before for before, _ in pads], 0)
    return _unplanar(net, layer, result, net.product_type)


@emits(ops.ConvolveTransposed)
def convolve_transposed(net: Network, op: ops.ConvolveTransposed, inputs: Sequence[Value], result: TensorType) -> Value:
    if max(op.strides) > 1 and max(op.dilations) > 1:  # TensorRT takes one or the other
        op = _without_dilation(op)
    x, kernel = _operands(net, inputs[0], op.kernel, op.groups, channel_axis=0)
    layer = _kernel_layer(net, net.definition.add_deconvolution_nd, op, x, kernel, 0 * op.bias)
    y = _unplanar(net, layer, result.shaped(*result.shape[:2], *op.uncropped(x.shape[2:])), net.product_type)
    for axis, (before, after) in enumerate(op.crops, 2):
        y = compose.pad(y, axis, 0, max(-after, 0)).narrow(axis, before, result.shape[axis])
    return y + op.bias.reshape(-1, *[1] * len(op.crops))


@emits(ops.Pool)
def pool(net: Network, op: ops.Pool, inputs: Sequence[Value], result: TensorType) -> Value:
    (x,) = inputs
    if any(pad != (0, 0) for pad in op.pads):
        unpadded = op.model_copy(update={"pads": ((0, 0),) * len(op.pads)})
        if op.function == "max":
            return _padded(x, op.pads, -float("inf")).apply(unpadded)
        ones = compose.full(net, (1, 1, *x.shape[2:]), 1.0)
        return _padded(x, op.pads, 0).apply(unpadded) / _padded(ones, op.pads, 0).apply(unpadded)
    kind = net.trt.PoolingType.MAX if op.function == "max" else net.trt.PoolingType.AVERAGE
    layer = net.definition.add_pooling_nd(net.tensor(x.reshape(*_planar_shape(x.shape))), kind, _planar(op.window, 1))
    layer.stride_nd = _planar(op.strides, 1)
    return _unplanar(net, layer, result, net.dtype(x))


def _without_dilation(op: ops.ConvolveTransposed) -> ops.ConvolveTransposed:
    """The same op, with zeros between the taps of its kernel."""
    kernel = np.zeros((*op.kernel.shape[:2], *map(dims.fixed, op.uncropped([1] * len(op.dilations)))), np.float32)
    kernel[tuple(slice(None, None, step) for step in (1, 1, *op.dilations))] = op.kernel
    return op.model_copy(update={"kernel": kernel, "dilations": (1,) * len(op.dilations)})


def _operands(net: Network, x: Value, kernel: NDArray, groups: int, channel_axis: int) -> tuple[Value, NDArray]:
    """The input and the kernel, tripled within each group of channels if products have to be split."""
    if not net.splits_products:
        return x, kernel

    def joined(parts: Sequence[Value], axis: int, groups: int) -> Value:
        front, back = parts[0].shape[:axis], parts[0].shape[axis + 1 :]
        if groups == 1:
            return compose.concat(parts, axis)
        grouped = [part.reshape(*front, groups, -1, *back) for part in parts]
        return compose.concat(grouped, axis + 1).reshape(*front, -1, *back)

    tripled = joined(splitting.right_parts(net, net.constant(kernel)), channel_axis, 1 if channel_axis else groups)
    assert tripled.array is not None
    return joined(splitting.left_parts(net, x), 1, groups), tripled.array


def _kernel_layer(
    net: Network, add_layer: Any, op: ops.Convolve | ops.ConvolveTransposed, x: Value, kernel: NDArray, bias: NDArray
) -> Any:
    net.check_weights(kernel)
    net.check_weights(bias)
    dtype = net.product_type
    tensor = net.tensor(x.reshape(*_planar_shape(x.shape)), dtype)
    window = _planar(kernel.shape[2:], 1)
    layer = add_layer(tensor, len(bias), window, net.borrowed(kernel, dtype), net.borrowed(bias, dtype))
    layer.stride_nd, layer.dilation_nd, layer.num_groups = _planar(op.strides, 1), _planar(op.dilations, 1), op.groups
    return layer


def _padded(x: Value, pads: Pads, fill: float) -> Value:
    for axis, (before, after) in enumerate(pads, 2):
        x = compose.pad(x, axis, before, after, value=fill)
    return x


def _planar(per_axis: Sequence[T], extra: T) -> tuple[T, ...]:
    return (extra, *per_axis) if len(per_axis) == 1 else tuple(per_axis)


def _planar_shape(shape: dims.Shape) -> dims.Shape:
    return (*shape[:2], *_planar(shape[2:], 1))


def _unplanar(net: Network, layer: Any, result: TensorType, dtype: str) -> Value:
    return net.result(layer, result.shaped(*_planar_shape(result.shape)), dtype).reshape(*result.shape)
