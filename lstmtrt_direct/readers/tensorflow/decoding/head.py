"""Finds the logits of a training graph, whose output projection often comes after the decoder."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from ...._errors import Unsupported
from ..control_flow import PASS_THROUGH
from ..graph import IDENTITIES, SOURCES, TensorRef, TfGraph, entry_inputs, is_gradient, reads_entries
from .layout import LOOKUPS

LAYOUT_OPS = IDENTITIES | {"Reshape", "Transpose"}
# Ops that treat each step of a sequence alone, as dense layers and dropout use them.
STEPWISE_OPS = LAYOUT_OPS | {
    "MatMul", "BatchMatMul", "BatchMatMulV2", "BiasAdd", "Add", "AddV2", "Mul", "RealDiv", "Tanh", "Relu", "Sigmoid",
    "Elu", "Cast", "Switch", "Merge",
}  # fmt: skip
SCORING_OPS = (
    "SparseSoftmaxCrossEntropyWithLogits",
    "SoftmaxCrossEntropyWithLogits",
    "Softmax",
    "LogSoftmax",
    "ArgMax",
)


@dataclass(frozen=True)
class Head:
    """The logits are `last` or, behind a sampled softmax, `last @ weights.T + bias`."""

    last: TensorRef
    is_scored: bool  # a softmax reads the logits, so there is no doubt that they are
    projection: tuple[TensorRef, ...] = ()


def head_after(graph: TfGraph, stacked: TensorRef, fed: Collection[TensorRef]) -> Head:
    data = [
        node.name for node in graph.nodes.values() if node.op in (*SOURCES, "Exit") and TensorRef(node.name) not in fed
    ]
    from_data = graph.downstream(data, reads_entries)
    head = {stacked.node}
    for node in graph.in_order():
        sources = {tensor.node for tensor in entry_inputs(node)}
        if node.op in STEPWISE_OPS and sources & head and sources & from_data <= head and not is_gradient(node):
            head.add(node.name)

    def ends(is_end: list[str]) -> set[TensorRef]:
        return {TensorRef(graph.behind(TensorRef(name), LAYOUT_OPS).name) for name in is_end}

    scored = ends([name for name in head if any(node.op in SCORING_OPS for node in graph.consumers[name])])
    if not scored and (sampled := sampled_head(graph, sorted(head))):
        return Head(TensorRef(graph.behind(sampled.last, LAYOUT_OPS).name), True, sampled.projection)
    last = ends([name for name in head if not any(node.name in head for node in graph.consumers[name])])
    found = scored or (last - {stacked} or last)
    if len(found) != 1:
        raise Unsupported(f"the decoder's logits could be any of {', '.join(sorted(map(str, found)))}")
    return Head(found.pop(), bool(scored))


def sampled_head(graph: TfGraph, names: Iterable[str]) -> Head | None:
    """A sampled softmax that reads one of the nodes. It gathers some rows of the whole weights and the whole bias."""
    for product in (node for name in names for node in graph.consumers[name]):
        if product.op != "MatMul" or not product.attr("transpose_b", False) or is_gradient(product):
            continue
        rows = graph.behind(product.input(1), PASS_THROUGH | {"Slice", "Cast"})
        if rows.op not in LOOKUPS or not is_sampled(graph, ids := rows.input(1)):
            continue
        others = [node for node in graph.consumers[ids.node] if node.op in LOOKUPS and node is not rows]
        if len(biases := [node for node in others if not is_gradient(node)]) == 1:
            return Head(product.input(0), True, (rows.input(0), biases[0].input(0)))
    return None


def is_sampled(graph: TfGraph, ids: TensorRef) -> bool:
    near = graph.upstream([ids], lambda node: node.inputs if node.op in ("ConcatV2", "Concat", *IDENTITIES) else ())
    return any(graph[each].op.endswith("CandidateSampler") for each in near)
