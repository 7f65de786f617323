"""A model padded to a fixed length gives what the real length gives, whatever the padding holds."""

import json
import logging
from itertools import pairwise

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.api.building import prepare_build
from lstmtrt_direct.build.buckets import bucket_specs, default_lengths
from lstmtrt_direct.passes.bucketing import bucketed
from lstmtrt_direct.schema import Builder, dims
from tests.emit.test_scan import leaky, leaky_model, sequence
from tests.models import random_stacks, stack_model
from tests.programs import PROGRAMS, program_case, program_model
from tests.schema.test_arrays import CASES, as_real, model_of
from tests.support import as_tuple, assert_matches, make_runner

LENGTH = 12


def padded(x, axis):
    return np.pad(
        x,
        [(0, (LENGTH - n) * (each == axis)) for each, n in enumerate(x.shape)],
        constant_values=np.nan if x.dtype.kind == "f" else 1,
    )


def assert_starts_with(got, expected):
    expected = as_tuple(expected)
    assert_matches([y[tuple(map(slice, want.shape))] for y, want in zip(as_tuple(got), expected)], expected)


@pytest.mark.parametrize("on", ["reference", "simulate"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_plain_ops(name, on):
    runner = make_runner(on, bucketed(program_model(name), "time", LENGTH))
    for time in (3, 4, 7, LENGTH):
        x, expected = program_case(name, 2, time)
        assert_starts_with(runner(padded(x, 1), [time]), expected)


@pytest.mark.parametrize("seed", range(30))
def test_recurrent_layers(seed):
    model, inputs = random_stacks(np.random.default_rng(seed))
    runner = lt.simulate(bucketed(model, "time", LENGTH))
    for time in (1, 5, LENGTH):
        x, lengths, mask, *state = inputs(time, 3)
        got = runner(padded(x, 0), lengths, padded(mask, 0), *state, [time])
        assert_starts_with(got, lt.reference(model)(x, lengths, mask, *state))


@pytest.mark.parametrize("name", CASES)
def test_array_functions(name):
    runner = lt.reference(bucketed(model_of(CASES[name][0]), "time", 32))
    for time in (20, 23, 32):
        x = np.random.default_rng(time).standard_normal((2, time, 6), "float32")
        longer = np.pad(x, [(0, 0), (0, 32 - time), (0, 0)], constant_values=np.nan)
        with np.errstate(all="ignore"):
            assert_starts_with(runner(longer, [time]), as_real(CASES[name][1](x)))


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_ignores_its_padded_steps(reverse):
    runner = lt.simulate(bucketed(leaky_model(reverse=reverse), "time", LENGTH))
    for time in (1, 5, LENGTH):
        x = sequence(2, time)
        assert_starts_with(runner(padded(x, 1), [time]), leaky(x, reverse=reverse))


def test_a_reshape_may_mix_padded_axes():
    model = model_of(lambda x: [(x @ x.swap(1, 2)).reshape(x.shape[0], -1).softmax()])
    x = np.random.default_rng(0).standard_normal((2, 5, 6), "float32")
    assert_starts_with(lt.simulate(bucketed(model, "time", LENGTH))(padded(x, 1), [5]), lt.reference(model)(x))


@pytest.mark.parametrize("seed", range(20))
def test_any_regrouping_of_axes(seed):
    """The factors of x's size, shuffled and grouped in a new way twice over."""
    rng = np.random.default_rng(seed)

    def regrouped(x, time):
        factors = [(2, 2, 3, time, 1, 1)[at] for at in rng.permutation(6)]
        edges = [0, *sorted(rng.choice(range(1, 6), rng.integers(4), replace=False)), 6]
        y = x.reshape(*(dims.product(factors[start:end]) for start, end in pairwise(edges)))
        return y.transpose(*rng.permutation(y.rank)).softmax(rng.integers(y.rank))

    model = model_of(lambda x: [regrouped(regrouped(x, x.shape[1]), x.shape[1])], (2, "time", 6))
    x = rng.standard_normal((2, 5, 6), "float32")
    with np.errstate(all="ignore"):
        got = lt.reference(bucketed(model, "time", LENGTH))(padded(x, 1), [5])
    assert_starts_with(got, lt.reference(model)(x))


@pytest.mark.gpu
@pytest.mark.parametrize("name", PROGRAMS)
def test_plain_ops_on_the_gpu(name):
    engine = lt.build_engine(program_model(name), shapes={"batch": 2, "time": (3, 6, LENGTH)}, buckets=(LENGTH,))
    for time in (LENGTH, 3, 4, 7):
        x, expected = program_case(name, 2, time)
        assert_matches(engine(x), expected)


def test_default_lengths_waste_little():
    lengths = default_lengths(1, 256)
    assert len(lengths) < 20
    for time in range(1, 257):
        assert min(n for n in lengths if n >= time) <= max(1.2 * time, time + 3)


def square_model():
    builder = Builder()
    x = builder.input("x", "float32", ["time", 4])
    return builder.finish([("scores", x @ x.swap(0, 1))], source="test")


def test_a_model_that_cannot_be_padded_builds_without_buckets(tmp_path):
    with pytest.warns(UserWarning, match="no buckets.*'scores' has more than one axis"):
        lt.build_engine(square_model(), shapes={"time": (1, 4, 8)}).save(tmp_path / "model.plan")
    assert "'scores' has more than one axis" in json.loads((tmp_path / "model.plan.json").read_text())["notes"][0]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.plan", "model.plan.json"]


def test_buckets_that_would_be_too_large_are_dropped_with_a_warning(monkeypatch, caplog):
    monkeypatch.setattr("lstmtrt_direct.build.buckets._MAX_DEFAULT_BYTES", 0)
    with pytest.warns(UserWarning, match="2 buckets would hold"), caplog.at_level(logging.INFO, "lstmtrt_direct"):
        lt.build_engine(model_of(lambda x: [x * 2]), shapes={"time": (1, 4, 8)})
    assert any(" s on " in message for message in caplog.messages)


def test_a_length_that_the_model_cannot_take_is_dropped_with_a_warning():
    pairs = model_of(lambda x: [x.reshape(x.shape[0], x.shape[1] // 2, 12)])
    spec = prepare_build(pairs, None, {"shapes": {"time": (2, 4, 8)}, "buckets": (5, 8)})
    with pytest.warns(UserWarning, match=r"no buckets of lengths \[5\]: the model needs"):
        assert list(bucket_specs(spec).specs) == [8]


@pytest.mark.parametrize(
    ("model", "shapes", "buckets", "message"),
    [
        (square_model, {"time": (1, 4, 8)}, True, "'scores' has more than one axis that depends on time"),
        (stack_model, {"time": 8}, True, "exactly one time axis with a range"),
        (stack_model, {"time": (1, 4, 8)}, (4, 9), "time runs from 1 to 8"),
    ],
)
def test_buckets_that_cannot_be_had_are_refused(model, shapes, buckets, message):
    with pytest.raises(lt.Error, match=message):
        lt.build_engine(model(), shapes=shapes, buckets=buckets)
