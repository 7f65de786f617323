"""Emitters of the plain ops. Importing a module registers its emitters."""

from . import activations, elementwise, gathers, layout, matmul, ordering, reductions, sources, windows

__all__ = ["activations", "elementwise", "gathers", "layout", "matmul", "ordering", "reductions", "sources", "windows"]
