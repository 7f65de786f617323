"""One translator for each TensorFlow op. Importing a module enters its ops in the table."""

from . import (  # noqa: F401
    arithmetic,
    beam_search,
    complex_numbers,
    ctc,
    cudnn,
    dropout,
    fused_cells,
    indexing,
    layout,
    networks,
    partitions,
    reductions,
    sources,
    tensor_arrays,
)
from .table import TRANSLATORS, Call, Result, Special

__all__ = ["TRANSLATORS", "Call", "Result", "Special"]
