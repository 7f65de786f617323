"""How the examples and the stated constants become the arguments of `forward`."""

import inspect
from collections.abc import Mapping, Sequence
from inspect import Parameter
from typing import Any

from ..._errors import Error
from ...schema import Value
from ...schema.base import STORED_TYPE, DType
from ...schema.host_arrays import to_numpy
from ..examples import with_arrays
from . import internals
from .constants import dtype_name
from .context import Context
from .dispatch import Dispatcher
from .single_sizes import Resized
from .tensor import TracedTensor, kind_of_dtype


class Parameters:
    """Examples fill, in order, the parameters that `constants` leaves. One dict may give them by name instead."""

    def __init__(self, function: Any, examples: Sequence[Any], constants: Mapping[str, Any]) -> None:
        self._signature, self.constants = _signature_of(function), constants
        parameters = self._signature.parameters
        self._positional = [name for name, each in parameters.items() if each.kind <= Parameter.POSITIONAL_OR_KEYWORD]
        self.names = [name for name in self._positional if name not in constants]
        what, wanted = getattr(function, "name", "forward"), ", ".join(parameters)
        takes_any_keyword = any(each.kind is Parameter.VAR_KEYWORD for each in parameters.values())
        if not takes_any_keyword and (unknown := [name for name in constants if name not in parameters]):
            raise Error(f"constants has {unknown[0]!r}, but {what} takes ({wanted})")
        self._by_name = False
        if len(examples) == 1 and isinstance(keywords := examples[0], Mapping):
            names_several = len(keywords) > 1 and all(key in parameters for key in keywords)
            self._by_name = names_several or not self._fit(examples)
        if not self._fit(examples):
            advice = "; give Python values in constants={name: value}" if len(examples) < len(self.names) else ""
            raise Error(f"{what} takes ({wanted}), but there are {len(examples)} example input(s){advice}")

    def bound(self, given: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        """The positional and keyword arguments, from values that are nested as the examples are."""
        if self._by_name:
            return [], {**given[0], **self.constants}
        args, waiting, kwargs = [], list(given), dict(self.constants)
        for name in self._positional:
            if waiting:
                args.append(kwargs.pop(name) if name in kwargs else waiting.pop(0))
        return [*args, *waiting], kwargs

    def _fit(self, examples: Sequence[Any]) -> bool:
        args, kwargs = self.bound(examples)
        try:
            self._signature.bind(*args, **kwargs)
        except TypeError:
            return False
        return True


def _signature_of(function: Any) -> inspect.Signature:
    if not hasattr(function, "schema"):
        return inspect.signature(function)
    parameters = [
        Parameter(
            each.name,
            Parameter.KEYWORD_ONLY if each.kwarg_only else Parameter.POSITIONAL_OR_KEYWORD,
            default=each.default_value if each.has_default_value() else Parameter.empty,
        )
        for each in function.schema.arguments[internals.is_script_method(function) :]
    ]
    return inspect.Signature(parameters)


class Inputs:
    """An input for each array of the examples. Every axis is dynamic until an op says otherwise."""

    def __init__(self, cx: Context, names: Sequence[str], examples: Sequence[Any], resized: Resized) -> None:
        self._cx, self._examples, self._resized = cx, examples, resized
        self._declared: list[tuple[Value, str]] = []
        for n, example in enumerate(examples):
            with_arrays(example, self._declare, names[n] if n < len(names) else f"input_{n}", lambda *parts: None)

    def _declare(self, name: str, example: Any) -> None:
        array = to_numpy(example, f"the example for {name}")
        dtype = dtype_name(getattr(example, "dtype", array.dtype))
        port: DType = "int64" if dtype == "int64" else STORED_TYPE[kind_of_dtype(dtype)]
        shape = [self._resized.get((len(self._declared), axis), size) for axis, size in enumerate(array.shape)]
        self._declared.append((self._cx.builder.input(name, port, [None] * array.ndim, shape), dtype))

    def arguments(self, dispatch: Dispatcher) -> list[Any]:
        """Nested as the examples are, and new for each call, since the code may write to them."""
        tensors = (TracedTensor.of(value, dtype) for value, dtype in self._declared)

        def packed(example: Any, padded: TracedTensor, lengths: TracedTensor) -> Any:
            order = inverse = None
            if example.sorted_indices is not None:
                lengths, order = dispatch("sort", lengths, descending=True)
                padded, inverse = dispatch("index_select", padded, 1, order), dispatch("argsort", order)
            parts = (*dispatch("_pack_padded_sequence", padded, lengths, False), order, inverse)
            return tuple.__new__(type(example), parts)

        return [with_arrays(each, lambda name, _: next(tensors), pack=packed) for each in self._examples]
