"""The main diagonals of matrices."""

from ...._errors import Unsupported
from ....schema import Value, arrays, compose
from ..shapes import numbers_in, sizes_in
from .table import Call, translates


def _expect_main(offsets: Value) -> None:
    if any(found := numbers_in(offsets, "the diagonal")):
        raise Unsupported(f"k is {found}, and only the main diagonal is translated")


@translates("MatrixDiagV3")
def from_diagonal(call: Call, diagonal: Value, offsets: Value, rows: Value, columns: Value, padding: Value) -> Value:
    _expect_main(offsets)
    given = [sizes_in(each, "the size of a matrix")[0] for each in (rows, columns)]
    shape = [diagonal.shape[-1] if size == -1 else size for size in given]
    return set_diagonal(call, padding.broadcast(*diagonal.shape[:-1], *shape), diagonal, offsets)


@translates("MatrixSetDiagV3")
def set_diagonal(call: Call, x: Value, diagonal: Value, offsets: Value) -> Value:
    _expect_main(offsets)
    for_each_row = compose.pad(diagonal, -1, 0, x.shape[-2] - diagonal.shape[-1]).unsqueeze(-1)
    return compose.where(arrays.diagonals(call.builder, *x.shape[-2:]).equal(0), for_each_row, x)


@translates("MatrixDiagPartV3")
def diagonal_of(call: Call, x: Value, offsets: Value, padding: Value) -> Value:
    _expect_main(offsets)
    return arrays.diagonal(x)
