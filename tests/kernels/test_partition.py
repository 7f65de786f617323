"""The cut model, simulated: which stages it has, and that they compute the model."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.check.comparison.errors import TOLERANCES
from lstmtrt_direct.schema import Builder, compose
from tests.models import random_cell, random_stacks, stack_model
from tests.support import assert_matches


def stages(simulation):
    program = simulation._simulated._partitioned.program
    return ["rows" if getattr(stage, "row_axes", None) else stage.kind for stage in program.stages]


@pytest.mark.parametrize("seed", range(24))
def test_random_stacks(seed):
    model, inputs = random_stacks(np.random.default_rng(100 + seed), widths=(6, 6, 13, 130))
    shapes, precision = [{}, {"batch": 3}, {"time": 5}, {"batch": 3, "time": 5}][seed % 4], list(TOLERANCES)[seed % 3]
    given = inputs(5, 3)
    got = lt.simulate(model, shapes=shapes, precision=precision)(*given)
    assert_matches(got, lt.reference(model)(*given), TOLERANCES[precision])


def model_with(head, hidden=7, front=lambda x: x):
    rng, builder = np.random.default_rng(0), Builder()
    x = front(builder.input("x", "float32", ["batch", "time", 5])).swap(0, 1)
    y, h, _ = compose.recurrent(random_cell(rng, "lstm", 5, hidden), x)
    outputs = head(y.swap(0, 1), h, rng.standard_normal((hidden, 4)))
    return builder.finish([("y", each) for each in outputs], source="test")


HEADS = {
    "the sequence": (lambda y, h, w: [y], ["kernel"]),
    "an output twice": (lambda y, h, w: [y, h, h.unsqueeze(0)], ["kernel", "copy"]),
    "a dense layer": (lambda y, h, w: [(y @ w).softmax()], ["kernel", "rows"]),
    "a time-major dense layer": (lambda y, h, w: [(y @ w).swap(0, 1)], ["kernel", "rows"]),
    "the final state": (lambda y, h, w: [h @ w], ["kernel", "rows"]),
    "the last step": (lambda y, h, w: [y.index(1, -1) @ w], ["kernel", "copy", "rows"]),
    "both orders": (lambda y, h, w: [y @ w, (y @ w + 1).swap(0, 1)], ["kernel", "plan"]),
    "a mean over time": (lambda y, h, w: [y.reduce("mean", [1]) @ w], ["kernel", "plan"]),
    "a softmax over the batch": (lambda y, h, w: [y.softmax(0)], ["kernel", "plan"]),
    "rows in another order": (lambda y, h, w: [y.reshape(y.shape[1], y.shape[0], -1) @ w], ["kernel", "plan"]),
    "a size": (lambda y, h, w: [h * y.shape[1]], ["kernel", "plan"]),
}


@pytest.mark.parametrize("name", HEADS)
def test_a_plan_runs_only_what_computes_and_over_rows_only_if_it_treats_them_alike(name):
    head, expected = HEADS[name]
    model, x = model_with(head), np.random.default_rng(1).standard_normal((3, 4, 5))
    simulation = lt.simulate(model)
    assert stages(simulation) == expected
    assert_matches(simulation(x), lt.reference(model)(x))


def test_a_constant_that_differs_along_a_fixed_axis_keeps_its_place():
    model = model_with(lambda y, h, w: [y * np.arange(4.0).reshape(4, 1)], front=lambda x: x.narrow(1, 0, 4))
    x = np.random.default_rng(1).standard_normal((3, 4, 5))
    assert_matches(lt.simulate(model, shapes={"time": 4})(x), lt.reference(model)(x))


def test_a_strided_front_end_gives_a_layer_of_another_length():
    model = model_with(lambda y, h, w: [y @ w, h * y.shape[1]], 130, lambda x: x.slice(1, step=2) * 2)
    x = np.random.default_rng(1).standard_normal((3, 7, 5))
    assert_matches(lt.simulate(model)(x), lt.reference(model)(x))


def test_both_directions_share_a_launch_and_a_gemm():
    simulation = lt.simulate(stack_model(hidden=130, layers=2, bidirectional=True))
    assert stages(simulation) == ["rows", "kernel", "rows", "kernel"]
    assert "no kernel ran" in repr(simulation)


def test_what_no_kernel_runs_stays_a_loop_in_the_same_engine():
    rng, builder = np.random.default_rng(0), Builder()
    y = builder.input("x", "float32", ["time", "batch", 5])
    for name, options in {"plain": {}, "projected": {"projection": 5}}.items():
        with builder.at(name):
            y = compose.recurrent(random_cell(rng, "lstm", 5, 5, **options), y)[0]
    model, x = builder.finish([("y", y)], source="test"), rng.standard_normal((4, 2, 5))
    simulation = lt.simulate(model)
    assert stages(simulation) == ["kernel", "plan"]
    assert_matches(simulation(x), lt.reference(model)(x))
    summary = lt.build_engine(model).summary()
    assert "plain (LSTM of 5 units): a persistent kernel" in summary
    assert "projected (LSTM of 5 units): a TensorRT loop, because the kernels have no projection" in summary
    bucketed = lt.build_engine(model, shapes={"time": (3, 4, 5)})
    assert list(bucketed._plan.buckets) == [5]
    assert "another loop remains" in bucketed.summary()


def test_default_buckets_are_built_only_where_loops_remain():
    engine = lt.build_engine(stack_model(), shapes={"time": (1, 8, 64)})
    assert engine._plan.kernels and not engine._plan.buckets


def test_asking_for_kernels_that_no_layer_has_is_not_silent():
    with pytest.warns(UserWarning, match="no persistent kernels.*no layer of this model has one"):
        lt.simulate(stack_model(projection=3), strategy="persistent")
