import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.api.building import prepare_build
from lstmtrt_direct.build.spec import BuildSpec
from lstmtrt_direct.check.comparison import networks
from lstmtrt_direct.check.comparison.drawing import draw_inputs
from lstmtrt_direct.schema import Builder, compose, ops
from lstmtrt_direct.system.cuda import why_no_gpu
from tests.check.ports import Port
from tests.models import random_cell, stack_model
from tests.support import ROOT

X = np.random.default_rng(0).standard_normal((3, 6, 5)).astype(np.float32)
SEQ2SEQ = ROOT / "weights/reverse_seq2seq"


def ran(report):
    return [run["runner"] for run in report.to_dict()["runs"] if run["ran"]]


def comparison(report, runner):
    return next(each for each in report.to_dict()["comparisons"] if each["runner"] == runner)


def kinds(report):
    return [cause["kind"] for cause in report.to_dict()["causes"]]


def pointwise_model(function):
    builder = Builder()
    x = builder.input("x", "float32", ["batch", "time", 5])
    with builder.at("head"):
        return builder.finish([("y", function(x))], source="a test")


def stateful_model():
    builder = Builder()
    x, h = builder.input("x", "float32", [3, "time", 5]), builder.input("h", "float32", [3, 4])
    y, final = compose.recurrent(random_cell(np.random.default_rng(0), "gru", 5, 4), x.swap(0, 1), [h])
    return builder.finish([("y", y.swap(0, 1))], source="a test", states=[(h, final)])


@pytest.mark.skipif(not why_no_gpu(), reason="there is a GPU")
def test_a_simulation_is_never_shown_as_a_gpu_result():
    report = lt.verify(stack_model())
    assert report.ok
    assert ran(report) == ["reference", "simulation"]
    assert str(report).startswith(
        "Source not compared (the network matches the float64 reference; nothing ran on a GPU)"
    )
    assert "Simulated network (on the CPU)" in str(report)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp32", "tf32", "fp16"])
@pytest.mark.parametrize("model", [stack_model(layers=2, bidirectional=True), stateful_model()], ids=["stack", "state"])
def test_the_engine_runs_where_there_is_a_gpu(model, precision):
    report = lt.verify(model, precision=precision)
    assert report.ok, report
    assert ran(report) == ["reference", "simulation", "gpu"]


@pytest.mark.gpu
def test_the_given_engine_is_the_one_that_runs():
    report = lt.verify(stack_model(), X, engine=lt.build_engine(stack_model(seed=1), X))
    assert comparison(report, "simulation")["ok"]
    assert not comparison(report, "gpu")["ok"]


def test_a_given_engine_sets_the_precision_and_the_sizes():
    model = stack_model()
    engine = lt.build_engine(model, shapes={"batch": 2, "time": 4}, precision="fp16")
    found = lt.verify(model, engine=engine).to_dict()
    assert (found["precision"], found["inputs"]) == ("fp16", "random inputs: x (2, 4, 5)")
    assert all(each["ok"] for each in found["comparisons"])
    assert (found["ok"], found["unverified"]) == (
        (False, "the given engine could not run here; leave it out to verify by simulation alone")
        if why_no_gpu()
        else (True, "")
    )
    with pytest.raises(lt.Error, match="was built in fp16"):
        lt.verify(model, engine=engine, precision="fp32")
    with pytest.raises(lt.Error, match="that the engine was built from"):
        lt.verify(stack_model(hidden=3), engine=engine)


@pytest.mark.parametrize(
    ("strategy", "runner", "spoiled", "layer", "direction"),
    [("loop", "simulation", 1, "layer 0", "backward"), ("persistent", "plain_simulation", 2, "layer 1", "forward")],
)
def test_a_fault_in_the_network_is_traced_to_its_layer(monkeypatch, strategy, runner, spoiled, layer, direction):
    define = BuildSpec.define

    def define_wrongly(spec, builder):
        nodes = list(spec.model.graph.nodes)
        layers = [i for i, node in enumerate(nodes) if isinstance(node.op, ops.Recurrent)]
        if not layers:  # a plan that runs beside the kernels
            return define(spec, builder)
        op = nodes[layers[spoiled]].op
        op = op.model_copy(update={"cell": op.cell.model_copy(update={"bias": op.cell.bias + 1})})
        nodes[layers[spoiled]] = nodes[layers[spoiled]].model_copy(update={"op": op})
        model = spec.model.model_copy(update={"graph": spec.model.graph.model_copy(update={"nodes": tuple(nodes)})})
        return define(BuildSpec(model, spec.ranges, spec.options, spec.backend), builder)

    monkeypatch.setattr(BuildSpec, "define", define_wrongly)
    report = lt.verify(stack_model(layers=3, bidirectional=True), X, strategy=strategy)
    first = comparison(report, runner)["first_difference"]
    assert not report.ok
    assert (first["relation"], first["layers"]) == ("in", [{"layer": layer, "direction": direction}])
    assert len(first["error_by_step"]) == 6


