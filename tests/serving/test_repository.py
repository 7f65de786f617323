"""Model repositories, read with Triton's own protobuf. No server is involved."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.api.building import prepare_build
from lstmtrt_direct.passes.rows import mixes_rows
from lstmtrt_direct.runtime.engine import Engine
from lstmtrt_direct.runtime.plan import Plan, PlanInfo, digest
from lstmtrt_direct.schema import Builder, compose
from lstmtrt_direct.serving.triton import export_repository
from tests.models import random_cell, stack_model

schema = pytest.importorskip("tritonclient.grpc.model_config_pb2")
text_format = pytest.importorskip("google.protobuf.text_format")

OPEN = {"batch": (1, 4, 16), "time": (1, 8, 32)}


def engine_of(model, version="10.8.0", **options):
    """Only the plan's description decides the configuration, so the plan itself is a few bytes."""
    info = PlanInfo(
        backend="tensorrt",
        backend_version=version,
        compute_capability="8.7",
        precision="fp32",
        capturable=True,
        sha256=digest(b"plan"),
        signature=prepare_build(model, None, options).signature,
    )
    return Engine(Plan(b"plan", info))


def exported(engine, folder, name="model"):
    home = export_repository(engine, folder, name)
    assert home == folder / name
    assert (home / "1" / "model.plan").read_bytes() == engine._plan.content
    return text_format.Parse((home / "config.pbtxt").read_text(), schema.ModelConfig())


def small_model(head=lambda y, h: h, *, time_major=False, name="x"):
    builder = Builder()
    x = builder.input(name, "float32", ["time", "batch", 5] if time_major else ["batch", "time", 5])
    lengths = builder.input("lengths", "int64", ["batch"])
    cell = random_cell(np.random.default_rng(0), "gru", 5, 7)
    y, h = compose.recurrent(cell, x if time_major else x.swap(0, 1), lengths=lengths)
    return builder.finish([("y", head(y, h))], source="test")


def tensors(ports):
    return [(port.name, schema.DataType.Name(port.data_type), list(port.dims)) for port in ports]


def test_an_open_batch_is_batched_dynamically(tmp_path):
    config = exported(engine_of(small_model(lambda y, h: h.argmax(1)), shapes=OPEN), tmp_path)
    assert (config.name, config.platform, config.max_batch_size) == ("model", "tensorrt_plan", 16)
    assert config.WhichOneof("scheduling_choice") == "dynamic_batching"
    assert tensors(config.input) == [("x", "TYPE_FP32", [-1, 5]), ("lengths", "TYPE_INT64", [1])]
    assert tensors(config.output) == [("y", "TYPE_INT32", [1])]
    assert [port.HasField("reshape") for port in (*config.input, *config.output)] == [False, True, True]
    assert not config.input[1].reshape.shape


@pytest.mark.parametrize(
    ("model", "shapes", "x_dims", "y_dims"),
    [
        (small_model(), {"batch": 3, "time": 8}, [3, 8, 5], [3, 7]),
        (small_model(), {"batch": (2, 2, 4), "time": 8}, [-1, 8, 5], [-1, 7]),
        (small_model(time_major=True), OPEN, [-1, -1, 5], [-1, 7]),
        (small_model(lambda y, h: h.unsqueeze(0)), OPEN, [-1, -1, 5], [1, -1, 7]),
        (small_model(lambda y, h: h @ h.swap(0, 1)), OPEN, [-1, -1, 5], [-1, -1]),
    ],
    ids=["fixed", "no batch of one", "time first", "layers first", "batch twice"],
)
def test_other_batches_are_left_to_the_client(model, shapes, x_dims, y_dims, tmp_path):
    config = exported(engine_of(model, shapes=shapes), tmp_path)
    assert (config.max_batch_size, config.WhichOneof("scheduling_choice")) == (0, None)
    assert (list(config.input[0].dims), list(config.output[0].dims)) == (x_dims, y_dims)
    assert not config.input[1].HasField("reshape")


@pytest.mark.parametrize(
    ("head", "mixes"),
    [
        (lambda y, h: y.reshape(-1, 7).softmax().reshape(*y.shape), False),
        (lambda y, h: h.flip(0), True),
        (lambda y, h: h.softmax(0), True),
        (lambda y, h: y.reshape(y.shape[1], y.shape[0], 7), True),
    ],
)
def test_rows_that_affect_each_other_are_noticed(head, mixes):
    assert mixes_rows(small_model(head)) == mixes


@pytest.mark.parametrize(("batch", "max_batch", "dims"), [((1, 4, 16), 16, [7]), (2, 0, [2, 7])])
def test_state_is_implicit_and_starts_at_zero(batch, max_batch, dims, tmp_path):
    config = exported(engine_of(stack_model(), shapes={"batch": batch, "time": 4}, streaming=True), tmp_path)
    assert (config.max_batch_size, config.WhichOneof("scheduling_choice")) == (max_batch, "sequence_batching")
    assert [port.name for port in (*config.input, *config.output)] == ["x", "y"]
    states = config.sequence_batching.state
    assert [(each.input_name, each.output_name) for each in states] == [
        ("state_0_h", "state_0_h_next"),
        ("state_0_c", "state_0_c_next"),
    ]
    for state in states:
        (initial,) = state.initial_state
        assert initial.zero_data and initial.name
        assert list(state.dims) == list(initial.dims) == dims
        assert state.data_type == initial.data_type == schema.TYPE_FP32


