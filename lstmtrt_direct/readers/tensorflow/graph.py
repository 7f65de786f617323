"""A TensorFlow graph as plain Python objects, and walks over it."""

import copy
import difflib
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..._errors import Error
from ..._limits import MAX_NODES, check_limit

IDENTITIES = frozenset({"Identity", "StopGradient", "PreventGradient", "Snapshot", "CheckNumerics"})
SHAPE_OPS = frozenset({"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"})  # they read no entries
# The ops through which data enters a graph. What is behind an iterator or a queue is never looked at.
PIPELINE_OPS = frozenset({
    "IteratorGetNext", "IteratorGetNextSync", "MultiDeviceIteratorGetNextFromShard", "DatasetToSingleElement",
    "QueueDequeue", "QueueDequeueV2", "QueueDequeueMany", "QueueDequeueManyV2", "QueueDequeueUpTo",
    "QueueDequeueUpToV2", "Unstage",
})  # fmt: skip
SOURCES = PIPELINE_OPS | {"Placeholder", "PlaceholderV2"}
VARIABLE_OPS = ("VariableV2", "Variable", "VarHandleOp")
LAYER_OPS = re.compile(r"(Batch)?MatMul.*|Conv\dD|Depthwise.*|.*BlockCell|BlockLSTM.*|CudnnRNN(V\d)?|Exit")
_REQUIRED = object()


class TensorRef(NamedTuple):
    node: str
    port: int = 0

    @classmethod
    def parse(cls, name: str) -> "TensorRef":
        node, colon, port = name.rpartition(":")
        return cls(node, int(port)) if colon and port.isdecimal() and len(port) < 10 else cls(name)

    def __str__(self) -> str:
        return f"{self.node}:{self.port}"


@dataclass(frozen=True)
class Signature:
    inputs: Mapping[str, TensorRef]
    outputs: Mapping[str, TensorRef]


@dataclass(frozen=True, eq=False)
class TfNode:
    name: str
    op: str
    inputs: tuple[TensorRef, ...]
    controls: tuple[str, ...]
    position: int
    attributes: Any

    def attr(self, name: str, default: Any = _REQUIRED) -> Any:
        """An attribute as a Python value, or as its message if it is a tensor or a shape. Files may omit defaults."""
        value = self.attributes.get(name)
        field = None if value is None else value.WhichOneof("value")
        if field is None:
            if default is _REQUIRED:
                raise Error(f"the {self.op} op {self.name!r} lacks its attribute {name}; the file is damaged")
            return default
        if field == "list":
            return next((list(entries) for _, entries in value.list.ListFields()), [])
        return value.s.decode(errors="replace") if field == "s" else getattr(value, field)

    def input(self, index: int) -> TensorRef:
        if index >= len(self.inputs):
            raise Error(f"the {self.op} op {self.name!r} lacks its input {index}; the file is damaged")
        return self.inputs[index]


