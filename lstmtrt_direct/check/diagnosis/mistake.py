"""A porting mistake, as changes to how the reference runs a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from ...schema import Cell, ops
from ...schema.base import NDArray
from ..comparison.layers import Path, Site
from ..report.findings import Cause

Arrays: TypeAlias = Sequence[NDArray]


@dataclass(frozen=True)
class NodeRun:
    """A node about to run."""

    op: ops.Op
    inputs: Arrays
    run_op: Callable[[ops.Op, Arrays], Arrays]
    memory: list[NDArray]  # lasts from one call of the model to the next

    def run(self, inputs: Arrays) -> Arrays:
        return self.run_op(self.op, inputs)

    @property
    def recurrent(self) -> ops.Recurrent:
        assert isinstance(self.op, ops.Recurrent)
        return self.op


Edit: TypeAlias = Callable[[ops.Op], ops.Op]
Around: TypeAlias = Callable[[NodeRun], Arrays]


@dataclass(frozen=True, eq=False)
class Mistake:
    kind: str
    finding: str  # true of the expected outputs, whichever side is wrong
    fix: str
    edits: Mapping[Path, Edit] = field(default_factory=dict)  # replace ops
    arounds: Mapping[Path, Around] = field(default_factory=dict)  # run nodes in another way
    on_inputs: Callable[[Arrays], Arrays] | None = None
    on_outputs: Callable[[Arrays], Arrays] | None = None
    earlier_runs: int = 0  # over the same inputs, before the run that counts
    carries_state: bool = True
    mixes_rows: bool = False
    common: bool = True  # worth trying in every pair
    layers: tuple[str, ...] = ()
    value: float | None = None

    @property
    def paths(self) -> set[Path]:
        return {*self.edits, *self.arounds}

    @property
    def applies(self) -> bool:
        """False where the model has nothing that this mistake could be made in."""
        return any((self.paths, self.on_inputs, self.on_outputs, self.earlier_runs, not self.carries_state))

    @property
    def needs_whole_batch(self) -> bool:
        return any((self.mixes_rows, self.on_inputs, self.on_outputs))

    def only_in(self, sites: Sequence[Site]) -> "Mistake":
        paths = {site.path for site in sites}
        return replace(
            self,
            edits={path: edit for path, edit in self.edits.items() if path in paths},
            arounds={path: around for path, around in self.arounds.items() if path in paths},
            layers=tuple(str(site) for site in sites if site.path in self.paths),
        )

    def as_cause(self) -> Cause:
        return Cause(self.kind, self.finding, self.fix, self.layers, self.value)


def cell_edits(sites: Sequence[Site], change: Callable[[Cell], Cell]) -> dict[Path, Edit]:
    def edit(op: ops.Op) -> ops.Op:
        assert isinstance(op, ops.Recurrent | ops.CellStep)
        return op.model_copy(update={"cell": change(op.cell)})

    return {site.path: edit for site in sites}


def changed(cell: Cell, /, **fields: object) -> Cell:
    return cell.model_copy(update=fields)
