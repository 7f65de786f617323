"""Finds each variable of a graph in its checkpoint."""

import re
from collections import defaultdict
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import numpy as np

from ..._errors import Error
from ...schema.base import NDArray
from .declared import entries_of, shape_of
from .files.checkpoint import Checkpoint
from .graph import VARIABLE_OPS, TensorRef, TfGraph, TfNode

_OPTIMISER_STATE = re.compile(
    r"(.*/)?(global_step|beta[12]_power(_\d+)?)|.*/(Adam|Adamax|Adagrad|Adadelta|Momentum|RMSProp|Ftrl)(_\d+)?"
)


class Variables:
    def __init__(self, graph: TfGraph, prefix: Path | None, cleanup: ExitStack) -> None:
        self._graph, self._prefix, self._cleanup = graph, prefix, cleanup
        self._checkpoint: Checkpoint | None = None
        self._arrays: dict[str, NDArray] = {}

    @property
    def files(self) -> tuple[Path, ...]:
        return () if self._checkpoint is None else self._checkpoint.files

    def holds(self, node: TfNode) -> bool:
        return self._prefix is not None and self._key_of(node) is not None

    def value_of(self, node: TfNode) -> NDArray:
        checkpoint, key = self._opened(node), self._key_of(node)
        if key is None:
            raise Error(
                f"the checkpoint {checkpoint.name} does not hold the variable {node.name!r}. Use the checkpoint that "
                f"was saved with this graph or, if the variable is state, list '{node.name}:0' among the inputs"
            )
        if key not in self._arrays:
            self._arrays[key] = checkpoint[key]
        array = np.asarray(self._arrays[key][_part(self._saved_as.get(node.name, {}).get(key, ""))])
        declared = node.attr("shape", None)
        shape = tuple(axis.size for axis in declared.dim) if declared else ()
        if shape and -1 not in shape and shape != array.shape:
            raise Error(f"the variable {key!r} has shape {array.shape} in the checkpoint, but {shape} in the graph")
        return array

    def unused(self) -> list[str]:
        """Sentences on what the checkpoint holds that was not asked for."""
        left = [name for name in self._checkpoint or () if name not in self._arrays]
        weights = [name for name in left if not _OPTIMISER_STATE.fullmatch(name) and not self._is_schedule(name)]
        sentences = [f"variables that no output depends on: {', '.join(weights)}"] if weights else []
        if len(left) > len(weights):
            sentences.append(f"the optimiser's state ({len(left) - len(weights)} variables)")
        return sentences

    def _is_schedule(self, key: str) -> bool:
        """A step count or a learning rate, which is often just called Variable."""
        is_named_so = re.fullmatch(r"(.*/)?(Variable(_\d+)?|learning_rate|\w*step)", key)
        node = self._graph.nodes.get(key)
        return bool(is_named_so and node and node.op in VARIABLE_OPS and shape_of(self._graph, TensorRef(key)) == ())

    def _key_of(self, node: TfNode) -> str | None:
        keys = sorted(self._saved_as.get(node.name) or [node.name], key=lambda key: key != node.name)
        return next((key for key in keys if key in self._opened(node)), None)

    def _opened(self, node: TfNode) -> Checkpoint:
        if self._prefix is None:
            raise Error(
                f"the graph is not frozen, so it holds no value for the variable {node.name!r}; "
                "give the checkpoint with its .meta file, or freeze the graph"
            )
        if self._checkpoint is None:
            self._checkpoint = Checkpoint(self._prefix, self._cleanup)
        return self._checkpoint

    @cached_property
    def _saved_as(self) -> dict[str, dict[str, str]]:
        """For each variable, the keys that the graph's savers restore it from, each with its slice."""
        graph = self._graph
        found: dict[str, dict[str, str]] = defaultdict(dict)
        for assign in self._restoring_ops():
            source = assign.input(1)
            while graph[source].op == "Identity" and graph[graph[source].input(0)].op != "Identity":
                source = graph[source].input(0)
            restore = graph[source]
            if restore.op in ("RestoreV2", "RestoreSlice") and all(graph[t].op == "Const" for t in restore.inputs[1:3]):
                key, part = (entries_of(graph[restore.input(at)].attr("value")).ravel()[source.port] for at in (1, 2))
                found[assign.input(0).node][key.decode()] = part.decode()
        return found

    def _restoring_ops(self) -> list[TfNode]:
        """Those of the graph's own saver, if it names one."""
        graph = self._graph
        nodes = list(graph.nodes.values())
        if graph.restore_op in graph.nodes:
            shards = [graph[name] for name in graph[graph.restore_op].controls]
            nodes = [*shards, *(graph[name] for shard in shards for name in shard.controls)]
        return [node for node in nodes if node.op in ("Assign", "AssignVariableOp")]


def _part(specification: str) -> tuple[slice, ...]:
    """The slice of a partitioned variable, which is written like "10 4 5,5:0,4": the shape, then start,size."""
    extents = [extent.split(",") for extent in specification.rpartition(" ")[2].split(":") if extent]
    return tuple(slice(None) if each == ["-"] else slice(int(each[0]), int(each[0]) + int(each[1])) for each in extents)
