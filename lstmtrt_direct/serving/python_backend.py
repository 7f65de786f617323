"""What runs inside Triton's Python backend. Exported repositories import `PythonModel`, so it must stay here."""

import ctypes
import json
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import Error
from ..runtime.engine import Engine
from ..runtime.runner import HostRunner
from ..runtime.signature import Signature
from ..schema.base import NDArray
from ..system import cuda
from .batching import Batcher, Request, SequenceBatcher


class PythonModel:
    """Tensors cross by DLPack, since backends that were built for NumPy 1 misread the arrays of NumPy 2."""

    def load(self, folder: Path) -> Engine | HostRunner:
        raise NotImplementedError

    def initialize(self, arguments: Mapping[str, str]) -> None:
        self._triton: Any = import_module("triton_python_backend_utils")
        config = json.loads(arguments["model_config"])
        has_gpu = arguments["model_instance_kind"] == "GPU"
        with cuda.on_gpu(int(arguments["model_instance_device_id"])) if has_gpu else nullcontext():
            runner = self.load(Path(arguments["model_repository"], arguments["model_version"]))
        if isinstance(runner, Engine):
            runner.warm_up()
        signature, is_batched = _signature(runner), config["max_batch_size"] > 0
        self._inputs = [port.name for port in signature.user_inputs]
        self._outputs = [port.name for port in signature.user_outputs]
        if not signature.state_count:
            self._batcher = Batcher(runner, signature, is_batched=is_batched)
        elif oldest := config.get("sequence_batching", {}).get("oldest"):
            most_open = int(oldest["max_candidate_sequences"])
            self._batcher = SequenceBatcher(runner, signature, is_batched=is_batched, most_open=most_open)
        else:
            raise Error("the model has state, so config.pbtxt needs sequence_batching with `oldest`; export it again")

    def execute(self, given: Sequence[Any]) -> list[Any]:
        requests = list(map(self._request, given))
        self._batcher.answer(requests)
        return list(map(self._response, requests))

    def _request(self, given: Any) -> Request:
        tensors, flags = {tensor.name(): tensor for tensor in given.inputs()}, given.flags()
        return Request(
            [np.from_dlpack(_Capsule(tensors[name].to_dlpack())) for name in self._inputs],
            sequence=given.correlation_id(),
            starts=bool(flags & self._triton.TRITONSERVER_REQUEST_FLAG_SEQUENCE_START),
            ends=bool(flags & self._triton.TRITONSERVER_REQUEST_FLAG_SEQUENCE_END),
        )

    def _response(self, request: Request) -> Any:
        triton, answer = self._triton, request.answer
        if isinstance(answer, list):
            return triton.InferenceResponse(list(map(self._tensor, self._outputs, answer)))
        return triton.InferenceResponse([], triton.TritonError(str(answer), triton.TritonError.INVALID_ARG))

    def _tensor(self, name: str, array: NDArray) -> Any:
        """Triton takes the array over, but marks the capsule in a way at which NumPy's destructor logs a traceback."""
        capsule = array.__dlpack__()
        tensor = self._triton.Tensor.from_dlpack(name, capsule)
        ctypes.pythonapi.PyCapsule_SetDestructor(ctypes.py_object(capsule), None)
        return tensor


class _Capsule:
    """NumPy takes no bare capsule, and passes keywords that Triton's own __dlpack__ does not know."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: object) -> Any:
        return self._capsule


def _signature(runner: Engine | HostRunner) -> Signature:
    if isinstance(runner, HostRunner):
        return runner._signature
    if runner._plan.info is None:
        raise Error("model.plan.json is missing from the model's folder; export it again")
    return runner._plan.info.signature
