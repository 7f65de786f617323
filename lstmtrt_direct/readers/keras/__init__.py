"""Keras models, live or saved. Files are read from their config and weights, with no Keras installed."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..._errors import Error, Unsupported, located
from ...schema import Model
from ...schema.model import Note
from ..formats import Format, detect
from ..request import Request
from ..tensorflow.files.locate import locate, parts_of
from . import files, keras_1
from .layers import Network
from .layers.activations import NAMES
from .live import read_live
from .parsing import parse_model
from .reading import KerasFacts, model_of, wanted_part
from .registry import register_keras_layer, registry_with
from .stores import listed, nested, objects
from .stores.saved_model import SavedModel
from .table import GROUPS
from .version import Version

__all__ = ["list_weights", "read_checkpoint", "read_file", "read_live", "register_keras_layer", "supported"]


class FileFacts(KerasFacts):
    architecture: str | Path | dict[str, Any] | None = None  # the JSON or its path; `readers` takes file.py:function
    keras_version: str | None = None


def read_file(path: Path, file_format: Format, request: Request) -> Model:
    if file_format is Format.KERAS_SAVED_MODEL:
        return _read_saved_model(path if path.is_dir() else path.parent, request)
    facts = request.facts(FileFacts, "a Keras file")
    opened = files.open_archive(path) if file_format is Format.KERAS_ARCHIVE else files.open_hdf5(path)
    stated = files.StatedArchitecture.of(facts.architecture)
    architecture = stated.decoded() if stated else opened.architecture
    if architecture is None:
        _weight_shapes(opened)
        raise Error(
            "the file holds weights but no architecture; give the JSON of model.to_json() with "
            "read(..., architecture='model.json') or --set architecture=model.json, or the code that builds the model "
            "as architecture='file.py:function'"
        )
    version = files.saving_version(architecture, opened.version, opened.weights.text("backend"), facts.keras_version)
    root = listed.root_of(opened.weights)
    if version.major == 1 and root is not None:
        names = [name for group in listed.groups(opened.weights, root).values() for name, _ in group]
        version = replace(version, backend=keras_1.backend_of(names))

    def load(network: Network) -> None:
        if root is None:
            nested.load(network, opened.weights)
        else:
            listed.load(network, opened.weights, root, version)

    kind = "weights and JSON" if stated else "archive" if file_format is Format.KERAS_ARCHIVE else "HDF5 file"
    model = _read(architecture, version, load, request, facts, kind)
    return _read_from(model, [*opened.files, *(stated.files if stated else ())])


def read_checkpoint(path: Path, request: Request) -> Model:
    """What `save_weights` of tf.keras writes by default, with the architecture as a fact."""
    facts = request.facts(FileFacts, "a Keras checkpoint")
    found, stated = locate(path), files.StatedArchitecture.of(facts.architecture)
    if found.graph is not None or found.prefix is None or stated is None:
        raise Error(
            "the fact architecture is for a file of weights alone, and this is a TensorFlow graph; leave it out"
        )
    architecture, prefix = stated.decoded(), found.prefix
    version = files.saving_version(architecture, None, None, facts.keras_version)
    load = partial(objects.load, prefix=prefix, names=None, what="the checkpoint's files")
    model = _read(architecture, version, load, request, facts, "checkpoint and JSON")
    return _read_from(model, [*parts_of(prefix).values(), *stated.files])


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


def _read(
    architecture: Any, version: Version, load: Callable[[Network], None], request: Request, facts: KerasFacts, kind: str
) -> Model:
    entry = keras_1.upgraded(architecture) if version.major == 1 else architecture
    network = parse_model(entry, version, registry_with(facts.layers))
    return model_of(wanted_part(network, version, request, partial(load, network)), version, request, facts, kind)


def _read_saved_model(folder: Path, request: Request) -> Model:
    """By its config if that will do, and else by its traced functions, which also hold the user's own layers."""
    from .. import tensorflow

    saved = SavedModel(folder)
    is_for_graph = any(":" in name for name in (*(request.inputs or ()), *(request.outputs or ())))
    if is_for_graph or not isinstance(saved.root, dict) or set(request.stated) - set(KerasFacts.model_fields):
        return tensorflow.read_file(folder, Format.TENSORFLOW, request)
    facts = request.facts(KerasFacts, "a Keras SavedModel")
    try:
        version = files.saving_version(saved.root, None, None, None)
        return _read_from(_read(saved.root, version, saved.load_weights, request, facts, "SavedModel"), saved.files())
    except Unsupported as refusal:
        if request.inputs or request.outputs or request.stated:
            raise
        try:
            model = tensorflow.read_file(folder, Format.TENSORFLOW, request)
        except Error as error:
            raise Unsupported(f"{refusal}\nIts traced functions cannot be read either: {error}") from None
    note = Note(kind="changed", text="its traced functions were read, since its config alone does not say what it does")
    return model.model_copy(update={"notes": (*model.notes, note)})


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
