"""Tidies the loops of a graph that TensorFlow 2 has frozen, which carry even what they only read as variables."""

import re
from dataclasses import replace

from ..graph import IDENTITIES, TfGraph, TfNode

_LOWERED_MERGE = re.compile(r".*/merge/_\d+")


def without_invariants(graph: TfGraph) -> TfGraph:
    """A variable that each step hands on as it is becomes a plain input of its loop, as in TensorFlow 1."""
    changed: list[TfNode] = []
    for merge in graph.nodes.values():
        if merge.op != "Merge" or not _LOWERED_MERGE.fullmatch(merge.name):
            continue
        ends = {graph[tensor].op: tensor for tensor in merge.inputs}
        if ends.keys() != {"Enter", "NextIteration"}:
            continue
        switch, enter = graph.behind(graph[ends["NextIteration"]].input(0), IDENTITIES), ends["Enter"]
        if switch.op != "Switch" or switch.input(0).node != merge.name:
            continue
        changed += [
            replace(merge, op="Identity", inputs=(enter,)),
            replace(switch, op="IdentityN", inputs=(enter, enter)),
        ]
        exits = (node for node in graph.consumers[switch.name] if node.op == "Exit")
        changed += [replace(node, op="Identity", inputs=graph[enter].inputs[:1]) for node in exits]
    return graph.with_nodes(changed) if changed else graph
