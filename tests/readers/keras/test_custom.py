"""register_keras_layer. A translation is NumPy code, so NumPy gives its right answer."""

import json

import h5py
import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.readers.keras.stand_ins import NUMPY_FUNCTIONS
from tests.readers.keras import zoo
from tests.support import ROOT, assert_matches

MATRIX = zoo.floats(6, 3)
EXPRESSIONS = [
    lambda x: (np.tanh(x @ MATRIX + 1) / (2 + np.exp(-x[..., :3])), np.dot(x, MATRIX[:, 0]), MATRIX[:, 0] - x),
    lambda x: (x.sum(axis=1), np.mean(x, (1, 2), keepdims=True), x.max(-1), np.min(x, axis=1), x.std(1), np.var(x, 2)),
    lambda x: (np.sqrt(abs(x)) ** 3, np.log(np.square(x) + 1), np.maximum(x, 0), np.clip(x, -1, None), np.sign(x)),
    lambda x: (np.where((x > 0) & ~(x >= 1), x, 0.5), (x <= 0).astype("float32"), np.any(x < -1, -1), x.argmax(-1)),
    lambda x: (x[:, -1], x[:, ::-2, None, 1], np.flip(x, 1), x.transpose(0, 2, 1), np.swapaxes(x, 0, 1)),
    lambda x: (x.reshape(x.shape[0], -1), np.expand_dims(x, (1, -1)), np.squeeze(x[:, :1], 1), np.tile(x, 2)),
    lambda x: (np.concatenate([x, np.ones_like(x)], axis=-1), np.stack([x, -x], 1), np.repeat(x, 2, axis=1)),
    lambda x: (*np.split(x, 2, -1), *np.split(x, [1, 4], axis=2), x.sum(1) / x.shape[1], np.prod(x, -1), x // 0.7),
    lambda x: (
        x.cumsum(1),
        np.einsum("btd,de->bte", x, MATRIX),
        np.tensordot(x, MATRIX, 1),
        np.roll(x, (2, -1), (1, 2)),
    ),
    lambda x: (np.linalg.norm(x, 1, -1), np.linalg.norm(x), np.diff(x, 2, 1), np.tril(x, 1), np.triu(x), np.round(x)),
    lambda x: (np.count_nonzero(x > 0, 1), np.linalg.norm(x, axis=(1, 2), keepdims=True)),
    lambda x: (np.pad(x, ((0, 0), (2, 0), (1, 1)), "reflect"), np.pad(x, 1, constant_values=2), np.moveaxis(x, 0, -1)),
    lambda x: (np.take(x[0, 0], x.argmin(-1) - 2), np.take_along_axis(x, np.argsort(-x)[..., :2], -1), np.sort(x, 1)),
    lambda x: (np.convolve(x[0, 0], MATRIX[:4, 0], "same"), np.apply_along_axis(np.correlate, 1, x, MATRIX[0], "full")),
    lambda x: (np.lib.stride_tricks.sliding_window_view(x, 3, axis=1), abs(np.fft.rfft(x, 8)), np.fft.fft(x).imag),
    lambda x: (np.fft.irfft(np.where(x[..., :4] > 0, np.fft.rfft(x).conj(), 1j)), np.exp(1j * x)[:, ::2].sum(1).real),
]


@pytest.fixture
def lambda_file(tmp_path):
    layers = [
        {"class_name": "Masking", "config": {"name": "masking", "batch_input_shape": [None, None, 6]}},
        {"class_name": "Permute", "config": {"name": "unmask", "dims": [1, 2]}},
        {"class_name": "Lambda", "config": {"name": "mine", "function": ["4wEAAAA=", None, None]}},
    ]
    with h5py.File(tmp_path / "model.h5", "w") as file:
        file.attrs.update(
            keras_version="2.2.4", model_config=json.dumps({"class_name": "Sequential", "config": layers})
        )
        file.create_group("model_weights").attrs["layer_names"] = []
    return tmp_path / "model.h5"


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_numpy_means_the_same_on_tensors(expression, lambda_file):
    lt.register_keras_layer("mine", lambda layer, x: expression(x))
    x = zoo.floats(2, 5, 6)
    assert_matches(lt.reference(lt.read(lambda_file))(x), expression(x))


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        (lambda x: np.cumprod(x, 1), "np.cumprod has no translation"),
        (lambda x: np.sum(x, 1, initial=2), "unexpected keyword argument 'initial'"),
        (lambda x: np.sum(x, 1, np.float64), "too many positional"),
        (lambda x: x if x.sum() > 0 else -x, "a branch depends"),
        (lambda x: np.asarray(x), "not known until the model runs"),
        (lambda x: x[x > 0], "a boolean mask"),
        (lambda x: x.cumprod(), "AttributeError"),
        (lambda x: 3, "returned 3"),
    ],
)
def test_what_a_translation_cannot_do(expression, words, lambda_file):
    lt.register_keras_layer("mine", lambda layer, x: expression(x))
    with pytest.raises(lt.Error, match=f"mine: .*{words}"):
        lt.read(lambda_file)


