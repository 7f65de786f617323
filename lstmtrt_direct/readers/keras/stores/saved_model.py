"""A SavedModel of tf.keras: its config from its metadata, its weights from its checkpoint. No graph is loaded."""

from collections import deque
from pathlib import Path
from typing import Any

from ...._errors import Error
from ...._files import refuse_placeholder
from ...._limits import MAX_CONFIG_BYTES, check_limit
from ...tensorflow.files.framework import tensorflow
from ...tensorflow.files.protos import served_graph
from .. import config
from ..layer import Layer
from . import objects

_NODE_PATH, _METADATA = 3, 5  # fields of Keras's SavedObject message


class SavedModel:
    def __init__(self, folder: Path) -> None:
        tensorflow()
        self._folder, file = folder, folder / "keras_metadata.pb"
        self._metadata = _read_metadata(file) if file.exists() else _inline_metadata(folder / "saved_model.pb")
        self.root = self._metadata.get("root")

    def files(self) -> list[Path]:
        return [*self._folder.glob("*.pb"), *self._folder.glob("variables/variables.*")]

    def load_weights(self, model: Layer) -> None:
        names = {path: each.get("name") for path, each in self._metadata.items() if isinstance(each, dict)}
        objects.load(model, self._folder / "variables" / "variables", names, "the files in its variables folder")


def _inline_metadata(path: Path) -> dict[str, Any]:
    """Up to TensorFlow 2.4, each object's JSON is in the SavedModel's own graph of objects."""
    nodes = served_graph(path).object_graph_def.nodes
    paths, pending = {0: "root"} if nodes else {}, deque([0] if nodes else [])
    while pending:
        parent = pending.popleft()
        for child in nodes[parent].children:
            if child.node_id not in paths and 0 <= child.node_id < len(nodes) and "." not in child.local_name:
                paths[child.node_id] = f"{paths[parent]}.{child.local_name}"
                pending.append(child.node_id)
    texts = {place: nodes[node].user_object.metadata for node, place in paths.items()}
    return {place: config.decode(text, path.name) for place, text in texts.items() if text}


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
