"""Leaves a live model as it was, after its code has been run."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def borrowed(model: Any) -> Iterator[None]:
    """Undo whatever the code keeps on its layers meanwhile, such as the last attention weights."""
    layers = list(model._flatten_layers())
    attributes = [dict(vars(layer)) for layer in layers]
    held = [item for each in attributes for item in each.values() if isinstance(item, list | dict | set | deque)]
    contents = list(map(_entries, held))
    try:
        yield
    finally:
        for layer, saved in zip(layers, attributes):
            vars(layer).clear()
            vars(layer).update(saved)
        for item, entries in zip(held, contents):
            # Keras tracks changes to a layer's collections, so those that are as they were are not touched.
            if list(map(id, _entries(item))) != list(map(id, entries)):
                _refill(item, entries)


def _entries(item: Any) -> list[Any]:
    return [part for pair in item.items() for part in pair] if isinstance(item, dict) else list(item)


def _refill(item: Any, entries: list[Any]) -> None:
    if isinstance(item, list):
        del item[:]  # TensorFlow's lists have a clear() that does not reach their storage
    else:
        item.clear()
    if isinstance(item, dict):
        item.update(zip(entries[::2], entries[1::2]))
    else:
        (item.update if isinstance(item, set) else item.extend)(entries)
