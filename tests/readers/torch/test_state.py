"""Tensors that a module keeps between calls become the state of a stream."""

import copy
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest

import lstmtrt_direct as lt
from tests.readers.torch.compare import converted, floats, ops_of, randomized, run_torch, torch
from tests.support import RUNNERS, assert_matches, make_runner

nn = torch.nn


def check_stream(module, source=None, batches=(2, 3), on="reference"):
    model = lt.read(source or module, torch.ones(2, 4, 6))
    runner = make_runner(on, model, shapes={"batch": (min(batches), 2, max(batches)), "time": (2, 4, 5)})
    for batch in batches:
        fresh = copy.deepcopy(module)
        runner.reset()
        for call, time in enumerate((4, 2, 5, 4)):
            x = floats(batch, time, 6) + call - 1
            assert_matches(runner(x.numpy()), run_torch(fresh, (x,)))
    return model


class Policy(nn.Module):
    """As robot policies are exported."""

    def __init__(self):
        super().__init__()
        self.rnn = nn.LSTM(6, 4, 2, batch_first=True)
        self.register_buffer("h", torch.zeros(2, 2, 4), persistent=False)
        self.register_buffer("c", torch.zeros(2, 2, 4), persistent=False)

    def forward(self, x):
        y, (h, c) = self.rnn(x, (self.h, self.c))
        self.h[:] = h
        self.c = c
        return y


@pytest.mark.filterwarnings("ignore:Every call must have 2 on axis 0")
@pytest.mark.parametrize("on", RUNNERS)
@pytest.mark.parametrize("front_end", ["live", "script"])
def test_state_in_buffers(front_end, on):
    module = randomized(Policy())
    model = check_stream(module, converted(front_end, module, None), [2], on)
    assert [port.name for port in model.inputs] == ["x", "h", "c"]
    assert not module.h.any() and not module.c.any()


class Keeps(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step, self.rnn, self.first = step, nn.GRU(6, 4, batch_first=True), nn.Parameter(torch.ones(1, 1, 4))
        self.h, self.box, self.queue, self.calls = None, SimpleNamespace(parts={}), deque(maxlen=2), 0
        self.register_buffer("total", torch.zeros(()))

    def forward(self, x):
        return self.step(self, x)


def starts_from_none(self, x):
    y, self.h = self.rnn(x, self.h)
    self.box.latest = y  # which nothing reads
    return y


def starts_from_a_parameter(self, x):
    y, self.h = self.rnn(x, self.first.expand(1, x.size(0), 4) if self.h is None else self.h)
    return y


def keeps_its_last_frames(self, x):
    x = torch.cat([self.box.parts.get("context", x.new_zeros(len(x), 2, 6)), x], 1)
    self.box.parts["context"] = x[:, -2:]
    return x[:, 2:] - x[:, :-2]


def counts_in_a_tensor(self, x):
    self.total += 1
    return x * self.total


def delays_by_two_calls(self, x):
    self.queue.extend([] if self.queue else [x[:, 0] * 0] * 1 + [x[:, 0] * 0 + 1])
    y = self.queue[0]
    self.queue.append(x[:, 0])
    return y


def resets_on_a_signal(self, x):
    if self.h is not None and x.mean() > 1.5:
        self.h = self.h * 0
    return starts_from_none(self, x)


def folds_bands_into_the_batch(self, x):
    y, self.h = self.rnn(torch.stack([x, -x], 1).flatten(0, 1), self.h)
    return y.unflatten(0, (-1, 2))


def keeps_a_complex_number(self, x):
    z = torch.complex(x[:, 0], x[:, 1])
    self.h = z if self.h is None else self.h * 0.5j + z
    return self.h.abs()


@pytest.mark.parametrize(
    ("step", "states"),
    [
        (starts_from_none, {"h": "(batch, 1, 4)"}),
        (starts_from_a_parameter, {"h": "(batch, 1, 4)", "started": "(batch, 1)"}),
        (keeps_its_last_frames, {"box_parts_context": "(batch, 2, 6)"}),
        (counts_in_a_tensor, None),
        (delays_by_two_calls, None),
        (resets_on_a_signal, None),
        (folds_bands_into_the_batch, {"h": "(batch, 2, 1, 4)"}),
        (keeps_a_complex_number, None),
    ],
)
def test_state_in_attributes(step, states):
    module = randomized(Keeps(step))
    model = check_stream(module, on="simulate")
    assert module.h is None and not module.queue and not module.box.parts
    if states:
        assert {port.name: str(port.shape) for port in model.inputs[1:]} == states
        assert len(ops_of(model, "Recurrent")) <= 1


def test_the_streams_of_a_pool_start_at_different_times():
    module, x = randomized(Keeps(starts_from_a_parameter)), floats(2, 4, 6)
    pool = lt.reference(lt.read(module, x)).pool(2)
    pool([0], x[:1])
    early, late = copy.deepcopy(module), copy.deepcopy(module)
    run_torch(early, (x[:1],))
    assert_matches(pool([0, 1], x), np.concatenate(run_torch(early, (x[:1],)) + run_torch(late, (x[1:],))))


def caches_a_mask(self, x):
    if self.h is None or self.h.size(0) != x.size(1):
        self.h = torch.ones(x.size(1), x.size(1)).tril()
    return self.h @ x


def test_a_cached_mask_is_no_state():
    assert check_stream(Keeps(caches_a_mask)).state_count == 0


def grows(self, x):
    self.h = x if self.h is None else torch.cat([self.h, x], 1)
    return self.h.mean(1)


def resets_by_a_count(self, x):
    self.calls += 1
    self.h = None if self.calls % 100 == 0 else self.h
    return starts_from_none(self, x)


@pytest.mark.parametrize(
    ("step", "message"), [(grows, r"h has shape \(.*\) after one call"), (resets_by_a_count, "calls changes from call")]
)
def test_refused(step, message):
    with pytest.raises(lt.Error, match=f"{message}.*take the state as an argument"):
        lt.read(Keeps(step), floats(2, 4, 6))
