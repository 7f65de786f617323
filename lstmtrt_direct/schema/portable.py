"""The portable file: safetensors, with the graph as JSON in its metadata. See docs/file-format.md."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from .._errors import Error
from .._files import PathLike, refuse_overwriting, replacing
from .._limits import MAX_NODES, bounded_integer, check_limit, check_tensor_size
from .base import NDArray
from .graph import Graph
from .model import Model
from .sizes import Sizes

FORMAT_VERSION = 1
VERSION_KEY = "lstmtrt_direct.format"
MODEL_KEY = "lstmtrt_direct.model"
CHECKSUM_KEY = "lstmtrt_direct.sha256"
_MAX_LOOP_NESTING = 8


def save(model: Model, path: PathLike) -> None:
    refuse_overwriting(path, model.source_files)
    tensors: dict[str, NDArray] = {}
    description = json.dumps(model.model_dump(context=tensors), separators=(",", ":"))
    contiguous = {key: np.asarray(array, order="C") for key, array in tensors.items()}
    metadata = {
        VERSION_KEY: str(FORMAT_VERSION),
        MODEL_KEY: description,
        CHECKSUM_KEY: _checksum(description, contiguous),
    }
    with replacing(path) as scratch:
        scratch.touch()
        mode = scratch.stat().st_mode  # safetensors would leave the file readable by its owner alone
        try:
            save_file(contiguous, scratch, metadata=metadata)
        except SafetensorError as error:
            raise Error(f"cannot write {path}: {error}") from error
        scratch.chmod(mode)


def load(path: Path) -> Model:
    try:
        description, tensors = _contents(path)
        fields = json.loads(description, parse_int=bounded_integer)
        check_limit("the number of nodes", len(fields["graph"]["nodes"]), MAX_NODES)
        model = Model.model_validate(fields, context=tensors)
        _check_limits(model.graph)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        advice = "; it may be from a later release of lstmtrt_direct" if _is_unknown(first["msg"]) else ""
        raise Error(f"the portable file is damaged at {place}: {first['msg']}{advice}") from error
    except (SafetensorError, OSError, ValueError, LookupError, TypeError, ArithmeticError, RecursionError) as error:
        raise Error(f"the portable file is damaged or cut short ({error}); convert the model again") from error
    return model


def _contents(path: Path) -> tuple[str, dict[str, NDArray]]:
    opened: Any = safe_open(path, framework="numpy")
    with opened as file:
        metadata, keys = file.metadata() or {}, file.keys()
        if (version := int(metadata[VERSION_KEY])) > FORMAT_VERSION:
            raise Error(
                f"this is format {version} of the portable file, and this release reads up to format "
                f"{FORMAT_VERSION}; upgrade lstmtrt_direct"
            )
        if strange := {file.get_slice(key).get_dtype() for key in keys} - {"F32", "I32", "BOOL"}:
            raise ValueError(f"it holds tensors of type {', '.join(sorted(strange))}")
        description, tensors = metadata[MODEL_KEY], {key: file.get_tensor(key) for key in keys}
    if CHECKSUM_KEY in metadata and metadata[CHECKSUM_KEY] != _checksum(description, tensors):
        raise ValueError("its checksum does not match")
    return description, tensors


def _checksum(description: str, tensors: Mapping[str, NDArray]) -> str:
    """Damage to a weight would otherwise make another valid model."""
    digest = hashlib.sha256(description.encode())
    for key in sorted(tensors):
        digest.update(f"{key} {tensors[key].dtype} {list(tensors[key].shape)}".encode())
        digest.update(tensors[key].reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _check_limits(graph: Graph, depth: int = 0) -> None:
    check_limit("the nesting of decoders and loops", depth, _MAX_LOOP_NESTING)
    types = graph.infer(Sizes())
    places = {port.value: port.name for port in graph.inputs} | {v: n.place for n in graph.nodes for v in n.outputs}
    for value, tensor in types.items():
        known = [size for size in tensor.shape if isinstance(size, int)]
        if any(size < 0 for size in known):
            raise ValueError(f"{places[value]} has the shape {tensor.shape}")
        check_tensor_size(places[value], known)
    for node in graph.nodes:
        if node.op.subgraph:
            _check_limits(node.op.subgraph, depth + 1)


def _is_unknown(complaint: str) -> bool:
    return "unknown op" in complaint or "Extra inputs" in complaint
