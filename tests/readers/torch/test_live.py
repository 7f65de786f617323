"""What a module's own Python code may do, and what it must never get away with."""

import copy
import dataclasses
import math
import random
import warnings

import numpy as np
import pytest

import lstmtrt_direct as lt
from tests.readers.torch.compare import Function, check, converted, floats, ops_of, randomized, read, run_torch, torch
from tests.support import assert_matches

nn, F = torch.nn, torch.nn.functional
X = (floats(3, 7, 6),)


def scripted_sum(x):
    total = x[:, 0]
    for t in range(1, x.size(1)):
        total = total + x[:, t] * math.sqrt(t)
    return total


def old_weight_norm():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return nn.utils.weight_norm(nn.Linear(6, 2))


SCRIPTED_SUM = converted("script", scripted_sum, None)
BAKES_IN_TIME = {
    "range": lambda x: sum(x[:, t] for t in range(x.size(1))),
    "float": lambda x: x.sum(1) / math.sqrt(x.size(1)),
    "a float that rounds its own way": lambda x: x[:, : math.floor(x.size(1) * 0.7)],
    "iteration": lambda x: sum(x.transpose(0, 1)),
    "list": lambda x: torch.stack([x[:, 0]] * x.size(1)),
    "subscript": lambda x: x[:, 0] * list(range(20))[x.size(1)],
    "numpy": lambda x: x[:, 0] * float(np.log(float(x.size(1)))) + torch.from_numpy(np.ones(x.size(1), "f")).sum(),
    "hash": lambda x: x[:, 0] * {7: 2}.get(x.size(1), 3),
    "equality": lambda x: x[:, 0] if x.size(1) == 7 else x[:, 1],
    "through a tensor": lambda x: x[:, 0] * torch.ones(x.size(1)).sum().item(),
    "number in a view": lambda x: x.view(-1, 7, 6),
    "scripted function": lambda x: SCRIPTED_SUM(x),
}


@pytest.mark.parametrize("name", BAKES_IN_TIME)
def test_a_size_that_the_code_bakes_in_is_fixed(name):
    model = check(Function(BAKES_IN_TIME[name]), X, (floats(2, 7, 6),))
    assert model.inputs[0].shape[1] == 7
    assert "test_live.py:" in next(each.reason for each in model.fixed_axes if each.axis == 1)


def test_code_that_only_takes_plain_numbers_gets_them():
    model = check(Function(lambda x: x[:, 0] * getattr(torch, "Float" + "Tensor")(2, x.size(1)).fill_(1).sum()), X)
    assert not model.open_axes and "the code needs plain numbers" in model.fixed_axes[0].reason


def test_asking_for_a_fixed_axis_to_be_dynamic_is_an_error():
    with pytest.raises(lt.Error, match=r"test_live\.py:\d+: the code uses it as a plain number"):
        lt.simulate(Function(BAKES_IN_TIME["range"]), X, shapes={"input_0": ((1, 1, 6), (3, 7, 6), (4, 9, 6))})


@pytest.mark.parametrize(
    ("function", "right", "wrong"),
    [
        (lambda x: x * 2 if x.shape[1] > 5 else x, 6, 5),
        (lambda x: x * 2 if x.shape[1] <= 8 else x, 8, 9),
        (lambda x: x * 2 if x.shape[1] % 2 else x, 9, 8),
        (lambda x: x * 2 if x.shape != (3, 4, 6) and x.size(1) != 4 else x, 5, 4),
        (lambda x: x[:, :8] if x.size(1) > 8 else x, 8, 9),
        (lambda x: x.squeeze(), 2, 1),
    ],
)
def test_a_branch_on_a_size_becomes_a_condition(function, right, wrong):
    runner = lt.reference(check(Function(function), X, (floats(3, right, 6),)))
    with pytest.raises(lt.Error, match=r"the model needs .*test_live\.py:\d+"):
        runner(floats(3, wrong, 6).numpy())


def swallowing(x):
    try:
        return x * math.exp(x.sum())
    except Exception:
        return x


