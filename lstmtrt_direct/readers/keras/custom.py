"""Layers and cells whose translation the user has written with NumPy's functions."""

import inspect
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..._errors import Error
from ...schema import Builder, Dim, Value, compose
from ...schema.base import NDArray
from .call import Call, Context, MaskedValue
from .layer import SteppedCell
from .nests import leaves
from .registry import Registration
from .stand_ins import Traced, Weight

_MOST_TRIALS = 4096


@dataclass(frozen=True)
class LayerFacts:
    """The `layer` that a translation is given."""

    name: str
    config: Mapping[str, Any]
    weights: Sequence[NDArray]
    masks: Sequence[Traced | None]


class CustomLayer(SteppedCell):
    registration: Registration
    config: dict[str, Any]

    def weight_names(self) -> Sequence[str] | None:
        return () if self.saved.kind == "Lambda" else None

    def bind(self, context: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        """Tensors that the layer is called with, one by one or in a list, are all inputs."""
        return super().bind(context, [list(args)], kwargs)

    def translate(self, call: Call) -> list[MaskedValue]:
        inputs, keeps_mask = call.tensors, self.registration.keeps_mask
        if inputs[0].mask is not None and keeps_mask is None:
            raise Error("its input has a mask; register the layer with keeps_mask=True or keeps_mask=False")
        first, *others = self._run(inputs)
        return [MaskedValue(first, inputs[0].mask if keeps_mask else None), *map(MaskedValue, others)]

    def step(self, context: Context, x: Value, states: Sequence[Value]) -> tuple[Value, list[Value]]:
        results = self._run([MaskedValue(each) for each in (x, *states)])
        if len(results) - len(states) not in (0, 1):
            raise Error(
                f"the cell has {len(states)} state(s), but its registered translation returned {len(results)} "
                "tensor(s); return the output and then each new state"
            )
        return results[0], results[len(results) - len(states) :]

    def state_count(self) -> int:
        stated = len(self.registration.state_size or ())
        return super().state_count() or stated or len(inspect.signature(self.registration.translate).parameters) - 2

    def first_states(self, context: Context, batch: Dim, features: Sequence[Dim]) -> list[Value]:
        if self.live_states is not None:
            return super().first_states(context, batch, features)
        sizes = self.registration.state_size or self._only_sizes_that_fit(context, features)
        return [compose.full(context.builder, (batch, size), 0.0) for size in sizes]

    def _only_sizes_that_fit(self, context: Context, features: Sequence[Dim]) -> tuple[int, ...]:
        """Files do not record a cell's state_size, but a step must give back states as wide as it was given."""
        count = self.state_count()
        widths = {size for array in self.weights() for size in array.shape}
        widths |= {size for size in (*self.config.values(), *features) if type(size) is int and size > 0}
        fitting, failure = [], ""
        can_try = count > 0 and len(widths) ** count <= _MOST_TRIALS
        for sizes in itertools.product(sorted(widths), repeat=count) if can_try else ():
            builder = Builder()
            x = builder.input("x", "float32", ["batch", *features])
            old = [builder.input("state", "float32", ("batch", size)) for size in sizes]
            try:
                if [each.shape for each in self.step(context, x, old)[1]] == [each.shape for each in old]:
                    fitting.append(sizes)
            except Error as error:
                failure = f" (the last attempt: {error})"
        if len(fitting) != 1:
            found = f"{fitting[:4]} all fit its translation" if fitting else f"none that fits was found{failure}"
            raise Error(f"the file does not record the cell's state_size, and {found}; register it with state_size=...")
        return fitting[0]

    def _run(self, inputs: Sequence[MaskedValue]) -> list[Value]:
        masks = [None if x.mask is None else Traced(x.mask) for x in inputs]
        facts = LayerFacts(self.saved.name, self.config, [array.copy().view(Weight) for array in self.weights()], masks)
        try:
            result = self.registration.translate(facts, *(Traced(x.value) for x in inputs))
        except Error:
            raise
        except Exception as error:
            raise Error(f"the registered translation failed: {type(error).__name__}: {error}") from error
        outputs = list(_flat(result))
        if not outputs or not all(isinstance(y, Traced) and isinstance(y._value, Value) for y in outputs):
            raise Error(f"the registered translation returned {result!r}; it must compute real tensors from its inputs")
        return [y._value for y in outputs]


def _flat(result: Any) -> Iterator[Any]:
    for part in leaves(list(result) if isinstance(result, tuple) else result):
        yield from _flat(part) if isinstance(part, tuple) else [part]
