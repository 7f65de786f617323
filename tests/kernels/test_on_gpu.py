"""Every kind of kernel variant against the float64 reference. Run it under compute-sanitizer too."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from lstmtrt_direct.check.comparison.errors import TOLERANCES, scaled_errors
from lstmtrt_direct.kernels.device import compile_target, device_limits
from lstmtrt_direct.system import cuda
from tests.kernels.layers import FORMS, OnDevice, random_case, random_schedule
from tests.models import pick

pytestmark = pytest.mark.gpu

WIDTHS = {"block": (1, 80), "cluster": (9, 300), "grid": (9, 1025)}
KINDS = list(product(WIDTHS, TOLERANCES, ["fused", "precomputed"], range(len(FORMS))))


def check_random_variant(rng, exchange, precision, inputs, form, turing=False):
    with cuda.on_gpu(0):
        device = device_limits(cuda.current_gpu())
        if exchange == "cluster" and not device.clusters:
            pytest.skip("this GPU has no thread-block clusters")
        if turing:
            device = replace(device, architecture=75, shared_bytes=64 << 10, clusters=(), multiprocessors=40)
        schedule = None
        while schedule is None:
            hidden, batch = int(rng.integers(*WIDTHS[exchange])), pick(rng, [1, 7, 8, 19, 70])
            steps = pick(rng, [1, 2, 5, 11])
            case = random_case(
                rng, hidden, precision, fused=inputs == "fused", steps=steps, batch=batch, form=FORMS[form]
            )
            schedule = random_schedule(rng, case.layer, device, exchange, batch)
        tensors = OnDevice(case)
        run = tensors.prepared(schedule, device, "compute_75" if turing else compile_target(device.architecture))
        for _ in range(2):  # the second launch finds what the first left behind
            run()
        for got, expected in zip(tensors.results(), case.expected()):
            for y, want in zip(got, expected, strict=True):
                assert scaled_errors(y, want).max() <= TOLERANCES[precision], schedule


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: "-".join(map(str, kind)))
def test_random_layers(kind):
    check_random_variant(np.random.default_rng(KINDS.index(kind)), *kind)


@pytest.mark.parametrize("seed", range(12))
def test_the_instructions_and_limits_of_turing(seed):
    rng = np.random.default_rng(1000 + seed)
    kind = pick(rng, [each for each in KINDS if each[0] != "cluster"])
    check_random_variant(rng, *kind, turing=True)
