"""Watching what happens inside a PyTorch module while it runs."""

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch.nn.utils.rnn import PackedSequence

from ...readers.torch import internals
from ...schema.host_arrays import to_numpy
from .runner import FP32_BITS, LayerResult, leaves

_MOST_PROBES = 500


@contextmanager
def recording_recurrent_layers(root: Any) -> Iterator[list[LayerResult]]:
    """A stack shows only its last sequence, but the final h of every layer and direction."""
    results: list[LayerResult] = []

    def record(name: str, module: Any, _: object, outputs: Any) -> None:
        y, h = outputs[0], to_numpy(next(leaves(outputs[1])), name)
        directions = ("forward", "backward")[: 1 + module.bidirectional]
        for row, final in enumerate(h):
            layer, side = divmod(row, len(directions))
            label = f"{name}, layer {layer}" if module.num_layers > 1 else name
            if layer == module.num_layers - 1 and isinstance(y, torch.Tensor):
                half = to_numpy(y.chunk(len(directions), -1)[side], name)
                results.append(LayerResult(label, directions[side], half, int(module.batch_first)))
            results.append(LayerResult(label, directions[side], final, None))

    with ExitStack() as hooks:
        for name, module in root.named_modules():
            if isinstance(module, torch.nn.RNNBase):
                hooks.enter_context(module.register_forward_hook(partial(record, name or type(module).__name__)))
        yield results


@contextmanager
def returning_every_layer(root: Any) -> Iterator[Sequence[str]]:
    """Meanwhile a call returns what each submodule takes and gives, and then its own result. Yields their places."""
    tensors: list[Any] = []
    places: list[str] = []
    running: list[str] = []

    def keep(place: str, nest: Any) -> None:
        found = list(_tensors(nest))[: _MOST_PROBES - len(tensors)]
        tensors.extend(each.clone() for each in found)
        places.extend([place] * len(found))

    def enter(label: str, module: Any, arguments: Any) -> None:
        if module is root:
            del tensors[:], places[:], running[:]
        else:
            keep(f"in {running[-1]}, before it calls {label}", arguments)
        running.append(label)

    def leave(label: str, module: Any, arguments: Any, result: Any) -> Any:
        running.pop()
        if module is not root:
            return keep(f"in {label}", result)
        last = list(leaves(result))
        places.extend([f"in {label}, after the last layer that it calls"] * len(last))
        outputs, tensors[:] = [*tensors, *last], []
        return outputs

    with ExitStack() as hooks:
        for name, module in root.named_modules():
            if not internals.is_script_module(module):
                label = f"{name} ({type(module).__name__})" if name else f"{type(module).__name__}.forward"
                hooks.enter_context(module.register_forward_pre_hook(partial(enter, label)))
                hooks.enter_context(module.register_forward_hook(partial(leave, label)))
        yield places


def _tensors(nest: Any) -> Iterator[Any]:
    if isinstance(nest, torch.Tensor) and not nest.is_complex():
        yield nest
    elif isinstance(nest, dict | list | tuple) and not isinstance(nest, PackedSequence):
        for part in nest.values() if isinstance(nest, dict) else nest:
            yield from _tensors(part)


def stable_sorts() -> AbstractContextManager[object]:
    """Meanwhile sort and topk, also in TorchScript, keep equal entries in order, as their translations do."""

    def sort(x: Any, dim: int = -1, descending: bool = False, **_: object) -> Any:
        return tuple(torch.sort(x, stable=True, dim=dim, descending=descending))

    def topk(x: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
        return tuple(each.narrow(dim, 0, k).contiguous() for each in sort(x, dim, largest))

    aten = torch.ops.aten
    return internals.replacing_ops({aten.sort.default: sort, aten.sort.stable: sort, aten.topk.default: topk})


class NarrowestFloat(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Notes the fewest significant bits of any float that is computed, as under autocast or after half()."""

    bits = FP32_BITS

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if getattr(func, "__name__", "") not in ("detach", "as_strided"):  # with which the weights are copied
            for tensor in filter(torch.is_floating_point, _tensors(result)):
                self.bits = min(self.bits, 1 - round(math.log2(torch.finfo(tensor.dtype).eps)))
        return result
