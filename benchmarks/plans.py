"""Runs any plain TensorRT plan on PyTorch's tensors, so that ours and the ONNX route's are timed alike."""

import copy
import io
import warnings

import torch

from lstmtrt_direct.system.backend import load_backend


def onnx_plan(module, x, precision):
    """What TensorRT's own parser makes of PyTorch's export, with the builder settings that we use."""
    to = "cuda" if torch.cuda.is_available() else "cpu", torch.half if precision == "fp16" else torch.float
    exported = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(copy.deepcopy(module).to(*to), (x.to(*to),), exported, dynamo=False, opset_version=17)
    backend = load_backend()
    builder = backend.create_builder()
    network = backend.create_network(builder)
    parser = backend.trt.OnnxParser(network, backend.logger)
    config = backend.create_config(builder, precision, for_this_gpu=torch.cuda.is_available())
    with backend.listening():
        if not parser.parse(exported.getvalue()) or not (plan := builder.build_serialized_network(network, config)):
            raise backend.failure("build the ONNX model")
    return bytes(plan)


class PlainPlan:
    """For plans of fixed shapes with one input and one output. Fill `x`, call it, and read what it returns."""

    def __init__(self, plan):
        backend = load_backend()
        self.runtime = backend.trt.Runtime(backend.logger)
        self.engine = self.runtime.deserialize_cuda_engine(plan)
        self.context = self.engine.create_execution_context()
        self.x, self.y = (self._buffer(backend, self.engine.get_tensor_name(index)) for index in range(2))

    def _buffer(self, backend, name):
        dtype = getattr(torch, backend.dtype_name(self.engine.get_tensor_dtype(name)))
        tensor = torch.zeros(tuple(self.engine.get_tensor_shape(name)), dtype=dtype, device="cuda")
        self.context.set_tensor_address(name, tensor.data_ptr())
        return tensor

    def __call__(self):
        if not self.context.execute_async_v3(torch.cuda.current_stream().cuda_stream):
            raise RuntimeError("TensorRT did not run the plan")
        return self.y
