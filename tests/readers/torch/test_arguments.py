"""Constants, and arguments that are more than tensors."""

import dataclasses
from collections import UserDict

import pytest

import lstmtrt_direct as lt
from tests.readers.torch.compare import Function, converted, floats, randomized, run_torch, torch
from tests.support import assert_matches

nn = torch.nn
X, Y = floats(3, 7, 6), floats(3, 6)


class Flags(nn.Module):
    def forward(self, x, is_train: bool, y, scale: float = 1.0):
        return x if is_train else x * scale + y[:, None]


@pytest.mark.parametrize("front_end", ["live", "script"])
def test_constants(front_end):
    source = converted(front_end, Flags(), None)
    model = lt.read(source, (X, Y), constants={"is_train": False, "scale": 3.0})
    assert [port.name for port in model.inputs] == ["x", "y"]
    assert_matches(lt.reference(model)(X, Y), run_torch(Flags(), (X, False, Y, 3.0)))
    with pytest.raises(lt.Error, match=r"constants has 'training', but forward takes \(x, is_train, y, scale\)"):
        lt.read(source, (X, Y), constants={"training": False})
    with pytest.raises(lt.Error, match="give Python values in constants="):
        lt.read(source, (X, Y))


def test_a_flag_among_the_examples_stays_an_input():
    runner = lt.reference(lt.read(Flags(), (X, False, Y)))
    for flag in (True, False):
        assert_matches(runner(X, flag, Y), run_torch(Flags(), (X, flag, Y)))


def test_arguments_by_name():
    model = lt.read(Flags(), {"y": Y, "x": X}, constants={"is_train": False})
    assert_matches(lt.reference(model)(Y, X), run_torch(Flags(), (X, False, Y)))


@dataclasses.dataclass(frozen=True)
class Batch:
    x: torch.Tensor
    files: list
    y: torch.Tensor
    labels: None = None


class Attributes(dict):
    def __init__(self, **fields):
        super().__init__(**fields)
        self.__dict__ = self


class Encoding(UserDict):
    x = property(lambda self: self["x"])
    y = property(lambda self: self["y"])
    files = property(lambda self: self["files"])


@pytest.mark.parametrize("kind", [Batch, Attributes, Encoding])
def test_records(kind):
    module = Function(lambda batch: batch.x * len(batch.files) + batch.y[:, None])
    example = kind(x=torch.ones_like(X), files=["a.wav", "b.wav"], y=torch.ones_like(Y))
    assert_matches(lt.simulate(module, example)(X, Y), (X * 2 + Y[:, None]).numpy())
    assert type(example.x) is torch.Tensor


@pytest.mark.parametrize("is_sorted", [True, False])
def test_a_packed_sequence_is_its_padded_tensor_and_its_lengths(is_sorted):
    def forward(rnn, packed):
        y, h = rnn(packed)
        return nn.utils.rnn.pad_packed_sequence(y)[0].mean(0), h

    module, pack = randomized(Function(forward, nn.GRU(6, 4, bidirectional=True))), nn.utils.rnn.pack_padded_sequence
    model = lt.read(module, pack(X, [3, 3, 2, 2, 1, 1, 1], enforce_sorted=is_sorted))
    assert [str(port.shape) for port in model.inputs] == ["(time, batch, 6)", "(batch,)"]
    x, lengths = floats(5, 3, 6), [2, 4, 1]
    with torch.no_grad():
        expected = [y.numpy() for y in module(pack(x, lengths, enforce_sorted=False))]
    assert_matches(lt.reference(model)(x, lengths), expected)
