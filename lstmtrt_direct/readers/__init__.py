"""A framework's model -> Model."""

import os
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from .._errors import Error, located
from ..schema import Model, portable
from .examples import example_tuple, flat_examples
from .factory import instantiated
from .formats import Format, detect
from .request import Facts, Request

__all__ = ["example_tuple", "flat_examples", "read"]

_READERS = {
    Format.KERAS_HDF5: "keras",
    Format.KERAS_ARCHIVE: "keras",
    Format.KERAS_SAVED_MODEL: "keras",
    Format.TORCH_PICKLE: "torch",
    Format.TORCHSCRIPT: "torch",
    Format.TORCH_EXPORT: "torch",
    Format.SAFETENSORS: "torch",
    Format.TENSORFLOW: "tensorflow",
}
_LIVE_READERS = {"keras": "keras", "tf_keras": "keras", "tensorflow": "keras", "torch": "torch"}


def read(
    source: Any,
    example_inputs: Any = None,
    inputs: Sequence[str] | str | None = None,
    outputs: Sequence[str] | str | None = None,
    **facts: Any,
) -> Model:
    """Hand the source to its framework's reader. The public `read` documents the arguments."""
    live, files = instantiated(source, facts)
    if files:
        with located(str(source)):
            return read(live, example_inputs, inputs, outputs, **facts).model_copy(update={"source_files": files})
    request = Request(
        examples=flat_examples(example_inputs),
        given_examples=example_tuple(example_inputs),
        inputs=_names(inputs),
        outputs=_names(outputs),
        stated=facts,
    )
    if isinstance(source, Model):
        return _as_it_is(source, request)
    if not isinstance(source, str | os.PathLike):
        return _read_live(source, request)
    path = Path(source)
    with located(str(path)):
        try:
            model = _read_file(path, request)
        except OSError as error:
            raise Error(f"cannot read it: {error}") from error
    return model.model_copy(update={"source_files": (*model.source_files, os.path.abspath(path))})


def _names(names: Sequence[str] | str | None) -> tuple[str, ...] | None:
    return (names,) if isinstance(names, str) else tuple(names) if names else None


def _as_it_is(model: Model, request: Request) -> Model:
    source = "a model that has already been read"
    request.facts(Facts, source)
    request.refuse_tensor_names(source)
    return model


def _read_live(source: Any, request: Request) -> Model:
    # Keras comes first, since on its PyTorch backend a Keras model is a torch Module too.
    packages = {base.__module__.partition(".")[0] for base in type(source).__mro__}
    for package, reader in _LIVE_READERS.items():
        if package in packages:
            return _call(reader, "read_live", source, request)
    if isinstance(source, dict):  # a state_dict
        return _call("torch", "read_live", source, request)
    raise Error(f"cannot read a {type(source).__name__}; give a Keras model, a PyTorch module or the path of a model")


def _read_file(path: Path, request: Request) -> Model:
    file_format = detect(path)
    if file_format is Format.PORTABLE:
        return _as_it_is(portable.load(path), request)
    if file_format is Format.TENSORFLOW and request.stated.get("architecture"):
        return _call("keras", "read_checkpoint", path, request)
    return _call(_READERS[file_format], "read_file", path, file_format, request)


def _call(reader: str, function: str, *arguments: object) -> Model:
    """Readers are imported on demand, since some of them import a framework."""
    model: Model = getattr(import_module(f".{reader}", __name__), function)(*arguments)
    return model
