"""TensorRT-RTX 1.5 miscompiles a recurrence that starts from a reshape and is updated by a select."""

import re

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.check.comparison.errors import TOLERANCES
from lstmtrt_direct.schema import Builder, compose
from lstmtrt_direct.system.backend import load_backend
from tests.emit.test_decode import decoded
from tests.models import random_cell
from tests.support import assert_matches, kernel_sources

INDEX = rb"(__v\d+) = \(__v\d+ / \d+\) % (\d+);"


def misread_axes(engine):
    """The kernels' indices that run over one size and are bounded by another."""
    kernels = kernel_sources(engine)
    assert any(re.search(INDEX, kernel) for kernel in kernels), "the kernels' source is no longer written like this"
    for kernel in kernels:
        sizes = dict(re.findall(INDEX, kernel))
        for index, bound in re.findall(rb"\((__v\d+) >= 0 && \1 < (\d+)\)", kernel):
            if sizes.get(index, bound) != bound:
                yield int(sizes[index]), int(bound)


def check(on, engine, xs, expected, tolerance):
    if on == "gpu":
        assert_matches(engine(*xs), expected, tolerance)
    elif load_backend().is_rtx:
        assert not list(misread_axes(engine))
    else:
        pytest.skip("reads a plan of TensorRT-RTX")


CHECKS = ["plan", pytest.param("gpu", marks=pytest.mark.gpu)]


def decoder_with_a_reshaped_state(shape):
    rng, builder = np.random.default_rng(0), Builder()

    def step(builder, tokens, *old):
        x = builder.constant(rng.standard_normal((7, 6))).take(tokens)
        new = compose.cell_step(random_cell(rng, "lstm", 6, 12), x, old)
        h, c = (compose.where((tokens > 2).unsqueeze(1), *pair) for pair in zip(new, old))
        return h @ rng.standard_normal((12, 7)), h, c

    states = [(2.5 * builder.input(name, "float32", shape)).reshape(8, 12) for name in "hc"]
    model = decoded(builder, states, step, after_end="continue")
    return model, (*rng.standard_normal((2, *shape)), [13])


@pytest.mark.parametrize("on", CHECKS)
@pytest.mark.parametrize("shape", [(2, 4, 12), (8, 3, 4)])
def test_a_decoder_that_may_keep_a_reshaped_state(shape, on):
    model, xs = decoder_with_a_reshaped_state(shape)
    check(on, lt.build_engine(model, early_exit=True), xs, lt.reference(model)(*xs), TOLERANCES["fp32"])


def test_the_fault_is_found_without_the_workaround(monkeypatch):
    """If this fails, either TensorRT-RTX has been fixed or the tests beside it no longer see anything."""
    backend = load_backend()
    if not backend.is_rtx:
        pytest.skip("reads a plan of TensorRT-RTX")
    monkeypatch.setattr(type(backend), "misreads_reshaped_state", False)
    model, _ = decoder_with_a_reshaped_state((2, 4, 12))
    assert list(misread_axes(lt.build_engine(model, early_exit=True, check=False)))


@pytest.mark.parametrize("on", CHECKS)
@pytest.mark.parametrize("precision", ["fp32", "tf32", "fp16"])
def test_packed_sequences_that_start_from_a_state_cut_into_pieces(precision, on):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)

    class Packed(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = torch.nn.LSTM(5, 256, bidirectional=True)

        def forward(self, x, lengths, h, c):
            y, state = self.lstm(torch.nn.utils.rnn.pack_padded_sequence(x, lengths), (h, c))
            return torch.nn.utils.rnn.pad_packed_sequence(y, total_length=x.shape[0])[0], *state

    module = Packed().requires_grad_(False)
    xs = (torch.randn(9, 3, 5), torch.tensor([9, 4, 1]), *torch.randn(2, 2, 3, 256))
    engine = lt.build_engine(
        module, xs, shapes={"time": (1, 4, 9)}, precision=precision, buckets=False, strategy="loop"
    )
    check(on, engine, xs, [y.numpy() for y in module(*xs)], TOLERANCES[precision])
