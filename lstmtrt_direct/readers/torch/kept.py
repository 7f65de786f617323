"""What a model holds between calls, and going back to what it held before."""

import copy
from collections import deque
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import torch

from ...schema import Value
from . import internals
from .complex_tensor import ComplexTensor
from .constants import leaves
from .dispatch import Dispatcher
from .size import Size
from .snapshot import Snapshot, is_users
from .tensor import Memory, TracedTensor

_PLAIN = (bool, int, float, str, type(None))
_MOST_ENTRIES = 10_000


def held(dispatch: Dispatcher, module: Any) -> dict[str, Any]:
    """Every tensor, size and plain value of the model, by path. A tensor that the code has not written stays real."""
    constants, seen = dispatch.constants, set[int]()
    found = dict(constants.named)
    found |= _contents(module, "", seen)
    for (owner, name), item in constants.attributes.items():  # those of TorchScript modules
        found |= _contents(item, f"{name}#{hash(owner)}", seen)
    for path, item in list(found.items()):
        if isinstance(item, torch.Tensor):
            found[path] = item = getattr(item, "traced", None) or constants.written(item) or item
        if isinstance(item, ComplexTensor):
            del found[path]
            found |= zip((f"{path}.real", f"{path}.imag"), (item.real, item.imag))
    return found


def _contents(item: Any, path: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    if type(item) in (*_PLAIN, Size) or isinstance(item, torch.Tensor | TracedTensor):
        yield path, item
    elif id(item) not in seen and len(parts := _parts(item)) <= _MOST_ENTRIES:
        seen |= set() if isinstance(item, tuple) else {id(item)}
        for key, part in parts.items():
            yield from _contents(part, f"{path}.{key}" if path else str(key), seen)


def _parts(item: Any) -> dict[Any, Any]:
    if isinstance(item, dict):
        return item
    if isinstance(item, list | tuple | deque):
        return dict(enumerate(item))
    if isinstance(item, torch.nn.Module) and not internals.is_script_module(item):
        own = {name: part for name, part in vars(item).items() if name not in internals.MODULE_BOOKKEEPING}
        return own | {
            name: part for registry in internals.MODULE_REGISTRIES for name, part in vars(item)[registry].items()
        }
    is_record = isinstance(item, SimpleNamespace) or (is_users(type(item)) and not isinstance(item, type))
    return dict(getattr(item, "__dict__", {})) if is_record else {}


def content(dispatch: Dispatcher, item: Any) -> Any:
    """What an entry of `held` holds now, in a form that later writes do not reach."""
    if isinstance(item, TracedTensor):
        return item.memory.read()
    return dispatch.cx.sizes.resolve(item.dim) if type(item) is Size else item


def value_of(dispatch: Dispatcher, item: Any) -> Value | None:
    """A `content` as a Value, if it is a tensor."""
    if isinstance(item, torch.Tensor):
        return dispatch.constants.original(dispatch.cx, item)
    return item if isinstance(item, Value) else None


def replace(dispatch: Dispatcher, item: Any, value: Value) -> None:
    """Give a tensor of the model other entries, for every name that it has."""
    dispatch.internal(item).memory = Memory(value)


class Checkpoint:
    """The model as it is now, with the entries of the tensors that its code has made or written."""

    def __init__(self, dispatch: Dispatcher, module: Any) -> None:
        self._constants, self._snapshot = dispatch.constants, Snapshot(module)
        items = [*held(dispatch, module).values(), *self._constants.known_tensors()]
        items += [each for holder in self._snapshot.shared for each in leaves(list(holder.saved.values()))]
        tensors = [getattr(each, "traced", None) if isinstance(each, torch.Tensor) else each for each in items]
        objects: list[Any] = [each for each in tensors if type(each) is TracedTensor]
        objects += [memory for each in objects for memory in _lineage(each.memory)]
        lists = [each for each in self._constants.attributes.values() if isinstance(each, list)]
        self._lists = [(each, list(each)) for each in lists]
        self._fields = Fields(self._constants, *objects)

    def restore(self) -> None:
        self._snapshot.restore()
        self._fields.restore()
        for items, saved in self._lists:
            items[:] = saved


def _lineage(memory: Memory | None) -> list[Memory]:
    return [memory, *_lineage(memory._base)] if memory else []


class Fields:
    """The attributes of some objects, and the entries of the dicts, lists and sets among them."""

    def __init__(self, *objects: Any) -> None:
        self._saved = [(each, dict(vars(each))) for each in objects]
        containers = [item for _, fields in self._saved for item in fields.values() if type(item) in (dict, list, set)]
        self._entries = [(each, copy.copy(each)) for each in containers]

    def restore(self) -> None:
        for each, fields in self._saved:
            vars(each).update(fields)
        for container, entries in self._entries:
            container.clear()
            (container.extend if isinstance(container, list) else container.update)(entries)
