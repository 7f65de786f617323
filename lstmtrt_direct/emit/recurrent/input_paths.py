"""The ways in which a loop's cells get their inputs. A group lists its cells layer by layer, `stacks` to a layer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...schema import Dim, Value, compose
from ...schema.base import NDArray
from ..network import Network
from . import cells
from .cell_group import CellGroup
from .layout import Layout
from .products import step_product


class Track(NamedTuple):
    """A tensor with an entry for each step, along its first axis."""

    entries: Value
    backward: bool = False

    def first(self) -> Value:
        return self.entries.index(0, -1 if self.backward else 0)

    def rest(self) -> "Track":
        return Track(self.entries.narrow(0, 0 if self.backward else 1, self.entries.shape[0] - 1), self.backward)


class HoistedInputs:
    """The first layers' input products are made before the loop, for all steps at once."""

    def __init__(self, group: CellGroup, layout: Layout, inputs: Sequence[Value], rows: Dim) -> None:
        """`rows` is the batch, or the number of copies in which the loop carries a batch of one."""
        self.net, self.group, self.layout, self.stacks, self.rows = layout.net, group, layout, len(inputs), rows
        self.tracks = self._hoisted(inputs)

    def shares(self, entries: Sequence[Value], h: Value | None) -> tuple[Value, Value]:
        """The arguments of `cells.step`, from this step's entries of `tracks`. Outside a stack, no h means zero."""
        net, group, entry = self.net, self.group, self._entry(entries)
        width, above = group.state_columns, len(group.cells) - self.stacks
        if h is None:
            return entry, compose.full(net, (len(group.cells), self.rows, width), 0.0)
        terms = self.layout.product(h, self._kernel())
        from_state = _total(net, [term.narrow(2, 0, width) for term in terms])
        if not above:
            return entry, from_state
        from_below = _total(net, [term.narrow(0, 0, above).slice(2, width) for term in terms])
        return compose.concat([entry.broadcast(self.stacks, *from_below.shape[1:]), from_below], 0), from_state

    def _hoisted(self, inputs: Sequence[Value]) -> list[Track]:
        first = self.group.cells[: self.stacks]
        size = max(cell.input_size for cell in first)
        kernel, x = self.group.by_gate([cell.input_kernel for cell in first], size), _widened(inputs, size)
        if self.stacks == 1:
            return [Track(_step_by_step(x[0], kernel[0]))]
        by_stack = compose.stack(x, 0).reshape(self.stacks, -1, size) @ kernel
        return [Track(by_stack.reshape(self.stacks, *x[0].shape[:2], -1).swap(0, 1))]

    def _entry(self, entries: Sequence[Value]) -> Value:
        return entries[0]

    def _kernel(self) -> NDArray:
        """One product gives each layer's own share and that of the layer above."""
        group, own = self.group, cells.state_kernel(self.group)
        above = [cell.input_kernel for cell in group.cells[self.stacks :]]
        if not above:
            return own
        return np.concatenate([own, group.by_gate(above + [0 * above[0][:1]] * self.stacks, group.output)], -1)


class BidirectionalInputs(HoistedInputs):
    """For a forward and a backward cell over one input. The loop reads it from both ends, so nothing is flipped."""

    def __init__(self, group: CellGroup, layout: Layout, x: Value, rows: Dim, backward: Sequence[bool]) -> None:
        self._backward = backward
        super().__init__(group, layout, [x, x], rows)

    def _hoisted(self, inputs: Sequence[Value]) -> list[Track]:
        kernels = self.group.by_gate([cell.input_kernel for cell in self.group.cells], self.group.form.input_size)
        both = _step_by_step(inputs[0], np.concatenate(list(kernels), 1))
        return [Track(both, backward) for backward in self._backward]

    def _entry(self, entries: Sequence[Value]) -> Value:
        width = self.group.gates * self.group.hidden
        is_first = self.net.constant(np.array([True, False]).reshape(2, 1, 1))
        return compose.where(is_first, entries[0].narrow(2, 0, width), entries[1].narrow(2, width, width))


class ConcatenatedInputs:
    """Each step multiplies [input, h] by [W; R]. Steps do more arithmetic, but nothing comes before the loop."""

    def __init__(self, net: Network, group: CellGroup, inputs: Sequence[Value]) -> None:
        self.net, self.group, self.layout, self.stacks = net, group, Layout(net), len(inputs)
        self.rows: Dim = inputs[0].shape[1]
        self.size = group.aligned(max(cell.input_size for cell in group.cells))
        self.tracks = [Track(net.retyped(compose.stack(_widened(inputs, self.size), 1), net.product_type))]

    def shares(self, entries: Sequence[Value], h: Value | None) -> tuple[None, Value]:
        assert h is not None
        (entry,), group, above = entries, self.group, len(self.group.cells) - self.stacks
        if above:
            below = h.narrow(0, 0, above).narrow(2, 0, min(self.size, group.output))
            entry = compose.concat([entry, *_widened([below], self.size)], 0)
        input_kernel = group.by_gate([cell.input_kernel for cell in group.cells], self.size)
        kernel = np.concatenate([input_kernel, cells.state_kernel(group)], 1)
        return None, step_product(self.net, compose.concat([entry, h], 2), kernel)


def _step_by_step(x: Value, kernel: NDArray) -> Value:
    """x @ kernel, as (steps, 1, batch, columns)."""
    steps, batch, size = x.shape
    return (x.reshape(-1, size) @ kernel).reshape(steps, 1, batch, -1)


def _total(net: Network, terms: Sequence[Value]) -> Value:
    first, *others = terms
    return sum(map(net.widened, others), net.widened(first)) if others else first


def _widened(inputs: Sequence[Value], size: int) -> list[Value]:
    return [compose.pad(x, 2, 0, size - x.shape[2]) for x in inputs]
