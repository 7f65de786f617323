"""The index of a loop's step, as a size."""

import itertools
from collections.abc import Container
from typing import TypeVar

from ...._errors import Error
from ....schema import Dim, dims
from ....schema.base import size_names, with_sizes
from ....schema.dims import Symbolic
from ..context import SAME_STEPS, STEP_PREFIX, Context
from .attempts import Unroll

T = TypeVar("T")

_NUMBERS = itertools.count()


class StepIndex:
    """Stands for each of 1 to count - 1. Its example is 1, so the code takes the branches of the second step."""

    def __init__(self, cx: Context, count: Dim) -> None:
        self._cx, self.sizes, self._count = cx, cx.sizes, count
        self.name = f"{STEP_PREFIX}{next(_NUMBERS)}"
        self.symbol = dims.symbol(self.name)
        self.sizes.examples[self.name] = 1

    @property
    def count(self) -> Dim:
        return self.sizes.resolve(self._count)

    def is_in(self, item: object) -> bool:
        return self.name in size_names(item)

    def at(self, item: T, step: Dim) -> T:
        return with_sizes(item, {self.name: step})

    def slope(self, size: Dim) -> Dim | None:
        """What a size gains with each step, if that is always the same."""
        gain = self.at(size, self.symbol + 1) - size
        return None if self.is_in(gain) else gain

    def check_open(self) -> None:
        if self.name in self.sizes.solved or self.is_in(tuple(self.sizes.solved.values())):
            reason = self.sizes.fixed_because.get(self.name, "a size depends on it")
            raise Unroll(f"it needs the step's index as a number ({reason})")

    def settle_conditions(self) -> None:
        """Require of every step what the code required of this one, or give up if the example's steps differ."""
        for key, condition in list(self.sizes.conditions.items()):
            if not self.is_in(condition):
                continue
            del self.sizes.conditions[key]
            refusal = Unroll(f"its steps differ by their index ({condition.reason})")
            margin = self.sizes.resolve(condition.left - condition.right)
            if condition.relation == "!=":
                margin = (margin if (self.sizes.example(margin) or 0) > 0 else -margin) - 1
            slope = self.slope(margin)
            if condition.relation == "==" or slope is None:
                raise refusal
            low, high = dims.bounds(slope)
            try:
                for step in [1] * (high > 0) + [self.count - 1] * (low <= 0):
                    self._require(self.at(margin, step))
            except Error:
                raise refusal from None

    def _require(self, margin: Dim) -> None:
        """A loop over `lengths` that writes `mask[row]` shows that both have the batch."""
        count, axis = self.count, self.sizes.resolve(margin + self.count)
        are_axes = all(isinstance(size, Symbolic) and size.name for size in (count, axis))
        if are_axes and self.sizes.example(margin) == 0 and not self._cx.depends_on_data(margin):
            self.sizes.same(axis, count, "the steps of a loop and the axis that it walks along")
        else:
            self.sizes.require(margin, ">=", 0, SAME_STEPS)

    def drop_conditions_of_one_step(self, earlier: Container[object]) -> None:
        """Until a counter is known for one, it holds its second value, and `x[:, counter]` seems to need two steps."""
        for key, condition in list(self.sizes.conditions.items()):
            if key not in earlier and not self.is_in(condition):
                del self.sizes.conditions[key]

    def close(self) -> None:
        """Forget it, also where its loop has not ended."""
        for key in [key for key, condition in self.sizes.conditions.items() if self.is_in(condition)]:
            del self.sizes.conditions[key]
        self.sizes.examples.pop(self.name, None)
