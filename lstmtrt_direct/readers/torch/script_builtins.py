"""TorchScript's operations on numbers, lists and strings, which are Python's own."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import torch

from ...schema import dims
from .context import ModelRaises
from .dispatch import Dispatcher
from .loops.lists import Steps
from .python_api import METHODS
from .scalars import as_bool, as_number, entries
from .shadowing import extreme, to_float, to_int
from .size import as_python
from .tensor import DTYPES, TracedTensor

DTYPE_CODES = {
    0: "uint8", 1: "int8", 2: "int16", 3: "int32", 4: "int64", 5: "float16", 6: "float32", 7: "float64",
    8: "complex32", 9: "complex64", 10: "complex128", 11: "bool", 15: "bfloat16",
}  # fmt: skip


def _extended(items: list[Any], more: list[Any]) -> list[Any]:
    items.extend(more)
    return items


# Used where no argument is a tensor.
BUILTINS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "pow", "floordiv", "abs")},
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge", "__and__", "__or__", "__xor__")},
    **{name: getattr(math, name) for name in ("floor", "ceil", "sqrt", "log", "exp")},
    "add_": _extended,
    "all": all,
    "any": any,
    "copy": lambda items: items.copy(),
    "div": operator.truediv,
    "max": partial(extreme, max),
    "min": partial(extreme, min),
    "remainder": operator.mod,
    "round": lambda number: to_float(round(number)),
    "slice": lambda items, start=None, end=None, step=1: items[start:end:step],
    "sum": sum,
}


def _is_tensor(item: Any) -> bool:
    return isinstance(item, TracedTensor | torch.Tensor)


def _number(dispatch: Dispatcher, item: Any) -> Any:
    return as_number(dispatch, dispatch.internal(item)) if _is_tensor(item) else item


def _integer(dispatch: Dispatcher, item: Any) -> Any:
    number = _number(dispatch, item)
    return dispatch("long", number) if _is_tensor(number) else to_int(number)


def _float(dispatch: Dispatcher, item: Any) -> Any:
    number = _number(dispatch, item)
    return dispatch("float", number) if _is_tensor(number) else to_float(number)


def _raise(dispatch: Dispatcher, message: str, kind: str | None = None) -> NoReturn:
    raise ModelRaises(f"the model fails on these example inputs: {message}")


def _to_list(dispatch: Dispatcher, x: Any, *element_type: int) -> Any:
    known = entries(dispatch.cx, dispatch.internal(x))
    return x if known is None else known.tolist()


def _python(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda dispatch, *args: function(*args)


def _method(name: str) -> Callable[..., Any]:
    return lambda dispatch, owner, *args: getattr(owner, name)(*args)


def _length(dispatch: Dispatcher, item: Any) -> Any:
    if isinstance(item, Steps):
        return item.open_length()
    return dispatch("size", item, 0) if _is_tensor(item) else len(item)


def _range_length(dispatch: Dispatcher, start: Any, stop: Any, step: Any) -> Any:
    step = operator.index(step)
    first, last = (dispatch.cx.dim(dispatch.internal(each)) for each in (start, stop))
    span = last - first if step > 0 else first - last
    return max(as_python(dispatch.cx, dims.ceil_divide(span, abs(step))), 0)


def _dtype(dispatch: Dispatcher, x: Any) -> str:
    return str(dispatch.internal(x).dtype)


# Used whatever the arguments are. They take the dispatcher first.
OF_ANYTHING: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("unchecked_cast", "unchecked_unwrap_optional", "_unwrap_optional"), _python(lambda item: item)),
    **dict.fromkeys(("Uninitialized", "Print", "warn", "set_grad_enabled", "Enter", "Exit"), _python(lambda *_: None)),
    **dict.fromkeys(
        ("is_cuda", "is_nested", "is_sparse", "is_quantized", "is_meta", "is_mkldnn",
         "is_autocast_enabled", "has_torch_function"),
        _python(lambda *_: False),
    ),
    **dict.fromkeys(("is_scripting", "is_cpu", "is_contiguous"), _python(lambda *_: True)),
    # As if gradients were on, so that attention and transformer layers keep off their fused kernels.
    "is_grad_enabled": _python(lambda: True),
    "requires_grad": _python(lambda x: True),
    **dict.fromkeys(("TupleIndex", "__getitem__"), _python(operator.getitem)),
    **dict.fromkeys(("item", "ScalarImplicit"), _number),
    **dict.fromkeys(("Int", "IntImplicit"), _integer),
    **dict.fromkeys(("Float", "FloatImplicit"), _float),
    **{name: _method(name) for name in ("append", "extend", "insert", "reverse")},
    "Bool": lambda dispatch, x: as_bool(dispatch.cx, dispatch.internal(x)) if _is_tensor(x) else bool(x),
    "equal": lambda dispatch, a, b: METHODS["equal"](dispatch, a, b),
    "allclose": lambda dispatch, *args: METHODS["allclose"](dispatch, *args),
    "NumToTensor": lambda dispatch, number: dispatch("tensor", number),
    "RaiseException": _raise,
    "__contains__": _python(operator.contains),
    "__derive_index": _python(lambda index, start, step: start + index * step),
    "__is__": _python(operator.is_),
    "__isnot__": _python(operator.is_not),
    "__not__": _python(operator.not_),
    "__range_length": _range_length,
    "_set_item": _python(operator.setitem),
    "data": lambda dispatch, x: dispatch("detach", x),
    "device": _python(lambda _: torch.device("cpu")),
    "dict": _python(dict),
    "dtype": lambda dispatch, x: {name: code for code, name in DTYPE_CODES.items()}[_dtype(dispatch, x)],
    "format": _python(lambda text, *args: text.format(*args)),
    "is_complex": lambda dispatch, x: _dtype(dispatch, x).startswith("complex"),
    "is_floating_point": lambda dispatch, x: DTYPES.get(_dtype(dispatch, x)) == "float",
    "items": _python(lambda mapping: list(mapping.items())),
    "keys": _python(list),
    "layout": _python(lambda _: 0),
    "len": _length,
    "list": _python(lambda items: items.copy() if isinstance(items, Steps) else list(items)),
    "pop": _python(lambda items, *args: items.pop(*args)),
    "shape": lambda dispatch, x: dispatch("size", x),
    "str": _python(str),
    "tolist": _to_list,
    "type": _python(lambda device: device.type),
    "values": _python(lambda mapping: list(mapping.values())),
}  # fmt: skip
