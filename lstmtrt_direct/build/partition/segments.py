"""The part of a model that lies between two kernels, as a model of its own for TensorRT to build."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..._errors import Unsupported
from ...runtime.program import ROW_CLASSES, Buffer
from ...runtime.signature import Range
from ...schema import Dim, Graph, Model, Node, Port, dims, ops
from ...schema.base import DType, size_names
from ...schema.model import Output
from ...schema.sizes import Sizes
from ..spec import BuildSpec
from .rows import ROWS, over_rows

# Above this many nodes that compute, launching them one by one takes longer than copying for a CUDA graph.
_MOST_DIRECT_NODES = 8
_MOST_COPIED_ENTRIES = 1 << 20
_COST_OF_A_WEIGHT = {"fp16": 1, "tf32": 2, "fp32": 6}
_COST_OF_AN_ENTRY = 100  # that passes through memory
_SAMPLED_SIZES = 64
_FREE_OF_COST = (ops.Constant, ops.Reshape, ops.Transpose, ops.Slice, ops.Broadcast, ops.Cast)


@dataclass(frozen=True)
class Segment:
    spec: BuildSpec
    uses_graph: bool
    row_axes: dict[str, int]
    row_classes: tuple[int, ...] = ()
    swapped: frozenset[int] = frozenset()

    def stage_fields(self) -> dict[str, Any]:
        return {
            "inputs": tuple(port.name for port in self.spec.model.inputs),
            "outputs": tuple(output.name for output in self.spec.model.outputs),
            "row_axes": self.row_axes,
            "row_classes": self.row_classes,
            "row_cost": _row_cost(self.spec) if self.row_axes else 0,
            "uses_graph": self.uses_graph,
        }


def segment_of(
    spec: BuildSpec,
    whole: Graph,
    nodes: Sequence[Node],
    buffers: Mapping[str, Buffer],
    inputs: Sequence[tuple[str, int]],
    outputs: Sequence[tuple[str, int]],
    free: Collection[int],
) -> Segment:
    ports = tuple(
        Port(name=name, value=value, dtype=_declared(buffers[name]), shape=buffers[name].shape)
        for name, value in inputs
    )
    graph = Graph(inputs=ports, nodes=tuple(nodes), outputs=tuple(value for _, value in outputs))
    fp16_ports = frozenset(name for name, _ in (*inputs, *outputs) if buffers[name].dtype == "float16")
    declared = tuple(Output(name=name, dtype=_declared(buffers[name])) for name, _ in outputs)

    def spec_of(graph: Graph, ranges: dict[str, Range]) -> BuildSpec:
        # Unlike a user's model, it may have inputs whose sizes are expressions.
        return replace(
            spec, model=Model.model_construct(graph=graph, outputs=declared), ranges=ranges, fp16_ports=fp16_ports
        )

    if ports and (rows := over_rows(graph, free)):
        row_axes = {name: rows.row_axes[value] for name, value in (*inputs, *outputs) if value in rows.row_axes}
        _, usual, most = _range_of(rows.count, spec)
        classes = (*(count for count in ROW_CLASSES[:-1] if count < most), min(most, ROW_CLASSES[-1]))
        ranges = {str(ROWS): (classes[0], max(classes[0], min(usual, classes[-1])), classes[-1])}
        return Segment(spec_of(rows.graph, ranges), False, row_axes, classes, rows.swapped)
    for size in {size for port in ports for size in port.shape}:
        _range_of(size, spec)
    shapes = [buffers[name].shape for name, _ in (*inputs, *outputs)]
    uses_graph = any(node.op.is_loop for node in nodes) or _is_launch_bound(nodes, shapes)
    return Segment(spec_of(_with_open_axes(graph, whole), spec.ranges), uses_graph, {})


def _row_cost(spec: BuildSpec) -> int:
    graph = spec.model.graph
    types = graph.infer(Sizes())

    def entries(value: int) -> int:
        return dims.fixed(dims.substitute(dims.product(types[value].shape), {str(ROWS): 1}))

    computing = [node for node in graph.nodes if not isinstance(node.op, _FREE_OF_COST)]
    weights = sum(entries(node.inputs[1]) for node in computing if isinstance(node.op, ops.MatMul))
    written = sum(entries(node.outputs[0]) for node in computing)
    return weights * _COST_OF_A_WEIGHT[spec.options.precision] + written * _COST_OF_AN_ENTRY


def _declared(buffer: Buffer) -> DType:
    return "float32" if buffer.dtype == "float16" else buffer.dtype


def _with_open_axes(graph: Graph, whole: Graph) -> Graph:
    """A network reads sizes off its inputs, so it also takes the model's inputs that have the axes it lacks."""
    ports, unused_id = list(graph.inputs), min(-1, *graph.outputs)
    for port in whole.inputs:
        missing = size_names(graph) - {str(size) for each in ports for size in each.shape}
        if not ports or missing.intersection(map(str, port.shape)):
            ports.append(port.model_copy(update={"value": unused_id - len(ports)}))
    return graph.model_copy(update={"inputs": tuple(ports)})


def _range_of(size: Dim, spec: BuildSpec) -> Range:
    """TensorRT takes the sizes at the least and the greatest shapes for bounds."""
    low, usual, high = (dims.fixed(dims.substitute(size, spec.sizes_at(point))) for point in range(3))
    for axis in dims.names(size):
        least, _, most = spec.ranges[axis]
        near_ends = {*range(least, min(least + _SAMPLED_SIZES, most)), *range(max(most - _SAMPLED_SIZES, least), most)}
        found = [
            dims.fixed(dims.substitute(size, {**spec.sizes_at(end), axis: n})) for n in near_ends for end in (0, 2)
        ]
        if not 1 <= low <= min(usual, *found) <= max(usual, *found) <= high:
            raise Unsupported(f"a tensor between two layers has the size {size}, which does not grow with {axis}")
    return low, usual, high


def _is_launch_bound(nodes: Sequence[Node], shapes: Sequence[dims.Shape]) -> bool:
    if size_names(tuple(shapes)):
        return False
    entries = sum(math.prod(map(dims.fixed, shape)) for shape in shapes)
    computing = sum(not isinstance(node.op, _FREE_OF_COST) for node in nodes)
    return computing > _MOST_DIRECT_NODES and entries <= _MOST_COPIED_ENTRIES
