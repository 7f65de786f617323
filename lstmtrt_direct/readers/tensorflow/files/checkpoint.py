"""The variables of a checkpoint, in either format, loaded as they are asked for."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from ...._errors import Error, located
from ...._files import refuse_placeholder
from ...._limits import check_tensor_size
from ....schema.base import NDArray
from .content import TABLE_MAGIC, head_of
from .framework import tensorflow
from .locate import parts_of

_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
_AGAIN = "copy or download it again"


class Checkpoint(Mapping[str, NDArray]):
    """Its keys are the variables that hold numbers."""

    def __init__(self, prefix: Path, cleanup: ExitStack) -> None:
        self.name, self._damage = prefix.name, ""
        parts = {suffix: file for suffix, file in parts_of(prefix).items() if suffix != "meta"}
        if "index" not in parts and prefix.is_file():
            parts = {"v1": prefix}
        self.files = tuple(parts.values())
        _check_parts(prefix, parts)
        readable = _plainly_named(prefix, parts, cleanup)
        with self._reading():
            self._reader = tensorflow().train.load_checkpoint(str(readable))
            shapes, types = self._reader.get_variable_to_shape_map(), self._reader.get_variable_to_dtype_map()
        self.shapes = {
            name: tuple(shapes[name]) for name in sorted(shapes) if types[name].is_numeric or types[name].is_bool
        }

    def __getitem__(self, name: str) -> NDArray:
        check_tensor_size(f"the variable {name!r}", self.shapes[name])
        with self._reading():
            return np.asarray(self._reader.get_tensor(name))

    def objects(self) -> Sequence[Any]:
        """The graph of objects of a TensorFlow 2 checkpoint."""
        from google.protobuf.message import DecodeError

        graph = tensorflow("tensorflow.core.protobuf.trackable_object_graph_pb2").TrackableObjectGraph()
        with self._reading():
            if self._reader.has_tensor(_OBJECT_GRAPH):
                with suppress(DecodeError):
                    graph.ParseFromString(self._reader.get_tensor(_OBJECT_GRAPH))
        if not graph.nodes:
            raise Error(f"the checkpoint {self.name} has no graph of objects, so TensorFlow 2 did not write it")
        return list(graph.nodes)

    def __contains__(self, name: object) -> bool:
        return name in self.shapes

    def __iter__(self) -> Iterator[str]:
        return iter(self.shapes)

    def __len__(self) -> int:
        return len(self.shapes)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        if self._damage:  # TensorFlow's reader ends the process if it is used again after a failure
            raise Error(self._damage)
        try:
            yield
        except (tensorflow().errors.OpError, RuntimeError, ValueError, TypeError, LookupError) as error:
            names = ", ".join(file.name for file in self.files)
            detail = " ".join(str(error).split())[:200]
            self._damage = f"the checkpoint ({names}) is damaged or cut short ({detail}); {_AGAIN}"
            raise Error(self._damage) from None


def refuse_object_checkpoint(prefix: Path) -> None:
    """For a checkpoint with no graph. The key is looked for in the bytes, so that TensorFlow need not be there."""
    index = parts_of(prefix).get("index")
    if index and re.search(rb"\.ATTRIBUTES/|" + _OBJECT_GRAPH.encode(), head_of(index)):
        raise Error(
            "this is a TensorFlow 2 object checkpoint, which holds weights but no architecture. Give the JSON of "
            "model.to_json() with read(..., architecture='model.json') or --set architecture=model.json, or the code "
            "that builds the Keras model as architecture='file.py:function'"
        )


def _check_parts(prefix: Path, parts: Mapping[str, Path]) -> None:
    table = parts.get("index") or parts.get("v1")
    if table is None:
        raise Error(f"the checkpoint's index, {prefix.name}.index, is missing from {prefix.parent}; copy it there")
    with located(table.name), table.open("rb") as file:
        refuse_placeholder(head_of(table))
        file.seek(max(table.stat().st_size - len(TABLE_MAGIC), 0))
        if file.read() != TABLE_MAGIC:
            raise Error(f"this is not a whole checkpoint table: it is damaged or cut short; {_AGAIN}")
    if "v1" in parts:
        return
    shards = sorted(suffix for suffix in parts if suffix != "index")
    count = int(shards[0][-5:]) if shards else 1
    for suffix in (f"data-{index:05}-of-{count:05}" for index in range(count)):
        if suffix not in parts:
            raise Error(f"the checkpoint's data shard {prefix.name}.{suffix} is missing; copy it beside the index")
        head = head_of(parts[suffix])
        if head or count == 1:  # one shard of several may have nothing to hold
            with located(parts[suffix].name):
                refuse_placeholder(head)


def _plainly_named(prefix: Path, parts: Mapping[str, Path], cleanup: ExitStack) -> Path:
    """A prefix for TensorFlow, which takes a path for a glob pattern or a URL and wants suffixes in lower case."""
    suffixes = {"" if suffix == "v1" else f".{suffix}": file for suffix, file in parts.items()}
    prefix = prefix.absolute()
    is_plain = re.fullmatch(r"[\w ./\\:+-]+", str(prefix), re.ASCII) and not prefix.is_dir()
    if is_plain and all(file.name == prefix.name + suffix for suffix, file in suffixes.items()):
        return prefix
    alias = Path(cleanup.enter_context(tempfile.TemporaryDirectory())) / "checkpoint_alias"
    for suffix, file in suffixes.items():
        try:
            Path(f"{alias}{suffix}").symlink_to(file.absolute())
        except OSError:  # Windows lets few users make links
            shutil.copyfile(file, f"{alias}{suffix}")
    return alias
