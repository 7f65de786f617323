"""`verify` passes only on grounds, and fails nothing for the source's own rounding."""

import tracemalloc

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.check.comparison.sizes import range_ends
from lstmtrt_direct.check.diagnosis import search
from lstmtrt_direct.runtime.signature import Signature
from lstmtrt_direct.schema import Builder, compose
from tests.check.test_verification import comparison, kinds
from tests.models import random_cell
from tests.readers.torch.compare import Function, floats, run_torch, torch

pytestmark = pytest.mark.filterwarnings("ignore")

nn = torch.nn
X = floats(2, 7, 4)


@pytest.fixture
def no_search(monkeypatch):
    monkeypatch.setattr(search, "SECONDS", -1)


def misread_when(condition):
    """A module that does something else than its translation, on real inputs that meet the condition."""

    def forward(layer, x, lengths):
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        return layer(packed)[1] + (type(x) is torch.Tensor and condition(x, lengths))

    return Function(forward, nn.GRU(4, 3))


@pytest.mark.parametrize(
    "condition",
    [
        lambda x, lengths: lengths.max() < x.size(1),
        lambda x, lengths: lengths[0] < lengths[-1],
        lambda x, lengths: x.size(1) == 1,
        lambda x, lengths: x.size(1) == 40,
        lambda x, lengths: x.size(0) == 9,
    ],
    ids=["no full row", "unsorted", "shortest", "longest", "largest batch"],
)
def test_drawn_inputs_reach_the_corners(condition, no_search):
    shapes = {"batch": (1, 2, 9), "time": (1, 7, 40)}
    assert not lt.verify(misread_when(condition), (X, torch.tensor([7, 3])), shapes=shapes, buckets=False).ok


def test_the_end_of_a_range_is_not_tried_where_that_would_take_gigabytes():
    builder = Builder()
    model = builder.finish([("y", builder.input("x", "float32", ["batch", "time", 2**16]))], source="a test")
    ends, too_large = range_ends(model, Signature.of(model, {"batch": (1, 2, 64), "time": (1, 4, 4096)}))
    assert [(each["batch"], each["time"]) for each in ends] == [(1, 1), (64, 4), (1, 256)]
    assert too_large == {"time": 256}


def test_given_outputs_do_not_excuse_a_live_source(no_search):
    module, inputs = misread_when(lambda x, lengths: lengths.max() < x.size(1)), (X, torch.tensor([7, 3]))
    report = lt.verify(module, inputs, run_torch(module, inputs))
    assert not report.ok and comparison(report, "reference")["title"] == "Reference and source"
    assert lt.verify(module, inputs, run_torch(module, inputs), check=False).ok


def test_a_source_that_raises_is_no_pass():
    module = Function(lambda x: x.no_such_method() if type(x) is torch.Tensor else x * 2)
    report = lt.verify(module, X)
    assert not report.ok and str(report).startswith("Source not compared, and not verified")
    assert "AttributeError" in report.to_dict()["runs"][0]["detail"]


def chaotic_lstm(steps):
    module = nn.LSTM(4, 48, batch_first=True).requires_grad_(False)
    for weight in module.parameters():
        nn.init.normal_(weight, std=1.2, generator=torch.Generator().manual_seed(weight.numel()))
    return Function(lambda layer, x: layer(x)[0][:, -1], module), floats(3, steps, 4)


def test_a_model_that_amplifies_rounding_gets_its_own_noise_and_no_more(no_search):
    module, x = chaotic_lstm(36)
    (y,) = run_torch(module, (x,))
    report = lt.verify(module, x, y)
    (output,) = comparison(report, "reference")["outputs"]
    assert report.ok and 1e-4 < output["error"] < output["noise"]
    module.layers[0].bias_hh_l0 += 1e-3
    assert not lt.verify(module, x, y).ok


def test_any_other_model_keeps_the_tolerance(no_search):
    module = nn.LSTM(4, 8)
    y, h, c = run_torch(module, (X,))
    assert not lt.verify(module, X, (y * 1.0005, h, c)).ok


def test_outputs_that_rounding_alone_decides_prove_nothing():
    module, x = chaotic_lstm(150)
    report = lt.verify(module, x, run_torch(module, (x,)))
    assert not report.ok and str(report).startswith("Not verified: rounding alone")
    report = lt.verify(module, x)  # a source that runs can be tried on other inputs
    assert report.ok and "beyond recognition" in str(report)


@pytest.mark.parametrize(("package", "policy"), [("keras", "mixed_bfloat16"), ("tf_keras", "mixed_float16")])
def test_a_mixed_precision_model_is_held_to_fp32s_tolerance(package, policy):
    keras = pytest.importorskip(package)
    layers = [keras.layers.LSTM(8, dtype=policy), keras.layers.Dense(3, dtype=policy)]
    report = lt.verify(keras.Sequential([keras.Input((4, 4)), *layers]), X[:, :4].numpy())
    assert report.ok and comparison(report, "reference")["outputs"][0]["error"] < 1e-5
    assert [layer.dtype_policy.name for layer in (*layers, layers[0].cell)] == [policy] * 3


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_labels_are_given_no_cause(rows, monkeypatch):
    monkeypatch.setattr(search, "SECONDS", 0.5)
    rng, builder = np.random.default_rng(0), Builder()
    x = builder.input("x", "float32", [20, "batch", 4])
    h = compose.recurrent(random_cell(rng, "lstm", 4, 6), x)[1]
    model = builder.finish([("y", (h @ (30 * rng.standard_normal((6, 4)))).softmax())], source="a test")
    inputs = rng.standard_normal((20, rows, 4))
    labels = np.eye(4)[lt.reference(model)(inputs).argmax(1)]
    assert kinds(lt.verify(model, inputs, labels)) == []


def test_a_port_that_clips_the_cell_of_a_pytorch_layer():
    lstm, x = nn.LSTM(4, 8).requires_grad_(False), floats(9, 4, 4)
    cell, state = nn.LSTMCell(4, 8), (torch.zeros(4, 8),) * 2
    cell.load_state_dict({name.removesuffix("_l0"): each for name, each in lstm.state_dict().items()})
    for step in x:
        h, c = cell(step, state)
        state = h / c.tanh() * c.clamp(-0.2, 0.2).tanh(), c.clamp(-0.2, 0.2)
    report = lt.verify(Function(lambda layer, x: layer(x)[1][0][0], lstm), x, state[0].detach())
    assert [(each["kind"], each["value"]) for each in report.to_dict()["causes"]] == [("cell_clip", 0.2)]


@pytest.mark.parametrize("head", [nn.Identity(), nn.Softmax(-1), nn.LogSoftmax(-1)], ids=str)
def test_memory_stays_under_eight_times_the_output(head):
    words, ids = 5000, torch.ones(3, 100).long()
    layers = nn.Embedding(words, 8), nn.LSTM(8, 8, batch_first=True), nn.Linear(8, words)
    module = Function(lambda embed, rnn, out, ids: head(out(rnn(embed(ids))[0])), *layers)
    lt.verify(module, ids[:, :2])  # imports
    tracemalloc.start()
    try:
        assert lt.verify(module, ids).ok
        assert tracemalloc.get_traced_memory()[1] < 8 * ids.numel() * words * 4
    finally:
        tracemalloc.stop()