def test_the_error_is_given_by_time_step():
    model = stack_model()
    y = lt.reference(model)(X)
    y[1, 4, 2] += 0.25
    (output,) = comparison(lt.verify(model, X, y), "reference")["outputs"]
    assert output["absolute_error"] == pytest.approx(0.25)
    assert np.nonzero(output["error_by_step"])[0].tolist() == [4]
    assert output["remark"] == "1 of 126 values differ"


@pytest.mark.parametrize(
    ("spoil", "remark"),
    [
        (lambda y: y[:, :4], "has shape (3, 6, 5), expected (3, 4, 5)"),
        (lambda y: y[:1], "expected (1, 6, 5)"),  # which would broadcast
        (lambda y: y[..., None], "expected (3, 6, 5, 1)"),
        (lambda y: np.float32(1), "expected ()"),
        (lambda y: (y, y), "the model has only 1 output(s)"),
        (lambda y: (), "no expected output was given"),
        (lambda y: np.where(y == y.max(), np.nan, y), "0 of 90 values are NaN or infinite, against 1 expected"),
    ],
)
def test_other_shapes_and_nan_differ(spoil, remark):
    report = lt.verify(pointwise_model(lambda x: x * 2.0), X, spoil(2 * X))
    assert not report
    assert remark in str(report)


@pytest.mark.parametrize(("rows", "ok"), [(slice(1), True), (slice(None), False)])
def test_nan_on_both_sides_agrees_unless_there_is_nothing_else(rows, ok):
    x = X.copy()
    x[rows] = np.nan
    assert lt.verify(pointwise_model(lambda x: x * 2.0), x, 2 * x).ok == ok


def test_masked_scores_do_not_hide_errors_in_the_rest():
    x = np.where(X > -1, np.float32(-1e9), X)
    assert not lt.verify(pointwise_model(lambda x: x * 2.0), x, 2 * x + 0.01).ok


def test_integers_must_be_equal_however_large():
    model, x = pointwise_model(lambda x: x.cast("int")), np.full((1, 2, 5), 1e6, np.float32)
    assert lt.verify(model, x, x.astype(np.int64)).ok
    assert not lt.verify(model, x, x.astype(np.int64) + 1).ok


@pytest.mark.parametrize(("steps", "ok"), [(8, True), (7, False)])
def test_only_padding_may_be_left_out(steps, ok):
    port = Port(lengths=True, states_out=False, directions=1)
    assert (port.sizes[1], port.inputs[1].max()) == (9, 8)
    assert lt.verify(port.model(), port.inputs, port.outputs()[0][:, :steps]).ok == ok


@pytest.mark.parametrize(("steps", "ok"), [(9, True), (4, True), (3, False)])
def test_a_decoder_may_be_padded_longer_than_its_source(steps, ok):
    pytest.importorskip("tensorflow")
    inputs = np.int32([[3, 4, 5], [7, 8, 0]]), np.int32([3, 2])
    ids = np.pad([[5, 4, 3, 2], [8, 7, 2, 0]], [(0, 0), (0, 5)])
    assert lt.verify(SEQ2SEQ / "model.ckpt", inputs, (ids[:, :steps], np.int32([4, 3]))).ok == ok


