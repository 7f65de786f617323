"""Dynamically quantised layers, and translations that the user registers."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.readers.torch.registry import REGISTERED
from tests.readers.torch.compare import Function, check, converted, floats, randomized, read, run_torch, torch
from tests.support import assert_matches

nn = torch.nn
CALLS = [(floats(3, 7, 6),), (floats(2, 9, 6),)]


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru = nn.LSTM(6, 4, 2, batch_first=True, bidirectional=True), nn.GRU(8, 4, batch_first=True)
        self.cell, self.out = nn.GRUCell(4, 4), nn.Linear(4, 3)

    def forward(self, x):
        return self.out(self.cell(self.gru(self.lstm(x)[0])[0][:, -1]))


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize(("front_end", "dtype"), [("live", torch.qint8), ("script", torch.qint8), ("live", torch.half)])
def test_quantised_layers_are_dequantised(front_end, dtype):
    module = randomized(Mixed())
    for weight in (each.data for each in module.parameters() if each.ndim == 2):  # onto the grids of both types
        weight.copy_((weight * 128).round().clamp(-127, 127) / 128).view(-1)[0] = (
            127.5 / 128 if dtype is torch.qint8 else 1
        )
    quantised = torch.ao.quantization.quantize_dynamic(module, dtype=dtype)
    for weight in module.parameters():
        weight.data[weight == 127.5 / 128] = 127 / 128
    with pytest.warns(lt.AssumptionWarning, match="weights were dequantised"):
        model = read(quantised, CALLS[0], front_end)
    assert_matches(lt.reference(model)(*CALLS[1]), run_torch(module, CALLS[1]))


@pytest.fixture
def registry():
    yield
    REGISTERED.clear()


@torch.library.custom_op("lstmtrt_tests::gate", mutates_args=())
def gate(x: torch.Tensor, scale: float) -> tuple[torch.Tensor, torch.Tensor]:
    return x * x.tanh() * scale, x.sum(1)


gate.register_fake(lambda x, scale: (x.clone(), x.sum(1)))


@pytest.mark.parametrize("front_end", ["live", "trace", "export"])
def test_a_custom_op(front_end, registry):
    module = Function(lambda x: gate(x, 2.0))
    with pytest.raises(lt.Error, match=r"(?s)(?=.*register_torch_op).*lstmtrt_tests::gate.* no translation"):
        read(module, CALLS[0], front_end)
    lt.register_torch_op(gate, lambda x, scale: (x * np.tanh(x) * scale, x.sum(axis=1)))
    check(module, *CALLS, front_end=front_end)


@pytest.mark.parametrize("op", ["aten::asinh", "asinh", torch.asinh, torch.Tensor.asinh, torch.ops.aten.asinh.default])
def test_the_names_of_an_op(op, registry):
    lt.register_torch_op(op, lambda x: np.log(x + np.sqrt(x * x + 1)))
    check(Function(lambda x: torch.asinh(x) + (x * 2).asinh_()), *CALLS)


@pytest.mark.parametrize(
    ("translate", "message"),
    [(lambda x: x, "differs from the model itself"), (lambda: 0, "failed: TypeError"), (lambda x: 3, "returned 3")],
)
def test_a_wrong_translation(translate, message, registry):
    lt.register_torch_op("asinh", translate)
    with pytest.raises(lt.Error, match=message):
        lt.read(converted("live", Function(torch.asinh), None), CALLS[0])
    with pytest.raises(lt.Error, match="takes an op or its name"):
        lt.register_torch_op(nn.Linear, translate)
