"""Turns what users pass into NumPy arrays: converted where that is safe, never reinterpreted."""

from typing import Any

import numpy as np

from .._errors import Error
from .base import NDArray


def to_numpy(given: Any, what: str) -> NDArray:
    """An array from an array, a list, or any framework's tensor."""
    if hasattr(given, "detach"):  # PyTorch, whose bfloat16 NumPy cannot hold
        given = given.detach().cpu()
        given = (given.float() if "bfloat16" in str(given.dtype) else given).numpy()
    elif hasattr(given, "__cuda_array_interface__") and hasattr(given, "get"):  # CuPy
        given = given.get()
    try:
        array = np.asarray(given)
    except (ValueError, TypeError) as error:
        raise Error(f"{what} is not an array ({error}); pad the rows to one length") from error
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    if array.dtype.kind not in "fiub":
        is_text = array.size > 0 and isinstance(array.flat[0], str | bytes)
        hint = ". An engine holds no strings, so it takes the ids that the model's text layer makes" * is_text
        raise Error(f"{what} is a {type(given).__name__} of {array.dtype}; give an array of numbers{hint}")
    return array


def converted(array: NDArray, dtype: str, what: str) -> NDArray:
    """Floats may be rounded to a narrower float. Any other conversion must be exact."""
    if dtype == "int64":  # engines compute on 32-bit integers
        return converted(array, "int32", what).astype(dtype)
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):
        result = array.astype(dtype)
    rounding = array.dtype.kind == result.dtype.kind == "f"
    lost = np.isinf(result) & np.isfinite(array) if rounding else result != array
    if lost.any():
        raise Error(f"{what} is {array.dtype} and holds {array[lost][0]}, which {dtype} cannot; give {dtype} values")
    return result
