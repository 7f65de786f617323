"""model.plan.kernels: a program with its plans and packed weights, as safetensors. See docs/file-format.md."""

from collections.abc import Mapping

import numpy as np
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load, save

from .._errors import Error
from ..schema.base import NDArray
from .program import Program

KERNELS_FORMAT = 1

_PROGRAM = "program"


def write_kernels(program: Program, arrays: Mapping[str, NDArray]) -> bytes:
    description = np.frombuffer(program.model_dump_json().encode(), np.uint8)
    return bytes(save({_PROGRAM: description, **{key: np.ascontiguousarray(each) for key, each in arrays.items()}}))


def read_kernels(content: bytes) -> tuple[Program, dict[str, NDArray]]:
    try:
        arrays = load(content)
        return Program.model_validate_json(arrays.pop(_PROGRAM).tobytes()), arrays
    except (SafetensorError, KeyError, ValidationError) as error:
        raise Error(f"the .kernels file is damaged ({error}); delete it or build the engine again") from error
