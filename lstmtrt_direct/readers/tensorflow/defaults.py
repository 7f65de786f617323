"""Values for the placeholders that are settings and not data, and for a training graph's dropout.

They are tried only once a graph has been refused as it is.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from ...schema.base import NDArray, stored
from .candidates import is_training_graph
from .control_flow import PASS_THROUGH, guard_of
from .declared import shape_of, type_name
from .facts import GraphFacts
from .feeds import keeping_everything
from .graph import TensorRef, TfGraph, TfNode, made_by

_PLACEHOLDERS = ("Placeholder", "PlaceholderV2")
# Which input of each op gives sizes.
_TAKES_SIZES = {"Fill": 0, "Reshape": 1, "Tile": 1, "Range": 1, "Slice": 2, "BroadcastTo": 1}
_SIZE_ARITHMETIC = PASS_THROUGH | {"Pack", "ConcatV2", "Concat", "ExpandDims", "Cast", "Mul", "Add", "AddV2", "Sub"}


@dataclass(frozen=True)
class Defaults:
    switches: dict[TensorRef, NDArray] = field(default_factory=dict)  # keep probabilities and training flags
    dropout: dict[TensorRef, NDArray] = field(default_factory=dict)  # rates that are not placeholders
    turns_off_dropout: bool = False  # those rates, and those of cuDNN layers
    sizes: tuple[TensorRef, ...] = ()  # such as a batch size, which the other inputs' shapes must settle

    def __bool__(self) -> bool:
        return bool(self.switches or self.turns_off_dropout or self.sizes)


def defaults_for(
    graph: TfGraph, needed: Collection[TensorRef], given: Collection[TensorRef], facts: GraphFacts
) -> Defaults:
    """`needed` are all the tensors that the outputs depend on, and `given` those that the user named or fed."""
    nodes = list(dict.fromkeys(graph[each] for each in needed))
    unset = {each for each in needed if graph[each].op in _PLACEHOLDERS and each not in given}
    sizes = tuple(sorted(unset & _giving_sizes(graph, nodes)))
    if facts.dropout:
        return Defaults(sizes=sizes)
    switches = {tensor: value for tensor, value in _training_flags(graph, nodes) if tensor in unset}
    fixed: dict[TensorRef, NDArray] = {}
    for tensor, value in keeping_everything(graph).items():
        source, source_value = _setting_behind(graph, tensor, value)
        if source in unset:
            switches[source] = source_value
        elif tensor in needed and graph[source].op == "Const" and not guard_of(graph, tensor):
            fixed |= {} if {tensor, source} & {*given} else {tensor: value}
    in_cudnn = any(node.op.startswith("CudnnRNN") and node.attr("dropout", 0) for node in nodes)
    if facts.dropout is None and (fixed or in_cudnn) and is_training_graph(graph):
        return Defaults(switches, fixed, True, sizes)
    return Defaults(switches, sizes=sizes)


def _setting_behind(graph: TfGraph, rate: TensorRef, value: NDArray) -> tuple[TensorRef, NDArray]:
    """A keep probability becomes a rate, and a rate a keep probability, as 1 - x."""
    source = made_by(graph, rate, PASS_THROUGH)
    if graph[source].op == "Sub" and graph.behind(graph[source].input(0), PASS_THROUGH).op == "Const":
        return _setting_behind(graph, graph[source].input(1), stored(1.0 - value))
    return source, value


def _training_flags(graph: TfGraph, nodes: Collection[TfNode]) -> Iterator[tuple[TensorRef, NDArray]]:
    """The predicates around dropout or batch statistics, each with the value that takes the other branch."""
    for node in nodes:
        is_fused = node.op.startswith("FusedBatchNorm") and node.attr("is_training", True)
        training = [TensorRef(node.name)] if node.op == "RandomUniform" or is_fused else []
        if node.op == "Merge":  # an unfused layer chooses between the moments and their moving averages
            training = [each for each in node.inputs if "moments/" in graph.behind(each, PASS_THROUGH).name]
        for predicate, side in filter(None, (guard_of(graph, each) for each in training)):
            yield made_by(graph, predicate, PASS_THROUGH | {"Squeeze"}), stored(not side)


def _giving_sizes(graph: TfGraph, nodes: Collection[TfNode]) -> set[TensorRef]:
    sizes = [node.input(_TAKES_SIZES[node.op]) for node in nodes if node.op in _TAKES_SIZES]
    sources = graph.upstream(sizes, lambda node: node.inputs if node.op in _SIZE_ARITHMETIC else ())
    whole = (each for each in sources if type_name(graph, each) in ("int32", "int64"))
    return {each for each in whole if shape_of(graph, each) in (None, (), (1,))}
