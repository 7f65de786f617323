"""Built-in cells inside a loop's step."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...schema import Builder, Node, Value, compose, ops
from ...schema.op import Op


class StepBuilder(Builder):
    """A recurrent layer that is run for one step needs no loop."""

    def apply(self, op: Op, *inputs: Value) -> tuple[Value, ...]:
        if not isinstance(op, ops.Recurrent) or inputs[0].shape[0] != 1:
            return super().apply(op, *inputs)
        x, padding, old = op.unpack(inputs)
        old = old or tuple(compose.full(self, (x.shape[1], size), 0.0) for size in op.cell.state_sizes)
        new = compose.cell_step(op.cell, x.squeeze(0), old)
        if padding is None:
            return new[0].unsqueeze(0), *new
        is_real = (padding > 0 if op.padding == "lengths" else padding).reshape(-1, 1)
        kept = (compose.where(is_real, after, before) for after, before in zip(new, old))
        return compose.where(is_real, new[0], 0.0).unsqueeze(0), *kept


class Recurrence(NamedTuple):
    """A CellStep node whose state is handed from step to step, and is of use to nothing else."""

    old: tuple[int, ...]  # h and (LSTM) c when a step starts
    new: tuple[int, ...]  # and when it ends
    condition: int | None = None  # if not all rows take the step, those in which this is `when`
    when: bool = True


class CellFinder:
    def __init__(self, nodes: Sequence[Node], following: Mapping[int, int], outputs: Sequence[int]) -> None:
        """`following` gives each state's next value."""
        self._following, self._outputs = following, outputs
        self._makers = {value: node for node in nodes for value in node.outputs}
        self._readers: dict[int, set[int]] = defaultdict(set)  # a node goes by its first output
        for node in nodes:
            for value in node.inputs:
                self._readers[value].add(node.outputs[0])

    def recurrence(self, node: Node) -> Recurrence | None:
        old = node.inputs[1:]
        if not all(value in self._following for value in old) or len(set(old)) < len(old):
            return None
        new = tuple(self._following[value] for value in old)
        if new == node.outputs:
            found, inside = Recurrence(old, new), {node.outputs[0]}
        else:
            choices = {self._choice(*each) for each in zip(new, node.outputs, old)}
            if len(choices) > 1 or (choice := choices.pop()) is None:
                return None
            found, inside = Recurrence(old, new, *choice), {node.outputs[0], *new}
        # A Recurrent node gives only the new h at every step.
        hidden = {*old, *node.outputs, *new} - {new[0]}
        kept_apart = {value for state, value in self._following.items() if state not in old}
        is_hidden = all(self._readers[value] <= inside for value in hidden)
        return found if is_hidden and hidden.isdisjoint({*self._outputs, *kept_apart}) else None

    def _choice(self, kept: int, new: int, old: int) -> tuple[int, bool] | None:
        select = self._makers.get(kept)
        if select and isinstance(select.op, ops.Select) and select.inputs[1:] in ((new, old), (old, new)):
            return select.inputs[0], select.inputs[1] == new
        return None
