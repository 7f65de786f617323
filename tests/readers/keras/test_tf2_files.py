"""What TensorFlow 2 writes, and weights that come with the model's JSON or its code."""

import json

import numpy as np
import pytest

import lstmtrt_direct as lt
from tests.readers.keras import zoo
from tests.support import assert_matches

tf = pytest.importorskip("tensorflow")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
X = zoo.padded(zoo.floats(4, 7, 5))
CODE = """
import tf_keras as keras

def build():
    return keras.Sequential([keras.Input((None, 5)), keras.layers.GRU(2), keras.layers.Lambda(lambda x: x * 400)])
"""


def test_an_export_and_a_frozen_graph_of_keras_3(tmp_path):
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    keras = pytest.importorskip("keras")
    L = keras.layers
    layers = [L.Masking(), L.Bidirectional(L.LSTM(2)), L.Lambda(lambda x: x * 3), L.Dropout(0.5)]
    model = zoo.randomize(keras, keras.Sequential([keras.Input((None, 5), name="frames"), *layers]))
    model.export(str(tmp_path / "saved"), verbose=False)
    function = tf.function(model).get_concrete_function(tf.TensorSpec([None, None, 5]))
    tf.io.write_graph(convert_variables_to_constants_v2(function).graph, str(tmp_path), "frozen.pb", as_text=False)
    functional = convert_variables_to_constants_v2(function, lower_control_flow=False)
    tf.io.write_graph(functional.graph, str(tmp_path), "functional.pb", as_text=False)
    for name in ("frozen.pb", "functional.pb", "saved"):
        read = lt.read(tmp_path / name)
        assert [type(node.op).__name__ for node in read.graph.nodes].count("Recurrent") == 2
        assert read.open_axes == ("batch", "time")
        assert_matches(lt.reference(read)(X), np.asarray(model(X)))
    assert [each.name for each in (*read.inputs, *read.outputs)] == ["frames:0", "output_0:0"]


class Filter(tf.Module):
    def __init__(self):
        self.kernel, self.level = tf.Variable(zoo.floats(5, 2)), tf.Variable(tf.ones([4, 2]))
        self.offset = tf.constant(zoo.floats(200, 2))

    @tf.function
    def __call__(self, x):
        return {"y": self.level.assign(self.level / 2 + x @ self.kernel), "shifted": x[:, :2] + self.offset[:4]}

    @tf.function
    def project(self, x):
        return x @ self.kernel


def test_a_module_with_no_signature_keeps_state_in_a_variable(tmp_path):
    module = Filter()
    for function in (module.__call__, module.project):
        function.get_concrete_function(tf.TensorSpec([4, 5]))
    tf.saved_model.save(module, str(tmp_path))
    runner = lt.reference(lt.read(tmp_path))
    for x in X.swapaxes(0, 1)[:3]:
        expected = module(x)
        assert_matches(runner(x), (expected["shifted"].numpy(), expected["y"].numpy()))
    assert_matches(lt.reference(lt.read(tmp_path, signature="project"))(X[:, 3]), module.project(X[:, 3]).numpy())
    with pytest.raises(lt.Error, match="no signature or function 'run'; state signature as one of __call__, project"):
        lt.read(tmp_path, signature="run")


def test_a_keras_saved_model_with_a_lambda_is_read_from_its_functions(tmp_path):
    keras = pytest.importorskip("tf_keras")
    model = keras.Sequential([keras.Input((None, 5)), keras.layers.SimpleRNN(2), keras.layers.Lambda(lambda x: x * 3)])
    model.save(str(tmp_path))
    read = lt.read(tmp_path)
    assert "traced functions" in read.notes[-1].text
    assert_matches(lt.reference(read)(X), np.asarray(model(X)))


