"""Chooses the variants to compile for a layer, and for each call the quickest way to run its batch.

Times are estimates in microseconds, fitted to an H200. benchmarks/kernel_variants.py compares them with a GPU.
Only their order matters.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from .layer import K_STEP, TILE_ROWS, KernelLayer
from .variants import DeviceLimits, Variant, variants

_MOST_VARIANTS = 3
_WORTH_COMPILING = 1.1  # a further variant must make some batch this much quicker
_REGISTERS_TO_LOAD_EARLY = 104  # with fewer, a team that holds the next tile's mailbox during a product spills


@dataclass(frozen=True)
class Schedule:
    """How a variant runs one batch."""

    variant: Variant
    teams: int  # for each cell
    row_tiles: int  # that a team runs in turn
    cells_at_once: int

    def rounds(self, batch: int) -> int:
        return math.ceil(batch / (TILE_ROWS * self.row_tiles * self.teams))

    def mailbox_bytes(self, steps: int, batch: int) -> int:
        """For one cell."""
        turns = self.rounds(batch) * (steps * self.variant.layer.turns_per_step + 1)
        return self.variant.mailbox_bytes * self.row_tiles * self.teams * turns

    def microseconds(self, steps: int, batch: int) -> float:
        launches = math.ceil(self.variant.layer.cells / self.cells_at_once)
        step = step_microseconds(self.variant, self.row_tiles)
        return launches * (_start_microseconds(self.variant) + self.rounds(batch) * (steps + 1) * step)


def choose_variants(layer: KernelLayer, device: DeviceLimits, steps: int, batches: Sequence[int]) -> list[Variant]:
    """The best for the first of `batches`, then those that help the others most. None if the layer does not fit."""
    times = {
        variant: [best_schedule([variant], device, steps, batch).microseconds(steps, batch) for batch in batches]
        for variant in variants(layer, device)
    }
    chosen = [min(times, key=lambda variant: times[variant][0])] if times else []
    while 0 < len(chosen) < _MOST_VARIANTS:
        so_far = [min(column) for column in zip(*(times[variant] for variant in chosen))]
        gains = {variant: [max(old / new, 1) for old, new in zip(so_far, its)] for variant, its in times.items()}
        best = max(gains, key=lambda variant: math.prod(gains[variant]))
        if max(gains[best]) < _WORTH_COMPILING:
            break
        chosen.append(best)
    return chosen


def best_schedule(options: Iterable[Variant], device: DeviceLimits, steps: int, batch: int) -> Schedule:
    schedules = (schedule for variant in options for schedule in _schedules(variant, device, batch))
    return min(schedules, key=lambda schedule: schedule.microseconds(steps, batch))


def _schedules(variant: Variant, device: DeviceLimits, batch: int) -> Iterator[Schedule]:
    """None has more teams than the GPU runs at once, which a cooperative launch requires."""
    blocks, cells, tiles = variant.team_blocks, variant.layer.cells, math.ceil(batch / TILE_ROWS)
    resident = device.clusters[blocks - 2] if variant.exchange == "cluster" else device.multiprocessors // blocks
    for together in {min(cells, resident), 1}:
        teams = min(resident // together, tiles)
        rounds = math.ceil(tiles / (teams * variant.most_row_tiles(device)))
        row_tiles = math.ceil(tiles / (teams * rounds))
        yield Schedule(variant, math.ceil(tiles / (row_tiles * rounds)), row_tiles, together)


def step_microseconds(variant: Variant, row_tiles: int) -> float:
    layer, parts = variant.layer, variant.layer.state_parts
    exchanges = layer.turns_per_step
    # A multiprocessor has four schedulers, each with one tensor core.
    products = variant.warp_k_steps * layer.gate_pairs * parts * (parts + 1) // 2
    product = 0.0048 * products * math.ceil(variant.block_tiles * variant.splits / 4)
    cell = (0.055 if layer.precision == "fp32" else 0.025) * math.ceil(variant.block_tiles / 4)
    reduction = 0.05 + 0.01 * variant.splits if variant.splits > 1 else 0
    sent = variant.sent_units * parts
    loads = sent / (32 * variant.block_tiles * variant.splits)
    spills = variant.interleaved and variant.working_registers < _REGISTERS_TO_LOAD_EARLY
    busy, wait = {
        "block": (0.17, 0.0),
        "cluster": (0.06 + 0.0003 * sent + 0.002 * variant.team_blocks * parts, 0.11),
        "grid": (0.45 + 0.05 * loads + 0.3 * spills, 0.35),
    }[variant.exchange]
    input_products = math.ceil(layer.fused_input / K_STEP) * layer.gate_pairs * layer.input_parts * variant.block_tiles
    tick = product + cell + exchanges * (busy + reduction) + 0.0036 * input_products + 0.03 * variant.interleaved
    return row_tiles * tick + wait * (exchanges if row_tiles == 1 else row_tiles * (exchanges - 1))


def _start_microseconds(variant: Variant) -> float:
    weight_bytes = 128 * variant.weight_registers * variant.block_tiles * variant.splits
    return (6 if variant.exchange == "grid" else 3) + weight_bytes / 100_000
