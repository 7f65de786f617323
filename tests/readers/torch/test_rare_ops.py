"""The entries of the ATen table that the Python interface seldom reaches, called by name on x of shape (2, 4, 6)."""

import pytest

from tests.readers.torch.compare import Function, check, floats, torch

pytestmark = pytest.mark.filterwarnings("ignore")


def images(x):
    return x[:, None]


def volumes(x):
    return x.view(2, 1, 2, 2, 6)


# Names that take the same arguments, and those arguments.
ARGUMENTS = {
    "atan arctan ravel ones_like resolve_conj resolve_neg lift_fresh _to_copy": lambda x: (x,),
    "atan2 arctan2 divide true_divide multiply subtract maximum isclose logaddexp": lambda x: (x, x.flip(1)),
    "greater greater_equal less less_equal not_equal": lambda x: (x.round(), 0),
    "logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor": lambda x: (x > 0, x.flip(1) > 0),
    "_softmax _log_softmax": lambda x: (x, 1, False),
    "special_softmax special_log_softmax": lambda x: (x, 1),
    "amin frobenius_norm": lambda x: (x, [1, 2]),
    "norm": lambda x: (x, 2, [1]),
    "moveaxis swapaxes swapdims": lambda x: (x, 0, 2),
    "view_as reshape_as": lambda x: (x, x.flatten(1)),
    "_unsafe_view": lambda x: (x, [-1, 3]),
    "broadcast_to": lambda x: (x[:, :1], x.shape),
    "broadcast_tensors": lambda x: ([x[:, :1], x[0]],),
    "concat concatenate": lambda x: ([x, -x], 1),
    "unsafe_split": lambda x: (x, 4, 2),
    "unsafe_split_with_sizes": lambda x: (x, [1, 5], 2),
    "dot ger": lambda x: (x[0, 0], x[1, 1]),
    "mv": lambda x: (x[0], x[1, 1]),
    "addmv": lambda x: (x[1, :, 0], x[0], x[1, 1]),
    "alpha_dropout feature_alpha_dropout": lambda x: (x, 0.5, False),
    "constant_pad_nd": lambda x: (x, [1, 2, 0, 1], 0.5),
    "reflection_pad1d replication_pad1d": lambda x: (x, [1, 2]),
    "reflection_pad2d replication_pad2d": lambda x: (images(x), [1, 2, 2, 0]),
    "reflection_pad3d replication_pad3d": lambda x: (volumes(x), [1, 2, 1, 0, 0, 1]),
    "avg_pool3d max_pool3d adaptive_avg_pool3d": lambda x: (volumes(x), [1, 2, 3]),
    "conv3d": lambda x: (volumes(x), torch.arange(12.0).view(2, 1, 1, 2, 3)),
    "conv_transpose2d": lambda x: (images(x), torch.arange(12.0).view(1, 2, 2, 3)),
    "conv_transpose3d": lambda x: (volumes(x), torch.arange(12.0).view(1, 2, 1, 2, 3)),
    "_upsample_nearest_exact1d": lambda x: (x, [9]),
    "_upsample_nearest_exact2d upsample_nearest2d": lambda x: (images(x), [6, 9]),
    "_upsample_nearest_exact3d upsample_nearest3d": lambda x: (volumes(x), [3, 4, 9]),
    "upsample_bicubic2d": lambda x: (images(x), [6, 9], False),
    "upsample_trilinear3d": lambda x: (volumes(x), [3, 4, 9], False),
}
WITH_INDICES = {
    "max_pool1d_with_indices": lambda x: (x, [2]),
    "adaptive_max_pool2d": lambda x: (images(x), [2, 3]),
    "adaptive_max_pool3d max_pool3d_with_indices": lambda x: (volumes(x), [1, 2, 3]),
}


def by_name(table):
    return [pytest.param(name, arguments, id=name) for names, arguments in table.items() for name in names.split()]


@pytest.mark.parametrize(("name", "arguments"), by_name(ARGUMENTS))
def test_by_name(name, arguments):
    check(Function(lambda x: getattr(torch.ops.aten, name)(*arguments(x))), (floats(2, 4, 6),))


@pytest.mark.parametrize(("name", "arguments"), by_name(WITH_INDICES))
def test_pooled_values(name, arguments):
    check(Function(lambda x: getattr(torch.ops.aten, name)(*arguments(x))[0]), (floats(2, 4, 6),))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: [each.float() for each in (x.round().half(), x.round().bfloat16(), (x * 9).char(), (x * 9).short())],
        lambda x: x.new_empty(2, 3).fill_(1) + torch.empty(3).fill_(2) * x.new_tensor([1, 2, 3]) + x[:, 0, :3],
        lambda x: (x * 2).requires_grad_(False) + torch.scalar_tensor(2) * x.nelement() * x.ndimension(),
        lambda x: ((z := torch.view_as_complex(x.view(2, 4, 3, 2)).conj()).real, z.imag * 1, z.angle()),
        lambda x: torch.complex(x, x.flip(1)).abs(),
    ],
)
def test_methods(function):
    check(Function(function), (floats(2, 4, 6),))


def test_a_name_that_only_its_in_place_form_keeps():
    check(Function(lambda x: x.clone().negative_()), (floats(2, 4, 6),))