def shared_or_not(x):
    y = x * 2
    y.transpose(0, 1).reshape(-1).zero_()
    return y


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x.sum() > 0 else x[0], "branches on a tensor's entries"),
        (lambda x: x * math.exp(x.sum().item()), "taken from a tensor's entries"),
        (lambda x: x[:, : x.argmax()], "taken from a tensor's entries"),
        (lambda x: x if len(x[: x.argmax()]) > 0 else -x, "a size depends on the values"),
        (lambda x: torch.ones((x[..., 0] > 0).sum(1).max()), "largest of a tensor's entries"),
        (lambda x: x * x.tolist()[0][0][0], "reads a tensor's entries in Python"),
        (lambda x: torch.tensor(np.tanh(x.numpy())), "reads a tensor's entries in Python"),
        (lambda x: x * {0: 2}.get(int(x.sum()), 3), "uses a tensor's entry as a key"),
        (lambda x: x[x > 0], "boolean mask"),
        (lambda x: x * x.nonzero().size(0), "aten::nonzero"),
        (lambda x: x + torch.randn(6), "aten::randn: it is random"),
        (lambda x: x + torch.zeros(6).normal_(), "aten::normal_: it is random"),
        (lambda x: F.dropout(x), "aten::dropout: it is random"),
        (lambda x: x * random.random(), "keeps state or is random"),
        (lambda x: torch.sort(x, out=(torch.empty(0), torch.empty(0).long())), "this form of it has no translation"),
        (lambda x: x.view(torch.int32), "aten::view"),
        (lambda x: F.max_pool1d(x, 2, return_indices=True), "indices of max pooling"),
        (lambda x: x * torch.eye(6).T.as_strided([6], [1]), "aten::as_strided"),
        (lambda x: x * torch.from_numpy(np.full(6, np.nan)), "a tensor holds NaN"),
        (lambda x: (x.__setitem__((0, x.argmax() % 7), 0), x), "may share memory"),
        (swallowing, "taken from a tensor's entries"),
        (shared_or_not, "may share memory"),
        (lambda x: x.view(5, 5), r"test_live\.py:\d+: the numbers of entries"),
        (lambda x: x.no_such_method(), r"test_live\.py:\d+: the model fails on these example inputs: AttributeError"),
        (lambda x: "text", "returns a str"),
    ],
)
def test_refused(function, message):
    with pytest.raises(lt.Error, match=message):
        read(Function(function), X)


@pytest.mark.parametrize("front_end", ["live", "trace", "export"])
def test_unsupported_ops_are_reported_together_with_their_places(front_end):
    def forward(pool, x):
        y = torch.lgamma(x)
        return pool(y).erfinv(), torch.mode(x, 1)[0]

    with pytest.raises(lt.Error) as caught:
        read(Function(forward, nn.ChannelShuffle(1)), X, front_end)
    lines = str(caught.value).splitlines()
    for op, place in {
        "lgamma": "test_live.py:",
        "channel_shuffle": "layers.0",
        "erfinv": "test_live.py:",
        "mode": "",
    }.items():
        assert any(f"aten::{op}" in line and (place in line or front_end != "live") for line in lines)


def test_values_that_stay_tensors_or_are_never_used_are_no_obstacle():
    def forward(x):
        torch.atan2(x, x)
        print(x, f"{x.size(1):3d}")
        window = torch.hann_window(6).cumprod(0).flipud() + torch.eye(6).diagonal()
        peak = first_peak = x.max().item()
        peak += 1
        return (
            x * peak * first_peak * window / float(x.abs().max()) + int(x.min() * 3),
            x[:, x[0, :, 0].argmax()],
            torch.tensor([x.size(1)] * 2),
        )

    check(Function(forward), X, (floats(2, 9, 6),))


def refilled(x):
    junk = torch.from_numpy(np.full(6, np.nan, np.float32))
    return x + junk.fill_(2)


def reassigned(x):
    scale = torch.ones(6)
    scale.data = scale.data * 3
    return x * scale


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 2 if isinstance(x.size(1), int) else x,
        lambda x: (x.to(int), x.to(bool), torch.ones(2, dtype=float) * x[0, 0, 0]),
        lambda x: (x.new((1, 2)), x.new(x.shape).fill_(1), x.new(x.size(0), 2).zero_()),
        lambda x: torch.cat([x[:, 7:], x[:, :0], x], 1),
        refilled,
        reassigned,
    ],
)
def test_corners_of_the_python_interface(function):
    check(Function(function), X)


class OldStyle(nn.Module):
    """As people wrote for PyTorch 0.4."""

    def __init__(self):
        super().__init__()
        self.rnn, self.out, self.seen = nn.LSTM(6, 4, batch_first=True), old_weight_norm(), []
        self.norm, self.spare = nn.BatchNorm1d(7), nn.Linear(1, 1)

    def forward(self, x):
        self.rnn.flatten_parameters()
        weight = next(self.parameters()).data
        h = torch.autograd.Variable(weight.new(1, x.size(0), 4).zero_())
        self.hidden = h, torch.autograd.Variable(torch.zeros(1, x.size(0), 4).requires_grad_()).to(x.device)
        y, self.hidden = self.rnn(self.norm(x), self.hidden)
        self.seen.append(y)
        return y.contiguous().view(-1, 4), self.out(x)


def test_the_module_is_left_as_it_was_found():
    module = randomized(OldStyle()).train()
    module.norm.eval()
    weights, attributes = copy.deepcopy(module.state_dict()), [dict(vars(each)) for each in module.modules()]
    model = read(module, X)
    for each, before in zip(module.modules(), attributes):
        assert vars(each).keys() == before.keys() and all(vars(each)[name] is item for name, item in before.items())
    assert not module.seen and all(torch.equal(weights[name], each) for name, each in module.state_dict().items())
    expected = run_torch(module.eval(), (floats(2, 7, 6),))
    randomized(module).out.bias.data.add_(1)  # training on does not reach the model
    assert_matches(lt.reference(model)(floats(2, 7, 6).numpy()), expected)
    assert [note.text for note in model.notes] == ["The call does not use spare.weight, spare.bias."]


