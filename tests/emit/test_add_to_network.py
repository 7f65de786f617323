"""add_to_network, in networks built by hand."""

import gc
import weakref

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.check.simulator import SimulatedNetwork
from lstmtrt_direct.emit.network import Network
from lstmtrt_direct.runtime.engine import Engine
from lstmtrt_direct.runtime.plan import Plan
from lstmtrt_direct.schema import Builder, compose, dims
from lstmtrt_direct.schema.sizes import Condition
from lstmtrt_direct.system.backend import load_backend
from tests.models import random_cell, stack_model
from tests.support import assert_matches

X = np.random.default_rng(0).standard_normal((3, 6, 5)).astype(np.float32)


class ByHand:
    def __init__(self):
        self.backend = load_backend()
        self.builder = self.backend.create_builder()
        self.network = self.backend.create_network(self.builder)

    def input(self, shape=X.shape, dtype="float32"):
        return self.network.add_input(f"in_{self.network.num_inputs}", self.backend.dtype(dtype), shape)

    def mark(self, outputs):
        for tensor in outputs:
            self.network.mark_output(tensor)

    def simulated(self, *arrays):
        inputs = {f"in_{index}": x for index, x in enumerate(arrays)}
        return tuple(SimulatedNetwork(self.backend.trt, self.network).run(inputs).values())

    def built(self, *profile_shapes):
        config = self.backend.create_config(self.builder, "fp32", for_this_gpu=False)
        if profile_shapes:
            profile = self.builder.create_optimization_profile()
            profile.set_shape("in_0", *profile_shapes)
            config.add_optimization_profile(profile)
        plan = self.builder.build_serialized_network(self.network, config)
        return plan and bytes(plan)


def with_lengths():
    builder = Builder()
    x, lengths = builder.input("x", "float32", ["batch", "time", 5]), builder.input("lengths", "int64", ["batch"])
    y, h, _ = compose.recurrent(random_cell(np.random.default_rng(0), "lstm", 5, 7), x.swap(0, 1), lengths=lengths)
    return builder.finish([("y", y), ("h", h), ("again", h), ("lengths", lengths)], source="test")


@pytest.mark.parametrize("shape", [(3, 6, 5), (-1, 6, 5), (-1, -1, 5), (-1, -1, -1)])
def test_two_models_between_the_users_layers(shape):
    hand, first, second = ByHand(), stack_model(bidirectional=True), stack_model("gru", input_size=14)
    negate = hand.backend.trt.UnaryOperation.NEG
    (y,) = lt.add_to_network(hand.network, first, hand.network.add_unary(hand.input(shape), negate).get_output(0))
    (y,) = lt.add_to_network(hand.network, second, [y])
    hand.mark([hand.network.add_unary(y, negate).get_output(0)])
    assert_matches(hand.simulated(X), -lt.reference(second)(lt.reference(first)(-X)))
    assert hand.built(*[X.shape] * 3 if -1 in shape else ())


def test_one_model_twice_with_integers_and_repeated_outputs():
    hand, model, lengths = ByHand(), with_lengths(), np.array([6, 0, 2], np.int32)
    inputs = [hand.input(), hand.input((3,), "int32")]
    hand.mark(lt.add_to_network(hand.network, model, inputs) + lt.add_to_network(hand.network, model, inputs))
    assert_matches(hand.simulated(X, lengths), 2 * lt.reference(model)(X, lengths))
    assert hand.built()


@pytest.mark.parametrize(("precision", "has_half_weights"), [(None, True), ("fp32", False)])
def test_outputs_have_the_inputs_width(precision, has_half_weights):
    hand, model = ByHand(), stack_model(layers=2)
    (y,) = lt.add_to_network(hand.network, model, hand.input(dtype="float16"), precision=precision)
    assert y.dtype.name == "HALF"
    hand.mark([y])
    assert_matches(hand.simulated(X.astype(np.float16)), lt.reference(model)(X), 5e-3)
    constants = [layer for layer in hand.network if layer.type.name == "CONSTANT"]
    if hand.backend.is_strongly_typed(hand.network):
        assert any(layer.get_output(0).dtype.name == "HALF" for layer in constants) == has_half_weights
        assert hand.built()


def test_state_comes_last():
    hand, model = ByHand(), stack_model("gru")
    hand.mark(lt.add_to_network(hand.network, model, [hand.input((3, 3, 5)), hand.input((3, 7))], streaming=True))
    first, state = hand.simulated(X[:, :3], np.zeros((3, 7), np.float32))
    assert_matches(np.concatenate([first, hand.simulated(X[:, 3:], state)[0]], 1), lt.reference(model)(X))


