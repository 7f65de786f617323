"""Ordinary code keeps its axes dynamic, or the read says which line fixed which axis."""

import functools
import math
import warnings

import numpy as np
import pytest

import lstmtrt_direct as lt
from tests.readers.torch.compare import Function, check, floats, randomized, read, torch
from tests.support import assert_matches

nn, F = torch.nn, torch.nn.functional
CALLS = [(floats(3, 7, 6),), (floats(2, 8, 6),), (floats(1, 10, 6),), (floats(4, 13, 6),)]


@functools.lru_cache
def recipe(shape):
    """As einops has it."""
    return shape[0] * shape[1], shape[2]


def padded_if_needed(x):
    if not x.size(1) % 4 == 0:  # noqa: SIM201
        missing = 4 - x.size(1) % 4
        x = F.pad(x, (0, 0, 0, missing))
    return x.unflatten(1, (-1, 4)).sum(2)


def padded_to_a_least_length(x):
    if x.shape[1] < 9:
        x = F.pad(x, (0, 0, 9 - x.shape[1], 0), value=2.0)
    return x


def joined_with_zeros_if_needed(x):
    if x.size(1) % 4 != 0:
        zeros = torch.zeros(x.size(0), 4 - x.size(1) % 4, x.size(2), device=x.device)
        x = torch.cat([x, zeros], dim=1)
    return x


def cut_if_needed(x):
    if x.size(1) > 11:
        x = x[:, :11, ...]
    return x


def cut_to_multiples(x):
    y, rest = x, x.size(1) % 3
    if x.size(1) % 2:
        x = x[:, :-1, :]
    if rest > 0:
        y = y[:, :-rest]
    return x, y


def padded_by_something_else(x):
    if x.shape[1] > 7:
        x = F.pad(x, (0, 0, 1, 0))
    return x


STAY_OPEN = {
    "ceil": lambda x: F.pad(x, (0, 0, 0, 4 * math.ceil(x.size(1) / 4) - x.size(1))),
    "int of a quotient": lambda x: x[:, : int((x.size(1) - 3) / 2 + 1)],
    "int of a product": lambda x: x[:, : int(math.floor(float(x.size(1)) * 0.75))],  # noqa: RUF046
    "round": lambda x: x[:, : round(x.size(1) / 2)],
    "numpy": lambda x: x[:, : int(np.ceil(x.size(1) / 3))],
    "a float in arithmetic": lambda x: x.sum(1) * (2 / x.size(1)) + x.size(0) / 3,
    "a float in a comparison": lambda x: x if 100 / x.size(1) > 2.5 else -x,
    "through a float tensor": lambda x: x[:, : torch.as_tensor(2 * x.size(1) / 3).ceil().long()],
    "the end of a range": lambda x: x[:, : int(torch.arange(2, x.size(1))[-1])],
    "len": lambda x: x.reshape(len(x), -1) / len(x[0]) * len([1, 2]) * isinstance(len(x), int),
    "a tie in max": lambda x: F.pad(x, (0, 0, 0, max(1, 1 + -x.size(1) % 4))),
    "legacy constructors": lambda x: (
        torch.FloatTensor(x.size(0), 2).fill_(3).type(torch.LongTensor),
        torch.Tensor(x.shape).zero_() + isinstance(x, torch.Tensor),
        torch.LongTensor([x.size(1)]),
    ),
    "a memoised function": lambda x: x.reshape(recipe(x.shape)),
    "padding under an if": padded_if_needed,
    "zeros joined under an if": joined_with_zeros_if_needed,
    "a cut under an if": cut_if_needed,
    "cuts to multiples": cut_to_multiples,
    "min and max": lambda x: F.pad(x[:, : min(x.size(1), 9)], (0, 0, 0, max(0, 8 - x.size(1)))),
    "a range as a subscript": lambda x: x[range(len(x)), x[:, :, 0].argmax(1)][:, None] * x.cumsum(1),
    "padding to a least length": padded_to_a_least_length,
}


@pytest.mark.parametrize("name", STAY_OPEN)
def test_axes_stay_open(name):
    before = dict(globals())
    with warnings.catch_warnings():
        warnings.simplefilter("error", lt.AssumptionWarning)
        assert check(Function(STAY_OPEN[name]), *CALLS).open_axes[:2] == ("batch", "time")
    assert globals() == before


@pytest.mark.parametrize("front_end", ["script", "export"])
def test_recorded_quotients_stay_open(front_end):
    class Half(nn.Module):
        def forward(self, x):
            return x[:, : math.ceil(x.size(1) / 2)] / (x.size(1) / 3)

    check(Half(), *CALLS[:2], front_end=front_end)


