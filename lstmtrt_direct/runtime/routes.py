"""Works out, once for each shape of the inputs, where every tensor lies and what is launched.

A call supplies a table of addresses: those of the model's inputs and outputs, and last that of the scratch memory.
"""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._errors import Error
from ..kernels import arguments
from ..kernels.launching import EMPTY_MAILBOX, can_overlap, copy_launches, layer_launches
from ..schema import Dim, dims
from ..schema.model import LENGTH_INPUT
from . import steps
from .chunking import InChunks
from .loaded_program import LoadedKernels, LoadedProgram
from .program import CopyStage, KernelStage, PlanStage, View
from .scratch import aligned
from .signature import Signature
from .steps import Place, Step
from .transfers import Transfer

_SCRATCH = -1
_MOST_ENTRIES = 2**32 - 1  # the kernels index with 32 bits


@dataclass(frozen=True)
class Route:
    sizes: Mapping[str, int]
    shapes: list[tuple[int, ...]]  # of the caller's inputs and outputs
    steps: list[Step]
    scratch_bytes: int
    needs_alignment: list[bool]  # for each input
    reads_host_memory: bool  # its only use of the inputs and outputs is to copy them


def plan_route(
    loaded: LoadedProgram, signature: Signature, sizes: Mapping[str, int], padded: Mapping[str, int] | None = None
) -> Route:
    """`padded` gives the length of a bucket."""
    return _Router(loaded, signature, sizes, padded or {}).route()


def evaluator(sizes: Mapping[str, int]) -> Callable[[Dim], int]:
    """Nearly every size here is a product of named axes, which is quicker to multiply than to fold."""

    def evaluate(size: Dim) -> int:
        if isinstance(size, int):
            return size
        atoms, product = size.terms[0]
        for atom in atoms:
            if len(size.terms) > 1 or not isinstance(atom, str):
                return int(dims.fold(size, sizes.__getitem__, int, operator.floordiv, min))
            product *= sizes[atom]
        return product

    return evaluate


