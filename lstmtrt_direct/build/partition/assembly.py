"""Turns the phases of a graph into a Program, with the networks and the packed weights that it refers to."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...kernels.layer import MAX_CELLS, KernelLayer
from ...kernels.packing import pack_cell
from ...passes.pipeline import before_emitting
from ...runtime.program import (
    Buffer,
    CellRun,
    Copy,
    CopyStage,
    KernelStage,
    PlanStage,
    Program,
    Stage,
    TensorDType,
    Triple,
    View,
)
from ...schema import Dim, Graph, dims
from ...schema.base import STORED_TYPE, NDArray, with_sizes
from ..spec import BuildSpec
from .layers import LayerNode, with_kernel_layers
from .phases import Phase, phases
from .pieces import Piece
from .placement import Placement
from .segments import Segment, segment_of

_PREFIX = "lstmtrt_tensor_"


@dataclass(frozen=True)
class Partition:
    program: Program
    segments: dict[str, Segment]  # by the key of their plans
    weights: dict[str, NDArray]


def partition(spec: BuildSpec) -> Partition | None:
    """None if no layer has a kernel."""
    assembly = _Assembly(spec, before_emitting(with_sizes(spec.model.graph, spec.fixed_sizes)))
    return assembly.run() if assembly.kernels.layers else None


class _Assembly:
    def __init__(self, spec: BuildSpec, graph: Graph) -> None:
        self.spec, self.graph = spec, graph
        self.kernels = with_kernel_layers(graph, spec.options.precision, spec.sizes_at(1))
        self.types, self.placement = self.kernels.types, Placement(graph, self.kernels)
        self.ports = [*graph.inputs, *spec.model.output_ports()]
        self.port_values = [*(port.value for port in graph.inputs), *graph.outputs]
        self.names: dict[int, str] = {}  # a value takes the name of the first port that holds it
        for port, value in zip(self.ports, self.port_values):
            self.names.setdefault(value, port.name)
        self.buffers: dict[str, Buffer] = {}
        self.swapped: set[int] = set()
        self.weights: dict[str, NDArray] = {}

    def run(self) -> Partition:
        work = phases(self.graph, self.kernels, self.placement)
        copied, computed = self._remaining_outputs(work)
        ends = self._plan_ends(work, computed)
        self._declare_buffers(work, ends, copied)
        users = Counter(value for inputs, outputs in ends for value in (*inputs, *(value for _, value in outputs)))
        free = {value for value, count in users.items() if count == 1 and value not in self.port_values}
        segments = {}
        for index, (phase, (inputs, outputs)) in enumerate(zip(work, ends)):
            if outputs:
                named = [(self._name(value), value) for value in inputs]
                segment = segment_of(self.spec, self.graph, phase.nodes, self.buffers, named, outputs, free)
                segments[f"plan {index}"] = segment
                self.swapped |= segment.swapped
        stages: list[Stage] = []
        for index, phase in enumerate(work):
            stages += self._copy_stages([(self._name(value), value) for value in phase.copies])
            if (key := f"plan {index}") in segments:
                stages.append(PlanStage(plan=key, **segments[key].stage_fields()))
            stages += self._kernel_stages(phase.layers)
        stages += self._copy_stages(copied)
        return Partition(Program(buffers=self.buffers, stages=tuple(stages)), segments, self.weights)

    def _remaining_outputs(self, work: Sequence[Phase]) -> tuple[list[tuple[str, int]], list[tuple[str, int]]]:
        """The outputs that nothing writes on its way: those for a last copy, and those for the last plan."""
        made = {value for phase in work for node in phase.nodes for value in node.outputs}
        made.update(self.placement.written, *(phase.copies for phase in work))
        named = zip((output.name for output in self.spec.model.outputs), self.graph.outputs)
        left = [(name, value) for name, value in named if value not in made or self.names[value] != name]
        copied = [(name, value) for name, value in left if self.placement.can_copy(value)]
        return copied, [each for each in left if each not in copied]

    def _plan_ends(
        self, work: Sequence[Phase], computed: list[tuple[str, int]]
    ) -> list[tuple[list[int], list[tuple[str, int]]]]:
        """For each phase, its plan's inputs and named outputs."""
        ends, wanted = [], set(self.graph.outputs)
        for phase in reversed(work):
            wanted.update(self.placement.source(value).root for layer in phase.layers for value in layer.node.inputs)
            extra = computed if phase is work[-1] else []
            made = [value for node in phase.nodes for value in node.outputs]
            read = [*(value for node in phase.nodes for value in node.inputs), *(value for _, value in extra)]
            inputs = sorted(set(read) - set(made))
            ends.append((inputs, [*((self._name(value), value) for value in made if value in wanted), *extra]))
            wanted = wanted.difference(made).union(inputs)
        return ends[::-1]

    def _declare_buffers(
        self,
        work: Sequence[Phase],
        ends: Sequence[tuple[list[int], list[tuple[str, int]]]],
        copied: Sequence[tuple[str, int]],
    ) -> None:
        copies = [value for phase in work for value in phase.copies]
        in_fp16 = self._fp16_values([*copies, *(value for _, value in copied)])
        for value in (*self.placement.written, *copies, *(value for _, outputs in ends for _, value in outputs)):
            dtype: TensorDType = "float16" if value in in_fp16 else STORED_TYPE[self.types[value].kind]
            self.buffers[self._name(value)] = Buffer(dtype=dtype, shape=self.types[value].shape)
        for port, value in zip(self.ports, self.port_values):
            fields = {"dtype": self.spec.backend.port_type(port.dtype), "shape": self.types[value].shape}
            self.buffers[port.name] = Buffer.model_validate(fields)

    def _fp16_values(self, copied: Sequence[int]) -> set[int]:
        """In FP16, the large tensors around a kernel are float16: x W, and y unless something needs it in FP32."""
        if self.spec.options.precision != "fp16":
            return set()
        layers, placement = self.kernels.layers.values(), self.placement
        sequences = {layer.node.outputs[0] for layer in layers}
        in_fp16 = {value for value, pieces in placement.written.items() if all(p.root in sequences for p in pieces)}
        in_fp16.update(placement.source(layer.node.inputs[0]).root for layer in layers if not layer.layer.fused_input)
        in_fp16 -= {placement.source(value).root for layer in layers for value in layer.node.inputs[1:]}
        return in_fp16 - {piece.root for value in copied for piece in placement.pieces[value]} - set(self.port_values)

    def _kernel_stages(self, layers: Sequence[LayerNode]) -> Iterator[KernelStage]:
        alike: dict[tuple[KernelLayer, Dim, Dim], list[tuple[LayerNode, CellRun]]] = defaultdict(list)
        for each in layers:
            views, key = self._views(each), f"cell {each.node.outputs[0]}"
            types = {
                f"{role}_type": self.buffers[views[name].buffer].dtype
                for role, name in (("input", "x"), ("output", "y"), ("padding", "padding"))
                if name in views
            }
            packed = pack_cell(each.layer, each.op.cell)
            self.weights.update({f"{key} {name}": array for name, array in packed._asdict().items()})
            steps, batch, _ = self.types[each.node.outputs[0]].shape
            run = CellRun(weights=key, reverse=each.op.reverse, views=views)
            alike[each.layer.model_copy(update=types), steps, batch].append((each, run))
        for (layer, steps, batch), members in alike.items():
            for first in range(0, len(members), MAX_CELLS):
                nodes, cells = zip(*members[first : first + MAX_CELLS])
                place = ", ".join(dict.fromkeys(each.node.place for each in nodes))
                together = layer.model_copy(update={"cells": len(cells)})
                yield KernelStage(place=place, layer=together, steps=steps, batch=batch, cells=cells)

    def _views(self, layer: LayerNode) -> dict[str, View]:
        x, padding, state = layer.op.unpack(layer.node.inputs)
        read = {"x": x, **dict(zip(("initial_h", "initial_c"), state))}
        views = {name: self._view_of_root(self.placement.source(value)) for name, value in read.items()}
        if padding is not None:  # it has no column axis
            view = self._view_of_root(self.placement.source(padding))
            views["padding"] = view.model_copy(update={"strides": (*view.strides[1:], 0)})
        roles = dict(zip(layer.node.outputs, ("y", "final_h", "final_c")))
        for value, pieces in self.placement.written.items():
            for piece in (piece for piece in pieces if piece.root in roles):
                offset, strides = self._box_in(value, piece)
                by_root_axis = dict(zip((axis.of_root for axis in piece.axes), strides))
                own = [by_root_axis.get(axis, 0) for axis in range(len(piece.root_starts))]
                views[roles[piece.root]] = View(buffer=self._name(value), offset=offset, strides=_triple(own, 0))
        return views

    def _copy_stages(self, targets: Sequence[tuple[str, int]]) -> list[CopyStage]:
        copies = []
        for name, value in targets:
            for piece in self.placement.pieces[value]:
                offset, strides = self._box_in(value, piece)
                long = [(axis, stride) for axis, stride in zip(piece.axes, strides) if axis.size != 1]
                source = self._view_of_root(Piece(piece.root, piece.root_starts, tuple(axis for axis, _ in long)))
                target = View(buffer=name, offset=offset, strides=_triple([stride for _, stride in long], 0))
                copies.append(Copy(target=target, source=source, shape=_triple([axis.size for axis, _ in long], 1)))
        return [CopyStage(copies=tuple(copies))] if copies else []

    def _view_of_root(self, piece: Piece) -> View:
        strides = self._strides(piece.root)
        own = [0 if axis.of_root is None else strides[axis.of_root] for axis in piece.axes]
        return View(buffer=self._name(piece.root), offset=_dot(piece.root_starts, strides), strides=_triple(own, 0))

    def _box_in(self, value: int, piece: Piece) -> tuple[Dim, list[Dim]]:
        strides = self._strides(value)
        return _dot([axis.start for axis in piece.axes], strides), strides

    def _strides(self, value: int) -> list[Dim]:
        shape = self.types[value].shape
        strides = [dims.product(shape[axis + 1 :]) for axis in range(len(shape))]
        return [strides[1], strides[1] * shape[0], *strides[2:]] if value in self.swapped else strides

    def _name(self, value: int) -> str:
        return self.names.get(value, f"{_PREFIX}{value}")


def _triple(sizes: Sequence[Dim], fill: int) -> Triple:
    first, second, third = [fill, fill, fill, *sizes][-3:]
    return first, second, third


def _dot(starts: Sequence[Dim], strides: Sequence[Dim]) -> Dim:
    total: Dim = 0
    for start, stride in zip(starts, strides):
        total += start * stride
    return total
