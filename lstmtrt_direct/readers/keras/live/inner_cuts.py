"""Cuts a live model at layers that only its code reaches: those of a subclassed model, or of a nested one.

A first trace shows which of the model's inputs are still needed. From then on the model is called with blanks for the
others, and the layers that are named as inputs give what they are told to.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from ...._errors import Error, Unsupported
from ..config import is_keras_own
from ..cutting import is_text_front, no_such_layer, warnings_at
from ..layer import Layer, Saved
from .borrowing import borrowed
from .framework import Handler, Keras, flattened, mapped, mask_of
from .graphs import LiveCall, Named, declared_by, saved_of
from .tensorflow_code import converted
from .traced import code_failure


class _Reached(BaseException):
    """Ends the model's call once the outputs are there. Keras would wrap an Exception."""


@dataclass
class _Survey:
    """What the first trace finds."""

    calls: Counter[str] = field(default_factory=Counter)
    replaced: dict[str, Any] = field(default_factory=dict)  # by a layer's name, placeholders for its outputs
    warnings: dict[str, list[str]] = field(default_factory=dict)
    results: dict[str, Any] = field(default_factory=dict)
    own_inputs: Sequence[Any] = ()
    needed: Collection[Any] = ()  # the ops that the outputs depend on


def cut_inside(model: Any, whole: LiveCall, inputs: Sequence[str], outputs: Sequence[str]) -> LiveCall:
    """At these layers, and behind any text layer."""
    survey = _surveyed(model, whole, inputs, outputs)
    if not (inputs or outputs or survey.replaced):
        return whole
    own_names = [each.name for each in whole.inputs]
    for name in (*inputs, *outputs, *survey.replaced):
        if name not in survey.calls and (name in outputs or name not in own_names):
            raise no_such_layer(name, list(survey.calls))
        if survey.calls[name] > 1:
            raise Error(f"layer {name!r} is called {survey.calls[name]} times; cut at a layer that is called once")
    names = dict.fromkeys([*(name for name in inputs if name in survey.replaced), *survey.replaced])
    parts = [(name, y) for name in names for y in flattened(survey.replaced[name]) if y.op in survey.needed]
    if unused := [name for name in inputs if name in names and all(name != own for own, _ in parts)]:
        raise Error(f"the outputs do not depend on the input {unused[0]!r}; leave it out of inputs")
    kept = [at for at, x in enumerate(survey.own_inputs) if x.op in survey.needed]
    declared = [*(declared_by(name, y) for name, y in parts), *(whole.inputs[at] for at in kept)]
    if not declared:
        raise Error("the outputs depend on no input; name other layers in outputs")

    def function(tensors: Sequence[Any]) -> Named:
        given = dict(zip([*(y.ref() for _, y in parts), *(survey.own_inputs[at].ref() for at in kept)], tensors))
        results: dict[str, Any] = {}

        def standing_for(placeholder: Any, sizes: Sequence[int | None] = ()) -> Any:
            if placeholder.ref() in given:
                return given[placeholder.ref()]
            if not placeholder.shape.rank:
                return tf.zeros([], placeholder.dtype)
            shape = [size or 1 for size in (sizes or placeholder.shape)[1:]]
            return tf.zeros([tf.shape(tensors[0])[0], *shape], placeholder.dtype)

        def handle(layer: Any, args: Any, kwargs: Any, proceed: Callable[[], Any]) -> Any:
            made = mapped(standing_for, survey.replaced[layer.name]) if layer.name in survey.replaced else proceed()
            if layer.name in outputs:
                results[layer.name] = made
                if len(results) == len(set(outputs)):
                    raise _Reached
            return made

        own = [standing_for(x, each.input_shape or ()) for x, each in zip(survey.own_inputs, whole.inputs)]
        with suppress(_Reached), Keras.of(model).intercepted(_on_real_calls(handle), keeps_outer=True):
            return whole.function(own)
        return [(name, y) for name in outputs for y in flattened(results[name])]

    warnings = [text for name in dict(parts) for text in survey.warnings[name]]
    return LiveCall(declared, function, whole.has_incidental_shape, warnings)


