"""Example inputs, which are nested as the model takes them. A runner takes their arrays flat, in this order."""

import copy
import dataclasses
import sys
from collections import UserDict
from collections.abc import Callable, Mapping
from numbers import Number
from typing import Any

from ..schema.base import NDArray
from ..schema.host_arrays import to_numpy


def example_tuple(example_inputs: Any) -> tuple[Any, ...] | None:
    if example_inputs is None:
        return None
    several = isinstance(example_inputs, tuple) or (isinstance(example_inputs, list) and holds_arrays(example_inputs))
    return tuple(example_inputs) if several and not _is_packed(example_inputs) else (example_inputs,)


def flat_examples(example_inputs: Any) -> tuple[NDArray, ...] | None:
    given = example_tuple(example_inputs)
    if given is None:
        return None
    flat: list[Any] = []
    for item in given:
        with_arrays(item, lambda name, leaf: flat.append(leaf), pack=lambda *parts: None)
    return tuple(to_numpy(leaf, f"example input {index}") for index, leaf in enumerate(flat))


def holds_arrays(item: Any) -> bool:
    """True of a nest of tensors, and false of a list of numbers, which is itself one array."""
    if (fields := _fields(item)) is not None:
        return any(map(holds_arrays, fields.values()))
    if isinstance(item, tuple | list):
        return any(map(holds_arrays, item))
    return len(getattr(item, "shape", ())) > 0


def with_arrays(
    nest: Any, change: Callable[[str, Any], Any], name: str = "", pack: Callable[[Any, Any, Any], Any] | None = None
) -> Any:
    """A copy of the nest, with `change(name, array)` in the place of each array and number.

    With `pack`, a PackedSequence counts as its padded tensor and its lengths, and becomes
    `pack(sequence, new padded tensor, new lengths)`.
    """
    if pack and _is_packed(nest):
        padded, lengths = sys.modules["torch"].nn.utils.rnn.pad_packed_sequence(nest)
        return pack(nest, change(name, padded), change(f"{name}_lengths", lengths))
    if (fields := _fields(nest)) is not None:
        inputs = {key: part for key, part in fields.items() if _is_input(part)}
        return _updated(nest, {key: with_arrays(part, change, str(key), pack) for key, part in inputs.items()})
    if isinstance(nest, tuple | list) and holds_arrays(nest):
        parts = [with_arrays(part, change, f"{name}_{n}", pack) for n, part in enumerate(nest)]
        kind: Any = type(nest)
        return tuple.__new__(kind, parts) if hasattr(nest, "_fields") else kind(parts)
    return None if nest is None else change(name, nest)


def _is_packed(item: Any) -> bool:
    return type(item).__name__ == "PackedSequence"


def _fields(item: Any) -> Mapping[Any, Any] | None:
    if isinstance(item, Mapping):
        return item
    if dataclasses.is_dataclass(item) and not isinstance(item, type) and not hasattr(item, "shape"):
        return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
    return None


def _is_input(item: Any) -> bool:
    """A batch may carry other things too, such as the names of its files. They reach the model as they are."""
    if isinstance(item, tuple | list):
        return any(map(_is_input, item))
    return isinstance(item, Number) or hasattr(item, "shape") or _fields(item) is not None


def _updated(record: Any, fields: Mapping[Any, Any]) -> Any:
    if isinstance(record, Mapping) and not isinstance(record, dict | UserDict):
        return {**record, **fields}
    result = copy.copy(record)
    for key, part in fields.items():
        if isinstance(result, dict | UserDict):
            result[key] = part
        if not isinstance(result, Mapping) or getattr(record, "__dict__", {}).get(key, record) is record[key]:
            object.__setattr__(result, key, part)  # it may be frozen
    return result
