"""Calling the user's module in evaluation mode, and handing it back as it was.

A deep copy would not do: hooks and closures would still refer to the original, and tied weights would come apart.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from . import internals
from .snapshot import Holder, Snapshot

_LARGEST_UNREGISTERED = 1 << 26  # in bytes. A larger tensor that is neither weight nor buffer is someone's data.


@contextmanager
def borrowed_for_reading(module: Any, constants: Any) -> Iterator[None]:
    """The reader never writes to a real tensor, but a train() of the user's own may, as when it merges weights."""
    parts = list(module.modules())
    own_train = any(
        getattr(type(each), name) is not getattr(torch.nn.Module, name) for each in parts for name in ("train", "eval")
    )
    with borrowed(module, TensorCopies(portable=False) if own_train and _is_training(module) else None, constants):
        for each in parts:
            if isinstance(each, torch.nn.RNNBase):
                # These ask for the batch as a plain number, and for addresses. The translation checks the shapes.
                each.check_forward_args = each.flatten_parameters = lambda *args: None
        yield


@contextmanager
def borrowed(module: Any, copies: "TensorCopies | None", constants: Any) -> Iterator[Snapshot]:
    """What is assigned in it, or in its constant arguments, is undone. With `copies`, so are writes to tensors."""
    snapshot = Snapshot(module, constants)
    scripted = {
        each: each.training
        for each in module.modules()
        if internals.is_script_module(each) and hasattr(each, "training")
    }
    swapped: list[Holder] = []
    try:
        if copies:
            copies.register(module)
            swapped = [holder for holder in (*snapshot.own, *snapshot.shared) if copies.swap(holder)]
        if _is_training(module):  # otherwise the user may have changed by hand what eval() sets
            module.eval()
        yield snapshot
    finally:
        for holder in swapped:
            holder.write(holder.saved)
        snapshot.restore()
        for each, training in scripted.items():
            each.training = training


def _is_training(module: Any) -> bool:
    return any(getattr(each, "training", False) for each in module.modules())


class TensorCopies:
    """Copies that share memory where the originals do. `portable` ones are on the CPU, with floats in float32."""

    def __init__(self, *, portable: bool) -> None:
        self._portable = portable
        self._registered: set[int] = set()
        self._copies: dict[int, Any] = {}
        self._storages: dict[tuple[Any, ...], Any] = {}

    def register(self, module: Any) -> None:
        self._registered = {id(each) for each in (*module.parameters(), *module.buffers())}

    def swap(self, holder: Holder) -> bool:
        """Put copies in the place of the tensors that it holds, and say whether there were any."""
        entries = {key: self.of(item) for key, item in holder.saved.items()}
        if all(entries[key] is item for key, item in holder.saved.items()):
            return False
        holder.write(entries)
        return True

    def of(self, item: Any) -> Any:
        kind = type(item)
        if issubclass(kind, tuple) and any(issubclass(type(part), torch.Tensor | tuple) for part in item):
            parts = [self.of(part) for part in item]
            if any(new is not old for new, old in zip(parts, item)):
                return kind(*parts) if hasattr(item, "_fields") else kind(parts)
        if kind not in (torch.Tensor, torch.nn.Parameter) and not internals.is_script_module(item):
            return item
        if id(item) not in self._copies:
            self._copies[id(item)] = self._script(item) if internals.is_script_module(item) else self._tensor(item)
        return self._copies[id(item)]

    def _script(self, module: Any) -> Any:
        """Its state is out of Python's reach, and it has no closures."""
        twin = copy.deepcopy(module)
        return twin.cpu().float() if self._portable else twin

    def _tensor(self, tensor: Any) -> Any:
        if tensor.layout != torch.strided or tensor.is_meta or tensor.is_quantized or tensor.is_nested:
            return tensor
        storage = tensor.untyped_storage()
        if id(tensor) not in self._registered and storage.nbytes() > _LARGEST_UNREGISTERED:
            return tensor
        key = tensor.device, tensor.dtype, storage.data_ptr()
        if key not in self._storages:
            whole = tensor.detach().as_strided([storage.nbytes() // tensor.element_size()], [1], 0)
            dtype = torch.float32 if self._portable and tensor.is_floating_point() else tensor.dtype
            self._storages[key] = whole.to("cpu" if self._portable else tensor.device, dtype, copy=True)
        twin = self._storages[key].as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).detach()
        if type(tensor) is torch.nn.Parameter:
            twin = torch.nn.Parameter(twin, tensor.requires_grad)
        vars(twin).update(vars(tensor))
        return twin
