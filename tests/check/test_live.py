"""`read` compares a live model with its translation, and leaves nothing behind."""

import collections
import functools
import itertools
import queue
import random
import sys
import threading
import types
import weakref

import numpy as np
import pytest

import lstmtrt_direct as lt
from tests.readers.torch.compare import Function, check, floats, randomized, run_torch, torch
from tests.support import assert_matches

pytestmark = pytest.mark.filterwarnings("ignore")

nn = torch.nn
X = floats(2, 7, 4)
DIFFERS = "the translation differs from the model itself"


class Net(nn.Module):
    """A GRU, and then `head(self, y)`."""

    def __init__(self, head, **attributes):
        super().__init__()
        self.rnn, self.head = nn.GRU(4, 6, batch_first=True), head
        for name, item in attributes.items():
            setattr(self, name, item)

    def forward(self, x, *rest):
        return self.head(self, self.rnn(x)[0], *rest)


def viewed(self, y):
    try:
        return y.view(-1, 42).sum(1)
    except RuntimeError:
        return y.reshape(-1, 42).mean(1)


@pytest.mark.parametrize(
    "head",
    [
        lambda self, y: y if type(y) is torch.Tensor else -y,
        lambda self, y: y * (2 if type(y.size(1)) is int else 1),
        lambda self, y: y * (2 if isinstance(y.max().item(), float) else 1),
        viewed,
    ],
)
def test_code_that_tells_a_stand_in_from_the_real_thing_is_refused(head):
    with pytest.raises(lt.Error, match=f"{DIFFERS}, first in Net.forward"):
        lt.read(Net(head), X)
    assert lt.read(Net(head), X, check=False).outputs


@pytest.mark.parametrize(("flag", "tested"), [(True, True), (True, False), (False, True)])
def test_a_flag_that_is_tested_by_identity_needs_to_be_a_constant(flag, tested):
    class Flagged(nn.GRU):
        def forward(self, x, probabilities):
            y = super().forward(x)[0]
            return y.softmax(2) if probabilities is tested else y

    module = Flagged(4, 6)
    with pytest.raises(lt.Error, match=f"{DIFFERS}.*constants="):
        lt.read(module, (X, flag))
    runner = lt.reference(lt.read(module, X, constants={"probabilities": flag}))
    assert_matches(runner(X.numpy()), run_torch(module, (X, flag)))


def test_the_first_layer_that_differs_is_named():
    odd = Function(lambda y: y if type(y) is torch.Tensor else -y)
    module = nn.Sequential(nn.Linear(4, 4), nn.Sequential(nn.Tanh(), odd), nn.GRU(4, 3))
    with pytest.raises(lt.Error, match=r"first in 1\.1 \(Function\)"):
        lt.read(module, X)


def smoothed(self, y):
    self.last.append(y[:, -1])
    return y[:, -1] if len(self.last) < self.delay else sum(self.last) / len(self.last)


def warming_up(self, y):
    self.calls += 1
    return y * (self.calls >= self.delay)


@pytest.mark.parametrize(
    ("head", "delay", "when"),
    [
        (smoothed, 3, "from call 3 on"),
        (smoothed, 20, "from call 20 on"),
        (warming_up, 3, "from call 3 on"),
        (warming_up, 5000, "once its counters have grown"),
    ],
)
def test_state_that_matters_late_is_refused(head, delay, when):
    module = Net(head, last=collections.deque(maxlen=30), calls=0, delay=delay)
    with pytest.raises(lt.Error, match=f"{when}.*keeps state"):
        lt.read(module, X)
    assert (len(module.last), module.calls) == (0, 0)


def delayed(self, y):
    self.line = [y, *self.line[:-1]]
    return y if self.line[-1] is None else self.line[-1]


def counted_in_numpy(self, y):
    self.count += 1
    return y * (2 if self.count[0] > 9 else 1)


def counted_down(self, y):
    self.left -= 1
    return y * (2 if self.left < 0 else 1)


def counted_by_iterator(self, y):
    self.ticks = self.ticks or itertools.count()
    return y * (2 if next(self.ticks) > 9 else 1)


@pytest.mark.parametrize(
    ("head", "attributes"),
    [
        *((delayed, {"line": [None] * length}) for length in (3, 4, 5, 12)),
        (counted_in_numpy, {"count": np.zeros(1)}),
        (counted_down, {"left": 5000}),
        (counted_by_iterator, {"ticks": None}),
        (lambda self, y: y if random.random() < 0.8 else -y, {}),
    ],
)
def test_what_the_first_calls_hide_is_refused(head, attributes):
    random.seed(16)  # whose first fifteen draws are under 0.8
    with pytest.raises(lt.Error, match="keeps state or is random"):
        lt.read(Net(head, **attributes), X)


