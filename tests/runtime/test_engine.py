"""The engine with the plain plan and its CUDA graphs, and what holds for any engine."""

import gc
import os
import re
import shutil
import subprocess
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.runtime import contexts, executor
from lstmtrt_direct.runtime.plan import Plan
from lstmtrt_direct.system import cuda
from lstmtrt_direct.system.backend import load_backend
from tests.models import stack_model, tagger
from tests.support import assert_matches


def draw(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, "float32")


def uses_graph(engine):
    return last_context(engine).graph is not None


def last_context(engine):
    selection = engine._session().selection
    return list(selection._routes.values())[-1].steps[0].executor.contexts[-1]


def loop_engine(*arguments, **options):
    return lt.build_engine(*arguments, strategy="loop", **options)


def test_a_replayed_graph_gives_fresh_results_that_the_caller_keeps(device):
    model = stack_model(bidirectional=True)
    engine = loop_engine(model, (draw(3, 9, 5),))
    xs = [draw(3, 9, 5, seed=seed) for seed in range(4)]
    results = [engine(x) for x in xs]
    assert uses_graph(engine)
    assert_matches(results, [lt.reference(model)(x) for x in xs])


def test_a_graph_follows_the_batch(device):
    model = stack_model(layers=2)
    engine = loop_engine(model, shapes={"batch": (1, 2, 9), "time": 6})
    for seed, batch in enumerate([2, 2, 2, 9, 1, 2, 9, 9, 9]):
        x = draw(batch, 6, 5, seed=seed)
        assert_matches(engine(x), lt.reference(model)(x))
    assert uses_graph(engine)


def test_batch_sizes_that_alternate_keep_their_graphs(device):
    if not load_backend().shares_profiles:
        pytest.skip("this TensorRT gives a dynamic plan one context")
    model = stack_model()
    engine, graphs = loop_engine(model, shapes={"batch": (1, 2, 9), "time": 6}), []
    for seed, batch in enumerate([2, 5, 9] * 5):
        x = draw(batch, 6, 5, seed=seed)
        assert_matches(engine(x), lt.reference(model)(x))
        graphs.append(engine._session().selection.main.executors[0].contexts[-1].graph)
    assert None not in graphs[-6:]


def test_a_dynamic_plan_has_one_context_before_tensorrt_10(mock, monkeypatch):
    model = stack_model()
    monkeypatch.setattr(type(load_backend()), "shares_profiles", False)
    engine = loop_engine(model, shapes={"batch": (1, 2, 9), "time": 6})
    for seed, batch in enumerate([2, 2, 5, 5, 2, 5]):
        x = draw(batch, 6, 5, seed=seed)
        assert_matches(engine(x), lt.reference(model)(x))
    assert len(engine._session().selection.main.executors[0].contexts) == 1


@pytest.mark.parametrize(("batch", "captures_on_rtx"), [(2, 1), ((1, 2, 3), 3)])
def test_a_graph_is_captured_again_while_quicker_kernels_may_arrive(device, batch, captures_on_rtx, monkeypatch):
    model, graphs, seconds = stack_model(), [], 0
    engine = loop_engine(model, shapes={"batch": batch, "time": 6})
    for module in (contexts, executor):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: seconds))
    for seed, pause in enumerate([0, 0, 0.1, 1, 0.1, 40, 1000]):
        seconds += pause
        x = draw(2, 6, 5, seed=seed)
        assert_matches(engine(x), lt.reference(model)(x))
        graphs.append(last_context(engine).graph)
    assert len(set(map(id, graphs[1:]))) == (captures_on_rtx if load_backend().is_rtx else 1)


def test_a_plan_without_its_json_runs_and_survives_a_failed_capture(device, tmp_path):
    model = stack_model()
    loop_engine(model).save(tmp_path / "model.plan")
    (tmp_path / "model.plan.json").unlink()
    engine = lt.load_engine(tmp_path / "model.plan")
    for seed, shape in enumerate([(2, 7)] * 4 + [(64, 30), (1, 1)]):
        x = draw(*shape, 5, seed=seed)
        assert_matches(engine(x), lt.reference(model)(x))
    with pytest.raises(lt.Error, match=r"has shape \(65, 3, 5\).*1\.\.64"):
        engine(draw(65, 3, 5))


def test_buckets_are_exact_and_survive_saving(device, tmp_path):
    model = stack_model(layers=2, bidirectional=True)
    loop_engine(model, shapes={"batch": (1, 2, 3), "time": (1, 8, 14)}, buckets=(6, 12)).save(tmp_path / "m.plan")
    engine = lt.load_engine(tmp_path / "m.plan")
    for seed, shape in enumerate([(3, 12), (3, 1), (1, 14), (2, 6), (2, 7), (2, 11), (2, 5), (2, 9)]):
        x = draw(*shape, 5, seed=seed)
        assert_matches(engine(x), lt.reference(model)(x))
    assert uses_graph(engine)


@pytest.mark.gpu
@pytest.mark.parametrize("strategy", ["auto", "loop"])
def test_cuda_tensors_stay_on_the_device(strategy):
    torch = pytest.importorskip("torch")
    model = tagger()
    engine = lt.build_engine(model, shapes={"batch": 3, "time": (1, 4, 8)}, buckets=(8,), strategy=strategy)
    for seed, stream in enumerate([torch.cuda.current_stream(), torch.cuda.Stream(), torch.cuda.Stream()]):
        tokens, lengths = np.random.default_rng(seed).integers(0, 11, (6, 3)).T, [6, 2, 0]
        with torch.cuda.stream(stream):
            scores, tags = engine(torch.tensor(tokens.T.copy(), device="cuda", dtype=torch.int32).T, lengths)
            assert (scores.is_cuda, tags.dtype) == (True, torch.int64)
            assert_matches((scores.cpu().numpy(), tags.cpu().numpy()), lt.reference(model)(tokens, lengths))


