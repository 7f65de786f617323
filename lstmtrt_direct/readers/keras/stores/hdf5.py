"""Reads an HDF5 file in a process of its own, since the HDF5 library can crash or hang on a damaged one."""

import io
import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...._errors import Error
from ....schema.base import NDArray

_WORKER = Path(__file__).resolve().with_name("hdf5_worker.py")
_BYTES_PER_SECOND = 1 << 20  # far below what a sound file needs
# Windows cannot limit the worker's processor time, so there it is held to the clock, which a busy machine stretches.
_CLOCK_MARGIN = 10


@dataclass(frozen=True)
class Contents:
    """By path, with forward slashes and none in front. Every attribute is a list of texts."""

    attributes: dict[str, dict[str, list[str]]]
    arrays: dict[str, NDArray]

    def text(self, name: str) -> str | None:
        """An attribute of the file itself."""
        parts = self.attributes[""].get(name)
        return None if parts is None else "".join(parts)


def load(source: Path | bytes) -> Contents:
    output = io.BytesIO(_run_worker(source))
    header = json.loads(output.readline())
    if "refused" in header:
        raise Error(header["refused"])
    if "damaged" in header:
        raise _damaged(header["damaged"])
    return Contents(header["attributes"], {name: np.load(output) for name in header["arrays"]})


def _run_worker(source: Path | bytes) -> bytes:
    content, paths = (source, []) if isinstance(source, bytes) else (b"", [source])
    seconds = 3 + (len(content) + sum(path.stat().st_size for path in paths)) / _BYTES_PER_SECOND
    try:
        result = subprocess.run(
            [sys.executable, str(_WORKER), str(seconds), *map(str, paths)],
            input=content,
            capture_output=True,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
            check=False,
            timeout=None if hasattr(signal, "setitimer") else _CLOCK_MARGIN * seconds,
        )
    except subprocess.TimeoutExpired:
        raise _damaged("the HDF5 library hung on it") from None
    if result.returncode == 1:  # how Python itself fails, say without h5py
        raise Error(f"cannot read HDF5: {result.stderr.decode(errors='replace').strip().rpartition(os.linesep)[2]}")
    if result.returncode:
        raise _damaged("the HDF5 library crashed or hung on it")
    return result.stdout


def _damaged(cause: str) -> Error:
    return Error(f"the HDF5 data is damaged or cut short ({cause}); copy or download the file again")
