"""The config and weights of a model in memory, which then take the same way as a file's."""

import sys
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._errors import Error, Unsupported
from . import config
from .config import is_keras_own
from .custom import REGISTERED
from .layer import Layer
from .version import Version


def version_of(model: Any) -> Version:
    base = next(
        (each for each in type(model).__mro__ if each.__name__ == "Model" and is_keras_own(each.__module__)), None
    )
    if base is None:
        raise Error(f"a {type(model).__name__} is not a Keras model; wrap a layer in keras.Sequential")
    package = base.__module__.partition(".")[0]
    modules = [sys.modules.get(name) for name in (f"{package}.python.keras", f"{package}.src", package)]
    return Version.parse(
        next((module.__version__ for module in modules if module and hasattr(module, "__version__")), None)
    )


def architecture(model: Any) -> Any:
    if not is_keras_own(type(model).__module__):
        return {"class_name": type(model).__name__, "module": type(model).__module__, "config": {}}
    if not model.built:
        raise Error("the model has no weights yet; give it a keras.Input, or call it once")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about saving lambdas, which are not saved here
            text = model.to_json()
    except (NotImplementedError, TypeError, ValueError) as error:
        raise Error(f"Keras cannot describe the model: {error}") from error
    return config.decode(text, "the model's config")


def load_weights(layer: Layer, source: Any) -> None:
    for attribute, part in layer.parts().items():
        inner = getattr(source, attribute)
        for child, held in [(part, inner)] if isinstance(part, Layer) else _paired(part, inner, attribute):
            load_weights(child, held)
    if not layer.parts():
        _check_functions(layer, source)
        layer.load([np.asarray(array) for array in source.get_weights()])


def _paired(layers: Sequence[Layer], held: Sequence[Any], attribute: str) -> list[tuple[Layer, Any]]:
    if attribute == "cells":
        return list(zip(layers, held, strict=True))
    by_name = {each.name: each for each in held}  # input layers and operations may be missing
    return [(layer, by_name[layer.saved.name]) for layer in layers if layer.weighted() or layer.saved.name in by_name]


def _check_functions(layer: Layer, source: Any) -> None:
    """A config gives a function's name only, so the user's own hard_sigmoid would pass for that of Keras."""
    for attribute in ("activation", "recurrent_activation"):
        function = getattr(source, attribute, None) if attribute in type(layer).model_fields else None
        name = getattr(function, "__name__", None)
        if name and name not in REGISTERED and not is_keras_own(function.__module__):
            raise Unsupported(
                f"{layer}: its {attribute} {name!r} is from {function.__module__}, not from Keras; "
                f"register it with lt.register_keras_layer({name!r}, ...)"
            )