@pytest.mark.gpu
def test_ids_out_of_range_are_refused_on_the_host_and_clamped_on_the_device():
    torch = pytest.importorskip("torch")
    engine = lt.build_engine(tagger(), shapes={"batch": 1, "time": 3})
    with pytest.raises(lt.Error, match=r"'tokens' holds 11.*0\.\.10"):
        engine([[0, 11, 1]], [3])
    scores, _ = engine(torch.tensor([[-5, 99, 1]], device="cuda"), torch.tensor([7], device="cuda"))
    assert_matches(scores.cpu().numpy(), engine([[0, 10, 1]], [3])[0])
    with pytest.raises(lt.Error, match="CUDA tensor of float32; convert it to int64"):
        engine(torch.zeros(1, 3, device="cuda"), [3])


@pytest.mark.gpu
def test_cupy_arrays():
    cupy = pytest.importorskip("cupy")
    model, x = stack_model(), draw(2, 4, 5)
    y = lt.build_engine(model, (x,))(cupy.asarray(x))
    assert isinstance(y, cupy.ndarray)
    assert_matches(y.get(), lt.reference(model)(x))


@pytest.mark.parametrize("strategy", ["auto", "loop"])
def test_threads_share_an_engine(device, strategy):
    model = stack_model()
    engine = lt.build_engine(model, shapes={"batch": (1, 2, 3), "time": 5}, strategy=strategy)
    xs = [draw(1 + seed // 5 % 3, 5, 5, seed=seed) for seed in range(60 if device else 600)]
    with ThreadPoolExecutor(8) as pool:
        assert_matches(list(pool.map(engine, xs)), [lt.reference(model)(x) for x in xs])


def test_a_plan_from_another_tensorrt_is_explained(device, tmp_path):
    engine = lt.build_engine(stack_model(), (draw(1, 2, 5),))
    info = engine._plan.info.model_copy(update={"backend_version": "0.1"})
    with pytest.raises(lt.Error, match=r"could not load the plan.*The plan is for TensorRT.* 0\.1.*build again"):
        lt.Engine(Plan(b"from another release" * 100, info))(draw(1, 2, 5))


def test_a_second_start_gets_the_kernels_that_the_first_compiled(mock, tmp_path, monkeypatch):
    monkeypatch.setenv("LSTMTRT_CACHE", str(tmp_path / "cache"))
    x = draw(2, 4, 5)
    loop_engine(stack_model(), (x,)).save(tmp_path / "m.plan")
    for handed_to_tensorrt in ([], [(b"compiled",)]):
        lt.load_engine(tmp_path / "m.plan")(x)
        assert mock.calls("cache") == handed_to_tensorrt


@pytest.mark.gpu
def test_tensorrts_objects_are_freed_before_those_that_made_them():
    x, freed = draw(2, 4, 5), []
    engine = loop_engine(stack_model(), (x,))
    engine(x)
    own = [*(["_kernels", "_config"] if load_backend().is_rtx else []), "engine", "_runtime"]
    order = ["graph", "_context", *own]
    for name in order:
        owner = engine._session().selection.main.executors[0] if name in own else last_context(engine)
        weakref.finalize(getattr(owner, name), freed.append, name)
    del engine, owner
    gc.collect()
    assert freed == order


def device_bytes():
    """This process's share. Containers hide it, which leaves the whole GPU's."""
    query = ["nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"]
    listing = subprocess.run(query, capture_output=True, text=True).stdout if shutil.which(query[0]) else ""
    if own := re.search(rf"^{os.getpid()}, (\d+)$", listing, re.MULTILINE):
        return int(own[1]) * 2**20
    if "PYTEST_XDIST_WORKER" in os.environ:
        pytest.skip("needs the GPU to itself")
    with cuda.on_gpu(0):
        _, free, total = cuda.driver().cuMemGetInfo()
    return total - free


def memory_in_use():
    """Bytes on the device, and on the host."""
    gc.collect()
    host = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return np.array([device_bytes(), host])


def growth_in_mib(work, repeats):
    for _ in range(repeats // 10):
        work()
    before = memory_in_use()
    for _ in range(repeats):
        work()
    growth = (memory_in_use() - before) / 2**20
    print(f"growth in MiB (device, host) over {repeats} repeats: {growth}")
    return growth


@pytest.mark.gpu
def test_calls_leak_nothing():
    x = draw(8, 16, 5)
    engine = lt.build_engine(stack_model(hidden=256), (x,))
    assert (growth_in_mib(lambda: engine(x), 10_000) < 2).all()


@pytest.mark.gpu
def test_reloads_leak_nothing(tmp_path, request):
    if load_backend().version.startswith("1.5."):
        reason = "TensorRT-RTX 1.5 keeps 0.7 MiB for each execution context, also when called with none of our code"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    x = draw(8, 16, 5)
    lt.build_engine(stack_model(hidden=256), (x,)).save(tmp_path / "model.plan")
    growth = growth_in_mib(lambda: lt.load_engine(tmp_path / "model.plan")(x), 100)
    assert (growth < [4, 32]).all()  # each load holds over 10 MiB