def test_other_padding_under_an_if_holds_for_the_examples_side():
    for given, other in (CALLS[:2], CALLS[1::-1]):
        runner = lt.reference(check(Function(padded_by_something_else), given))
        with pytest.raises(lt.Error, match="the code branches on a size"):
            runner(*other)


class RemembersTheBatch(nn.Module):
    def __init__(self, batch):
        super().__init__()
        self.batch, self.rnn = batch, nn.GRU(6, 2, batch_first=True)

    def forward(self, x):
        if self.batch != x.size(0):
            self.batch = x.size(0)
        return self.rnn(x, torch.ones(1, self.batch, 2))[0]


@pytest.mark.filterwarnings("error::lstmtrt_direct.AssumptionWarning")
@pytest.mark.parametrize("batch", [3, 4])
def test_a_test_of_one_size_that_changes_nothing_leaves_the_axis_dynamic(batch):
    assert check(randomized(RemembersTheBatch(batch)), *CALLS).example_sizes == {"batch": 3, "time": 7}


def squeezing(after):
    def forward(rnn, layer, x):
        return after(layer(rnn(x)[1].squeeze()), x)

    return randomized(Function(forward, nn.GRU(6, 4, batch_first=True), nn.Linear(4, 3)))


@pytest.mark.parametrize("first", [0, 2])
def test_squeeze_takes_a_batch_of_one(first):
    check(squeezing(lambda y, x: y.softmax(-1).view(len(x), -1)), CALLS[first], *CALLS)


def test_an_output_keeps_the_batch_axis_that_squeeze_would_drop():
    module, (x,) = squeezing(lambda y, x: y), CALLS[2]
    model = check(module, CALLS[0])
    assert_matches(lt.reference(model)(x), module(x)[None].detach().numpy())
    assert any("axes of size 1" in note.text for note in model.notes)


@pytest.mark.parametrize(
    "after", [lambda y, x: y.softmax(0), lambda y, x: y[1], lambda y, x: y if len(x) != 1 else y.clamp(max=50)]
)
def test_a_batch_of_one_that_computes_something_else_is_refused(after):
    with pytest.raises(lt.Error, match="the model needs batch"):
        lt.reference(check(squeezing(after), CALLS[0]))(*CALLS[2])


def test_crops_keep_sizes_short():
    def forward(x):
        lengths = []
        for _ in range(7):
            lengths.append(x.size(1))
            x = F.pad(x, (0, 0, 0, -x.size(1) % 2))[:, ::2]
        for length in reversed(lengths):
            x = F.pad(x.repeat_interleave(2, 1), (0, 0, 1, 1))[:, 1 : 1 + length]
        return x

    assert check(Function(forward), *CALLS).output_ports()[0].shape[1].name == "time"


def test_code_that_tells_a_stand_in_from_the_original_still_reads():
    with pytest.warns(lt.AssumptionWarning, match="7 on axis 1"):
        model = check(Function(lambda x: x.to(int) * int(x.size(1))), CALLS[0], (floats(2, 7, 6),))
    assert "batch" in model.open_axes


def test_a_fixed_axis_is_reported_with_its_line():
    module = Function(lambda rnn, x: rnn(x)[0] / math.log(x.size(1)), nn.GRU(6, 2, batch_first=True))
    with pytest.warns(lt.AssumptionWarning, match=r"7 on axis 1 of 'input_0' \(test_sizes.py:\d+: .*plain number"):
        read(module, CALLS[0])


@pytest.mark.filterwarnings("error::lstmtrt_direct.AssumptionWarning")
def test_fixed_features_are_not_reported():
    read(Function(lambda layer, x: layer(x / math.sqrt(x.size(2))), nn.Linear(6, 2)), CALLS[0])


@pytest.mark.parametrize(
    ("module", "shape", "expected"),
    [
        (nn.Linear(6, 2), (3, 7, 6), "batch, time, 6"),
        (nn.Conv1d(6, 2, 3), (3, 6, 7), "batch, 6, time"),
        (Function(lambda x: F.scaled_dot_product_attention(x, x, x)), (3, 7, 6), "batch, time, 6"),
        (Function(lambda layer, x: layer(x).softmax(0), nn.Linear(6, 2)), (7, 3, 6), "time, batch, 6"),
    ],
)
def test_axes_are_named_without_a_recurrent_layer(module, shape, expected):
    assert f"float32[{expected}]" in str(read(module, (floats(*shape),)))


