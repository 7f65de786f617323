"""Runs a translation that the user has registered."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..._errors import Error
from ..keras.stand_ins import Traced
from .complex_tensor import operand, result_like
from .constants import leaves, mapped
from .context import Context
from .registry import REGISTERED, qualified
from .tensor import TracedTensor


def translated_by_user(cx: Context, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    def stand_in(item: Any) -> Any:
        return Traced(operand(cx, item)) if isinstance(item, TracedTensor) else item

    what = f"the translation registered for {qualified(name)}"
    like = next((each for each in leaves((args, kwargs)) if isinstance(each, TracedTensor)), None)
    args, kwargs = mapped((args, dict(kwargs)), stand_in)
    try:
        result = REGISTERED[name](*args, **kwargs)
    except Error:
        raise
    except Exception as error:
        raise Error(f"{what} failed: {type(error).__name__}: {error}") from None
    if like is None or not all(isinstance(each, Traced) for each in leaves(result)):
        raise Error(f"{what} returned {result!r}; it must compute tensors from its arguments")
    return mapped(result, lambda each: result_like(like, each._value))
