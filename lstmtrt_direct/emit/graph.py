"""Emits a graph, in an order that lets as many Recurrent nodes as possible share a loop or a layer."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Mapping, Sequence

from ..passes.pipeline import before_emitting
from ..schema import Graph, Node, Value, ops
from . import ops as _plain_emitters  # noqa: F401
from .decode import emit_decode
from .network import Network
from .recurrent.grouping import loop_groups
from .recurrent.step import emit_step
from .recurrent.wavefront import emit_stacks
from .reindexing import Hazards, reindexed
from .rnn_v2 import emit_block
from .rnn_v2.blocks import BlockFinder
from .rnn_v2.refusals import check_expressible
from .scan import emit_scan

Group = Sequence[list[Node]]  # the stacks of a loop, or the levels of an RNNv2 layer
GroupEmitter = Callable[[Network, Group, Mapping[int, Value], Collection[int]], Mapping[int, Value]]


def emit_graph(net: Network, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
    """Add the graph's layers to the network, and give its outputs."""
    return _Schedule(net, before_emitting(graph), net.options.strategy).run(inputs)


def _emit_in_loop(net: Network, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
    """A loop cannot hold an RNNv2 layer."""
    return _Schedule(net, before_emitting(graph), "loop", in_loop=True).run(inputs)


class _Schedule:
    def __init__(self, net: Network, graph: Graph, strategy: str, *, in_loop: bool = False) -> None:
        self.net, self.graph, self.strategy, self.in_loop = net, graph, strategy, in_loop
        self.types = graph.infer(net.sizes)
        net.sizes.place = ""
        if strategy == "rnn_v2":
            check_expressible(net.backend, graph, self.types)
        self.hazards = Hazards.of(net, graph, self.types)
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
                if isinstance(node.op, ops.Recurrent):
                    waiting.append(node)
                else:
                    with self.net.at(node.place):
                        results = self._emit(node, [self.values[value] for value in node.inputs])
                    self._record(dict(zip(node.outputs, results, strict=True)))
            self._emit_recurrent(waiting)
        return [self.values[value] for value in self.graph.outputs]

    def _emit(self, node: Node, inputs: Sequence[Value]) -> Sequence[Value]:
        net, before, after = self.net, self.hazards.before, self.hazards.after
        if (result := node.outputs[0]) in before:
            inputs = [reindexed(net, inputs[0], [before[result]]), *inputs[1:]]
        results = _emit_node(net, node, inputs, self.in_loop)
        return [reindexed(net, results[0], [after[result]])] if result in after else results

    def _emit_recurrent(self, nodes: Sequence[Node]) -> None:
        is_known = self.values.__contains__
        if self.strategy == "rnn_v2":
            for block in BlockFinder(self.readers, self.graph.outputs, is_known).blocks(nodes):
                self._emit_group(emit_block, block)
        else:
            for stacks in loop_groups(nodes, self.readers, self.types, is_known):
                self._emit_group(emit_stacks, stacks)

    def _emit_group(self, emit: GroupEmitter, group: Group) -> None:
        nodes = [node for part in group for node in part]
        for node in nodes:
            del self.missing[node.outputs]
        needed = {
            value
            for node in nodes
            for value in node.outputs
            if value in self.graph.outputs or any(reader.outputs in self.missing for reader in self.readers[value])
        }
        with self.net.at(", ".join(dict.fromkeys(node.place for node in nodes))):
            self._record(emit(self.net, group, self.values, needed))

    def _record(self, results: Mapping[int, Value]) -> None:
        self.values.update(results)
        for reader in (reader for value in results for reader in self.readers[value]):
            if reader.outputs in self.missing:
                self.missing[reader.outputs] -= 1
                if not self.missing[reader.outputs]:
                    self.ready.append(reader)


def _emit_node(net: Network, node: Node, inputs: Sequence[Value], in_loop: bool) -> Sequence[Value]:
    if isinstance(node.op, ops.CellStep):
        return emit_step(net, node.op, inputs)
    if isinstance(node.op, ops.Decode):
        return emit_decode(net, node.op, inputs, _emit_in_loop)
    if isinstance(node.op, ops.Scan):
        return emit_scan(net, node.op, inputs, _emit_in_loop, is_nested=in_loop)
    return net.apply(node.op, *inputs)
