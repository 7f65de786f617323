"""Imports TensorFlow, which is needed for its protobuf definitions and its checkpoint reader only."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from ...._errors import require


def tensorflow(module: str = "tensorflow") -> ModuleType:
    if "tensorflow" not in sys.modules:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        with _without_native_logging():
            require("tensorflow", "tensorflow", "reading a TensorFlow model")
    return require(module, "tensorflow", "reading a TensorFlow model")


@contextmanager
def _without_native_logging() -> Iterator[None]:
    """TensorFlow's libraries write to the descriptor as they load, before they look at any log level."""
    try:
        saved = os.dup(2)
    except OSError:  # a process with no standard error
        yield
        return
    with open(os.devnull, "wb") as sink:
        os.dup2(sink.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
