"""Runs a plan over any number of rows, in chunks of one size that follows the traffic.

TensorRT-RTX spends 0.25 ms on each change of a context's shapes, a tenth of a second on one that needs a new kernel,
and 70 MiB on each further context. So the one context keeps its size, and calls are padded or cut to fit. It takes
another size once that would have saved as much time as the change costs.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .executor import Executor
from .program import PlanStage
from .scratch import Call
from .steps import InPlace, Place, Step, copy_bytes

_ENQUEUE_MICROSECONDS, _RESHAPE_MICROSECONDS = 30, 250
_WORK_PER_MICROSECOND = 750_000  # of one multiprocessor, in the units of PlanStage.row_cost


class ChunkSize:
    """The size in use for one plan."""

    def __init__(self, stage: PlanStage, multiprocessors: int) -> None:
        self.classes, self._current = stage.row_classes, -1
        self._row_microseconds = stage.row_cost / (_WORK_PER_MICROSECOND * multiprocessors)
        self._savings = [0.0] * len(self.classes)  # what each size would have saved lately

    def start_with(self, size: int) -> None:
        self._current, self._savings = self.classes.index(size), [0.0] * len(self.classes)

    def costs(self, rows: int) -> list[float]:
        return [
            math.ceil(rows / size) * (_ENQUEUE_MICROSECONDS + size * self._row_microseconds) for size in self.classes
        ]

    def choose(self, costs: Sequence[float], call: Call) -> int:
        if self._current < 0:
            self.start_with(self.classes[costs.index(min(costs))])
        elif not call.is_captured:
            paid = costs[self._current]
            self._savings = [max(saved + paid - cost, 0.0) for saved, cost in zip(self._savings, costs)]
            if (most := max(self._savings)) > _RESHAPE_MICROSECONDS:
                self.start_with(self.classes[self._savings.index(most)])
        return self.classes[self._current]


@dataclass
class InChunks:
    """A step that runs the plan over all the rows of a call."""

    size: ChunkSize
    executor: Executor
    stage: PlanStage
    rows: int
    shapes: Mapping[str, tuple[int, ...]]
    places: Mapping[str, Place]
    row_bytes: Mapping[str, int]
    # The caller's arrays have no room for padding, so their last chunk passes through these.
    last_chunks: Mapping[str, Place]

    def __post_init__(self) -> None:
        self._costs, self._steps = self.size.costs(self.rows), dict[int, list[Step]]()

    def __call__(self, table: Sequence[int], call: Call) -> None:
        if (size := self.size.choose(self._costs, call)) not in self._steps:
            self._steps[size] = [step for first in range(0, self.rows, size) for step in self._chunk(first, size)]
        for step in self._steps[size]:
            step(table, call)

    def _chunk(self, first: int, size: int) -> list[Step]:
        stage, rows = self.stage, min(size, self.rows - first)
        places, before, after = {name: self.places[name] for name in stage.buffers()}, [], []
        for name, row_bytes in self.row_bytes.items():
            slot, offset = places[name]
            places[name] = own = (slot, offset + first * row_bytes)
            if rows < size and name in self.last_chunks:
                places[name] = roomy = self.last_chunks[name]
                if name in stage.inputs:
                    before.append(copy_bytes(roomy, own, rows * row_bytes))
                else:
                    after.append(copy_bytes(own, roomy, rows * row_bytes))
        shapes = tuple((name, stage.shape_with(size, name, self.shapes[name])) for name in stage.inputs)
        return [*before, InPlace(self.executor, shapes, list(places.items())), *after]
