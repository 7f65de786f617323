"""The layers inside a live Keras model: their precision, and the tensors between them."""

import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ...readers.keras.config import is_keras_own
from .runner import FP32_BITS, QUANTISED_BITS, leaves

_BITS = {"float16": 11, "bfloat16": 8}


def mixed_layers(model: Any) -> list[Any]:
    """Those that keep float32 weights, but compute in fewer bits."""
    layers = model._flatten_layers()
    return [each for each in layers if each.compute_dtype in _BITS and each.variable_dtype == "float32"]


@contextmanager
def in_float32(layers: list[Any]) -> Iterator[None]:
    """Without their own rounding, mixed-precision layers can be held to the tolerance of any other."""
    saved = [{name: item for name, item in vars(layer).items() if "dtype" in name} for layer in layers]
    try:
        for layer in layers:
            if hasattr(layer, "_set_dtype_policy"):
                layer._set_dtype_policy("float32")
            else:
                vars(layer)["_dtype_policy"] = type(layer.dtype_policy)("float32")
        yield
    finally:
        for layer, attributes in zip(layers, saved):
            vars(layer).update(attributes)


def significant_bits(model: Any, widened: list[Any]) -> int:
    layers = [each for each in model._flatten_layers() if each not in widened]
    if any(getattr(each, "quantization_mode", None) for each in layers):
        return QUANTISED_BITS
    tensors = [] if widened else [tensor for _, tensor in tensors_in_order(model)]
    types = [*(each.compute_dtype for each in layers), *(getattr(each.dtype, "name", each.dtype) for each in tensors)]
    return min(_BITS.get(each, FP32_BITS) for each in types)


def has_own_code(model: Any) -> bool:
    layers = model._flatten_layers()
    return not all(is_keras_own(type(each).__module__) and type(each).__name__ != "Lambda" for each in layers)


def _own_attributes(model: Any) -> list[Any]:
    layers = [each for each in model._flatten_layers() if not is_keras_own(type(each).__module__)]
    return [item for layer in layers for item in vars(layer).values()]


def variables(model: Any) -> list[Any]:
    """Keras 3 does not list the tf.Variables that a layer holds."""
    return [*model.variables, *(item for item in _own_attributes(model) if hasattr(item, "assign_add"))]


def counts(model: Any) -> list[float]:
    """The numbers that the user's layers hold, and the lengths of their collections."""
    items = [len(item) if isinstance(item, list | dict | deque) else item for item in _own_attributes(model)]
    return [item for item in items if type(item) in (int, float)]


def as_graph(model: Any, run: Callable[[Any], Any]) -> Any:
    """`run` as a tf.function, if the model is on TensorFlow with no code of the user's, which may need eager mode."""
    if has_own_code(model):
        return None
    variable = next(iter(model.weights), None)
    tensorflow = sys.modules.get("tensorflow")
    if not tensorflow or not any(
        isinstance(each, tensorflow.Variable) for each in (variable, getattr(variable, "value", None))
    ):
        return None
    function = tensorflow.function(run, autograph=False)

    def call(tensors: Any) -> Any:
        """Not by calling `function` itself, which would log a warning about retracing after a few models."""
        return function.get_concrete_function(tensors)(tensors)

    return call


def tensors_in_order(model: Any) -> Iterator[tuple[Any, Any]]:
    """Each layer or operation of a functional or sequential model, with each tensor that it gives."""
    by_depth = getattr(getattr(model, "_functional", None) or model, "_nodes_by_depth", {})
    for depth in sorted(by_depth, reverse=True):
        for node in by_depth[depth]:
            layer = node.operation if hasattr(node, "operation") else node.layer
            yield from ((layer, tensor) for tensor in leaves(node.outputs) if hasattr(tensor, "dtype"))
