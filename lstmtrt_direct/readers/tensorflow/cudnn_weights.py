"""A cuDNN layer keeps its weights in one opaque variable, but saves them as those of ordinary cells."""

from dataclasses import replace

from .declared import entries_of
from .graph import VARIABLE_OPS, TensorRef, TfGraph, TfNode, made_by
from .variables import Variables


def with_cudnn_weights(graph: TfGraph, variables: Variables) -> TfGraph:
    """Each opaque variable becomes what the graph's saver would restore it to, in terms of the saved variables."""
    changed: dict[str, TfNode] = {}
    packers = (node for node in graph.nodes.values() if node.op.startswith("CudnnRNNCanonicalToParams"))
    for packer in packers:
        variable = _assigned_to(graph, packer)
        tensors = graph.upstream([TensorRef(packer.name)], lambda node: () if node.op == "RestoreV2" else node.inputs)
        restored = {each: _saved_variable(graph, each) for each in tensors if graph[each].op == "RestoreV2"}
        if variable is None or not restored or variables.holds(variable):
            continue
        changed[variable.name] = replace(variable, op="Identity", inputs=(TensorRef(packer.name),), attributes={})
        changed |= {node.name: node for node in restored.values() if node.name not in graph.nodes}
        for node in (graph[each] for each in tensors if each not in restored):
            inputs = tuple(TensorRef(restored[each].name) if each in restored else each for each in node.inputs)
            changed[node.name] = replace(node, inputs=inputs)
    return graph.with_nodes(changed.values()) if changed else graph


def _assigned_to(graph: TfGraph, packer: TfNode) -> TfNode | None:
    copies = graph.downstream([packer.name], lambda node: node.op == "Identity")
    assigners = (node for name in copies for node in graph.consumers[name] if node.op.startswith("Assign"))
    return next((graph[node.input(0)] for node in assigners if graph[node.input(0)].op in VARIABLE_OPS), None)


def _saved_variable(graph: TfGraph, restored: TensorRef) -> TfNode:
    keys = entries_of(graph[made_by(graph, graph[restored].input(1))].attr("value")).ravel()
    return TfNode(keys[restored.port].decode(), "VariableV2", (), (), graph[restored].position, {})
