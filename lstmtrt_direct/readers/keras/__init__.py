"""Keras models, live or saved. Files are read from their config and weights, with no Keras installed."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..._errors import Error, located
from ...schema import Model
from ..formats import Format, detect
from ..request import Facts, Request
from . import files, live
from .custom import register_keras_layer
from .layers.activations import NAMES
from .parsing import parse_model
from .stores import listed, nested
from .stores.saved_model import SavedModel
from .table import GROUPS
from .translation import translate

__all__ = ["list_weights", "read_file", "read_live", "register_keras_layer", "supported"]


class FileFacts(Facts):
    architecture: Path | None = None
    keras_version: str | None = None


def read_live(source: Any, request: Request) -> Model:
    request.facts(Facts, "a live Keras model")
    request.refuse_tensor_names("a Keras model")
    version = live.version_of(source)
    network = parse_model(live.architecture(source), version)
    live.load_weights(network, source)
    return translate(network, version, request, "model")


def read_file(path: Path, file_format: Format, request: Request) -> Model:
    request.refuse_tensor_names("a Keras model")
    if file_format is Format.KERAS_SAVED_MODEL:
        return _read_saved_model(path if path.is_dir() else path.parent, request)
    facts = request.facts(FileFacts, "a Keras file")
    opened = files.open_archive(path) if file_format is Format.KERAS_ARCHIVE else files.open_hdf5(path)
    architecture = files.read_architecture(facts.architecture) if facts.architecture else opened.architecture
    if architecture is None:
        _weight_shapes(opened)
        raise Error(
            "the file holds weights but no architecture; give the JSON of model.to_json() "
            "with read(..., architecture='model.json') or --set architecture=model.json"
        )
    version = files.saving_version(architecture, opened.version, opened.weights.text("backend"), facts.keras_version)
    network = parse_model(architecture, version)
    if (root := listed.root_of(opened.weights)) is None:
        nested.load(network, opened.weights)
    else:
        listed.load(network, opened.weights, root, version)
    kind = "archive" if file_format is Format.KERAS_ARCHIVE else "HDF5 file"
    model = translate(network, version, request, "weights and JSON" if facts.architecture else kind)
    return _read_from(model, [*opened.files, *filter(None, [facts.architecture])])


def list_weights(path: Path) -> list[tuple[str, tuple[int, ...]]] | None:
    """The names and shapes in a file of weights alone. None for anything else."""
    with located(str(path)):
        if detect(path) is not Format.KERAS_HDF5:
            return None
        opened = files.open_hdf5(path)
        return _weight_shapes(opened) if opened.architecture is None else None


def supported() -> dict[str, list[str]]:
    """The layers that have a translation, by group."""
    return {group: list(GROUPS[group]) for group in sorted(GROUPS)} | {"Activation names": list(NAMES)}


def _read_saved_model(folder: Path, request: Request) -> Model:
    request.facts(Facts, "a Keras SavedModel")
    saved = SavedModel(folder)
    version = files.saving_version(saved.root, None, None, None)
    network = parse_model(saved.root, version)
    saved.load_weights(network)
    return _read_from(translate(network, version, request, "SavedModel"), saved.files())


def _weight_shapes(opened: files.Opened) -> list[tuple[str, tuple[int, ...]]]:
    contents = opened.weights
    if (root := listed.root_of(contents)) is not None:
        groups = listed.groups(contents, root).items()
        return [
            (name if name.startswith(f"{layer}/") else f"{layer}/{name}", array.shape)
            for layer, weights in groups
            for name, array in weights
        ]
    if found := [(name, array.shape) for name, array in sorted(contents.arrays.items()) if "vars/" in name]:
        return found
    raise Error("this HDF5 file was not written by Keras: it holds neither a model nor a model's weights")


def _read_from(model: Model, paths: Iterable[Path]) -> Model:
    return model.model_copy(update={"source_files": tuple(map(os.path.abspath, paths))})
