"""IO.npz: a model's inputs as in_0, in_1, ... and the outputs that they should give as out_0, ..."""

import math
import os
import re
import zipfile
import zlib
from collections.abc import Callable
from tokenize import TokenError
from typing import IO

import numpy as np

from .._errors import Error, located
from .._files import PathLike, refuse_special_file
from .._limits import MAX_TENSOR_BYTES, MAX_UNPACKED_BYTES, check_limit
from ..schema.base import NDArray
from ..schema.host_arrays import to_numpy
from .io_names import HOW, Arrays, Sides

_DAMAGE = (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError, TokenError)


def load_io(
    path: PathLike, find_sides: Callable[[Arrays], Sides] | None = None
) -> tuple[tuple[NDArray, ...], tuple[NDArray, ...]]:
    """The inputs and the outputs, of which there may be none. `find_sides` is asked about any other names."""
    with located(str(path)):
        arrays = _load_arrays(path)
        inputs, outputs = (
            [f"{side}_{i}" for i in range(sum(bool(re.fullmatch(rf"{side}_\d+", name)) for name in arrays))]
            for side in ("in", "out")
        )
        if set(arrays) == {"arr_0"}:
            inputs = ["arr_0"]
        elif find_sides and len(arrays) > len(inputs) + len(outputs):
            inputs, outputs = find_sides(arrays)
        elif not inputs or set(arrays) != {*inputs, *outputs}:
            raise Error(f"it holds {sorted(arrays)[:10]}; expected in_0, in_1, ... and out_0, ... with no gaps: {HOW}")
    return tuple(arrays[name] for name in inputs), tuple(arrays[name] for name in outputs)


def _load_arrays(path: PathLike) -> Arrays:
    """A lone .npy is like an .npz of one unnamed array."""
    refuse_special_file(path)
    try:
        with open(path, "rb") as file:
            if file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX:
                return {"arr_0": _read_array(file, "the array", os.path.getsize(path))}
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
                check_limit("its unpacked size", sum(each.file_size for each in members), MAX_UNPACKED_BYTES)
                return {each.filename.removesuffix(".npy"): _read_member(archive, each) for each in members}
    except OSError as error:
        raise Error(f"cannot read it: {error.strerror or error}") from error
    except _DAMAGE as error:
        raise Error(f"this is not an .npz file of numbers, or it is damaged ({error}); {HOW}") from error


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray:
    if member.comment:  # NumPy writes none, and one of a damaged length hides the members after it
        raise ValueError(f"the entry of {member.filename} runs on")
    with archive.open(member) as file:
        return _read_array(file, member.filename.removesuffix(".npy"), member.file_size)


def _read_array(file: IO[bytes], name: str, file_size: int) -> NDArray:
    """NumPy takes the memory that a header asks for before it reads any data, so look at the header first."""
    npy = np.lib.format
    file.seek(0)
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    check_limit(f"the size in bytes of {name}", math.prod(shape) * dtype.itemsize, min(file_size, MAX_TENSOR_BYTES))
    file.seek(0)
    return to_numpy(npy.read_array(file, allow_pickle=False), name)
