"""Writes loops.tar.xz: graphs of tf.contrib whose loops are no built-in cell. Run it under TensorFlow 1.15."""

import tarfile
import tempfile
from pathlib import Path

import make
import tensorflow as tf
from make import case
from tensorflow.contrib import crf, rnn, seq2seq

make.CASES.clear()


@case("frozen")
def general_crf_decode(i):
    return crf.crf_decode(i.sequence(), tf.get_variable("transitions", [make.WIDTH] * 2), i.lengths())


@case("frozen")
def general_contrib_cells(i):
    x, lengths = i.sequence(), i.lengths()
    cells = [rnn.AttentionCellWrapper(rnn.BasicLSTMCell(3), 2), rnn.NASCell(2)]
    frames = tf.reshape(x, [tf.shape(x)[0], -1, 2, 2, 1])
    return (
        tf.nn.bidirectional_dynamic_rnn(*cells, x, lengths, dtype=tf.float32),
        tf.nn.dynamic_rnn(
            rnn.Conv2DLSTMCell(input_shape=[2, 2, 1], output_channels=2, kernel_shape=[2, 2]), frames, dtype=tf.float32
        ),
    )


def frames_from(x, helper, **options):
    memory, state = tf.nn.dynamic_rnn(rnn.GRUCell(3), x, dtype=tf.float32)
    cell = seq2seq.AttentionWrapper(rnn.GRUCell(3), seq2seq.LuongAttention(3, memory), alignment_history=True)
    start = cell.zero_state(tf.shape(x)[0], tf.float32).clone(cell_state=state)
    decoder = seq2seq.BasicDecoder(cell, helper, start, tf.layers.Dense(make.WIDTH))
    outputs, state, lengths = seq2seq.dynamic_decode(decoder, **options)
    return outputs.rnn_output, state.alignment_history.stack(), lengths


def feeding_back(x, has_ended):
    return seq2seq.InferenceHelper(lambda y: y, [make.WIDTH], tf.float32, x[:, -1], has_ended)


@case("frozen")
def general_forecast_with_postnet(i):
    x = i.sequence()
    helper = feeding_back(x, lambda y: tf.tile([False], tf.shape(y)[:1]))
    frames, alignments, _ = frames_from(x, helper, maximum_iterations=2 * tf.shape(x)[1])
    return tf.layers.conv1d(frames, 2, 3), alignments


@case("frozen")
def general_frames_until_a_stop(i):
    x = i.sequence()
    helper = feeding_back(x, lambda y: y[:, 0] > tf.constant([-9.0, 9.0, 0.0]))
    return frames_from(x, helper, maximum_iterations=6, impute_finished=True)


@case("frozen")
def general_frames_from_a_teacher(i):
    x = i.sequence()
    return frames_from(x, seq2seq.TrainingHelper(x, i.lengths(lengths=(make.TIME, 1, 3))))


if __name__ == "__main__":
    packed = Path(__file__).with_name("loops.tar.xz")
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(packed, "w:xz", preset=9) as archive:
        for name in make.CASES:
            make.write_case(name, Path(scratch, name))
            archive.add(Path(scratch, name), name)
