"""The model's own tensors, and PyTorch's help with the ops that the table lacks."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from ..._errors import Error
from ..._limits import check_tensor_size
from ...schema import Value
from ...schema.base import NDArray, TensorType, kind_of
from . import internals
from .complex_tensor import ComplexTensor
from .context import Context
from .tensor import TracedTensor, kind_of_dtype


def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def to_array(tensor: Any, name: str) -> NDArray:
    """A copy, in a type that NumPy has."""
    kind = kind_of_dtype(dtype_name(tensor.dtype))
    if tensor.is_meta or tensor.layout != torch.strided:
        raise Error(f"{name} holds no dense data; load the weights, and call to_dense() on sparse ones")
    check_tensor_size(name, tensor.shape)
    wanted = torch.float32 if kind == "float" else tensor.dtype
    return np.array(tensor.detach().to("cpu", wanted).numpy(force=True))


class Constants:
    """Gives each real tensor one Tensor, so that the model's writes to it never reach the real one."""

    def __init__(self, weights: Mapping[str, Any], buffers: Mapping[str, Any]) -> None:
        self._named = {id(tensor): (name, tensor) for name, tensor in {**buffers, **weights}.items()}
        self._weights = {id(tensor) for tensor in weights.values()}
        self._complex: dict[int, tuple[Any, Any, Any]] = {}  # each with its real and imaginary parts
        self._tied = _tied([tensor for _, tensor in self._named.values()])
        self._originals: dict[int, Value] = {}
        self._known: dict[int, tuple[Any, TracedTensor]] = {}
        self.attributes: dict[tuple[Any, str], Any] = {}  # of TorchScript objects, as the model has read or set them

    @classmethod
    def of(cls, module: Any) -> "Constants":
        return cls(dict(module.named_parameters()), dict(module.named_buffers()))

    def tensor(self, cx: Context, real: Any) -> TracedTensor:
        real = self._tied.get(id(real), real)
        if real.is_complex():
            _, *parts = self._complex.setdefault(id(real), (real, real.resolve_conj().real, real.resolve_conj().imag))
            return ComplexTensor(*(self.tensor(cx, part) for part in parts))
        if id(real) not in self._known:
            self._known[id(real)] = real, TracedTensor.of(self.original(cx, real), dtype_name(real.dtype))
        tensor = self._known[id(real)][1]
        if tensor.value.builder is not cx.builder:  # it was first used in an earlier call
            self._known[id(real)] = real, TracedTensor.of(cx.value(tensor), tensor.dtype)
        return self._known[id(real)][1]

    @property
    def named(self) -> dict[str, Any]:
        return dict(self._named.values())

    def known_tensors(self) -> list[TracedTensor]:
        return [tensor for _, tensor in self._known.values()]

    def original(self, cx: Context, real: Any) -> Value:
        """Its entries before the model's code wrote any."""
        real = self._tied.get(id(real), real)
        if id(real) not in self._known:
            self._originals[id(real)] = self._value(cx, real)
        return self._originals[id(real)]

    def written(self, real: Any) -> TracedTensor | None:
        """What stands for a real tensor, if the model's code has written to it."""
        real = self._tied.get(id(real), real)
        _, tensor = self._known.get(id(real), (None, None))
        return tensor if tensor and tensor.memory.read() is not self._originals[id(real)] else None

    def _value(self, cx: Context, real: Any) -> Value:
        name = self._named[id(real)][0] if id(real) in self._named else "a tensor"
        array = to_array(real, name)
        # A buffer may be a mask, and masks are written with infinities.
        is_weight = id(real) in self._weights or "running_" in name
        try:
            if array.dtype.kind == "f" and (~np.isfinite(array) if is_weight else np.isnan(array)).any():
                raise Error(f"{name} holds NaN or infinite values; use weights saved before training diverged")
            return cx.builder.constant(array)
        except Error as error:
            if id(real) in self._named:
                raise
            # torch.FloatTensor(2, 3) holds anything until the code fills it.
            return cx.untranslated(TensorType(kind=kind_of(array.dtype), shape=array.shape), str(error))

    def unused(self) -> list[str]:
        unused = self._weights - {*self._known, *self._complex, *self._tied}
        return [name for key, (name, _) in self._named.items() if key in unused]


def _tied(tensors: Sequence[Any]) -> dict[int, Any]:
    """Each tensor that is an earlier one under another name, as after `b.weight.data = a.weight.data`, by id."""
    first: dict[tuple[Any, ...], Any] = {}
    dense = (each for each in tensors if each.layout == torch.strided and each.data_ptr())
    found = {id(x): first.setdefault((x.device, x.data_ptr(), x.dtype, x.shape, x.stride()), x) for x in dense}
    return {key: tensor for key, tensor in found.items() if key != id(tensor)}


def mapped(item: Any, change: Callable[[Any], Any]) -> Any:
    """Lists, tuples and dicts, rebuilt around their changed leaves."""
    if hasattr(type(item), "mapped"):  # a list of dynamic length
        return item.mapped(change)
    if isinstance(item, dict):
        return {key: mapped(part, change) for key, part in item.items()}
    if isinstance(item, list | tuple):
        parts = [mapped(part, change) for part in item]
        if isinstance(item, torch.Size) and all(map(operator.is_, parts, item)):
            return item
        return parts if isinstance(item, list) else tuple(parts)
    return change(item)


def leaves(item: Any) -> Iterator[Any]:
    if isinstance(item, dict | list | tuple):
        for part in item.values() if isinstance(item, dict) else item:
            yield from leaves(part)
    else:
        yield item


def overloads(name: str) -> list[Any]:
    packet: Any = getattr(torch.ops.aten, name, None)
    return [getattr(packet, overload) for overload in packet.overloads()] if internals.is_op(packet) else []


def has_tag(name: str, tag: str) -> bool:
    return any(getattr(torch.Tag, tag) in overload.tags for overload in overloads(name))


def may_return_view(name: str) -> bool:
    schemas = [internals.schema_of(overload) for overload in overloads(name)]
    without_out = [each for each in schemas if not any(argument.is_out for argument in each.arguments)]
    return any(result.alias_info for each in without_out for result in each.returns[:1])


def real_tensor(cx: Context, tensor: TracedTensor) -> Any:
    """The entries of a constant, or else ones in the example's shape."""
    value: Value = cx.value(tensor)
    dtype = getattr(torch, "float32" if value.kind == "float" else tensor.dtype)
    if value.array is not None:
        return torch.from_numpy(np.array(value.array)).to(dtype)
    shape: Sequence[int] = [cx.sizes.example(size) or 1 for size in value.shape]
    return torch.ones(shape, dtype=dtype)
