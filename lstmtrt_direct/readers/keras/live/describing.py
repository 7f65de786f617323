"""The configs and weights of live layers, which then take the same way as a file's."""

import inspect
import json
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ...._errors import Unsupported
from ....schema.base import NDArray
from ....schema.host_arrays import to_numpy
from .. import config
from ..config import is_keras_own
from ..layer import Layer, Saved, SteppedCell
from ..layers import Refused
from ..parsing import Parser
from ..registry import Registry
from ..table import GROUPS, LAYERS
from .calling import has_input
from .framework import Keras, flattened, own_base, runs_as
from .traced import TracedLayer

_OVER_TIME = (
    "return_sequences", "return_state", "go_backwards", "stateful", "unroll", "time_major", "zero_output_for_mask",
)  # fmt: skip
_SETTING_UP = {"__init__", "build", "get_config", "from_config", "compute_output_shape"}
_UNKNOWN = {"module": "user", "config": {}}  # makes the parser refuse an entry
_CONFIG_ERRORS = (NotImplementedError, TypeError, ValueError, AttributeError)


class Describer:
    def __init__(self, keras: Keras, registry: Registry) -> None:
        self.keras, self.registry = keras, registry
        self._translations: dict[int, tuple[Any, Layer | None]] = {}

    def architecture(self, model: Any) -> dict[str, Any] | None:
        """As `to_json` gives it, but with what the layers really hold. None if only the model's code can tell."""
        base = own_base(model, "Sequential", "Functional")
        if base is None or not runs_as(model, base):
            return None
        try:
            if type(model) is not base and base.__name__ == "Functional":
                model = base(model.input, model.output, name=model.name)
            settings = _config(model)
        except _CONFIG_ERRORS:  # a layer of the user's cannot describe itself
            return None
        by_name = {layer.name: layer for layer in model.layers}
        for entry in settings["layers"]:
            if layer := by_name.get(entry.get("name") or entry["config"].get("name")):
                entry.update(self._corrected(entry, layer))
        return {"class_name": base.__name__, "module": "keras", "config": settings, "has_input": has_input(model)}

    def translation(self, layer: Any) -> Layer | None:
        """The table's or the registered translation of a layer that traced code calls, with its weights."""
        if id(layer) not in self._translations:
            self._translations[id(layer)] = layer, self._parsed(layer)
        return self._translations[id(layer)][1]

    def load_weights(self, layer: Layer, source: Any) -> None:
        for attribute, part in layer.parts().items():
            inner = getattr(source, attribute)
            for child, held in [(part, inner)] if isinstance(part, Layer) else _paired(part, inner, attribute):
                self.load_weights(child, held)
        if layer.parts() or isinstance(layer, TracedLayer | Refused):
            return
        is_lookup = layer.saved.kind == "IntegerLookup"
        layer.load([np.asarray(array) for array in ([source.get_vocabulary()] if is_lookup else source.get_weights())])

    def _parsed(self, layer: Any) -> Layer | None:
        kind = "RNN" if _only_sets_up_an_rnn(layer) else type(layer).__name__
        if not self._is_registered(layer) and (
            kind not in LAYERS or kind in (*GROUPS["Models"], *GROUPS["Operations"])
        ):
            return None
        parser = Parser(self.keras.version, self.registry)
        parsed = parser.layer(self._entry(layer))
        if parser.problems:
            return None
        self.load_weights(parsed, layer)
        return parsed

    def _is_registered(self, layer: Any) -> bool:
        return (layer.name if type(layer).__name__ == "Lambda" else type(layer).__name__) in self.registry

    def _entry(self, layer: Any) -> dict[str, Any]:
        entry: dict[str, Any] = {"class_name": type(layer).__name__, "module": type(layer).__module__}
        entry["config"] = {"name": layer.name}
        with suppress(*_CONFIG_ERRORS):
            entry["config"] = _config(layer)
        return entry | self._corrected(entry, layer)

    def _corrected(self, entry: dict[str, Any], layer: Any) -> dict[str, Any]:
        """What a config gets wrong: it names functions and classes only, and a wrapper's may be out of date."""
        kind, settings = type(layer).__name__, entry["config"]
        if self._is_registered(layer) and not (kind in LAYERS and is_keras_own(type(layer).__module__)):
            return {"class_name": kind, "module": type(layer).__module__}
        if own_base(layer, "Sequential", "Functional"):
            return self.architecture(layer) or _UNKNOWN
        if "call" in vars(layer) and kind not in GROUPS["Operations"]:
            return _UNKNOWN
        if not is_keras_own(type(layer).__module__):
            if not _only_sets_up_an_rnn(layer):
                return _UNKNOWN
            kind = "RNN"
        if getattr(layer, "_could_use_gpu_kernel", False):  # tf.keras then heeds no later change of the activations
            return {"config": settings | {"activation": "tanh", "recurrent_activation": "sigmoid"}}
        if hasattr(layer, "cell") and (getattr(layer, "_num_constants", None) or len(flattened(layer.input_spec)) > 1):
            return _UNKNOWN  # tf.keras passes constants and further sequences just as it passes an initial state
        if kind == "RNN" or (kind in ("LSTM", "GRU", "SimpleRNN") and not self._is_plain(layer.cell)):
            over_time = {name: getattr(layer, name) for name in _OVER_TIME if hasattr(layer, name)}
            kept = {name: settings[name] for name in ("dtype", "batch_input_shape") if name in settings}
            cell = {"name": layer.name, "cell": self._cell(layer.cell)}
            return {"class_name": "RNN", "module": "keras", "config": kept | over_time | cell}
        if kind == "Bidirectional":
            halves = {"layer": self._entry(layer.forward_layer), "backward_layer": self._entry(layer.backward_layer)}
            return {"config": settings | halves | {"merge_mode": layer.merge_mode}}
        if kind == "TimeDistributed":
            return {"config": settings | {"layer": self._distributed(layer.layer)}}
        return {} if self._has_known_functions(layer) else _UNKNOWN

    def _is_plain(self, cell: Any) -> bool:
        return is_keras_own(type(cell).__module__) and "call" not in vars(cell) and self._has_known_functions(cell)

    def _has_known_functions(self, layer: Any) -> bool:
        """A config gives a function's name only, so the user's own hard_sigmoid would pass for that of Keras."""
        functions = [getattr(layer, name, None) for name in ("activation", "recurrent_activation")]
        return all(
            getattr(each, "__name__", None) in self.registry or is_keras_own(getattr(each, "__module__", None))
            for each in functions
            if callable(each)
        )

    def _cell(self, cell: Any) -> Any:
        if type(cell).__name__ == "StackedRNNCells" and is_keras_own(type(cell).__module__):
            cells = [self._cell(each) for each in cell.cells]
            return {"class_name": "StackedRNNCells", "config": {"name": cell.name, "cells": cells}}
        if not isinstance(cell, self.keras.layer_class):
            return {"class_name": type(cell).__name__, **_UNKNOWN}
        parsed = self.translation(cell) or self._traced(cell)
        if not isinstance(parsed, SteppedCell):
            return parsed
        try:
            return parsed.model_copy(update={"live_states": self._first_states(cell)})
        except Unsupported:
            return {"class_name": type(cell).__name__, **_UNKNOWN}

    def _distributed(self, layer: Any) -> Any:
        """tf.keras folds time into the batch by itself, and has its own rules for masks, so it is traced whole."""
        entry, parser = self._entry(layer), Parser(self.keras.version, self.registry)
        parser.layer(entry)
        return self._traced(layer) if parser.problems and self.keras.version.major == 3 else entry

    def _traced(self, layer: Any) -> Layer:
        return TracedLayer(saved=Saved(kind=type(layer).__name__, name=layer.name), source=layer, describer=self)

    def _first_states(self, cell: Any) -> list[NDArray]:
        """One row of each."""
        if not hasattr(cell, "get_initial_state"):
            sizes = [list(size) if hasattr(size, "as_list") else size for size in flattened(cell.state_size)]
            return [np.zeros(size, np.float32) for size in sizes]
        arguments = {"inputs": None, "dtype": cell.compute_dtype} if self.keras.version.major == 2 else {}
        states = cell.get_initial_state(batch_size=2, **arguments)
        rows = [to_numpy(each, "an initial state") for each in flattened(states)]
        if any(len(each) != 2 or not np.array_equal(*each) for each in rows):
            raise Unsupported("its initial state differs from row to row")
        return [each[0] for each in rows]


