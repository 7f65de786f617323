"""The handlers of the ATen ops, one module to a family. Importing this package fills the table."""

from . import (
    accumulation,
    activations,
    arithmetic,
    creation,
    fourier,
    indexing,
    joining,
    layout,
    logic,
    norms,
    patches,
    pooling,
    products,
    recurrent,
    reductions,
    resampling,
    sorting,
    types,
    windows,
)

__all__ = [
    "accumulation", "activations", "arithmetic", "creation", "fourier", "indexing", "joining", "layout", "logic",
    "norms", "patches", "pooling", "products", "recurrent", "reductions", "resampling", "sorting", "types", "windows",
]  # fmt: skip