@pytest.fixture
def weights_made(monkeypatch):
    """A weak reference to every array that TensorRT is handed, and its size."""
    made, borrowed = [], Network.borrowed

    def watched(net, array, dtype):
        weights = borrowed(net, array, dtype)
        made.append((weakref.ref(net.weights[-1]), array.size))
        return weights

    monkeypatch.setattr(Network, "borrowed", watched)
    return made


@pytest.mark.parametrize("on", ["simulate", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_weights_outlive_everything_but_the_network(on, weights_made):
    hand = ByHand()
    hand.mark(lt.add_to_network(hand.network, stack_model(hidden=32, layers=2), hand.input()))
    gc.collect()
    scribbles = [np.full(size, np.nan, np.float32) for _, size in weights_made for _ in range(50)]
    assert scribbles and all(array() is not None for array, _ in weights_made)
    plan = hand.built()
    assert plan
    got = hand.simulated(X) if on == "simulate" else Engine(Plan(plan, None))(X)
    assert_matches(got, lt.reference(stack_model(hidden=32, layers=2))(X))


@pytest.mark.skipif(load_backend().has_rnn_v2, reason="TensorRT 8's bindings never free a network that has layers")
def test_weights_go_with_the_network(weights_made):
    hand = ByHand()
    lt.add_to_network(hand.network, stack_model(), hand.input())
    del hand
    gc.collect()
    gc.collect()
    assert weights_made and all(array() is None for array, _ in weights_made)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([(X.shape,)], r"got 1 input tensor\(s\); the model takes 2: x \(batch, time, 5\), lengths"),
        ([((3, 6),), ((3,), "int32")], r"input 'x' has shape \(3, 6\); expected \(batch, time, 5\)"),
        ([((3, 6, 4),), ((3,), "int32")], r"input 'x' has shape \(3, 6, 4\); expected"),
        ([(X.shape,), ((2,), "int32")], "input 'lengths' has shape .* an earlier axis has batch = 3"),
        ([(X.shape,), ((3,),)], "input 'lengths' is float32; cast it to int32 or int64"),
        ([(X.shape, "bool"), ((3,), "int32")], "input 'x' is bool; cast it to float32"),
    ],
)
def test_wrong_tensors_are_refused_before_a_layer_is_added(inputs, message):
    hand = ByHand()
    with pytest.raises(lt.Error, match=message):
        lt.add_to_network(hand.network, with_lengths(), [hand.input(*each) for each in inputs])
    assert hand.network.num_layers == 0


def test_wrong_objects_are_refused():
    hand, other, model = ByHand(), ByHand(), stack_model()
    x = hand.input()
    faulty = hand.network.add_concatenation([x, hand.input((2, 2))]).get_output(0)
    for arguments, options, message in [
        ((hand.builder, model, x), {}, "the network is a Builder"),
        ((hand.network, model, X), {}, "input 'x' is a ndarray; give an ITensor"),
        ((hand.network, model, hand.network.add_identity(x)), {}, r"IIdentityLayer; .* get_output\(0\)"),
        ((hand.network, model, faulty), {}, "TensorRT finds no shape for input 'x'"),
        ((other.network, model, x), {}, "of another network"),
        ((hand.network, model, x), {"precision": "int8"}, "precision is 'int8'"),
    ]:
        with pytest.raises(lt.Error, match=message):
            lt.add_to_network(*arguments, **options)


@pytest.mark.parametrize(("relation", "good", "bad"), [(">=", 4, 3), ("!=", 5, 4), ("==", 4, 5)])
def test_the_sources_conditions_on_sizes_hold(relation, good, bad):
    condition = Condition(left=dims.symbol("time"), relation=relation, right=4, reason="a branch")
    model = stack_model().model_copy(update={"conditions": (condition,)})
    hand = ByHand()
    with pytest.raises(lt.Error, match=f"needs time {relation} 4"):
        lt.add_to_network(hand.network, model, hand.input((3, bad, 5)))
    hand = ByHand()
    hand.mark(lt.add_to_network(hand.network, model, hand.input((3, -1, 5))))
    assert hand.built(*[(3, good, 5)] * 3)
    assert not hand.built(*[(3, bad, 5)] * 3)


def test_persistent_kernels_are_refused_before_any_layer_is_added():
    hand = ByHand()
    with pytest.raises(lt.Error, match=r'launched between TensorRT plans.*strategy="loop"'):
        lt.add_to_network(hand.network, with_lengths(), [hand.input()], strategy="persistent")
    assert hand.network.num_layers == 0
