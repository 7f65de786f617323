"""Engines that are cut at their recurrent layers."""

import gc
import json
import threading

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.build.partition import segments
from lstmtrt_direct.check.comparison.errors import TOLERANCES
from lstmtrt_direct.runtime import loaded_program
from lstmtrt_direct.runtime.chunking import ChunkSize
from lstmtrt_direct.runtime.program import ROW_CLASSES, PlanStage
from lstmtrt_direct.runtime.scratch import Call
from tests.models import classifier, random_stacks, stack_model, tagger
from tests.support import assert_matches


def draw(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, "float32")


def stages(engine):
    return [stage.kind for stage in engine._session().selection.kernels.program.stages]


@pytest.mark.parametrize("seed", range(8))
def test_random_stacks(device, seed):
    model, inputs = random_stacks(np.random.default_rng(seed), widths=(6, 13, 40, 140))
    precision = ["fp32", "fp16", "fp32", "tf32"][seed % 4]
    engine = lt.build_engine(model, precision=precision)
    for time, batch in [(5, 3), (1, 1), (3, 19)]:
        given = inputs(time, batch)
        assert_matches(engine(*given), lt.reference(model)(*given), TOLERANCES[precision])


@pytest.mark.parametrize(
    ("hidden", "precision"), [(20, "fp32"), (20, "fp16"), (136, "fp32"), (136, "tf32"), (400, "fp16")]
)
def test_a_classifier_at_any_size(device, precision, hidden):
    model = classifier(hidden)
    engine = lt.build_engine(model, precision=precision)
    assert stages(engine) == ["plan"] * (hidden > 128) + ["kernel", "copy", "plan"]
    for seed, shape in enumerate([(1, 1), (3, 7), (64, 2), (2, 9)]):
        x = draw(*shape, 5, seed=seed)
        assert_matches(engine(x), lt.reference(model)(x), TOLERANCES[precision])


def test_many_rows_run_in_chunks(device, monkeypatch):
    monkeypatch.setattr(segments, "ROW_CLASSES", (16, 64))
    model, rng = tagger(), np.random.default_rng(0)
    engine = lt.build_engine(model)
    for batch, time in [(16, 8), (13, 11), (20, 9)]:
        given = rng.integers(0, 11, (batch, time)), rng.integers(0, time + 1, batch)
        assert_matches(engine(*given), lt.reference(model)(*given))


def test_tokens_and_lengths(device):
    model, rng = tagger(), np.random.default_rng(0)
    engine = lt.build_engine(model)
    for batch, time in [(3, 6), (17, 2)]:
        given = rng.integers(0, 11, (batch, time)), rng.integers(0, time + 1, batch)
        assert_matches(engine(*given), lt.reference(model)(*given))


def test_values_beyond_the_range_of_fp16_are_exact_in_fp32(device):
    model = stack_model("rnn", activation={"name": "relu"}, layers=2)
    x = draw(3, 4, 5) * np.array([1e-6, 1, 1e9], "float32")[:, None, None]
    got, want = lt.build_engine(model)(x), lt.reference(model)(x)
    assert want.max() > 1e8
    assert (np.abs(got - want).max((1, 2)) < 1e-5 * want.max((1, 2))).all()


def test_a_stream_keeps_its_state_and_can_be_moved(device):
    model, x = stack_model(layers=2), draw(2, 9, 5)
    engine = lt.build_engine(model, streaming=True)
    first, other = engine(x[:, :4]), engine.stream()
    other.state = engine.state
    for runner in (engine, other):
        assert_matches(np.concatenate([first, runner(x[:, 4:])], 1), lt.reference(model)(x))
    with pytest.raises(lt.Error, match="call reset"):
        engine(x[:1])
    engine.reset()
    assert_matches(engine(x[:1]), lt.reference(model)(x[:1]))


@pytest.mark.parametrize("strategy", ["auto", "loop"])
def test_a_pool_advances_any_subset(device, strategy):
    model, x = stack_model(layers=2), draw(6, 8, 5)
    pool = lt.build_engine(model, shapes={"time": 1}, streaming=True, strategy=strategy).pool(6)
    rng, done, want = np.random.default_rng(0), np.zeros(6, int), lt.reference(model)(x)
    for _ in range(8):
        ids = rng.permutation(6)[: rng.integers(1, 7)]
        assert_matches(pool(ids, x[ids, done[ids], None]), want[ids, done[ids], None])
        done[ids] += 1
    before = pool.state
    with pytest.raises(lt.Error, match="2 id"):
        pool([0, 1], x[:3, :1])
    assert_matches(pool.state, before, 0)
    pool.reset([4])
    assert_matches(pool([4], x[4:5, :1]), want[4:5, :1])


