"""One translator for each TensorFlow op. Importing a module enters its ops in the table."""

from . import (  # noqa: F401
    arithmetic,
    beam_search,
    complex_numbers,
    ctc,
    cudnn,
    diagonals,
    dropout,
    fused_cells,
    images,
    indexing,
    layout,
    networks,
    partitions,
    reductions,
    scatters,
    signs,
    sources,
    tensor_arrays,
)
from .table import TRANSLATORS, Call, Result, Special

__all__ = ["TRANSLATORS", "Call", "Result", "Special"]
