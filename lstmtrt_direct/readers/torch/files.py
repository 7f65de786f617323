"""Opening PyTorch's files. Pickles are loaded with weights_only=True, always."""

import pickle
import re
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import torch

from ..._errors import Error

# What training scripts keep beside the weights. These load as _Ignored, so none of their code runs.
_BYSTANDERS = (
    "argparse.Namespace", "types.SimpleNamespace", "datetime.datetime", "datetime.timedelta", "numpy.dtype",
    "numpy.ndarray",
    *(f"{module}.{system}Path" for module in ("pathlib", "pathlib._local") for system in ("Posix", "Windows")),
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
)  # fmt: skip


class _Ignored:
    def __init__(self, *args: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def load_pickle(path: Path) -> Any:
    def load(file: BinaryIO) -> Any:
        # One class to a name, since PyTorch keeps its list of safe globals by object.
        with torch.serialization.safe_globals([(type("Ignored", (_Ignored,), {}), name) for name in _BYSTANDERS]):
            return torch.load(file, map_location="cpu", weights_only=True)

    try:
        return _opened(path, load, "checkpoint")
    except Error as error:
        named = re.search(r"GLOBAL (\S+)", str(error.__cause__))
        if "Unsupported operand 149" in str(error):  # FRAME
            raise Error(
                "it is a pickle of protocol 4 or later, which has no safe loader; save it with the default"
            ) from None
        if not named or not isinstance(error.__cause__, pickle.UnpicklingError):
            raise
        raise Error(
            f"it holds a pickled {named[1]}, and loading that would run code. If you trust the file, load it "
            "yourself and give the module (or file.py:function), or save its state_dict() alone"
        ) from None


def load_script(path: Path) -> Any:
    return _opened(path, lambda file: torch.jit.load(file, map_location="cpu"), "TorchScript file")


def load_exported(path: Path) -> Any:
    return _opened(path, torch.export.load, "exported program")


def _opened(path: Path, load: Callable[[BinaryIO], Any], what: str) -> Any:
    """PyTorch gets an open file, since given a path it goes by the extension."""
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # deprecations, which the caller of `read` cannot act on
        try:
            if file.read(2) == b"PK":
                _check_sums(file)
            file.seek(0)
            return load(file)
        except Exception as error:  # a damaged file can make a loader raise anything
            reason = str(error).partition("WeightsUnpickler error:")[2] or str(error) or type(error).__name__
            raise Error(
                f"PyTorch {torch.__version__} cannot load this {what} ({reason.strip().splitlines()[0][:200]}); "
                "it is damaged, cut short, or from an incompatible version"
            ) from error


def _check_sums(file: BinaryIO) -> None:
    """PyTorch does not, so it would load damaged weights without a word."""
    with zipfile.ZipFile(file) as archive:
        unsummed = all(member.CRC == 0 for member in archive.infolist())  # set_crc32_options(False)
        if not unsummed and (damaged := archive.testzip()):
            raise zipfile.BadZipFile(f"{damaged} fails its checksum")