def _only_sets_up_an_rnn(layer: Any) -> bool:
    """Packages wrap their cell in a subclass of RNN, which then runs just as RNN does."""
    base, classes = own_base(layer, "RNN"), type(layer).__mro__
    own = classes[: classes.index(base)] if base else ()
    if not own or any(is_keras_own(each.__module__) for each in own):
        return False
    changed = {name for each in own for name, item in vars(each).items() if inspect.isroutine(item)} - _SETTING_UP
    return not any(hasattr(base, name) for name in changed)


def _config(layer: Any) -> Any:
    def plain(item: Any) -> Any:
        if hasattr(item, "as_list") or hasattr(item, "tolist"):
            return item.as_list() if hasattr(item, "as_list") else item.tolist()
        raise TypeError(f"{item!r} is not plain data")

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about saving lambdas, which are not saved here
        if hasattr(layer, "to_json"):
            return config.decode(layer.to_json(), "the model's config")["config"]
        return config.decode(json.dumps(layer.get_config(), default=plain), "the layer's config")


def _paired(layers: Sequence[Layer], held: Sequence[Any], attribute: str) -> list[tuple[Layer, Any]]:
    if attribute == "cells":
        return list(zip(layers, held, strict=True))
    by_name = {each.name: each for each in held}  # input layers and operations may be missing
    return [(layer, by_name[layer.saved.name]) for layer in layers if layer.saved.name in by_name]
