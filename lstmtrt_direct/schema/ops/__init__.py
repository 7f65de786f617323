"""The ops that a model is made of."""

from ..op import Op, PlainOp
from .decode import Decode
from .elementwise import Activate, Binary, Cast, Elementwise, Select, Unary
from .gathers import Gather, GatherAlong
from .layout import Broadcast, Concat, Pad, Reshape, Slice, Transpose
from .matmul import MatMul
from .ordering import CumSum, TopK
from .recurrent import CellStep, Recurrent
from .reductions import ArgMax, Normalize, Reduce, Softmax
from .scan import Scan
from .sources import Constant, Range, Size
from .windows import Convolve, ConvolveTransposed, Pool

__all__ = [
    "Activate", "ArgMax", "Binary", "Broadcast", "Cast", "CellStep", "Concat", "Constant", "Convolve",
    "ConvolveTransposed", "CumSum", "Decode", "Elementwise", "Gather", "GatherAlong", "MatMul", "Normalize", "Op",
    "Pad", "PlainOp", "Pool", "Range", "Recurrent", "Reduce", "Reshape", "Scan", "Select", "Size", "Slice", "Softmax",
    "TopK", "Transpose", "Unary",
]  # fmt: skip
