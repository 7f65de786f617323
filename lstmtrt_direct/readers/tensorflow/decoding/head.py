"""Finds the logits of a training graph, whose output projection often comes after the decoder's loop."""

from collections.abc import Collection

from ...._errors import Unsupported
from ..declared import SOURCES
from ..graph import IDENTITIES, TensorRef, TfGraph, entry_inputs, is_gradient, reads_entries

_LAYOUT_OPS = IDENTITIES | {"Reshape", "Transpose"}
# Ops that treat each step of a sequence alone, as dense layers and dropout use them.
STEPWISE_OPS = _LAYOUT_OPS | {
    "MatMul", "BatchMatMul", "BatchMatMulV2", "BiasAdd", "Add", "AddV2", "Mul", "RealDiv", "Tanh", "Relu", "Sigmoid",
    "Elu", "Cast", "Switch", "Merge",
}  # fmt: skip
_SCORING_OPS = (
    "SparseSoftmaxCrossEntropyWithLogits",
    "SoftmaxCrossEntropyWithLogits",
    "Softmax",
    "LogSoftmax",
    "ArgMax",
)


def logits_after(graph: TfGraph, stacked: TensorRef, fed: Collection[TensorRef]) -> tuple[TensorRef, bool]:
    """The logits, and whether something treats them as such."""
    data = [
        node.name for node in graph.nodes.values() if node.op in (*SOURCES, "Exit") and TensorRef(node.name) not in fed
    ]
    from_data = graph.downstream(data, reads_entries)
    head = {stacked.node}
    for node in graph.nodes.values():  # TensorFlow writes a node after its inputs
        sources = {tensor.node for tensor in entry_inputs(node)}
        if node.op in STEPWISE_OPS and sources & head and sources & from_data <= head and not is_gradient(node):
            head.add(node.name)

    def ends(is_end: list[str]) -> set[TensorRef]:
        return {TensorRef(graph.behind(TensorRef(name), _LAYOUT_OPS).name) for name in is_end}

    scored = ends([name for name in head if any(node.op in _SCORING_OPS for node in graph.consumers[name])])
    last = ends([name for name in head if not any(node.name in head for node in graph.consumers[name])])
    found = scored or (last - {stacked} or last)
    if len(found) != 1:
        raise Unsupported(f"the decoder's logits could be any of {', '.join(sorted(map(str, found)))}")
    return found.pop(), bool(scored)
