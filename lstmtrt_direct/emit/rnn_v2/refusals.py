"""Says why a graph cannot go through RNNv2 layers."""

from collections.abc import Mapping

from ..._errors import Unsupported
from ...schema import Graph, Node, ops
from ...schema.base import TensorType
from ...system.backend import Backend
from ..recurrent.grouping import recurrent_op
from .gates import missing_features


def check_expressible(backend: Backend, graph: Graph, types: Mapping[int, TensorType]) -> None:
    nodes = [node for node in graph.nodes if isinstance(node.op, ops.Recurrent)]
    reasons = [
        f"{node.place}: add_rnn_v2 cannot express {', '.join(obstacles)}"
        for node in nodes
        if (obstacles := _obstacles(node, types))
    ]
    if nodes and not backend.has_rnn_v2:
        reasons.append(f"{backend} has no add_rnn_v2, which was removed in TensorRT 10")
    if reasons:
        raise Unsupported(f'{"; ".join(dict.fromkeys(reasons))}. strategy="loop" can build this model')


def _obstacles(node: Node, types: Mapping[int, TensorType]) -> list[str]:
    op = recurrent_op(node)
    obstacles = missing_features(op.cell)
    if op.padding == "mask":
        obstacles.append("a mask, which may have gaps (it takes only lengths)")
    if open_sizes := [str(size) for size in types[node.inputs[0]].shape if not isinstance(size, int)]:
        obstacles.append(f"dynamic shapes (fix {' and '.join(open_sizes)} with example_inputs or shapes)")
    return obstacles
