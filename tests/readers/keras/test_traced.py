"""Live models with code of their own. Each is read at one size and compared with Keras at another."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lstmtrt_direct as lt
from tests.readers.keras import zoo
from tests.support import assert_matches

tf = pytest.importorskip("tensorflow")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


def agreeing(keras, model, *xs, run=lt.reference, examples=True, **options):
    small = tuple(x[:2, :3] if x.ndim > 2 or x.dtype.kind == "i" else x[:2] for x in xs)
    if not model.built:
        model(*map(tf.constant, small))
    read = lt.read(zoo.randomize(keras, model), small if examples else None, check=False, **options)
    expected = model(*map(tf.constant, xs), **options.get("constants", {}))
    assert_matches(run(read)(*xs), [np.asarray(y) for y in tf.nest.flatten(expected)])
    return read


def kinds(model):
    return [type(node.op).__name__ for node in model.graph.nodes]


def subclassed(keras, call, **layers):
    model = type("Mine", (keras.Model,), {"call": call})()
    for name, layer in layers.items():
        setattr(model, name, layer)
    return model


def leaky_cell(keras):
    class Leaky(keras.layers.Layer):
        """Its output is not its first state, and it starts from a learned one."""

        state_size, output_size = (3, 2), 2

        def build(self, shape):
            self.kernel = self.add_weight(name="kernel", shape=(shape[-1] + 3, 3))
            self.first = self.add_weight(name="first", shape=(1, 3))

        def get_initial_state(self, inputs=None, batch_size=None, dtype=None):
            return [tf.tile(self.first, [batch_size, 1]), tf.zeros([batch_size, 2])]

        def call(self, x, states):
            h = 0.7 * states[0] + 0.3 * tf.tanh(tf.concat([x, states[0]], 1) @ self.kernel)
            return h[:, :2] - states[1], [h, states[1] + h[:, 1:]]

    cell = Leaky()
    cell.build((None, zoo.WIDTH))
    cell.built = True
    return cell


def test_lambdas_and_a_masked_layer_around_built_in_ones(keras):
    class Pool(keras.layers.Layer):
        def __init__(self, gain):  # and no get_config
            super().__init__()
            self.gain, self.rnn = gain, keras.layers.Bidirectional(keras.layers.GRU(2, return_sequences=True))

        def call(self, x, mask=None):
            self.last_weights = tf.cast(mask, "float32")[..., None]
            return tf.reduce_sum(self.rnn(x, mask=mask) * self.last_weights, 1) * self.gain

        def compute_mask(self, x, mask=None):
            return None

    L, pool = keras.layers, Pool(0.5)
    layers = [L.Embedding(zoo.VOCABULARY, 4, mask_zero=True), pool, L.Lambda(lambda x: x * 400), L.Dense(2, tf.sin)]
    model = keras.Sequential([keras.Input((None,), dtype="int32"), *layers])
    kept = pool.last_weights = "the user's"
    read = lt.read(model, check=False)
    assert pool.last_weights is kept
    assert read.open_axes == ("batch", "time") and kinds(read).count("Recurrent") == 2
    assert_matches(lt.simulate(read, (zoo.tokens(),))(zoo.tokens()), np.asarray(model(zoo.tokens())), 1e-3)


def test_a_subclassed_model_with_states_and_a_flag(keras):
    def call(self, ids, states=None, return_state=False):
        y, h = self.gru(self.embed(ids), initial_state=states)
        y = y * tf.cast(tf.shape(ids)[1], "float32")
        return (y, h) if return_state else y

    L = keras.layers
    model = subclassed(keras, call, embed=L.Embedding(11, 2), gru=L.GRU(3, return_sequences=True, return_state=True))
    read = agreeing(keras, model, zoo.tokens(), zoo.floats(4, 3), constants={"return_state": True})
    assert [(each.name, tuple(map(str, each.shape))) for each in read.inputs] == [
        ("ids", ("batch", "time")),
        ("states", ("batch", "3")),
    ]


def test_a_subclassed_model_needs_no_examples_and_is_checked(keras):
    def call(self, inputs):
        return {"z": self.rnn(inputs["x"]) + inputs["offset"]}

    model = subclassed(keras, call, rnn=keras.layers.SimpleRNN(2))
    model({"offset": zoo.floats(2, 2), "x": zoo.floats(2, 3, 4)})
    read, xs = lt.read(model), {"offset": zoo.floats(5, 2), "x": zoo.floats(5, 6, 4)}
    assert [each.name for each in (*read.inputs, *read.outputs)] == ["offset", "x", "z"] and not read.notes
    assert_matches(lt.reference(read)(*xs.values()), np.asarray(model(xs)["z"]))


def test_code_that_needs_the_length_fixes_that_axis_alone(keras):
    def call(self, x):
        return tf.add_n([self.dense(x[:, t]) * t for t in range(x.shape[1])])

    model = subclassed(keras, call, dense=keras.layers.Dense(2))
    model(zoo.floats(2, 3, 4))
    read, x = lt.read(model, zoo.floats(2, 3, 4), check=False), zoo.floats(5, 3, 4)
    assert read.open_axes == ("batch",) and "with this axis dynamic" in read.fixed_axes[0].reason
    assert_matches(lt.reference(read)(x), np.asarray(model(x)))


def test_sizes_that_the_code_takes_from_the_static_shape(keras):
    def call(self, x):
        batch, steps, _ = x.shape
        y = self.rnn(x, initial_state=[tf.ones((batch, 2))])
        if x.shape[1] == 1:
            y = y * 2
        return (
            tf.reshape(tf.reshape(y, (-1, 2)), (-1, steps, 2)),
            tf.ones(x.shape.as_list()[:2]),
            tf.range(x.shape[1:][0]),
        )

    model = subclassed(keras, call, rnn=keras.layers.SimpleRNN(2, return_sequences=True))
    read, x = agreeing(keras, model, zoo.floats(4, 7, 5)), zoo.floats(3, 1, 5)
    assert read.open_axes == ("batch", "time")
    assert_matches(lt.reference(read)(x), [np.asarray(y) for y in model(x)])


def test_code_that_tests_a_size_for_none(keras):
    def only_for_none(self, x):
        return x * tf.cast(x.shape[1] or tf.shape(x)[1], "float32")

    def also_for_length(self, x):
        return x[:, -4:] if x.shape[1] and x.shape[1] > 4 else x

    assert len(agreeing(keras, subclassed(keras, only_for_none), zoo.floats(4, 7, 5)).open_axes) == 2
    read = agreeing(keras, subclassed(keras, also_for_length), zoo.floats(4, 3, 5))
    assert [(each.axis, "branches on" in each.reason) for each in read.fixed_axes] == [(1, True)]


def test_len_of_a_tensor(keras):
    def call(self, x):
        return self.rnn(x, initial_state=[tf.ones((len(x), 2))])

    read = agreeing(keras, subclassed(keras, call, rnn=keras.layers.SimpleRNN(2)), zoo.floats(4, 7, 5))
    assert read.open_axes == ("batch", "time")


def test_a_python_loop_over_a_tensor(keras):
    def call(self, x):
        h = tf.zeros([tf.shape(x)[0], 2])
        for t in tf.range(tf.shape(x)[1]):
            h = tf.sin(h + self.dense(x[:, t]))
        return h

    assert "Scan" in kinds(agreeing(keras, subclassed(keras, call, dense=keras.layers.Dense(2)), zoo.floats(4, 7, 5)))


@pytest.mark.parametrize("backwards", [False, True])
def test_a_custom_cell_with_a_mask(keras, backwards):
    L, x = keras.layers, keras.Input((None, zoo.WIDTH))
    rnn = L.RNN(leaky_cell(keras), return_sequences=not backwards, return_state=True, go_backwards=backwards)
    model = keras.Model(x, rnn(L.Masking()(x)))
    assert kinds(agreeing(keras, model, zoo.padded(zoo.floats(4, 7, 5)), examples=False)).count("Scan") == 1


def test_a_subclass_of_rnn_has_its_input_projection_hoisted(keras):
    class Gated(keras.layers.Layer):
        state_size = 3

        def build(self, shape):
            self.kernel = self.add_weight(name="kernel", shape=(shape[-1], 3))

        def call(self, x, states):
            h = tf.sin(x @ self.kernel + states[0] * states[0])
            return h, [h]

    class GatedRNN(keras.layers.RNN):
        def __init__(self, **options):
            super().__init__(Gated(), **options)

    model = keras.Sequential([keras.Input((None, 5)), GatedRNN(go_backwards=True)])
    read = agreeing(keras, model, zoo.floats(4, 7, 5))
    assert {"MatMul", "Scan"} <= set(kinds(read))


def test_a_cell_that_takes_constants_or_several_sequences():
    keras = pytest.importorskip("tf_keras")

    class Attending(keras.layers.Layer):
        state_size = 5

        def call(self, x, states, constants=None):
            h = tf.sin(tf.add_n(tf.nest.flatten(x)) * states[0] + (tf.reduce_max(constants[0], 1) if constants else 1))
            return h, [h]

    x, y = keras.Input((None, 5)), keras.Input((None, 5))
    outputs = [keras.layers.RNN(Attending())(x, constants=y), keras.layers.RNN(Attending())((x, y))]
    model, xs = keras.Model([x, y], outputs), list(zoo.floats(2, 4, 7, 5))
    assert_matches(lt.reference(lt.read(model, check=False))(*xs), [np.asarray(each) for each in model(xs)])


def test_custom_activations_in_stacked_cells_and_in_a_wrapper(keras):
    L = keras.layers
    cells = [L.GRUCell(3), L.SimpleRNNCell(2, activation=lambda x: tf.sin(x) * x)]
    layers = [L.RNN(cells, return_sequences=True), L.TimeDistributed(L.Lambda(lambda x: x - tf.reduce_max(x, 1, True)))]
    read = agreeing(keras, keras.Sequential([keras.Input((None, 5)), *layers]), zoo.floats(4, 7, 5))
    assert (kinds(read).count("Recurrent"), kinds(read).count("Scan")) == (1, 1)


def test_state_in_a_stateful_layer_and_in_a_variable(keras):
    class Running(keras.layers.Layer):
        def build(self, shape):
            self.total = self.add_weight(name="total", shape=(2, 3), initializer="ones", trainable=False)

        def call(self, x):
            self.total.assign(self.total * 0.5 + x)
            return x + self.total

    model = keras.Sequential([keras.Input(batch_shape=(2, None, 4)), keras.layers.GRU(3, stateful=True), Running()])
    runner = lt.reference(lt.read(model))
    for chunk in zoo.floats(3, 2, 2, 4):
        assert_matches(runner(chunk), np.asarray(model(chunk)))


def test_a_spectrum_that_is_filtered_and_turned_back():
    keras = pytest.importorskip("keras")

    def call(self, wave):
        bins = tf.signal.stft(wave, 8, 4)
        gains = self.gru(tf.concat([tf.abs(bins), tf.math.imag(bins[..., :2] * 1j)], -1))
        return tf.signal.inverse_stft(bins * tf.cast(gains, tf.complex64), 8, 4)

    model = subclassed(keras, call, gru=keras.layers.GRU(5, return_sequences=True))
    model(zoo.floats(2, 20))
    wave = zoo.floats(3, 33)
    assert_matches(lt.reference(lt.read(model, zoo.floats(2, 20), check=False))(wave), np.asarray(model(wave)))


def test_a_class_that_overrides_only_train_step_is_not_traced(keras):
    class Trainer(keras.Model):
        def train_step(self, data):
            return {}

    x = keras.Input((None, 5))
    read = agreeing(keras, Trainer(x, keras.layers.GRU(2)(x)), zoo.floats(4, 7, 5))
    assert "traced" not in read.source


def test_an_overridden_predict_step_is_warned_of(keras):
    class Labeller(keras.Model):
        def predict_step(self, data):
            return tf.argmax(self(data), -1)

    x = keras.Input((5,))
    with pytest.warns(lt.AssumptionWarning, match="Labeller overrides predict_step"):
        assert "model(x)" in lt.read(Labeller(x, keras.layers.Dense(2)(x))).notes[0].text


def test_a_layer_by_itself(keras):
    layer, x = keras.layers.SimpleRNN(2, return_state=True), zoo.floats(4, 7, 5)
    expected = [np.asarray(y) for y in layer(x)]
    assert_matches(lt.reference(lt.read(layer, x[:2, :3]))(x), expected)


def test_what_a_config_does_not_say_of_a_live_layer(keras):
    L, x = keras.layers, keras.Input((None, 5))
    lstm, both = L.LSTM(3), L.Bidirectional(L.SimpleRNN(2))
    model = keras.Model(x, [L.Activation("linear", dtype="int32")(lstm(x) * 10), lstm(x), both(x)])
    lstm.cell.recurrent_activation = keras.activations.hard_sigmoid  # which the fused kernel of tf.keras ignores
    both.backward_layer.cell.activation = keras.activations.relu
    agreeing(keras, model, zoo.floats(4, 7, 5))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x + tf.random.normal(tf.shape(x)), "culprit.*draws random numbers"),
        (lambda x: tf.math.lgamma(x), r"Lgamma \(.*culprit.*layers=\{"),
        (lambda x: x * float(x.numpy().max()), "fails when it is traced.*numpy"),
    ],
)
def test_code_that_cannot_be_translated(function, words):
    keras = pytest.importorskip("keras")
    model = keras.Sequential([keras.Input((3,)), keras.layers.Lambda(function, output_shape=(3,), name="culprit")])
    with pytest.raises(lt.Error, match=words):
        lt.read(model)
    assert lt.read(model, layers={"culprit": lambda layer, x: -x}, check=False).outputs[0].name == "culprit"


def test_on_the_torch_backend():
    pytest.importorskip("torch")
    script = Path(__file__).with_name("on_torch.py")
    subprocess.run([sys.executable, script], env={**os.environ, "KERAS_BACKEND": "torch"}, check=True)
