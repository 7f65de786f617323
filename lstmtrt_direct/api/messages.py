"""Warnings and errors as text, for the command and for a migration's workers."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .._errors import AssumptionWarning, Error

DEBUG_VARIABLE = "LSTMTRT_DEBUG"


@contextmanager
def hearing_warnings(tell: Callable[[str], None]) -> Iterator[list[str]]:
    """Collect the warnings of the block, and `tell` each one once."""
    heard: list[str] = []

    def hear(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in heard:
            heard.append(str(message))
            tell(str(message))

    with warnings.catch_warnings():
        warnings.simplefilter("always", AssumptionWarning)
        warnings.showwarning = hear
        yield heard


def explain(error: BaseException) -> str:
    if isinstance(error, Error | OSError):
        return str(error)
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    if isinstance(error, MemoryError):
        return f"out of memory ({str(error) or 'no size was given'}); use smaller shapes, or a machine with more"
    return (
        f"unexpected {type(error).__name__}: {error}. This is a fault in lstmtrt_direct; "
        f"{DEBUG_VARIABLE}=1 shows the traceback for a report"
    )
