"""Models that are cut at layers or behind their text layers, lookups, and decoding from a training model."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from tests.readers.keras import zoo
from tests.support import assert_matches

tf = pytest.importorskip("tensorflow")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


def saved(model, folder, name="model.keras"):
    model.save(str(folder / name))
    return folder / name


def with_a_loss_head(keras, activation):
    L = keras.layers
    x, labels = keras.Input((None, 5), name="frames"), keras.Input((None,), name="labels")
    front = L.Conv1D(3, 2, name="front")(x)
    y = L.Dense(4, activation, name="scores")(L.GRU(2, return_sequences=True)(front))
    loss = L.Lambda(lambda both: tf.math.lgamma(both[1]), output_shape=(None,), name="loss")([y, labels])
    return zoo.randomize(keras, keras.Model([x, labels], loss)), keras.Model(x, [front, y])


def test_a_file_is_cut_at_both_ends(keras, tmp_path):
    model, inner = with_a_loss_head(keras, "softmax")
    path, x = saved(model, tmp_path, "model.h5"), zoo.floats(2, 6, 5)
    front, y = map(np.asarray, inner(x))
    read = lt.read(path, outputs="scores")
    assert [each.name for each in (*read.inputs, *read.outputs)] == ["frames", "scores"]
    assert_matches(lt.reference(read)(x), y)
    assert_matches(lt.reference(lt.read(path, inputs="front", outputs="scores"))(front), y)
    with pytest.raises(lt.Error, match=r"no layer 'score' .* it has frames, labels, front"):
        lt.read(path, outputs="score")


def test_a_live_model_with_code_is_cut_and_checked(keras):
    model, inner = with_a_loss_head(keras, lambda x: x * x)
    front, y = map(np.asarray, inner(zoo.floats(2, 6, 5)))
    read = lt.read(model, inputs="front", outputs="scores")
    assert "traced" in read.source and not read.notes
    assert_matches(lt.reference(read)(front), y)


def test_a_text_front_end_is_cut_off(keras, tmp_path):
    L = keras.layers
    text = L.TextVectorization(vocabulary=["a", "b", "c"], name="words")
    back = [L.Embedding(5, 3, mask_zero=True), L.GRU(2)]
    model = keras.Sequential(
        [keras.Input((), dtype="string"), keras.Sequential([keras.Input((), dtype="string"), text]), *back]
    )
    sentences = tf.constant(["a b x c", "c"])
    expected = np.asarray(model(sentences))
    for source in (model, saved(model, tmp_path)):
        with pytest.warns(lt.AssumptionWarning, match=r"'words' \(TextVectorization\).*get_vocabulary"):
            read = lt.read(source)
        assert [note.kind for note in read.notes] == ["changed"]
        assert_matches(lt.reference(read)(np.asarray(text(sentences))), expected)


def test_a_subclassed_model_is_cut_at_its_layers_and_loses_its_labels(keras):
    class Trainer(keras.Model):
        def __init__(self):
            super().__init__()
            self.front = keras.layers.Conv1D(3, 2, name="front")
            self.back = keras.Sequential([keras.layers.SimpleRNN(2, name="rnn"), keras.layers.Dense(2, name="twice")])

        def call(self, frames, labels):
            y = self.back(self.front(tf.math.lgamma(frames)) * 2)
            return self.back.layers[-1](y) * labels

    model, x = Trainer(), zoo.floats(4, 7, 3)
    model(tf.ones((2, 3, 5)), tf.ones((2, 1)))
    read = lt.read(model, inputs="front", outputs="rnn")
    assert [each.name for each in (*read.inputs, *read.outputs)] == ["front", "rnn"] and not read.notes
    assert_matches(lt.reference(read)(x), np.asarray(model.back.layers[0](x * 2)))
    assert [each.name for each in lt.read(model, (x[:, 0, :2], x[:, 0, :1]), inputs="rnn").inputs] == ["rnn", "labels"]
    for name, words in [("twice", "called 2 times"), ("back", "no layer 'back'.* front, .*rnn")]:
        with pytest.raises(lt.Error, match=words):
            lt.read(model, outputs=name)


@pytest.mark.parametrize("prepared", [tf.identity, tf.strings.strip])
def test_a_text_layer_inside_a_subclassed_model_is_cut_off(keras, prepared):
    class Classifier(keras.Model):
        def __init__(self):
            super().__init__()
            self.text = keras.layers.TextVectorization(vocabulary=["a", "b", "c"], name="words")
            self.embed, self.rnn = keras.layers.Embedding(5, 3, mask_zero=True), keras.layers.SimpleRNN(2)

        def call(self, sentences):
            return self.rnn(self.embed(self.text(prepared(sentences))))

    model, sentences = Classifier(), tf.constant(["a b x c", "c"])
    expected = np.asarray(model(sentences))
    with pytest.warns(lt.AssumptionWarning, match=r"'words' \(TextVectorization\)"):
        read = lt.read(model)
    assert [note.kind for note in read.notes] == ["changed"]
    assert_matches(lt.reference(read)(np.asarray(model.text(sentences))), expected)
    with pytest.raises(lt.Error, match="takes the ids that the model's text layer makes"):
        lt.read(model, sentences)


def test_strings_that_no_text_layer_takes():
    keras = pytest.importorskip("tf_keras")
    x = keras.Input((3,), dtype="string", name="digits")
    numbers = keras.layers.Lambda(tf.strings.to_number, name="numbers")(x)
    model = keras.Model(x, keras.layers.Dense(2)(numbers))
    with pytest.raises(lt.Error, match=r"'digits' takes strings.*inputs=\[...\]"):
        lt.read(model)
    assert lt.read(model, inputs="numbers").inputs[0].name == "numbers"


def test_integer_lookups(keras, tmp_path):
    L, x = keras.layers, keras.Input((6,), dtype="int64")
    adapted = L.IntegerLookup(num_oov_indices=3, mask_token=0)
    adapted.adapt(np.array([7, 7, -4, 10**9, 12, 12, 12]))
    vocabulary = [30, 7, 12, 5, 99]
    lookups = [
        adapted,
        L.IntegerLookup(vocabulary=vocabulary, invert=True),
        L.IntegerLookup(vocabulary=vocabulary, mask_token=0, output_mode="count"),
    ]
    model = keras.Model(x, [lookup(x) for lookup in lookups])
    ids = np.array([[0, 7, 12, 10**9, -4, 3], [-8, 99, 5, 5, 1, 10**9 + 1]])
    expected = [np.asarray(y) for y in model(ids)]
    assert_matches(lt.simulate(model, (ids,))(ids), expected)
    assert_matches(lt.reference(lt.read(saved(model, tmp_path)))(ids), expected)


def greedy(model, source, start, end, most):
    """By running the teacher-forced model on ever longer targets."""
    targets = np.full((len(source), 1), start, "int32")
    for _ in range(most):
        targets = np.hstack([targets, np.argmax(model([source, targets])[:, -1:], -1).astype("int32")])
    lengths = np.array([[*row[: most - 1], end].index(end) + 1 for row in targets[:, 1:].tolist()])
    return targets[:, 1:] * (np.arange(most) < lengths[:, None]), lengths


def translator(keras, decoder):
    L = keras.layers
    source, target = keras.Input((None,), dtype="int32"), keras.Input((None,), dtype="int32")
    memory, h = L.GRU(4, return_sequences=True, return_state=True)(L.Embedding(11, 3)(source))
    y = decoder(L.Embedding(5, 3, mask_zero=True)(target), initial_state=[h])
    scores = L.Dense(5, "softmax")(L.Concatenate()([y, L.Attention()([y, memory])]))
    model = keras.Model([source, target], scores)
    model.set_weights([3 * each for each in zoo.randomize(keras, model, 3).get_weights()])
    return model


def test_a_teacher_forced_model_decodes(keras, tmp_path):
    model = translator(keras, keras.layers.RNN(keras.layers.GRUCell(4), return_sequences=True))
    ids, lengths = greedy(model, zoo.tokens(), 1, 2, 4)
    read = lt.read(saved(model, tmp_path), start_token=1, end_token=2, max_length=4)
    assert read.open_axes == ("batch", "time") and len(np.unique(ids)) > 2
    assert_matches(lt.simulate(read, (zoo.tokens(),))(zoo.tokens()), (ids, lengths))
    beams = lt.read(model, start_token=1, end_token=2, max_length=4, beam_width=1, check=False)
    assert_matches(lt.reference(beams)(zoo.tokens()), (ids[..., None], lengths[:, None]))
    with pytest.raises(lt.Error, match="state max_length as well"):
        lt.read(model, start_token=1, end_token=2)


def test_a_decoder_whose_encoding_is_repeated_for_each_target(tmp_path):
    keras = pytest.importorskip("keras")
    L, image, target = keras.layers, keras.Input((5,)), keras.Input((4,), dtype="int32")
    y = L.GRU(4, return_sequences=True)(L.concatenate([L.RepeatVector(4)(image), L.Embedding(5, 3)(target)]))
    model, x = zoo.randomize(keras, keras.Model([image, target], L.Dense(5)(y)), 3), zoo.floats(12, 5)
    model.set_weights([3 * each for each in model.get_weights()])

    def on_any_length(inputs):
        count = inputs[1].shape[1]
        return model([x, np.pad(inputs[1], ((0, 0), (0, 4 - count)))])[:, :count]

    ids, lengths = greedy(on_any_length, x, 1, 2, 4)
    read = lt.read(saved(model, tmp_path), start_token=1, end_token=2, max_length=4)
    assert len(np.unique(ids)) > 2
    assert_matches(lt.reference(read)(x), (ids, lengths))


def test_a_decoder_that_looks_ahead_is_refused():
    keras = pytest.importorskip("keras")
    model = translator(keras, keras.layers.RNN(keras.layers.GRUCell(4), return_sequences=True, go_backwards=True))
    with pytest.raises(lt.Unsupported, match=r"does not go through them one by one.*lt.decoder"):
        lt.read(model, start_token=1, end_token=2, max_length=4)
