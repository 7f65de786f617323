"""Packed sequences, whose padded output is as long as the longest length in PyTorch and as the input here."""

import math

import numpy as np
import pytest

import lstmtrt_direct as lt
from tests.readers.torch.compare import Function, check, floats, ops_of, randomized, read, tokens, torch
from tests.support import RUNNERS

nn, F = torch.nn, torch.nn.functional
pack, unpack = nn.utils.rnn.pack_padded_sequence, nn.utils.rnn.pad_packed_sequence

# The longest length is the whole axis only in the second call.
CALLS = [
    (floats(3, 9, 5), torch.tensor([4, 6, 1])),
    (floats(2, 7, 5), torch.tensor([7, 7])),
    (floats(4, 12, 5), torch.tensor([3, 3, 5, 2])),
]


def encode(layer, x, lengths, **options):
    y, _ = layer(pack(x, lengths, batch_first=True, enforce_sorted=False))
    return unpack(y, batch_first=True, **options)[0]


def after_gru(function):
    def forward(layer, conv, x, lengths):
        return function(encode(layer, x, lengths), lengths, conv)

    return randomized(Function(forward, nn.GRU(5, 3, bidirectional=True), nn.Conv1d(6, 2, 3, padding=1)))


def attend(y, lengths, longest):
    scores = y.sum(2).masked_fill(torch.arange(longest) >= lengths[:, None], -math.inf)
    return scores.softmax(1).unsqueeze(1).bmm(y + 1)


LOOKS_ALONG_TIME = {
    "last step": lambda y, lengths, conv: (y[:, -1], y[:, y.size(1) - 2], y[:, -2:].sum(1), y[:, 0]),
    "each row's last step": lambda y, lengths, conv: (
        y[torch.arange(y.size(0)), lengths - 1],
        y.gather(1, (lengths - 1).view(-1, 1, 1).expand(-1, 1, y.size(2))),
    ),
    "pooling": lambda y, lengths, conv: (
        (y + 1).mean(1),
        (y - 2).max(1)[0],
        (y + 2).sum(1),
        (y - 2).argmax(1),
        y.std(1),
    ),
    "pooling layers": lambda y, lengths, conv: (
        F.max_pool1d(y.mT - 2, y.size(1)),
        F.adaptive_avg_pool1d(y.mT + 1, 1),
        F.max_pool1d(y.mT - 2, 3, 2, 1).mean(2),
    ),
    "attention": lambda y, lengths, conv: (y.sum(2).softmax(1)[..., None] * (y + 1)).sum(1),
    "after a comparison of shapes": lambda y, lengths, conv: y[:, -1] * (y.tanh().shape == y.shape),
    "multi-head attention": lambda y, lengths, conv: F.multi_head_attention_forward(
        *[y.transpose(0, 1)] * 3, 6, 2, torch.eye(6).repeat(3, 1), None, None, None, False, 0, torch.eye(6), None
    )[0].mean(0),
    "attention masked by its size": lambda y, lengths, conv: attend(y, lengths, y.size(1)),
    "attention masked by the lengths": lambda y, lengths, conv: attend(y, lengths, lengths.max()),
    "attention masked by an item": lambda y, lengths, conv: attend(y, lengths, lengths.max().item()),
    "self-attention": lambda y, lengths, conv: F.scaled_dot_product_attention(y, y, y + 1).mean(1),
    "its size": lambda y, lengths, conv: y[:, 0] * y.size(1),
    "convolution": lambda y, lengths, conv: conv(y.mT + 1).mean(2),
    "flip": lambda y, lengths, conv: y.flip(1)[:, 1],
    "join": lambda y, lengths, conv: torch.cat([y + 1, y[:, :1], y + 2], 1).cumsum(1).mean(1),
    "norm": lambda y, lengths, conv: F.layer_norm(y, y.shape[1:])[:, 0],
    "flat rows": lambda y, lengths, conv: (y + 1).reshape(-1, 6).softmax(0).view(y.size(0), y.size(1), 6).mean(1),
    "reflection": lambda y, lengths, conv: F.pad(y.mT + 1, (1, 1), "reflect").mean(2),
    "padded mean pool": lambda y, lengths, conv: F.avg_pool1d(y.mT + 1, 3, 1, 1, count_include_pad=False).mean(2),
    "smallest entries": lambda y, lengths, conv: (y + 9).topk(2, 1, largest=False)[0],
    "padded again": lambda y, lengths, conv: F.pad(y + 1, (0, 0, 1, 20 - y.size(1))),
}


@pytest.mark.parametrize("on", RUNNERS)
@pytest.mark.parametrize("name", LOOKS_ALONG_TIME)
def test_looking_along_time_is_exact(name, on):
    check(after_gru(LOOKS_ALONG_TIME[name]), *CALLS, on=on)


@pytest.mark.parametrize("name", ["last step", "pooling", "attention masked by its size", "flat rows"])
def test_looking_along_time_in_a_trace(name):
    check(after_gru(LOOKS_ALONG_TIME[name]), *CALLS, front_end="trace")


def test_a_plain_layer_after_a_packed_one_stops_at_the_longest_length():
    def forward(first, second, x, lengths):
        return second(encode(first, x, lengths) + 1)[1]

    module = Function(forward, nn.GRU(5, 3), nn.LSTM(3, 4, bidirectional=True, batch_first=True))
    check(randomized(module), *CALLS)


