"""Turns a training graph's batch normalisation into that of inference, which uses the moving averages."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from .control_flow import guard_of
from .graph import TensorRef, TfGraph, TfNode, made_by

_RESHAPING = ("Identity", "Cast", "Reshape")


class Average(NamedTuple):
    """As in `average -= (average - statistic) * rate`."""

    update: TfNode
    difference: TfNode
    statistic: TensorRef


def moving_averages(graph: TfGraph) -> list[Average]:
    """Of the layers that always train. A flag that chooses between the two modes needs no rewriting."""
    return [each for each in _averages(graph) if _is_of_a_batch(graph, each.statistic)]


def with_moving_averages(graph: TfGraph, averages: list[Average]) -> TfGraph:
    """The GraphDef is rewritten too, so that TensorFlow can run the result."""
    definition = copy.deepcopy(graph.definition)
    protos = {node.name: node for node in definition.node}
    edited = set()
    for update, difference, statistic in averages:
        average, layer = str(difference.input(0)), protos[statistic.node]
        _make_identity(protos[update.name], average, difference)
        if layer.op.startswith("FusedBatchNorm"):
            layer.attr["is_training"].b = False
            layer.input[2 + statistic.port] = average
        else:
            _make_identity(layer, average, difference)
        edited |= {update.name, layer.name}
    result = graph.with_nodes(_reread(graph[name], protos[name]) for name in edited)
    result.definition = definition
    return result


def _averages(graph: TfGraph) -> Iterator[Average]:
    stored = {node.name for node in graph.definition.node}  # the others come from functions
    for update in graph.nodes.values():
        if update.op in ("AssignSub", "AssignSubVariableOp") and update.name in stored:
            scaled = graph[update.input(1)]
            for difference in (graph[each] for each in scaled.inputs if scaled.op == "Mul"):
                if difference.op == "Sub" and _variable(graph, difference.input(0)) == _variable(
                    graph, update.input(0)
                ):
                    yield Average(update, difference, made_by(graph, difference.input(1), _RESHAPING))


def _variable(graph: TfGraph, tensor: TensorRef) -> TfNode:
    return graph.behind(tensor, ("Identity", "ReadVariableOp"))


def _is_of_a_batch(graph: TfGraph, statistic: TensorRef) -> bool:
    node = graph[statistic]
    is_fused = node.op.startswith("FusedBatchNorm") and statistic.port in (1, 2) and node.attr("is_training", True)
    is_moment = node.op == "Squeeze" and graph[node.input(0)].op == "Mean"
    return (is_fused or is_moment) and not guard_of(graph, statistic)


def _make_identity(proto: Any, source: str, like: TfNode) -> None:
    proto.op = "Identity"
    proto.input[:] = [source]
    proto.attr.clear()
    proto.attr["T"].type = like.attr("T")


def _reread(node: TfNode, proto: Any) -> TfNode:
    inputs = tuple(TensorRef.parse(name) for name in proto.input if not name.startswith("^"))
    return replace(node, op=proto.op, inputs=inputs, controls=(), attributes=proto.attr)
