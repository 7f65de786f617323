"""Stand-ins for the functions that would turn a dynamic size into a plain number.

Python lets `len`, `int` and `float` give nothing else, `max` takes a tensor's entries one by one, and
`torch.FloatTensor` and `functools.lru_cache` take plain numbers alone.

When the model's code is found to use one on a size, the name is shadowed in that file's globals until the read ends,
and the read starts again. The stand-ins treat every other argument as the originals do.
"""

import builtins
import dis
import inspect
import math
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from functools import partial, reduce
from itertools import pairwise
from pathlib import Path
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np
import torch

from ..._errors import Error
from ...schema import dims
from ...schema.dims import Dim, Symbolic
from .context import is_step_index

T = TypeVar("T")

_RELAYS = (str(Path(__file__).parents[2]), inspect.getfile(torch.Tensor.__len__), inspect.getfile(torch.overrides))
COPY_OF = "__copy_of__"  # in a namespace that was made for one call, the globals that it copies
_MISSING = object()
_MOST_STAND_INS = 200

# (id of the holder, name) -> a file's globals or a class, and the stand-in
_wanted: ContextVar[dict[tuple[int, str], tuple[Any, Any]] | None] = ContextVar("shadows", default=None)


class _Restart(BaseException):
    """No Exception, so that the model's own code does not catch it."""


def with_shadows(read: Callable[[], T]) -> T:
    """The result of the first read that asks for no further stand-in."""
    wanted: dict[tuple[int, str], tuple[Any, Any]] = {}
    while True:
        count = len(wanted)
        try:
            with ExitStack() as undo, suppress(_Restart):
                undo.callback(_wanted.reset, _wanted.set(wanted))
                for (_, name), (holder, stand_in) in wanted.items():
                    undo.callback(_replace, holder, name, _replace(holder, name, stand_in))
                result = read()
        except Error as error:
            if error.__cause__ and error.__cause__.__traceback__:
                frames = inspect.getinnerframes(error.__cause__.__traceback__, 0)
                wanted |= {key: item for each in frames for key, item in _constructors(each.frame) if key not in wanted}
            if len(wanted) > count:
                continue
            if wanted:  # some code tells a stand-in from the original, as x.to(int) does
                with suppress(Error):
                    return read()
            raise
        if len(wanted) == count:
            return result


def shadow_the_caller() -> None:
    """Called before an axis is fixed. Starts the read again if a stand-in may keep the axis dynamic."""
    frame = calling_frame()
    if frame and _wanted.get() is not None:
        _want([*_builtins(frame.f_code.co_names, _globals(frame)), *_constructors(frame), *_caches(frame)])


def shadow_ahead(name: str, functions: Iterable[FunctionType]) -> None:
    """Starts the read again unless those of the functions that use this builtin already see its stand-in."""
    users = {id(each.__globals__): each.__globals__ for each in functions if name in each.__code__.co_names}
    _want([found for namespace in users.values() if name not in namespace for found in _builtins([name], namespace)])


def _want(found: Iterable[tuple[tuple[int, str], tuple[Any, Any]]]) -> None:
    wanted = _wanted.get()
    if wanted is None or len(wanted) >= _MOST_STAND_INS:  # exec() may make a new namespace in every run
        return
    if new := {key: item for key, item in found if key not in wanted}:
        wanted |= new
        raise _Restart


