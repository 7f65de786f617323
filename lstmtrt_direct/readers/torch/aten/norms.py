"""Normalisation layers."""

from typing import Any

from ...._errors import Error
from ....schema import Value
from ....schema.dims import Shape
from ..context import Context
from ..table import Group

op = Group("Normalisation")

_FLOAT32_EPSILON = 2.0**-23


def _affine(x: Value, weight: Value | None, bias: Value | None) -> Value:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _per_channel(cx: Context, x: Value, weight: Value | None, bias: Value | None) -> Value:
    def spread(vector: Value | None) -> Value | None:
        if vector is None:
            return None
        cx.sizes.same(x.shape[x.axis(1)], vector.shape[0], "the channels of the input and of the norm")
        return vector.reshape(-1, *[1] * (x.rank - 2))

    return _affine(x, spread(weight), spread(bias))


@op("batch_norm")
def batch_norm(
    cx: Context,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    running_mean: Value | None,
    running_var: Value | None,
    training: bool,
    momentum: object,
    eps: float,
    cudnn_enabled: bool = False,
) -> Value:
    if training or running_mean is None or running_var is None:
        if running_mean is not None:
            cx.builder.note("changed", cx.placed("It uses each batch's own statistics, as in training mode."))
        return _per_channel(cx, x.normalize([0, *range(2, x.rank)], eps), weight, bias)
    if running_var.array is not None and not (running_var.array + eps > 0).all():
        raise Error(f"running_var holds {running_var.array.min()}; a variance cannot be negative")
    scale = _affine(1 / (running_var + eps).unary("sqrt"), weight, None)
    return _per_channel(cx, x, scale, _affine(-running_mean, scale, bias))


@op("_native_batch_norm_legit_no_training")
def batch_norm_no_training(
    cx: Context, x: Value, weight: Value | None, bias: Value | None, mean: Value, var: Value, momentum: Any, eps: float
) -> tuple[Value]:
    return (batch_norm(cx, x, weight, bias, mean, var, False, momentum, eps),)


@op("instance_norm")
def instance_norm(
    cx: Context,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    running_mean: Value | None,
    running_var: Value | None,
    use_input_stats: bool,
    momentum: object,
    eps: float,
    cudnn_enabled: bool = False,
) -> Value:
    if use_input_stats:
        return _per_channel(cx, x.normalize(range(2, x.rank), eps), weight, bias)
    return batch_norm(cx, x, weight, bias, running_mean, running_var, False, momentum, eps)


@op("group_norm")
def group_norm(
    cx: Context,
    x: Value,
    num_groups: int,
    weight: Value | None = None,
    bias: Value | None = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = False,
) -> Value:
    channels = cx.sizes.fix(x.shape[x.axis(1)], "it is split into groups")
    grouped = x.reshape(x.shape[0], num_groups, channels // num_groups, *x.shape[2:])
    return _per_channel(cx, grouped.normalize(range(2, grouped.rank), eps).reshape(*x.shape), weight, bias)


def _last_axes(cx: Context, x: Value, shape: Shape) -> range:
    for axis, size in enumerate(shape, -len(shape)):
        cx.sizes.same(x.shape[x.axis(axis)], size, f"the last axes of {x.shape} and the normalised shape {shape}")
    return range(-len(shape), 0)


@op("layer_norm")
def layer_norm(
    cx: Context,
    x: Value,
    normalized_shape: Shape,
    weight: Value | None = None,
    bias: Value | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = False,
) -> Value:
    return _affine(x.normalize(_last_axes(cx, x, normalized_shape), eps), weight, bias)


@op("native_layer_norm")
def native_layer_norm(
    cx: Context, x: Value, normalized_shape: Shape, weight: Value | None, bias: Value | None, eps: float
) -> tuple[Value]:
    return (layer_norm(cx, x, normalized_shape, weight, bias, eps),)


@op("rms_norm")
def rms_norm(
    cx: Context, x: Value, normalized_shape: Shape, weight: Value | None = None, eps: float | None = None
) -> Value:
    power = (x * x).reduce("mean", _last_axes(cx, x, normalized_shape), keep=True)
    return _affine(x / (power + (_FLOAT32_EPSILON if eps is None else eps)).unary("sqrt"), weight, None)
