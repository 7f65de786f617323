"""Applies one ATen op, for every front end: through the table, in place, or as a refusal to be reported later."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from ..._errors import Error, InternalError, Unsupported
from ...passes.axes import followed
from ...schema import Value
from ...schema.base import TensorType
from ...schema.dims import Symbolic
from . import aten, complex_ops, quantised
from .aten.types import wrapped_around
from .complex_tensor import REAL_OF, ComplexTensor
from .constants import Constants, dtype_name, has_tag, leaves, mapped, may_return_view, real_tensor, to_array
from .context import Context
from .loops.lists import intercepted
from .ragged_slices import ragged_slice
from .ratio import Ratio
from .registry import REGISTERED, qualified
from .size import Size, as_python
from .table import TABLE, Entry, HandlerFailure
from .tensor import DEFAULT_DTYPE, DTYPES, Memory, TracedTensor, ancestors, kind_of_dtype
from .user_ops import translated_by_user

# The groups whose integer results are int64.
_WIDENING = {aten.accumulation.op.title, aten.reductions.op.title, aten.sorting.op.title}
_ENTRY_BY_ENTRY = {aten.arithmetic.op.title, aten.logic.op.title, aten.creation.op.title}
_KEEP_THE_ENTRIES = {
    "squeeze_",
    "unsqueeze_",
    "transpose_",
    "t_",
    "swapaxes_",
    "swapdims_",
    "detach_",
    "requires_grad_",
}
_SEE_MEMORY = {"as_strided", "as_strided_", "stride", "storage_offset", "data_ptr", "untyped_storage", "set_"}
_PYTHON_TYPES = {float: "float64", int: "int64", bool: "bool"}


class Dispatcher:
    """Arguments and results are Tensors, Sizes and plain Python values. Arguments may be real tensors too."""

    def __init__(self, cx: Context, constants: Constants) -> None:
        self.cx, self.constants = cx, constants

    def __call__(self, name: str, *args: Any, **kwargs: Any) -> Any:
        return self.call(name, args, kwargs)

    def call(
        self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any], original: Callable[..., Any] | None = None
    ) -> Any:
        """`original` is PyTorch's own function, if the front end has it at hand."""
        with self.cx.here():
            if not _takes_float_tensors(name):
                args, kwargs = mapped((args, dict(kwargs)), lambda each: float(each) if type(each) is Ratio else each)
            args, kwargs = mapped((list(args), dict(kwargs)), self.internal)
            if (steps := intercepted(self, name, args, kwargs)) is not None:
                return steps
            try:
                result = self._translated(name, args, kwargs)
            except Unsupported as problem:
                original = original or getattr(torch.ops.aten, name, None)
                result = self._untranslated(name, args, kwargs, original, problem)
        return mapped(result, lambda each: as_python(self.cx, each) if isinstance(each, Symbolic) else each)

    def internal(self, item: Any) -> Any:
        if isinstance(item, Size):
            return self.cx.sizes.resolve(item.dim)
        if type(item) is Ratio:
            return TracedTensor(Memory(item.value()), "float32", is_number=True)
        if isinstance(item, torch.Tensor):
            return self.constants.tensor(self.cx, item)
        if isinstance(item, np.ndarray):
            return self.constants.tensor(self.cx, torch.from_numpy(np.array(item)))
        if isinstance(item, np.generic):
            return item.item()
        if isinstance(item, type):
            return _PYTHON_TYPES.get(item, item.__name__)
        return dtype_name(item) if isinstance(item, torch.dtype) else item

    def _translated(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if not args and (first := next((key for key in ("input", "self") if key in kwargs), None)):
            args, kwargs = [kwargs[first]], {key: item for key, item in kwargs.items() if key != first}
        if name in REGISTERED:
            return translated_by_user(self.cx, name, args, kwargs)
        if name.endswith("_") and name[:-1] in REGISTERED:
            self._overwrite(args[0], translated_by_user(self.cx, name[:-1], args, kwargs).value)
            return args[0]
        if name in quantised.NAMES:
            name, floats = quantised.as_float_op(self.cx, name, args)
            args, kwargs = mapped(floats, self.internal), {}
        if complex_ops.is_complex_call(name, args, kwargs):
            return complex_ops.applied(self.cx, self._translated, name, args, kwargs)
        if type(out := kwargs.get("out")) is TracedTensor and name in TABLE:
            result = self._translated(name, args, {key: item for key, item in kwargs.items() if key != "out"})
            if result.shape == out.shape:
                self._overwrite(out, self.cx.value(result))
            else:  # PyTorch resizes it
                out.memory = Memory(self.cx.value(result).cast(DTYPES[out.dtype]))
            return out
        if (window := ragged_slice(self.cx, name, args, kwargs)) is not None:
            return window
        if name in TABLE:
            result = self._applied(TABLE[name], args, kwargs)
            if name == "contiguous" and kwargs.get("memory_format") in (None, 0, torch.contiguous_format):
                self.cx.contiguous.add(result.memory)
            return result
        if not name.endswith("_") or name[:-1] not in TABLE:
            raise Unsupported("it is random" if has_tag(name, "nondeterministic_seeded") else "no translation")
        result = self._applied(TABLE[name[:-1]], args, kwargs)
        if args[0].is_number:
            return result
        if name in _KEEP_THE_ENTRIES:
            args[0].memory = result.memory
        else:
            self._overwrite(args[0], self.cx.value(result))
        return args[0]

    def _overwrite(self, target: TracedTensor, new: Value) -> None:
        target.memory.write(new.cast(DTYPES[target.dtype]).broadcast(*target.shape))

    def _applied(self, entry: Entry, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        cx, given = self.cx, [each for each in leaves((args, kwargs)) if isinstance(each, TracedTensor)]
        bound, results = entry.call(cx, args, kwargs)
        numbers = bool(given) and all(each.is_number for each in given)

        def tensor(value: Any, position: int | None = None) -> Any:
            if not isinstance(value, Value):
                return value
            if entry.sharing == "copy":
                dtype = _result_dtype(entry, value, given)
                memory = Memory(wrapped_around(value, dtype))
            else:
                dtype = args[0].dtype
                memory = Memory(value, args[0].memory, view(position) if entry.sharing == "view" else None)
            result = TracedTensor(memory, dtype, is_number=numbers and not value.shape)
            if not entry.takes_tensor:
                _keep_packed(cx, given, result)
            return result

        def view(position: int | None) -> Callable[[Value], Value]:
            def of(base: Value) -> Value:
                shown = entry.handler(cx, base, *bound.args[1:], **bound.kwargs)
                return shown if position is None else shown[position]  # type: ignore[no-any-return]

            return of

        if isinstance(results, list | tuple):
            return type(results)(tensor(each, position) for position, each in enumerate(results))
        return tensor(results)

    def _untranslated(
        self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any], original: Any, refusal: Unsupported
    ) -> Any:
        """PyTorch itself computes an op on constants. Otherwise it tells the shapes with which to go on."""
        problem = f"{qualified(name)}: {refusal}"
        cx, given = self.cx, [each for each in leaves((args, kwargs)) if isinstance(each, TracedTensor)]
        try:
            values = [cx.value(each) for each in given]
            constant = all(value.array is not None for value in values) and "out" not in kwargs
            constant = constant and name not in _SEE_MEMORY and not has_tag(name, "nondeterministic_seeded")
            real_args, real_kwargs = mapped((args, kwargs), lambda each: self._real(each, constant))
            with torch.random.fork_rng(devices=[]):
                before = torch.get_rng_state()
                results = original(*real_args, **real_kwargs)
                constant = constant and results is not None and torch.equal(before, torch.get_rng_state())
        except (Error, RuntimeError, TypeError, ValueError, IndexError):
            raise Unsupported(problem) from None
        if isinstance(refusal, HandlerFailure) and not constant:
            raise InternalError.of(refusal.error, qualified(name), "PyTorch") from refusal.error
        # What an entry-by-entry op gives has a known shape, so it only matters if an output depends on it.
        pointwise = has_tag(name, "pointwise") and isinstance(results, torch.Tensor)
        harmless = pointwise and name not in TABLE and "out" not in kwargs
        if not constant and not harmless:
            cx.refusals.append(cx.placed(problem))

        def stand_in(real: Any) -> Any:
            if not isinstance(real, torch.Tensor):
                return real
            dtype = dtype_name(real.dtype)
            if constant:
                base = given[0].memory if given and may_return_view(name) else None
                if real.is_complex():
                    return ComplexTensor(stand_in(real.real), stand_in(real.imag))
                return TracedTensor(Memory(cx.builder.constant(to_array(real, f"the result of {name}")), base), dtype)
            shape = cx.sizes.broadcast(*(value.shape for value in values)) if harmless else tuple(real.shape)
            kind = "float" if real.is_complex() else kind_of_dtype(dtype)
            value = cx.untranslated(TensorType(kind=kind, shape=shape), problem, *values)
            return (
                ComplexTensor(*map(TracedTensor.of, (value, value)))
                if real.is_complex()
                else TracedTensor.of(value, dtype)
            )

        if name.endswith("_") and not name.endswith("__") and given:
            self._overwrite(given[0], stand_in(results).value)
            return given[0]
        return mapped(results, stand_in)

    def _real(self, item: Any, exact: bool) -> Any:
        if isinstance(item, TracedTensor):
            return real_tensor(self.cx, item)
        if isinstance(item, Symbolic):
            return self.cx.fix(item) if exact else self.cx.sizes.example(item)
        return getattr(torch, item) if isinstance(item, str) and item in (*DTYPES, *REAL_OF) else item


def _takes_float_tensors(name: str) -> bool:
    """Whether an op can take a float that is computed from sizes without fixing their axes."""
    entry = TABLE.get(name.removesuffix("_"))
    return entry is not None and entry.group in _ENTRY_BY_ENTRY and name != "arange"


def _result_dtype(entry: Entry, value: Value, given: Sequence[TracedTensor]) -> str:
    alike = [each for each in given if DTYPES[each.dtype] == value.kind]
    if not alike or (value.kind == "int" and entry.group in _WIDENING):
        return DEFAULT_DTYPE[value.kind]
    if entry.group == aten.indexing.op.title and given[0] in alike:
        return "int64" if entry.handler is aten.indexing.one_hot else given[0].dtype
    found = {each.dtype for each in [each for each in alike if each.shape] or alike}
    return "int16" if found == {"uint8", "int8"} else max(found, key=list(DTYPES).index)


def _keep_packed(cx: Context, given: Sequence[TracedTensor], result: TracedTensor) -> None:
    """An op may be applied to a packed sequence's data as long as it works row by row."""
    packed = {cx.value(each): each.rows_of for each in given if each.rows_of}
    if not packed:
        return
    axes: dict[int, int] = {value.id: 0 for value in packed}
    for value in ancestors([result.value], since=min(axes)):
        if value.node and value not in packed and any(each.id in axes for each in value.inputs):
            found = followed(value.node, {each.id: each.type for each in value.inputs}, axes)
            axes[value.id] = -1 if found is None else found
            if found is None:
                break
    first, *others = packed.values()
    same_rows = all(first and each and (each.lengths, each.order) == (first.lengths, first.order) for each in others)
    if axes.get(result.value.id) != 0 or not same_rows:
        raise Unsupported("it looks across the rows of a packed sequence's data; call pad_packed_sequence first")
    result.rows_of = first
