import copy
import io

import pytest

import lstmtrt_direct as lt
from tests.support import assert_matches

torch = pytest.importorskip("torch")
from torch import nn  # noqa: E402
from torch.nn.utils.rnn import pack_padded_sequence  # noqa: E402

from lstmtrt_direct.api.accelerate import engines, layers  # noqa: E402
from tests.readers.torch.compare import floats, randomized  # noqa: E402

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture
def builds(monkeypatch, device):
    """The options of each build. On the CPU the simulator stands in for the engine."""
    seen = []

    def build(model, **options):
        seen.append(options)
        if device == "cuda":
            return lt.build_engine(model, **options)
        runner = lt.simulate(model, **options)
        return lambda *inputs: [torch.from_numpy(y) for y in runner(*inputs)]

    monkeypatch.setattr(engines, "build_engine", build)
    if device == "cpu":
        monkeypatch.setattr(layers, "_on_gpu", lambda x: True)
    with torch.no_grad():
        yield seen


def compare(fast, module, device, *inputs, tolerance=1e-4):
    """With the module on the CPU, where no TF32 blurs the right answer."""
    moved = [each.to(device) if hasattr(each, "to") else tuple(part.to(device) for part in each) for each in inputs]
    (got, structure), (expected, wanted) = map(torch.utils._pytree.tree_flatten, (fast(*moved), module(*inputs)))
    assert structure == wanted
    got, expected = ([y for y in side if y is not None] for side in (got, expected))
    assert [y.dtype for y in got] == [y.dtype for y in expected]
    assert got[0].device.type == device
    assert_matches(*([y.float().cpu().numpy() for y in side] for side in (got, expected)), tolerance)


class Refused(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.LSTM(4, 32, 2, batch_first=True, bidirectional=True)

    def forward(self, x):
        y = self.rnn(x)[0].transpose(0, 1).view(-1, 64)
        return y[x.transpose(0, 1).flatten(0, 1)[:, 0] > 0]


class Doubling(nn.GRU):
    def forward(self, x):
        return super().forward(x * 2)[0]


@pytest.mark.parametrize("device", DEVICES)
def test_a_model_that_read_refuses(builds, device):
    module = randomized(Refused())
    with pytest.raises(lt.Error, match=r"lt\.accelerate"):
        lt.read(module, floats(2, 5, 4))
    fast = lt.accelerate(module).to(device)
    for batch, time in [(2, 5), (7, 1), (1, 30)]:
        compare(fast, module, device, floats(batch, time, 4))
    assert len(builds) == 1
    assert type(module.rnn) is nn.LSTM
    assert list(fast.state_dict()) == list(module.state_dict())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(3, 8, 2, bidirectional=True, batch_first=True, proj_size=5, bias=False),
        lambda: nn.GRU(3, 8, bidirectional=True),
        lambda: nn.RNN(3, 8, 2, nonlinearity="relu"),
    ],
)
def test_every_form_of_call(builds, device, make):
    module = randomized(make())
    fast = lt.accelerate(module).to(device)
    count = module.num_layers * (1 + module.bidirectional)

    def state(*batch):
        h = floats(count, *batch, module.proj_size or 8)
        return (h, floats(count, *batch, 8)) if module.mode == "LSTM" else h

    x = floats(4, 4, 3)
    compare(fast, module, device, x, state(4))
    compare(fast, module, device, x[0], state())
    compare(fast, module, device, pack_padded_sequence(x, [2, 4, 1, 3], enforce_sorted=False), state(4))
    compare(fast, module, device, pack_padded_sequence(x, [3, 3, 2, 1]), state(4))
    assert [options["precision"] for options in builds] == ["fp32"] * (2 + module.batch_first)


@pytest.mark.parametrize("device", DEVICES)
def test_changed_weights_are_never_stale(builds, device):
    module, x = randomized(nn.GRU(3, 8)), floats(5, 2, 3)
    fast = lt.accelerate(module).to(device)
    changes = [
        lambda layer: None,
        lambda layer: layer.weight_hh_l0.data.mul_(-1),
        lambda layer: setattr(layer, "bias_ih_l0", nn.Parameter(layer.bias_ih_l0 + 1)),
        lambda layer: layer.load_state_dict({name: each * 0.5 for name, each in layer.state_dict().items()}),
    ]
    for change in changes:
        change(module), change(fast)
        compare(fast, module, device, x)
        compare(fast, module, device, x)
    assert len(builds) == len(changes)


