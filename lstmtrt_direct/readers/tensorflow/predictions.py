"""What a graph predicts: the result of its last layer, and what it makes of that for other ends than a loss."""

from .candidates import forward_pass, is_training_graph, last_tensors, nodes_in_loops
from .control_flow import guard_of
from .declared import shape_of, type_name
from .graph import (
    IDENTITIES,
    SOURCES,
    VARIABLE_OPS,
    TensorRef,
    TfGraph,
    TfNode,
    entry_inputs,
    is_gradient,
    made_by,
    reads_entries,
)

_WEIGHING = ("MatMul", "BatchMatMul", "Conv", "Depthwise", "Einsum", "BlockLSTM", "LSTMBlock", "GRUBlock", "CudnnRNN")
_ACTIVATIONS = ("Softmax", "LogSoftmax", "Sigmoid", "Tanh", "Relu")
_FINISHING = IDENTITIES | {"BiasAdd", "Add", "AddV2", "Reshape", "Transpose", "Squeeze", *_ACTIVATIONS}


def output_candidates(graph: TfGraph) -> list[TensorRef]:
    """With no loose ends of a loss or a metric among them."""
    forward = forward_pass(graph)
    last, predicted = last_tensors(graph, forward), [each for head in predictions(graph, forward) for each in head]
    if not is_training_graph(graph):
        return last
    later = graph.downstream(each.node for each in predicted)
    earlier = {each.node for each in graph.upstream(predicted, entry_inputs)}
    kept = (each for each in last if each in predicted or each.node not in later | earlier)
    return list(dict.fromkeys([*kept, *predicted]))


def predictions(graph: TfGraph, forward: set[str]) -> list[list[TensorRef]]:
    """For each layer that no other follows, its result and then those made from it."""
    data = graph.downstream((node.name for node in graph.nodes.values() if node.op in SOURCES), reads_entries)
    layers = [
        node
        for node in graph.nodes.values()
        if node.name in forward and node.op.startswith(_WEIGHING) and any(each.node not in data for each in node.inputs)
    ]
    in_loops = nodes_in_loops(graph)
    of_steps = {weight for node in layers if node.name in in_loops for weight in _weights(graph, node, data)}
    # Keras runs a cell once before its loop, only to learn the shapes.
    layers = [node for node in layers if node.name in in_loops or not _weights(graph, node, data) & of_steps]
    followed = {each.node for each in graph.upstream((x for node in layers for x in node.inputs), entry_inputs)}
    followed |= in_loops
    heads = [_finished(graph, node, forward, data) for node in layers if node.name not in followed]
    last = last_tensors(graph, forward)
    found = [[head, *_made_from(graph, head, last)] for head in heads if not guard_of(graph, head)]
    renamed = {graph[each].input(0) for tensors in found for each in tensors if graph[each].op == "Identity"}
    return [[each for each in dict.fromkeys(tensors) if each not in renamed] for tensors in found]


def best_copy(graph: TfGraph, predicted: list[list[TensorRef]]) -> list[TensorRef] | None:
    """Where one model is built several times on inputs of its own: a copy with no dropout, and then the most steps."""
    parts = [{graph[each] for each in graph.upstream(tensors, entry_inputs)} for tensors in predicted]
    weights = {frozenset(node for node in part if node.op in VARIABLE_OPS) for part in parts}
    sources = [node for part in parts for node in part if node.op in SOURCES]
    if len(weights) != 1 or len(sources) != len(set(sources)):
        return None
    ranks = [(all(node.op != "RandomUniform" for node in part), len(part)) for part in parts]
    return predicted[ranks.index(max(ranks))]


def _weights(graph: TfGraph, layer: TfNode, data: set[str]) -> set[str]:
    sources = graph.upstream((each for each in layer.inputs if each.node not in data), entry_inputs)
    return {each.node for each in sources if graph[each].op in VARIABLE_OPS}


def _finished(graph: TfGraph, node: TfNode, forward: set[str], data: set[str]) -> TensorRef:
    """A layer's product, with its bias, its activation and its shape."""
    while len(readers := _readers(graph, node)) == 1:
        (reader,) = readers
        is_alone = reader.op == "Reshape" or sum(each.node in data for each in reader.inputs) == 1
        is_for_loss = reader.op == "Reshape" and any("CrossEntropy" in each.op for each in _readers(graph, reader))
        if reader.op not in _FINISHING or reader.name not in forward or not is_alone or is_for_loss:
            break
        node = reader
    return TensorRef(node.name)


def _made_from(graph: TfGraph, head: TensorRef, last: list[TensorRef]) -> list[TensorRef]:
    """Choices, probabilities, and whatever else was computed for its own sake."""
    later = graph.downstream([head.node], reads_entries)
    in_loops = graph.downstream(name for name in later if graph[name].op == "Exit")
    found = []
    for tensor in (each for each in last if each.node in later and not guard_of(graph, each)):
        is_read = bool(_readers(graph, graph[tensor]))
        result = made_by(graph, tensor, ("Cast", "Reshape")) if is_read else tensor  # a metric adapts it for itself
        is_choice = (type_name(graph, result) or "").startswith("int")
        is_wanted = is_choice or graph[result].op in _ACTIVATIONS or not (is_read or result.node in in_loops)
        if is_wanted and shape_of(graph, result) != ():
            found.append(result)
    return found


def _readers(graph: TfGraph, node: TfNode) -> list[TfNode]:
    readers = (each for each in graph.consumers[node.name] if reads_entries(each) and not is_gradient(each))
    return [each for each in readers if "Summary" not in each.op]
