"""A stream's state as users hold it, and pools of streams."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.schema import Builder, compose
from tests.models import random_cell, stack_model
from tests.support import RUNNERS, assert_matches, make_runner

MODEL = stack_model(layers=2)
X = np.random.default_rng(0).standard_normal((6, 8, 5)).astype(np.float32)
WHOLE = lt.reference(MODEL)(X)


@pytest.fixture(scope="module", params=RUNNERS[1:])
def engine(request):
    return make_runner(request.param, MODEL, shapes={"batch": (1, 2, 6), "time": 1}, streaming=True)


def advanced(runner, rows, steps):
    for step in range(steps):
        runner(X[rows, step : step + 1])
    return runner


def test_state_moves_to_another_runner_through_a_file(engine, tmp_path):
    old, new = advanced(engine.stream(), [0, 1], 3), engine.stream()
    assert new.state == ()
    assert [(x.shape, x.dtype) for x in old.state] == [((2, 7), np.float32)] * 4
    np.savez(tmp_path / "state.npz", *old.state)
    with np.load(tmp_path / "state.npz") as saved:
        new.state = saved
    assert_matches(new(X[:2, 3:4]), WHOLE[:2, 3:4])
    new.state = None
    assert_matches(new(X[:1, :1]), WHOLE[:1, :1])


def test_state_is_copied_both_ways(engine):
    old, new = advanced(engine.stream(), [0], 2), engine.stream()
    new.state = state = old.state
    for array in state:
        array[...] = 9
    for runner in (old, new):
        assert_matches(runner(X[:1, 2:3]), WHOLE[:1, 2:3])


def test_state_of_a_fixed_batch_starts_as_zeros():
    state = lt.simulate(MODEL, shapes={"batch": 3, "time": 1}, streaming=True).state
    np.testing.assert_array_equal(state, np.zeros((4, 3, 7)))


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ([np.zeros((1, 7))] * 3, r"3 array\(s\); give a tuple of 4.*state_0_h, state_0_c"),
        ([np.zeros((1, 8))] * 4, r"state 'state_0_h' has shape \(1, 8\); expected \(batch=1..6, 7\)"),
        ([np.zeros((1, 7))] * 3 + [np.zeros((2, 7))], "an earlier axis has batch = 1"),
        ({"h": np.zeros((1, 7))}, r"has the arrays \['h'\], but this model's are \['state_0_h'"),
        (np.zeros((4, 1, 7)), "the state is a ndarray"),
    ],
)
def test_a_state_that_does_not_fit_is_refused_whole(engine, state, message):
    runner = advanced(engine.stream(), [0], 1)
    with pytest.raises(lt.Error, match=message):
        runner.state = state
    assert_matches(runner(X[:1, 1:2]), WHOLE[:1, 1:2])


def test_any_subset_of_a_pool_advances(engine):
    rng, pool = np.random.default_rng(1), engine.pool(40)
    ids, steps = np.array([39, 0, 7, 20, 3, 11]), np.zeros(6, int)
    for _ in range(20):
        rows = rng.permutation(6)[: rng.integers(1, 7)]
        ended = rows[steps[rows] == 8]
        pool.reset(ids[ended])
        steps[ended] = 0
        assert_matches(pool(ids[rows], X[rows, steps[rows], None]), WHOLE[rows, steps[rows], None])
        steps[rows] += 1


@pytest.mark.parametrize(
    ("ids", "rows", "message"),
    [
        ([2, 1, 2], 3, "holds 2 more than once"),
        ([1, 4], 2, r"holds 4, but this pool's streams are 0\.\.3"),
        ([1, -1], 2, "holds -1"),
        ([1.0, 2.0], 2, "give a list of integers"),
        ([True, False], 2, "give a list of integers"),
        ([1, 2], 3, r"2 id\(s\) for a batch of 3"),
        ([1, 2], 0, "input 'x' has shape"),
    ],
)
def test_a_bad_call_changes_no_state(engine, ids, rows, message):
    pool = engine.pool(4)
    pool([1, 2], X[:2, :1])
    before = pool.state
    with pytest.raises(lt.Error, match=message):
        pool(ids, X[:rows, 1:2])
    np.testing.assert_array_equal(pool.state, before)


@pytest.mark.parametrize("build", [lt.simulate, lt.build_engine])
def test_a_call_that_overflows_changes_no_state(build, device):
    builder = Builder()
    x = builder.input("x", "float32", ["batch", 1, 5])
    h = compose.recurrent(random_cell(np.random.default_rng(0), "gru", 5, 7), x.swap(0, 1))[1]
    model = builder.finish([("y", h + (x.index(1, 0) @ np.ones((5, 7))) * 1e34)], source="test")
    pool = build(model, shapes={"batch": 2}, streaming=True, precision="fp16").pool(2)
    pool([0, 1], X[:2, :1])
    before = pool.state
    with pytest.raises(lt.Error, match="65504"), np.errstate(all="ignore"):
        pool([0, 1], np.full((2, 1, 5), 5e4))
    np.testing.assert_array_equal(pool.state, before)


def test_streams_move_between_pools_and_runners(engine):
    pool, alone = engine.pool(4), engine.stream()
    pool.set_state([3, 1], advanced(engine.stream(), [0, 1], 2).state)
    assert_matches(pool([1], X[1:2, 2:3]), WHOLE[1:2, 2:3])
    alone.state = pool.get_state([3])
    assert_matches(alone(X[:1, 2:3]), WHOLE[:1, 2:3])
    with pytest.raises(lt.Error, match=r"expected \(2, 7\), a row for each id"):
        pool.set_state([0, 1], alone.state)
    pool.reset()
    assert not np.any(pool.state)


def test_what_cannot_be_pooled_is_refused():
    with pytest.raises(lt.Error, match=r"carries no state.*streaming=True"):
        lt.reference(MODEL).pool(4)
    builder = Builder()
    x = builder.input("x", "float32", ["time", "batch", 5])
    y = compose.recurrent(random_cell(np.random.default_rng(0), "gru", 5, 7), x - x.reduce("max", [1], keep=True))[0]
    with pytest.raises(lt.Error, match=r"rows of this model's batch affect each other"):
        lt.simulate(builder.finish([("y", y)], source="test"), streaming=True).pool(4)
    with pytest.raises(lt.Error, match="size is 0"):
        lt.simulate(MODEL, streaming=True).pool(0)
