"""Runs Keras code on the stand-ins of the PyTorch reader. The table translates its layers as they are called."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch

from ...._errors import Error, Unsupported
from ....schema import Value
from ....schema.base import STORED_TYPE
from ...torch.constants import Constants
from ...torch.context import Context as TorchContext
from ...torch.dispatch import Dispatcher
from ...torch.eager import Recorder
from ...torch.program import _check_translated as check_translated
from ...torch.program import _refusals_first as refusals_first
from ...torch.size import Size
from ...torch.tensor import TracedTensor
from ..call import Context, MaskedValue
from .framework import mask_of
from .traced import Code, Nesting, code_failure


def trace(code: Code, context: Context) -> list[Value]:
    return _Tracer(code, context).outputs()


@contextmanager
def _sizes_as_ints() -> Iterator[None]:
    """Keras looks a number's dtype up by its exact class, as in ops.arange(ops.shape(x)[1])."""
    dtypes = sys.modules["keras.src.backend.common.dtypes"].PYTHON_DTYPES_MAP
    with patch.dict(dtypes, {Size: dtypes[int]}):
        yield


class _Tracer:
    def __init__(self, code: Code, context: Context) -> None:
        self._code, self._context, self._nesting = code, context, Nesting(code, context)
        self._cx = TorchContext(max((x.value.builder for x in code.inputs), key=lambda builder: builder.depth))
        self._cx.locate = self._nesting.place
        self._dispatcher = Dispatcher(self._cx, Constants.of(code.owner))
        self._recorder = Recorder(self._dispatcher)

    def outputs(self) -> list[Value]:
        code, cx = self._code, self._cx
        inputs = list(map(self._stand_in, code.inputs, code.dtypes))
        with refusals_first(cx):
            try:
                with torch.no_grad(), code.describer.keras.intercepted(self._call), self._recorder, _sizes_as_ints():
                    results = code.function(inputs)
            except Exception as error:  # the model's own code may raise anything
                raise cx.failure or (error if isinstance(error, Error) else code_failure(error)) from error
        values = list(map(self._value, results))
        check_translated(cx, values)
        return values

    def _call(self, layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any], proceed: Callable[[], Any]) -> Any:
        with torch.overrides._pop_mode_temporarily():  # so that weights can be read, and a cell traced by itself
            outputs = self._by_table(layer, args, kwargs)
        if outputs is not None:
            return outputs
        with self._nesting.inside(layer, kwargs):
            return proceed()

    def _by_table(self, layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """None if the layer's own code is to be run."""
        translation = self._code.describer.translation(layer) if layer.built else None
        if translation is None:
            return None
        call = self._nesting.bound(layer, translation, args, kwargs)
        inputs = [
            MaskedValue(self._value(x), None if mask_of(x) is None else self._value(mask_of(x)).cast("bool"))
            for x in call.tensors()
        ]
        try:
            outputs = [self._stand_in(y, None) for y in call.translate(self._context, inputs)]
        except Unsupported as refusal:
            if not hasattr(layer, "return_sequences"):
                return None
            self._cx.failure = refusal  # its own code would be a Python loop, which fixes the length
            raise
        if hasattr(layer, "state_size") and not hasattr(layer, "return_sequences"):  # a cell
            return outputs[0], outputs[1:]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _stand_in(self, x: MaskedValue, dtype: str | None) -> Any:
        own_type = dtype or STORED_TYPE[x.value.kind]
        tensor = self._recorder.outward(TracedTensor.of(x.value, own_type))
        if x.mask is not None:
            tensor._keras_mask = self._stand_in(MaskedValue(x.mask), "bool")
        return tensor

    def _value(self, tensor: Any) -> Value:
        is_variable = hasattr(tensor, "assign")
        return self._cx.value(self._dispatcher.internal(self._recorder.inward(tensor.value if is_variable else tensor)))
