"""Every kind of variant compiles for every GPU generation, with no GPU."""

from itertools import product

import numpy as np
import pytest

from lstmtrt_direct.check.comparison.errors import TOLERANCES
from lstmtrt_direct.kernels import compiler
from lstmtrt_direct.kernels.layer import MAX_HIDDEN, KernelLayer
from lstmtrt_direct.kernels.scheduling import best_schedule, choose_variants
from lstmtrt_direct.kernels.variants import DeviceLimits
from lstmtrt_direct.schema.activation import SIGMOID, TANH
from tests.kernels.layers import FORMS, random_case, random_schedule

# A T4, an A100, an A10, a Jetson AGX Orin, an L4, an H100 and an RTX 5070.
DEVICES = [
    DeviceLimits(75, 40, 64 << 10),
    DeviceLimits(80, 108, 163 << 10),
    DeviceLimits(86, 72, 99 << 10),
    DeviceLimits(87, 16, 163 << 10),
    DeviceLimits(89, 58, 99 << 10),
    DeviceLimits(90, 132, 227 << 10, (66, 39, 30, 22, 17, 15, 15, 9, 7, 7, 7, 7, 7, 7, 7)),
    DeviceLimits(120, 48, 99 << 10, (24, 16, 12, 8, 8, 4, 4)),
]
KINDS = [
    (device, exchange, fused)
    for device, exchange, fused in product(DEVICES, ["block", "cluster", "grid"], [False, True])
    if device.clusters or exchange != "cluster"
]


def lstm(hidden, precision):
    return KernelLayer(
        form="lstm", hidden=hidden, cells=2, precision=precision, gate_activation=SIGMOID, activation=TANH
    )


@pytest.mark.parametrize("number", range(len(KINDS)))
def test_each_exchange_and_input_compiles_for_each_architecture(number):
    (device, exchange, fused), rng, schedule = KINDS[number], np.random.default_rng(number), None
    precision, form = list(TOLERANCES)[number % 3], FORMS[number // 2 % 4]
    while schedule is None:
        case = random_case(rng, int(rng.integers(9, 70)), precision, fused=fused, steps=1, batch=1, form=form)
        schedule = random_schedule(rng, case.layer, device, exchange, 1)
    assert compiler.compile_layer(schedule.variant, f"sm_{device.architecture}").startswith(b"\x7fELF")
    assert compiler.compile_source("copy.cu", f"sm_{device.architecture}").startswith(b"\x7fELF")


def test_what_was_compiled_is_not_compiled_again(monkeypatch):
    code = compiler.compile_source("copy.cu", "sm_86")
    monkeypatch.setattr(compiler, "_compiled", lambda *_: b"compiled again")
    assert compiler.compile_source("copy.cu", "sm_86") == code
    assert compiler.compile_source("copy.cu", "sm_86", "// another configuration") == b"compiled again"


@pytest.mark.parametrize("precision", TOLERANCES)
def test_every_width_has_a_variant_on_an_h100(precision):
    for hidden in (*range(1, MAX_HIDDEN, 61), MAX_HIDDEN):
        assert choose_variants(lstm(hidden, precision), DEVICES[5], 10, [8]), hidden


@pytest.mark.parametrize("device", DEVICES, ids=lambda device: device.architecture)
def test_a_schedule_stays_within_the_device(device):
    for hidden, batch in product([24, 200, 330], [1, 9, 100, 5000]):
        schedule = best_schedule(choose_variants(lstm(hidden, "fp32"), device, 10, [batch]), device, 10, batch)
        variant = schedule.variant
        assert variant.shared_bytes(schedule.row_tiles) <= device.shared_bytes
        assert variant.team_blocks * schedule.teams * schedule.cells_at_once <= device.multiprocessors
        assert (schedule.teams - 1) * schedule.row_tiles * 8 < batch
