"""Bounds on what a file may declare, checked before memory is taken for it."""

import math
from collections.abc import Sequence

from ._errors import Error

MAX_TENSOR_BYTES = 4 << 30
MAX_UNPACKED_BYTES = 16 << 30
MAX_CONFIG_BYTES = 64 << 20
MAX_NODES = 1_000_000
MAX_NESTING = 64
MAX_RANK = 32
MAX_SIZE_TERMS = 100
MAX_SHAPE_CHARACTERS = 10_000  # of a shape, or of one size expression, written out


def check_limit(what: str, found: int, limit: int) -> None:
    if found > limit:
        raise Error(f"{what} is {found:,}, over the limit of {limit:,}; the file is probably damaged")


def check_tensor_size(name: str, shape: Sequence[int], item_bytes: int = 4) -> None:
    declared = math.prod(int(size) for size in shape) * item_bytes
    check_limit(f"the size in bytes of {name}, of shape {tuple(shape)},", declared, MAX_TENSOR_BYTES)


def bounded_integer(text: str) -> int:
    """For `parse_int` of json.loads, since JSON sets no bound of its own."""
    if not -(2**63) <= int(text) < 2**63:
        raise ValueError(f"the number {text[:30]} does not fit in 64 bits")
    return int(text)