def test_a_checkpoint_with_its_json(tmp_path):
    keras = pytest.importorskip("tf_keras")
    L = keras.layers
    inner = keras.Sequential([L.BatchNormalization(), L.Dense(2)])
    model = keras.Sequential([L.Bidirectional(L.GRU(2, return_sequences=True), input_shape=(None, 5)), inner])
    zoo.randomize(keras, model).save_weights(str(tmp_path / "cp.ckpt"))
    tf.train.Checkpoint(step=tf.Variable(1), net=model).write(str(tmp_path / "run"))
    for name, architecture in (("cp.ckpt", model.to_json()), ("run.index", json.loads(model.to_json()))):
        assert_matches(lt.reference(lt.read(tmp_path / name, architecture=architecture))(X), np.asarray(model(X)))
    with pytest.raises(lt.Error, match="check that they belong together"):
        lt.read(tmp_path / "cp.ckpt", architecture=keras.Sequential([keras.Input((4,)), L.Dense(2)]).to_json())


def test_weights_with_the_code_of_their_model(tmp_path):
    keras = pytest.importorskip("tf_keras")
    (tmp_path / "net.py").write_text(CODE)
    exec(CODE, defined := {})
    model = zoo.randomize(keras, defined["build"]())
    for name in ("weights.h5", "cp.ckpt"):
        model.save_weights(str(tmp_path / name))
    tf.train.CheckpointManager(tf.train.Checkpoint(step=tf.Variable(3), net=model), tmp_path / "run", 1).save()
    tf.train.Checkpoint(net=model, average=defined["build"]()).write(str(tmp_path / "both"))
    with pytest.raises(lt.Error, match="average and net all fit"):
        lt.read(tmp_path / "both", architecture=f"{tmp_path}/net.py:build")
    for name in ("weights.h5", "cp.ckpt", "run"):
        read = lt.read(tmp_path / name, architecture=f"{tmp_path}/net.py:build", check=False)
        assert_matches(lt.reference(read)(X) / 400, np.asarray(model(X)) / 400)
    keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)]).save_weights(str(tmp_path / "other"))
    with pytest.raises(lt.Error, match="Keras cannot load these weights"):
        lt.read(tmp_path / "other", architecture=f"{tmp_path}/net.py:build")


def calls_of_tensorflow(keras):
    wave, ids, lengths = keras.Input((40,)), keras.Input((6,), dtype="int32"), keras.Input((), dtype="int32")
    bins, plain = tf.signal.stft(wave, 9, 4, pad_end=True), tf.signal.stft(wave, 8, 4, window_fn=None)
    frames, batch = tf.signal.frame(wave, 8, 6), tf.shape(wave)[0]
    outputs = [
        tf.signal.mfccs_from_log_mel_spectrograms(tf.abs(bins)),
        tf.signal.inverse_stft(plain * tf.cast(tf.abs(plain), tf.complex64), 8, 4),
        tf.math.imag(tf.math.conj(plain)[..., :3]),
        tf.math.imag(tf.transpose(tf.signal.ifft(tf.signal.fft(tf.complex(frames, frames * 2)) * 2), [0, 2, 1])),
        tf.one_hot(ids, 7, axis=1),
        tf.sequence_mask(lengths, 6, tf.float32),
        tf.gather(frames, lengths, batch_dims=1),
        tf.gather(zoo.floats(7, 2), ids),
        tf.pad(frames, [[0, 0], [2, 1], [0, 1]], "REFLECT"),
        tf.cumsum(frames, 1, exclusive=True),
        *tf.math.top_k(frames, 2),
        tf.zeros((batch, 2)) + tf.ones((batch, 1)) + tf.fill([batch, 2], 0.5) / tf.cast(batch, "float32"),
        tf.gather_nd(frames, tf.stack([tf.range(batch), lengths], 1)),
        tf.range(1, batch + 2),
        tf.reverse_sequence(tf.slice(frames, [0, 0, 2], [-1, 6, -1]), lengths, 1, 0),
        tf.add_n([tf.linalg.band_part(frames, 1, 0), tf.nn.bias_add(frames, tf.ones(8))]),
        tf.math.divide_no_nan(tf.norm(frames, axis=-1), tf.cast(ids, "float32")),
        tf.math.count_nonzero(ids, 1),
        tf.tensordot(frames, tf.constant(zoo.floats(8, 3)), 1),
    ]
    return keras.Model([wave, ids, lengths], outputs)


