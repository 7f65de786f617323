"""The tensors of a checkpoint, by name. Their entries are read only when they are used."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from ..._errors import Error
from ..._limits import MAX_NESTING, MAX_NODES, check_limit, check_tensor_size
from ...schema.base import NDArray

_SAFETENSORS_FLOATS = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}


@dataclass(frozen=True)
class Stored:
    shape: tuple[int, ...]
    load: Callable[[], NDArray]


def nested_tensors(checkpoint: Any) -> dict[str, Stored]:
    """Every tensor in nested dicts and lists, named by the keys that lead to it."""
    found: dict[str, Stored] = {}
    waiting: list[tuple[tuple[str, ...], Any]] = [((), checkpoint)]
    for visited, (keys, item) in enumerate(waiting):
        check_limit("the number of entries in the checkpoint", visited, MAX_NODES)
        check_limit("the nesting of the checkpoint", len(keys), MAX_NESTING)
        if isinstance(item, Mapping | list | tuple) and len(waiting) <= MAX_NODES:
            parts = item.items() if isinstance(item, Mapping) else enumerate(item)
            waiting += [((*keys, str(key)), part) for key, part in parts if not isinstance(part, int | float | str)]
        elif isinstance(item, np.ndarray):
            found[".".join(keys)] = Stored(item.shape, item.copy)
        elif hasattr(type(item), "is_meta"):
            from .constants import to_array

            found[".".join(keys)] = Stored(tuple(item.shape), partial(to_array, item, ".".join(keys)))
    return found


def safetensors_tensors(path: Path) -> dict[str, Stored]:
    """The library checks the file. It cannot give bfloat16 without PyTorch, so the entries are read here."""
    try:
        with safe_open(path, "numpy"):
            pass
    except (SafetensorError, UnicodeError) as error:
        raise Error(f"the safetensors file is damaged or cut short ({error}); copy or download it again") from error
    with path.open("rb") as file:
        header_size = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(header_size))
    return {
        name: Stored(tuple(entry["shape"]), partial(_safetensors_array, path, 8 + header_size, name, entry))
        for name, entry in header.items()
        if name != "__metadata__"
    }


def _safetensors_array(path: Path, start: int, name: str, entry: Mapping[str, Any]) -> NDArray:
    if entry["dtype"] not in _SAFETENSORS_FLOATS:
        raise Error(f"{name} holds {entry['dtype']} values; save the weights as {', '.join(_SAFETENSORS_FLOATS)}")
    check_tensor_size(name, entry["shape"])
    dtype, offset = _SAFETENSORS_FLOATS[entry["dtype"]], start + entry["data_offsets"][0]
    array = np.fromfile(path, dtype, math.prod(entry["shape"]), offset=offset).reshape(entry["shape"])
    # bfloat16 is the upper half of float32.
    return (array.astype(np.uint32) << 16).view(np.float32) if entry["dtype"] == "BF16" else array
