"""What is needed of a model in its own framework."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Protocol

from ..._errors import Error
from ...schema.base import NDArray

FP32_BITS = 24
QUANTISED_BITS = 7


class CannotRun(Error):
    """The source cannot be run here. The report says why, and that only our runners were compared."""


class SourceFailed(CannotRun):
    """The source's framework, or its own code, raised an exception."""


@dataclass(frozen=True)
class LayerResult:
    """Something that one of the source's recurrent layers computed."""

    layer: str
    direction: str
    array: NDArray
    time_axis: int | None


@dataclass(frozen=True)
class Probe:
    """The source with what goes in and out of its layers as its outputs, in running order."""

    source: Any
    runner: "SourceRunner"
    places: Sequence[str]  # one for each output, such as "in encoder.rnn", once the runner has run


class SourceRunner(Protocol):
    description: str
    may_remember: bool = False  # whether its code could keep a state that it does not declare
    changed: bool = False  # whether the last run left anything in the source that was not there before
    unsettled: bool = False  # whether the last call of the last run still changed a counter or a collection

    def run(self, calls: Sequence[Sequence[NDArray]]) -> list[list[Any]]:
        """The flat outputs of each call, from a zero state. The user's model is left as it was."""

    def layer_results(self, inputs: Sequence[NDArray]) -> list[LayerResult]:
        """What the recurrent layers compute in a first call, in the order in which they run."""

    def significant_bits(self, inputs: Sequence[NDArray]) -> int:
        """Those of the narrowest floats that it computes in."""
        return FP32_BITS

    def advice(self, *, on_first_call: bool) -> str:
        """What to look for when the translation differs."""
        if not on_first_call:
            return "So it keeps state or is random; have it take the state as an input and give it as an output."
        return (
            "Look there for a setting changed after the layer was made, a test of types, or a registered translation."
        )

    def sort_stably(self) -> bool:
        """Keep equal entries in order from now on, where the framework leaves their order open. Whether that is new."""
        return False

    def aged(self) -> "SourceRunner":
        """A runner whose counters jump far ahead after the second call."""
        return self

    def probed(self) -> AbstractContextManager[Probe]:
        raise CannotRun("its layers cannot be watched")


def leaves(nest: Any) -> Iterator[Any]:
    if is_dataclass(nest):
        nest = [getattr(nest, field.name) for field in fields(nest)]
    if isinstance(nest, Mapping | list | tuple):
        for part in nest.values() if isinstance(nest, Mapping) else nest:
            yield from leaves(part)
    elif nest is not None:
        yield nest