def test_the_kernels_are_saved_beside_a_complete_plain_plan(device, tmp_path):
    model, x, path = classifier(136), draw(2, 4, 5), tmp_path / "m.plan"
    lt.build_engine(model).save(path)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["m.plan", "m.plan.json", "m.plan.kernels"]
    engine = lt.load_engine(path)
    assert_matches(engine(x), lt.reference(model)(x))
    assert "(LSTM of 136 units, backward): a persistent kernel" in engine.summary()
    (tmp_path / "m.plan.kernels").unlink()
    with pytest.warns(UserWarning, match=r"m\.plan\.kernels is missing, so the slower plain plan runs"):
        engine = lt.load_engine(path)
    assert_matches(engine(x), lt.reference(model)(x))
    assert "a TensorRT loop, because the .kernels file was not beside the plan" in engine.summary()


def test_damaged_and_newer_kernel_files_are_refused(mock, tmp_path):
    lt.build_engine(stack_model()).save(tmp_path / "m.plan")
    kernels, info = tmp_path / "m.plan.kernels", tmp_path / "m.plan.json"
    kernels.write_bytes(kernels.read_bytes()[:-1] + b"x")
    with pytest.raises(lt.Error, match=r"m\.plan\.kernels: it is damaged, or from another build"):
        lt.load_engine(tmp_path / "m.plan")
    fields = json.loads(info.read_text())
    fields["kernels"]["format"] += 1
    info.write_text(json.dumps(fields))
    with pytest.raises(lt.Error, match="from a newer release"):
        lt.load_engine(tmp_path / "m.plan")


def test_a_layer_that_does_not_fit_the_gpu_runs_in_the_plain_plan(mock):
    mock.attributes |= {"MULTIPROCESSOR_COUNT": 2, "CLUSTER_LAUNCH": 0}
    model, x = stack_model(hidden=300), draw(2, 3, 5)
    engine = lt.build_engine(model)
    with pytest.warns(UserWarning, match="plain plan runs.*layer 0, of 300 units in fp32, does not fit"):
        assert_matches(engine(x), lt.reference(model)(x))
    assert "a TensorRT loop, because on this mock GPU" in engine.summary()


def test_without_nvrtc_the_plain_plan_runs(mock, monkeypatch):
    monkeypatch.setattr(loaded_program, "why_no_compiler", lambda: "NVRTC was not found")
    model, x = stack_model(), draw(2, 3, 5)
    with pytest.warns(UserWarning, match="plain plan runs.*NVRTC was not found"):
        assert_matches(lt.build_engine(model)(x), lt.reference(model)(x))


def test_cells_that_do_not_fit_together_run_one_after_another(mock):
    mock.attributes |= {"MULTIPROCESSOR_COUNT": 10, "CLUSTER_LAUNCH": 0}
    model, x = stack_model(hidden=256, bidirectional=True), draw(20, 3, 5)
    assert_matches(lt.build_engine(model)(x), lt.reference(model)(x))
    assert len(mock.calls("kernel")) == 2


def test_after_a_warm_up_tensorrt_meets_no_new_shape_and_nothing_is_allocated(mock):
    engine = lt.build_engine(classifier(136), shapes={"batch": (1, 2, 9), "time": (1, 4, 12)})
    engine.warm_up()
    met, inputs = set(mock.calls("shape")), [mock.library.array(draw(b, t, 5)) for b in (1, 5, 9) for t in (1, 7, 12)]
    mock.log.clear()
    for x in inputs:
        engine(x)
    assert met and set(mock.calls("shape")) <= met
    assert len(mock.calls("cuMemAlloc")) == len(inputs)  # the results


