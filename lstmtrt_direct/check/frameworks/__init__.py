"""Runs a source in its own framework, where that is live or can be loaded without running code from a data file."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..._errors import located, require
from ...readers.formats import Format, detect, split_factory
from ...schema import Model
from .runner import CannotRun, SourceFailed, SourceRunner


def instantiated(source: Any) -> tuple[Any, tuple[str, ...]]:
    """The module and the file of a file.py:function; any other source as it is.

    The function is called once, because each call may draw other weights.
    """
    if not isinstance(source, str | os.PathLike) or not (factory := split_factory(source)):
        return source, ()
    script, function = factory
    with located(str(source)):
        require("torch", "torch", "reading file.py:function")
        from ...readers.torch.files import call_factory

        return call_factory(script, function), (os.path.abspath(script),)


def is_program(source: Any) -> bool:
    """Whether a source that `read` has accepted is code, which may be run, rather than data."""
    if isinstance(source, str | os.PathLike):
        return detect(Path(source)) in (Format.TORCHSCRIPT, Format.TORCH_EXPORT)
    return not isinstance(source, Model | dict)


def source_runner(source: Any, examples: tuple[Any, ...] | None, facts: Mapping[str, Any]) -> SourceRunner:
    """For a source that `read` has accepted. `examples` show how a module's arguments are nested."""
    from .keras import KerasRunner, load_keras

    if isinstance(source, str | os.PathLike):
        path = Path(source)
        file_format = detect(path)
        if file_format in (Format.KERAS_HDF5, Format.KERAS_ARCHIVE):
            return KerasRunner(load_keras(path, file_format, facts))
        if file_format not in (Format.TORCHSCRIPT, Format.TORCH_EXPORT):
            raise CannotRun("this kind of file is read, but never run")
        from .torch import load_torch

        source = load_torch(path, file_format)
    if isinstance(source, Model | dict):
        raise CannotRun("it has no code to run")
    if hasattr(source, "get_weights"):
        return KerasRunner(source)
    from .torch import TorchRunner

    return TorchRunner(source, examples, facts)


@contextmanager
def framework_failures() -> Iterator[None]:
    try:
        yield
    except CannotRun:
        raise
    except Exception as error:  # a framework, or the model's own code, may raise anything
        reason = " ".join(str(error).split())[:200]
        raise SourceFailed(f"its framework could not run it ({type(error).__name__}: {reason})") from error
