"""Binds what the functions of a TensorFlow 2 SavedModel capture: its variables, and its tables of integers."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from ..declared import entries_of
from ..graph import TensorRef, TfGraph, TfNode

_INT32 = np.iinfo("int32")


def use_saved_variables(graph_def: Any, restore_op: str) -> None:
    """tf.saved_model.save stores a copy of each variable of Keras 3, while the calls are given the original."""
    inputs = {node.name: list(node.input) for node in graph_def.node}
    restored = set(inputs.get(TensorRef.parse(restore_op).node, ()))
    copies = {
        original: copy
        for copy in restored
        for original in inputs.get(f"{copy}/Initializer/ReadVariableOp", [])[:1]
        if original not in restored
    }
    for node in graph_def.node:
        if node.op == "StatefulPartitionedCall":
            node.input[:] = [copies.get(name, name) for name in node.input]


def with_integer_tables(graph: TfGraph) -> TfGraph:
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
    return graph.with_nodes(
        replace(node, op="IntegerTableFind", inputs=(node.input(1), *tables[table], node.input(2)))
        for node in graph.nodes.values()
        if node.op == "LookupTableFindV2" and (table := graph.behind(node.input(0)).name) in tables
    )


def _holds_int32(node: TfNode) -> bool:
    entries = entries_of(node.attr("value")) if node.op == "Const" else np.zeros(0)
    return entries.dtype.kind == "i" and entries.size > 0 and _INT32.min < entries.min() <= entries.max() <= _INT32.max
