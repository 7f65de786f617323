"""The Python state that a module's code can reach, saved so that what a call does to it can be undone."""

import dis
import gc
import operator
import random
import sys
import threading
from collections import UserDict, UserList, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain, islice
from queue import Queue
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch

from . import internals

_LIBRARIES = {*sys.stdlib_module_names, "torch", "numpy", "lstmtrt_direct"} - {"argparse"}
_MEMOISED = type(lru_cache(len))
_OURS = torch.Tensor | torch.SymInt  # stand-ins, and the inputs and results of trial runs
_PLAIN = (bool, int, float, str, bytes, type(None))
_RECORDS = (torch.nn.Module, SimpleNamespace, UserDict, UserList, Queue, WeakKeyDictionary, threading.local)
# A module may refer to its trainer, and through that to a whole data set.
_MOST_OBJECTS = 200_000
_MOST_FUNCTIONS = 1000
_MOST_ENTRIES = 10_000
_LARGEST_ARRAY = 1 << 24
_MOST_COUNTERS = 1024

Entries = dict[Any, Any]


class Holder:
    """Something mutable, seen as entries by key."""

    def __init__(self, read: Callable[[], Entries], write: Callable[[Entries], None]) -> None:
        self.read, self.write = read, write
        self.saved = read()

    @property
    def changed(self) -> bool:
        now = self.read()
        return len(now) != len(self.saved) or not all(
            key == old_key and item is old for (key, item), (old_key, old) in zip(now.items(), self.saved.items())
        )


class Snapshot:
    """`own` holds the module's attributes at any depth, and `shared` the globals and closures that its code names."""

    def __init__(self, *roots: Any) -> None:
        self.own: list[Holder] = []
        self.shared: list[Holder] = []
        self._arrays: list[tuple[Any, Any]] = []
        self._caches: list[tuple[Any, int]] = []  # with their misses so far
        self._seen: dict[int, Any] = {}
        self._functions: list[FunctionType] = []
        self._walk(roots, self.own)
        for function in islice(self._functions, _MOST_FUNCTIONS):  # which grows meanwhile, nearest first
            holders = list(_variables_of(function))
            self.shared += holders
            self._walk([item for holder in holders for item in holder.saved.values()], self.shared)

    def restore(self) -> None:
        """What is shared is put back only if it has come to hold a tensor or a size, since others may use it too."""
        for holder in self.own:
            if holder.changed:
                holder.write(holder.saved)
        for holder in self.shared:
            if holder.changed:
                before = set(map(id, _keys_and_items(holder.saved)))
                if holds(_OURS, [x for x in _keys_and_items(holder.read()) if id(x) not in before]):
                    holder.write(holder.saved)
        for function, misses in self._caches:
            if function.cache_info().misses != misses and holds(_OURS, gc.get_referents(function)):
                function.cache_clear()
        for array, saved in self._arrays:
            if array.shape == saved.shape and array.tobytes() != saved.tobytes():
                array[...] = saved

    def outline(self) -> list[Any]:
        """The state without the entries of its tensors. It changes while a model counts, collects or draws lots."""
        held = [list(map(self._outline, holder.read().values())) for holder in (*self.own, *self.shared)]
        return [held, random.getstate(), self._outline(np.random.get_state())]

    def _outline(self, item: Any, depth: int = 4) -> Any:
        """What the calls have made has no holder, so it is looked into here."""
        is_new = depth and type(item) not in _PLAIN and id(item) not in self._seen
        if isinstance(item, tuple) or (is_new and not isinstance(item, torch.Tensor) and not callable(item)):
            holder = _holder_of(item)
            if parts := [*_parts_of(item), *(holder.saved.values() if holder else ())]:
                return len(parts), [self._outline(part, max(depth - 1, 0)) for part in parts[:_MOST_COUNTERS]]
        return _sketch(item)

    def advance_counters(self, to: int) -> None:
        """Set every number of the module's own that has moved since, as if many more calls had been made."""
        for holder in self.own:
            now = holder.read()
            later = {key: _much_later(holder.saved.get(key), item, to) for key, item in now.items()}
            if any(later[key] is not item for key, item in now.items()):
                holder.write(later)

    def _walk(self, roots: Iterable[Any], found: list[Holder]) -> None:
        waiting = deque(roots)
        while waiting and len(self._seen) < _MOST_OBJECTS:
            item = waiting.popleft()
            if type(item) in _PLAIN or id(item) in self._seen:
                continue
            self._seen[id(item)] = item
            if type(item) is FunctionType:
                self._functions += [item] if is_users(item) else []
            elif type(item) is _MEMOISED:
                self._caches.append((item, item.cache_info().misses))
            elif type(item) is np.ndarray and item.flags.writeable and item.nbytes <= _LARGEST_ARRAY:
                self._arrays += [(item, item.copy())] if found is self.own else []
            holder = _holder_of(item)
            found += [holder] if holder else []
            waiting += _parts_of(item)
            if holder and len(holder.saved) <= _MOST_ENTRIES:
                waiting += holder.saved.values()


