"""What a TensorFlow 2 SavedModel can be called with, as nodes of its graph. Nothing in it is loaded or run."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ...._errors import Error, Unsupported
from ..graph import Signature, TensorRef
from .checkpoint import Checkpoint

_DEFAULT_SIGNATURE, _DEFAULT_FUNCTION = "serving_default", "__call__"
Ends = Mapping[str, tuple[str, int]]  # by their keys, the names and types of tensors


def served_signature(meta_graph: Any, folder: Path, name: str | None) -> tuple[Signature, set[str]]:
    """The signature, and the nodes that only give the outputs of others.

    Adds to the graph a node for each output, named by its key, and names the inputs likewise.
    """
    signatures = {key: each for key, each in meta_graph.signature_def.items() if not key.startswith("__")}
    functions = _functions(meta_graph.object_graph_def)
    offered = signatures or functions
    defaults = [key for key in offered if key in (_DEFAULT_SIGNATURE, _DEFAULT_FUNCTION) or len(offered) == 1]
    chosen = name or next(iter(defaults), None)
    inputs: Ends
    outputs: Ends
    if chosen in signatures:
        inputs, outputs = (
            {key: (side[key].name, side[key].dtype) for key in sorted(side, key=_in_counting_order)}
            for side in (signatures[chosen].inputs, signatures[chosen].outputs)
        )
    elif chosen in functions:
        inputs, outputs = _called(meta_graph, folder, chosen, functions[chosen])
    elif signatures or functions:
        found = f"no signature or function {name!r}" if name else "no default signature"
        raise Error(
            f"the SavedModel has {found}; state signature as one of {', '.join(sorted({*signatures, *functions}))}"
        )
    else:
        raise Error(
            "the SavedModel holds no traced function; save it with signatures=..., or give the live Keras model"
        )
    others = {TensorRef.parse(each.name).node for other in signatures.values() for each in other.outputs.values()}
    served = _named(meta_graph.graph_def, inputs, outputs)
    read = {TensorRef.parse(name.removeprefix("^")).node for node in meta_graph.graph_def.node for name in node.input}
    return served, others - read


def _named(graph_def: Any, inputs: Ends, outputs: Ends) -> Signature:
    taken = {node.name for node in graph_def.node}

    def free(key: str) -> str:
        name = re.sub(r"[:^]", "_", key) or "tensor"
        while name in taken:
            name += "_"
        taken.add(name)
        return name

    renamed = {TensorRef.parse(tensor).node: free(key) for key, (tensor, _) in inputs.items() if tensor}
    if len(renamed) < len(inputs) or not all(tensor for tensor, _ in outputs.values()):
        raise Unsupported("its signature has a sparse or ragged tensor; export one with dense tensors")
    results = {}
    for key, (tensor, dtype) in outputs.items():
        results[key] = TensorRef(free(key))
        graph_def.node.add(name=results[key].node, op="Identity", input=[tensor]).attr["T"].type = dtype
    for node in graph_def.node:
        node.name = renamed.get(node.name, node.name)
        node.input[:] = [renamed.get(each.removesuffix(":0"), each) for each in node.input]
    return Signature({key: TensorRef(name) for key, name in zip(inputs, renamed.values())}, results)


def _in_counting_order(key: str) -> list[Any]:
    """So that output_2 comes before output_10."""
    return [(len(part), part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", key))]


def _functions(objects: Any) -> dict[str, list[str]]:
    """The root's tf.functions, each with the names of its traces."""
    children = {child.local_name: objects.nodes[child.node_id] for root in objects.nodes[:1] for child in root.children}
    traces = {name: list(node.function.concrete_functions) for name, node in children.items()}
    return {name: found for name, found in traces.items() if found and (name == _DEFAULT_FUNCTION or name[0] != "_")}


def _called(meta_graph: Any, folder: Path, name: str, traces: list[str]) -> tuple[Ends, Ends]:
    """Adds the call of a function that no signature serves."""
    objects, graph_def = meta_graph.object_graph_def, meta_graph.graph_def
    if len(traces) != 1:
        raise Unsupported(
            f"{name} was traced for {len(traces)} kinds of input; save the one you want with signatures=..."
        )
    trace, function = objects.concrete_functions[traces[0]], _definition(graph_def, traces[0])
    inputs: dict[str, tuple[str, int]] = {}
    for key, spec in _specs(trace.canonicalized_input_signature, "input"):
        node = graph_def.node.add(name=f"{name}/input_{len(inputs)}", op="Placeholder")
        node.attr["dtype"].type = spec.dtype
        node.attr["shape"].shape.CopyFrom(spec.shape)
        inputs[_unused(spec.name or key, inputs)] = node.name, spec.dtype
    with ExitStack() as cleanup:
        has_variables = any(objects.nodes[each].HasField("variable") for each in trace.bound_inputs)
        saved = Checkpoint(folder / "variables" / "variables", cleanup).objects() if has_variables else []
    bound = [_captured(graph_def, objects.nodes[each], saved[each : each + 1], each) for each in trace.bound_inputs]
    call = graph_def.node.add(name=f"{name}/call", op="StatefulPartitionedCall")
    call.input.extend([*(tensor for tensor, _ in inputs.values()), *bound])
    call.attr["f"].func.name = function.signature.name
    outputs: dict[str, tuple[str, int]] = {}
    for port, (key, spec) in enumerate(_specs(trace.output_signature, "output")):
        outputs[_unused(key, outputs)] = f"{call.name}:{port}", spec.dtype
    return inputs, outputs


def _definition(graph_def: Any, name: str) -> Any:
    return {function.signature.name: function for function in graph_def.library.function}[name]


def _captured(graph_def: Any, captured: Any, saved: Any, number: int) -> str:
    """A variable goes by its key in the checkpoint."""
    if captured.HasField("constant"):
        return str(captured.constant.operation)
    if not captured.HasField("variable"):
        return str(graph_def.node.add(name=f"resource_{number}", op="HashTableV2").name)
    key = str(saved[0].attributes[0].checkpoint_key)
    if all(node.name != key for node in graph_def.node):
        node = graph_def.node.add(name=key, op="VarHandleOp")
        node.attr["dtype"].type = captured.variable.dtype
        node.attr["shape"].shape.CopyFrom(captured.variable.shape)
    return key


def _specs(structure: Any, key: str) -> Iterator[tuple[str, Any]]:
    """The tensors of a nest, in the order in which TensorFlow flattens it, each with the key that it is under."""
    kind = structure.WhichOneof("kind")
    if kind == "tensor_spec_value":
        yield key, structure.tensor_spec_value
    elif kind in ("list_value", "tuple_value"):
        for part in getattr(structure, kind).values:
            yield from _specs(part, key)
    elif kind == "dict_value":
        for own in sorted(structure.dict_value.fields):
            yield from _specs(structure.dict_value.fields[own], own)
    elif kind == "named_tuple_value":
        for pair in structure.named_tuple_value.values:
            yield from _specs(pair.value, pair.key)
    elif kind == "type_spec_value":
        raise Unsupported("its function takes or gives a sparse or ragged tensor; export one with dense tensors")


def _unused(key: str, taken: Mapping[str, object]) -> str:
    return f"{key}_{len(taken)}" if key in taken else key
