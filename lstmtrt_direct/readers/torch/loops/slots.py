"""Everything that a loop's code can reach, as slots that can be compared from step to step, and written."""

import ctypes
import pickle
import random
import sys
import sysconfig
import zlib
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from types import CellType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch

from ....schema import Value
from ..complex_tensor import ComplexTensor
from ..size import Size
from ..tensor import Memory, TracedTensor
from .attempts import Unroll

Route: TypeAlias = tuple[Hashable, ...]

_PACKAGES = (Path(torch.__file__).parent, Path(np.__file__).parent, Path(__file__).parents[3])
_HOOKS = {name for name in vars(torch.nn.Module()) if "hook" in name}  # mostly empty, and then not worth a slot
_SHORTEST_TABLE = 256
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, np.generic, torch.device, torch.dtype)


@cache
def is_library(file: str) -> bool:
    """True of Python's, PyTorch's, NumPy's and our own code, which keeps nothing for a model."""
    is_standard = file.startswith((sysconfig.get_path("stdlib"), "<frozen")) and "-packages" not in file
    return is_standard or any(map(Path(file).is_relative_to, _PACKAGES))


def traced(item: Any) -> TracedTensor | None:
    """What stands for a tensor in either front end. None for a real tensor, and for anything else."""
    found = getattr(item, "traced", None) if isinstance(item, torch.Tensor) else item
    return found if isinstance(found, TracedTensor) else None


def content(memory: Memory) -> Value | None:
    found = memory.read()
    return found if isinstance(found, Value) else None


class Held(NamedTuple):
    """A tensor as it was at one moment."""

    memory: Memory
    value: Value | None
    owner: Memory  # what it is a view of, or else its own memory
    owner_value: Value | None


class Attribute(NamedTuple):
    name: str


@dataclass
class Slot:
    holder: "Slot | None"
    key: Any
    item: Any
    summary: Any = None  # equal for items that act alike, provided that their parts do

    def write(self, new: Any) -> None:
        assert self.holder
        container = self.holder.item
        if isinstance(container, FrameType):
            _write_variable(container, self.key, new)
        elif isinstance(container, CellType):
            container.cell_contents = new
        elif isinstance(self.key, Attribute):
            if isinstance(container, type) or self.key.name not in getattr(container, "__dict__", ()):
                raise Unroll(f"it changes {self.key.name}, which is global or cannot be assigned")
            vars(container)[self.key.name] = new
        elif isinstance(container, tuple):
            parts = [new if index == self.key else part for index, part in enumerate(container)]
            self.holder.write(type(container)(*parts) if hasattr(container, "_fields") else type(container)(parts))
        elif isinstance(container, list | dict | deque):
            container[self.key] = new
        else:
            raise Unroll(f"it changes {self.key}, which is no variable of its own")
        self.item = new

    @property
    def name(self) -> str:
        """The variable or attribute that it is, or is a part of."""
        if isinstance(self.key, Attribute):
            return self.key.name
        return self.key if isinstance(self.key, str) or not self.holder else self.holder.name


def snapshot(roots: list[Any], without: Collection[str] = ()) -> dict[Route, Slot]:
    """The slots under `roots`, which are frames or containers. Each comes after its holder.

    `without` are variables of the first frame to leave out.
    """
    everything = Slot(None, "a variable", roots)
    generators = Slot(None, "a random generator", None, (random.getstate(), pickle.dumps(np.random.get_state())))
    slots: dict[Route, Slot] = {("random",): generators}
    first_seen: dict[int, Route] = {}
    waiting: deque[tuple[Route, Slot]] = deque([((), everything)])
    while waiting:
        route, slot = waiting.popleft()
        slots[route], item = slot, slot.item
        parts = _parts(item)
        if parts and without and route == (0,):
            parts = {key: part for key, part in parts.items() if key not in without}
        if parts is None:
            slot.summary = _leaf(item)
        elif not isinstance(item, tuple) and first_seen.setdefault(id(item), route) != route:
            slot.summary = "the same as", first_seen[id(item)]
        else:
            # A variable that a later step is the first to assign is no change to its frame.
            keys = () if isinstance(item, FrameType) else tuple(parts)
            slot.summary = type(item), getattr(item, "__code__", None) if type(item) is FunctionType else None, keys
            waiting.extend(((*route, key), Slot(slot, key, part)) for key, part in parts.items())
    return slots


