"""The array functions that all readers write with. They follow NumPy unless they say otherwise.

A reader's table adapts a framework's arguments and calls these, so that one behaviour is written once.
"""

from .arithmetic import ELEMENTWISE, arctan2, clip, exp, power, remainder, truncated_quotient
from .comparisons import COMPARISONS, TESTS
from .complex import Complex
from .einsum import einsum, tensordot
from .fourier import fft, ifft, irfft, rfft
from .layout import along, diagonal, diagonals, pad, roll, split, tile
from .lookups import as_rows, from_front, gather, gather_nd, looked_up, one_hot, put_along, sequence_mask
from .ordering import argmin, argsort, cumprod, cumsum, in_reverse_order, sort, top_k
from .signal import centred, frame, istft, overlap_add, stft
from .subscripts import Selection, subscript

__all__ = [
    "COMPARISONS", "ELEMENTWISE", "TESTS", "Complex", "Selection", "along", "arctan2", "argmin", "argsort", "as_rows",
    "centred", "clip", "cumprod", "cumsum", "diagonal", "diagonals", "einsum", "exp", "fft", "frame", "from_front",
    "gather", "gather_nd", "ifft", "in_reverse_order", "irfft", "istft", "looked_up", "one_hot", "overlap_add", "pad",
    "power", "put_along", "remainder", "rfft", "roll", "sequence_mask", "sort", "split", "stft", "subscript",
    "tensordot", "tile", "top_k", "truncated_quotient",
]  # fmt: skip