def _surveyed(model: Any, whole: LiveCall, inputs: Sequence[str], outputs: Sequence[str]) -> _Survey:
    survey = _Survey()

    def handle(layer: Any, args: Any, kwargs: Any, proceed: Callable[[], Any]) -> Any:
        survey.calls[layer.name] += 1
        described = Layer(saved=saved_of(layer))
        if is_text_front(described):
            made = _ids_of(layer, flattened([args, kwargs])[0])
        else:
            with nullcontext() if is_keras_own(type(layer).__module__) else converted(layer):
                made = proceed()
        if layer.name in inputs or is_text_front(described):
            survey.warnings[layer.name] = warnings_at(described, has_mask=mask_of(flattened(made)[0]) is not None)
            made = survey.replaced[layer.name] = mapped(lambda y: tf.compat.v1.placeholder(y.dtype, y.shape), made)
        if layer.name in outputs:
            survey.results[layer.name] = made
        return made

    def run(*tensors: Any) -> None:
        try:
            ends = [y for _, y in whole.function(tensors)]
        except Exception:  # what comes after the outputs need not be traceable
            if not outputs or len(survey.results) < len(set(outputs)):
                raise
        ends = flattened(survey.results) if outputs else ends
        survey.own_inputs, survey.needed = tensors, _behind(list(map(tf.convert_to_tensor, ends)))

    run.autograph_info__ = None  # type: ignore[attr-defined]  # AutoGraph is for the layers' code, not for this
    try:
        with borrowed(model), Keras.of(model).intercepted(_on_real_calls(handle)):
            tf.function(run).get_concrete_function(*(_spec(each, whole) for each in whole.inputs))
    except Exception as error:  # the model's own code may raise anything
        raise code_failure(error) from error
    return survey


def _on_real_calls(handler: Handler) -> Handler:
    """A Sequential of tf.keras that has no Input also calls its layers on symbols, whenever it meets a new shape."""
    symbolic: list[Any] = []

    def handle(layer: Any, args: Any, kwargs: Any, proceed: Callable[[], Any]) -> Any:
        if not symbolic and all(type(x).__name__ != "KerasTensor" for x in flattened(args)):
            return handler(layer, args, kwargs, proceed)
        symbolic.append(layer)
        try:
            return proceed()
        finally:
            symbolic.pop()

    return handle


def _spec(declared: Saved, whole: LiveCall) -> Any:
    shape = declared.input_shape
    if shape and whole.has_incidental_shape:
        shape = [None if axis < len(shape) - (len(shape) > 2) else size for axis, size in enumerate(shape)]
    return tf.TensorSpec(shape, "float32" if declared.dtype == "_infer" else declared.dtype)


def _ids_of(layer: Any, text: Any) -> Any:
    """What a text layer gives. It is not called, since Keras 3 does not record that an input held strings."""
    settings = layer.get_config()
    if settings.get("ragged") or settings.get("sparse") or not isinstance(text, tf.Tensor):
        raise Unsupported(f"layer {layer.name!r} gives a ragged or sparse tensor, which an engine cannot take")
    if type(layer).__name__ == "TextVectorization" and settings["output_mode"] == "int":
        return tf.TensorSpec([None, settings["output_sequence_length"]], "int64")
    dtype = "int64" if settings["output_mode"] == "int" else "float32"
    return tf.TensorSpec(layer.compute_output_shape(text.shape), dtype)


def _behind(tensors: Sequence[Any]) -> set[Any]:
    pending = [tensor.op for tensor in tensors]
    found = set(pending)
    while pending:
        new = {tensor.op for tensor in pending.pop().inputs} - found
        found |= new
        pending += new
    return found
