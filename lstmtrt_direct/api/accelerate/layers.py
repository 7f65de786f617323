"""Subclasses of PyTorch's recurrent layers that hand their calls to engines."""

import copy
import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence

from ..._errors import Error
from .engines import Engines, Settings, Variant

_PLAIN_TENSORS = (torch.Tensor, nn.Parameter)
_ENGINE_TYPES = (torch.float32, torch.float16, torch.bfloat16)


class _Accelerator:
    """What a layer gains. A copy or a pickle of it starts without engines."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.engines: dict[Any, Engines] = {}  # by device, since the replicas of DataParallel share their attributes

    def __reduce__(self) -> tuple[Any, ...]:
        return _Accelerator, (self.settings,)


class _Accelerated(nn.RNNBase):  # type: ignore[misc]
    _accelerator: _Accelerator

    def forward(self, input: Any, hx: Any = None) -> Any:
        packed = isinstance(input, PackedSequence)
        x = input.data if packed else input
        if type(x) in _PLAIN_TENSORS and _on_gpu(x):
            weights = [weight for group in self.all_weights for weight in group]
            state = () if hx is None else tuple(hx) if self.mode == "LSTM" else (hx,)
            if self._suits_an_engine(x, state, weights) and self._is_valid(input, x, state):
                y, *finals = (self._run_packed if packed else self._run_padded)(input, state, weights)
                return y, tuple(finals) if self.mode == "LSTM" else finals[0]
        return super().forward(input, hx)

    def _suits_an_engine(self, x: Any, state: Sequence[Any], weights: Sequence[Any]) -> bool:
        if torch.is_grad_enabled() and any(each.requires_grad for each in (x, *state, *weights)):
            if not self.training:
                _warn_of_fallback("gradients are on; call the model under torch.no_grad()")
            return False
        if self.training:
            _warn_of_fallback("it is in training mode; call eval() on the accelerated model")
            return False
        if x.dtype not in _ENGINE_TYPES:
            _warn_of_fallback(f"engines do not compute in {x.dtype}; convert the model with float()")
            return False
        agree = all(each.dtype == x.dtype for each in (weights[0], *state)) or torch.is_autocast_enabled()
        return agree and all(each.device == x.device for each in (weights[0], *state))

    def _is_valid(self, input: Any, x: Any, state: Sequence[Any]) -> bool:
        """A call with wrong shapes goes to PyTorch, which raises its own error."""
        packed = x is not input
        if x.dim() not in ((2,) if packed else (2, 3)) or x.shape[-1] != self.input_size or not x.numel():
            return False
        if not state:
            return True
        batch = [int(input.batch_sizes[0])] if packed else [x.shape[1 - self.batch_first]] if x.dim() == 3 else []
        widths = (self.proj_size or self.hidden_size, self.hidden_size)[: 2 if self.mode == "LSTM" else 1]
        count = self.num_layers * (1 + self.bidirectional)
        return [each.shape for each in state] == [(count, *batch, width) for width in widths]

    def _run_padded(self, x: Any, state: Sequence[Any], weights: Sequence[Any]) -> Sequence[Any]:
        if x.dim() == 2:
            results = self._run(x.unsqueeze(1), False, None, [each.unsqueeze(1) for each in state], weights)
            return [each.squeeze(1) for each in results]
        y, *finals = self._run(x, self.batch_first, None, state, weights)
        # PyTorch's output is time-major in memory too, and a later view() may count on that.
        return y.transpose(0, 1) if self.batch_first else y, *finals

    def _run_packed(self, packed: Any, state: Sequence[Any], weights: Sequence[Any]) -> Sequence[Any]:
        data, batch_sizes, order, inverse = packed
        time, batch = len(batch_sizes), int(batch_sizes[0])
        real = torch.arange(batch, device="cpu") < batch_sizes.unsqueeze(1)
        rows = real.flatten().nonzero().squeeze(1).to(data.device)
        lengths = real.sum(0, dtype=torch.int32).to(data.device)
        padded = data.new_zeros(time * batch, self.input_size).index_copy_(0, rows, data).view(time, batch, -1)
        if order is not None:
            state = [each.index_select(1, order) for each in state]
        y, *finals = self._run(padded, False, lengths, state, weights)
        if inverse is not None:
            finals = [each.index_select(1, inverse) for each in finals]
        return PackedSequence(y.flatten(0, 1).index_select(0, rows), batch_sizes, order, inverse), *finals

    def _run(
        self, x: Any, batch_first: bool, lengths: Any, state: Sequence[Any], weights: Sequence[Any]
    ) -> Sequence[Any]:
        settings, by_device = self._accelerator.settings, self._accelerator.engines
        engines = by_device.get(x.device) or by_device.setdefault(x.device, Engines(settings))
        dtype = torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled() else x.dtype
        precision = settings.precision or ("fp16" if dtype == torch.float16 else "fp32")
        variant = Variant(batch_first, lengths is not None, bool(state), precision)
        inputs = (x, *state) if lengths is None else (x, lengths, *state)
        batch, time = x.shape[1 - batch_first], x.shape[batch_first]
        results: Sequence[Any] = engines.run(self, weights, variant, batch, time, *inputs)
        return results if dtype == torch.float32 else [each.to(dtype) for each in results]

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """Pickle finds classes by name, which those made for a user's subclass lack."""
        return _blank, (type(self).__dict__.get("_original", type(self)),), self.__getstate__()