class Remembers(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step, self.previous, self.calls = step, None, 0
        self.register_buffer("total", torch.zeros(6))

    def forward(self, x):
        return self.step(self, x)


def counts_calls(self, x):
    self.calls += 1
    return x * self.calls


def test_a_count_of_calls_is_refused():
    module = Remembers(counts_calls)
    with pytest.raises(lt.Error, match="as an argument and return it"):
        read(module, X)
    assert (module.previous, module.calls, module.total.any()) == (None, 0, False)


def test_a_cached_constant_is_not_state():
    def caching(self, x):
        if self.previous is None:
            self.previous = torch.arange(6.0).exp().cos()
        return x * self.previous

    check(Remembers(caching), X)


@dataclasses.dataclass
class Result:
    mean: torch.Tensor
    nothing: None = None


class Nested(nn.Module):
    def forward(self, batch, scale, unused=None, shift=1):
        return {"scores": batch["x"] * scale + shift, "rest": Result(batch["y"].mean())}


def test_nested_inputs_and_outputs_are_flat_and_named():
    model = lt.read(Nested(), ({"x": X[0], "y": np.ones(2)}, 1.0, None))
    assert [port.name for port in (*model.inputs, *model.outputs)] == ["x", "y", "scale", "scores", "mean"]
    assert_matches(lt.reference(model)(X[0].numpy(), [1.0, 4.0], 3.0), [X[0].numpy() * 3 + 1, 2.5])


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
def test_other_float_types(dtype):
    module = randomized(Function(lambda layer, norm, x: norm(layer(x)[0]), nn.GRU(6, 4), nn.BatchNorm1d(7))).to(dtype)
    runner = lt.reference(lt.read(module, X[0].to(dtype)))
    assert_matches(runner(X[0].numpy()), run_torch(module.float(), X))


def test_wrappers_and_parts():
    inner = randomized(nn.Sequential(nn.Linear(6, 6), converted("script", nn.Linear(6, 2), None)))
    check(inner, X, (floats(2, 9, 6),))
    check(nn.Sequential(torch.compile(inner[0], backend="eager")), X)
    assert_matches(lt.reference(read(nn.DataParallel(inner), X, submodule="0"))(X[0].numpy()), run_torch(inner[0], X))


def test_an_embedding_with_max_norm_is_not_renormalised_in_the_module():
    layer = randomized(nn.Embedding(9, 3, max_norm=1.0))
    before, ids = layer.weight.clone(), torch.arange(9)
    runner = lt.reference(lt.read(layer, ids))
    assert torch.equal(layer.weight, before)
    assert_matches(runner(ids.numpy()), run_torch(layer, (ids,)))


def test_weights_used_in_a_loop_are_kept_once():
    def forward(layer, x):
        return [layer(step) + step @ layer.weight.t() for step in x.unbind(1)]

    model = check(randomized(Function(forward, nn.Linear(6, 2))), X)
    assert len(ops_of(model, "Constant")) == 2


def test_a_transformer_layer():
    layer = nn.TransformerEncoderLayer(6, 2, 8, batch_first=True)
    check(randomized(nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)), X, (floats(2, 9, 6),))


@pytest.mark.parametrize("bad", [math.nan, math.inf])
@pytest.mark.parametrize("front_end", ["live", "script", "export"])
def test_weights_that_are_not_finite_are_named(bad, front_end):
    module = nn.Sequential(nn.Linear(6, 2))
    module[0].bias.data[1] = bad
    with pytest.raises(lt.Error, match=r"0\.bias holds NaN or infinite"):
        read(module, X, front_end)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "give example_inputs"),
        ({"example_inputs": X * 2}, r"forward takes \(input\), but there are 2"),
        ({"example_inputs": floats(3, 5)}, "inner sizes .* differ"),
        ({"example_inputs": X, "submodule": "encoder"}, "there is no submodule 'encoder'; there are 0"),
        ({"example_inputs": X, "batch_first": True}, "'batch_first' is not a fact"),
        ({"example_inputs": X, "outputs": "y:0"}, "leave them out"),
    ],
)
def test_bad_requests(arguments, message):
    with pytest.raises(lt.Error, match=message):
        lt.read(nn.Sequential(nn.Linear(6, 2)), **arguments)


@pytest.mark.gpu
def test_a_module_on_the_gpu_stays_there():
    module = randomized(OldStyle())
    expected = run_torch(module, X)
    engine = lt.build_engine(module.cuda(), example_inputs=X[0].cuda())
    assert all(each.is_cuda for each in module.parameters())
    assert_matches(engine(X[0].numpy()), expected)


def test_a_module_is_read_without_torchscript(monkeypatch):
    for owner, name in [(torch, "ScriptFunction"), (torch, "ScriptMethod"), (torch.jit, "ScriptModule")]:
        monkeypatch.delattr(owner, name)
    check(randomized(OldStyle()), X)


def test_a_module_made_inside_forward():
    class Scale(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("factors", torch.arange(6.0))

        def forward(self, x):
            return x * self.factors

    check(Function(lambda x: Scale().to(x)(x)), X, (floats(2, 9, 6),))
