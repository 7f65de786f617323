"""Guards and branches on a tensor's entries."""

import math

import pytest

import lstmtrt_direct as lt
from tests.readers.torch.compare import Function, check, floats, ops_of, randomized, read, torch
from tests.support import RUNNERS

nn = torch.nn
X = floats(3, 7, 6)
CALLS = [(X.abs(),), (-X.abs(),), (floats(2, 9, 6),)]


def asserts(x):
    assert torch.isfinite(x).all() and x.max() < 99, "too large"
    assert (x > -99).all()
    assert all(x[:, 0, 0] < 99) and min(x[:, 0, 0]) > -99 and float(x.max()) < 99
    torch._assert(x.max() < 99, "too large")
    torch._assert_async(x.min() > -99)
    return x * 2


def raises(x):
    if x.min().item() < -99 or not torch.allclose(x, x.clamp(max=99)):
        raise ValueError(f"out of range: {x[x < 0]} up to {float(x.max())}")
    return x * 2


def checks_every_step(x):
    for n in range(34):
        x = x * 1.01
        assert torch.equal(x, x), n
    return x


def distributions(x):
    kinds = torch.distributions
    means = kinds.Bernoulli(x.sigmoid()).mean, kinds.StudentT(x.exp(), x).mean.nan_to_num(7)
    # torch.compile and torch.export turn the checks off by default, for the whole process.
    return kinds.Normal(x, 2.0, validate_args=True).mode, kinds.Categorical(logits=x).probs, means


@pytest.mark.parametrize("function", [asserts, raises, checks_every_step, distributions])
def test_a_guard_is_assumed_to_pass(function):
    with pytest.warns(lt.AssumptionWarning, match=r"test_branches.py:\d+: the code checks a tensor's entries"):
        model = check(Function(function), *CALLS)
    assert any(note.kind == "assumed" for note in model.notes)


class Resets(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(6, 4, batch_first=True)

    def forward(self, x):
        if x.isnan().any():
            raise ValueError("NaN")
        if x.min() < 0:
            x = x.relu() + 1
            if x.max() > 1:
                x = x / x.max()
        return self.rnn(x)[0]


@pytest.mark.filterwarnings("ignore::lstmtrt_direct.AssumptionWarning")
@pytest.mark.parametrize("on", RUNNERS)
@pytest.mark.parametrize("front_end", ["live", "script"])
def test_both_sides_are_translated_and_what_follows_runs_once(front_end, on):
    model = check(randomized(Resets()), *CALLS, front_end=front_end, on=on)
    assert len(ops_of(model, "Recurrent")) == 1


def caught(x):
    try:
        assert x.min() > 0
    except AssertionError:
        x = x.abs()
    return x.sqrt()


def writes_on_one_side(x):
    if x.sum() > 0:
        x.mul_(2)
    return x + 1


@pytest.mark.filterwarnings("error::lstmtrt_direct.AssumptionWarning")
@pytest.mark.parametrize("function", [caught, writes_on_one_side, lambda x: x.log() if x.min() > 0 else x])
def test_branches_that_are_no_guards(function):
    check(Function(function), *CALLS)


@pytest.mark.parametrize("front_end", ["live", "export"])
def test_cond(front_end):
    module = Function(lambda x: torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x,)))
    check(module, *CALLS, front_end=front_end)


def halves_until_small(x):
    while x.abs().max() > 1:
        x = x / 2
    return x


def always_raises(x):
    raise ValueError("positive" if x.sum() > 0 else "negative")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x.sum() > 0 else x[:, :2], "its sides give a float tensor of shape"),
        (lambda x: (x, x) if x.sum() > 0 else x, "its sides return different things"),
        (lambda x: x if x.sum() > 0 else x.lgamma(), "aten::lgamma"),
        (lambda x: x if x.sum() > 0 else x.no_such_method(), "AttributeError"),
        (halves_until_small, "more than 32 paths"),
        (always_raises, "fails on these example inputs: ValueError"),
    ],
)
def test_refused(function, message):
    with pytest.raises(lt.Error, match=rf"(?s){message}.*lt\.accelerate"):
        read(Function(function), CALLS[0])


@pytest.mark.filterwarnings("ignore::lstmtrt_direct.AssumptionWarning")
def test_a_write_along_an_axis_that_is_fixed_later_is_not_taken_for_state():
    def forward(layer, x):
        y = asserts(x)
        y[..., :3].mul_(2)
        return layer(y)

    check(Function(forward, nn.Linear(6, 2)), *CALLS)


@pytest.mark.filterwarnings("ignore::lstmtrt_direct.AssumptionWarning")
def test_zeros_whose_axis_is_fixed_later_are_not_taken_for_state():
    def forward(x):
        zeros = torch.ones_like(asserts(x))
        return (zeros * 2 + x) * math.log(x.numel())

    check(Function(forward), *CALLS[:2])


@pytest.mark.filterwarnings("ignore::lstmtrt_direct.AssumptionWarning")
def test_an_axis_that_is_fixed_after_a_guard_is_not_taken_for_state():
    check(Function(lambda x: asserts(x * torch.arange(x.size(1))[:, None]) / math.log(x.size(1))), *CALLS[:2])
