"""Which GPUs a plan is built for, and what a build does on a machine that is new to us."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.api import building
from lstmtrt_direct.build.options import split_options
from lstmtrt_direct.build.targets import Targets
from lstmtrt_direct.check.simulation import Simulation
from lstmtrt_direct.runtime.engine import Engine
from lstmtrt_direct.system import cuda
from lstmtrt_direct.system.backend import load_backend
from lstmtrt_direct.system.caches import attach_timing_cache
from tests.models import stack_model
from tests.support import assert_matches

T4, H100 = cuda.Gpu(0, "Tesla T4", "7.5", "13.0"), cuda.Gpu(0, "NVIDIA H100", "9.0", "13.0")
SHAPES = {"batch": 8, "time": 4}
needs_rtx = pytest.mark.skipif(not load_backend().is_rtx, reason="only TensorRT-RTX builds for absent GPUs")


def pretend(monkeypatch, gpu):
    monkeypatch.setattr(cuda, "why_no_gpu", lambda: None)
    monkeypatch.setattr(cuda, "current_gpu", lambda: gpu)


@pytest.mark.parametrize(
    ("given", "capabilities"),
    [
        ("T4", ("7.5",)),
        (7.5, ("7.5",)),
        (["sm_120", "GeForce RTX 2080 Ti", 89], ("7.5", "8.9", "12.0")),
        ("ampere, 8.6", ("8.0", "8.6")),
    ],
)
def test_gpus_are_named_as_people_name_them(given, capabilities):
    assert split_options({"gpus": given})[0].gpus == capabilities


@needs_rtx
@pytest.mark.parametrize(("gpus", "recorded"), [("T4", "7.5"), (["T4", "L4"], "7.5, 8.9")])
def test_fp32_builds_for_turing(gpus, recorded):
    model = stack_model(hidden=64)
    assert lt.build_engine(model, shapes=SHAPES, gpus=gpus)._plan.info.compute_capability == recorded
    x = np.random.default_rng(0).standard_normal((8, 4, 5))
    x[0, 0, 0] = 1e6  # beyond FP16, through which a plan for both splits its operands
    assert_matches(lt.simulate(model, shapes=SHAPES, gpus=gpus)(x), lt.reference(model)(x))


@needs_rtx
@pytest.mark.parametrize(("options", "split_type"), [({}, None), ({"any_gpu": True}, "float16")])
def test_a_turing_gpu_that_is_present_is_built_for(monkeypatch, options, split_type):
    pretend(monkeypatch, T4)
    targets = Targets.of(split_options(options)[0], load_backend())
    assert (targets.include(T4), targets.split_type) == (True, split_type)


@needs_rtx
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gpus": "Voodoo"}, "'Voodoo' is not one that is known by name"),
        ({"gpus": "6.1"}, r"6\.1, but TensorRT-RTX .* only for 7\.5, 8\.0"),
        ({"gpus": "T4", "any_gpu": True}, "both gpus and any_gpu"),
    ],
)
def test_bad_targets_are_refused(options, message):
    with pytest.raises(lt.Error, match=message):
        lt.build_engine(stack_model(), **options)


def test_another_devices_timing_cache_is_replaced():
    class Config:
        def create_timing_cache(self, content):
            return [content]

        def set_timing_cache(self, cache, ignore_mismatch):
            return cache != [b"foreign"]

    assert attach_timing_cache(Config(), b"ours") == [b"ours"]
    assert attach_timing_cache(Config(), b"foreign") == [b""]


@needs_rtx
def test_an_engine_is_checked_on_an_untested_gpu(monkeypatch):
    """The simulator of a model with other weights stands in for a GPU that computes wrongly."""
    options = {"shapes": {"batch": 2, "time": 3}, "streaming": True, "gpus": "T4", "strategy": "loop"}
    right, wrong = (building.prepare_build(stack_model(seed=seed), None, options) for seed in (0, 1))
    engine, on_gpu = building.build_plans(right), [right]
    monkeypatch.setattr(building, "build_plans", lambda spec: engine)
    monkeypatch.setattr("lstmtrt_direct.check.comparison.networks.build_plans", Simulation)
    monkeypatch.setattr(Engine, "stream", lambda self: Simulation(on_gpu[0]))
    pretend(monkeypatch, T4)
    assert lt.build_engine(stack_model(), **options) is engine
    on_gpu[0] = wrong
    with pytest.raises(lt.Error, match=r"Tesla T4 .* is untested, so the new engine was compared .* they differ"):
        lt.build_engine(stack_model(), **options)
    pretend(monkeypatch, H100)
    building.check_if_untested(right, engine)
