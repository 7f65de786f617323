"""A Keras model, run by Keras."""

import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import numpy as np

from ...readers.keras.live.borrowing import borrowed
from ...readers.keras.live.calling import call_of
from ...readers.keras.live.framework import Keras, own_base
from ...readers.keras.reading import DECODING_FACTS
from ...readers.request import typed_value
from ...schema.base import NDArray
from ...schema.host_arrays import to_numpy
from . import keras_layers
from .runner import CannotRun, LayerResult, Probe, SourceRunner, leaves

_MOST_EAGER_STEPS = 80  # which take as long as making a graph


class KerasRunner(SourceRunner):
    def __init__(
        self, model: Any, examples: tuple[Any, ...] | None = None, facts: Mapping[str, Any] | None = None
    ) -> None:
        facts = facts or {}
        if any(facts.get(name) is not None for name in DECODING_FACTS):
            raise CannotRun("Keras runs it only teacher-forced; leave out start_token and the like to compare that")
        inputs, outputs = ([each] if isinstance(each, str) else each for each in map(facts.get, ("inputs", "outputs")))
        constants = facts.get("constants")
        self._model, self._keras, self._is_cut = model, Keras.of(model), bool(inputs or outputs)
        self._call = call_of(
            model, examples, inputs, outputs, typed_value(constants) if isinstance(constants, str) else constants
        )
        self._widened = keras_layers.mixed_layers(model)
        self.description = str(self._keras.version)
        self.may_remember = keras_layers.has_own_code(model)

    def run(self, calls: Sequence[Sequence[NDArray]]) -> list[list[Any]]:
        if self._widened:
            # It fails where the model's states or its own casts are in fewer bits.
            with suppress(Exception), keras_layers.in_float32(self._widened), self._from_zero_state():
                return self._predictions(calls)
            self._widened = []
        with self._from_zero_state():
            return self._predictions(calls)

    def _predictions(self, calls: Sequence[Sequence[NDArray]]) -> list[list[Any]]:
        steps = len(calls) * max((x.shape[1] for x in calls[0] if x.ndim > 1), default=0)
        function = keras_layers.as_graph(self._model, self._outputs) if steps > _MOST_EAGER_STEPS else None
        results, counts = [], [keras_layers.counts(self._model)]
        for call in calls:
            results.append(self._predict(call, function))
            counts.append(keras_layers.counts(self._model))
        self.changed, self.unsettled = counts[0] != counts[-1], len(calls) > 1 and counts[-2] != counts[-1]
        return results

    def _outputs(self, inputs: Sequence[Any]) -> list[Any]:
        return [y for _, y in self._call.function(inputs)]

    def _predict(self, inputs: Sequence[NDArray], function: Any = None) -> list[NDArray]:
        tensorflow = sys.modules.get("tensorflow")
        # On a GPU, TensorFlow would use TF32.
        with tensorflow.device("/CPU:0") if tensorflow else nullcontext(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the model's own style, which is not what is being checked
            tensors = [self._keras.tensor(x, each.dtype) for x, each in zip(inputs, self._call.inputs, strict=True)]
            outputs = (function or self._outputs)(tensors)
        return [to_numpy(y, "an output of the source") for y in outputs]

    def significant_bits(self, inputs: Sequence[NDArray]) -> int:
        return keras_layers.significant_bits(self._model, self._widened)

    @contextmanager
    def probed(self) -> Iterator[Probe]:
        if self._is_cut or self._call.warnings or not getattr(self._model, "inputs", None):
            raise CannotRun("it is not a whole graph of layers")
        inputs = set(map(id, self._model.inputs))
        found = [pair for pair in keras_layers.tensors_in_order(self._model) if id(pair[1]) not in inputs]
        source = own_base(self._model, "Model")(self._model.inputs, [tensor for _, tensor in found])  # type: ignore[misc]
        yield Probe(source, KerasRunner(source), [f"in {layer.name} ({type(layer).__name__})" for layer, _ in found])

    def predictor(self, inputs: Sequence[NDArray]) -> Callable[[], Any]:
        """The bare call, for timing. It moves a stateful model's state on."""
        return partial(self._predict, inputs)

    def layer_results(self, inputs: Sequence[NDArray]) -> list[LayerResult]:
        results: list[LayerResult] = []
        running: list[Any] = []

        def record(layer: Any, args: Any, kwargs: Any, proceed: Callable[[], Any]) -> Any:
            if running or not (hasattr(layer, "return_sequences") or hasattr(layer, "layer")):
                return proceed()
            running.append(layer)  # the layers that a wrapper calls are not looked at
            outputs = proceed()
            running.pop()
            if hasattr(layer, "return_sequences"):
                y, directions = to_numpy(next(leaves(outputs)), layer.name), _directions_in_output(layer)
                halves = zip(directions, np.split(y, len(directions), -1))
                results.extend(LayerResult(layer.name, name, half, 1 if y.ndim == 3 else None) for name, half in halves)
            return outputs

        with self._from_zero_state(), self._keras.intercepted(record):
            self._predict(inputs)
        return results

    @contextmanager
    def _from_zero_state(self) -> Iterator[None]:
        """Afterwards the states are as they were, and so is whatever the model's own code assigns."""
        stateful = [layer for layer in self._model._flatten_layers() if getattr(layer, "stateful", False)]
        states = [state for layer in stateful for state in leaves(getattr(layer, "states", None))]
        others = keras_layers.variables(self._model) if self.may_remember else []
        saved = [
            (each, to_numpy(each.numpy(), "a variable").copy())
            for each in (*states, *others)
            if hasattr(each, "assign")
        ]
        try:
            for state, (_, value) in zip(states, saved):
                state.assign(np.zeros_like(value))
            with borrowed(self._model):
                yield
        finally:
            for variable, value in saved:
                if not np.array_equal(variable.numpy(), value):
                    variable.assign(value)


def _directions_in_output(layer: Any) -> tuple[str, ...]:
    if not hasattr(layer, "backward_layer"):
        return ("backward" if layer.go_backwards else "forward",)
    even = (
        layer.merge_mode == "concat" and layer.forward_layer.cell.output_size == layer.backward_layer.cell.output_size
    )
    return ("forward", "backward") if even else ("",)