def calling_frame() -> FrameType | None:
    """That of the code which has called into the reader."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename.startswith(_RELAYS):
        frame = frame.f_back
    return frame


def _globals(frame: FrameType) -> dict[str, Any]:
    namespace: dict[str, Any] = frame.f_globals.get(COPY_OF, frame.f_globals)
    return namespace


def _replace(holder: Any, name: str, item: Any) -> Any:
    old = (holder if isinstance(holder, dict) else vars(holder)).get(name, _MISSING)
    if not isinstance(holder, dict):
        setattr(holder, name, item)
    elif item is _MISSING:
        holder.pop(name, None)
    else:
        holder[name] = item
    return old


Found = Iterator[tuple[tuple[int, str], tuple[Any, Any]]]


def _builtins(names: Collection[str], namespace: dict[str, Any]) -> Found:
    for name, stand_in in BUILTINS.items():
        is_the_files_own = name in namespace and getattr(namespace[name], "__module__", "") == namespace.get("__name__")
        if name in names and not is_the_files_own and not _tests_identity(namespace, name):
            yield (id(namespace), name), (namespace, stand_in)


def _constructors(frame: FrameType) -> Found:
    namespace, names = _globals(frame), frame.f_code.co_names
    if frame.f_code.co_filename.startswith((*_RELAYS, *torch.__path__)):
        return
    has_attribute = any(_is_constructor(vars(torch).get(name)) for name in names)
    for name in names:
        item = namespace.get(name)
        is_used = has_attribute if item is torch else _is_constructor(item)
        if is_used and not _tests_identity(namespace, "Tensor"):
            yield (id(namespace), name), (namespace, _shadowed(item))


def _caches(frame: FrameType) -> Found:
    """A memoised function is called without its cache, in which no stand-in may stay."""
    names = frame.f_code.co_names
    modules = [vars(each) for name in names if isinstance(each := frame.f_globals.get(name), ModuleType)]
    for holder in (_globals(frame), *modules, *type(frame.f_locals.get("self")).__mro__):
        for name in names:
            item = (holder if isinstance(holder, dict) else vars(holder)).get(name)
            function = item.__func__ if isinstance(item, staticmethod) else item
            if hasattr(type(function), "cache_clear"):
                plain = function.__wrapped__  # type: ignore[union-attr]
                yield (id(holder), name), (holder, plain if function is item else staticmethod(plain))


def _tests_identity(namespace: dict[str, Any], name: str) -> bool:
    """Whether the file holds a test such as `type(n) is int`, which a stand-in would fail."""
    classes = [item for item in namespace.values() if inspect.isclass(item)]
    members = [*namespace.values(), *(member for each in classes for member in vars(each).values())]
    functions = [inspect.unwrap(each) for each in members if inspect.isfunction(each) or type(each) is staticmethod]
    codes = [each.__code__ for each in functions if getattr(each, "__globals__", None) is namespace]
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
        steps = dis.get_instructions(code) if name in code.co_names else []
        if any(first.argval == name and second.opname == "IS_OP" for first, second in pairwise(steps)):
            return True
    return False


class ClassStandIn:
    """Passes for a class, except in what a call gives."""

    def __init__(self, real: Any, call: Callable[..., Any]) -> None:
        self._real, self._call = real, call
        if real in (int, float):
            self.dtype = np.dtype(real)  # by which NumPy takes it for one

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args) if args and not kwargs else self._real(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __instancecheck__(self, item: Any) -> bool:
        return isinstance(item, self._real)

    def __subclasscheck__(self, other: type) -> bool:
        return issubclass(other, self._real)

    def __eq__(self, other: Any) -> bool:
        return other is self or other is self._real

    def __hash__(self) -> int:
        return hash(self._real)

    def __or__(self, other: Any) -> Any:
        return self._real | (other._real if isinstance(other, ClassStandIn) else other)

    __ror__ = __or__


class _Package:
    """`torch` or `torch.cuda`, with stand-ins for the legacy constructors."""

    def __init__(self, real: ModuleType) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        item = getattr(self._real, name)
        return _shadowed(item) if item is torch.cuda or _is_constructor(item) else item


def _shadowed(item: Any) -> Any:
    return _Package(item) if isinstance(item, ModuleType) else ClassStandIn(item, partial(_constructed, item))


def _is_constructor(item: Any) -> bool:
    return item is torch.Tensor or type(item) is type(torch.FloatTensor)


def _constructed(real: Any, *args: Any) -> Any:
    dtype = torch.get_default_dtype() if real is torch.Tensor else real.dtype
    if isinstance(args[0], int | torch.Size):
        return torch.zeros(*args, dtype=dtype)
    return torch.tensor(*args, dtype=dtype) if isinstance(args[0], list | tuple) else real(*args)


def size_held_by(tensor: Any) -> Any:
    """The size that a tensor of one entry stands for, such as `lengths.max()`, or None. The recorder answers it."""
    return torch.overrides.handle_torch_function(size_held_by, (tensor,), tensor)


def to_int(item: Any, *base: Any) -> Any:
    if isinstance(item, torch.SymInt | torch.SymFloat):
        return math.trunc(item)
    if _is_traced(item):
        size = size_held_by(item)
        return item.long().item() if size is None else size
    return int(item, *base)


def to_float(item: Any) -> Any:
    if isinstance(item, torch.SymInt | torch.SymFloat):
        return item / 1
    return item.float().item() if _is_traced(item) else float(item)


def _is_traced(item: Any) -> bool:
    return isinstance(item, torch.Tensor) and hasattr(item, "traced")


def _truth_of_all(name: str, items: Any) -> bool:
    """`all` or `any`, as one test of a vector and not one for each entry."""
    return bool(getattr(items, name)() if _is_traced(items) and items.dim() == 1 else getattr(builtins, name)(items))


def length(item: Any) -> Any:
    if hasattr(type(item), "open_length"):  # a list with an entry for each step of a loop
        return item.open_length()
    return item.size(0) if isinstance(item, torch.Tensor) and item.dim() else len(item)


def extreme_of(tensor: Any, name: str) -> Any:
    """The recorder answers it, for a tensor or for what its tolist() gave."""
    return torch.overrides.handle_torch_function(extreme_of, (tensor,), tensor, name)


def extreme(function: Callable[..., Any], *items: Any, **options: Any) -> Any:
    """`max` or `min`, without the comparisons of sizes that the answer does not need."""
    only = items[0] if len(items) == 1 and not options else None
    if len(getattr(getattr(only, "traced", None), "shape", ())) == 1:
        return extreme_of(only, function.__name__)
    if isinstance(only, list | tuple) and only and all(isinstance(each, int) for each in only):
        return reduce(_larger if function is max else lambda a, b: -_larger(-a, -b), only)
    if len(items) == 2 and not options and all(isinstance(each, int) for each in items):
        for a, b in (items, items[::-1]):
            if dims.bounds(getattr(a, "dim", a) - getattr(b, "dim", b))[0] >= 0:
                return a if function is max else b
        a, b = items
        if _is_plain_gap(getattr(a, "dim", a) - getattr(b, "dim", b)):
            return _larger(a, b) if function is max else -_larger(-a, -b)
    return function(*items, **options)


def _is_plain_gap(gap: Dim) -> bool:
    """One of the inputs' axes and numbers alone. Nested extremes would double a size's expression each time."""
    terms = gap.terms if isinstance(gap, Symbolic) and not is_step_index(gap) else ()
    return bool(terms) and all(isinstance(atom, str) for atoms, _ in terms for atom in atoms)


def _larger(a: Any, b: Any) -> Any:
    return a.at_least(b) if isinstance(a, torch.SymInt) else b.at_least(a) if isinstance(b, torch.SymInt) else max(a, b)


# `loops.python` adds those that a `for` statement uses.
BUILTINS: dict[str, Any] = {
    "len": length,
    "max": partial(extreme, max),
    "min": partial(extreme, min),
    "all": partial(_truth_of_all, "all"),
    "any": partial(_truth_of_all, "any"),
    "int": ClassStandIn(int, to_int),
    "float": ClassStandIn(float, to_float),
}
