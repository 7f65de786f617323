"""Shares a graph's work out among phases. Each has copies, then one plan, then the kernels that read its results."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ...schema import Graph, Node
from .layers import KernelGraph, LayerNode
from .placement import Placement


@dataclass
class Phase:
    copies: list[int] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    layers: list[LayerNode] = field(default_factory=list)


def phases(graph: Graph, kernels: KernelGraph, placement: Placement) -> list[Phase]:
    """A layer runs as early as it can, beside others of its depth. Other work waits until it is needed."""
    depths = dict.fromkeys((port.value for port in graph.inputs), 0)
    has_data = set(depths)
    for node in kernels.nodes:
        depth = max((depths[value] for value in node.inputs), default=0)
        depths.update(dict.fromkeys(node.outputs, depth + (node.outputs in kernels.layers)))
        if node.outputs in kernels.layers or has_data.intersection(node.inputs):
            has_data.update(node.outputs)
    result = [Phase() for _ in range(max(depths.values()) + 1)]
    for outputs, layer in kernels.layers.items():
        result[depths[outputs[0]] - 1].layers.append(layer)
    at_hand = {*placement.written, *(port.value for port in graph.inputs)}
    for phase in result[:-1]:
        wanted = (placement.source(value).root for layer in phase.layers for value in layer.node.inputs)
        _fill(phase, wanted, at_hand, kernels, placement)
        # What follows from constants and sizes alone is made again where it is needed.
        at_hand.update(value for node in phase.nodes for value in node.outputs if value in has_data)
    _fill(result[-1], (value for value in graph.outputs if not placement.can_copy(value)), at_hand, kernels, placement)
    return result


def _fill(phase: Phase, wanted: Iterable[int], at_hand: set[int], kernels: KernelGraph, placement: Placement) -> None:
    missing = set(wanted) - at_hand
    for node in reversed(kernels.nodes):
        if not missing.intersection(node.outputs):
            continue
        if node.outputs[0] in placement.copied:
            phase.copies.append(node.outputs[0])
        else:
            phase.nodes.insert(0, node)
            missing.update(value for value in node.inputs if value not in at_hand)
    at_hand.update(phase.copies)
