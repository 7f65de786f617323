"""Finds the layers that a kernel can run, and moves their input GEMMs out into the graph."""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ...kernels.layer import TILE_ROWS, KernelLayer, why_no_kernel
from ...kernels.packing import by_unit
from ...schema import Graph, Node, dims, ops
from ...schema.base import TensorType
from ...schema.op import Op
from ...schema.sizes import Sizes
from ...system.backend import Precision

# A fused input GEMM saves a plan, but adds to each step unless the layer can spread over many multiprocessors.
_WIDEST_FUSED = 128
_MOST_FUSED_TILES = 128
_FEW_STEPS = 8
_SWAP = ops.Transpose(order=(1, 0, 2))


@dataclass(frozen=True)
class LayerNode:
    """A Recurrent node whose first input is x W, unless the layer has a fused input."""

    node: Node
    op: ops.Recurrent
    layer: KernelLayer


@dataclass(frozen=True)
class KernelGraph:
    nodes: list[Node]  # all of them, in an order in which they can run
    layers: dict[tuple[int, ...], LayerNode]  # by the node's outputs
    types: dict[int, TensorType]


def with_kernel_layers(graph: Graph, precision: Precision, usual: Mapping[str, int]) -> KernelGraph:
    types = graph.infer(Sizes())
    layers = {
        node.outputs: LayerNode(node, node.op, _layer(node.op, types[node.inputs[0]], precision, usual))
        for node in graph.nodes
        if isinstance(node.op, ops.Recurrent) and not why_no_kernel(node.op.cell)
    }
    sharing: dict[int, list[LayerNode]] = defaultdict(list)
    for each in layers.values():
        if not each.layer.fused_input:
            sharing[each.node.inputs[0]].append(each)
    gemms = _InputGemms(graph, types)
    for node in graph.nodes:
        if node.outputs in layers and not layers[node.outputs].layer.fused_input:
            for each, sums in gemms.add(sharing.pop(node.inputs[0], [])):
                rewired = each.node.model_copy(update={"inputs": (sums, *each.node.inputs[1:])})
                layers[rewired.outputs] = replace(each, node=rewired)
            node = layers[node.outputs].node
        gemms.nodes.append(node)
    return KernelGraph(list(graph.model_copy(update={"nodes": tuple(gemms.nodes)}).pruned().nodes), layers, types)


def _layer(op: ops.Recurrent, x: TensorType, precision: Precision, usual: Mapping[str, int]) -> KernelLayer:
    layer = KernelLayer.of(op.cell, precision)
    steps, batch, width = (dims.fixed(dims.substitute(size, usual)) for size in x.shape)
    has_room = steps <= _FEW_STEPS or batch * layer.unit_tiles <= _MOST_FUSED_TILES * TILE_ROWS
    is_fused = max(width, layer.hidden) <= _WIDEST_FUSED and has_room
    return layer.model_copy(
        update={"fused_input": width * is_fused, "padding": op.padding, "repeats_output": op.padded_output != "zero"}
    )


class _InputGemms:
    def __init__(self, graph: Graph, types: dict[int, TensorType]) -> None:
        self.nodes: list[Node] = []
        self._types, self._ids, self._origin = types, itertools.count(max(types) + 1), ""
        self._unswapped = {node.outputs[0]: node.inputs[0] for node in graph.nodes if node.op == _SWAP}

    def add(self, layers: list[LayerNode]) -> list[tuple[LayerNode, int]]:
        """One GEMM for all the layers that read one x. A batch-major x stays so, since the kernel takes strides."""
        if not layers:
            return []
        given, self._origin = layers[0].node.inputs[0], layers[0].node.origin
        x = self._unswapped.get(given, given)
        first, second, width = self._types[x].shape
        blocks = [by_unit(each.layer, each.op.cell.input_kernel).reshape(dims.fixed(width), -1) for each in layers]
        weights = np.concatenate(blocks, axis=1)
        rows = self._apply(ops.Reshape(shape=(first * second, width)), x)
        product = self._apply(ops.MatMul(), rows, self._apply(ops.Constant(value=weights)))
        sums = self._apply(ops.Reshape(shape=(first, second, weights.shape[1])), product)
        sums = sums if x == given else self._apply(_SWAP, sums)
        starts = itertools.accumulate((each.layer.input_columns for each in layers), initial=0)
        return [
            (each, self._apply(ops.Slice(axis=2, start=start, size=each.layer.input_columns, step=1), sums))
            for each, start in zip(layers, starts)
        ]

    def _apply(self, op: Op, *inputs: int) -> int:
        value = next(self._ids)
        (self._types[value],) = op.output_types(Sizes(), [self._types[each] for each in inputs])
        self.nodes.append(Node(op=op, inputs=inputs, outputs=(value,), origin=self._origin))
        return value
