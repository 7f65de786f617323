"""A SavedModel of tf.keras: its config from keras_metadata.pb, its weights from the checkpoint. No graph is loaded."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...._errors import Error, Unsupported, require
from ...._files import refuse_placeholder
from ...._limits import MAX_CONFIG_BYTES, MAX_UNPACKED_BYTES, check_limit, check_tensor_size
from ....schema.base import NDArray
from .. import config
from ..layer import Layer

_PURPOSE = "reading a Keras SavedModel"
_NODE_PATH, _METADATA = 3, 5  # fields of Keras's SavedObject message


class SavedModel:
    def __init__(self, folder: Path) -> None:
        self._tensorflow = require("tensorflow", "tensorflow", _PURPOSE)
        self._folder = folder
        self._metadata = _read_metadata(folder / "keras_metadata.pb")
        self.root = self._metadata.get("root")
        if not isinstance(self.root, dict):
            raise Error("keras_metadata.pb does not describe a model; save it again")

    def files(self) -> list[Path]:
        return [*self._folder.glob("*.pb"), *self._folder.glob("variables/variables.*")]

    def load_weights(self, model: Layer) -> None:
        for file in self._folder.glob("variables/variables.*"):
            with file.open("rb") as opened:
                refuse_placeholder(opened.read(512))
        graphs = require("tensorflow.core.protobuf.trackable_object_graph_pb2", "tensorflow", _PURPOSE)
        damaged = require("google.protobuf.message", "tensorflow", _PURPOSE).DecodeError
        try:
            reader = self._tensorflow.train.load_checkpoint(str(self._folder / "variables" / "variables"))
            graph = graphs.TrackableObjectGraph.FromString(reader.get_tensor("_CHECKPOINTABLE_OBJECT_GRAPH"))
            _Checkpoint(reader, graph.nodes, self._metadata).load(model, 0)
        except (self._tensorflow.errors.OpError, damaged, ValueError, LookupError, RuntimeError) as error:
            raise Error(f"the files in its variables folder are missing, damaged or another model's: {error}") from None


class _Checkpoint:
    def __init__(self, reader: Any, nodes: Sequence[Any], metadata: dict[str, Any]) -> None:
        self._reader, self._nodes = reader, nodes
        self._shapes = reader.get_variable_to_shape_map()
        self._total_bytes = 0
        self._names = {
            self._node_at(path): each.get("name") for path, each in metadata.items() if isinstance(each, dict)
        }

    def load(self, layer: Layer, node: int) -> None:
        children = self._children(node)
        for attribute, part in layer.parts().items():
            if isinstance(part, Layer):
                self.load(part, children[attribute])
            elif attribute == "cells":
                for cell, inner in zip(part, self._members(children[attribute]), strict=True):
                    self.load(cell, inner)
            else:
                by_name = {
                    self._names.get(inner): inner for name, inner in children.items() if name.startswith("layer")
                }
                for child in (each for each in part if each.weighted()):
                    self.load(child, by_name[child.saved.name])
        if layer.weighted() and not layer.parts():
            layer.load([self._array(each) for each in self._variables(layer, children)])

    def _variables(self, layer: Layer, children: dict[str, int]) -> list[int]:
        if "variables" in children:
            return self._members(children["variables"])
        # With save_traces=False there is no such list, and only the attributes are left.
        names = layer.weight_names()
        if names is None and children:
            raise Unsupported(f"the order of the weights of {layer} is saved only with save_traces=True")
        attributes = self._children(children["cell"]) if "cell" in children else children
        paths = [name.rpartition("/") for name in names or ()]
        return [(self._children(children[f"_{part}_dense"]) if part else attributes)[name] for part, _, name in paths]

    def _children(self, node: int) -> dict[str, int]:
        return {child.local_name: child.node_id for child in self._nodes[node].children}

    def _members(self, node: int) -> list[int]:
        children = self._children(node)
        return [children[name] for name in sorted(children, key=int)]

    def _node_at(self, path: str) -> int | None:
        node: int | None = 0
        for name in path.split(".")[1:]:
            node = None if node is None else self._children(node).get(name)
        return node

    def _array(self, node: int) -> NDArray:
        key = self._nodes[node].attributes[0].checkpoint_key
        check_tensor_size(key, self._shapes[key])
        array = np.asarray(self._reader.get_tensor(key))
        self._total_bytes += array.nbytes
        check_limit("the size of all weights", self._total_bytes, MAX_UNPACKED_BYTES)
        return array


def _read_metadata(path: Path) -> dict[str, Any]:
    """Each object's JSON, by its path from the root. The message is read by field number, as Keras is not needed."""
    from google.protobuf import empty_pb2, message, unknown_fields

    def fields(data: bytes) -> list[Any]:
        parsed = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(data))
        return [(each.field_number, each.data) for each in parsed if isinstance(each.data, bytes)]

    check_limit(f"the size of {path.name}", path.stat().st_size, MAX_CONFIG_BYTES)
    content = path.read_bytes()
    refuse_placeholder(content[:512])
    try:
        objects = [dict(fields(data)) for _, data in fields(content)]
        return {each[_NODE_PATH].decode(): config.decode(each[_METADATA], path.name) for each in objects}
    except (message.DecodeError, KeyError, UnicodeDecodeError) as error:
        raise Error(f"{path.name} is damaged or cut short ({error!r}); copy or download it again") from None
