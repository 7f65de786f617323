"""Normalisation and rescaling."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from ...._errors import Error, Unsupported
from ....schema import Value, dims
from ....schema.base import NDArray
from ..call import Call, Context, MaskedValue
from ..layer import Simple
from ..table import translates

_KERAS_EPSILON = 1e-7


def unit_length(x: Value, axes: Sequence[int]) -> Value:
    return x / (x * x).reduce("sum", axes, keep=True).binary("max", 1e-12).unary("sqrt")


class AlongAxes(Simple):
    keeps_mask = True
    axis: int | list[int] | None = -1

    def axes(self, x: Value) -> list[int]:
        return sorted(map(x.axis, [self.axis] if isinstance(self.axis, int) else self.axis or []))

    def along(self, x: Value, name: str) -> NDArray:
        """A weight with one entry for each position on the axes, shaped to broadcast against x."""
        axes = self.axes(x)
        saved = self._weights[name]
        if saved.ndim == x.rank > len(axes):  # BatchNormalization over several axes keeps the others as 1
            return self.weight(name, *(size if axis in axes else 1 for axis, size in enumerate(x.shape)))
        array = self.weight(name, *(self.width(x, axis, name, index) for index, axis in enumerate(axes)))
        return np.expand_dims(array, [axis for axis in range(x.rank) if axis not in axes])


class Affine(AlongAxes):
    epsilon: NonNegativeFloat
    center: bool = True
    scale: bool = True

    def weight_names(self) -> Sequence[str]:
        return [name for name, used in (("gamma", self.scale), ("beta", self.center)) if used]

    def affine(self, y: Value) -> Value:
        y = y * self.along(y, "gamma") if self.scale else y
        return y + self.along(y, "beta") if self.center else y


@translates("Normalisation", "BatchNormalization", "BatchNormalizationV1", "SyncBatchNormalization")
class BatchNormalization(Affine):
    renorm: Literal[False] = False
    virtual_batch_size: None = None
    adjustment: None = None
    synchronized: Any = None
    fused: Any = None
    renorm_clipping: Any = None
    renorm_momentum: Any = None

    def weight_names(self) -> Sequence[str]:
        return [*super().weight_names(), "moving_mean", "moving_variance"]

    def compute(self, x: Value, context: Context) -> Value:
        variance = self.along(x, "moving_variance").astype(np.float64) + self.epsilon
        if (variance <= 0).any():
            raise Error("the moving variance is not positive; use an earlier checkpoint")
        gain = (self.along(x, "gamma") if self.scale else 1.0) / np.sqrt(variance)
        y = (x - self.along(x, "moving_mean")) * gain
        return y + self.along(x, "beta") if self.center else y


@translates("Normalisation", "LayerNormalization")
class LayerNormalization(Affine):
    rms_scaling: Literal[False] = False

    def compute(self, x: Value, context: Context) -> Value:
        if not self.axes(x):
            raise Error("the layer has no axis to normalise")
        return self.affine(x.cast("float").normalize(self.axes(x), self.epsilon))


@translates("Normalisation", "GroupNormalization")
class GroupNormalization(Affine):
    axis: Literal[-1] = -1
    groups: PositiveInt | Literal[-1]

    def translate(self, call: Call) -> list[MaskedValue]:
        if call.tensor.mask is not None and call.context.version.major < 3:
            raise Unsupported("it is given a mask, which only some releases of tf.keras heed; give the live model")
        return super().translate(call)

    def compute(self, x: Value, context: Context) -> Value:
        channels = x.builder.sizes.fix(x.shape[-1], "it counts the channels")
        groups = channels if self.groups == -1 else self.groups
        grouped = x.cast("float").reshape(x.shape[0], dims.product(x.shape[1:-1]), groups, channels // groups)
        return self.affine(grouped.normalize([1, 3], self.epsilon).reshape(*x.shape))


@translates("Normalisation", "RMSNormalization")
class RMSNormalization(AlongAxes):
    keeps_mask = False
    epsilon: NonNegativeFloat

    def weight_names(self) -> Sequence[str]:
        return ("scale",)

    def compute(self, x: Value, context: Context) -> Value:
        x = x.cast("float")
        return (
            x / ((x * x).reduce("mean", self.axes(x), keep=True) + self.epsilon).unary("sqrt") * self.along(x, "scale")
        )


@translates("Normalisation", "UnitNormalization")
class UnitNormalization(AlongAxes):
    def compute(self, x: Value, context: Context) -> Value:
        return unit_length(x.cast("float"), self.axes(x))


class Preprocessing(Simple):
    def translate(self, call: Call) -> list[MaskedValue]:
        """Only Keras 3 lets a mask through."""
        x = call.tensor
        return [MaskedValue(self.compute(x.value, call.context), x.mask if call.context.version.major == 3 else None)]


@translates("Normalisation", "Normalization")
class Normalization(Preprocessing, AlongAxes):
    invert: bool = False
    mean: Any = None
    variance: Any = None

    def weight_names(self) -> Sequence[str]:
        return ("mean", "variance", "count") if self.mean is None else ()

    def compute(self, x: Value, context: Context) -> Value:
        mean, variance = self._statistic(x, "mean"), self._statistic(x, "variance")
        if (variance < 0).any():
            raise Error("the variance is negative")
        deviation = np.maximum(np.sqrt(variance), _KERAS_EPSILON)
        return x * deviation + mean if self.invert else (x - mean) / deviation

    def _statistic(self, x: Value, name: str) -> NDArray:
        if self.mean is None:
            return self.along(x, name)
        given, axes = _numbers(getattr(self, name), name), self.axes(x)
        shape = [size if axis in axes else 1 for axis, size in enumerate(x.shape)]
        if given.size == 1:
            return given.reshape(())
        if [size for size in given.shape if size != 1] != [size for size in shape if size != 1]:
            raise Error(f"the {name} has shape {given.shape}, which does not fit axes {axes} of shape {x.shape}")
        return given.reshape([size for size in shape if isinstance(size, int)])


@translates("Normalisation", "Rescaling")
class Rescaling(Preprocessing):
    scale: float | list[float]
    offset: float | list[float] = 0.0

    def compute(self, x: Value, context: Context) -> Value:
        return x * np.asarray(self.scale) + np.asarray(self.offset)


def _numbers(given: Any, name: str) -> NDArray:
    try:
        array = np.asarray(given, np.float64)
    except (TypeError, ValueError):
        array = np.asarray(np.nan)
    if not np.isfinite(array).all():
        raise Error(f"the {name} is {repr(given)[:60]}; expected finite numbers")
    return array
