"""Every family of ops against PyTorch, on x of shape (batch, time, 6), read at one size and run at another too."""

import math

import pytest

from tests.readers.torch.compare import IS_OLDEST, Function, check, floats, randomized, torch
from tests.support import RUNNERS

nn, F = torch.nn, torch.nn.functional


def ids(x):
    return (x[..., 0].abs() * 2).long().clamp(max=5)


def written(change):
    def function(x):
        y = x * 2
        change(y, x)
        return y

    return function


def in_place_chain(x):
    y = x.clone()
    first, second = y.chunk(2, dim=2)
    row = y.transpose(0, 1)[1]
    first.sigmoid_()
    second += first
    y.mul_(2).unsqueeze_(0)
    return y, first, row


FUNCTIONS = {
    "operators": lambda x: ((1 - x) * 2 / (3 + x.abs()) + 2 / (x * x + 1) - x**2 + 2**x + (-x) ** 3, +x),
    "alpha": lambda x: (torch.add(x, x[:1], alpha=2), x.sub(1, alpha=3), torch.rsub(x, 2), torch.mul(input=x, other=2)),
    "division": lambda x: (x // 0.7, x % 0.7, x.fmod(-0.7), torch.div(x, 0.7, rounding_mode="trunc")),
    "integer division": lambda x: ((ids(x) - 3) // 2, (ids(x) - 3) % 2, (ids(x) - 3).div(2, rounding_mode="trunc")),
    "integer results": lambda x: (ids(x) / 2, ids(x) * 0.5, ids(x) ** 2, ids(x).clamp(1, 3), ids(x).relu(), -ids(x)),
    "exponentials": lambda x: (x.exp(), x.expm1(), (x / 1e3).expm1() * 1e3, x.exp2(), x.sinh(), x.cosh(), x.erf()),
    "logarithms": lambda x: [f(x.abs() + 0.1) for f in (torch.log, torch.log2, torch.log10, torch.log1p, torch.rsqrt)],
    "rounding": lambda x: (x.floor(), x.ceil(), x.round(), x.trunc(), x.sign(), x.square(), (x * 3).int()),
    "trigonometry": lambda x: (x.sin(), x.cos(), (x / 4).tan(), (x.abs() + 1).reciprocal(), x.abs().pow(1.5).sqrt()),
    "clamps": lambda x: (
        x.clamp(min=0.1),
        x.clamp_max(0.2),
        x.clip(-x.exp(), x * x),
        torch.max(x, -x),
        x.minimum(x * x),
    ),
    "fused": lambda x: (x.lerp(x * x, 0.3), x.addcmul(x, x, value=2), x.addcdiv(x, x.abs() + 1)),
    "comparisons": lambda x: (x > 0, x <= 0.5, ids(x) == 1, ids(x) != 1, ids(x) >= 2, x.lt(x[:, :1])),
    "logic": lambda x: (
        ~(x > 0) & (x < -1) | (x > 1) ^ (x > 0.5),
        (x > 0) * (x < 1),
        (x > 0) + (x < -1),
        x.logical_not(),
    ),
    "masks": lambda x: (
        x.masked_fill(x[..., :1] > 0, -math.inf).sigmoid(),
        torch.where(x > 0, x, 1.0),
        x.where(x > 1, -x),
    ),
    "not finite": lambda x: (x.log().isnan(), (1 / x.relu()).isinf(), x.log().isfinite(), x.log().nan_to_num(2)),
    "triangles": lambda x: (x.triu(1), x.tril(-1), torch.ones(x.size(1), x.size(1)).triu() @ x),
    "activations": lambda x: [
        f(x * 3) for f in (F.relu6, F.selu, F.silu, F.mish, F.hardswish, F.hardsigmoid, F.softsign)
    ],
    "more activations": lambda x: [
        f(x * 3) for f in (F.logsigmoid, F.gelu, F.tanhshrink, F.hardshrink, F.softshrink, F.glu)
    ],
    "activation options": lambda x: (
        F.leaky_relu(x, 0.2),
        F.elu(x, 0.5),
        F.celu(x, 2.0),
        F.gelu(x, approximate="tanh"),
        F.hardtanh(x, 0, 0.5),
        F.softplus(x, 2, 1),
        F.softplus(x),
        F.threshold(x, 0.1, 5),
        F.rrelu(x),
        F.relu(x * 1, inplace=True),
    ),
    "softmax": lambda x: (x.softmax(1), F.log_softmax(x, dim=-1), F.softmin(x, 0), F.dropout(x, 0.5, False) + 1),
    "sums": lambda x: (x.sum(), x.sum((0, 2)), x.mean(1, keepdim=True), x.prod(2), x.sum(axis=1), (x > 0).sum(1)),
    "extremes": lambda x: (*x.max(1), *x.min(dim=2, keepdim=True), x.max(), x.amax((0, 1)), x.argmax(-1), x.argmin()),
    "named extremes": lambda x: (x.max(1).values, torch.min(x, 1).indices, (x > 1).any(1), (x > -1).all(2)),
    "moments": lambda x: (x.var(1), x.std(1, unbiased=False, keepdim=True), x.var((1, 2), correction=2), x.std()),
    "norms": lambda x: (x.norm(), x.norm(1, dim=1), torch.norm(x, dim=2), F.normalize(x, dim=1), x.norm(math.inf, 2)),
    "linalg": lambda x: (torch.linalg.norm(x, dim=2), torch.linalg.vector_norm(x, 3, 1), x.logsumexp(1), x.cumsum(1)),
    "distances": lambda x: (
        F.cosine_similarity(x, x[:, :1], dim=2),
        F.pairwise_distance(x, x * x),
        ids(x).count_nonzero(1),
    ),
    "views": lambda x: (
        x.view(-1, 6),
        x.view(x.size(0), -1),
        x.reshape(*x.shape[:2], 2, 3),
        x.flatten(1),
        x.unflatten(2, (3, -1)),
    ),
    "permutations": lambda x: (
        x.permute(2, 0, 1),
        x.transpose(0, -1),
        x.mT,
        x[0].T,
        x[0].t(),
        x.movedim(0, 2),
        x.flip(0, 2),
    ),
    "squeezes": lambda x: (
        x.unsqueeze(2).squeeze(2),
        x.squeeze(1),
        x[:, :1].squeeze(),
        x[None, ..., None].squeeze((0, 4)),
    ),
    "repeats": lambda x: (
        x[:, :1].expand(-1, x.size(1), -1),
        x[0].expand_as(x),
        x.repeat(2, 1, 2, 1),
        x.tile(2),
        x.repeat_interleave(2, 1),
    ),
    "shape arithmetic": lambda x: (
        x[:, : x.size(1) // 2],
        x[:, x.size(1) - 2],
        x.sum(1) / x.shape[1],
        x.view(x.numel() // 2, 2),
    ),
    "slices": lambda x: (
        x[:, -1],
        x[1:, ::2],
        x[..., -4:-1],
        x[:, 2:100:3, None],
        x[-1, :, 0],
        x.narrow(1, -3, 2),
        x[:, :-2],
    ),
    "slices of a known size": lambda x: (
        x[:, -2:].flatten(1) @ torch.ones(12),
        x + torch.arange(99.0)[: x.size(1), None],
    ),
    "lookups": lambda x: (
        x[:, [0, -1]],
        x[..., ids(x)[0]],
        x[torch.arange(x.size(0)), ids(x)[:, 0] - 2],
        x[[0, 1], :, [2, 3]],
    ),
    "gathers": lambda x: (
        x.gather(2, ids(x)[..., None]),
        x.index_select(2, ids(x)[0]),
        x.take_along_dim(ids(x)[..., None], 2),
        x.gather(2, ids(x)[:1, :2, None]),
    ),
    "one hot": lambda x: (
        F.one_hot(ids(x), 6),
        torch.zeros_like(x).scatter_(2, ids(x)[..., None], 1.0),
        x.scatter(2, ids(x)[..., None], x * 2),
    ),
    "windows": lambda x: (x.unfold(1, 3, 2), x.roll(2, 1), x.roll((-1, 1), (0, 2))),
    "joins": lambda x: (
        torch.cat([x, x[:, :2]], 1),
        torch.stack([x, -x], -1),
        torch.hstack([x, x]),
        torch.vstack([x, x]),
        torch.cat([torch.tensor([]), x]),
    ),
    "splits": lambda x: (
        *x.chunk(3, 2),
        *x.chunk(4, -1),
        *x.split(4, 2),
        *x.split([1, 5], 2),
        *x.unbind(2),
        *x.chunk(2, 1),
    ),
    "pads": lambda x: [F.pad(x.mT, (2, 1), mode) for mode in ("constant", "reflect", "replicate", "circular")],
    "crops": lambda x: (F.pad(x, (1, -2, -1, 3), value=2.5), F.pad(x, (0, 0, 0, -x.size(1) % 4))),
    "sorts": lambda x: (
        *x.sort(1),
        x.argsort(descending=True),
        *x.topk(3),
        *x.topk(2, 1, largest=False),
        *x[0, :, 0].sort(),
    ),
    "new tensors": lambda x: (
        x + torch.ones(x.shape),
        x.new_full((x.size(0), 2), 3),
        torch.full_like(x, 2),
        x.new_ones(2, x.size(1)),
    ),
    "ranges": lambda x: (
        torch.arange(x.size(1)) + x[..., 0],
        x[0, 0] * torch.arange(1, 4, 0.5),
        torch.arange(x.size(1) - 1, -1, -2),
        torch.eye(6) + x[0, 0],
        torch.linspace(0, 1, x.size(1)),
    ),
    "casts": lambda x: (
        x.double().float(),
        x.to(torch.int64),
        ids(x).type_as(x),
        x.to("cpu").bool(),
        ids(x).type(torch.FloatTensor),
        ids(x).byte() - 3,
    ),
    "products": lambda x: (
        x @ x.mT,
        x.bmm(x.mT),
        x @ x[0, 0],
        x[0].mm(x[1].T),
        torch.addmm(x[0, 0], x[0].T, x[1], beta=2, alpha=3),
        x[0, 0].outer(x[1, 1]),
    ),
    "einsum": lambda x: (
        [torch.einsum(e, x, x) for e in ("btf,bsf->bts", "...f,...f->...", "btf,bsg->gb", "btf,bsf")]
        + [torch.einsum("btf->fb", x), torch.einsum("btf,bsf,bsg->btg", x, x, x)]
    ),
    "attention": lambda x: (
        F.scaled_dot_product_attention(x, x, x, is_causal=True),
        F.scaled_dot_product_attention(x, x, x, x @ x.mT > 4, scale=0.3),
    ),
    "max pooling": lambda x: (
        F.max_pool1d(x.mT, 2),
        F.max_pool1d(x.mT, 3, 2, 1, ceil_mode=True),
        F.max_pool2d(x, (2, 3), (2, 1), (0, 1)),
        F.max_pool1d(x.mT, 2, 3, ceil_mode=True),
    ),
    "mean pooling": lambda x: [
        F.avg_pool1d(x.mT, 4, 3, 1, ceil, count) for ceil in (False, True) for count in (False, True)
    ],
    "pooling options": lambda x: (
        F.max_pool1d(x.mT, 3, 2, 1, 2, True),
        F.max_pool2d(x, 2, 1, 0, (2, 3)),
        F.avg_pool2d(x, 2, 1, 1, divisor_override=3),
    ),
    "differences": lambda x: (
        x.diff(dim=1),
        x.diff(2, prepend=x[..., :1]),
        *torch.std_mean(x, 1),
        *torch.var_mean(x, 2, correction=0),
    ),
    "padded sequences": lambda x: nn.utils.rnn.pad_sequence([x[0], x[1, 2:], x[0, :, :].repeat(2, 1)], padding_value=3),
    "adaptive pooling": lambda x: (
        F.adaptive_avg_pool1d(x.mT, 3),
        F.adaptive_max_pool1d(x.mT, 1),
        F.adaptive_avg_pool2d(x[:, None], (None, 1)),
    ),
    "resizing": lambda x: (
        F.interpolate(x.mT, scale_factor=2),
        F.interpolate(x, 11),
        F.interpolate(x.mT, 5, mode="linear"),
        F.interpolate(x[None], scale_factor=2, mode="bilinear", align_corners=True),
    ),
    "write to a slice": written(lambda y, x: y.__setitem__((slice(None), slice(1, 3)), x[:, :1])),
    "write to the last step": written(lambda y, x: y.__setitem__((slice(None), -1), 0)),
    "write with a step": written(lambda y, x: y[..., ::2].add_(x[..., 1::2])),
    "write through a mask": written(lambda y, x: y.__setitem__(x > 0, 5)),
    "write through a row mask": written(lambda y, x: y.__setitem__(x[..., 0] > 0, x[0, 0])),
    "write at indices": written(lambda y, x: y.__setitem__((torch.arange(x.size(0)), ids(x)[:, 0]), x[:, 0])),
    "write through views": written(lambda y, x: y.view(-1, 2, 3).permute(1, 2, 0)[1].zero_()),
    "writes seen by views": in_place_chain,
}

# These take (batch, 6, time).
LAYERS = {
    "conv": lambda: nn.Conv1d(6, 4, 3, stride=2, padding=2, dilation=2, groups=2),
    "conv same": lambda: nn.Conv1d(6, 4, 4, padding="same", bias=False),
    "conv reflect": lambda: nn.Conv1d(6, 4, 3, padding=1, padding_mode="reflect"),
    "conv 2d": lambda: nn.Sequential(nn.Unflatten(1, (2, 3)), nn.Conv2d(2, 4, (2, 3), (1, 2)), nn.BatchNorm2d(4)),
    "conv transposed": lambda: nn.ConvTranspose1d(6, 4, 3, 3, 1, output_padding=2, groups=2, dilation=2),
    "weight norm": lambda: nn.utils.parametrizations.weight_norm(nn.Conv1d(6, 4, 3)),
    "batch norm": lambda: nn.Sequential(nn.BatchNorm1d(6), nn.PReLU(6), nn.Dropout(), nn.Dropout1d()),
    "batch statistics": lambda: nn.BatchNorm1d(6, track_running_stats=False),
    "instance norm": lambda: nn.Sequential(
        nn.InstanceNorm1d(6, affine=True), nn.InstanceNorm1d(6, track_running_stats=True)
    ),
    "group norm": lambda: nn.Sequential(nn.GroupNorm(2, 6), nn.GLU(1)),
    "layer norm": lambda: Function(lambda a, b, x: b(a(x.mT)), nn.LayerNorm(6), nn.RMSNorm(6)),
    "bilinear": lambda: Function(lambda layer, x: layer(x.mT, x.mT[..., :2]), nn.Bilinear(6, 2, 3)),
    "multi-head attention": lambda: Function(
        lambda layer, x: layer(x.mT, x.mT, x.mT * 2, key_padding_mask=x[:, 0] > 1),
        nn.MultiheadAttention(6, 2, batch_first=True),
    ),
}


def function_case(name):
    return Function(FUNCTIONS[name]), (floats(3, 7, 6),), (floats(2, 10, 6),)


def layer_case(name):
    return randomized(LAYERS[name]()), (floats(3, 6, 7),), (floats(2, 6, 10),)


CASES = [
    pytest.param(make, name, id=name)
    for make, table in ((function_case, FUNCTIONS), (layer_case, LAYERS))
    for name in table
]


@pytest.mark.parametrize("on", RUNNERS)
@pytest.mark.parametrize(("make", "name"), CASES)
def test_live(make, name, on):
    check(*make(name), on=on)


# These recorders write some of the case's sizes as numbers.
PINNED = {
    "trace": {"write to a slice", "slices of a known size"},
    "export": {
        "gathers",
        "ranges",
        "einsum",
        "max pooling",
        "pooling options",
        "slices of a known size",
        "padded sequences",
    },
}


@pytest.mark.parametrize("front_end", PINNED)
@pytest.mark.parametrize(("make", "name"), CASES)
def test_recorded(make, name, front_end):
    module, first, second = make(name)
    pinned = name in PINNED[front_end] or (IS_OLDEST and (name, front_end) == ("shape arithmetic", "export"))
    check(module, first, *([] if pinned else [second]), front_end=front_end)
