"""Layers that rearrange, pad, crop or repeat. None of them passes a mask on."""

from typing import Literal, TypeAlias

from pydantic import NonNegativeInt, PositiveInt

from ....schema import Value, compose
from ..call import Context
from ..layer import Simple, expect_rank
from ..table import in_each_rank, translates
from .convolution import Sizes
from .spatial import Spatial

Pair: TypeAlias = tuple[NonNegativeInt, NonNegativeInt]


@translates("Reshaping", "Reshape")
class Reshape(Simple):
    target_shape: list[int]

    def compute(self, x: Value, context: Context) -> Value:
        return x.reshape(*x.shape[:1], *self.target_shape)


@translates("Reshaping", "Flatten")
class Flatten(Simple):
    data_format: Literal["channels_last", "channels_first", None] = "channels_last"

    def compute(self, x: Value, context: Context) -> Value:
        x = x.move(1, -1) if self.data_format == "channels_first" and x.rank > 1 else x
        return x.reshape(*x.shape[:1], -1)


@translates("Reshaping", "Permute")
class Permute(Simple):
    dims: list[PositiveInt]

    def compute(self, x: Value, context: Context) -> Value:
        return x.transpose(0, *self.dims)


@translates("Reshaping", "RepeatVector")
class RepeatVector(Simple):
    n: PositiveInt

    def compute(self, x: Value, context: Context) -> Value:
        expect_rank(x, 2)
        return x.unsqueeze(1).broadcast(x.shape[0], context.repeats.get(self.n, self.n), x.shape[1])


class AtBothEnds(Spatial):
    def ends(self, x: Value, setting: Pair | list[Pair], name: str) -> list[tuple[int, Pair]]:
        pairs = [setting] if isinstance(setting, tuple) else setting
        return list(zip(self.space_axes(x), self.one_for_each_axis(pairs, name)))


@translates("Reshaping", *in_each_rank("ZeroPadding{}D"))
class ZeroPadding(AtBothEnds):
    padding: Pair | list[Pair]

    def compute(self, x: Value, context: Context) -> Value:
        for axis, (before, after) in self.ends(x, self.padding, "padding"):
            x = compose.pad(x, axis, before, after)
        return x


@translates("Reshaping", *in_each_rank("Cropping{}D"))
class Cropping(AtBothEnds):
    cropping: Pair | list[Pair]

    def compute(self, x: Value, context: Context) -> Value:
        for axis, (before, after) in self.ends(x, self.cropping, "cropping"):
            context.builder.sizes.require(x.shape[axis], ">=", before + after + 1, "the cropping must leave something")
            x = x.narrow(axis, before, x.shape[axis] - before - after)
        return x


@translates("Reshaping", *in_each_rank("UpSampling{}D"))
class UpSampling(Spatial):
    size: Sizes
    interpolation: Literal["nearest"] = "nearest"

    def compute(self, x: Value, context: Context) -> Value:
        for axis, count in zip(self.space_axes(x), self.per_axis(self.size, "size")):
            x = compose.repeat(x, axis, count)
        return x
