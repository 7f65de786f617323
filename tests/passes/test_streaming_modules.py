"""Real-time PyTorch models, fed in chunks, against the modules themselves on the whole sequence."""

import warnings
from dataclasses import make_dataclass

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.passes.bucketing import bucketed
from lstmtrt_direct.passes.pipeline import before_building
from lstmtrt_direct.schema.base import with_sizes
from tests.support import as_tuple, assert_matches

torch = pytest.importorskip("torch")
nn, pad = torch.nn, torch.nn.functional.pad


class Net(nn.Module):
    def __init__(self, run, **layers):
        super().__init__()
        self.run = run
        for name, layer in layers.items():
            setattr(self, name, layer)
        self.eval()

    def forward(self, x):
        return self.run(self, x)


def gru(width=4, **options):
    return nn.GRU(width, 4 // (1 + options.get("bidirectional", False)), batch_first=True, **options)


def along(m, x):
    """For (batch, channels, time)."""
    return m.gru(x.transpose(1, 2))[0].transpose(1, 2)


def codec(m, x):
    first = m.down(pad(x.transpose(1, 2), (2, 0))).tanh()
    y = m.up(along(m, m.lower(pad(first, (4, 0)))))[..., :-3]
    return m.top(y + first)[..., : x.size(1)].transpose(1, 2)


def dual_path(m, x):
    batch, time, bands, width = x.shape
    x = x + m.across(x.reshape(batch * time, bands, width))[0].reshape(batch, time, bands, width)
    y = m.gru(x.transpose(1, 2).reshape(batch * bands, time, width))[0]
    return y.reshape(batch, bands, time, width).transpose(1, 2)


def bands_outermost(m, x):
    batch, time, bands, width = x.shape
    y = m.gru(x.permute(2, 0, 1, 3).reshape(bands * batch, time, width), m.start.expand(1, bands * batch, 4))[0]
    y = y.reshape(bands, batch, time, width).permute(2, 1, 0, 3).reshape(time * batch, bands, width)
    last = m.across(y, m.start.expand(1, time * batch, 4))[1]
    return last.reshape(time, batch, width).transpose(0, 1)


def spectral(m, x):
    y = m.down(pad(x.permute(0, 3, 1, 2), (0, 0, 1, 0))).permute(0, 2, 3, 1)
    return m.up(dual_path(m, y).permute(0, 3, 1, 2))[:, :, :-1].permute(0, 2, 3, 1)


def stacked_frames(m, x):
    y = m.gru(x.reshape(x.size(0), x.size(1) // 2, 8))[0]
    return m.second(y.repeat_interleave(2, 1) + x)[0]


def zeros_in_front(m, x):
    x = torch.cat([x.new_zeros(x.size(0), 2, 4), x], 1)
    return along(m, m.conv(x.transpose(1, 2))).transpose(1, 2)


def reflected(m, x):
    y = m.down(pad(x.mT, (1, 0), "reflect"))
    return along(m, m.conv(pad(y, (2, 0), "replicate"))).mT


def masked_spectrum(m, x):
    spectrum = torch.fft.rfft(pad(x, (3, 0)).unfold(1, 6, 3))
    frames = torch.fft.irfft(spectrum * m.gru(spectrum.abs())[0]).mT
    return nn.functional.fold(frames, (1, x.size(1) + 3), (1, 6), stride=(1, 3))[:, 0, 0, : x.size(1)]


def neighbouring_bands(m, x):
    x = x.permute(0, 3, 1, 2)
    return dual_path(m, m.conv(m.unfold(x).reshape(len(x), 6, *x.shape[2:])).permute(0, 2, 3, 1))


def cumulative_norm(m, x):
    return m.gru(x - (x.sum(2).cumsum(1) / torch.arange(4, 4 * x.size(1) + 1, 4).view(1, -1))[..., None])[0]


def shifted(m, x):
    return m.gru(x - torch.cat([m.start.expand(x.size(0), 1, 4), x[:, :-1]], 1))[0]


# The module, the shape of a frame, and the least chunk.
MODELS = {
    "codec": lambda: (
        Net(
            codec,
            down=nn.Conv1d(4, 4, 4, stride=2),
            lower=nn.Conv1d(4, 4, 3, stride=3, dilation=2),
            gru=gru(),
            up=nn.ConvTranspose1d(4, 4, 6, stride=3, groups=2),
            top=nn.ConvTranspose1d(4, 2, 5, stride=2),
        ),
        (4,),
        6,
    ),
    "pooled": lambda: (Net(lambda m, x: m.gru(m.pool(x.mT).mT)[0], pool=nn.MaxPool1d(2), gru=gru()), (4,), 2),
    "subsampled": lambda: (Net(lambda m, x: m.gru(x)[0][:, 1::2], gru=gru()), (4,), 2),
    "stacked_frames": lambda: (Net(stacked_frames, gru=gru(8), second=gru()), (4,), 2),
    "zeros_in_front": lambda: (Net(zeros_in_front, conv=nn.Conv1d(4, 4, 3), gru=gru()), (4,), 1),
    "reflected": lambda: (Net(reflected, down=nn.Conv1d(4, 4, 3, 2), conv=nn.Conv1d(4, 4, 3), gru=gru()), (4,), 2),
    "masked_spectrum": lambda: (Net(masked_spectrum, gru=gru()), (), 3),
    "shifted": lambda: (Net(shifted, gru=gru(), start=nn.Parameter(torch.randn(4))), (4,), 1),
    "cumulative_norm": lambda: (Net(cumulative_norm, gru=gru()), (4,), 1),
    "neighbouring_bands": lambda: (
        Net(
            neighbouring_bands,
            unfold=nn.Unfold((1, 3), padding=(0, 1)),
            conv=nn.Conv2d(6, 4, 1),
            across=gru(bidirectional=True),
            gru=gru(),
        ),
        (5, 2),
        1,
    ),
    "dual_path": lambda: (Net(dual_path, across=gru(bidirectional=True), gru=gru()), (5, 4), 1),
    "bands_outermost": lambda: (
        Net(bands_outermost, gru=gru(), across=gru(), start=nn.Parameter(torch.randn(1, 1, 4))),
        (5, 4),
        1,
    ),
    "spectral": lambda: (
        Net(
            spectral,
            down=nn.Conv2d(2, 4, (2, 3), stride=(1, 2), padding=(0, 1)),
            across=gru(bidirectional=True),
            gru=gru(),
            up=nn.ConvTranspose2d(4, 2, (2, 3), stride=(1, 2), padding=(0, 1)),
        ),
        (9, 2),
        1,
    ),
}


def case(name):
    torch.manual_seed(0)
    net, frame, least = MODELS[name]()
    x = torch.randn(3, 6 * least, *frame)
    return net, x.numpy(), net(x).detach().numpy(), least


@pytest.mark.parametrize("build", [lt.simulate, pytest.param(lt.build_engine, marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", MODELS)
def test_each_stream_of_a_pool_gives_the_whole_sequence(name, build):
    net, x, whole, least = case(name)
    shapes = {"batch": (1, 2, 3), "time": (least, least, 3 * least)}
    pool = build(net, (x[:2, : 2 * least],), shapes=shapes, streaming=True, time_axis=1, buckets=False).pool(3)
    chunks = [[], [], []]
    for ids, start, stop in ([2, 0], 0, 1), ([1], 0, 1), ([1, 2, 0], 1, 4), ([0], 4, 6), ([2, 1], 4, 6):
        for row, y in zip(ids, pool(ids, x[ids, start * least : stop * least])):
            chunks[row].append(y)
    assert_matches(np.stack([np.concatenate(each) for each in chunks]), whole)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "cumulative_norm"])  # its counts become a table
def test_a_source_of_fixed_sizes(name):
    net, x, whole, least = case(name)
    model = lt.read(net, (x[:, : 2 * least],), check=False)
    runner = lt.simulate(with_sizes(model, model.example_sizes), streaming=True, time_axis=1)
    assert_matches(np.concatenate([runner(chunk) for chunk in np.split(x, 3, 1)], 1), whole)
    assert {len(state) for state in runner.state} == {3}


def test_a_strided_stream_builds_and_refuses_a_ragged_chunk():
    net, x, _, _ = case("codec")
    options = {"shapes": {"time": (6, 6, 12)}, "streaming": True, "buckets": False}
    assert "time=6..12" in repr(lt.build_engine(net, (x[:, :12],), **options))
    with pytest.raises(lt.Error, match="a chunk is a multiple of 6 steps"):
        lt.simulate(net, (x[:, :12],), **options)(x[:, :8])


@pytest.mark.parametrize("name", ["codec", "stacked_frames", "reflected", "masked_spectrum"])
def test_a_strided_stream_in_a_bucket(name):
    net, x, whole, least = case(name)
    model = before_building(lt.read(net, (x,)), streaming=True)
    runner = lt.reference(bucketed(model, "time", 6 * least))
    state = [np.zeros((3, *port.shape[1:])) for port in model.inputs[1:]]
    for chunk, expected in zip(np.split(x, 3, 1), np.split(whole, 3, 1)):
        y, *state = runner(np.concatenate([chunk, 9 + chunk, 9 + chunk], 1), *state, [2 * least])
        assert_matches(y[:, : expected.shape[1]], expected)


def test_the_choice_of_time_is_made_known():
    net, x, whole, _ = case("dual_path")
    with pytest.warns(lt.AssumptionWarning, match="axis 1 of 'x' is taken for time, though layers run along axis 2"):
        runner = lt.simulate(net, (x[:, :2],), streaming=True)
    assert_matches(np.concatenate([runner(chunk) for chunk in np.split(x, 3, 1)], 1), whole)
    with pytest.raises(lt.Error, match="time_axis is 3, but the recurrent layers run along axis 1 and 2"):
        lt.simulate(net, (x,), streaming=True, time_axis=3)


def test_the_layer_that_runs_backwards_in_time_is_blamed():
    net = Net(dual_path, across=gru(), gru=gru(bidirectional=True))
    with pytest.raises(lt.Error, match=r"^[^,]*\bgru\b.*runs backwards in time"):
        lt.simulate(net, (torch.ones(1, 2, 5, 4),), streaming=True)


def within_frames(m, x):
    return m.gru(m.across(x.flatten(0, 1))[1].reshape(x.size(0), x.size(1), 4))[0]


def test_a_source_of_single_frames_is_not_streamed_along_its_bands():
    net, x = Net(within_frames, across=gru(), gru=gru()), torch.randn(2, 3, 5, 4)
    model = lt.read(net, (x[:, :1],), check=False)
    with pytest.warns(lt.AssumptionWarning, match="axis 1 of 'x' is taken for time"):
        runner = lt.simulate(with_sizes(model, model.example_sizes), streaming=True)
    assert_matches(np.concatenate([runner(frame) for frame in x.split(1, 1)], 1), net(x).detach().numpy())

    class Step(nn.GRUCell):
        def forward(self, frame, h):
            return super().forward(self.across(frame)[1][0], h)

    step = Step(4, 4)
    step.across = net.across
    with pytest.raises(lt.Error, match="an axis that the model's own state does not follow"):
        lt.simulate(step, (x[:, 0], torch.zeros(2, 4)), streaming=True, state=["h"])


def by_steps(m, x):
    h = x.new_zeros(x.size(0), 4)
    return torch.stack([h := m.cell(x[:, t], h) for t in range(x.size(1))], 1)


@pytest.mark.parametrize(
    "run",
    [
        lambda m, x: m.gru(x)[0] / x.size(1) ** 0.5,
        lambda m, x: m.gru(x)[0] / x.size(1),
        lambda m, x: m.gru(x)[0] * np.log(len(x[0])),
        lambda m, x: m.gru(x)[0].relu() if x.size(1) > 20 else m.gru(x)[0],
        lambda m, x: by_steps(m, x) / x.size(1),
    ],
)
def test_values_that_depend_on_the_length_are_refused(run):
    with pytest.raises(lt.Error, match="the sequence's length"):
        lt.simulate(Net(run, gru=gru(), cell=nn.GRUCell(4, 4)), (torch.ones(2, 3, 4),), streaming=True)


def test_a_loop_over_the_length_streams():
    net, x = Net(by_steps, cell=nn.GRUCell(4, 4)), torch.randn(2, 6, 4)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "the sequence's length is fixed")
        runner = lt.simulate(net, (x[:, :3],), streaming=True)
    assert_matches(np.concatenate([runner(chunk) for chunk in x.split(3, 1)], 1), net(x).detach().numpy())


def convolutional_cell(m, x):
    h = torch.zeros_like(x[:, 0])
    outputs = []
    for t in range(x.size(1)):
        h = m.conv(torch.cat([x[:, t], h], 1)).tanh()
        outputs.append(h)
    return torch.stack(outputs, 1)


def test_a_convolutional_cell_streams_from_an_example_of_one_frame():
    net, x = Net(convolutional_cell, conv=nn.Conv2d(4, 2, 3, padding=1)), torch.randn(2, 4, 2, 5, 5)
    with warnings.catch_warnings():
        warnings.simplefilter("error", lt.AssumptionWarning)
        runner = lt.simulate(net, (x[:, :1],), streaming=True)
    assert_matches(np.concatenate([runner(frame) for frame in x.split(1, 1)], 1), net(x).detach().numpy())


@pytest.mark.parametrize("wrap", [lambda x: {"x": x, "file": "a.wav"}, make_dataclass("Batch", ["x"])])
def test_an_example_of_one_frame_may_be_any_record(wrap):
    def from_record(m, batch):
        return convolutional_cell(m, batch["x"] if isinstance(batch, dict) else batch.x)

    net, x = Net(from_record, conv=nn.Conv2d(4, 2, 3, padding=1)), torch.randn(2, 4, 2, 5, 5)
    runner = lt.simulate(net, (wrap(x[:, :1]),), streaming=True)
    assert_matches(np.concatenate([runner(frame) for frame in x.split(1, 1)], 1), net(wrap(x)).detach().numpy())


def test_a_loop_that_was_read_at_one_step_is_not_streamed_without_its_state():
    def unrolled(m, x):
        h = x.new_zeros(x.size(0), 4)
        return m.gru(torch.stack([h := m.cell(x[:, t], h) for t in np.arange(len(x[0]))], 1))[0]

    net = Net(unrolled, gru=gru(), cell=nn.GRUCell(4, 4))
    with pytest.raises(lt.Error, match="only one step, so its state cannot be carried"):
        lt.simulate(net, (torch.ones(2, 1, 4),), streaming=True)
    with pytest.warns(lt.AssumptionWarning, match="no loop over it has a state"):
        lt.simulate(lt.read(net, (torch.ones(2, 1, 4),)), streaming=True)


class OwnState(nn.Module):
    """One convolution has a cache of the model's own. The other, and the GRU, are left to us."""

    def __init__(self):
        super().__init__()
        self.cached, self.padded = nn.Conv1d(4, 4, 3), nn.Conv1d(4, 4, 2)
        self.lstm, self.gru = nn.LSTM(4, 4, 2, batch_first=True), gru()
        self.eval()

    def forward(self, x, cache, h, c):
        extended = torch.cat([cache, x.mT], 2)
        y, (h, c) = self.lstm(self.padded(pad(self.cached(extended), (1, 0))).mT, (h, c))
        return self.gru(y)[0], extended[:, :, -2:], h, c


def own_state_case():
    torch.manual_seed(0)
    return OwnState(), torch.randn(3, 6, 4), (torch.zeros(3, 4, 2), torch.zeros(2, 3, 4), torch.zeros(2, 3, 4))


@pytest.mark.parametrize("state", [["cache", "h", "c"], {"c": -1, "h": 2, 1: 1}])
def test_a_models_own_state_is_carried(state):
    net, x, zeros = own_state_case()
    whole, cache, h, _ = (y.detach().numpy() for y in net(x, *zeros))
    shapes = {"batch": (1, 2, 3), "time": (1, 2, 4)}
    runner = lt.simulate(net, (x, *zeros), shapes=shapes, streaming=True, state=state)
    assert_matches(np.concatenate([runner(chunk) for chunk in x.split([1, 3, 2], 1)], 1), whole)
    assert len(runner.state) == 5
    assert_matches(runner.state[:2], (cache, h.swapaxes(0, 1)))
    assert_matches(runner.pool(9)([8], x[:1, :4]), whole[:1, :4])


class InPlace(nn.Module):
    """Its caches share a tensor that it assigns to, and its GRU has a row of state for each band."""

    def __init__(self):
        super().__init__()
        self.convs, self.gru = nn.ModuleList(nn.Conv2d(4, 4, (3, 1)) for _ in range(2)), gru()
        self.eval()

    def forward(self, x, caches, h):
        x, caches = x.permute(0, 3, 1, 2), caches.clone()
        for n, conv in enumerate(self.convs):
            extended = torch.cat([caches[n], x], 2)
            x, caches[n] = conv(extended), extended[:, :, -2:]
        y, h = self.gru(x.permute(3, 0, 2, 1).flatten(0, 1), h)
        return y.unflatten(0, (x.size(3), x.size(0))).permute(1, 2, 0, 3), caches, h


@pytest.mark.parametrize("streaming", [True, False])
def test_a_pool_carries_caches_that_are_assigned_to_and_a_state_for_each_band(streaming):
    net, x, zeros = InPlace(), torch.randn(3, 4, 5, 4), (torch.zeros(2, 3, 4, 2, 5), torch.zeros(1, 15, 4))
    options = {"shapes": {"batch": (1, 2, 3)}, "streaming": streaming, "state": ["caches", "h"]}
    pool = lt.simulate(net, (x[:, :2], *zeros), **options).pool(3)
    first, second = pool([0, 1, 2], x[:, :2]), np.concatenate([pool([0], x[:1, 2:]), pool([1, 2], x[1:, 2:])])
    assert_matches(np.concatenate([first, second], 1), net(x, *zeros)[0].detach().numpy())
    assert len(pool.state) == 2


def test_without_streaming_only_the_named_state_is_carried():
    net, x, state = own_state_case()
    runner = lt.simulate(net, (x[:, :3], *state), state=["cache", "h", "c"])
    for chunk in x.split(3, 1):
        y, *state = net(chunk, *state)
        assert_matches(runner(chunk), y.detach().numpy())


def test_a_single_step_keeps_its_first_output():
    cell, x = nn.LSTMCell(4, 3), torch.randn(2, 2, 4)
    state = cell(x[1], cell(x[0]))
    runner = lt.simulate(cell, (x[0], state), streaming=True, state=[1, 2])
    assert_matches(as_tuple([runner(step) for step in x][-1]), state[0].detach().numpy())


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (["hidden"], r"names the input 'hidden', but the model's are \['x', 'cache', 'h', 'c'\]"),
        ({"h": 0}, r"the state 'h' is float32 of shape \(2, batch, 4\), but the output"),
        ({"cache": 1, "h": 3, "c": 2}, "starts from a state that depends on later steps"),
        (["h", "h"], "once at most"),
    ],
)
def test_state_that_is_named_wrongly_is_refused(state, message):
    net, x, zeros = own_state_case()
    with pytest.raises(lt.Error, match=message):
        lt.simulate(net, (x, *zeros), streaming=True, state=state)
