"""The two ways in which a loop's cells get their inputs. A bank lists its cells layer by layer, `stacks` to a layer."""

from collections.abc import Sequence

import numpy as np

from ...schema import Dim, Value, compose
from ..network import Network
from . import cells
from .bank import Bank
from .products import is_tiny, step_product

# Up to this width, TensorRT redoes a hoisted stack's cell arithmetic for each column of a product of one row.
_WIDEST_REDONE = 128
_TENSOR_CORE_ROWS = 4


class HoistedFeed:
    """The first layers' input products are made before the loop, for all steps at once."""

    def __init__(self, net: Network, bank: Bank, inputs: Sequence[Value], rows: Dim) -> None:
        """`rows` is the batch, or the number of copies in which the loop carries a batch of one."""
        self.net, self.bank, self.stacks, self.rows = net, bank, len(inputs), rows
        first = bank.cells[: self.stacks]
        size = max(cell.input_size for cell in first)
        kernel, x = bank.by_gate([cell.input_kernel for cell in first], size), _widened(inputs, size)
        by_stack = compose.stack(x, 0).reshape(self.stacks, -1, size) @ kernel
        self.sequence = by_stack.reshape(self.stacks, *x[0].shape[:2], -1).swap(0, 1)

    def shares(self, entry: Value, h: Value) -> tuple[Value, Value]:
        """The arguments of `cells.step`, given this step's entry of `sequence`."""
        net, bank = self.net, self.bank
        own = cells.state_kernel(bank)
        above = [cell.input_kernel for cell in bank.cells[self.stacks :]]
        if not above:
            return entry, step_product(net, h, own)
        # One product gives each layer's own share and that of the layer above.
        width, upward = own.shape[2], bank.by_gate(above + [0 * above[0][:1]] * self.stacks, bank.output)
        kernel = np.concatenate([own, upward], -1)
        del own, upward  # a large model's would double the peak memory
        both = step_product(net, h, kernel)
        from_below = both.narrow(0, 0, len(above)).slice(2, width)
        entry = entry.broadcast(self.stacks, *from_below.shape[1:])
        return compose.concat([entry, from_below], 0), both.narrow(2, 0, width)


class JoinedFeed:
    """Each step multiplies [input, h] by [W; R]. Steps do more arithmetic, but nothing comes before the loop."""

    def __init__(self, net: Network, bank: Bank, inputs: Sequence[Value]) -> None:
        self.net, self.bank, self.stacks = net, bank, len(inputs)
        self.rows: Dim = inputs[0].shape[1]
        self.size = bank.aligned(max(cell.input_size for cell in bank.cells))
        self.sequence = net.retyped(compose.stack(_widened(inputs, self.size), 1), net.product_type)

    def shares(self, entry: Value, h: Value) -> tuple[None, Value]:
        bank, above = self.bank, len(self.bank.cells) - self.stacks
        if above:
            below = h.narrow(0, 0, above).narrow(2, 0, min(self.size, bank.output))
            entry = compose.concat([entry, *_widened([below], self.size)], 0)
        input_kernel = bank.by_gate([cell.input_kernel for cell in bank.cells], self.size)
        kernel = np.concatenate([input_kernel, cells.state_kernel(bank)], 1)
        return None, step_product(self.net, compose.concat([entry, h], 2), kernel)


def choose_feed(net: Network, bank: Bank, inputs: Sequence[Value]) -> HoistedFeed | JoinedFeed:
    """`inputs` are those of the first layers, each (steps, batch, width)."""
    batch, is_stack = inputs[0].shape[1], len(bank.cells) > len(inputs)
    if batch != 1:
        return HoistedFeed(net, bank, inputs, batch)
    # In halves, a few rows on the tensor cores are quicker than one row without them.
    if net.uses_halves:
        return HoistedFeed(net, bank, inputs, _TENSOR_CORE_ROWS)
    # A GRU's candidate needs the two shares apart, and joining pads every layer's input to the widest.
    if is_stack and bank.form.kind != "gru" and max(cell.input_size for cell in bank.cells) <= 2 * bank.output:
        return JoinedFeed(net, bank, inputs)
    is_redone = is_stack and not is_tiny(batch, bank.step_weights(is_stack)) and bank.output <= _WIDEST_REDONE
    return HoistedFeed(net, bank, inputs, _TENSOR_CORE_ROWS if is_redone else 1)


def _widened(inputs: Sequence[Value], size: int) -> list[Value]:
    return [compose.pad(x, 2, 0, size - x.shape[2]) for x in inputs]