class _Router:
    def __init__(
        self, loaded: LoadedProgram, signature: Signature, sizes: Mapping[str, int], padded: Mapping[str, int]
    ) -> None:
        self.loaded, self.program, self.signature = loaded, loaded.program, signature
        self.sizes, self.size = sizes, evaluator({**sizes, **padded})
        self.real_length = next((sizes[axis] for axis in padded), None)
        self.shapes = {name: tuple(map(self.size, each.shape)) for name, each in self.program.buffers.items()}
        self.ports = {port.name: index for index, port in enumerate((*signature.inputs, *signature.outputs))}
        real = evaluator(sizes) if padded else self.size
        self.port_shapes = {name: tuple(map(real, self.program.buffers[name].shape)) for name in self.ports}
        self.item_bytes = {name: np.dtype(each.dtype).itemsize for name, each in self.program.buffers.items()}
        self.bytes = {name: math.prod(shape) * self.item_bytes[name] for name, shape in self.shapes.items()}
        self.places: dict[str, Place] = {name: (index, 0) for name, index in self.ports.items()}
        self.scratch_bytes = self.mailbox_bytes = 0
        self.mailboxes: Place = (_SCRATCH, 0)

    def route(self) -> Route:
        self._allocate()
        planned: list[Step] = []
        for index, stage in enumerate(self.program.stages):
            if isinstance(stage, PlanStage):
                planned.append(self._row_plan(index, stage) if stage.row_axes else self._plan(index, stage))
            elif isinstance(stage, KernelStage):
                planned += self._layer(index, stage)
            else:
                planned.append(self._copies(stage))
        plans = [stage for stage in self.program.stages if isinstance(stage, PlanStage)]
        return Route(
            sizes=self.sizes,
            shapes=list(self.port_shapes.values()),
            steps=planned,
            scratch_bytes=self.scratch_bytes,
            needs_alignment=[any(port.name in stage.inputs for stage in plans) for port in self.signature.inputs],
            reads_host_memory=len(self.program.stages) == len(plans) == 1 and plans[0].uses_graph,
        )

    def _allocate(self) -> None:
        """A tensor between stages has room for the rows that a plan rounds up to."""
        needed = dict(self.bytes)
        for stage in self.program.stages:
            if isinstance(stage, PlanStage) and stage.row_axes:
                rows = self._rows(stage)
                padded = max(math.ceil(rows / size) * size for size in stage.row_classes)
                for name, axes in stage.row_axes.items():
                    needed[name] = max(needed[name], padded * self._row_bytes(name, axes))
        between = {name: slot for name, slot in self.loaded.slots.items() if name not in self.ports}
        slot_bytes: dict[int, int] = defaultdict(int)
        for name, slot in between.items():
            slot_bytes[slot] = max(slot_bytes[slot], needed[name])
        slots = {slot: self._reserved(size) for slot, size in slot_bytes.items()}
        self.places.update({name: slots[slot] for name, slot in between.items()})

    def _reserved(self, size: int) -> Place:
        offset, self.scratch_bytes = self.scratch_bytes, self.scratch_bytes + aligned(size)
        return _SCRATCH, offset

    def _plan(self, index: int, stage: PlanStage) -> Step:
        def transfers(names: Sequence[str]) -> list[tuple[Transfer, Place]]:
            return [(self._transfer(name), self.places[name]) for name in names if name != LENGTH_INPUT]

        executor, shapes = self.loaded.executors[index], tuple((name, self.shapes[name]) for name in stage.inputs)
        if not stage.uses_graph:
            return steps.InPlace(executor, shapes, [(name, self.places[name]) for name in stage.buffers()])
        return steps.Replay(executor, shapes, transfers(stage.inputs), transfers(stage.outputs), self.real_length)

    def _row_plan(self, index: int, stage: PlanStage) -> Step:
        assert isinstance(self.loaded, LoadedKernels)
        row_bytes = {name: self._row_bytes(name, axes) for name, axes in stage.row_axes.items()}
        ports = (name for name in row_bytes if name in self.ports)
        return InChunks(
            size=self.loaded.chunk_sizes[index],
            executor=self.loaded.executors[index],
            stage=stage,
            rows=self._rows(stage),
            shapes=self.shapes,
            places=self.places,
            row_bytes=row_bytes,
            last_chunks={name: self._reserved(stage.row_classes[-1] * row_bytes[name]) for name in ports},
        )

    def _rows(self, stage: PlanStage) -> int:
        name, axes = next(iter(stage.row_axes.items()))
        return math.prod(self.shapes[name][:axes])

    def _row_bytes(self, name: str, axes: int) -> int:
        return math.prod(self.shapes[name][axes:]) * self.item_bytes[name]

    def _transfer(self, name: str) -> Transfer:
        shape = self.shapes[name]
        return Transfer.between(name, self.port_shapes.get(name, shape), shape, self.item_bytes[name])

    def _layer(self, index: int, stage: KernelStage) -> list[Step]:
        loaded = self.loaded
        assert isinstance(loaded, LoadedKernels)
        length, batch = self.size(stage.steps), self.size(stage.batch)
        schedule, function = loaded.schedule(index, length, batch)
        cells = [arguments.CellArguments(reverse=cell.reverse) for cell in stage.cells]
        for cell, weights in zip(cells, loaded.weights[index]):
            cell.weights[:] = [memory.address for memory in weights]
        follows_a_layer = index > 0 and isinstance(self.program.stages[index - 1], KernelStage)
        overlaps = follows_a_layer and can_overlap(schedule, loaded.device)
        launches = layer_launches(schedule, function, length, batch, cells, 0, overlaps=overlaps)
        slots = [(launch, at) for launch in launches for at in range(schedule.cells_at_once)]
        pointers = [
            self._pointer(getattr(launch.argument.cells[at], name), view)
            for (launch, at), cell in zip(slots, stage.cells)
            for name, view in cell.views.items()
        ]
        if not (mailbox_bytes := schedule.mailbox_bytes(length, batch) * len(cells)):
            return [steps.Launches(launches, pointers)]
        slot, offset = self._mailboxes(mailbox_bytes)
        pointers += [(each.argument.mailboxes, slot, offset + (each.argument.mailboxes.data or 0)) for each in launches]
        return [steps.fill_words((slot, offset), mailbox_bytes, EMPTY_MAILBOX), steps.Launches(launches, pointers)]

    def _mailboxes(self, size: int) -> Place:
        """Layers run one after another, so they share the first that are large enough."""
        if size > self.mailbox_bytes:
            self.mailbox_bytes, self.mailboxes = size, self._reserved(size)
        return self.mailboxes

    def _copies(self, stage: CopyStage) -> Step:
        assert isinstance(self.loaded, LoadedKernels)
        copies = [arguments.Copy(shape=tuple(map(self.size, each.shape)), item_bytes=4) for each in stage.copies]
        launches = copy_launches(self.loaded.copy_kernel, copies)
        placed = [copy for launch in launches for copy in launch.argument.each]
        pointers = [
            self._pointer(side, view)
            for copy, each in zip(placed, stage.copies)
            for side, view in ((copy.target, each.target), (copy.source, each.source))
        ]
        return steps.Launches(launches, pointers)

    def _pointer(self, struct: Any, view: View) -> steps.Pointer:
        name = view.buffer
        if self.bytes[name] > _MOST_ENTRIES * self.item_bytes[name]:
            raise Error(f"a tensor of shape {self.shapes[name]} has over 2^32 entries; run the batch in smaller parts")
        struct.strides[:] = [self.size(stride) for stride in view.strides]
        slot, offset = self.places[name]
        return struct, slot, offset + self.size(view.offset) * self.item_bytes[name]
