"""TensorFlow's CTC decoders and crf_decode, read from graphs."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from tests.readers.tensorflow.test_loops import traced
from tests.seq2seq_cases import assert_matches_padded
from tests.support import assert_matches

CLASSES = np.random.default_rng(0).normal(size=(3, 6)).astype("float32")


def data(time, batch):
    rng = np.random.default_rng(time)
    return rng.normal(size=(time, batch, 3)).astype("float32"), np.int32([time, *rng.integers(1, time + 1, batch - 1)])


def greedy(tf, x, lengths):
    (merged,), score = tf.nn.ctc_greedy_decoder(x, lengths)
    (unmerged,), _ = tf.nn.ctc_greedy_decoder(x, lengths, merge_repeated=False, blank_index=1)
    letters = tf.SparseTensor(merged.indices, tf.gather([97, 98], merged.values), merged.dense_shape)
    whole = tf.SparseTensor(merged.indices, merged.values, tf.gather(tf.shape(x, out_type=tf.int64), [1, 0]))
    return *(tf.sparse.to_dense(each, -1) for each in (tf.cast(unmerged, tf.int32), letters, whole)), score


def beam(width, **options):
    def build(tf, x, lengths):
        @tf.function
        def decode(logits):
            paths, scores = tf.nn.ctc_beam_search_decoder(logits, lengths, width, min(width, 3), **options)
            return *(tf.sparse.to_dense(path, -1) for path in paths), scores

        return decode(tf.sin(x @ CLASSES) * 2)

    return build


@pytest.mark.parametrize("build", [greedy, beam(1), beam(3), beam(4, merge_repeated=False), beam(12)])
def test_labels_and_scores_are_tensorflows(tf, tmp_path, build):
    """On so many rows, TensorFlow's beams differ from those of the textbook search."""
    run, names = traced(tf, tmp_path / "model.pb", build, True)
    model = lt.read(tmp_path / "model.pb", **names)
    got, expected = lt.reference(model)(*data(20, 150)), run(*data(20, 150))
    assert_matches_padded(got, expected)
    assert [y.dtype for y in got[:-1]] == [y.dtype for y in expected[:-1]]
    assert all((y[:, want.shape[1] :] == -1).all() for y, want in zip(got, expected))
    assert_matches_padded(lt.simulate(model, data(5, 4))(*data(5, 4)), run(*data(5, 4)))


def test_a_sparse_result_is_given_by_the_name_of_its_values(tf, tmp_path):
    run, names = traced(tf, tmp_path / "model.pb", greedy, False)
    with pytest.raises(lt.Error, match="Name 'CTCGreedyDecoder:1' among the outputs"):
        lt.read(tmp_path / "model.pb", outputs=["CTCGreedyDecoder:0"])
    model = lt.read(tmp_path / "model.pb", inputs=names["inputs"], outputs=["CTCGreedyDecoder:1"])
    assert_matches(lt.reference(model)(*data(9, 4)), run(*data(9, 4))[2])


def test_crf_decode_takes_a_single_step(case):
    found = case("general_crf_decode")
    x = found.inputs[0][:, :1]
    tags, scores = lt.reference(found.read())(x, np.ones(len(x), "int32"))
    assert_matches((tags, scores), (x.argmax(2), x.max((1, 2))))


@pytest.mark.parametrize("functional", [False, True])
def test_a_conditional_on_a_single_step_leaves_time_open(tf, tmp_path, functional):
    def build(tf, x, lengths):
        def several():
            sums = tf.scan(lambda total, entry: total / 2 + entry, x[1:], x[0])
            return tf.concat([x[:1], sums], 0), sums[-1]

        return tf.cond(tf.equal(tf.shape(x)[0], 1), lambda: (-x, tf.squeeze(x, [0])), several)

    run, names = traced(tf, tmp_path / "model.pb", build, functional)
    runner = lt.simulate(lt.read(tmp_path / "model.pb", **names), data(3, 2), shapes={"time": (1, 3, 5)})
    for time in (1, 2, 5):
        assert_matches(runner(*data(time, 2)), run(*data(time, 2)))
