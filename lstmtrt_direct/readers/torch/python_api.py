"""What PyTorch's Python interface does before it reaches an ATen op: operators, subscripts and numbers."""

import inspect
import math
import sys
from collections import namedtuple
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
import torch

from ..._errors import Error, Unsupported
from ...schema import arrays
from . import internals
from .aten.types import dtype_of_class
from .constants import real_tensor
from .dispatch import Dispatcher
from .loops.python import for_statement, front_end_tensor
from .registry import name_of
from .scalars import as_bool, as_number, entries
from .shadowing import shadow_the_caller
from .size import Size, as_python
from .table import registering
from .tensor import Memory, TracedTensor

# Calls that neither read entries nor sizes, and so may be left to PyTorch.
METADATA = {
    "dtype", "device", "layout", "names", "is_cuda", "is_cpu", "is_meta", "is_mps", "is_xpu", "is_sparse", "is_nested",
    "is_quantized", "is_mkldnn", "is_leaf", "is_floating_point", "is_complex", "is_signed", "element_size",
    "requires_grad", "requires_grad=", "grad", "grad_fn", "_version", "__hash__", "__dir__", "has_names", "get_device",
    "result_type", "_parse_to", "_set_grad_enabled", "_record_function_enter_new", "_record_function_exit",
}  # fmt: skip
_ATEN_NAMES = {
    "__eq__": "eq", "__ne__": "ne", "__lt__": "lt", "__le__": "le", "__gt__": "gt", "__ge__": "ge",
    "__invert__": "bitwise_not", "__iand__": "bitwise_and_", "__ior__": "bitwise_or_", "__ixor__": "bitwise_xor_",
    "__rand__": "bitwise_and", "__ror__": "bitwise_or", "__rxor__": "bitwise_xor", "__imod__": "remainder_",
    "__ifloordiv__": "floor_divide_", "__idiv__": "div_", "T": "numpy_T", "data": "detach", "ndim": "dim",
    "negative": "neg", "absolute": "abs", "special_expit": "sigmoid", "special_logit": "logit",
    "_is_all_true": "all", "_is_any_true": "any",
}  # fmt: skip
_NEVER_EQUAL = (type(None), str, list, tuple, dict)  # `h == None` is plainly False
_GIVE_INDICES = ("max", "min", "sort", "topk", "cummax", "cummin", "median", "kthvalue")
_WITH_INDICES = namedtuple("_WITH_INDICES", ["values", "indices"])

METHODS: dict[str, Callable[..., Any]] = {}


class HostArray:
    """What tolist() and numpy() give for an input. It may be handed back to PyTorch, as lengths often are."""

    def __init__(self, dispatch: Dispatcher, traced: TracedTensor) -> None:
        self._dispatch, self.traced = dispatch, traced

    def tolist(self) -> "HostArray":
        return self

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        shadow_the_caller()
        with self._dispatch.cx.here():
            raise Unsupported("the code reads a tensor's entries in Python; compute with tensors instead")

    def as_vector(self) -> Any:
        """A loop over the lengths takes them from this tensor, as numbers."""
        return front_end_tensor(self.traced) if len(self.traced.shape) == 1 else self._refuse()

    def open_length(self) -> Any:
        return self._dispatch("size", self.traced, 0)

    def __iter__(self) -> Iterator[Any]:
        return for_statement(self, sys._getframe(1)) or self._refuse()

    def __getitem__(self, key: Any) -> Any:
        return self.as_vector()[key].item() if isinstance(key, int) else self._refuse()

    __len__ = __array__ = __bool__ = __eq__ = __ne__ = __contains__ = _refuse


def stands_for_itself(name: str) -> bool:
    """False of a Python function that is read by running its body."""
    return name in METHODS or name == "einsum"  # whose body asks for every size, to order its products


