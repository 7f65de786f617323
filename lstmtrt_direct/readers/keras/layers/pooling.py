"""Pooling, over windows and over whole axes."""

from typing import Literal

from ....schema import Value, compose, ops
from ..call import Call, Context, MaskedValue
from ..layer import expect_rank
from ..table import in_each_rank, translates
from .convolution import Sizes
from .spatial import Spatial


class Pooling(Spatial):
    @property
    def function(self) -> Literal["max", "mean"]:
        return "max" if "Max" in self.saved.kind else "mean"


@translates("Pooling", *in_each_rank("MaxPooling{}D", "AveragePooling{}D"))
class WindowPooling(Pooling):
    pool_size: Sizes
    strides: Sizes | None = None
    padding: Literal["valid", "same"] = "valid"

    def compute(self, x: Value, context: Context) -> Value:
        x = self.channels_first(x)
        window = self.per_axis(self.pool_size, "pool_size")
        strides = self.per_axis(self.strides or self.pool_size, "strides")
        pads = (
            map(compose.same_padding, x.shape[2:], window, strides) if self.padding == "same" else [(0, 0)] * self.rank
        )
        op = ops.Pool(function=self.function, window=window, strides=strides, pads=tuple(pads))
        return self.channels_as_given(x.apply(op))


@translates("Pooling", *in_each_rank("GlobalMaxPooling{}D", "GlobalAveragePooling{}D"))
class GlobalPooling(Pooling):
    keepdims: bool = False

    def translate(self, call: Call) -> list[MaskedValue]:
        x, mask = call.tensor.value, call.tensor.mask
        axes = self.space_axes(x)
        if mask is None or self.saved.kind != "GlobalAveragePooling1D":  # no other pooling heeds a mask
            return [MaskedValue(x.reduce(self.function, axes, self.keepdims))]
        expect_rank(mask, 2)
        is_real = mask.unsqueeze(1 if self.data_format == "channels_first" else 2)
        total = compose.where(is_real, x, 0.0).reduce("sum", axes, self.keepdims)
        return [MaskedValue(total / is_real.cast("float").reduce("sum", axes, self.keepdims))]
