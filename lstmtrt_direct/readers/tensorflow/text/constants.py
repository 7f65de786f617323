"""Works out the numbers that a graph makes from constant strings, such as the ids of its start and end tokens."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...._errors import Error, Unsupported
from ...._limits import MAX_NESTING, check_limit, check_tensor_size
from ....schema.base import NDArray
from ..control_flow import PASS_THROUGH
from ..declared import entries_of
from ..files.framework import tensorflow
from ..graph import TensorRef, TfGraph, TfNode
from .vocabularies import find_vocabulary, read_vocabulary

_FROM_TENSORS = ("LookupTableImport", "LookupTableImportV2", "InitializeTable", "InitializeTableV2")
_FROM_FILES = ("InitializeTableFromTextFile", "InitializeTableFromTextFileV2")
_PASSING = PASS_THROUGH | {"PlaceholderWithDefault"}


class Unknown(Error):
    """The number is fixed, but the files at hand do not tell it."""


def _range(start: NDArray, limit: NDArray, delta: NDArray) -> NDArray:
    check_tensor_size("a range", [max(int((limit - start) // delta), 0)], item_bytes=8)
    return np.arange(start.item(), limit.item(), delta.item())


def _hash_bucket(node: TfNode, text: NDArray) -> NDArray:
    return np.asarray(tensorflow().strings.to_hash_bucket_fast(text, node.attr("num_buckets")))


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Const": lambda node: entries_of(node.attr("value")),
    "Equal": lambda _, a, b: a == b,
    "NotEqual": lambda _, a, b: a != b,
    "Add": lambda _, a, b: a + b,
    "AddV2": lambda _, a, b: a + b,
    "Cast": lambda _, x: x.astype("int64", casting="same_kind"),
    "Range": lambda _, *bounds: _range(*bounds),
    "Size": lambda _, x: x.size,
    "Shape": lambda _, x: np.array(x.shape, "int32"),
    "Pack": lambda node, *parts: np.stack(parts, node.attr("axis", 0)),
    "Reshape": lambda _, x, shape: x.reshape(shape),
    "ExpandDims": lambda _, x, axis: np.expand_dims(x, axis.item()),
    "StringToNumber": lambda _, x: x.astype("S").astype("float64"),
    "StringToHashBucketFast": _hash_bucket,
}


class Constants:
    def __init__(self, graph: TfGraph, fed: Mapping[TensorRef, NDArray]) -> None:
        self._graph, self._values = graph, dict(fed)
        self._tables: dict[str, tuple[dict[Any, Any], Path | None]] = {}
        self.notes: list[str] = []

    @property
    def files(self) -> list[Path]:
        return [path for _, path in self._tables.values() if path]

    def value(self, tensor: TensorRef, depth: int = 0) -> NDArray:
        check_limit("the depth of an expression of constant strings", depth, MAX_NESTING)
        if tensor not in self._values:
            result = self._evaluated(self._graph[tensor], depth + 1)
            self._values[tensor] = np.array(result, object) if isinstance(result, bytes) else np.asarray(result)
        return self._values[tensor]

    def _evaluated(self, node: TfNode, depth: int) -> Any:
        if node.op in _PASSING:
            return self.value(node.input(0), depth)
        if node.op.startswith("LookupTableSize"):
            return len(self._table(node, depth)[0])
        if node.op.startswith("LookupTableFind"):
            return self._looked_up(node, depth)
        if node.op not in _FUNCTIONS:
            raise Unsupported(f"{node.name}: {node.op} is not worked out on constant strings")
        return _FUNCTIONS[node.op](node, *(self.value(each, depth) for each in node.inputs))

    def _looked_up(self, node: TfNode, depth: int) -> NDArray:
        keys, default = (self.value(node.input(index), depth) for index in (1, 2))
        table, path = self._table(node, depth)
        # The file was found by its name, so one that lacks the key is more likely another file than an unknown word.
        if path and (absent := [key for key in keys.flat if key not in table]):
            raise Unknown(f"the vocabulary {path} does not hold {as_text(absent[0])!r}")
        values = [table.get(key, default.item()) for key in keys.flat]
        for key, value in list(zip(keys.flat, values))[:4]:
            self.notes.append(
                f"{as_text(key)!r} was looked up as {as_text(value)!r} in {path or 'a table of the graph'}"
            )
        return np.array(values, default.dtype).reshape(keys.shape)

    def _table(self, lookup: TfNode, depth: int) -> tuple[dict[Any, Any], Path | None]:
        name = self._graph.behind(lookup.input(0), PASS_THROUGH).name
        if name not in self._tables:
            self._tables[name] = self._filled(name, depth)
        return self._tables[name]

    def _filled(self, name: str, depth: int) -> tuple[dict[Any, Any], Path | None]:
        for node in self._graph.consumers[name]:
            if node.op in _FROM_FILES:
                path = find_vocabulary(as_text(written := self.value(node.input(1), depth).item()), self._graph.folder)
                if path is None:
                    raise Unknown(f"its vocabulary, {as_text(written)}, is neither there nor beside the model")
                return read_vocabulary(path, node, self._graph[name]), path
            if node.op in _FROM_TENSORS and not self._graph.behind(node.input(1)).op.startswith("Restore"):
                keys, values = (self.value(node.input(index), depth).ravel().tolist() for index in (1, 2))
                return dict(zip(keys, values, strict=True)), None
        raise Unknown(f"the graph does not hold the entries of the table {name!r}")


def as_text(entry: Any) -> Any:
    return entry.decode(errors="replace") if isinstance(entry, bytes) else np.asarray(entry).item()
