"""The translations that the user has registered, for every read or for one."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ..._errors import AssumptionWarning, Error


@dataclass(frozen=True)
class Registration:
    translate: Callable[..., Any]
    keeps_mask: bool | None = None
    state_size: tuple[int, ...] | None = None
    functions: list[Any] = field(default_factory=list)  # the saved code of the first Lambda that it was applied to

    def meet(self, name: str, function: Any) -> None:
        """Keras calls every unnamed Lambda "lambda", so one registration can easily reach another model's."""
        if not self.functions:
            self.functions.append(function)
        elif function != self.functions[0]:
            warnings.warn(
                f"the translation registered as {name!r} was first applied to a Lambda with other code, and is assumed "
                f"to fit this one too. Give each model its own with read(..., layers={{{name!r}: translate}})",
                AssumptionWarning,
                stacklevel=2,
            )


Registry: TypeAlias = Mapping[str, Registration]
REGISTERED: dict[str, Registration] = {}


def register_keras_layer(
    name: str,
    translate: Callable[..., Any],
    *,
    keeps_mask: bool | None = None,
    state_size: int | Sequence[int] | None = None,
) -> None:
    """Say what a custom layer, cell, Lambda layer or activation computes, for every later read.

    Files need this, since their code is never run. `read(..., layers={name: translate})` does the same for one read.

    Args:
        name: The class name of a layer or a cell, the Lambda layer's own name, or the activation function's name.
            Registering a name again replaces its translation.
        translate: NumPy code, which is run on stand-ins for arrays (the Keras page lists the functions).
            `translate(layer, *inputs)` returns the output, or a tuple of outputs. For a cell,
            `translate(layer, x, *states)` returns the output and then the new states, or only the new states if the
            first of them is the output. `layer.config` is the saved config, `layer.weights` the arrays in the order of
            `get_weights()`, and `layer.masks` each input's mask or None.
        keeps_mask: Whether the first input's mask passes on to the first output. Files do not record that, so it must
            be stated if that input has a mask.
        state_size: The width of each state of a cell. It is needed only where a file's weights do not show it.

    Raises:
        Error: `name` is not text, `translate` is not a function, or a state size is not a positive integer.

    Examples:
        >>> lt.register_keras_layer("last_step", lambda layer, x: x[:, -1], keeps_mask=False)
    """
    REGISTERED.update([_entry(name, translate, keeps_mask, state_size)])


def registry_with(layers: Mapping[str, Any] | None) -> Registry:
    """What one read goes by. An entry of `layers` is a function, or a dict of `register_keras_layer`'s arguments."""
    found = dict(REGISTERED)
    for name, given in (layers or {}).items():
        arguments = dict(given) if isinstance(given, Mapping) else {"translate": given}
        translate, keeps_mask, state_size = (arguments.pop(key, None) for key in _ARGUMENTS)
        if arguments:
            raise Error(f"layers[{name!r}] has {', '.join(map(str, arguments))}; it takes {', '.join(_ARGUMENTS)}")
        found.update([_entry(name, translate, keeps_mask, state_size)])
    return found


_ARGUMENTS = ("translate", "keeps_mask", "state_size")


def _entry(name: Any, translate: Any, keeps_mask: bool | None, state_size: Any) -> tuple[str, Registration]:
    if not isinstance(name, str) or not callable(translate):
        raise Error(f"a registration takes a name and a function; got {name!r} and {translate!r}")
    sizes = None if state_size is None else tuple(state_size) if isinstance(state_size, Sequence) else (state_size,)
    if sizes is not None and not (sizes and all(isinstance(size, int) and size > 0 for size in sizes)):
        raise Error(f"the state_size of {name!r} is {state_size!r}; give a positive integer for each state")
    return name.rpartition(">")[2], Registration(translate, keeps_mask, sizes)