def test_a_loop_over_the_batch_is_not_taken_for_time():
    def forward(rnn, x):
        y, rows = rnn(x)[0], []
        for row in range(len(y)):
            rows.append(y[row] / y[row].abs().max())
        return torch.stack(rows)

    model = check(randomized(Function(forward, nn.GRU(6, 2, batch_first=True))), *CALLS[:2])
    assert model.open_axes == ("batch", "time")


def test_an_axis_still_answers_to_its_position():
    runner = lt.simulate(nn.Linear(6, 2), CALLS[0], shapes={"input_1": (1, 7, 9)})
    assert runner(floats(3, 9, 6)).shape == (3, 9, 2)


def test_a_long_size_is_printed_short():
    def forward(x):
        return torch.cat([x[:, ::step] for step in (2, 3, 5, 7)], 1)

    assert str(read(Function(forward), CALLS[0])).endswith("float32[batch, f(time), input_0_2])>")


def mask_of(longest, lengths):
    return (torch.arange(longest)[None] < lengths[:, None])[..., None]


def masked_row_by_row(y, lengths):
    mask = torch.zeros(y.shape, dtype=torch.bool)
    for row, length in enumerate(lengths):
        length = length.item()
        if mask[row].size(0) - length > 0:
            mask[row].narrow(0, length, mask[row].size(0) - length).fill_(1)
        mask[row, : length - 2, 0] = 1
    return y.masked_fill(mask, 0)


def by_python_lengths(y, lengths):
    mask, numbers = torch.zeros(y.shape), lengths.tolist()
    for row in range(len(numbers)):
        mask[row, : int(lengths[row])] = numbers[row]
    return torch.stack([y[row, length - 1] for row, length in enumerate(numbers)]) * mask.sum(1)


LONGEST = {
    "lengths as Python numbers": by_python_lengths,
    "item": lambda y, n: (y[:, : n.max().item()] * mask_of(n.max().item(), n)).mean(1),
    "int": lambda y, n: y[:, : int(n.max())][:, -1],
    "Python's max": lambda y, n: y.narrow(1, 0, max(n)).amax(1) + y[:, : max(n.tolist())].mean(1),
    "a new tensor": lambda y, n: y[:, 0] * (torch.ones(len(n), n.max(), 1) * mask_of(n.max(), n)).mean(1),
    "a slice of one row": lambda y, n: y[:, 0] + y[0, : n[0]].mean(0) + y[1, n[1] - 2 :][-1] + y[1, -n[1] :].sum(0),
    "an empty slice": lambda y, n: y[:, : n[0] - 2].sum(1),
    "masks that are filled row by row": masked_row_by_row,
    "the first length": lambda y, n: (y[:, : n[0]] * mask_of(n[0], n)).sum(1),
    "arange with out": lambda y, n: y[:, 0] * torch.arange(0, n.max().item(), out=torch.LongTensor(1)).sum(),
    "a shift that cancels": lambda y, n: (y * mask_of(int((n + (y.size(1) - n.max())).max()), n)).mean(1),
}


@pytest.mark.filterwarnings("ignore:The code takes a size from the largest")
@pytest.mark.parametrize("name", LONGEST)
def test_the_longest_length_as_a_size(name):
    module = Function(lambda rnn, x, n: LONGEST[name](rnn(x)[0], n), nn.GRU(6, 2, batch_first=True))
    calls = (floats(3, 7, 6), torch.tensor([2, 7, 5])), (floats(2, 9, 6), torch.tensor([3, 6]))
    assert check(randomized(module), *calls, on="simulate").open_axes == ("batch", "time")


def test_lengths_do_not_take_a_fixed_size_for_the_batch():
    def forward(x, lengths):
        total = 0
        for step in x.unflatten(2, (3, 2)).permute(1, 2, 0, 3):
            total = total * 0.5 + step
        return total, (x[:, : lengths.max()] * mask_of(lengths.max(), lengths)).sum(1)

    calls = (floats(3, 7, 6), torch.tensor([2, 7, 5])), (floats(2, 9, 6), torch.tensor([3, 6]))
    check(Function(forward), *calls)


class ScriptedSteps(nn.Module):
    def forward(self, x, lengths):
        total = x[:, : min(x.size(1), 8)].sum(1)
        for t in range(int(lengths.max())):
            total = total * 0.5 + x[:, t]
        for t in range(1, int(lengths.max()) + 1):
            total = total + x[:, t - 1]
        return total


def test_a_scripted_loop_up_to_the_longest_length():
    calls = (floats(3, 7, 6), torch.tensor([2, 7, 5])), (floats(2, 9, 6), torch.tensor([3, 6]))
    check(ScriptedSteps(), *calls, front_end="script")
