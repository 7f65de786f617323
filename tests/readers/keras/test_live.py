"""Keras 3 and tf.keras themselves as the judges, of live models and of every format that they save."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from tests.readers.keras import zoo
from tests.support import assert_matches

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
IN_EVERY_FORMAT = ["nested_and_shared", "shared_between_models", "stacked_cells_with_initial_state", "normalizations"]


def built(keras, build):
    made = build(keras)
    if made is None:
        pytest.skip("this Keras has no such option")
    model, xs = made
    return zoo.randomize(keras, model), xs


def assert_agrees(model, xs, source=None, run=lt.reference, **facts):
    runner = run(lt.read(source or model, **facts))
    runner(*zoo.flat(xs))
    assert_matches(runner(*zoo.flat(xs)), zoo.predict(model, xs))


@pytest.mark.parametrize("name", [name for name in zoo.ZOO if name not in IN_EVERY_FORMAT])
def test_zoo(keras, name):
    assert_agrees(*built(keras, zoo.ZOO[name]))


@pytest.mark.parametrize("seed", range(3))
def test_random_masked_models(keras, seed):
    model, xs = built(keras, lambda keras: zoo.random_model(keras, seed))
    assert_agrees(model, xs, run=lambda read: lt.simulate(read, tuple(xs)))


@pytest.mark.parametrize("name", IN_EVERY_FORMAT)
def test_formats(keras, name, tmp_path):
    model, xs = built(keras, zoo.ZOO[name])
    for file_name in ("model.h5", "model.keras"):
        model.save(str(tmp_path / file_name))
    model.save_weights(str(tmp_path / "model.weights.h5"))
    (tmp_path / "model.json").write_text(model.to_json())
    sources = [("model.h5", {}), ("model.keras", {}), ("model.weights.h5", {"architecture": tmp_path / "model.json"})]
    if not zoo.is_keras_3(keras):
        model.save(str(tmp_path / "saved"), save_traces=False)
        sources.append(("saved/saved_model.pb", {}))
    expected = zoo.predict(model, xs)
    assert_matches(lt.reference(lt.read(model))(*xs), expected)
    for file_name, facts in sources:
        assert_matches(lt.reference(lt.read(tmp_path / file_name, **facts))(*xs), expected)


def test_the_front_of_a_recogniser_in_a_file(keras, tmp_path):
    L = keras.layers
    front = [L.RandomFlip(), L.RandomZoom(0.2), L.Resizing(5, 9), L.Resizing(7, 4, "nearest"), L.GroupNormalization(2)]
    model, x = zoo.randomize(keras, keras.Sequential([keras.Input((6, 5, 4)), *front])), zoo.floats(2, 6, 5, 4)
    for name in ("model.h5", "model.keras"):
        model.save(str(tmp_path / name))
        assert_matches(lt.reference(lt.read(tmp_path / name))(x), np.asarray(model(x, training=False)))


@pytest.mark.parametrize("options", [{"top_db": 9.0, "ref_power": 2.0}, {"power_to_db": False, "mag_exp": 1.0}])
def test_a_mel_spectrogram_in_a_file(options, tmp_path):
    keras = pytest.importorskip("keras")
    x, wave = keras.Input((None,)), zoo.floats(2, 50)
    y = keras.layers.MelSpectrogram(16, 5, 12, num_mel_bins=3, min_freq=0.0, **options)(x)
    model = zoo.randomize(keras, keras.Model(x, [y, keras.layers.RMSNormalization()(keras.ops.swapaxes(y, 1, 2))]))
    model.save(tmp_path / "model.keras")
    assert_matches(lt.reference(lt.read(tmp_path / "model.keras"))(wave), [np.asarray(y) for y in model(wave)])


def test_a_saved_model_with_traces_and_then_without_its_weights(tmp_path):
    keras = pytest.importorskip("tf_keras")
    L = keras.layers
    inner = keras.Sequential([L.BatchNormalization(), L.Dense(2, trainable=False)])
    model = keras.Sequential([L.Input((None, 3)), L.SimpleRNN(2, return_sequences=True), L.TimeDistributed(inner)])
    zoo.randomize(keras, model).save(str(tmp_path))
    assert_agrees(model, [zoo.floats(2, 4, 3)], tmp_path)
    next(tmp_path.glob("variables/*.data-*")).unlink()
    with pytest.raises(lt.Error, match="variables folder are missing"):
        lt.read(tmp_path)


def test_added_losses_and_functions_of_tensorflow():
    keras, tf = pytest.importorskip("tf_keras"), pytest.importorskip("tensorflow")
    x = keras.Input((3,))
    y = keras.layers.Dense(2, tf.nn.leaky_relu)(x)
    model = keras.Model(x, y)
    model.add_loss(tf.reduce_mean(tf.square(y)))
    model.add_metric(tf.reduce_max(y), name="peak")
    assert_agrees(zoo.randomize(keras, model), [zoo.floats(4, 3)])


def test_build_engine_needs_nothing_but_the_model(keras):
    lstm = keras.layers.LSTM(4, recurrent_activation="hard_sigmoid")
    model = zoo.randomize(keras, keras.Sequential([keras.Input((None, 3)), keras.layers.Bidirectional(lstm)]))
    assert isinstance(lt.build_engine(model), lt.Engine)
    assert_agrees(model, [zoo.floats(2, 5, 3)], run=lt.simulate)


@pytest.mark.parametrize(("policy", "tolerance"), [("float64", 1e-4), ("mixed_float16", 1e-2), ("bfloat16", 5e-2)])
def test_dtype_policies(keras, policy, tolerance, tmp_path):
    model = zoo.randomize(keras, keras.Sequential([keras.Input((3,)), keras.layers.Dense(4, "tanh", dtype=policy)]))
    x, sources = zoo.floats(2, 3), [model]
    if policy != "bfloat16" or zoo.is_keras_3(keras):
        model.save(str(tmp_path / "model.keras"))
        sources.append(tmp_path / "model.keras")
    for read in map(lt.read, sources):
        assert policy in read.notes[0].text
        assert_matches(lt.reference(read)(x), np.asarray(model(x)).astype("float32"), tolerance)


def test_dict_examples_go_by_name_and_outputs_keep_theirs(keras):
    model, xs = built(keras, zoo.dicts)
    read = lt.read(model, {"z": xs["z"], "a": xs["a"]})
    assert [each.name for each in (*read.inputs, *read.outputs)] == ["a", "z", "second", "first"]


def test_the_sizes_of_a_first_call_are_no_part_of_a_sequential(keras, tmp_path):
    model = keras.Sequential([keras.layers.GRU(3)])
    model(zoo.floats(8, 4, 2))
    model.save(str(tmp_path / "model.keras"))
    reads = [lt.read(source) for source in (model, tmp_path / "model.keras")]
    assert [read.example_sizes for read in reads] == [{"batch": 8, "time": 4}] * 2
    x = zoo.floats(3, 6, 2)
    assert_matches(lt.simulate(reads[0], shapes={"batch": (1, 8, 64), "time": (1, 4, 9)})(x), np.asarray(model(x)))
    declared = keras.Sequential([keras.Input(batch_shape=(8, 4, 2)), keras.layers.GRU(3)])
    assert lt.read(declared, check=False).inputs[0].shape == (8, 4, 2)


def hard_sigmoid(x):
    return 0.1 * x + 0.5


def test_what_the_table_lacks_or_would_mistake_is_traced(keras):
    layers = [keras.layers.EinsumDense("btd,de->bte", (4, 2)), keras.layers.GRU(2, recurrent_activation=hard_sigmoid)]
    model = zoo.randomize(keras, keras.Sequential([keras.Input((4, 3)), *layers]))
    assert_agrees(model, [zoo.floats(2, 4, 3)], check=False)


def sampled_dropout(keras, x):
    return keras.layers.Dropout(0.5, name="culprit")(x, training=True)


def stateful_twice(keras, x):
    layer = keras.layers.GRU(3, stateful=True, return_sequences=True, name="culprit")
    return layer(layer(x))


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (sampled_dropout, "training=True"),
        (stateful_twice, "called more than once"),
    ],
)
def test_refusals(keras, build, words):
    x = keras.Input(batch_shape=(2, 4, 3))
    with pytest.raises(lt.Error, match=f"(?s)culprit.*{words}"):
        lt.read(keras.Model(x, build(keras, x)))


def test_what_is_not_a_whole_model(keras):
    class Subclassed(keras.Model):
        def call(self, x):
            return x

    trainer = type("Trainer", (keras.Model,), {})()
    trainer.encoder = Subclassed()
    for source, words in [
        (Subclassed(), "no weights yet"),
        (trainer, "no call method.*parts: encoder"),
        (pytest.importorskip("tensorflow").Module(), "not a Keras model or layer.*tf.saved_model.save"),
        (keras.Sequential([keras.layers.Dense(2)]), "no weights yet"),
    ]:
        with pytest.raises(lt.Error, match=words):
            lt.read(source)
