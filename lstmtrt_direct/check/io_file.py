"""IO.npz: a model's inputs as in_0, in_1, ... and the outputs that they should give as out_0, ..."""

import math
import re
import zipfile
import zlib
from tokenize import TokenError

import numpy as np

from .._errors import Error, located
from .._files import PathLike, refuse_special_file
from .._limits import MAX_TENSOR_BYTES, MAX_UNPACKED_BYTES, check_limit
from ..schema.base import NDArray
from ..schema.host_arrays import to_numpy

_HOW = "write it with np.savez(path, in_0=x, out_0=y)"
_DAMAGE = (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError, TokenError)


def load_io(path: PathLike) -> tuple[tuple[NDArray, ...], tuple[NDArray, ...]]:
    """The inputs and the outputs, of which there may be none."""
    with located(str(path)):
        refuse_special_file(path)
        try:
            with zipfile.ZipFile(path) as archive:
                members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
                check_limit("its unpacked size", sum(each.file_size for each in members.values()), MAX_UNPACKED_BYTES)
                inputs, outputs = (
                    tuple(to_numpy(_read_array(archive, members[name]), name) for name in names)
                    for names in _names_in_order(list(members))
                )
        except OSError as error:
            raise Error(f"cannot read it: {error.strerror or error}") from error
        except _DAMAGE as error:
            raise Error(f"this is not an .npz file of numbers, or it is damaged ({error}); {_HOW}") from error
    return inputs, outputs


def _names_in_order(names: list[str]) -> tuple[list[str], list[str]]:
    inputs, outputs = (
        [f"{side}_{i}" for i in range(sum(bool(re.fullmatch(rf"{side}_\d+", name)) for name in names))]
        for side in ("in", "out")
    )
    if not inputs or set(names) != {*inputs, *outputs}:
        raise Error(f"it holds {sorted(names)[:10]}; expected in_0, in_1, ... and out_0, ... with no gaps: {_HOW}")
    return inputs, outputs


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray:
    """NumPy takes the memory that a header asks for before it reads any data, so look at the header first."""
    if member.comment:  # NumPy writes none, and one of a damaged length hides the members after it
        raise ValueError(f"the entry of {member.filename} runs on")
    npy = np.lib.format
    with archive.open(member) as file:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        declared = math.prod(shape) * dtype.itemsize
        check_limit(f"the size in bytes of {member.filename}", declared, min(member.file_size, MAX_TENSOR_BYTES))
        file.seek(0)
        return np.asarray(npy.read_array(file, allow_pickle=False))
