"""Networks built by hand, with none of the product's emitters."""

import numpy as np
import pytest

from lstmtrt_direct.check.simulator import SimulatedNetwork

trt = pytest.importorskip("tensorrt_rtx")
BUILDER = trt.Builder(trt.Logger(trt.Logger.INTERNAL_ERROR))
TYPES = {"float32": trt.float32, "float16": trt.float16, "int32": trt.int32, "int64": trt.int64, "bool": trt.bool}


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


class Net:
    """Passes `add_*` on to a TensorRT network, and keeps the inputs' values and the weights."""

    def __init__(self):
        self.network = BUILDER.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        self.feeds, self.weights = {}, []

    def __getattr__(self, name):
        return getattr(self.network, name)

    def input(self, value, dynamic=False):
        value, name = np.asarray(value), f"x{len(self.feeds)}"
        self.feeds[name] = value
        return self.add_input(name, TYPES[value.dtype.name], (-1,) * value.ndim if dynamic else value.shape)

    def constant(self, value, dtype=None):
        self.weights.append(np.array(value, dtype))
        return self.add_constant(self.weights[-1].shape, self.weights[-1].reshape(-1)).get_output(0)

    def binary(self, op, a, b):
        return self.add_elementwise(a, b, getattr(trt.ElementWiseOperation, op)).get_output(0)

    def run(self, *results):
        """Simulate the outputs of these layers, or these tensors."""
        tensors = [each if isinstance(each, trt.ITensor) else each.get_output(0) for each in results]
        for tensor in tensors:
            self.mark_output(tensor)
        outputs = SimulatedNetwork(trt, self.network).run(self.feeds)
        return tuple(outputs[tensor.name] for tensor in tensors) if len(tensors) > 1 else outputs[tensors[0].name]


def configured(layer, **settings):
    for name, value in settings.items():
        setattr(layer, name, value)
    return layer