def test_a_stream_that_cannot_be_batched_has_the_least_batch(tmp_path):
    config = exported(engine_of(small_model(time_major=True), shapes=OPEN, streaming=True), tmp_path)
    (state,) = config.sequence_batching.state
    assert (config.max_batch_size, list(config.input[0].dims)) == (0, [-1, 1, 5])
    assert list(state.dims) == list(state.initial_state[0].dims) == [1, 7]


@pytest.mark.parametrize(("batch", "graphs"), [((1, 2, 4), [1, 2, 3, 4]), (3, [0]), ((1, 2, 99), [*range(1, 64), 99])])
def test_cuda_graphs_are_on_for_each_batch_size(batch, graphs, tmp_path):
    cuda = exported(engine_of(small_model(), shapes={"batch": batch, "time": 4}), tmp_path).optimization.cuda
    assert (cuda.graphs, [spec.batch_size for spec in cuda.graph_spec]) == (True, graphs)


def test_the_python_backend_gets_every_file_of_the_plan(tmp_path):
    engine = lt.build_engine(small_model(time_major=True), shapes={"batch": (1, 2, 4), "time": (3, 4, 4)})
    with pytest.warns(UserWarning, match=r"'x' travels as \(batch, time, 5\)"):
        home = export_repository(engine, tmp_path, "model", python_backend=True)
    config = text_format.Parse((home / "config.pbtxt").read_text(), schema.ModelConfig())
    assert (config.backend, config.max_batch_size, config.HasField("dynamic_batching")) == ("python", 4, True)
    assert Plan.load(home / "1" / "model.plan") == engine._plan
    assert 'lt.load_engine(folder / "model.plan")' in (home / "1" / "model.py").read_text()


def test_tensorrt_8_takes_32_bit_integers(tmp_path):
    assert exported(engine_of(small_model(), "8.5.3.1"), tmp_path).input[1].data_type == schema.TYPE_INT32


def test_names_are_escaped(tmp_path):
    awkward = 'a/b:0 "quoted" \\ größe\n}'
    config = exported(engine_of(small_model(name=awkward)), tmp_path, 'my "größe" model')
    assert (config.name, config.input[0].name) == ('my "größe" model', awkward)


@pytest.mark.parametrize("name", ["", ".", "..", "../beside", "a/b", "a\\b", ".hidden", "a\0", "a\nb"])
def test_a_name_that_is_no_plain_folder_is_refused(name, tmp_path):
    with pytest.raises(lt.Error, match="the model's name is"):
        export_repository(engine_of(small_model()), tmp_path / "models", name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Engine(Plan(b"plan", None)), "without its .json"),
        (lambda: engine_of(small_model(lambda y, h: h.reduce("sum", [0, 1]))), "'y' is a scalar"),
    ],
)
def test_what_triton_cannot_serve_is_refused(make, message, tmp_path):
    with pytest.raises(lt.Error, match=message):
        export_repository(make(), tmp_path, "model")
    assert not list(tmp_path.iterdir())


def test_a_failed_export_leaves_the_old_one(tmp_path):
    exported(engine_of(small_model()), tmp_path)
    before = (tmp_path / "model" / "config.pbtxt").read_text()
    (tmp_path / "model" / "2").mkdir()
    with pytest.raises(lt.Error, match="holds version 2"):
        export_repository(engine_of(stack_model()), tmp_path, "model")
    (tmp_path / "model" / "2").rmdir()
    (tmp_path / "model" / "1" / "model.plan").unlink()
    (tmp_path / "model" / "1" / "model.plan").mkdir()
    with pytest.raises(lt.Error, match="cannot write"):
        export_repository(engine_of(stack_model()), tmp_path, "model")
    assert (tmp_path / "model" / "config.pbtxt").read_text() == before
    assert sorted(path.name for path in (tmp_path / "model").iterdir()) == ["1", "config.pbtxt"]


def test_a_real_rtx_plan_comes_with_a_warning_and_mixed_rows_are_not_batched(tmp_path):
    pytest.importorskip("tensorrt_rtx")
    engine = lt.build_engine(small_model(lambda y, h: h.flip(0)), shapes={"time": 4}, backend="tensorrt_rtx")
    with pytest.warns(UserWarning, match="Triton's TensorRT backend cannot load this plan, which is for TensorRT-RTX"):
        assert exported(engine, tmp_path).max_batch_size == 0
    assert "cannot load this plan" in (tmp_path / "model" / "config.pbtxt").read_text()
