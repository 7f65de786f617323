"""Turns the kernels' arguments into launches."""

import math
from collections.abc import Sequence

from .arguments import MAX_COPIES, Arguments, CellArguments, Copies, Copy
from .device import Function, Launch, Mode
from .scheduling import Schedule
from .variants import DeviceLimits, Variant

EMPTY_MAILBOX = 0xFFFFFFFF

_COPY_THREADS, _MOST_COPY_BLOCKS = 256, 1024


def load_variant(variant: Variant, code: bytes, device: DeviceLimits) -> Function:
    shared_bytes = variant.shared_bytes(variant.most_row_tiles(device))
    return Function(code, "recurrent_layer", shared_bytes=shared_bytes, large_clusters=variant.exchange == "cluster")


def layer_launches(
    schedule: Schedule,
    function: Function,
    steps: int,
    batch: int,
    cells: Sequence[CellArguments],
    mailboxes: int,
    *,
    overlaps: bool = False,
) -> list[Launch]:
    """One launch, unless the cells do not fit on the GPU together. Fill the mailboxes with EMPTY_MAILBOX first."""
    variant, launches = schedule.variant, []
    for first in range(0, len(cells), schedule.cells_at_once):
        together = cells[first : first + schedule.cells_at_once]
        own_mailboxes = mailboxes + schedule.mailbox_bytes(steps, batch) * first
        argument = Arguments(steps, batch, schedule.row_tiles, (own_mailboxes,))
        argument.cells[: len(together)] = together
        grid, block = (variant.team_blocks, schedule.teams, len(together)), (32 * variant.warps, 1, 1)
        shared_bytes = variant.shared_bytes(schedule.row_tiles)
        mode: Mode = "cooperative" if variant.exchange == "grid" else "overlapping" if overlaps else "plain"
        launches.append(Launch(function, argument, grid, block, shared_bytes, mode))
    return launches


def can_overlap(schedule: Schedule, device: DeviceLimits) -> bool:
    """Whether to start during the layer before. A large grid would then crowd onto the multiprocessors left free."""
    blocks = schedule.variant.team_blocks * schedule.teams * schedule.cells_at_once
    return device.architecture >= 90 and 4 * blocks <= device.multiprocessors


def copy_launches(function: Function, copies: Sequence[Copy]) -> list[Launch]:
    launches = []
    for first in range(0, len(copies), MAX_COPIES):
        together, argument = copies[first : first + MAX_COPIES], Copies()
        argument.each[: len(together)] = together
        blocks = math.ceil(max(math.prod(copy.shape) for copy in together) / _COPY_THREADS)
        grid = (max(1, min(blocks, _MOST_COPY_BLOCKS)), len(together), 1)
        launches.append(Launch(function, argument, grid, (_COPY_THREADS, 1, 1)))
    return launches
