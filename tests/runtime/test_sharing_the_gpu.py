"""What only a real GPU can show: the caller's own CUDA graphs, calls that queue up, and engines side by side."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lstmtrt_direct as lt
from tests.models import classifier, stack_model
from tests.support import assert_matches

pytestmark = pytest.mark.gpu
torch = pytest.importorskip("torch")


def assert_right(model, x, y):
    assert_matches(y.cpu().numpy(), lt.reference(model)(x.cpu().numpy()))


def captured(engine, x):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = engine(x)
    return graph, x, y


@pytest.mark.parametrize(
    ("hidden", "options"),
    [
        (20, {}),
        (136, {}),
        (700, {}),
        (136, {"shapes": {"batch": 3, "time": 9}}),
        (136, {"shapes": {"batch": 3, "time": 9}, "strategy": "loop"}),
        (136, {"shapes": {"time": 9}, "strategy": "loop"}),
    ],
)
def test_the_callers_graphs_outlive_each_other_and_ordinary_calls(hidden, options):
    model = classifier(hidden)
    engine = lt.build_engine(model, **options)
    engine(torch.randn(3, 9, 5, device="cuda"))
    graphs = [captured(engine, torch.randn(3, 9, 5, device="cuda")) for _ in range(2)]
    other = torch.randn(options.get("shapes", {}).get("batch", 50), 9, 5, device="cuda")
    for _ in range(3):
        assert_right(model, other, engine(other))
    graphs.append(captured(engine, other))
    for graph, x, y in graphs * 2:
        x.normal_()
        graph.replay()
        assert_right(model, x, y)


def test_a_captured_stream_carries_its_state():
    model, x = stack_model(layers=2), torch.randn(2, 6, 5, device="cuda")
    engine, frame = lt.build_engine(model, streaming=True), x[:, :1].clone()
    engine(frame)
    graph, _, y = captured(engine, frame)
    engine.reset()
    ys = []
    for time in range(6):
        frame.copy_(x[:, time : time + 1])
        graph.replay()
        ys.append(y.clone())
    assert_right(model, x, torch.cat(ys, 1))


def test_calls_of_many_shapes_can_wait_in_one_queue():
    model, rng = classifier(136), np.random.default_rng(0)
    engine = lt.build_engine(model)
    engine.warm_up()
    xs = [torch.randn(int(rng.integers(1, 65)), int(rng.integers(1, 9)), 5, device="cuda") for _ in range(30)]
    torch.cuda._sleep(500_000_000)
    for x, y in zip(xs, [engine(x) for x in xs]):
        assert_right(model, x, y)


def test_layers_that_start_early_wait_for_their_input():
    model = stack_model(hidden=24, layers=5)
    engine, xs = lt.build_engine(model), [torch.randn(2, 300, 5, device="cuda") for _ in range(4)]
    for x, y in zip(xs, [engine(x) for x in xs]):
        assert_right(model, x, y)


def test_engines_that_each_need_most_of_the_gpu_take_turns():
    model, x = stack_model(hidden=1000), torch.randn(9, 6, 5, device="cuda")
    engines = [lt.build_engine(model, (x,)) for _ in range(3)]
    busy = torch.randn(4096, 4096, device="cuda")

    def run(engine):
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            results = [(engine(x), busy @ busy if call % 20 == 0 else None)[0] for call in range(200)]
        stream.synchronize()
        return results

    torch.cuda.synchronize()
    with ThreadPoolExecutor(3) as pool:
        first, *others = (y for results in pool.map(run, engines) for y in results)
    assert_right(model, x, first)
    assert all(torch.equal(y, first) for y in others)
