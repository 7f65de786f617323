"""The table of TensorFlow ops, and what a translator is given."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ...._errors import Error, Unsupported
from ....schema import Builder, Value
from ....schema.matching import number
from ..graph import TfNode

if TYPE_CHECKING:
    from ..reading import Reading


class Special:
    """What an op may give that is not a tensor of the model. Only ops that expect it can take it."""

    def refusal(self, call: Call) -> str:
        return f"{call.node.op} cannot take this kind of input"

    def through(self, call: Call, inputs: Sequence[Result]) -> Result:
        """What an op gives that reads this, though it expects tensors."""
        raise Unsupported(self.refusal(call))

    def as_output(self, call: Call) -> Value | None:
        """The tensor that stands for this among a model's outputs, if one can."""
        return None


Result = Value | Special


@dataclass(frozen=True)
class Call:
    node: TfNode
    reading: Reading

    @property
    def builder(self) -> Builder:
        return self.reading.builder

    def attr(self, name: str, *default: Any) -> Any:
        return self.node.attr(name, *default)

    def number(self, name: str, default: float) -> float:
        """A float attribute, as its author typed it."""
        return number(np.array(self.attr(name, default), "float32"))


@dataclass(frozen=True)
class Translator:
    """`function` takes the Call and the op's inputs, and gives its output or outputs."""

    function: Callable[..., Result | Sequence[Result]]
    group: str
    takes_special: bool

    def check_inputs(self, call: Call, inputs: Sequence[Result]) -> None:
        try:
            inspect.signature(self.function).bind(call, *inputs)
        except TypeError:
            raise Error(
                f"no {call.node.op} op has {len(inputs)} input(s), as this one does; the file is damaged"
            ) from None


TRANSLATORS: dict[str, Translator] = {}
F = TypeVar("F", bound=Callable[..., Result | Sequence[Result]])


def translates(*names: str, takes_special: bool = False) -> Callable[[F], F]:
    def register(function: F) -> F:
        translator = Translator(function, function.__module__.rpartition(".")[2].replace("_", " "), takes_special)
        for name in names:
            if TRANSLATORS.setdefault(name, translator) is not translator:
                raise TypeError(f"two translators claim {name}")
        return function

    return register