def holds(kind: Any, items: Iterable[Any], depth: int = 4) -> bool:
    """Whether an object of this kind is among the items, or within a few levels of them."""
    for item in items:
        if issubclass(type(item), kind):
            return True
        if depth and type(item) not in _PLAIN and not isinstance(item, type):
            holder = _holder_of(item)
            if holds(kind, [*_parts_of(item), *(_keys_and_items(holder.saved) if holder else ())], depth - 1):
                return True
    return False


def _much_later(old: Any, new: Any, count: int) -> Any:
    """A counter has reached `count` by then, and a countdown has run out."""
    if type(old) not in (int, float) or type(new) not in (int, float):
        return new
    return type(new)(count) if new > old else 0 if type(new) is int and 0 < new < old else new


def _keys_and_items(entries: Entries) -> list[Any]:
    return [*entries, *entries.values()]


def _sketch(item: Any) -> Any:
    if isinstance(item, torch.Tensor):
        may_count = item.numel() <= (1 if item.is_floating_point() else _MOST_COUNTERS)
        return repr(item.tolist()) if may_count and item.layout == torch.strided and not item.is_meta else item.shape
    if type(item) is np.ndarray:
        return item.tobytes() if item.size <= _MOST_COUNTERS else item.shape
    if type(item).__module__ in ("builtins", "itertools") and isinstance(item, Iterator):
        return object()  # how far it has come cannot be seen, so it always counts as changed
    if isinstance(item, list | dict | deque):
        return len(item)
    return repr(item) if type(item) in _PLAIN else type(item)


def is_users(definition: Any) -> bool:
    """Of a class, a function or a Python module."""
    return is_users_package(definition.__name__ if isinstance(definition, ModuleType) else definition.__module__)


def is_users_package(name: object) -> bool:
    """Every package counts but Python's own, PyTorch, NumPy and this one."""
    return str(name).partition(".")[0] not in _LIBRARIES


def _parts_of(item: Any) -> Iterable[Any]:
    """What an object refers to for good."""
    kind = type(item)
    if issubclass(kind, tuple):
        return tuple(item)[:_MOST_ENTRIES]
    if issubclass(kind, type):
        return item.__bases__ if is_users(item) else ()
    if kind is partial:
        return item.func, item.args, item.keywords
    if kind is MethodType:
        return item.__func__, item.__self__
    if kind is property:
        return (item.fget,)
    if kind is FunctionType:  # a decorator, such as torch.no_grad(), hides the user's function
        return item.__defaults__, item.__kwdefaults__, vars(item) if is_users(item) else vars(item).get("__wrapped__")
    if kind is BuiltinMethodType and not isinstance(item.__self__, ModuleType):  # such as a list's append
        return (item.__self__,)
    if kind is _MEMOISED:
        return (item.__wrapped__,)
    if kind in (torch.Tensor, torch.nn.Parameter):
        return (vars(item),)
    if kind in (staticmethod, classmethod):
        return (item.__func__,)
    if issubclass(kind, torch.Tensor) or internals.is_script_module(item):
        return ()
    if issubclass(kind, _RECORDS) or is_users(kind):
        return kind, getattr(item, "__dict__", None)
    return ()


