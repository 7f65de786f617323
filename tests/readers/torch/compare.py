"""Runs a module in PyTorch, on the CPU, and compares its translation through any front end."""

import io
import warnings

import numpy as np
import pytest

import lstmtrt_direct as lt
from tests.support import as_tuple, assert_matches, make_runner

torch = pytest.importorskip("torch")
IS_OLDEST = torch.__version__ < "2.7"  # whose tracer and exporter record less


class Function(torch.nn.Module):
    """function(*layers, *inputs) as a module."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, torch.nn.ModuleList(layers)

    def forward(self, *inputs):
        return self.function(*self.layers, *inputs)


def floats(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def tokens(vocabulary, *shape):
    return torch.randint(1, vocabulary, shape, generator=torch.Generator().manual_seed(sum(shape)))


def randomized(module):
    """With norms that are not the identity, and weights large enough for a mistake to show."""
    generator = torch.Generator().manual_seed(0)
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point():
            noise = torch.randn(tensor.shape, generator=generator)
            scale = 1.2 / tensor[0].numel() ** 0.5 if tensor.ndim > 1 else 0.5
            tensor.copy_(noise.abs() + 0.5 if "running_var" in name else noise * scale)
    return module.eval()


def flat(nest):
    if isinstance(nest, dict | tuple | list):
        return [leaf for part in (nest.values() if isinstance(nest, dict) else nest) for leaf in flat(part)]
    return [] if nest is None else [np.asarray(nest)]


def run_torch(module, inputs):
    with torch.no_grad():
        return flat(module(*torch.utils._pytree.tree_map_only(torch.Tensor, torch.clone, inputs)))


def _reloaded(script):
    file = io.BytesIO()
    torch.jit.save(script, file)
    file.seek(0)
    return torch.jit.load(file)


def _exported(module, inputs):
    torch.compiler.reset()  # PyTorch 2.6 exports one function only so many times
    shapes = torch.export.ShapesCollection()
    for x in torch.utils._pytree.tree_leaves(inputs):
        shapes[x] = dict.fromkeys(range(x.ndim), torch.export.Dim.AUTO)
    return torch.export.export(module, inputs, dynamic_shapes=shapes)


FRONT_ENDS = {
    "live": lambda module, inputs: module,
    "script": lambda module, inputs: _reloaded(torch.jit.script(module)),
    "trace": lambda module, inputs: _reloaded(torch.jit.trace(module, inputs, check_trace=False)),
    "export": _exported,
}


def converted(front_end, module, inputs):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return FRONT_ENDS[front_end](module, inputs)


def read(module, inputs, front_end="live", **facts):
    """From examples that are all ones, so that no value of theirs can help."""
    ones = torch.utils._pytree.tree_map_only(torch.Tensor, torch.ones_like, inputs)
    return lt.read(converted(front_end, module, inputs), ones, **facts)


def check(module, inputs, *other_inputs, front_end="live", on="reference", padded=False):
    """Read with the first inputs' shapes, and compare on all of them. `padded` lets an output be longer."""
    model = read(module, inputs, front_end)
    calls = [flat(each) for each in (inputs, *other_inputs)]
    ranges = {}
    for position, port in enumerate(model.inputs):
        for axis, size in enumerate(port.shape):
            if not isinstance(size, int):
                seen = [call[position].shape[axis] for call in calls]
                ranges[size.name] = (min(seen), seen[0], max(seen))
    runner = make_runner(on, model, shapes=ranges)
    for given, arrays in zip((inputs, *other_inputs), calls):
        got, expected = as_tuple(runner(*arrays)), run_torch(module, given)
        assert [y.dtype.kind for y in got] == [y.dtype.kind.replace("u", "i") for y in expected]
        if padded:
            got = [y[tuple(map(slice, want.shape))] for y, want in zip(got, expected)]
        assert_matches(got, expected)
    return model


def ops_of(model, name):
    return [node.op for node in model.graph.nodes if type(node.op).__name__ == name]
