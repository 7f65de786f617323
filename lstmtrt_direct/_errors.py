"""What the library raises and warns on purpose."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType


class Error(Exception):
    """The base of every exception that this package raises on purpose. Its message names the place and a remedy.

    Examples:
        >>> lt.read("weights/sensor_bilstm.h5", forget_bias=1.0)
        Traceback (most recent call last):
        lstmtrt_direct._errors.Error: weights/sensor_bilstm.h5: 'forget_bias' is not a fact of a Keras file; ...
    """


class Unsupported(Error):
    """The model is valid, but something in it has no translation. The message names each such layer or op.

    Examples:
        >>> module = torch.nn.Sequential(torch.nn.FractionalMaxPool2d(2, output_size=3))
        >>> try:
        ...     model = lt.read(module, torch.zeros(1, 1, 8, 8))
        ... except lt.Unsupported:
        ...     print("use lt.accelerate(module)")
        use lt.accelerate(module)
    """


class InternalError(Error):
    """A translator failed in a way that it did not foresee. If the framework runs the model, please report it.

    Examples:
        >>> issubclass(lt.InternalError, lt.Error)
        True
    """

    @classmethod
    def of(cls, error: Exception, what: str, judge: str) -> "InternalError":
        """`judge` is the framework that can tell whether the input was valid."""
        frames = [(Path(each.filename), each.lineno) for each in traceback.extract_tb(error.__traceback__)]
        package = Path(__file__).parent
        ours = [f"{file.relative_to(package).as_posix()}:{line}" for file, line in frames if package in file.parents]
        detail = " ".join(str(error).split())[:200]
        return cls(
            f"translating {what} raised {type(error).__name__} at {ours[-1] if ours else 'an unknown place'} "
            f"({detail}). If {judge} can run the model, this is a bug in lstmtrt_direct; please report it"
        )


# What Python and NumPy raise when code meets a value that it was not written for.
UNFORESEEN = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)


class AssumptionWarning(UserWarning):
    """The source does not record a fact, so a default was used. The message says how to state the fact.

    Examples:
        >>> import warnings
        >>> with warnings.catch_warnings():
        ...     warnings.simplefilter("error", lt.AssumptionWarning)  # refuse to guess
        ...     model = lt.read("weights/ocr_crnn.pt", submodule="rnn")
        Traceback (most recent call last):
        lstmtrt_direct._errors.AssumptionWarning: ...batch_first...
    """


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` in front of any Error raised inside."""
    try:
        yield
    except Error as error:
        if place and not str(error).startswith(f"{place}: "):
            error.args = (f"{place}: {error}",)
        raise


@contextmanager
def reporting_bugs(what: str, judge: str) -> Iterator[None]:
    """Raise an InternalError for an unforeseen exception inside."""
    try:
        yield
    except UNFORESEEN as error:
        raise InternalError.of(error, what, judge) from error


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise Error(
            f"{purpose} needs {module} ({error}). Install the '{extra}' extra: "
            f'pip install ".[{extra}]" in a clone of lstmtrt_direct'
        ) from error
