"""Modules composed at random from idioms that have misled the reader. Each is right at other sizes, or refused."""

import collections
import contextlib
import copy
import functools
import random

import pytest

import lstmtrt_direct as lt
from tests.readers.torch.compare import floats, randomized, run_torch, torch
from tests.support import as_tuple, assert_matches

nn, rnn = torch.nn, torch.nn.utils.rnn
WIDTH = 6


def packed(self, y, lengths):
    sequence = rnn.pack_padded_sequence(y, lengths, batch_first=True, enforce_sorted=False)
    return rnn.pad_packed_sequence(self.rnn(sequence)[0], batch_first=True)[0]


def masked_attention(self, y, lengths):
    return self.attention(y, y, y, key_padding_mask=torch.arange(y.size(1)) >= lengths[:, None])[0]


def same_shapes(self, y, lengths):
    assert y.tanh().shape == y.shape, f"got {y.shape}"
    return y + y[:, -1:]


def written_through(view):
    def idiom(self, y, lengths):
        y = y.clone()
        view(y).mul_(2)
        return y

    return idiom


def tied(self, y, lengths):
    self.first.weight.data.clamp_(-0.2, 0.2)
    return self.second(y)


def viewed(self, y, lengths):
    try:
        return y.transpose(0, 1).view(-1, WIDTH).view_as(y)
    except RuntimeError:
        return -y


@functools.lru_cache
def ramp(width):
    return torch.linspace(1, 2, width)


def logged(self, y, lengths):
    self.calls += 1
    self.recent.append(y)
    return y


def smoothed(self, y, lengths):
    self.history.append(y.mean((0, 1)))
    return y if len(self.history) < 3 else y + self.history[0]


def warmed_up(self, y, lengths):
    self.steps += 1
    return y * (2 if self.steps > 4 else 1)


def accumulated(self, y, lengths):
    self.total += y[0, 0]
    return y + self.total


def guarded(self, y, lengths):
    if (lengths < 1).any():
        raise ValueError("an empty row")
    return y


def branched(self, y, lengths):
    return y.tanh() if y.max() > 2 else y * 2


def looped(self, y, lengths):
    h, outputs = y[:, 0], []
    for t in range(y.size(1)):
        h = torch.where((t < lengths)[:, None], torch.tanh(self.first(h) + y[:, t]), h)
        outputs.append(h)
    return torch.stack(outputs, 1)


def delayed(self, y, lengths):
    self.line = [y.mean((0, 1)), *self.line[:-1]]
    return y if self.line[-1] is None else y + self.line[-1]


def ticked(self, y, lengths):
    self.ticks += 1
    return y * 2 if self.ticks > 4 else y


def cached(self, y, lengths):
    if self.table is None or len(self.table) < y.size(1):
        self.table = torch.arange(y.size(1))[:, None] / 9
    return y + self.table[: y.size(1)]


# These must be read, in any order.
PLAIN = [
    packed,
    packed,
    masked_attention,
    lambda self, y, lengths: self.attention(y, y, y)[0],
    lambda self, y, lengths: y.softmax(1) * y.mean(1, keepdim=True),
    same_shapes,
    written_through(lambda y: y[..., :3]),
    written_through(lambda y: torch.einsum("bth->hbt", y)[0]),
    written_through(lambda y: y.new(y)),
    tied,
    lambda self, y, lengths: y if isinstance(y, torch.Tensor) and isinstance(y.size(1), int) else -y,
    lambda self, y, lengths: y if y != None else -y,  # noqa: E711
    lambda self, y, lengths: y * ramp(WIDTH),
    lambda self, y, lengths: y * self.scale,
    logged,
    guarded,
    branched,
]
TRICKY = [
    lambda self, y, lengths: y if type(y) is torch.Tensor else -y,
    lambda self, y, lengths: y if type(y.size(0)) is int else -y,
    lambda self, y, lengths: y if isinstance(y.max().item(), float) else -y,
    lambda self, y, lengths: y * {"2": 2, "4": 3}.get(str(y.size(0)), 1),
    written_through(lambda y: y.reshape(-1)),
    viewed,
    smoothed,
    warmed_up,
    accumulated,
    looped,
    delayed,
    ticked,
    cached,
]


class Composed(nn.Module):
    def __init__(self, idioms):
        super().__init__()
        self.idioms, self.scale, self.calls, self.steps = idioms, 1, 0, 0
        self.rnn, self.attention = nn.GRU(WIDTH, WIDTH), nn.MultiheadAttention(WIDTH, 2, batch_first=True)
        self.first, self.second = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.recent, self.history = collections.deque(maxlen=2), collections.deque(maxlen=3)
        self.register_buffer("total", torch.zeros(WIDTH))
        self.register_buffer("ticks", torch.tensor(0))
        self.line, self.table = [None] * 4, None

    def train(self, mode=True):
        self.scale = 1 if mode else 0.5
        return super().train(mode)

    def forward(self, y, lengths):
        for idiom in self.idioms:
            y = idiom(self, y, lengths)
        return y.mean(1), y[:, -1]


def composed(idioms):
    module = randomized(Composed(idioms)).train()
    module.second.weight.data = module.first.weight.data
    return module


def state_of(module):
    weights = {name: each.tolist() for name, each in module.state_dict().items()}
    attributes = [{name: id(item) for name, item in vars(each).items()} for each in module.modules()]
    return weights, attributes, copy.copy(module.recent), copy.copy(module.history)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(2 * len(TRICKY)))
def test_right_at_other_sizes_or_refused(seed):
    rng = random.Random(seed)
    idioms = rng.sample(PLAIN, 4) + ([TRICKY[seed // 2 % len(TRICKY)]] if seed % 2 else [])
    rng.shuffle(idioms)
    module, model = composed(idioms), None
    before = state_of(module)
    with contextlib.suppress(*[lt.Error] * (seed % 2)):
        model = lt.read(module, (floats(2, 7, WIDTH), torch.tensor([7, 3])))
    assert state_of(module) == before
    example = floats(2, 5, WIDTH), torch.tensor([4, 2])
    assert_matches(run_torch(module.eval(), example), run_torch(composed(idioms).eval(), example))

    for lengths, steps in [([3, 9, 1, 6], 12), ([2, 4], 11), ([1], 1)] if model else ():
        shape = [
            size if isinstance(size, int) else new for size, new in zip(model.inputs[0].shape, (len(lengths), steps))
        ]
        runner, source = lt.reference(model), composed(idioms).eval()
        for call in range(6):
            inputs = floats(*shape, WIDTH) + call / 4, torch.tensor((lengths * 2)[: shape[0]]).clamp(max=shape[1])
            assert_matches(as_tuple(runner(*inputs)), run_torch(source, inputs))
