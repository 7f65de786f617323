"""The lists and dicts in which Keras passes tensors around."""

from collections.abc import Callable, Iterator
from typing import Any


def leaves(nest: Any) -> Iterator[Any]:
    """In the order of Keras, which sorts a dict by its keys."""
    if isinstance(nest, dict | list):
        for part in (nest[key] for key in sorted(nest)) if isinstance(nest, dict) else nest:
            yield from leaves(part)
    else:
        yield nest


def map_leaves(change: Callable[[Any], Any], nest: Any) -> Any:
    if isinstance(nest, dict):
        return {key: map_leaves(change, part) for key, part in nest.items()}
    return [map_leaves(change, part) for part in nest] if isinstance(nest, list) else change(nest)
