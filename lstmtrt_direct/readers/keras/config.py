"""A model's JSON as plain data. Nothing that it names is ever imported or run."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._errors import Error
from ..._limits import MAX_CONFIG_BYTES, MAX_NESTING, check_limit

# A nested model takes three levels of JSON, and a layer's own settings a few more.
_MAX_DEPTH = 3 * MAX_NESTING + 16


@dataclass(frozen=True)
class Ref:
    """One output of one call of a layer."""

    layer: str
    call: int
    output: int


def decode(text: bytes | str, what: str) -> Any:
    check_limit(f"the size of {what}", len(text), MAX_CONFIG_BYTES)
    try:
        # From bytes, json finds the encoding and skips a byte-order mark.
        data = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text, object_hook=_revive)
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise Error(f"{what} is not the JSON that Keras writes: {error}") from None
    check_limit(f"the nesting of {what}", _depth(data), _MAX_DEPTH)
    return data


def is_keras_own(module: object) -> bool:
    return str(module).partition(".")[0] in ("keras", "tf_keras", "tensorflow")


def as_ref(item: Any) -> Ref | None:
    match item:
        case [str(layer), int(call), int(output)] | [str(layer), int(call), int(output), dict()]:
            return Ref(layer, call, output)
    return None


def with_refs(nest: Any) -> Any:
    """Keras 2 writes a tensor as a bare [layer, call, output]."""
    if isinstance(nest, dict):
        return {key: with_refs(part) for key, part in nest.items()}
    return as_ref(nest) or ([with_refs(part) for part in nest] if isinstance(nest, list) else nest)


def _revive(item: dict[str, Any]) -> Any:
    match item:
        case {"class_name": "__tuple__" | "TensorShape", "items": items} | {"class_name": "__tuple__", "config": items}:
            return items
        case {"class_name": "__keras_tensor__", "config": {"keras_history": history}} if as_ref(history):
            return as_ref(history)
        case {"type": "ndarray", "value": value}:  # Keras 2.0 to 2.2
            return value
        case {"class_name": "__ellipsis__"}:
            return ...
        case {"class_name": "__slice__", "config": {"start": start, "stop": stop, "step": step}}:
            return {"start": start, "stop": stop, "step": step}  # as Keras 2 has it
        case {"class_name": "__numpy__" | "__tensor__", "config": {"value": value, "dtype": str(dtype)}}:
            return np.asarray(value, "float64").tolist() if "float" in dtype else value
    return item


def _depth(data: Any) -> int:
    depth, level = 0, [data]
    while level := [
        part
        for item in level
        if isinstance(item, dict | list)
        for part in (item.values() if isinstance(item, dict) else item)
    ]:
        depth += 1
    return depth