def test_the_chunk_size_follows_the_traffic_but_not_each_call():
    stage = PlanStage(plan="", inputs=(), outputs=(), row_classes=ROW_CLASSES, row_cost=2_000_000)
    size, rng = ChunkSize(stage, 132), np.random.default_rng(0)

    def chosen(calls):
        return [size.choose(size.costs(rows), Call()) for rows in calls]

    assert np.count_nonzero(np.diff(chosen(rng.integers(1, 17, 300) * rng.integers(10, 200, 300)))) <= 12
    assert chosen([30_000] * 5)[-1] >= 6144
    assert chosen([20] * 100)[-1] == 64


def test_device_arrays_are_used_in_place_unless_tensorrt_needs_them_aligned(mock):
    model, x = stack_model(hidden=136), draw(4, 6, 5)
    engine, on_device = lt.build_engine(model, (x[1:],)), mock.library.array(x)
    assert_matches(engine(on_device[:3]), lt.reference(model)(x[:3]))
    assert_matches(engine(on_device[1:]), lt.reference(model)(x[1:]))
    assert not mock.calls("copy")


@pytest.mark.parametrize("options", [{}, {"strategy": "loop", "shapes": {"time": 4}}])
def test_a_captured_call_outlives_calls_of_other_shapes(mock, options):
    model, x = classifier(136), mock.library.array(draw(3, 4, 5))
    engine, stream = lt.build_engine(model, **options), mock.library.stream
    engine(x)
    mock.cuStreamBeginCapture(stream, None)
    y = engine(x)
    _, graph = mock.cuStreamEndCapture(stream)
    engine(draw(40, 4, 5))
    x[...] = draw(3, 4, 5, seed=1)
    mock.cuGraphLaunch(graph, stream)
    assert_matches(y, lt.reference(model)(np.asarray(x)))


def test_a_capture_needs_a_call_before_it(mock):
    engine = lt.build_engine(classifier(136))
    engine.summary()
    mock.cuStreamBeginCapture(mock.library.stream, None)
    with pytest.raises(lt.Error, match="call it once with inputs of these shapes just before"):
        engine(mock.library.array(draw(3, 4, 5)))


def test_a_capture_refuses_an_input_from_the_host(mock):
    engine = lt.build_engine(tagger())
    tokens = mock.library.array(np.zeros((1, 3), np.int64))
    engine(tokens, [2])
    mock.cuStreamBeginCapture(mock.library.stream, None)
    with pytest.raises(lt.Error, match="give every input as a CUDA tensor"):
        engine(tokens, [2])


def test_each_threads_own_default_stream_waits_for_the_others(mock):
    engine, x = lt.build_engine(stack_model()), mock.library.array(draw(2, 3, 5))
    mock.library.stream = 2
    for _ in range(3):  # a new thread tends to get the id of the last that ended
        (thread := threading.Thread(target=engine, args=(x,))).start()
        thread.join()
    assert len(mock.calls("cuStreamWaitEvent")) == 3


def test_an_engine_in_a_cycle_waits_for_its_last_call_before_it_frees_anything(mock):
    engine = lt.build_engine(classifier(136))
    engine(draw(2, 3, 5))
    engine.cycle = engine
    mock.log.clear()
    del engine
    gc.collect()
    releases = [name for name, *_ in mock.log if name.endswith(("Synchronize", "EventDestroy", "Free"))]
    assert releases[0] == "cuEventSynchronize" and {"cuEventDestroy", "cuMemFree"} <= set(releases)


@pytest.mark.gpu
@pytest.mark.parametrize("strategy", ["auto", "loop"])
def test_hundreds_of_shapes(strategy):
    """TensorRT-RTX keeps something for each shape, and has crashed on it."""
    torch = pytest.importorskip("torch")

    class Crnn(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.convolve, self.lstm = torch.nn.Conv1d(40, 64, 3, padding=1), torch.nn.LSTM(64, 160)

        def forward(self, x):
            return self.lstm(self.convolve(x).relu().permute(2, 0, 1))[0]

    module, rng = Crnn().requires_grad_(False), np.random.default_rng(0)
    engine = lt.build_engine(lt.read(module, (torch.randn(2, 40, 9),)), strategy=strategy)
    engine.warm_up()
    for call in range(300):
        x = draw(rng.integers(1, 17), 40, rng.integers(10, 200), seed=call)
        y = engine(x)
        if call % 20 == 0:
            assert_matches(y, module(torch.from_numpy(x)).numpy())
