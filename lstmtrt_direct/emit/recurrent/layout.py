"""How a loop holds its state: ready to be the left operand of the next step's product.

A small product takes as long as its inner axis is, and leaves most of the GPU idle. So that axis is cut into pieces,
which are multiplied side by side and added up by the cell. For true float32, it first holds three copies of h, which
become the parts of `splitting`.

The whole cell then works in that shape, copies and all. TensorRT-RTX computes a cell over again for each differently
shaped tensor that it has to write, which takes twice as long.
"""

from dataclasses import dataclass

import numpy as np

from ...schema import Value, compose, dims
from ...schema.base import NDArray
from ...schema.dims import Dim, Shape
from .. import splitting
from ..network import Network
from ..ops.matmul import rounded_product
from .products import step_product


@dataclass(frozen=True)
class Layout:
    """(cells, rows, width) is held as (pieces * cells, rows, copies * width / pieces)."""

    net: Network
    pieces: int = 1
    copies: int = 1

    @property
    def is_plain(self) -> bool:
        return self.pieces == self.copies == 1

    def shape(self, cells: Dim, rows: Dim, width: Dim) -> Shape:
        return self.pieces * cells, rows, self.copies * width // self.pieces

    def spread(self, x: Value | NDArray) -> Value:
        x = self.net.operand(x)
        if self.is_plain:
            return x
        cut = compose.tile(x, 2, self.copies).reshape(*x.shape[:2], self.pieces, -1)
        return cut.move(2, 0).reshape(*self.shape(*x.shape))

    def gathered(self, x: Value) -> Value:
        """Undoes `spread`, and `operand` too. There may be further axes in front."""
        if self.is_plain:
            return x
        *front, _, rows, piece = x.shape
        by_piece = x.reshape(*front, self.pieces, -1, rows, piece).move(-4, -2)
        return by_piece.reshape(*by_piece.shape[:-2], self.copies, -1).index(-2, -1)

    def operand(self, h: Value) -> Value:
        """What a spread h becomes for `product`."""
        if self.copies == 1:
            return self.net.retyped(h, self.net.product_type)
        cells, width = dims.fixed(h.shape[0]) // self.pieces, dims.fixed(h.shape[2]) * self.pieces // self.copies
        copy = np.arange(self.copies).repeat(width).reshape(self.pieces, 1, -1).repeat(cells, axis=0)
        high, low, whole = splitting.left_parts(self.net, h)
        return compose.where(
            self.net.constant(copy == 2), whole, compose.where(self.net.constant(copy == 1), low, high)
        )

    def product(self, operand: Value, kernel: NDArray) -> list[Value]:
        """Terms that add up to h @ kernel, each (cells, rows, columns)."""
        if self.is_plain:
            return [step_product(self.net, operand, kernel)]
        cells, _, columns = kernel.shape
        weights = self.net.constant(kernel)
        if self.copies > 1:
            weights = compose.concat(splitting.right_parts(self.net, weights), 1)
        cut = weights.reshape(cells, self.pieces, -1, columns).swap(0, 1).reshape(self.pieces * cells, -1, columns)
        terms = rounded_product(self.net, operand, cut)
        return [terms.narrow(0, piece * cells, cells) for piece in range(self.pieces)]
