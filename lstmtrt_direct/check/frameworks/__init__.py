"""Runs a source in its own framework, where that is live or can be loaded without running code from a data file."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ...readers.factory import instantiated
from ...readers.formats import Format, detect
from ...schema import Model
from .runner import CannotRun, SourceFailed, SourceRunner

__all__ = ["framework_failures", "instantiated", "is_program", "source_runner"]


def is_program(source: Any) -> bool:
    """Whether a source that `read` has accepted is code, which may be run, rather than data."""
    if isinstance(source, str | os.PathLike):
        return detect(Path(source)) in (Format.TORCHSCRIPT, Format.TORCH_EXPORT)
    return not isinstance(source, Model | dict)


def source_runner(source: Any, examples: tuple[Any, ...] | None, facts: Mapping[str, Any]) -> SourceRunner:
    """For a source that `read` has accepted. `examples` show how a module's arguments are nested."""
    from .keras import KerasRunner
    from .keras_loading import load_keras

    source, _ = instantiated(source, facts)
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        file_format = detect(path)
        if file_format in (Format.KERAS_HDF5, Format.KERAS_ARCHIVE):
            return KerasRunner(load_keras(path, file_format, facts), examples, facts)
        if file_format is Format.TENSORFLOW:
            from .tensorflow import TensorFlowRunner

            return TensorFlowRunner(path, examples, facts)
        if file_format not in (Format.TORCHSCRIPT, Format.TORCH_EXPORT):
            raise CannotRun("this kind of file is read, but never run")
        from .torch import load_torch

        source = load_torch(path, file_format)
    if isinstance(source, Model | dict):
        raise CannotRun("it has no code to run")
    if hasattr(source, "get_weights"):
        return KerasRunner(source, examples, facts)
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