def test_a_translation_for_one_read_and_one_that_meets_other_code(lambda_file, recwarn):
    x = zoo.floats(2, 5, 6)
    lt.register_keras_layer("mine", lambda layer, x: x * 2)
    assert_matches(lt.reference(lt.read(lambda_file, layers={"mine": lambda layer, x: -x}))(x), -x)
    assert_matches(lt.reference(lt.read(lambda_file))(x), x * 2)
    lt.read(lambda_file)
    assert not recwarn
    with h5py.File(lambda_file, "r+") as file:
        file.attrs["model_config"] = file.attrs["model_config"].replace("4wEAAAA=", "4wIAAAA=")
    with pytest.warns(lt.AssumptionWarning, match=r"first applied to a Lambda with other code.*layers=\{'mine'"):
        lt.read(lambda_file)


def test_a_registered_cell_in_a_file(keras, tmp_path):
    tf = pytest.importorskip("tensorflow")

    class Leaky(keras.layers.Layer):
        state_size = 4

        def build(self, shape):
            self.kernel = self.add_weight(name="kernel", shape=(shape[-1] + 4, 4))

        def call(self, x, states):
            h = 0.7 * states[0] + tf.tanh(tf.concat([x, states[0]], 1) @ self.kernel)
            return h * 2, [h]

    def step(layer, x, h):
        h = 0.7 * h + np.tanh(np.concatenate([x, h], 1) @ layer.weights[0])
        return h * 2, h

    L = keras.layers
    model = zoo.randomize(keras, keras.Sequential([L.Input((None, 5)), L.Masking(), L.RNN(Leaky(), go_backwards=True)]))
    model.save(str(tmp_path / "model.keras"))
    with pytest.raises(lt.Unsupported, match=r"layers=\{'Leaky': translate"):
        lt.read(tmp_path / "model.keras")
    x = zoo.padded(zoo.floats(4, 7, 5))
    for given in (step, {"translate": step, "state_size": 4}):
        assert_matches(
            lt.reference(lt.read(tmp_path / "model.keras", layers={"Leaky": given}))(x), np.asarray(model(x))
        )


def test_a_translation_looks_ids_up_in_its_weights(lambda_file):
    with h5py.File(lambda_file, "r+") as file:
        file.attrs["model_config"] = file.attrs["model_config"].replace("Lambda", "Table")
        file["model_weights"].attrs["layer_names"] = ["mine"]
        file["model_weights/mine/table"] = MATRIX
        file["model_weights/mine"].attrs["weight_names"] = ["table"]

    def lookup(table, x):
        return table[x.argmax(-1)], np.take(table[:, 1:], x.argmin(-1) - 2, 0) @ table.T[:2]

    read, x = lt.read(lambda_file, layers={"Table": lambda layer, x: lookup(*layer.weights, x)}), zoo.floats(2, 5, 6)
    assert_matches(lt.reference(read)(x), lookup(MATRIX, x))


def test_the_docs_list_the_functions():
    assert ", ".join(NUMPY_FUNCTIONS) in " ".join((ROOT / "docs" / "keras.md").read_text().split())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("file_name", [None, "model.h5", "model.keras"])
def test_a_masked_layer_with_weights_in_a_nested_model(keras, file_name, tmp_path):
    tf = pytest.importorskip("tensorflow")

    class Gate(keras.layers.Layer):
        def __init__(self, gain=1.0, **options):
            super().__init__(**options)
            self.gain, self.supports_masking = gain, True

        def build(self, shape):
            self.kernel = self.add_weight(name="w", shape=(shape[-1], shape[-1]))
            self.offset = self.add_weight(name="b", shape=(shape[-1],))

        def call(self, x, mask=None):
            return self.gain * tf.tanh(x @ self.kernel + self.offset) + tf.cast(mask, "float32")[..., None]

        def get_config(self):
            return {**super().get_config(), "gain": self.gain}

    def gate(layer, x):
        kernel, offset = layer.weights
        return layer.config["gain"] * np.tanh(x @ kernel + offset) + layer.masks[0][..., None]

    def squash(x):
        return x / (1 + x * x)

    L = keras.layers
    inner = keras.Sequential([L.Input((None, 5)), L.Masking(), L.Dense(4, squash), Gate(0.7), L.GRU(3)])
    model = zoo.randomize(keras, keras.Sequential([L.Input((None, 5)), inner]))
    source = str(tmp_path / file_name) if file_name else model
    if file_name:
        model.save(source)
    lt.register_keras_layer("squash", lambda layer, x: squash(x))
    lt.register_keras_layer("Gate", gate)
    with pytest.raises(lt.Error, match="keeps_mask"):
        lt.read(source)
    lt.register_keras_layer("Gate", gate, keeps_mask=True)
    x = zoo.padded(zoo.floats(4, 7, 5))
    assert_matches(lt.reference(lt.read(source))(x), np.asarray(model(x)))