def _leaf(item: Any) -> Any:
    if tensor := traced(item):
        if isinstance(tensor, ComplexTensor):
            return _leaf(tensor.real), _leaf(tensor.imag)
        owner = tensor.memory.owner
        return Held(tensor.memory, content(tensor.memory), owner, content(owner))
    if isinstance(item, Size):
        return int, item.cx.sizes.resolve(item.dim)
    if issubclass(type(item), _PLAIN):
        return type(item), item
    if _is_table(item):
        return type(item), item.copy()
    if isinstance(item, np.ndarray):
        return item.shape, item.dtype, zlib.crc32(item.tobytes())
    if isinstance(item, set | frozenset | bytearray):
        return item.copy()
    if isinstance(item, random.Random | np.random.RandomState | np.random.Generator):
        return pickle.dumps(item)
    if isinstance(item, Iterator) and not hasattr(item, "fileno"):
        raise Unroll(f"it can reach an iterator ({type(item).__name__}), whose position cannot be seen")
    return type(item), id(item)


def _is_table(item: Any) -> bool:
    """A long list or dict of plain values, such as a vocabulary, is not worth a slot for each entry."""
    if type(item) not in (list, dict, Counter, OrderedDict, defaultdict) or len(item) < _SHORTEST_TABLE:
        return False
    return all(issubclass(kind, _PLAIN) for kind in set(map(type, item.values() if isinstance(item, dict) else item)))


def _parts(item: Any) -> dict[Any, Any] | None:
    """None for what is compared as a whole."""
    if issubclass(type(item), (*_PLAIN, torch.Tensor, TracedTensor, ModuleType, random.Random)) or _is_table(item):
        return None
    if hasattr(type(item), "watched"):
        return {Attribute(name): getattr(item, name) for name in item.watched}
    if isinstance(item, FrameType):
        return {**item.f_locals, **_globals_of(item.f_code, item.f_globals)}
    if isinstance(item, dict):
        return dict(item.items())
    if isinstance(item, list | tuple | deque):
        return dict(enumerate(item))
    if isinstance(item, FunctionType):
        if is_library(item.__code__.co_filename):
            return _attributes(item, "__wrapped__")
        return _attributes(item, "__closure__", "__defaults__") | _globals_of(item.__code__, item.__globals__)
    if isinstance(item, MethodType | staticmethod | classmethod | property | partial | slice | CellType):
        return _attributes(item, "__self__", "__func__", "fget", "func", "args", "keywords", "start", "stop", "step",
                           "cell_contents")  # fmt: skip
    if isinstance(item, type):
        own = {} if _is_library_class(item) else vars(item)
        return {Attribute(name): part for name, part in own.items() if name == "__call__" or name[:2] != "__"} | (
            _attributes(item, "__bases__") if own else {}
        )
    is_record = isinstance(item, torch.nn.Module) or type(item).__name__.endswith("Namespace")
    if _is_library_class(type(item)) and not is_record:
        return None
    fields = _attributes(item, "__class__", *getattr(type(item), "__slots__", ()))
    attributes = getattr(item, "__dict__", {}).items()
    return fields | {Attribute(name): part for name, part in attributes if name not in _HOOKS or part}


def _is_library_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    file = getattr(module, "__file__", None)
    return is_library(file) if file else module is not None and kind.__module__ in sys.builtin_module_names


def _attributes(item: Any, *names: str) -> dict[Any, Any]:
    try:
        return {Attribute(name): getattr(item, name) for name in names if hasattr(item, name)}
    except ValueError:  # a cell that is still empty
        return {}


def _globals_of(code: Any, namespace: dict[str, Any]) -> dict[Any, Any]:
    """Those that the code names, also as attributes of the user's own Python modules."""
    names = filter(str.isidentifier, code.co_names)  # pytest's asserts name all of pytest, as @pytest_ar
    found = {Attribute(name): namespace[name] for name in names if name in namespace}
    for module in [each for each in found.values() if isinstance(each, ModuleType)]:
        if (file := vars(module).get("__file__")) and not is_library(file):
            held = vars(module)
            found |= {Attribute(f"{module.__name__}.{name}"): held[name] for name in code.co_names if name in held}
    return found


def _write_variable(frame: FrameType, name: Any, new: Any) -> None:
    """As a debugger does."""
    if isinstance(name, Attribute):
        raise Unroll(f"it changes the global variable {name.name}")
    frame.f_locals[name] = new
    if sys.version_info < (3, 13):
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))
