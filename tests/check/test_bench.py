import json
from functools import partial

import pytest
from rich.console import Console

import lstmtrt_direct as lt
from lstmtrt_direct.api.bench import bench
from lstmtrt_direct.api.bench.timing import in_cuda_graph, measure
from lstmtrt_direct.system.cuda import why_no_gpu
from tests.models import stack_model


def test_a_timing_includes_the_wait_for_the_device(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])

    def spend(microseconds):
        clock[0] += microseconds / 1e6

    assert measure(lambda: spend(2), lambda: spend(40)) == pytest.approx((42, 42, 42))


@pytest.mark.skipif(not why_no_gpu(), reason="there is a GPU")
def test_nothing_is_timed_without_a_gpu():
    with pytest.raises(lt.Error, match="timing needs a GPU"):
        bench(stack_model())


@pytest.mark.gpu
def test_a_module_is_timed_beside_its_engine():
    torch = pytest.importorskip("torch")
    result = bench(torch.nn.LSTM(8, 16), (torch.randn(12, 2, 8),), precision="fp16")
    rows = json.loads(json.dumps(result.to_dict()))["rows"]
    assert [row["name"].split(",")[0] for row in rows] == ["engine", "engine", "PyTorch", "PyTorch"]
    assert all(row["error"] < 1e-2 and row["microseconds"]["median"] > 1 for row in rows)
    Console().print(result)


@pytest.mark.gpu
def test_a_source_that_cannot_run_is_noted():
    result = bench(stack_model(), shapes={"batch": 2, "time": 5})
    assert all(row.name.startswith("engine") for row in result.rows)
    assert "no code to run" in result.notes[0]


@pytest.mark.gpu
def test_a_captured_module_keeps_its_weights():
    torch = pytest.importorskip("torch")
    module, x = torch.nn.Linear(64, 64).requires_grad_(False).cuda(), torch.randn(64, 64, device="cuda")
    expected, replay = module(x), in_cuda_graph(partial(module, x))
    del module, x
    _reusing_freed_memory = [torch.zeros(64, 64, device="cuda") for _ in range(100)]
    torch.testing.assert_close(replay(), expected)
