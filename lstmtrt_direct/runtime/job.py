"""A source, read and made ready for TensorRT. Building and simulating both start here."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..emit.backend import Backend, load_backend
from ..emit.model import define_network
from ..emit.network import Network
from ..passes.streaming import with_state
from ..readers import flat_examples, read
from ..schema import Model
from ..schema.base import with_sizes
from .options import BuildOptions, split_options
from .ranges import settle_ranges
from .signature import Range, Signature


@dataclass(frozen=True)
class Job:
    model: Model
    ranges: dict[str, Range]
    options: BuildOptions
    backend: Backend

    @classmethod
    def prepare(cls, source: Any, example_inputs: Any, arguments: Mapping[str, Any]) -> "Job":
        """`arguments` are those of `read` and of `build_engine`, mixed."""
        options, for_reader = split_options(arguments)
        backend = load_backend(options.backend)
        model = read(source, example_inputs, **for_reader)
        model = with_state(model) if options.streaming else model
        return cls(model, settle_ranges(model, flat_examples(example_inputs), options.shapes), options, backend)

    @property
    def signature(self) -> Signature:
        return Signature.of(self.model, self.ranges)

    def define(self, builder: Any, *, tuned: bool = True) -> Network:
        """The network, in which an axis with a range of one size is a plain number."""
        fixed = {axis: low for axis, (low, _, high) in self.ranges.items() if low == high}
        usual = {axis: size for axis, (_, size, _) in self.ranges.items()}
        options = replace(self.options.for_emitter(), tuned_for=usual if tuned else None)
        with self.backend.listening():
            return define_network(self.backend, builder, with_sizes(self.model, fixed), options)
