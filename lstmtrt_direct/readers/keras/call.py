"""What a layer is given when it is called."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from ..._errors import AssumptionWarning, Error
from ...schema import Builder, Dim, Value
from .nests import leaves
from .version import Version


@dataclass(eq=False)
class MaskedValue:
    """A value, with the mask that Keras attaches to it."""

    value: Value
    mask: Value | None = None


@dataclass
class Context:
    """What all the calls of one translation share."""

    builder: Builder
    version: Version
    path: tuple[str, ...] = ()  # the names of the layers being called, outermost first
    call_count: int = 0
    states: list[tuple[Value, Value]] = field(default_factory=list)  # a state input and its next value
    stateful_layers: set[int] = field(default_factory=set)
    token_ids: set[Value] = field(default_factory=set)  # the inputs that reach an Embedding
    decoded_time: Dim | None = None  # the length of a decoder's targets, whose first is never masked
    repeats: dict[int, Dim] = field(default_factory=dict)  # what a RepeatVector of so many steps is given instead
    _swapped: dict[Value, Value] = field(default_factory=dict)

    @contextmanager
    def inside(self, name: str) -> Iterator[None]:
        outer, self.path = self.path, (*self.path, name)
        try:
            yield
        finally:
            self.path = outer

    def warn(self, text: str) -> None:
        """Of a change that the caller did not ask for. The model keeps it too."""
        self.builder.note("changed", text)
        warnings.warn(text, AssumptionWarning, stacklevel=2)

    def since(self, *number: int) -> bool:
        """Whether the saving Keras was at least this version. Ask only where the answer changes the model."""
        version = self.version
        if version.guessed and version.major == number[0]:
            why = "the files do not say which Keras wrote them, and its versions treat this model's masks differently"
            self.builder.assume("keras_version", version.text, why)
        return version.number >= number

    def swap_batch_and_time(self, x: Value) -> Value:
        """Remembered both ways, so that recurrent layers in a row feed each other directly."""
        if x not in self._swapped:
            swapped = x.swap(0, 1)
            self._swapped.update({x: swapped, swapped: x})
        return self._swapped[x]


@dataclass
class Call:
    context: Context
    args: list[Any]  # nests of Tensors and constants
    kwargs: dict[str, Any]
    unmasked: "Call | None" = None  # the call as it was before a mask argument replaced the input's own mask

    @property
    def onward_mask(self) -> Value | None:
        """The first input's mask, as later layers get it. A mask argument went no further in Keras 3.0 to 3.10."""
        if self.unmasked and self.context.version.major == 3 and not self.context.since(3, 11):
            return self.unmasked.onward_mask
        return self.tensors[0].mask if self.passes_masks_on else None

    @property
    def passes_masks_on(self) -> bool:
        """In Keras 3.0 to 3.3, masks end at any layer that takes a list."""
        if all(x.mask is None for x in self.tensors):
            return False
        return len(self.tensors) == 1 or self.context.version.major < 3 or self.context.since(3, 4)

    @property
    def tensors(self) -> list[MaskedValue]:
        """The first argument, flat."""
        found = list(leaves(self.args[:1]))
        if not found or not all(isinstance(each, MaskedValue) for each in found):
            raise Error("the layer is called on something other than the outputs of layers")
        return found

    @property
    def tensor(self) -> MaskedValue:
        return self.exactly(1)[0]

    def exactly(self, *counts: int) -> list[MaskedValue]:
        if len(self.tensors) not in counts:
            raise Error(f"the layer takes {' or '.join(map(str, counts))} input(s), but is given {len(self.tensors)}")
        return self.tensors

    def keyword_tensors(self, name: str) -> list[MaskedValue]:
        found = [each for each in leaves(self.kwargs.get(name)) if each is not None]
        if not all(isinstance(each, MaskedValue) for each in found):
            raise Error(f"the argument {name} must be the output of a layer")
        return found

    def keyword_tensor(self, name: str) -> MaskedValue | None:
        return next(iter(self.keyword_tensors(name)), None)
