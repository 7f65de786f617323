"""Layers and models whose own code is run on stand-ins, by the reader of the backend that they are written for."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ...._errors import Error, Unsupported
from ....schema import Value
from ....schema.base import STORED_TYPE
from ..call import Call, Context, MaskedValue
from ..config import is_keras_own
from ..layer import Layer, Saved, SteppedCell
from ..layers import InputLayer, Network
from ..version import Version
from .borrowing import borrowed
from .framework import flattened, mapped
from .graphs import LiveCall

if TYPE_CHECKING:
    from .describing import Describer

_TRACERS = {"tensorflow": "tensorflow_code", "torch": "torch_code"}


@dataclass(frozen=True)
class Code:
    """What a backend's tracer is given."""

    owner: Any  # the live layer or model
    function: Callable[[list[Any]], list[Any]]  # from the backend's tensors to the backend's tensors
    inputs: Sequence[MaskedValue]
    dtypes: Sequence[str]
    describer: "Describer"

    def traced(self, context: Context) -> list[Value]:
        backend = self.describer.keras.backend
        if backend not in _TRACERS:
            own = dict.fromkeys(
                layer.name if type(layer).__name__ == "Lambda" else type(layer).__name__
                for layer in self.owner._flatten_layers()
                if type(layer).__name__ == "Lambda" or not is_keras_own(type(layer).__module__)
            )
            raise Unsupported(
                f"the code of {', '.join(own) or self.owner.name} can be traced on Keras's tensorflow and torch "
                f"backends, but not on {backend}. Build the model and load its weights with one of those as "
                "KERAS_BACKEND or, in a Sequential or functional model, describe such layers with "
                "layers={name: translate}"
            )
        with borrowed(self.owner):
            values: list[Value] = import_module(f".{_TRACERS[backend]}", __package__).trace(self, context)
        return values


class TracedModel(Network):
    runs_code = True
    source: Any
    call: Any
    describer: Any
    _names: list[str]  # of the outputs, once a run has shown them

    @classmethod
    def of(cls, model: Any, call: LiveCall, describer: "Describer") -> "TracedModel":
        saved = Saved(kind=type(model).__name__, name=model.name)
        inputs: list[Layer] = [InputLayer(saved=each) for each in call.inputs]
        return cls.model_construct(saved=saved, layers=inputs, source=model, call=call, describer=describer)

    def inputs(self) -> list[tuple[str, Layer | None]]:
        return [(layer.saved.name, layer) for layer in self.layers]

    def has_incidental_shape(self, version: Version) -> bool:
        return bool(self.call.has_incidental_shape)

    def is_stateful(self) -> bool:
        return any(getattr(layer, "stateful", False) for layer in self.source._flatten_layers())

    def is_time_major(self) -> bool:
        return any(getattr(layer, "time_major", False) for layer in self.source._flatten_layers())

    def run(self, context: Context, inputs: Sequence[MaskedValue]) -> list[MaskedValue]:
        def function(tensors: list[Any]) -> list[Any]:
            named = self.call.function(tensors)
            self._names = [name for name, _ in named]
            return [tensor for _, tensor in named]

        for warning in self.call.warnings:
            context.warn(warning)
        declared = [layer.saved.dtype for layer in self.layers]
        dtypes = [STORED_TYPE[x.value.kind] if each == "_infer" else each for each, x in zip(declared, inputs)]
        return list(map(MaskedValue, Code(self.source, function, inputs, dtypes, self.describer).traced(context)))

    def named_outputs(self, outputs: Sequence[MaskedValue]) -> list[tuple[str, Value]]:
        return [(name, output.value) for name, output in zip(self._names, outputs)]


