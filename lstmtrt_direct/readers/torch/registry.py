"""Translations of ops that the user registers, written with NumPy's functions."""

from collections.abc import Callable
from typing import Any

from ..._errors import Error

REGISTERED: dict[str, Callable[..., Any]] = {}


def register_torch_op(op: Any, translate: Callable[..., Any]) -> None:
    """Say what a PyTorch op computes, where the reader has no translation of its own.

    The translation holds for live modules, TorchScript and exported programs. Registering an op again replaces its
    translation, also a built-in one.

    Args:
        op: The op as the refusal names it, such as `"aten::lgamma"` or `"mylib::gate"`. It may also be the function
            itself: `torch.lgamma`, `torch.ops.mylib.gate`, or one made by `torch.library.custom_op`.
        translate: Takes the op's arguments and returns its result, or a tuple of results. It is written with NumPy's
            operators and functions (the Keras page lists them), on stand-ins for the tensors.

    Raises:
        Error: `op` is neither a name nor an op, or `translate` is not a function.

    Examples:
        >>> lt.register_torch_op("aten::asinh", lambda x: np.log(x + np.sqrt(x * x + 1)))
    """
    if not callable(translate) or not (isinstance(op, str) or name_of(op)):
        raise Error(f"register_torch_op takes an op or its name, and a function; got {op!r} and {translate!r}")
    REGISTERED[_short(op) if isinstance(op, str) else name_of(op)] = translate


def name_of(op: Any) -> str:
    """The name under which the dispatcher meets an op, or none for anything that is not one of PyTorch's ops."""
    from . import internals  # only now, since this module loads without PyTorch

    if internals.is_op(op := internals.op_behind(op)):
        return _short(str(op))
    owner = getattr(op, "__module__", None) or getattr(getattr(op, "__objclass__", None), "__module__", "")
    return str(getattr(op, "__name__", "")) if owner.partition(".")[0] == "torch" and not isinstance(op, type) else ""


def _short(name: str) -> str:
    """Without its overload, and without the namespace if that is aten."""
    namespace, *rest = name.replace("::", ".").split(".")
    return f"{namespace}::{rest[0]}".removeprefix("aten::") if rest else namespace


def qualified(name: str) -> str:
    return name if "::" in name else f"aten::{name}"