def call(dispatch: Dispatcher, name: str, original: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if name in METHODS:
        with dispatch.cx.here():
            return METHODS[name](dispatch, dispatch.internal(args[0]), *args[1:], **kwargs)
    if internals.is_op(original):
        name = name_of(original)
    if name in ("__eq__", "__ne__") and isinstance(args[1], _NEVER_EQUAL):
        return name == "__ne__"
    if name == "unbind":  # as when the code iterates over a tensor
        shadow_the_caller()
    if original is torch.einsum and not isinstance(args[1], list | tuple):
        args = [args[0], args[1:]]
    if original is torch.Tensor.where:  # x.where(condition, y) is where(condition, x, y)
        args = [*args[1:2], args[0], *args[2:]] if len(args) > 1 else []
    result = dispatch.call(_ATEN_NAMES.get(name, name), args, kwargs, original)
    if name == "einsum" and len(args[1]) == 1:
        x = dispatch.internal(args[1][0])
        if type(x) is TracedTensor and len(x.shape) == len(result.shape):  # it only moves axes, so it gives a view
            result.memory = Memory(result.value, x.memory, partial(arrays.einsum, args[0]))
    return _WITH_INDICES(*result) if name in _GIVE_INDICES and isinstance(result, tuple) else result


_method = partial(registering, METHODS)


@_method("size", "shape")
def _size(dispatch: Dispatcher, x: TracedTensor, dim: int | None = None) -> Any:
    return torch.Size(dispatch("size", x)) if dim is None else dispatch("size", x, dim)


@_method("__len__")
def _length(dispatch: Dispatcher, x: TracedTensor) -> int:
    if isinstance(length := dispatch("size", x, 0), Size):
        shadow_the_caller()
    return dispatch.cx.fix(dispatch.internal(length), "len() gives a plain number, unlike size(0)")


@_method("__bool__", "is_nonzero")
def _truth(dispatch: Dispatcher, x: TracedTensor) -> bool:
    return as_bool(dispatch.cx, x, _site(dispatch))


def _site(dispatch: Dispatcher) -> Hashable | None:
    """The module that is running, and the instruction that each function on the stack has reached."""
    steps, frame = [], inspect.currentframe()
    while frame and frame.f_code.co_name != "run_module":
        steps.append((frame.f_code, frame.f_lasti))
        frame = frame.f_back
    return (dispatch.cx.locate(), *steps) if frame else None


@_method("equal")
def _equal(dispatch: Dispatcher, x: TracedTensor, other: Any) -> bool:
    same_shape = dispatch("size", x) == dispatch("size", other)
    return same_shape and _truth(dispatch, dispatch("all", dispatch("eq", x, other)))


@_method("allclose")
def _all_close(dispatch: Dispatcher, x: TracedTensor, *args: Any, **kwargs: Any) -> bool:
    return _truth(dispatch, dispatch("all", dispatch("isclose", x, *args, **kwargs)))


@_method("item")
def _item(dispatch: Dispatcher, x: TracedTensor) -> Any:
    return as_number(dispatch, x)


@_method("__int__", "__index__")
def _integer(dispatch: Dispatcher, x: TracedTensor) -> int:
    shadow_the_caller()
    number = as_number(dispatch, x)
    return dispatch.cx.fix(number) if isinstance(number, TracedTensor) else int(number)


@_method("size_held_by")
def _size_of(dispatch: Dispatcher, x: TracedTensor) -> Any:
    size = dispatch.cx.known_dim(dispatch.cx.value(dispatch("long", x)))
    return None if size is None else as_python(dispatch.cx, size)


@_method("extreme_of")
def _extreme_of(dispatch: Dispatcher, x: TracedTensor, name: str) -> Any:
    return dispatch(name, x)


@_method("_assert")
def _assert(dispatch: Dispatcher, x: TracedTensor, message: str) -> None:
    dispatch("_assert_async", x)


@_method("__float__")
def _float(dispatch: Dispatcher, x: TracedTensor) -> float:
    shadow_the_caller()
    number = as_number(dispatch, x)
    return float(dispatch.cx.fix(number) if isinstance(number, TracedTensor) else number)


@_method("tolist")
def _to_list(dispatch: Dispatcher, x: TracedTensor) -> Any:
    known = entries(dispatch.cx, x)
    return HostArray(dispatch, dispatch("clone", x)) if known is None else known.tolist()


@_method("numpy")
def _to_numpy(dispatch: Dispatcher, x: TracedTensor, force: bool = False) -> Any:
    if entries(dispatch.cx, x) is None:
        return HostArray(dispatch, x)
    array = real_tensor(dispatch.cx, x).numpy()
    array.flags.writeable = False  # a write to it would not reach the tensor
    return array


@_method("__array__")
def _to_array(dispatch: Dispatcher, x: TracedTensor, dtype: Any = None) -> Any:
    return np.asarray(_to_numpy(dispatch, x), dtype)


@_method("__repr__", "__format__")
def _describe(dispatch: Dispatcher, x: TracedTensor, *args: object, **kwargs: object) -> str:
    return f"<{x.dtype} tensor of shape {x.shape}>"


@_method("__deepcopy__")
def _deep_copy(dispatch: Dispatcher, x: TracedTensor, memo: object) -> Any:
    return dispatch("clone", x)


@_method("data=")
def _set_data(dispatch: Dispatcher, x: TracedTensor, other: Any) -> None:
    source = dispatch.internal(other)
    x.memory, x.dtype = source.memory, source.dtype


@_method("is_contiguous")
def _is_contiguous(dispatch: Dispatcher, x: TracedTensor, **options: object) -> bool:
    return True  # code asks only to choose between ways to the same entries


@_method("type")
def _type(dispatch: Dispatcher, x: TracedTensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    if dtype is None:
        return torch.empty(0, dtype=getattr(torch, x.dtype)).type()
    return dispatch("to", x, dtype_of_class(dtype) if isinstance(dtype, str) else getattr(dtype, "dtype", dtype))


@_method("new")
def _new(dispatch: Dispatcher, x: TracedTensor, *args: Any, **placement: object) -> Any:
    if all(isinstance(each, int | Size) for each in args):
        return dispatch("new_zeros", x, args or [0])
    if isinstance(args[0], TracedTensor | torch.Tensor):
        return dispatch("alias", args[0])
    return dispatch("new_zeros" if isinstance(args[0], torch.Size) else "new_tensor", x, args[0])


@_method("__getitem__")
def _get_item(dispatch: Dispatcher, x: TracedTensor, subscript: Any) -> Any:
    view, indices = _subscripted(dispatch, x, subscript)
    return dispatch("index", view, indices) if indices else view


@_method("__setitem__")
def _set_item(dispatch: Dispatcher, x: TracedTensor, subscript: Any, value: Any) -> None:
    view, indices = _subscripted(dispatch, x, subscript)
    if isinstance(value, float) and math.isnan(value) and [each and each.shape for each in indices] == [view.shape]:
        nan = dispatch("div", dispatch("mul", view, 0), 0)  # no constant may hold one
        value, indices = dispatch("where", indices[0], nan, view), []
    if indices:
        dispatch("index_put_", view, indices, value)
    else:
        dispatch("copy_", view, value)


def _subscripted(
    dispatch: Dispatcher, x: TracedTensor, subscript: Any
) -> tuple[TracedTensor, list[TracedTensor | None]]:
    """The view that the numbers and slices of a subscript select, and the tensors that index its axes."""
    nested = isinstance(subscript, list) and any(isinstance(each, slice | list | TracedTensor) for each in subscript)
    parts = [
        _subscript_part(dispatch, each)
        for each in (subscript if nested or isinstance(subscript, tuple) else [subscript])
    ]
    spans = [
        len(each.shape) if isinstance(each, TracedTensor) and each.dtype in ("bool", "uint8") else 1 for each in parts
    ]
    named = sum(span for each, span in zip(parts, spans) if each is not None and each is not Ellipsis)
    if named > len(x.shape):
        raise Error(f"a tensor of shape {x.shape} has too few axes for {named} subscripts")
    view, axis, indices, spare = dispatch("alias", x), 0, {}, len(x.shape) - named
    for part, span in zip(parts, spans):
        if part is Ellipsis:
            axis += spare
        elif part is None:
            view, axis = dispatch("unsqueeze", view, axis), axis + 1
        elif isinstance(part, slice):
            view, axis = (
                dispatch("slice", view, axis, part.start, part.stop, 1 if part.step is None else part.step),
                axis + 1,
            )
        elif isinstance(part, TracedTensor) and (part.shape or part.dtype == "bool"):
            indices[axis], axis = part, axis + span
        else:
            view = dispatch("select", view, axis, part)
    return view, [indices.get(each) for each in range(max(indices, default=-1) + 1)]


def _subscript_part(dispatch: Dispatcher, part: Any) -> Any:
    if isinstance(part, bool):
        raise Unsupported("True or False as a subscript has no translation")
    if isinstance(part, list | tuple | range):
        return dispatch("tensor", list(part))
    return part if isinstance(part, Size) else dispatch.internal(part)