def calls_of_keras_ops(keras):
    ops = keras.ops
    wave, ids, lengths = keras.Input((40,)), keras.Input((6,), dtype="int32"), keras.Input((), dtype="int32")
    bins, frames = ops.stft(wave, 7, 3, 12), ops.extract_sequences(wave, 8, 6)
    outputs = [
        *bins,
        ops.istft(bins, 7, 3, 12),
        ops.irfft(ops.rfft(frames), 6),
        *ops.fft((frames, frames * 2)),
        ops.one_hot(ids, 7),
        ops.take(frames, lengths, 1),
        ops.take_along_axis(wave, ids, 1),
        ops.pad(frames, [[0, 0], [2, 1], [0, 1]], constant_values=2.0),
        ops.cumsum(frames, 1),
        *ops.top_k(frames, 2),
        ops.gelu(frames) + ops.elu(frames, 0.5) + ops.leaky_relu(ops.stop_gradient(frames)),
        ops.normalize(frames) + ops.normalize(frames, 1, 1),
        *ops.unstack(ops.round(frames[:, :2] * 3) % 2, axis=1),
        ops.einsum("btd,bsd->bts", frames, frames),
    ]
    return keras.Model([wave, ids, lengths], outputs)


def test_operations_in_a_file(keras, tmp_path):
    model = (calls_of_keras_ops if zoo.is_keras_3(keras) else calls_of_tensorflow)(keras)
    path = tmp_path / ("model.keras" if zoo.is_keras_3(keras) else "model.h5")
    model.save(str(path))
    xs = [zoo.floats(2, 40), np.array([[0, 6, 2, 2, 1, 5]] * 2, "int32"), np.array([5, 2], "int32")]
    assert_matches(lt.reference(lt.read(path))(*xs), [np.asarray(y) for y in model(xs)])


def test_the_einsum_of_tf_keras_is_read_live_only(tmp_path):
    keras = pytest.importorskip("tf_keras")
    x = keras.Input((None, 5))
    model = keras.Model(x, tf.einsum("btd,bsd->bts", x, x))
    assert_matches(lt.reference(lt.read(model))(X), np.asarray(model(X)))
    model.save(str(tmp_path / "model.h5"))
    with pytest.raises(lt.Unsupported, match=r"saves tf.einsum without its operands.*live model"):
        lt.read(tmp_path / "model.h5")


def test_a_lite_file_is_named(tmp_path):
    (tmp_path / "model.bin").write_bytes(b"\x1c\0\0\0TFL3" + bytes(64))
    with pytest.raises(lt.Error, match=r"TensorFlow Lite file; give the Keras.*SavedModel"):
        lt.read(tmp_path / "model.bin")


@pytest.mark.parametrize("save", [tf.saved_model.save, lambda model, path: model.export(path, verbose=False)])
def test_the_variables_and_the_lookup_table_of_keras_3_in_a_saved_model(save, tmp_path):
    keras = pytest.importorskip("keras")
    L = keras.layers
    layers = [L.IntegerLookup(vocabulary=[9, 3, 7], num_oov_indices=2), L.Embedding(5, 2), L.Conv1DTranspose(2, 3, 2)]
    model = zoo.randomize(keras, keras.Sequential([keras.Input((None,), dtype="int32"), *layers]))
    save(model, str(tmp_path))
    assert_matches(lt.reference(lt.read(tmp_path))(zoo.tokens()), np.asarray(model(zoo.tokens())))


def test_an_export_is_cut_behind_its_text_layer_at_a_tensor_named_after_it(tmp_path):
    keras = pytest.importorskip("keras")
    text, sentences = keras.layers.TextVectorization(vocabulary=["a", "b"], name="words"), tf.constant(["a x b", "b"])
    model = keras.Sequential([keras.Input((), dtype="string"), text, keras.layers.Embedding(4, 2)], name="net")
    model.export(str(tmp_path), verbose=False)
    with pytest.warns(lt.AssumptionWarning, match="the input 'net/words/.*get_vocabulary"):
        read = lt.read(tmp_path)
    assert read.source == "TensorFlow 2 SavedModel"
    assert_matches(lt.reference(read)(np.asarray(text(sentences))), np.asarray(model(sentences)))
