"""The handlers of the ATen ops, one module to a family. Importing this package fills the table."""

from . import (
    activations,
    arithmetic,
    creation,
    indexing,
    joining,
    layout,
    logic,
    norms,
    pooling,
    products,
    recurrent,
    reductions,
    sorting,
    types,
    windows,
)

__all__ = [
    "activations", "arithmetic", "creation", "indexing", "joining", "layout", "logic", "norms", "pooling", "products",
    "recurrent", "reductions", "sorting", "types", "windows",
]  # fmt: skip