class TfGraph:
    def __init__(
        self,
        protos: Sequence[Any],
        form: str,
        signature: Signature | None = None,
        restore_op: str = "",
        definition: Any = None,
    ) -> None:
        check_limit("the number of nodes", len(protos), MAX_NODES)
        self.form, self.signature, self.restore_op = form, signature, restore_op
        self.definition = definition  # the GraphDef, with its functions as they were
        self.major_version = 1  # of TensorFlow, as far as the file shows
        self.folder: Path | None = None  # of its file, near which its vocabularies are looked for
        self.nodes: dict[str, TfNode] = {}
        for position, proto in enumerate(protos):
            names = list(proto.input)
            inputs = tuple(TensorRef.parse(name) for name in names if not name.startswith("^"))
            controls = tuple(name[1:] for name in names if name.startswith("^"))
            op = proto.op.removeprefix("Ref")  # RefSwitch and its like pass on reference variables
            node = TfNode(proto.name, op, inputs, controls, position, proto.attr)
            if not node.name or not op or self.nodes.setdefault(node.name, node) is not node:
                raise Error(f"node {position} ({node.name!r}) has no op, or no name of its own; the file is damaged")
        if not self.nodes:
            raise Error("the graph has no nodes; the file is damaged")
        self.consumers = _consumers(self.nodes.values())

    def with_nodes(self, nodes: Iterable[TfNode]) -> "TfGraph":
        """A copy in which these nodes are added, or take the place of those of the same names."""
        graph = copy.copy(self)
        graph.nodes = self.nodes | {node.name: node for node in nodes}
        graph.consumers = _consumers(graph.nodes.values())
        return graph

    def __getitem__(self, key: TensorRef | str) -> TfNode:
        name = key.node if isinstance(key, TensorRef) else key
        if name not in self.nodes:
            raise Error(f"the graph refers to a node {name!r} that it does not hold; the file is damaged")
        return self.nodes[name]

    def tensor(self, name: str, keys: Mapping[str, TensorRef] | None = None) -> TensorRef:
        """The tensor that a user names: "x:0", "x", or one of a signature's `keys`."""
        tensor = (keys or {}).get(name) or TensorRef.parse(str(name))
        if tensor.node not in self.nodes:
            close = difflib.get_close_matches(tensor.node, list(self.nodes)[:20_000], n=3)
            hint = f"did you mean {' or '.join(repr(f'{each}:0') for each in close)}? " if close else ""
            raise Error(f"the graph has no tensor {name!r}; {hint}`lstmtrt inspect` lists its inputs and outputs")
        return tensor

    def behind(self, tensor: TensorRef, ops: Iterable[str] = IDENTITIES) -> TfNode:
        """The node that makes a tensor, looking back through `ops` along their first inputs."""
        for _ in self.nodes:
            node = self[tensor]
            if node.op not in ops:
                return node
            tensor = node.input(0)
        raise Error(f"the graph has a cycle at {tensor.node!r}; the file is damaged")

    def upstream(
        self,
        tensors: Iterable[TensorRef],
        follow: Callable[[TfNode], Iterable[TensorRef]],
        cuts: Iterable[TensorRef] = (),
    ) -> list[TensorRef]:
        """The tensors, and all that they are made from up to the cuts, nearest first."""
        found = list(dict.fromkeys(tensors))
        seen, stops = set(found), set(cuts)
        for tensor in found:  # it grows meanwhile
            if tensor not in stops:
                new = [each for each in dict.fromkeys(follow(self[tensor])) if each not in seen]
                seen.update(new)
                found += new
        return found

    def in_order(self) -> list[TfNode]:
        """Each node after its inputs, but for the edges that close loops. A file's own order is not quite that."""
        done: dict[str, TfNode] = {}
        begun: set[str] = set()
        for first in self.nodes.values():
            path = [first]
            while path:
                begun.add((node := path[-1]).name)
                earlier = (self[each] for each in node.inputs if each.node not in begun)
                if waiting := next((each for each in earlier if each.op != "NextIteration"), None):
                    path.append(waiting)
                else:
                    done.setdefault(node.name, path.pop())
        return list(done.values())

    def downstream(self, names: Iterable[str], passes: Callable[[TfNode], bool] = lambda node: True) -> set[str]:
        """The nodes, and all that read them by way of nodes that pass."""
        found = set(names)
        pending = list(found)
        while pending:
            new = [node.name for node in self.consumers[pending.pop()] if node.name not in found and passes(node)]
            found.update(new)
            pending += new
        return found


def _consumers(nodes: Iterable[TfNode]) -> dict[str, list[TfNode]]:
    found = defaultdict(list)
    for node in nodes:
        for producer in dict.fromkeys(tensor.node for tensor in node.inputs):
            found[producer].append(node)
    return found


def all_inputs(node: TfNode) -> tuple[TensorRef, ...]:
    return () if node.op in SOURCES else node.inputs


def entry_inputs(node: TfNode) -> tuple[TensorRef, ...]:
    """The inputs whose entries, not just their shape, reach the node's outputs."""
    return all_inputs(node) if reads_entries(node) else ()


def made_by(graph: TfGraph, tensor: TensorRef, ops: Collection[str] = IDENTITIES) -> TensorRef:
    """As `TfGraph.behind`, with the port."""
    return graph.upstream([tensor], lambda node: node.inputs[:1] if node.op in ops else ())[-1]


def is_gradient(node: TfNode) -> bool:
    """tf.gradients makes ordinary ops, which only its name scope tells apart."""
    return any(part.split("_")[0] == "gradients" or part.endswith("_grad") for part in node.name.split("/")[:-1])


def reads_entries(node: TfNode) -> bool:
    return node.op not in SHAPE_OPS and not node.op.startswith("TensorArraySize")
