"""The registry of ATen ops.

A handler takes the Context and then the op's own arguments, under ATen's names. Each argument is converted to
the type that the handler's annotation asks for, so a size that has to be an `int` fixes its axis.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias, TypeVar, get_args

from ..._errors import UNFORESEEN, Unsupported
from ...schema import Dim, Value
from ...schema.dims import Shape, Symbolic
from .context import Context
from .tensor import TracedTensor

Ints: TypeAlias = tuple[int, ...]
Values: TypeAlias = tuple[Value, ...]
# Whether the result shares the first argument's memory: never, always, or as that argument's strides allow.
Sharing: TypeAlias = Literal["copy", "view", "either"]
Handler = TypeVar("Handler", bound=Callable[..., Any])

_SPELLINGS = {"axis": "dim", "keepdims": "keepdim"}
_PLACEMENT = {"device", "layout", "memory_format", "non_blocking", "pin_memory", "requires_grad"}


def _each(convert: Callable[[Context, Any], Any]) -> Callable[[Context, Any], Any]:
    return lambda cx, items: tuple(convert(cx, item) for item in (items if isinstance(items, Sequence) else [items]))


def _integer(cx: Context, item: Any) -> int:
    if isinstance(item, bool):
        raise TypeError("a flag stands where a number should")
    return cx.fix(item)


def _float(cx: Context, item: Any) -> float:
    if isinstance(item, TracedTensor):
        return float(cx.weights(cx.value(item), "scalar argument").item())
    return float(cx.fix(item) if isinstance(item, Symbolic) else item)


_CONVERSIONS: dict[Any, Callable[[Context, Any], Any]] = {
    Value: Context.value,
    Dim: Context.dim,
    int: Context.fix,
    float: _float,
    Values: _each(Context.value),
    Shape: _each(Context.dim),
    Ints: _each(_integer),
}
_CONVERSIONS |= {kind | None: convert for kind, convert in _CONVERSIONS.items()}


class HandlerFailure(Unsupported):
    """A handler failed on a form that it claims. That is our bug, unless PyTorch refuses the arguments too."""

    def __init__(self, error: Exception) -> None:
        super().__init__(f"these arguments fail here and in PyTorch ({_first_line(error)})")
        self.error = error


@dataclass(frozen=True)
class Entry:
    handler: Callable[..., Any]
    group: str
    sharing: Sharing

    @cached_property
    def _signature(self) -> inspect.Signature:
        signature = inspect.signature(self.handler)
        return signature.replace(parameters=list(signature.parameters.values())[1:])

    @property
    def takes_tensor(self) -> bool:
        """True of a handler that sees to the type, sharing and packing of its results itself."""
        return next(iter(self._signature.parameters.values())).annotation is TracedTensor

    def bind(self, cx: Context, args: Sequence[Any], kwargs: Mapping[str, Any]) -> inspect.BoundArguments:
        parameters = self._signature.parameters
        positional = [each for each in parameters.values() if each.kind is each.POSITIONAL_OR_KEYWORD]
        if len(args) > len(positional) and positional[-1].annotation in (Shape, Ints, Ints | None):  # x.view(2, 3)
            args = [*args[: len(positional) - 1], args[len(positional) - 1 :]]
        named = {_SPELLINGS.get(name, name): item for name, item in kwargs.items() if name not in _PLACEMENT}
        bound = self._signature.bind(*args, **{k: v for k, v in named.items() if v is not None or k in parameters})
        for name, item in bound.arguments.items():
            if item is not None and (convert := _CONVERSIONS.get(parameters[name].annotation)):
                bound.arguments[name] = convert(cx, item)
        return bound

    def call(self, cx: Context, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[inspect.BoundArguments, Any]:
        """The converted arguments, and what the handler gives for them."""
        bound = None
        try:
            bound = self.bind(cx, args, kwargs)
            return bound, self.handler(cx, *bound.args, **bound.kwargs)
        except UNFORESEEN as error:
            parameters = self._signature.parameters
            if bound and all(_fits(item, parameters[name].annotation) for name, item in bound.arguments.items()):
                raise HandlerFailure(error) from error
            raise Unsupported(f"this form of it has no translation ({_first_line(error)})") from error


def _fits(item: Any, annotation: Any) -> bool:
    """Whether an argument is what the handler asks for, where `bind` has no conversion that would tell."""
    if item is None:
        return annotation in (Any, object) or type(None) in get_args(annotation)
    wanted = next((each for each in (bool, str, TracedTensor) if annotation in (each, each | None)), object)
    return isinstance(item, wanted)


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0] or type(error).__name__


TABLE: dict[str, Entry] = {}


@dataclass(frozen=True)
class Group:
    """`@group("add")` registers a handler under this heading of the documentation."""

    title: str

    def __call__(self, *names: str, sharing: Sharing = "copy") -> Callable[[Handler], Handler]:
        return registering(TABLE, *names, entry=lambda handler: Entry(handler, self.title, sharing))


def registering(
    registry: dict[str, Any], *names: str, entry: Callable[[Any], Any] = lambda handler: handler
) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        for name in names:
            if name in registry:
                raise TypeError(f"two handlers for {name}")
            registry[name] = entry(handler)
        return handler

    return register