def test_a_count_in_a_buffer_is_state_though_it_matters_late():
    def head(self, y):
        self.calls += 1
        return y * 2 if self.calls > 3 else y

    module = Net(head)
    module.register_buffer("calls", torch.tensor(0.0))
    runner = lt.reference(lt.read(module, X))
    for _ in range(5):
        assert_matches(runner(X.numpy()), run_torch(module, (X,)))


@pytest.mark.parametrize("table", [torch.arange, lambda steps: torch.linspace(0, 1, steps)], ids=["sound", "stale"])
def test_a_cached_table_must_hold_for_later_sizes(table):
    def head(self, y):
        if self.table is None or len(self.table) < y.size(1):
            self.table = table(y.size(1))[:, None]
        return y + self.table[: y.size(1)]

    if table is torch.arange:
        check(Net(head, table=None), (X,), (floats(3, 9, 4),), (floats(1, 2, 4),))
    else:
        with pytest.raises(lt.Error, match=r"after a call of other sizes.*same sizes"):
            lt.read(Net(head, table=None), X)


def test_a_stream_that_starts_again_at_another_length_is_refused():
    def head(self, y):
        self.total = y[:, 0] + (self.total if self.steps == y.size(1) else 0)
        self.steps = y.size(1)
        return self.total

    with pytest.raises(lt.Error, match="after a call of other sizes"):
        lt.read(Net(head, total=None, steps=None), X)


def test_a_small_model_is_tried_at_the_examples_length():
    module = Net(lambda self, y: (y[:, -30:] if type(y) is torch.Tensor else y).mean(1))
    with pytest.raises(lt.Error, match=r"on inputs x \(3, 40, 4\)"):
        lt.read(module, floats(2, 40, 4))


def test_small_outputs_hide_no_difference():
    words = nn.Linear(6, 100_000)
    with pytest.raises(lt.Error, match=DIFFERS):
        lt.read(Net(lambda self, y: (self.words(y[:, 0]) / 9 * (type(y) is torch.Tensor)).softmax(1), words=words), X)


def test_nan_of_our_own_is_not_blamed_on_the_inputs():
    def head(self, y, lengths):
        return y if type(y) is torch.Tensor else y * (lengths.max() - y.size(1) + 1).sqrt()

    with pytest.raises(lt.Error, match=f"{DIFFERS}.*NaN"):
        lt.read(Net(head), (X, torch.tensor([7, 3])))


def test_a_counter_that_changes_nothing_is_no_obstacle():
    check(Net(warming_up, calls=0, delay=0), (X,))


class Probabilities(nn.Module):
    """As LoRA does, it merges its weights for evaluation."""

    def __init__(self):
        super().__init__()
        self.weight, self.merged = nn.Parameter(torch.eye(6)), False

    def train(self, mode=True):
        if self.merged == mode:
            self.weight.data += -1 if mode else 1
            self.merged = not mode
        return super().train(mode)

    def forward(self, y):
        return (y @ self.weight).softmax(-1) if self.merged else y


def test_an_overridden_train_runs_and_is_undone():
    module = Net(lambda self, y: self.out(y), out=Probabilities())
    runner = lt.reference(lt.read(module, X))
    assert module.training and not module.out.merged and torch.equal(module.out.weight, torch.eye(6))
    assert_matches(runner(X.numpy()), run_torch(module.eval(), (X,)))


def through_einsum(self, y):
    torch.einsum("bth->tbh", y)[0] += 1
    return y


def through_new(self, y):
    y.new(y).add_(1)
    return y


@pytest.mark.parametrize("head", [through_einsum, through_new])
def test_a_write_reaches_what_shares_its_memory(head):
    check(Net(head), (X,), (floats(3, 5, 4),))


def clamping(self, y):
    self.a.weight.data.clamp_(-0.1, 0.1)
    return self.b(self.a(y))


@pytest.mark.parametrize("transposed", [False, True])
def test_a_write_to_tied_weights_is_never_lost(transposed):
    module = Net(clamping, a=nn.Linear(6, 6), b=nn.Linear(6, 6))
    module.b.weight.data = module.a.weight.data.T if transposed else module.a.weight.data
    before = module.a.weight.clone()
    if transposed:
        with pytest.raises(lt.Error, match=r"first in b \(Linear\)"):
            lt.read(module, X)
    else:
        runner = lt.reference(lt.read(module, X))
    assert torch.equal(module.a.weight, before)
    if not transposed:
        assert_matches(runner(X.numpy()), run_torch(module, (X,)))


@pytest.mark.parametrize(
    "scale",
    [
        lambda n: {"7": 2, "16": 3}[str(n)],
        lambda n: {"16": 3}.get(f"{n}", 1),
        lambda n: {"of_7": 2}.get(f"of_{n}", 1),
        lambda n: {"(7,)": 2}.get(str((n,)), 1),
        lambda n: len(f"{n:d}") + int(repr(n)),
    ],
)
def test_a_size_as_a_key_fixes_its_axis(scale):
    model = check(Net(lambda self, y: y * scale(y.size(1))), (X,), (floats(3, 7, 4),))
    assert model.inputs[0].shape[1] == 7


