"""Stacks one value per step along a new first axis, doing once for all steps what was done to each."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TypeAlias

from ..schema import Dim, Value, compose, ops
from ..schema.lifting import lifted
from ..schema.matching import op_of
from ..schema.rewriter import Editor, fingerprint

Steps: TypeAlias = tuple[Value, ...]

_DEEPEST = 48  # how many ops back from the steps to look for a tensor that they are slices of


class Stacker:
    """With `may_join`, steps that have nothing in common are concatenated. Without, they have no stack."""

    def __init__(self, editor: Editor, *, may_join: bool) -> None:
        self._editor, self._may_join = editor, may_join
        self._stacks: dict[Steps, Value | None] = {}

    def stack(self, steps: Sequence[Value], depth: int = 0) -> Value | None:
        steps = tuple(map(self._editor.current, steps))
        if steps not in self._stacks:
            stacked = self._regular(steps, depth)
            is_counter = all(step.array is not None and step.array.size == 1 for step in steps)
            if stacked is None and (self._may_join or is_counter) and _have_one_type(steps):
                stacked = compose.stack(steps, 0)
            self._stacks[steps] = stacked
        return self._stacks[steps]

    def runs_backwards(self, steps: Sequence[Value]) -> bool:
        """Whether the steps come from the slices of a tensor, last to first."""
        column = tuple(map(self._editor.current, steps))
        for _ in range(_DEEPEST):
            if (stride := self._stride(column)) is not None:
                return isinstance(stride, int) and stride < 0
            if not (varying := [each for each in self._columns(column) if len(set(each)) > 1]):
                break
            column = varying[0]
        return False

    def _regular(self, steps: Steps, depth: int) -> Value | None:
        first = steps[0]
        if len(set(steps)) == 1:
            return first.unsqueeze(0).broadcast(len(steps), *first.shape)
        if (stride := self._stride(steps)) is not None:
            return self._sliced(steps, stride)
        columns = self._columns(steps)
        if not columns or depth == _DEEPEST or not all(map(_have_one_type, columns)):
            return None
        with self._editor.at(first.node.origin if first.node else ""):
            return self._applied_to_all(first, columns, depth + 1)

    def _columns(self, steps: Steps) -> list[Steps]:
        """Each input of the op, step by step, if one plain op makes all the steps."""
        made_by = [op_of(step) for step in steps]
        if not isinstance(made_by[0], ops.PlainOp):
            return []
        if len({(fingerprint(op), len(step.inputs)) for op, step in zip(made_by, steps)}) > 1:
            return []
        return list(zip(*map(self._editor.sources, steps)))

    def _stride(self, steps: Steps) -> Dim | None:
        """The distance between the steps, if they are evenly spaced slices of one tensor."""
        cuts = [op for step in steps if isinstance(op := op_of(step), ops.Slice) and op.step == 1]
        if len(cuts) < len(steps):
            return None
        if len({(self._editor.sources(step), cut.axis, cut.size) for step, cut in zip(steps, cuts)}) > 1:
            return None
        strides = {after.start - before.start for before, after in pairwise(cuts)}
        stride, size = next(iter(strides)), cuts[0].size
        is_even = len(strides) == 1 and stride != 0
        return stride if is_even and (stride == size or (size == 1 and isinstance(stride, int))) else None

    def _sliced(self, steps: Steps, stride: Dim) -> Value:
        first, count = steps[0], len(steps)
        cut, (whole,) = op_of(first), self._editor.sources(first)
        assert isinstance(cut, ops.Slice)
        axis = cut.axis
        if cut.size == 1 and isinstance(stride, int):
            return whole.narrow(axis, cut.start, count, stride).move(axis, 0).reshape(count, *first.shape)
        blocks = whole.narrow(axis, cut.start, count * cut.size)
        return blocks.reshape(*first.shape[:axis], count, *first.shape[axis:]).move(axis, 0)

    def _applied_to_all(self, first: Value, columns: Sequence[Steps], depth: int) -> Value | None:
        """The op that makes `first`, on the stacks of its inputs."""
        has_time = [len(set(column)) > 1 for column in columns]
        inputs = []
        for column, varies in zip(columns, has_time):
            if (stacked := self.stack(column, depth) if varies else column[0]) is None:
                return None
            inputs.append(stacked)
        return lifted(first.node.op, inputs, has_time, len(columns[0])) if first.node and any(has_time) else None


def _have_one_type(steps: Steps) -> bool:
    return all(step.type == steps[0].type for step in steps)
