"""Turns the kernels' arguments into launches."""

import math
from collections.abc import Sequence

from .arguments import MAX_COPIES, Arguments, CellArguments, Copies, Copy
from .device import Function, Launch
from .scheduling import Schedule
from .variants import DeviceLimits, Variant

_COPY_THREADS, _MOST_COPY_BLOCKS = 256, 1024


def load_variant(variant: Variant, code: bytes, device: DeviceLimits) -> Function:
    shared_bytes = variant.shared_bytes(variant.most_row_tiles(device))
    return Function(code, "recurrent_layer", shared_bytes=shared_bytes, large_clusters=variant.exchange == "cluster")


def layer_launches(
    schedule: Schedule, function: Function, steps: int, batch: int, cells: Sequence[CellArguments], mailboxes: int
) -> list[Launch]:
    """One launch, unless the cells do not fit on the GPU together. Zero the mailboxes before the first."""
    variant, launches = schedule.variant, []
    for first in range(0, len(cells), schedule.cells_at_once):
        together = cells[first : first + schedule.cells_at_once]
        own_mailboxes = mailboxes + schedule.mailbox_bytes // len(cells) * first
        argument = Arguments(steps, batch, schedule.row_tiles, (own_mailboxes,))
        argument.cells[: len(together)] = together
        grid, block = (variant.team_blocks, schedule.teams, len(together)), (32 * variant.warps, 1, 1)
        shared_bytes = variant.shared_bytes(schedule.row_tiles)
        launches.append(Launch(function, argument, grid, block, shared_bytes, cooperative=variant.exchange == "grid"))
    return launches


def copy_launches(function: Function, copies: Sequence[Copy]) -> list[Launch]:
    launches = []
    for first in range(0, len(copies), MAX_COPIES):
        together, argument = copies[first : first + MAX_COPIES], Copies()
        argument.each[: len(together)] = together
        blocks = math.ceil(max(math.prod(copy.shape) for copy in together) / _COPY_THREADS)
        grid = (max(1, min(blocks, _MOST_COPY_BLOCKS)), len(together), 1)
        launches.append(Launch(function, argument, grid, (_COPY_THREADS, 1, 1)))
    return launches
