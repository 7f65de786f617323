"""The front end for live modules: their own Python code runs, on tensors without entries and sizes without values."""

import inspect
import sys
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch

from ..._errors import Error, Unsupported
from ..examples import with_arrays
from . import internals, python_api
from .arguments import Parameters
from .constants import mapped
from .context import place_of
from .dispatch import Dispatcher
from .loops.python import as_subscript, for_statement, loops_followed
from .script import Interpreter
from .shadowing import COPY_OF, to_float, to_int
from .tensor import TracedTensor

_LIBRARIES = (str(Path(torch.__file__).parent), str(Path(__file__).parents[2]), "<", inspect.getfile(contextmanager))
_NOT_OVERRIDDEN = dict.fromkeys(
    ("has_torch_function", "has_torch_function_unary", "has_torch_function_variadic"), lambda *_: False
)


class CodeFailure(Error):
    """The model's own code raised an exception."""


class Proxy(torch.Tensor):  # type: ignore[misc]
    """What the model's code holds. It has no storage, so nothing can read an entry of it unnoticed."""

    __torch_function__ = internals.NO_TORCH_FUNCTION
    traced: TracedTensor

    @staticmethod
    def __new__(cls: Any, traced: TracedTensor, shape: Sequence[int]) -> Any:
        proxy = internals.tensor_without_storage(cls, shape, getattr(torch, traced.dtype))
        proxy.traced = traced
        return proxy

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if func in (torch.ops.aten.detach.default, torch.ops.aten.alias.default):  # Variable(x)
            with internals.outside_modes():
                return cls(args[0].traced, args[0].shape)
        raise Unsupported(f"{func} is called from compiled code, which cannot be followed; call it from Python")

    def __iter__(self) -> Any:
        return for_statement(self, sys._getframe(1)) or super().__iter__()

    def __hash__(self) -> int:
        if self.traced.is_number:  # a dict would never find it
            raise Unsupported("the code uses a tensor's entry as a key; index a tensor with it instead")
        return id(self)

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(tuple(map(as_subscript, key)) if type(key) is tuple else as_subscript(key))

    def __repr__(self) -> str:
        return f"<{self.traced.dtype} tensor of shape {self.traced.shape}>"


