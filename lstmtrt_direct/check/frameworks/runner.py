"""What is needed of a model in its own framework."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Protocol

from ..._errors import Error
from ...schema.base import NDArray


class CannotRun(Error):
    """The source cannot be run here. The report says why, and that only our runners were compared."""


@dataclass(frozen=True)
class LayerResult:
    """Something that one of the source's recurrent layers computed."""

    layer: str
    direction: str
    array: NDArray
    time_axis: int | None


class SourceRunner(Protocol):
    description: str

    def run(self, calls: Sequence[Sequence[NDArray]]) -> list[list[Any]]:
        """The flat outputs of each call, from a zero state. The user's model is left as it was."""

    def layer_results(self, inputs: Sequence[NDArray]) -> list[LayerResult]:
        """What the recurrent layers compute in a first call, in the order in which they run."""


def leaves(nest: Any) -> Iterator[Any]:
    if is_dataclass(nest):
        nest = [getattr(nest, field.name) for field in fields(nest)]
    if isinstance(nest, Mapping | list | tuple):
        for part in nest.values() if isinstance(nest, Mapping) else nest:
            yield from leaves(part)
    elif nest is not None:
        yield nest
