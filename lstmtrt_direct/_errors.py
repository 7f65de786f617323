"""What the library raises and warns on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


class Error(Exception):
    """The base of everything that lstmtrt_direct raises on purpose."""


class Unsupported(Error):
    """The model is valid, but something in it has no translation."""


class AssumptionWarning(UserWarning):
    """The source does not record a fact, so the framework's default was used."""


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` in front of any Error raised inside."""
    try:
        yield
    except Error as error:
        if place and not str(error).startswith(f"{place}: "):
            error.args = (f"{place}: {error}",)
        raise


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise Error(
            f"{purpose} needs {module} ({error}). Install the '{extra}' extra: "
            f'pip install ".[{extra}]" in a clone of lstmtrt_direct'
        ) from error