class Recorder(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Sends every PyTorch call of the running code to the dispatcher."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self.dispatcher, self.cx = dispatcher, dispatcher.cx
        self._entered: list[Any] = []

    def __torch_function__(self, func: Any, types_: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if inspect.isfunction(func):
            func = internals.chosen_by_flag(func, kwargs)
        name = getattr(func, "__name__", "")
        if name in ("__get__", "__set__"):
            name = getattr(func.__self__, "__name__", "") + ("" if name == "__get__" else "=")
        if func in (torch.sym_int, torch.sym_float):
            return (to_int if func is torch.sym_int else to_float)(*args)
        if name in python_api.METADATA:
            return func(*args, **kwargs)
        if not python_api.stands_for_itself(name) and inspect.isfunction(func) and func not in self._entered:
            return self._enter(func, args, kwargs)
        inner_args, inner_kwargs = self.inward((list(args), kwargs))
        result = python_api.call(self.dispatcher, name, func, inner_args, inner_kwargs)
        if args and isinstance(args[0], Proxy) and result is args[0].traced:
            return args[0]
        return self.outward(result)

    def _enter(self, func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Run the body of one of PyTorch's Python functions, which would otherwise hand itself back to this mode."""
        namespace = func.__globals__ | _NOT_OVERRIDDEN | {COPY_OF: func.__globals__}
        body = types.FunctionType(func.__code__, namespace, None, func.__defaults__, func.__closure__)
        body.__kwdefaults__ = func.__kwdefaults__
        self._entered.append(func)
        try:
            with self:
                return body(*args, **kwargs)
        finally:
            self._entered.pop()

    def run_script(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        with internals.outside_modes():
            interpreter = Interpreter(self.dispatcher, self.cx.locate())
            return self.outward(interpreter.call(function, *self.inward((list(args), kwargs))))

    def inward(self, item: Any) -> Any:
        def unwrapped(leaf: Any) -> Any:
            if isinstance(leaf, slice):
                return slice(*map(unwrapped, (leaf.start, leaf.stop, leaf.step)))
            return leaf.traced if isinstance(leaf, Proxy | python_api.HostArray) else leaf

        return mapped(item, unwrapped)

    def outward(self, item: Any) -> Any:
        def wrapped(leaf: Any) -> Any:
            if not isinstance(leaf, TracedTensor):
                return leaf
            return Proxy(leaf, [max(self.cx.sizes.example(size) or 0, int(size != 0)) for size in leaf.shape])

        return type(item)(*map(self.outward, item)) if hasattr(item, "_fields") else mapped(item, wrapped)


def run_module(module: Any, parameters: Parameters, dispatcher: Dispatcher, arguments: Sequence[Any]) -> Any:
    paths = {id(each): path for path, each in module.named_modules()}
    dispatcher.cx.locate = lambda: _place(paths, _running_frames())
    recorder = Recorder(dispatcher)
    args, kwargs = parameters.bound([with_arrays(each, lambda _, x: recorder.outward(x)) for each in arguments])
    try:
        loops = loops_followed(module, dispatcher, recorder.outward)
        with torch.no_grad(), uncompiled(), _scripts_followed(recorder), _plain_cond(recorder), loops, recorder:
            result = module(*args, **kwargs)
    except Error:
        raise
    except Exception as error:  # the model's own code may raise anything
        if dispatcher.cx.failure:
            raise dispatcher.cx.failure from None
        frames = [(each.frame, each.lineno) for each in reversed(inspect.getinnerframes(error.__traceback__, 0))]  # type: ignore[arg-type]
        place = _place(paths, iter(frames)) or "forward"
        raise CodeFailure(
            f"{place}: the model fails on these example inputs: {type(error).__name__}: {error}"
        ) from error
    return _unwrapped_result(recorder, result)


def _unwrapped_result(recorder: Recorder, result: Any) -> Any:
    if hasattr(result, "_asdict") or (hasattr(result, "__dataclass_fields__") and not isinstance(result, dict)):
        result = result._asdict() if hasattr(result, "_asdict") else vars(result)
    if isinstance(result, dict):
        return {key: _unwrapped_result(recorder, part) for key, part in result.items()}
    if isinstance(result, list | tuple):
        return [_unwrapped_result(recorder, part) for part in result]
    return recorder.inward(result)


def uncompiled() -> AbstractContextManager[object]:
    """Parts under torch.compile run as plain Python. Where nothing is compiled, the slow import is spared."""
    return torch.compiler.set_stance("force_eager") if internals.has_compiled_code() else nullcontext()


@contextmanager
def _scripts_followed(recorder: Recorder) -> Iterator[None]:
    """TorchScript's own interpreter would see the example's sizes, so calls of scripted code go through ours."""
    originals = {kind: kind.__call__ for kind in internals.script_callables()}

    def following(original: Callable[..., Any]) -> Callable[..., Any]:
        def call(function: Any, *args: Any, **kwargs: Any) -> Any:
            if internals.is_active(recorder):  # and not another thread's call
                return recorder.run_script(function, args, kwargs)
            return original(function, *args, **kwargs)

        return call

    try:
        for kind, original in originals.items():
            kind.__call__ = following(original)  # type: ignore[method-assign]
        yield
    finally:
        for kind, original in originals.items():
            kind.__call__ = original  # type: ignore[method-assign]


@contextmanager
def _plain_cond(recorder: Recorder) -> Iterator[None]:
    """torch.cond would compile its sides. Here it is an `if`."""
    original = torch.cond

    def cond(pred: Any, true_fn: Any, false_fn: Any, operands: Sequence[Any] = ()) -> Any:
        if internals.is_active(recorder):
            return (true_fn if pred else false_fn)(*operands)
        return original(pred, true_fn, false_fn, operands)

    torch.cond = cond
    try:
        yield
    finally:
        torch.cond = original


def _running_frames() -> Iterator[tuple[types.FrameType, int]]:
    frame = inspect.currentframe()
    while frame and frame.f_code is not run_module.__code__:
        yield frame, frame.f_lineno
        frame = frame.f_back


def _place(paths: Mapping[int, str], frames: Iterator[tuple[types.FrameType, int]]) -> str:
    """The innermost module's path, and the line of the user's code if the call comes from there."""
    line: tuple[str, int] | None = None
    for frame, number in frames:
        code = frame.f_code
        if not line and not code.co_filename.startswith(_LIBRARIES):
            line = code.co_filename, number
        if code.co_varnames[:1] == ("self",) and id(owner := frame.f_locals.get("self")) in paths:
            return place_of(paths[id(owner)], *line) if line else paths[id(owner)] or type(owner).__name__
    return place_of("", *line) if line else ""
