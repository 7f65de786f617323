"""Finds the runs of CellStep nodes that one Recurrent node can stand for."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ..schema import Cell, Value, ops
from ..schema.matching import op_of
from ..schema.rewriter import Editor, fingerprint


class Mask(NamedTuple):
    """The rows in which `condition` is `when`."""

    condition: Value
    when: bool


@dataclass(frozen=True)
class Step:
    cell: Cell
    x: Value
    old: tuple[Value, ...]
    new: tuple[Value, ...]
    mask: Mask | None  # the only rows of `new` that anything reads
    kept: tuple[Value | None, ...]  # each state after the step, where the graph has it: new in the mask, else old


class Run(NamedTuple):
    steps: list[Step]
    is_masked: bool
    reads_kept: bool  # something outside the run reads h as the padded steps leave it


class Chains:
    """A view of the graph as it stands. Take a new one after an edit."""

    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._order = editor.live()
        self._readers: dict[Value, list[Value | None]] = defaultdict(list)  # None is the model's caller
        for value in editor.results:
            self._readers[value].append(None)
        for node in self._order:
            for source in editor.sources(node):
                self._readers[source].append(node)
        self._masks: dict[Value, Mask | None] = {}
        for node in reversed(self._order):
            masks = {self._rows_read(value, reader) for value in editor.siblings(node) for reader in self._of(value)}
            self._masks[node] = masks.pop() if len(masks) == 1 else None

    def chains(self) -> list[list[Step]]:
        """Steps of one cell that hand their state on. A chain comes after those that it reads."""
        open_ends: dict[Hashable, list[Step]] = {}
        by_last: dict[Value, list[Step]] = {}
        for node in self._order:
            if isinstance(op := op_of(node), ops.CellStep):
                step, cell = self._step(op.cell, node), fingerprint(op.cell)
                chain = open_ends.pop((cell, step.old), [])
                if chain and by_last.pop(chain[-1].new[0]):
                    for state in (chain[-1].new, chain[-1].kept):
                        open_ends.pop((cell, state), None)
                chain.append(step)
                by_last[node] = open_ends[cell, step.new] = open_ends[cell, step.kept] = chain
        return list(by_last.values())

    def runs(self, chain: list[Step]) -> Iterator[Run]:
        """Cuts a chain where its outputs feed back into it, where c is read, and where masking starts or stops."""
        latest = self._latest_steps(chain)
        start = 0
        while start < len(chain) - 1:
            is_masked = chain[start + 1].old != chain[start].new
            end = start + 1
            while end < len(chain) and self._extends(chain[end - 1], chain[end], is_masked):
                if any(latest.get(value, -1) >= start for value in _run_inputs(chain[start], chain[end], is_masked)):
                    break
                end += 1
            if len(steps := chain[start:end]) > 1:
                reads_kept = is_masked and any(self._is_read(after, 0) for after in steps[1:])
                yield Run(steps, is_masked, reads_kept)
            start = end

    def _of(self, value: Value) -> list[Value | None]:
        return self._readers.get(value, [])

    def _step(self, cell: Cell, node: Value) -> Step:
        (x, *old), new, mask = self._editor.sources(node), self._editor.siblings(node), self._masks[node]
        kept = tuple(self._choice(mask, fresh, stale) if mask else None for fresh, stale in zip(new, old))
        return Step(cell, x, tuple(old), new, mask, kept)

    def _choice(self, mask: Mask, new: Value, old: Value) -> Value | None:
        wanted = (mask.condition, new, old) if mask.when else (mask.condition, old, new)
        selects = (each for each in self._of(new) if each is not None and isinstance(op_of(each), ops.Select))
        return next((select for select in selects if self._editor.sources(select) == wanted), None)

    def _extends(self, before: Step, after: Step, is_masked: bool) -> bool:
        if after.old != (before.kept if is_masked else before.new) or (is_masked and after.mask is None):
            return False
        if after.cell.kind != "lstm":
            return True
        # A Recurrent node gives c only at its end.
        if not is_masked:
            return self._of(after.old[1]) == [after.new[0]]
        return self._of(before.new[1]) == [before.kept[1]] and not self._is_read(after, 1)

    def _is_read(self, step: Step, index: int) -> bool:
        """Whether a masked step's old state has any use but to be its state."""
        own_uses = 1 if step.kept[index] is None else 2
        return len(self._of(step.old[index])) > own_uses

    def _rows_read(self, value: Value, reader: Value | None) -> Mask | None:
        """The only rows of `value` that matter to `reader`, or None if they all may."""
        if reader is None or not value.rank or value.shape[:1] != reader.shape[:1]:
            return None
        op, sources = op_of(reader), self._editor.sources(reader)
        positions = [position for position, source in enumerate(sources) if source is value]
        picks_rows = isinstance(op, ops.Select) and sources[0].shape[-1:] in ((), (1,))
        if picks_rows and positions in ([1], [2]) and value.rank == reader.rank == 2:
            return Mask(sources[0], when=positions == [1])
        if isinstance(op, ops.PlainOp):
            types = [source.type for source in sources]
            if all(op.follow(types, position, 0) == 0 for position in positions):
                return self._masks[reader]
        return self._masks[reader] if isinstance(op, ops.CellStep) else None

    def _latest_steps(self, chain: list[Step]) -> dict[Value, int]:
        """For each value that depends on the chain, the last step that it depends on."""
        position = {step.new[0]: index for index, step in enumerate(chain)}
        latest: dict[Value, int] = {}
        for node in self._order:
            found = max([position.get(node, -1), *(latest.get(each, -1) for each in self._editor.sources(node))])
            if found >= 0:
                latest.update(dict.fromkeys(self._editor.siblings(node), found))
        return latest


def _run_inputs(first: Step, step: Step, is_masked: bool) -> list[Value]:
    """What has to be known before the run starts, if it is to include `step`."""
    return [step.x, *(each.mask.condition for each in (first, step) if is_masked and each.mask)]
