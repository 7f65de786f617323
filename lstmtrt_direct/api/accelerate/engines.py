"""The engines of one accelerated layer: built on demand, and dropped when its weights change."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from ...readers.torch.cells import make_cell, run_stack
from ...readers.torch.constants import to_array
from ...runtime.signature import Range
from ...schema import Builder, Model
from ...system.backend import Precision
from ..building import build_engine

_USUAL_LIMITS = {"batch": 64, "time": 1024}
_USUAL_ROWS = 64 * 1024  # an engine's memory grows with its greatest batch * time


@dataclass(frozen=True)
class Settings:
    precision: Precision | None
    ranges: Mapping[str, Range]


class Variant(NamedTuple):
    """What sets two engines of the same weights apart, besides their sizes."""

    batch_first: bool
    has_lengths: bool
    has_state: bool
    precision: Precision


class _Built(NamedTuple):
    batches: range
    times: range
    engine: Any


class Engines:
    """For one layer on one device."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._addresses: list[int] = []
        self._live: list[Any] = []  # flat views of the weights, which also keep their addresses from being reused
        self._built_from: Any = None
        self._built: dict[Variant, list[_Built]] = {}

    def run(self, layer: Any, weights: Sequence[Any], variant: Variant, batch: int, time: int, *inputs: Any) -> Any:
        """Time-major y, h_n and (LSTM) c_n, from x, the lengths and the initial state."""
        with self._lock:
            self._drop_if_stale(weights)
            built = self._built.setdefault(variant, [])
            engine = next((each.engine for each in built if batch in each.batches and time in each.times), None)
            if engine is None:
                with torch.cuda.device_of(inputs[0]):  # an engine settles on the GPU that is current at its first call
                    return self._build(layer, variant, batch, time)(*inputs)
        return engine(*inputs)

    def _drop_if_stale(self, weights: Sequence[Any]) -> None:
        """The entries are compared, since a write through `weight.data` leaves no other trace."""
        addresses = [weight.data_ptr() for weight in weights]
        if addresses != self._addresses:
            self._live = [weight.detach().reshape(-1) for weight in weights]
            self._addresses = [view.data_ptr() for view in self._live]
        entries = torch.cat(self._live)
        if self._built_from is None or not torch.equal(entries, self._built_from):
            self._built_from, self._built = entries, {}

    def _build(self, layer: Any, variant: Variant, batch: int, time: int) -> Any:
        ranges = ranges_for({"batch": batch, "time": time}, self._settings.ranges)
        engine = build_engine(_model(layer, variant), shapes=ranges, precision=variant.precision, buckets=False)
        batches, times = (range(low, high + 1) for low, _, high in ranges.values())
        new = _Built(batches, times, engine)
        self._built[variant] = [new, *(old for old in self._built[variant] if not _covers(new, old))]
        return engine


def _covers(new: _Built, old: _Built) -> bool:
    return all(old.batches[end] in new.batches and old.times[end] in new.times for end in (0, -1))


def ranges_for(sizes: Mapping[str, int], stated: Mapping[str, Range]) -> dict[str, Range]:
    """The stated range of each axis if it holds the size, or else one with room to grow."""
    kept = {axis: each for axis, each in stated.items() if each[0] <= sizes[axis] <= each[2]}
    needed = {axis: kept[axis][2] if axis in kept else 1 << (size - 1).bit_length() for axis, size in sizes.items()}
    limits = {axis: size if axis in kept else max(size, _USUAL_LIMITS[axis]) for axis, size in needed.items()}
    while limits != needed and limits["batch"] * limits["time"] > _USUAL_ROWS:
        roomiest = max(limits, key=lambda axis: limits[axis] / needed[axis])
        limits[roomiest] //= 2
    return {axis: kept.get(axis, (1, size, limits[axis])) for axis, size in sizes.items()}


def _model(layer: Any, variant: Variant) -> Model:
    cells = []
    for weights in layer.all_weights:
        arrays: list[Any] = [to_array(weight, "a recurrent weight") for weight in weights]
        if not layer.bias:
            arrays[2:2] = [None, None]
        cells.append(make_cell(layer.mode.lower(), *arrays))
    directions = 1 + layer.bidirectional
    stack = [cells[start : start + directions] for start in range(0, len(cells), directions)]

    builder = Builder()
    axes = ["batch", "time"] if variant.batch_first else ["time", "batch"]
    x = builder.input("input", "float32", [*axes, layer.input_size])
    lengths = builder.input("lengths", "int32", ["batch"]) if variant.has_lengths else None
    widths = cells[0].state_sizes if variant.has_state else ()
    state = [builder.input(name, "float32", [len(cells), "batch", n]) for name, n in zip(("h_0", "c_0"), widths)]
    with builder.at(type(layer).__name__):
        outputs = run_stack(stack, x.swap(0, 1) if variant.batch_first else x, state, lengths=lengths)
    return builder.finish(list(zip(("output", "h_n", "c_n"), outputs)), source="an accelerated PyTorch layer")
