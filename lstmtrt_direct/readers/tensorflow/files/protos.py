"""Parses a graph file. It is never imported into TensorFlow, which no longer has the contrib ops."""

from pathlib import Path
from typing import Any

from ...._errors import Error
from ...._limits import MAX_TENSOR_BYTES, check_limit
from ..graph import Signature, TensorRef, TfGraph
from .content import Content, content_of, head_of, text_content
from .framework import tensorflow
from .functions import inlined, with_short_names
from .lowered import without_invariants
from .objects import use_saved_variables, with_integer_tables
from .signatures import served_signature

_MESSAGES = {
    Content.GRAPH: ("framework.graph_pb2", "frozen graph"),
    Content.META_GRAPH: ("protobuf.meta_graph_pb2", "checkpoint"),
    Content.SAVED_MODEL: ("protobuf.saved_model_pb2", "SavedModel"),
}


def load_graph(path: Path, signature: str | None = None) -> TfGraph:
    """`signature` chooses among those of a SavedModel."""
    content = content_of(path)
    if content not in _MESSAGES:
        raise Error("this should be a graph, but it is a part of a checkpoint; copy or download the model again")
    module, form = _MESSAGES[content]
    message = _parsed(path, getattr(tensorflow(f"tensorflow.core.{module}"), content.value)())
    if content is Content.GRAPH:
        return without_invariants(TfGraph(inlined(message), form, definition=message))
    meta_graph = _served(message) if content is Content.SAVED_MODEL else message
    graph_def, restore_op = meta_graph.graph_def, meta_graph.saver_def.restore_op_name
    if not meta_graph.HasField("object_graph_def"):
        return TfGraph(inlined(graph_def), form, _signature(meta_graph, signature), restore_op, graph_def)
    try:
        served, other_calls = served_signature(meta_graph, path.parent, signature)
    except (LookupError, ValueError) as error:
        raise Error(f"its graph of objects is damaged ({error!r}); copy or download it again") from None
    use_saved_variables(graph_def, restore_op)
    graph = TfGraph(with_short_names(inlined(graph_def, other_calls)), form, served, restore_op, graph_def)
    graph.major_version = 2
    return with_integer_tables(graph)


def served_graph(path: Path) -> Any:
    """The MetaGraphDef that a SavedModel serves."""
    return _served(_parsed(path, tensorflow("tensorflow.core.protobuf.saved_model_pb2").SavedModel()))


def _parsed(path: Path, message: Any) -> Any:
    from google.protobuf import text_format
    from google.protobuf.message import DecodeError

    check_limit("the size of the graph file", path.stat().st_size, MAX_TENSOR_BYTES)
    try:
        if text_content(head_of(path)):
            text_format.Parse(path.read_text(encoding="utf-8-sig"), message, allow_unknown_field=True)
        else:
            message.ParseFromString(path.read_bytes())
    except (DecodeError, text_format.Error, ValueError, RecursionError) as error:
        raise Error(f"the graph is damaged or cut short ({str(error)[:200]}); copy or download it again") from None
    return message


def _served(saved_model: Any) -> Any:
    graphs = list(saved_model.meta_graphs)
    served = [graph for graph in graphs if list(graph.meta_info_def.tags) == ["serve"]] or graphs
    if len(served) != 1:
        tags = [list(graph.meta_info_def.tags) for graph in graphs]
        raise Error(f"the SavedModel has graphs tagged {tags}; export it with one graph tagged 'serve'")
    return served[0]


def _signature(meta_graph: Any, name: str | None) -> Signature | None:
    signatures = {key: each for key, each in meta_graph.signature_def.items() if not key.startswith("__")}
    if name is not None and name not in signatures:
        raise Error(f"the graph has no signature {name!r}; it has {', '.join(sorted(signatures)) or 'none'}")
    chosen = next(iter(signatures.values())) if len(signatures) == 1 else signatures.get(name or "serving_default")
    if chosen is None:
        return None
    inputs, outputs = (
        {key: TensorRef.parse(side[key].name) for key in sorted(side)} for side in (chosen.inputs, chosen.outputs)
    )
    return Signature(inputs, outputs)