def test_per_step_outputs_are_padded_at_the_end():
    model = check(after_gru(lambda y, lengths, conv: (y.log_softmax(2), y.reshape(-1, 6) + 1)), *CALLS, padded=True)
    assert any("padded at the end" in note.text for note in model.notes)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.tags = nn.Embedding(11, 5, padding_idx=0), nn.Linear(8, 3)
        self.lstm = nn.LSTM(5, 4, 2, bidirectional=True, batch_first=True)

    def forward(self, ids, lengths, h):
        packed = nn.utils.rnn.pack_padded_sequence(self.embed(ids), lengths.cpu(), True, enforce_sorted=False)
        packed, (h_n, c_n) = self.lstm(packed, (h, -h))
        y, again = nn.utils.rnn.pad_packed_sequence(packed, True, padding_value=-1.0, total_length=ids.size(1))
        return self.tags(y), h_n, c_n[-1], again


@pytest.mark.parametrize("front_end", ["live", "script", "trace"])
def test_the_sorting_around_a_packed_layer_leaves_no_trace(front_end):
    calls = [(tokens(11, *x.shape[:2]), lengths, floats(4, len(x), 4)) for x, lengths in CALLS]
    model = check(randomized(Tagger()), *calls, front_end=front_end)
    assert len(ops_of(model, "Gather")) == 1  # the embedding
    assert model.open_axes == ("batch", "time") and not model.notes
    assert [port.dtype for port in model.inputs] == ["int64", "int64", "float32"]
    with pytest.raises(lt.Error, match=r"'lengths' holds 10, but lengths for .* must lie in 0\.\.9"):
        lt.reference(model)(calls[0][0].numpy(), np.array([1, 10, 2]), calls[0][2].numpy())


def sorted_by_hand(layer, x, lengths):
    lengths, order = lengths.sort(0, descending=True)
    y, h = layer(pack(x[order], lengths.tolist(), batch_first=True))
    _, back = order.sort(0)
    return unpack(y, batch_first=True)[0][back].mean(1), h[:, back], h


def on_the_data(layer, x, lengths):
    packed = pack(x, lengths, batch_first=True, enforce_sorted=False)
    y, _ = layer(packed._replace(data=F.dropout(packed.data, training=False).tanh() * 2))
    return unpack(y._replace(data=y.data.softmax(1)), batch_first=True)[0].sum(1)


def twice(layer, x, lengths):
    y = encode(layer, x, lengths)
    return encode(layer, torch.cat([y, x[:, : y.size(1), :2]], 2), lengths).mean(1)


WAYS_TO_PACK = {
    "sorted by hand": sorted_by_hand,
    "ops on the packed data": on_the_data,
    "twice": twice,
    "shorter indices": lambda layer, x, lengths: x.gather(2, encode(layer, x, lengths).argmax(2, keepdim=True)).mean(1),
    "tolist": lambda layer, x, lengths: encode(layer, x, lengths.tolist()).mean(1),
    "numpy": lambda layer, x, lengths: encode(layer, x, lengths.data.cpu().numpy()).mean(1),
    "int32": lambda layer, x, lengths: encode(layer, x, lengths.int().view(-1).to("cpu")).mean(1),
    "computed lengths": lambda layer, x, lengths: encode(layer, x[:, ::2], (lengths + 1) // 2).mean(1),
    "lengths from a mask": lambda layer, x, lengths: encode(layer, x, (x[..., 0] > 0).sum(1).clamp(min=1))[:, -1],
    "time-major": lambda layer, x, lengths: unpack(layer(pack(x.transpose(0, 1), lengths, False, False))[0])[0][-1],
    "longer total": lambda layer, x, lengths: encode(layer, x, lengths, total_length=15, padding_value=2),
}


@pytest.mark.parametrize("on", RUNNERS)
@pytest.mark.parametrize("name", WAYS_TO_PACK)
def test_ways_to_pack(name, on):
    check(randomized(Function(WAYS_TO_PACK[name], nn.GRU(5, 3))), *CALLS, on=on)


def test_a_mask_as_long_as_the_input_keeps_the_axis_name():
    module = Function(lambda layer, x, lengths: (x[..., :1] * encode(layer, x, lengths)).mean(1), nn.GRU(5, 3))
    assert check(randomized(module), CALLS[1], (floats(3, 4, 5), torch.tensor([1, 4, 2]))).open_axes[:2] == (
        "batch",
        "time",
    )


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda y, lengths, conv: sum(y[:, t] for t in range(y.size(1))), "depends on the values of the lengths"),
        (lambda y, lengths, conv: y[:, 0] if y.size(1) > 3 else y[:, -1], "depends on the values of the lengths"),
        (lambda y, lengths, conv: y[:, 0] * sorted(lengths.tolist())[0], "reads a tensor's entries in Python"),
        (lambda y, lengths, conv: y[:, : lengths[0]], "taken from a tensor's entries"),
        (
            lambda y, lengths, conv: torch.zeros(12 - y.size(1)),
            "longest length cannot be padded, since .* does not grow",
        ),
        (lambda y, lengths, conv: pack(y, lengths, True, False), "returns a packed sequence"),
        (lambda y, lengths, conv: pack(y, lengths, True, False).data.mean(0), "looks across the rows"),
    ],
)
def test_what_would_depend_on_the_longest_length_is_refused(function, message):
    with pytest.raises(lt.Error, match=message):
        read(after_gru(function), CALLS[0])
