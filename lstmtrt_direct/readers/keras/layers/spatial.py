"""The base of the layers that come in 1D, 2D and 3D."""

import re
from typing import Literal, TypeVar

from ...._errors import Error
from ....schema import Value
from ..layer import Simple, expect_rank

T = TypeVar("T")


class Spatial(Simple):
    data_format: Literal["channels_last", "channels_first", None] = "channels_last"

    @property
    def rank(self) -> int:
        return int(re.findall(r"(\d)D", self.saved.kind)[0])

    def space_axes(self, x: Value) -> range:
        expect_rank(x, self.rank + 2)
        first = 2 if self.data_format == "channels_first" else 1
        return range(first, first + self.rank)

    def per_axis(self, setting: int | list[int], name: str) -> tuple[int, ...]:
        return (setting,) * self.rank if isinstance(setting, int) else self.one_for_each_axis(setting, name)

    def one_for_each_axis(self, setting: list[T], name: str) -> tuple[T, ...]:
        if len(setting) != self.rank:
            raise Error(f"{name} is {setting}; expected {self.rank} value(s)")
        return tuple(setting)

    def channels_first(self, x: Value) -> Value:
        expect_rank(x, self.rank + 2)
        return (x if self.data_format == "channels_first" else x.move(-1, 1)).cast("float")

    def channels_as_given(self, y: Value) -> Value:
        return y if self.data_format == "channels_first" else y.move(1, -1)
