"""Emits a graph, in an order that lets as many Recurrent nodes as possible share a loop."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence

from ..passes.simplify import simplified
from ..schema import Graph, Node, Value, ops
from . import ops as _plain_emitters  # noqa: F401
from .decode import emit_decode
from .network import Network
from .recurrent.grouping import Stack, loop_groups
from .recurrent.step import emit_step
from .recurrent.wavefront import emit_stacks


def emit_graph(net: Network, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
    """Add the graph's layers to the network, inside a loop too, and give its outputs."""
    graph = simplified(graph)
    return _Schedule(net, graph).run(inputs)


class _Schedule:
    def __init__(self, net: Network, graph: Graph) -> None:
        self.net, self.graph = net, graph
        self.types = graph.infer(net.sizes)
        net.sizes.place = ""
        self.values: dict[int, Value] = {}
        self.readers: dict[int, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            for value in set(node.inputs):
                self.readers[value].append(node)
        self.missing = {node.outputs: len(set(node.inputs)) for node in graph.nodes}
        self.ready = deque(node for node in graph.nodes if not node.inputs)

    def run(self, inputs: Sequence[Value]) -> list[Value]:
        self._record(dict(zip((port.value for port in self.graph.inputs), inputs, strict=True)))
        while self.ready:
            waiting = []
            while self.ready:
                node = self.ready.popleft()
                if isinstance(node.op, ops.Recurrent) and self.net.options.strategy == "loop":
                    waiting.append(node)
                else:
                    with self.net.at(node.place):
                        results = _emit_node(self.net, node, [self.values[value] for value in node.inputs])
                    self._record(dict(zip(node.outputs, results, strict=True)))
            for stacks in loop_groups(waiting, self.readers, self.types, self.values.__contains__):
                self._emit_loop(stacks)
        return [self.values[value] for value in self.graph.outputs]

    def _emit_loop(self, stacks: Sequence[Stack]) -> None:
        nodes = [node for stack in stacks for node in stack]
        for node in nodes:
            del self.missing[node.outputs]
        needed = {
            value
            for node in nodes
            for value in node.outputs
            if value in self.graph.outputs or any(reader.outputs in self.missing for reader in self.readers[value])
        }
        with self.net.at(", ".join(dict.fromkeys(node.place for node in nodes))):
            self._record(emit_stacks(self.net, stacks, self.values, needed))

    def _record(self, results: Mapping[int, Value]) -> None:
        self.values.update(results)
        for reader in (reader for value in results for reader in self.readers[value]):
            if reader.outputs in self.missing:
                self.missing[reader.outputs] -= 1
                if not self.missing[reader.outputs]:
                    self.ready.append(reader)


def _emit_node(net: Network, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
    if isinstance(node.op, ops.CellStep):
        return emit_step(net, node.op, inputs)
    if isinstance(node.op, ops.Decode):
        return emit_decode(net, node.op, inputs, emit_graph)
    return net.apply(node.op, *inputs)
