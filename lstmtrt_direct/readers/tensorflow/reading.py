"""What one pass over a graph shares between all its ops."""

import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from ...schema import Builder, Cell, Dim, Value, dims
from ...schema.base import Kind
from .facts import GraphFacts
from .graph import TensorRef, TfGraph
from .pending import DECODED_STEPS, unavailable
from .variables import Variables

_SCRATCH = "open_size_"


@dataclass
class Reading:
    graph: TfGraph
    variables: Variables
    facts: GraphFacts
    needed: set[str]  # the nodes that the outputs may depend on
    baked_batch: int | None = None  # a batch size that this pass tries to free
    builder: Builder = field(default_factory=Builder)
    given: dict[TensorRef, Value] = field(default_factory=dict)  # inputs and feeds
    loose: list[Dim] = field(default_factory=list)  # the names that stand for `baked_batch`
    padded: dict[Dim, Dim] = field(default_factory=dict)  # a decoder's count of steps -> the length that we pad to
    ragged_axes: dict[Dim, str] = field(default_factory=dict)  # a batch's longest length -> the op that uses it
    in_loops: list[Value] = field(default_factory=list)  # what the steps of general loops compute
    fused_cells: dict[Hashable, Cell] = field(default_factory=dict)
    binaries: dict[Hashable, Value] = field(default_factory=dict)
    _names: Iterator[int] = field(default_factory=itertools.count)

    def unknown(self, kind: Kind, shape: Sequence[Dim | None], why: str) -> Value:
        """A tensor of which only the shape may be used. Its dynamic axes get their sizes from those that they meet."""
        sizes = [self.scratch() if size is None else size for size in shape]
        return unavailable(self.builder, kind, sizes, why)

    def loosened(self, size: Dim) -> Dim:
        """A name in place of a size that may be the baked batch size. It becomes the batch only where it must."""
        if size != self.baked_batch:
            return size
        self.loose.append(self.scratch())
        return self.loose[-1]

    def padded_steps(self, max_length: Dim) -> Dim:
        steps = dims.symbol(f"{DECODED_STEPS}{len(self.padded)}")
        self.padded[steps] = max_length
        return steps

    def longest_length(self, place: str) -> Dim:
        """A size that depends on the data. It is usable only if another op requires it to equal an axis."""
        self.ragged_axes[size := self.scratch()] = place
        return size

    def scratch(self) -> Dim:
        return dims.symbol(f"{_SCRATCH}{next(self._names)}")


def is_scratch(size: Dim) -> bool:
    """Whether a size is a name that `Reading` made up, which no model may keep."""
    return any(name.startswith(_SCRATCH) for name in dims.names(size))