class AcceleratedLSTM(_Accelerated, nn.LSTM):  # type: ignore[misc]
    pass


class AcceleratedGRU(_Accelerated, nn.GRU):  # type: ignore[misc]
    pass


class AcceleratedRNN(_Accelerated, nn.RNN):  # type: ignore[misc]
    pass


_OURS = {nn.LSTM: AcceleratedLSTM, nn.GRU: AcceleratedGRU, nn.RNN: AcceleratedRNN}


@cache
def _accelerated_class(original: type) -> type:
    """A subclass keeps its own methods, and reaches ours when it calls super().forward."""
    if issubclass(original, _Accelerated):
        return original
    if original in _OURS:
        return _OURS[original]
    ours = next(ours for theirs, ours in _OURS.items() if issubclass(original, theirs))
    return type(f"Accelerated{original.__name__}", (original, ours), {"_original": original})


def _blank(original: type) -> Any:
    return object.__new__(_accelerated_class(original))


def _on_gpu(x: Any) -> bool:
    """False too while PyTorch records the call, since an engine would be missing from the record."""
    if not x.is_cuda or torch.compiler.is_compiling() or torch.jit.is_tracing():
        return False
    return not torch.cuda.is_current_stream_capturing()


def _warn_of_fallback(reason: str) -> None:
    warnings.warn(f"an accelerated layer runs in PyTorch, because {reason}", stacklevel=3)


def accelerated_copy(module: Any, settings: Settings) -> Any:
    # deepcopy refuses tensors that are part of an autograd graph, as weight_norm and a kept state leave them.
    held = (item for each in module.modules() for item in vars(each).values())
    tensors = (part for item in held for part in (item if isinstance(item, list | tuple) else [item]))
    memo = {id(each): each.detach().clone() for each in tensors if isinstance(each, torch.Tensor) and not each.is_leaf}
    try:
        result = copy.deepcopy(module, memo)
    except (TypeError, RuntimeError) as error:
        raise Error(f"the module cannot be copied ({error}); accelerate its recurrent submodules instead") from error
    layers: list[Any] = [each for each in result.modules() if isinstance(each, tuple(_OURS))]
    if not layers:
        warnings.warn(
            f"{type(module).__name__} has no nn.LSTM, nn.GRU or nn.RNN, so nothing is accelerated; "
            "use build_engine for cells and for TorchScript",
            stacklevel=3,
        )
    for layer in layers:
        layer.__class__ = _accelerated_class(layer.__class__)
        layer._accelerator = _Accelerator(settings)
        layer.flatten_parameters()  # copying has scattered the weights that cuDNN wants in one block
    return result