def _holder_of(item: Any) -> Holder | None:
    kind = type(item)
    if issubclass(kind, dict):
        return Holder(lambda: dict(item.items()), partial(_write_dict, item))
    if issubclass(kind, list | deque):
        return Holder(lambda: dict(enumerate(item)), lambda entries: _refill(item, item.extend, entries))
    if issubclass(kind, set):
        return Holder(lambda: {id(each): each for each in item}, lambda entries: _refill(item, item.update, entries))
    if kind is np.ndarray and item.dtype == object and item.ndim == 1 and item.flags.writeable:
        return Holder(lambda: dict(enumerate(item)), lambda entries: _assign(item, entries))
    if issubclass(kind, type):
        return _attributes(item, lambda: _class_attributes(item)) if is_users(item) else None
    if is_users(kind) and (slots := _slots(kind)):
        return _attributes(item, lambda: {name: getattr(item, name) for name in slots if hasattr(item, name)})
    return None


def _slots(kind: type) -> list[str]:
    declaring = [base for base in kind.__mro__ if vars(base).get("__slots__")]
    return [name for base in declaring for name, each in vars(base).items() if type(each) is MemberDescriptorType]


def _class_attributes(kind: type) -> Entries:
    return {name: item for name, item in vars(kind).items() if not name.startswith("__") or name == "__call__"}


def _refill(container: Any, fill: Callable[[Iterable[Any]], None], entries: Entries) -> None:
    container.clear()
    fill(entries.values())


def _write_dict(target: Any, entries: Entries) -> None:
    if len(target) != len(entries) or not all(map(operator.is_, target, entries)):
        target.clear()
    _assign(target, entries)


def _assign(target: Any, entries: Entries) -> None:
    for key, item in entries.items():
        target[key] = item


def _attributes(owner: Any, read: Callable[[], Entries]) -> Holder:
    """Set past any __setattr__, which a frozen class would refuse."""
    base: Any = type if isinstance(owner, type) else object

    def write(entries: Entries) -> None:
        now = read()
        for name in now.keys() - entries.keys():
            base.__delattr__(owner, name)
        for name, item in entries.items():
            if name not in now or now[name] is not item:
                base.__setattr__(owner, name, item)

    return Holder(read, write)


def _variables_of(function: FunctionType) -> Iterator[Holder]:
    """Its closure, and the globals that its code names, also as attributes of the Python modules that it names."""
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the cell is empty
            yield _cell(cell)
    names = _names_in(function.__code__)
    namespaces = [function.__globals__]
    for namespace in chain([sys.modules], namespaces):  # an import inside the function names a module too
        modules = [namespace[name] for name in names if type(namespace.get(name)) is ModuleType]
        namespaces += [vars(each) for each in modules if is_users(each) and id(vars(each)) not in map(id, namespaces)]
    for namespace in namespaces:
        yield from (_variable(namespace, name) for name in names if name in namespace)
    for name in _globals_set_by(function.__code__) - function.__globals__.keys():
        yield _variable(function.__globals__, name)


def _globals_set_by(code: CodeType) -> set[str]:
    if dis.opmap["STORE_GLOBAL"] not in code.co_code[::2]:
        return set()
    return {step.argval for step in dis.get_instructions(code) if step.opname == "STORE_GLOBAL"}


def _names_in(code: CodeType) -> set[str]:
    names = set(filter(str.isidentifier, code.co_names))  # as in `slots`
    return names.union(*(_names_in(each) for each in code.co_consts if isinstance(each, CodeType)))


def _cell(cell: CellType) -> Holder:
    return Holder(lambda: {0: cell.cell_contents}, lambda entries: setattr(cell, "cell_contents", entries[0]))


def _variable(namespace: dict[str, Any], name: str) -> Holder:
    def write(entries: Entries) -> None:
        namespace.update(entries)
        if not entries:
            namespace.pop(name, None)

    return Holder(lambda: {name: namespace[name]} if name in namespace else {}, write)
