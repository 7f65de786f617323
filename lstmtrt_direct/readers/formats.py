"""Tells a file's format from its content, never from its name."""

import json
import mmap
import os
import re
import zipfile
from enum import Enum
from pathlib import Path

from .._errors import Error
from .._files import PathLike, refuse_placeholder, refuse_special_file
from .._limits import MAX_UNPACKED_BYTES, check_limit
from ..schema.portable import VERSION_KEY

_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
_HDF5_OFFSETS = (0, 512, 1024, 2048, 4096)  # a user block may come first
_PICKLE_MAGICS = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
_SHARD = re.compile(r"\.data-\d{5}-of-\d{5}$", re.IGNORECASE)
_INLINE_METADATA = re.compile(rb'(?s)_tf_keras_(model|network|sequential).{1,16}\{"')  # up to TensorFlow 2.4
_PLAN_MAGICS = (b"ptrt", b"ftrt", b"vtrt")
_SAFETENSORS_HEADER_LIMIT = 100_000_000


class Format(Enum):
    PORTABLE = "portable"
    KERAS_HDF5 = "keras hdf5"
    KERAS_ARCHIVE = "keras archive"  # a .keras zip, or the same unpacked into a folder
    KERAS_SAVED_MODEL = "keras saved model"  # the folder, or a .pb file in it
    TORCH_PICKLE = "torch pickle"  # zipped or legacy
    TORCHSCRIPT = "torchscript"
    TORCH_EXPORT = "torch export"
    SAFETENSORS = "safetensors"
    TENSORFLOW = "tensorflow"  # whatever is left: a folder, a checkpoint prefix, a protobuf, a table or a shard


def detect(path: Path) -> Format:
    if path.is_dir():
        if _is_keras_saved_model(path):
            return Format.KERAS_SAVED_MODEL
        unpacked_keras = (path / "config.json").exists() and (path / "model.weights.h5").exists()
        return Format.KERAS_ARCHIVE if unpacked_keras else Format.TENSORFLOW
    if not path.exists():
        if any(Path(f"{path}{suffix}").exists() for suffix in (".index", ".meta", ".data-00000-of-00001")):
            return Format.TENSORFLOW
        raise Error("there is no such file, folder or checkpoint prefix")
    refuse_special_file(path)
    with path.open("rb") as file:
        head = file.read(_HDF5_OFFSETS[-1] + len(_HDF5_MAGIC))
    refuse_placeholder(head)
    if _SHARD.search(path.name):  # raw numbers, which may look like anything
        return Format.TENSORFLOW
    if head.startswith(_PLAN_MAGICS):
        raise Error("this is a TensorRT plan, not a model; give the model that it was built from")
    if any(head.startswith(_HDF5_MAGIC, offset) for offset in _HDF5_OFFSETS):
        return Format.KERAS_HDF5
    if head.startswith(b"PK\x03\x04"):
        return _zip_format(path)
    if head[8:9] == b"{" and (size := int.from_bytes(head[:8], "little")) < _SAFETENSORS_HEADER_LIMIT:
        return _safetensors_format(path, size)
    if head.startswith(_PICKLE_MAGICS):
        return Format.TORCH_PICKLE
    if path.name in ("saved_model.pb", "keras_metadata.pb") and _is_keras_saved_model(path.parent):
        return Format.KERAS_SAVED_MODEL
    if path.suffix == ".py" and re.search(rb"(?m)^(import|from|def|class) ", head):
        raise Error(f"this is a Python file; name the function that returns the model, as {path.name}:function")
    return Format.TENSORFLOW


def split_factory(source: PathLike) -> tuple[Path, str] | None:
    """The file and the function of a file.py:function. None for any other source."""
    script, _, function = os.fspath(source).rpartition(":")
    return (Path(script), function) if script.endswith(".py") and not os.path.exists(source) else None


def is_plan(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) in _PLAN_MAGICS


def _is_keras_saved_model(folder: Path) -> bool:
    if (folder / "keras_metadata.pb").exists():
        return True
    graph = folder / "saved_model.pb"
    if not graph.is_file() or not graph.stat().st_size:
        return False
    with graph.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return _INLINE_METADATA.search(data) is not None


def _zip_format(path: Path) -> Format:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise Error(f"the zip archive is damaged or cut short ({error}); copy or download it again") from error
    check_limit("the archive's unpacked size", sum(member.file_size for member in members), MAX_UNPACKED_BYTES)
    names = {member.filename.rsplit("/", 1)[-1] for member in members}
    if "archive_format" in names or "serialized_exported_program.json" in names:
        return Format.TORCH_EXPORT
    if "constants.pkl" in names:
        return Format.TORCHSCRIPT
    if "data.pkl" in names:
        return Format.TORCH_PICKLE
    if "config.json" in names:
        return Format.KERAS_ARCHIVE
    raise Error(f"this zip archive is neither a Keras nor a PyTorch file (it holds {sorted(names)[:5]}); unpack it")


def _safetensors_format(path: Path, header_size: int) -> Format:
    with path.open("rb") as file:
        file.seek(8)
        try:
            portable = VERSION_KEY in (json.loads(file.read(header_size)).get("__metadata__") or {})
        except (ValueError, TypeError, RecursionError) as error:
            raise Error("the safetensors header is damaged or cut short; copy or download the file again") from error
    return Format.PORTABLE if portable else Format.SAFETENSORS
