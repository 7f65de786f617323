"""The tensors that look like a graph's inputs and outputs, with training and saving left out."""

import re
from collections.abc import Collection, Iterable

from .declared import shape_of
from .graph import (
    LAYER_OPS,
    SHAPE_OPS,
    SOURCES,
    TensorRef,
    TfGraph,
    TfNode,
    all_inputs,
    entry_inputs,
    is_gradient,
    reads_entries,
)
from .text.ends import behind_front_end, is_numeric, is_translated

_TRAINING_OP = re.compile(
    r"(Resource)?(Sparse)?Apply.*|(Resource)?Scatter(Add|Sub|Update)|Assign.*|.*Summary.*|.*CrossEntropy.*|L2Loss|"
    r".*CandidateSampler|CTCLoss|InTopK.*|Save.*|Restore.*|Stack(Push|Pop).*|Assert|NoOp|.*Grad(V\d)?|.*Backprop(Filter)?"
)
_SIDE_EFFECTS = ("TensorArray", "Switch", "Enter", "LoopCond")
_FUNCTION_RESULT = re.compile(r".*/(exit/_|result_)\d+")  # as TensorFlow 2 lowers it, or as we write it out


def is_training_graph(graph: TfGraph) -> bool:
    return any(is_gradient(node) or "CrossEntropy" in node.op or node.op == "CTCLoss" for node in graph.nodes.values())


def sources_among(graph: TfGraph, tensors: Iterable[TensorRef]) -> list[TensorRef]:
    """In the order in which the graph declares them."""
    return sorted(
        (each for each in tensors if graph[each].op in SOURCES), key=lambda each: (graph[each].position, each)
    )


def forward_pass(graph: TfGraph) -> set[str]:
    """The nodes that depend on a layer, and on no labels."""
    training = graph.downstream(
        node.name for node in graph.nodes.values() if _TRAINING_OP.fullmatch(node.op) or is_gradient(node)
    )
    layers = [
        TensorRef(node.name)
        for node in graph.nodes.values()
        if LAYER_OPS.fullmatch(node.op) and node.name not in training
    ]
    features = set(graph.upstream(layers, entry_inputs))
    if is_training_graph(graph):
        names = {each.node for each in features}
        labels = (node.name for node in graph.nodes.values() if _reads_labels(graph, node, features))
        training |= graph.downstream(
            set(labels) - names, lambda node: node.op not in SHAPE_OPS and node.name not in names
        )
    data = [node.name for node in graph.nodes.values() if node.op in SOURCES]
    from_data = graph.downstream(data, reads_entries)
    return graph.downstream([each.node for each in layers if each.node in from_data] or data, reads_entries) - training


def _reads_labels(graph: TfGraph, node: TfNode, features: Collection[TensorRef]) -> bool:
    """An iterator gives labels and features from one op."""
    return any(graph[each].op in SOURCES and each not in features for each in entry_inputs(node))


def nodes_in_loops(graph: TfGraph) -> set[str]:
    enters = (node.name for node in graph.nodes.values() if node.op == "Enter")
    return graph.downstream(enters, lambda node: node.op != "Exit")


def last_tensors(graph: TfGraph, forward: set[str]) -> list[TensorRef]:
    """Those of the forward pass that nothing else in it reads."""
    outside = forward - nodes_in_loops(graph)
    last = [
        node
        for node in graph.nodes.values()
        if node.name in outside and not node.op.startswith(_SIDE_EFFECTS)
        if not any(each.name in forward for each in graph.consumers[node.name])
    ]
    found = dict.fromkeys(_unflattened(graph, node) for node in _without_loose_ends(graph, last))
    renamed = {graph[each].input(0) for each in found if graph[each].op == "Identity"}
    return [each for each in found if each not in renamed]


def _unflattened(graph: TfGraph, node: TfNode) -> TensorRef:
    """A loss reshapes the logits for itself."""
    is_for_loss = node.op == "Reshape" and any("CrossEntropy" in each.op for each in graph.consumers[node.name])
    return node.input(0) if is_for_loss else TensorRef(node.name)


def _without_loose_ends(graph: TfGraph, nodes: list[TfNode]) -> list[TfNode]:
    """Every loop leaves its counters, and often its final state, unread. TensorFlow 1 freezes none of these."""
    if graph.form == "frozen graph":  # TensorFlow 2 keeps them, and gives each real output an Identity op
        returned = [node for node in nodes if node.op == "Identity" and re.fullmatch(r"Identity(_\d+)?", node.name)]
        return returned if returned and any(map(_FUNCTION_RESULT.fullmatch, graph.nodes)) else nodes
    deliberate = [node for node in nodes if node.op not in ("Exit", "Merge")]
    return deliberate or [node for node in nodes if shape_of(graph, TensorRef(node.name)) != ()]


def input_candidates(graph: TfGraph, outputs: list[TensorRef]) -> list[TensorRef]:
    """Those that the outputs need, once the front end and other early ops with no translation are cut off."""
    cuts = behind_front_end(graph, graph.upstream(outputs, all_inputs), (), (), any_op=True)
    sources = sources_among(graph, graph.upstream(outputs, all_inputs, cuts))
    found = {*cuts, *(each for each in sources if is_numeric(graph, each))}
    return sorted(found, key=lambda each: (graph[each].position, each))


def untranslatable(graph: TfGraph, tensors: list[TensorRef]) -> list[TfNode]:
    nodes = {graph[each] for each in tensors}
    return sorted((node for node in nodes if not is_translated(node.op)), key=lambda node: node.position)