@pytest.mark.parametrize(
    ("resets", "warm_ups", "causes"),
    [(False, 0, []), (True, 0, ["state_not_carried"]), (False, 1, ["state_not_reset"])],
)
def test_a_stateful_model_takes_chunks(tmp_path, resets, warm_ups, causes):
    model, chunks, outputs = stateful_model(), np.stack([X, -X, X / 2]), []
    runner = lt.reference(model)
    for x in [*chunks] * (1 + warm_ups):
        outputs.append(runner(x))
        if resets:
            runner.reset()
    np.savez(tmp_path / "io.npz", in_0=chunks, out_0=outputs[-3:])
    report = lt.verify(model, io=tmp_path / "io.npz")
    assert (report.ok, kinds(report)) == (not causes, causes)
    assert len(comparison(report, "reference")["outputs"][0]["error_by_step"]) == 18


def test_a_streaming_build_takes_chunks():
    model = stack_model()
    whole = lt.reference(model)(X)
    assert lt.verify(model, np.stack(np.split(X, 2, 1)), np.stack(np.split(whole, 2, 1)), streaming=True).ok


def test_an_unknown_initial_state_gets_a_hint_but_no_cause():
    model, x = stack_model(), np.tile(X, (1, 8, 1))
    report = lt.verify(model, x[:, 3:], lt.reference(model)(x)[:, 3:])
    assert kinds(report) == []
    assert "Compare the initial states" in str(report)


def test_fp16_is_called_safe_where_it_is():
    report = lt.verify(stack_model(), X, precision="fp16")
    assert "fp16 is safe" in str(report)
    assert 1e-4 < comparison(report, "simulation")["outputs"][0]["error"] < 1e-2


def test_fp16_overflow_is_placed():
    model = pointwise_model(lambda x: (x * 3e4) @ x.builder.constant(np.eye(5)) / 3e4)
    report = lt.verify(model, X, precision="fp16")
    assert (report.ok, kinds(report)) == (False, ["fp16_overflow"])
    assert "fp16 is not safe" in str(report)
    assert "head reaches" in str(report)
    assert lt.verify(model, X).ok


def test_drawn_inputs_are_seeded_valid_and_padded():
    builder, rng = Builder(), np.random.default_rng(0)
    tokens, lengths = builder.input("tokens", "int32", ["batch", "time"]), builder.input("n", "int64", ["batch"])
    frames = builder.input("frames", "float32", ["batch", "time", 5])
    embedded = builder.constant(rng.standard_normal((4, 5))).apply(ops.Gather(axis=0), tokens)
    is_padding = tokens.apply(ops.Binary(function="equal"), builder.constant(0)).unsqueeze(2)
    is_blank = frames.apply(ops.Binary(function="equal"), builder.constant(-1.0))
    x = compose.where(is_padding, 0.0, embedded) + compose.where(is_blank, 0.0, frames)
    y = compose.recurrent(random_cell(rng, "gru", 5, 3), x.swap(0, 1), lengths=lengths)[0]
    model = builder.finish([("y", y)], source="a test")
    signature = prepare_build(model, None, {"shapes": {"time": 9}}).signature

    first, second = draw_inputs(model, signature), draw_inputs(model, signature)
    ids, counts, values = (x[0] for x in first)
    assert all(np.array_equal(a, b) for a, b in zip(first, second))
    assert set(ids.ravel()) == {0, 1, 2, 3}
    assert counts.tolist() == (ids != 0).sum(1).tolist() == (values != -1).all(2).sum(1).tolist() == [9, 6, 3]


def test_without_tensorrt_the_reference_is_still_compared(monkeypatch):
    def no_backend(name):
        raise lt.Error("no TensorRT can be imported")

    monkeypatch.setattr(networks, "load_backend", no_backend)
    port = Port()
    report = lt.verify(port.model(), port.inputs, port.outputs())
    assert (report.ok, ran(report)) == (True, ["reference"])
    with pytest.raises(lt.Error, match="nothing to compare"):
        lt.verify(port.model())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"expected": X}, "give example_inputs too"),
        ({"example_inputs": X, "io": "io.npz"}, "leave out either"),
        ({"example_inputs": (X, X)}, "got 2 input"),
        ({"example_inputs": ()}, "got 0 input"),
        ({"example_inputs": X[None]}, "has shape"),
        ({"example_inputs": X, "expected": "y"}, "expected output 0 is a str"),
        ({"engine": "model.plan"}, "engine is a str"),
        ({"precision": "int8"}, "precision is 'int8'"),
        ({"forget_bais": 1}, "not a fact"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(lt.Error, match=message):
        lt.verify(stack_model(), **arguments)
