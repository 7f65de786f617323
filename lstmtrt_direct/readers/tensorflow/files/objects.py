"""Binds what the functions of a TensorFlow 2 SavedModel capture: its variables, and its tables of integers."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from ..declared import entries_of
from ..graph import TensorRef, TfGraph, TfNode

_INT32 = np.iinfo("int32")


def with_captures_bound(graph: TfGraph) -> TfGraph:
    changed = [*_aliased_variables(graph), *_integer_lookups(graph)]
    return graph.with_nodes(changed) if changed else graph


def _aliased_variables(graph: TfGraph) -> list[TfNode]:
    """tf.saved_model.save stores a copy of each variable of Keras 3, while the functions use the original."""
    assignments = [node for node in graph.nodes.values() if node.op == "AssignVariableOp"]
    restored = {node.input(0) for node in assignments if graph.behind(node.input(1)).op == "RestoreV2"}
    originals = {}
    for node in assignments:
        copy, read = node.input(0), graph[node.input(1)]
        if (
            copy in restored
            and read.name == f"{copy.node}/Initializer/ReadVariableOp"
            and read.input(0) not in restored
        ):
            originals[read.input(0)] = copy
    return [
        replace(node, inputs=tuple(originals.get(tensor, tensor) for tensor in node.inputs))
        for node in graph.nodes.values()
        if not originals.keys().isdisjoint(node.inputs)
    ]


def _integer_lookups(graph: TfGraph) -> list[TfNode]:
    """A lookup in a table that is filled once, from constants, takes those as its inputs."""
    contents: dict[str, list[tuple[TensorRef, ...]]] = defaultdict(list)
    for node in graph.nodes.values():
        if node.op == "LookupTableImportV2":
            contents[graph.behind(node.input(0)).name].append((node.input(1), node.input(2)))
    tables = {
        name: filled[0]
        for name, filled in contents.items()
        if graph[name].op == "HashTableV2" and len(filled) == 1
        if all(_holds_int32(graph.behind(each)) for each in filled[0])
    }
    return [
        replace(node, op="IntegerTableFind", inputs=(node.input(1), *tables[table], node.input(2)))
        for node in graph.nodes.values()
        if node.op == "LookupTableFindV2" and (table := graph.behind(node.input(0)).name) in tables
    ]


def _holds_int32(node: TfNode) -> bool:
    entries = entries_of(node.attr("value")) if node.op == "Const" else np.zeros(0)
    return entries.dtype.kind == "i" and entries.size > 0 and _INT32.min < entries.min() <= entries.max() <= _INT32.max