def test_a_size_in_a_message_leaves_its_axis_open():
    def head(self, y):
        message = f"got {y.shape}, of {y.size(1):3d} steps and " + str(y.size(0))
        assert y.dim() == 3, message
        return y

    check(Net(head), (X,), (floats(3, 9, 4),))


@pytest.mark.parametrize("other", [None, "zeros", ()])
def test_a_tensor_never_equals_none(other):
    check(Net(lambda self, y: y * (2 if y == other else 3) + (y != other)), (X,))


def test_nan_may_be_discarded_from_a_constant():
    def sinc(size):
        t = torch.arange(size) - 2.0
        return torch.where(t == 0, torch.tensor(1.0), t.sin() / t)

    def head(self, y):
        return nn.functional.conv1d(y.mT * sinc(y.size(1)), sinc(6).view(1, 6, 1))

    check(Net(head), (X,), on="simulate")
    with pytest.raises(lt.Error, match=r"test_live\.py:\d+: a constant of shape .* holds NaN"):
        lt.read(Net(lambda self, y: y * (torch.zeros(6) / torch.zeros(6))), X)


HISTORY, BY_SHAPE, LAST = [], {}, None


class Slotted:
    __slots__ = ("item",)


@functools.lru_cache
def window(size):
    return torch.hann_window(size)