class TracedLayer(SteppedCell):
    """The cell of an RNN, or what a TimeDistributed wraps."""

    source: Any
    describer: Any

    def translate(self, call: Call) -> list[MaskedValue]:
        def function(tensors: list[Any]) -> list[Any]:
            return flattened(self.source(tensors[0] if len(tensors) == 1 else tensors, training=False))

        return list(map(MaskedValue, self._traced(call.context, function, call.tensors)))

    def step(self, context: Context, x: Value, states: Sequence[Value]) -> tuple[Value, list[Value]]:
        def function(tensors: list[Any]) -> list[Any]:
            output, new = self.source(tensors[0], self._nested(tensors[1:]), training=False)
            if len(flattened(output)) != 1:
                raise Unsupported("the cell gives several outputs at each step")
            return flattened([output, new])

        output, *new = self._traced(context, function, [MaskedValue(each) for each in (x, *states)])
        return output, new

    def _nested(self, states: Sequence[Any]) -> Any:
        """As Keras passes them: in the structure of state_size, which tf.keras leaves off a lone state's list."""
        sizes, remaining = self.source.state_size, iter(states)
        if len(flattened(sizes)) != len(states) or not isinstance(sizes, list | tuple):
            return states[0] if len(states) == 1 and getattr(self.source, "_is_tf_rnn_cell", False) else tuple(states)
        return tuple(mapped(lambda _: next(remaining), sizes))

    def _traced(self, context: Context, function: Any, inputs: Sequence[MaskedValue]) -> list[Value]:
        own_type = self.source.compute_dtype if "float" in str(self.source.compute_dtype) else "float32"
        dtypes = [own_type if x.value.kind == "float" else STORED_TYPE[x.value.kind] for x in inputs]
        return Code(self.source, function, inputs, dtypes, self.describer).traced(context)


class Nesting:
    """The layers whose code is running, and what they pass down to those that they call."""

    def __init__(self, code: Code, context: Context) -> None:
        self._owner, self._path, self._training = code.owner, context.path, False

    @contextmanager
    def inside(self, layer: Any, kwargs: Mapping[str, Any]) -> Iterator[None]:
        outer = self._path, self._training
        self._path += () if layer is self._owner else (layer.name,)
        self._training = self._training if kwargs.get("training") is None else kwargs["training"]
        try:
            yield
        finally:
            self._path, self._training = outer

    def place(self) -> str:
        return "/".join(self._path)

    def bound(self, layer: Any, translation: Layer, args: Sequence[Any], kwargs: Mapping[str, Any]) -> "TableCall":
        named = dict(kwargs)
        if not args:
            args = [named.pop(next(iter(inspect.signature(layer.call).parameters)), None)]
        if named.get("training") is None:
            named["training"] = self._training
        return TableCall(translation, self._path, _with_lists(list(args)), _with_lists(named))


@dataclass(frozen=True)
class TableCall:
    """A call that traced code makes of a layer which has a translation."""

    translation: Layer
    path: tuple[str, ...]
    args: list[Any]
    kwargs: dict[str, Any]

    def tensors(self) -> list[Any]:
        return list(filter(_is_tensor, flattened([self.args, self.kwargs])))

    def translate(self, context: Context, inputs: Sequence[MaskedValue]) -> list[MaskedValue]:
        """`inputs` stand for `tensors()`."""
        remaining = iter(inputs)
        args, kwargs = mapped(lambda each: next(remaining) if _is_tensor(each) else each, [self.args, self.kwargs])
        outer, context.path = context.path, self.path
        try:
            return self.translation(context, args, kwargs)
        finally:
            context.path = outer


def code_failure(error: Exception) -> Error:
    """Keras wraps an exception in a report on each layer that it passes through."""
    text = re.split(r"(?:Call a|A)rguments received by", re.sub(r"\x1b\[\d+m", "", str(error)))[0]
    return Error(f"the model's code fails when it is traced: {type(error).__name__}: {' '.join(text.split())[-400:]}")


def _is_tensor(item: Any) -> bool:
    return hasattr(item, "shape") and hasattr(item, "dtype")


def _with_lists(nest: Any) -> Any:
    if isinstance(nest, dict):
        return {key: _with_lists(part) for key, part in nest.items()}
    return list(map(_with_lists, nest)) if isinstance(nest, list | tuple) else nest
