"""The names of the shared matcher and rewriter that this reader uses."""

from ...schema.matching import (
    ancestry,
    behind,
    chained,
    dependants,
    is_op,
    number,
    op_of,
    operands,
    port_of,
    with_array,
    with_number,
)  # fmt: skip
from ...schema.rewriter import substitute, tidied

__all__ = [
    "ancestry", "behind", "chained", "dependants", "is_op", "number", "op_of", "operands", "port_of", "substitute",
    "tidied", "with_array", "with_number",
]  # fmt: skip