@functools.lru_cache
def halves(shape):
    return [shape[0], 2 * shape[1], shape[2] // 2]


@pytest.mark.parametrize("fails", [False, True])
def test_nothing_of_the_reader_outlives_a_read(fails):
    enclosed = []

    class Hoarder(Net):
        shared = []  # noqa: RUF012

    def head(self, y):
        global LAST
        for place in (HISTORY, enclosed, self.shared, self.recent, self.helper.nested["list"]):
            place.append(y)
        LAST = self.slotted.item = self.helper.item = self.rnn.weight_hh_l0.note = BY_SHAPE[y.size(2)] = y.size(0), y
        self.ring[0] += 1
        return (y * window(6)).reshape(halves(y.shape)) * (float(y.sum()) if fails else 1)

    helper = types.SimpleNamespace(nested={"list": []})
    module = Hoarder(head, recent=collections.deque(maxlen=3), helper=helper, slotted=Slotted(), ring=np.zeros(2))
    random_state = torch.get_rng_state()
    try:
        lt.read(module, X)
    except lt.Error:
        assert fails
    assert not any([HISTORY, BY_SHAPE, LAST, enclosed, Hoarder.shared, module.recent, module.ring.any()])
    assert vars(helper) == {"nested": {"list": []}} and not hasattr(module.slotted, "item")
    assert not vars(module.rnn.weight_hh_l0) and torch.equal(torch.get_rng_state(), random_state)
    assert module(X).shape == (2, 14, 3)
    HISTORY.clear(), BY_SHAPE.clear(), window.cache_clear(), halves.cache_clear()
    sys.modules[__name__].LAST = None


def test_nor_does_it_stay_in_a_rarer_place():
    listed, fifo, local, objects = [], queue.Queue(), threading.local(), np.empty(1, object)
    wrapped, by_module, append = collections.UserList(), weakref.WeakKeyDictionary(), listed.append

    def head(self, y, *, default={}):  # noqa: B006
        global NOT_YET_DEFINED
        NOT_YET_DEFINED = head.last = default["y"] = local.y = by_module[self] = objects[0] = [y]
        append(y), fifo.put(y), wrapped.append(y)
        return y

    lt.read(Net(head), X)
    assert not any([listed, fifo.qsize(), vars(local), objects[0], wrapped, by_module, vars(head)])
    assert head.__kwdefaults__ == {"default": {}} and "NOT_YET_DEFINED" not in globals()


def test_a_hook_that_holds_the_module_sees_the_run():
    module = Net(lambda self, y: y + self.features)
    module.rnn.register_forward_hook(lambda _, inputs, outputs: setattr(module, "features", outputs[0] * 2))
    check(module, (X,))


def only_the_example(self, y, ids):
    if type(ids) is torch.Tensor and ids.tolist() != [5, 9]:
        raise ValueError("unknown ids")
    return y * (2 if type(y) is torch.Tensor else 1) + ids[:, None, None]


def test_the_examples_are_used_where_drawn_values_are_rejected():
    with pytest.raises(lt.Error, match=DIFFERS):
        lt.read(Net(only_the_example), (X, torch.tensor([5, 9])))
    with pytest.warns(lt.AssumptionWarning, match="not compared with the model itself.*unknown ids"):
        model = lt.read(Net(only_the_example), (X, torch.tensor([1, 1])))
    assert "not compared" in model.notes[-1].text


def under_autocast(self, y):
    with torch.autocast("cpu", torch.bfloat16):
        return self.out(y).float()


def chaotic():
    module = nn.LSTM(4, 64, batch_first=True)
    for weight in module.parameters():
        nn.init.normal_(weight, std=1.5, generator=torch.Generator().manual_seed(weight.numel()))
    return Function(lambda layer, x: layer(x.view(-1, 150, 4))[0][:, -1], module)


@pytest.mark.parametrize(
    ("make", "x"),
    [
        (lambda: Function(lambda layer, x: layer(x.log())[0], nn.GRU(4, 6)), X),
        (lambda: Net(lambda self, y: y.half().float() * 3), X),
        (lambda: Net(under_autocast, out=nn.Linear(6, 3)), X),
        (lambda: Net(lambda self, y: (y - 1e9 * (torch.arange(6) == 0)).softmax(1).mT), X),
        (lambda: Function(lambda layer, x: layer(x.double())[0], nn.GRU(4, 6).double()), X),
        (lambda: nn.Sequential(nn.Conv1d(1, 4, 400, 160), nn.MaxPool1d(4), nn.Flatten()), floats(1, 1, 4000)),
        (chaotic, floats(2, 150, 4)),
        (lambda: Net(lambda self, y: (100 * y - (100 * y).mean(1, keepdim=True)).mean(1)), X),
        (lambda: Net(lambda self, y: (y - 15).sigmoid()), X),
        (lambda: Net(lambda self, y: (y.relu().topk(5)[1], y.repeat(1, 9, 1).relu().argsort(1, descending=True))), X),
        (lambda: torch.jit.trace(Net(lambda self, y: y.relu().topk(5)[1]), X), X),
        (lambda: Net(lambda self, y: (y * 3000).softmax(-1).argmax(1)), X),
    ],
    ids=[
        "positive inputs",
        "half",
        "autocast",
        "absorbed",
        "double",
        "long window",
        "chaotic",
        "zero",
        "tiny",
        "ties",
        "traced ties",
        "underflow",
    ],
)
def test_no_false_alarm(make, x):
    assert not [note for note in lt.read(make(), x).notes if "not compared" in note.text]


def test_a_factory_and_a_script_are_checked_too(tmp_path, monkeypatch):
    from lstmtrt_direct.readers.torch import cells

    (tmp_path / "model.py").write_text("import torch\n\ndef make():\n    return torch.nn.GRU(4, 3)\n")
    torch.jit.trace(randomized(nn.GRU(4, 3)), X).save(tmp_path / "model.pt")
    make = cells.Cell
    monkeypatch.setattr(cells, "Cell", lambda **fields: make(**{**fields, "bias": fields["bias"] + 0.01}))
    for source in (f"{tmp_path}/model.py:make", tmp_path / "model.pt"):
        with pytest.raises(lt.Error, match=f"{DIFFERS}, first in"):
            lt.read(source, X)


def counting_layer(keras, count, scale):
    class Counting(keras.layers.Layer):
        def call(self, x):
            count(self)
            return x * scale(self)

    return Counting()


def test_a_keras_layer_that_counts_its_calls_is_refused():
    keras = pytest.importorskip("keras")
    layer = counting_layer(
        keras, lambda self: setattr(self, "calls", self.calls + 1), lambda self: 1 + self.calls // 20
    )
    layer.calls = 0
    model = keras.Sequential([keras.Input((3,)), layer])
    layer.calls = 0
    with pytest.raises(lt.Error, match="from call 20 on"):
        lt.read(model)
    assert layer.calls == 0


def test_the_check_leaves_every_keras_variable_as_it_was():
    keras, tf = pytest.importorskip("keras"), pytest.importorskip("tensorflow")
    layer = counting_layer(keras, lambda self: [each.assign_add(1.0) for each in (self.a, self.b)], lambda self: 2)
    layer.a, layer.b = layer.add_weight(shape=(), initializer="zeros"), tf.Variable(0.0)
    lt.read(keras.Sequential([keras.Input((3,)), layer]))
    assert (layer.a.numpy(), layer.b.numpy()) == (0, 0)


@pytest.mark.parametrize("package", ["keras", "tf_keras"])
def test_a_keras_layer_that_differs_is_named(package):
    keras = pytest.importorskip(package)
    layers = [keras.Input((3, 4)), keras.layers.Dense(2), keras.layers.Lambda(lambda x: x * 2, name="odd")]
    model = keras.Sequential([*layers, keras.layers.Dense(1)])
    with pytest.raises(lt.Error, match=r"first in odd \(Lambda\)"):
        lt.read(model, layers={"odd": lambda layer, x: x * 3})
