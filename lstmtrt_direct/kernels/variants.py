"""The ways in which a layer's units can be shared out among warps and blocks, and which of them a GPU can hold."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

from .layer import K_STEP, TILE_ROWS, TILE_UNITS, KernelLayer

Exchange: TypeAlias = Literal["block", "cluster", "grid"]

MAX_ROW_TILES = 8
_INPUT_WARPS = 4
_MAX_WARPS = 20
_SPLITS = (1, 2, 3, 4, 6, 8)
# Registers that a thread needs beside its weights. With fewer, the compiler spills.
_WORKING_REGISTERS = 72
_REGISTERS_PER_SCHEDULER = 512  # for each lane; a multiprocessor has four schedulers
_STATE_BYTES = 24
_ALIGNMENT_BYTES = 48


@dataclass(frozen=True)
class DeviceLimits:
    architecture: int  # 86 for compute capability 8.6
    multiprocessors: int
    shared_bytes: int  # the most for one block
    clusters: tuple[int, ...] = ()  # how many clusters of 2, 3, ... blocks run at once, at a block a multiprocessor
    has_cooperative_launch: bool = True


@dataclass(frozen=True)
class Variant:
    """One compiled kernel. cuda/layer.cu explains teams, tiles and ticks."""

    layer: KernelLayer
    exchange: Exchange  # how a team's blocks pass h to each other
    block_tiles: int  # tiles of units in a block
    splits: int  # warps that share the inner axis of each
    interleaved: bool  # whether a team can run several tiles of rows in turn

    @cached_property
    def team_blocks(self) -> int:
        return math.ceil(self.layer.unit_tiles / self.block_tiles)

    @property
    def input_warps(self) -> int:
        return _INPUT_WARPS if self.layer.fused_input else 0

    @cached_property
    def warps(self) -> int:
        return self.block_tiles * self.splits + self.input_warps

    @property
    def warp_k_steps(self) -> int:
        return math.ceil(self.layer.k_steps / self.splits)

    @property
    def weight_registers(self) -> int:
        return 4 * self.warp_k_steps * self.layer.gate_pairs * self.layer.state_parts

    @property
    def sent_units(self) -> int:
        return self.team_blocks * self.block_tiles * TILE_UNITS

    @cached_property
    def fixed_shared_bytes(self) -> int:
        """The kernel asserts, as it is compiled, that this and the next are enough."""
        threads = 32 * self.block_tiles
        partial_sums = 2 * (self.splits - 1) * self.layer.gate_pairs * threads * 16
        input_sums = 2 * self.input_warps * 2 * threads * 16
        return partial_sums + input_sums + self._slots_bytes * (self.exchange == "grid") + _ALIGNMENT_BYTES

    @cached_property
    def tile_shared_bytes(self) -> int:
        states = 32 * self.block_tiles * _STATE_BYTES * self.interleaved
        return states + self._slots_bytes * (self.exchange != "grid") + 16

    @cached_property
    def mailbox_bytes(self) -> int:
        """For one exchange of one tile of rows."""
        return self.layer.state_parts * self.sent_units * TILE_ROWS * 2 * (self.exchange == "grid")

    def shared_bytes(self, row_tiles: int) -> int:
        return self.fixed_shared_bytes + row_tiles * self.tile_shared_bytes

    def most_row_tiles(self, device: DeviceLimits) -> int:
        fitting = (device.shared_bytes - self.fixed_shared_bytes) // self.tile_shared_bytes
        return min(fitting, MAX_ROW_TILES if self.interleaved else 1)

    @property
    def working_registers(self) -> int:
        """What a thread has left beside its weights."""
        return min(255, _REGISTERS_PER_SCHEDULER // math.ceil(self.warps / 4) // 8 * 8) - self.weight_registers

    def fits(self, device: DeviceLimits) -> bool:
        most_blocks = {
            "block": 1,
            "cluster": len(device.clusters) + 1,
            "grid": device.multiprocessors * device.has_cooperative_launch,
        }
        return (
            self.warps <= _MAX_WARPS
            and self.working_registers >= _WORKING_REGISTERS
            and self.team_blocks <= most_blocks[self.exchange]
            and self.most_row_tiles(device) > self.interleaved
            and (device.architecture >= 80 or not self.layer.state_in_bf16)
        )

    def __str__(self) -> str:
        team = {"block": "one block", "cluster": "a cluster of {} blocks", "grid": "{} blocks that meet in L2"}
        return f"{team[self.exchange].format(self.team_blocks)}, {self.warps} warps each"

    @property
    def _slots_bytes(self) -> int:
        read_units = (self.splits * self.warp_k_steps + self.warp_k_steps % 2) * K_STEP
        return 2 * self.layer.state_parts * max(self.sent_units, read_units) * TILE_ROWS * 2


def variants(layer: KernelLayer, device: DeviceLimits) -> Iterator[Variant]:
    """Every variant that the device can run."""
    even_shares = {math.ceil(layer.unit_tiles / blocks) for blocks in range(1, layer.unit_tiles + 1)}
    for tiles in sorted(share for share in even_shares if share <= _MAX_WARPS):
        exchanges: tuple[Exchange, ...] = ("block",) if tiles == layer.unit_tiles else ("cluster", "grid")
        for splits in (each for each in _SPLITS if each == 1 or layer.k_steps >= 2 * each):
            options = (Variant(layer, how, tiles, splits, turns) for how in exchanges for turns in (False, True))
            yield from (variant for variant in options if variant.fits(device))
