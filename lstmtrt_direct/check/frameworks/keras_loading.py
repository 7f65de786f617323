"""Loads a Keras file into Keras, where that runs no code from it."""

import json
import warnings
import zipfile
from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from ..._limits import MAX_CONFIG_BYTES
from ...readers.formats import Format
from ...readers.keras import files, supported
from ...readers.keras.config import is_keras_own
from ...readers.keras.version import Version
from .runner import CannotRun

# What a config holds besides layers, initialisers, regularisers and constraints.
_PLAIN_ENTRIES = {
    "Functional", "Model", "Sequential", "DTypePolicy", "FloatDTypePolicy", "Policy",
    "__keras_tensor__", "__tuple__", "__slice__", "__ellipsis__", "__numpy__", "__tensor__", "TensorShape",
}  # fmt: skip


def load_keras(path: Path, file_format: Format, facts: Mapping[str, Any]) -> Any:
    """Keras's own loader may run what a file says, so it gets only a config that has been looked through."""
    opened = files.open_archive(path) if file_format is Format.KERAS_ARCHIVE else files.open_hdf5(path)
    stated = files.StatedArchitecture.of(facts.get("architecture"))
    architecture = stated.decoded() if stated else opened.architecture
    keras = _keras_for(files.saving_version(architecture, opened.version, None, facts.get("keras_version")))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the optimiser, which is left out
        config = _inert(_config(path, opened, stated), _harmless_classes(keras))
        if keras.__version__.startswith("3.") and "module" not in config:  # the older form that HDF5 files keep
            model = import_module("keras.src.legacy.saving.saving_utils").model_from_config(config)
        else:
            model = keras.models.model_from_json(json.dumps(config))
        if any(getattr(layer, "input_vocabulary", True) is None for layer in model._flatten_layers()):
            raise CannotRun("its vocabulary is not among its weights")
        model.load_weights(str(path / "model.weights.h5" if path.is_dir() else path))
    return model


def _config(path: Path, opened: files.Opened, stated: files.StatedArchitecture | None) -> Any:
    """The JSON as Keras wrote it, which the reader does not keep."""
    if stated or path.is_dir():
        config = json.loads(stated.text if stated else (path / "config.json").read_bytes())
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
