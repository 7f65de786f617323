"""A Keras model, run by Keras."""

import json
import sys
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ..._limits import MAX_CONFIG_BYTES
from ...readers.formats import Format
from ...readers.keras import files, live, supported
from ...readers.keras.config import is_keras_own
from ...readers.keras.version import Version
from ...schema.base import NDArray
from ...schema.host_arrays import to_numpy
from . import keras_layers
from .runner import CannotRun, LayerResult, Probe, SourceRunner, leaves

_MOST_EAGER_STEPS = 80  # which take as long as making a graph
# What a config holds besides layers, initialisers, regularisers and constraints.
_PLAIN_ENTRIES = {
    "Functional", "Model", "Sequential", "DTypePolicy", "FloatDTypePolicy", "Policy",
    "__keras_tensor__", "__tuple__", "__slice__", "__ellipsis__", "__numpy__", "__tensor__", "TensorShape",
}  # fmt: skip


def load_keras(path: Path, file_format: Format, facts: Mapping[str, Any]) -> Any:
    """Keras's own loader may run what a file says, so it gets only a config that has been looked through."""
    opened = files.open_archive(path) if file_format is Format.KERAS_ARCHIVE else files.open_hdf5(path)
    stated = facts.get("architecture")
    architecture = files.read_architecture(Path(stated)) if stated else opened.architecture
    keras = _keras_for(files.saving_version(architecture, opened.version, None, facts.get("keras_version")))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the optimiser, which is left out
        config = _inert(_config(path, opened, stated), _harmless_classes(keras))
        if keras.__version__.startswith("3.") and "module" not in config:  # the older form that HDF5 files keep
            model = import_module("keras.src.legacy.saving.saving_utils").model_from_config(config)
        else:
            model = keras.models.model_from_json(json.dumps(config))
        model.load_weights(str(path / "model.weights.h5" if path.is_dir() else path))
    return model


def _config(path: Path, opened: files.Opened, architecture: str | None) -> Any:
    """The JSON as Keras wrote it, which the reader does not keep."""
    if architecture or path.is_dir():
        config = json.loads(Path(architecture or path / "config.json").read_bytes())
        return json.loads(config) if isinstance(config, str) else config
    if text := opened.weights.text("model_config"):
        return json.loads(text)
    with zipfile.ZipFile(path) as archive, archive.open("config.json") as file:
        return json.loads(file.read(MAX_CONFIG_BYTES))


def _keras_for(version: Version) -> ModuleType:
    """Another Keras may well load the file, but with its own hard_sigmoid and its own rules for masks."""
    if version.is_standalone:
        raise CannotRun(f"it was saved by {version}, whose rules no current Keras follows")
    for package in ("keras",) if version.major == 3 else ("tf_keras", "keras"):
        if find_spec(package) and (keras := import_module(package)).__version__.startswith(f"{version.major}."):
            return keras
    raise CannotRun(f"it needs {'Keras 3' if version.major == 3 else 'tf_keras'}, which is not installed")


def _harmless_classes(keras: ModuleType) -> set[str]:
    settings = (keras.initializers, keras.regularizers, keras.constraints)
    names = {name for module in settings for name, item in vars(module).items() if isinstance(item, type)}
    return (names | _PLAIN_ENTRIES | {name for group in supported().values() for name in group}) - {"Lambda"}


def _inert(entry: Any, harmless: set[str]) -> Any:
    if isinstance(entry, list):
        return [_inert(part, harmless) for part in entry]
    if not isinstance(entry, dict):
        return entry
    name, module = entry.get("class_name"), entry.get("module")
    if name is not None and (name not in harmless or not (module is None or is_keras_own(module))):
        raise CannotRun(f"loading its {name} in Keras could run code from the file")
    return {key: _inert(part, harmless) for key, part in entry.items() if key != "compile_config"}


class KerasRunner(SourceRunner):
    def __init__(self, model: Any) -> None:
        self._model = model
        self.description = str(live.version_of(model))
        self._widened = keras_layers.mixed_layers(model)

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
        function = keras_layers.as_graph(self._model) if steps > _MOST_EAGER_STEPS else None
        return [_predict(self._model, call, function) for call in calls]

    def significant_bits(self, inputs: Sequence[NDArray]) -> int:
        return keras_layers.significant_bits(self._model, self._widened)

    @contextmanager
    def probed(self) -> Iterator[Probe]:
        inputs = set(map(id, self._model.inputs))
        found = [pair for pair in keras_layers.tensors_in_order(self._model) if id(pair[1]) not in inputs]
        source = self._functional([tensor for _, tensor in found])
        yield Probe(source, KerasRunner(source), [f"in {layer.name} ({type(layer).__name__})" for layer, _ in found])

    def _functional(self, outputs: list[Any]) -> Any:
        """A second model on the same layers."""
        return next(base for base in type(self._model).__mro__ if base.__name__ == "Model")(self._model.inputs, outputs)

    def predictor(self, inputs: Sequence[NDArray]) -> Callable[[], Any]:
        """The bare call, for timing. It moves a stateful model's state on."""
        return partial(_predict, self._model, inputs)

    def layer_results(self, inputs: Sequence[NDArray]) -> list[LayerResult]:
        """Nested models are not opened."""
        layers = [layer for layer in self._model.layers if hasattr(layer, "return_sequences")]
        if not layers:
            return []
        (outputs,) = KerasRunner(self._functional([next(leaves(each.output)) for each in layers])).run([inputs])
        results = []
        for layer, y in zip(layers, outputs):
            directions = _directions_in_output(layer)
            time_axis = 1 if y.ndim == 3 else None
            halves = np.split(y, len(directions), -1)
            results += [LayerResult(layer.name, name, half, time_axis) for name, half in zip(directions, halves)]
        return results

    @contextmanager
    def _from_zero_state(self) -> Iterator[None]:
        stateful = [layer for layer in self._model._flatten_layers() if getattr(layer, "stateful", False)]
        states = [state for layer in stateful for state in leaves(getattr(layer, "states", None))]
        saved = [np.array(state.numpy()) for state in states]
        try:
            for state, value in zip(states, saved):
                state.assign(np.zeros_like(value))
            yield
        finally:
            for state, value in zip(states, saved):
                state.assign(value)


def _directions_in_output(layer: Any) -> tuple[str, ...]:
    if not hasattr(layer, "backward_layer"):
        return ("backward" if layer.go_backwards else "forward",)
    even = (
        layer.merge_mode == "concat" and layer.forward_layer.cell.output_size == layer.backward_layer.cell.output_size
    )
    return ("forward", "backward") if even else ("",)


def _nested(model: Any, inputs: Sequence[NDArray]) -> Any:
    nest = getattr(model, "input", None)
    if isinstance(nest, Mapping):
        by_tensor = {id(tensor): x for tensor, x in zip(model.inputs, inputs)}
        return {key: by_tensor[id(tensor)] for key, tensor in nest.items()}
    return list(inputs) if len(inputs) > 1 else inputs[0]


def _predict(model: Any, inputs: Sequence[NDArray], function: Any = None) -> list[NDArray]:
    tensorflow = sys.modules.get("tensorflow")
    # On a GPU, TensorFlow would use TF32.
    with tensorflow.device("/CPU:0") if tensorflow else nullcontext(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the model's own style, which is not what is being checked
        outputs = (function or model)(_nested(model, inputs), training=False)
    return [to_numpy(y, "an output of the source") for y in leaves(outputs)]