@pytest.mark.parametrize("device", DEVICES)
def test_half_tensors_stay_half(builds, device):
    module = randomized(nn.LSTM(3, 32)).half()
    compare(lt.accelerate(module).to(device), module, device, floats(5, 2, 3).half(), tolerance=5e-3)
    assert builds[0]["precision"] == "fp16"


@pytest.mark.parametrize("device", ["cpu"])
def test_sizes_outside_the_engine_get_another(builds, device):
    module = randomized(nn.RNN(3, 4))
    fast = lt.accelerate(module, shapes={"batch": 2, "time": (1, 4, 8)})
    for time, batch in [(5, 2), (8, 2), (9, 70), (5, 2)]:
        compare(fast, module, device, floats(time, batch, 3))
    assert [options["shapes"] for options in builds] == [
        {"batch": (2, 2, 2), "time": (1, 4, 8)},
        {"batch": (1, 70, 128), "time": (1, 9, 512)},
    ]
    assert engines.ranges_for({"batch": 1, "time": 100_000}, {}) == {"batch": (1, 1, 1), "time": (1, 100_000, 131_072)}


@pytest.mark.parametrize("device", ["cpu"])
@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("wrap", [nn.utils.weight_norm, nn.utils.parametrizations.weight_norm])
def test_computed_weights_build_once(builds, device, wrap):
    with torch.enable_grad():
        module = wrap(nn.GRU(3, 4), "weight_hh_l0").eval()
    fast = lt.accelerate(module)
    for time in (2, 3):
        compare(fast, module, device, floats(time, 2, 3))
    assert len(builds) == 1


@pytest.mark.parametrize("device", ["cpu"])
def test_a_subclass_keeps_its_forward_and_can_be_copied(builds, device, monkeypatch):
    monkeypatch.setattr(Doubling, "__module__", "tests.support")
    monkeypatch.setattr("tests.support.Doubling", Doubling, raising=False)
    module, x, file = randomized(Doubling(3, 4)), floats(5, 2, 3), io.BytesIO()
    fast = lt.accelerate(module)
    compare(fast, module, device, x)
    torch.save(fast, file)
    for other in (
        copy.deepcopy(fast),
        lt.accelerate(fast),
        torch.load(io.BytesIO(file.getvalue()), weights_only=False),
    ):
        compare(other, module, device, x)
    assert len(builds) == 4


@pytest.mark.parametrize("device", DEVICES)
def test_what_goes_to_pytorch(builds, device):
    fast, x = lt.accelerate(nn.GRU(3, 4)).to(device), floats(5, 2, 3).to(device)
    with torch.enable_grad():
        fast(x)[0].sum().backward()
        assert fast.weight_hh_l0.grad.any()
    with pytest.warns(UserWarning, match=r"call eval\(\)"):
        fast(x)
    with torch.enable_grad(), pytest.warns(UserWarning, match="no_grad"):
        assert fast.eval()(x)[0].requires_grad
    with pytest.raises(RuntimeError, match="Expected hidden size"):
        fast(x, x.new_zeros(1, 3, 4))
    with pytest.warns(UserWarning, match="float64"):
        assert fast.double()(x.double())[0].dtype == torch.float64
    assert not builds


def test_cpu_tensors_stay_in_pytorch_and_the_copy_can_be_read():
    module, x = randomized(nn.LSTM(3, 4)), floats(5, 2, 3)
    fast = lt.accelerate(module)
    assert torch.equal(fast(x)[0], module(x)[0])
    assert_matches(lt.reference(lt.read(fast, x))(x)[0], module(x)[0].detach().numpy())


def test_bad_arguments():
    with pytest.raises(lt.Error, match="not a str"):
        lt.accelerate("model.pt")
    with pytest.raises(lt.Error, match="'batch' and 'time'"):
        lt.accelerate(nn.GRU(3, 4), shapes={"x": 3})
    with pytest.raises(lt.Error, match="precision is 'int8'"):
        lt.accelerate(nn.GRU(3, 4), precision="int8")
    with pytest.warns(UserWarning, match="nothing is accelerated"):
        lt.accelerate(nn.Linear(3, 4))
