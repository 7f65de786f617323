"""Writes old_0_12.tar.xz, old_1_4.tar.xz or old_1_8.tar.xz, according to the TensorFlow release that runs it."""

import json
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

VERSION = "_".join(tf.__version__.split(".")[:2])
cells = tf.nn.rnn_cell
static_rnn = tf.nn.rnn if VERSION == "0_12" else tf.nn.static_rnn
X = np.random.RandomState(0).randn(3, 5, 4).astype("float32")
LENGTHS = np.int32([4, 1, 3])


def every_cell(keep=1.0):
    lstm = cells.LSTMCell(6, use_peepholes=True, cell_clip=0.7, num_proj=3, proj_clip=0.4, forget_bias=2.5)
    stack = [lstm, cells.BasicLSTMCell(3), cells.GRUCell(4), cells.BasicRNNCell(3)]
    return cells.MultiRNNCell([cells.DropoutWrapper(cell, output_keep_prob=keep) for cell in stack])


def dynamic(x, lengths):
    keep = tf.placeholder_with_default(1.0, [], "keep")
    return tf.nn.dynamic_rnn(every_cell(keep), x, lengths, dtype=tf.float32)


def unrolled(x, lengths):
    ys, state = static_rnn(every_cell(), tf.unstack(x, 5, 1), dtype=tf.float32, sequence_length=lengths)
    return tf.stack(ys), state


def both_ways(x, lengths):
    lengths = tf.to_int64(lengths)
    return tf.nn.bidirectional_dynamic_rnn(cells.LSTMCell(3), cells.GRUCell(2), x, lengths, dtype=tf.float32)


def layer_norm(x, lengths):
    return tf.nn.dynamic_rnn(tf.contrib.rnn.LayerNormBasicLSTMCell(5), x, lengths, dtype=tf.float32)


def block_cells(x, lengths):
    y, state = tf.nn.dynamic_rnn(tf.contrib.rnn.LSTMBlockCell(3), x, lengths, dtype=tf.float32)
    return state, tf.contrib.rnn.LSTMBlockFusedCell(2)(tf.transpose(y, [1, 0, 2]), None, tf.float32, lengths)


def greedy(x, lengths):
    seq2seq, batch = tf.contrib.seq2seq, tf.shape(x)[0]
    memory, state = tf.nn.dynamic_rnn(cells.GRUCell(4), x, lengths, dtype=tf.float32)
    cell = seq2seq.AttentionWrapper(cells.GRUCell(4), seq2seq.LuongAttention(4, memory, lengths), 5)
    helper = seq2seq.GreedyEmbeddingHelper(tf.get_variable("embedding", [4, 3]), tf.fill([batch], 1), 2)
    state = cell.zero_state(batch, tf.float32).clone(cell_state=state)
    y, _, counts = seq2seq.dynamic_decode(seq2seq.BasicDecoder(cell, helper, state, tf.layers.Dense(4)), False, True, 4)
    return y.sample_id, counts, y.rnn_output


def dense_after_greedy(x, lengths):
    return tf.nn.softmax(tf.layers.dense(greedy(x, lengths)[2], 3))


def beam_search(x, lengths):
    seq2seq, start = tf.contrib.seq2seq, tf.fill(tf.shape(x)[:1], 1)
    state = seq2seq.tile_batch(tf.nn.dynamic_rnn(cells.GRUCell(4), x, lengths, dtype=tf.float32)[1], 3)
    embedding = tf.get_variable("embedding", [5, 3])
    decoder = seq2seq.BeamSearchDecoder(cells.GRUCell(4), embedding, start, 2, state, 3, tf.layers.Dense(5), 0.7)
    y, final, counts = seq2seq.dynamic_decode(decoder, maximum_iterations=4)
    return y.predicted_ids, final.lengths, counts


def write_case(build, folder):
    folder.mkdir()
    with tf.Graph().as_default(), tf.Session() as session:
        x, lengths = tf.placeholder(tf.float32, [None, None, 4], "x"), tf.placeholder(tf.int32, [None], "lengths")
        outputs = [tf.identity(y, "output") for y in flattened(build(x, lengths))]
        rng = np.random.RandomState(1)
        weights = {each.initializer.inputs[1]: each.get_shape().as_list() for each in tf.global_variables()}
        session.run(
            tf.global_variables_initializer(), {key: rng.uniform(-1, 1, shape) for key, shape in weights.items()}
        )
        tf.train.Saver().save(session, str(folder / "model.ckpt"), latest_filename="unwanted")
        (folder / "unwanted").unlink()
        results = session.run(outputs, {x: X, lengths: LENGTHS})
    np.savez(str(folder / "io.npz"), in_0=X, in_1=LENGTHS, **{f"out_{n}": y for n, y in enumerate(results)})
    names = {"inputs": [x.name, lengths.name], "outputs": [y.name for y in outputs]}
    (folder / "case.json").write_text(json.dumps({"source": "model.ckpt", **names, "facts": {}}, indent=2) + "\n")


def flattened(nest):
    return [leaf for part in nest for leaf in flattened(part)] if isinstance(nest, (list, tuple)) else [nest]


def main():
    layers = [dynamic, unrolled, both_ways, layer_norm, block_cells]
    builds = {"0_12": layers, "1_4": [*layers, greedy], "1_8": [dense_after_greedy, beam_search]}[VERSION]
    packed = Path(__file__).with_name(f"old_{VERSION}.tar.xz")
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(str(packed), "w:xz", preset=9) as archive:
        for build in builds:
            name = f"old_{VERSION}_{build.__name__}"
            write_case(build, Path(scratch, name))
            archive.add(str(Path(scratch, name)), name)


if __name__ == "__main__":
    main()
