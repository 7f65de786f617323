"""Chooses a loop's input path and layout by its sizes. docs/performance.md has the measurements behind these rules."""

from collections.abc import Callable, Sequence

from ...schema import Dim, Value, dims
from .. import splitting
from ..network import Network
from .cell_group import CellGroup
from .input_paths import BidirectionalInputs, ConcatenatedInputs, HoistedInputs
from .layout import Layout
from .products import is_tiny

_TENSOR_CORE_ROWS = 4
_TILE_ROWS = 32
# Up to this width, TensorRT redoes a hoisted stack's cell arithmetic for each column of a product of one row.
_WIDEST_REDONE = 128


def choose_input_path(
    net: Network,
    group: CellGroup,
    inputs: Sequence[Value],
    backward: Sequence[bool],
    timelines: Callable[[], list[Value]],
) -> HoistedInputs | ConcatenatedInputs:
    """`inputs` are the first layers', each (time, batch, width). `timelines` gives them as the steps meet them."""
    batch = inputs[0].shape[1]
    rows = _rows(net, group) if batch == 1 else batch
    layout = choose_layout(net, group, rows)
    if batch == 1 and group.is_stack and layout.is_plain and not net.uses_fp16 and _joins_well(group):
        return ConcatenatedInputs(net, group, timelines())
    # After a product in one piece, TensorRT would give the choice between the directions a kernel of its own.
    if layout.pieces > 1 and not group.is_stack and sorted(backward) == [False, True] and inputs[0] is inputs[1]:
        return BidirectionalInputs(group, layout, inputs[0], rows, backward)
    return HoistedInputs(group, layout, timelines(), rows)


def choose_layout(net: Network, group: CellGroup, rows: Dim) -> Layout:
    if not _can_be_spread(net, group, rows):
        return Layout(net)
    copies, aligned = splitting.PARTS if net.splits_products else 1, 8 if net.uses_fp16 else 4
    pieces = 1 if rows == 1 else _quickest_pieces(net, group, net.usual(rows))
    while copies * group.output % (pieces * aligned) and pieces > 1:
        pieces //= 2
    return Layout(net, pieces, copies)


def _can_be_spread(net: Network, group: CellGroup, rows: Dim) -> bool:
    return (
        net.tunes_loops
        and group.is_unit_by_unit
        and not is_tiny(rows, group.step_weights)
        and group.step_weights <= splitting.MOST_WEIGHTS_SPLIT_HERE
    )


def _quickest_pieces(net: Network, group: CellGroup, rows: int) -> int:
    """Pieces shorten the product until it fills the GPU, and each adds loads to the cell."""
    width = group.output
    side_by_side = len(group.cells) * (2 if group.is_stack else 1) * dims.fixed(dims.ceil_divide(rows, _TILE_ROWS))
    load, is_lone_and_wide = side_by_side * width, side_by_side == 1 and width >= 256
    if net.uses_fp16:
        return 2 if width >= 256 and load <= 1024 else 1
    if not net.splits_products:
        return 4 if is_lone_and_wide else 2 if width >= 64 and load <= 2048 else 1
    if is_lone_and_wide:
        return 8 if width >= 512 else 4
    return 3 if load <= 512 else 2 if load <= 1536 else 1


def _rows(net: Network, group: CellGroup) -> int:
    """The copies in which a batch of one is carried. One row cannot use the tensor cores."""
    if net.uses_fp16:
        return _TENSOR_CORE_ROWS
    if not group.is_stack or is_tiny(1, group.step_weights):
        return 1
    if _can_be_spread(net, group, 1):
        return _TENSOR_CORE_ROWS if not net.splits_products and group.output <= 2 * _WIDEST_REDONE else 1
    return _TENSOR_CORE_ROWS if group.output <= _WIDEST_REDONE else 1


def _joins_well(group: CellGroup) -> bool:
    """A GRU's candidate needs the two shares apart, and joining pads every layer's input to the widest."""
    return group.form.kind != "gru" and max(cell.input_size for cell in group.cells) <= 2 * group.output
