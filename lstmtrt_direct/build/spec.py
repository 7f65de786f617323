"""A model with its shapes and options, ready for TensorRT. Building and simulating both start here."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .._errors import Error
from ..emit.model import define_network
from ..emit.network import Network
from ..passes.pipeline import before_building
from ..passes.streaming.own_state import state_pairs
from ..runtime.signature import Range, Signature
from ..schema import Model
from ..schema.base import NDArray, with_sizes
from ..system.backend import Backend, load_backend
from .options import BuildOptions
from .ranges import settle_ranges
from .targets import Targets


@dataclass(frozen=True)
class BuildSpec:
    model: Model
    ranges: dict[str, Range]
    options: BuildOptions
    backend: Backend
    targets: Targets = field(default_factory=Targets)
    fp16_ports: frozenset[str] = frozenset()  # inputs and outputs, as those next to a kernel may be

    @classmethod
    def of(cls, model: Model, examples: Sequence[NDArray] | None, options: BuildOptions) -> "BuildSpec":
        backend = load_backend(options.backend)
        targets = Targets.of(options, backend)
        if options.time_axis is not None and not options.streaming:
            raise Error(
                "time_axis names the axis that a stream is split along; give streaming=True too, or leave it out"
            )
        examples = without_state(model, examples, options)
        model = before_building(model, streaming=options.streaming, state=options.state, time_axis=options.time_axis)
        return cls(model, settle_ranges(model, examples, options.shapes), options, backend, targets)

    @property
    def signature(self) -> Signature:
        return Signature.of(self.model, self.ranges)

    @property
    def fixed_sizes(self) -> dict[str, int]:
        return {axis: low for axis, (low, _, high) in self.ranges.items() if low == high}

    def sizes_at(self, point: int) -> dict[str, int]:
        """0 for the min sizes, 1 for opt and 2 for max."""
        return {axis: sizes[point] for axis, sizes in self.ranges.items()}

    def define(self, builder: Any, *, tuned: bool = True) -> Network:
        """The network, in which an axis with a range of one size is a plain number."""
        options = replace(
            self.options.for_emitter(),
            tuned_for=self.sizes_at(1) if tuned else None,
            largest_sizes=self.sizes_at(2),
            split_type=self.targets.split_type,
        )
        with self.backend.listening():
            return define_network(
                self.backend, builder, with_sizes(self.model, self.fixed_sizes), options, self.fp16_ports
            )


def without_state(model: Model, inputs: Sequence[NDArray] | None, options: BuildOptions) -> Sequence[NDArray] | None:
    """The source's inputs, apart from those that `state` names. They may have been left out already."""
    if not options.state or inputs is None or len(inputs) != len(model.inputs) - model.state_count:
        return inputs
    named = state_pairs(model, options.state)
    return [x for position, x in enumerate(inputs) if position not in named]
