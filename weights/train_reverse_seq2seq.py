"""Train the seq2seq sample, an attention model that writes up to eight tokens (ids 3 to 12) in reverse.

Needs TensorFlow 1.15. Writes the inference graph's checkpoint, and TensorFlow's own outputs in io.npz, to
reverse_seq2seq/ beside itself.
"""

from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.contrib import rnn, seq2seq

START, END, VOCABULARY, LONGEST, UNITS = 1, 2, 13, 8, 32


def sentences(rng, count):
    """Sources padded with 0, their lengths, and their reversals between the start and the end token."""
    lengths = rng.randint(1, LONGEST + 1, count).astype("int32")
    lengths[0] = LONGEST
    source, answer = np.zeros((count, LONGEST), "int32"), np.zeros((count, LONGEST + 2), "int32")
    for row, length in enumerate(lengths):
        source[row, :length] = rng.randint(END + 1, VOCABULARY, length)
        answer[row, : length + 2] = [START, *source[row, :length][::-1], END]
    return source, lengths, answer


def translate(make_helper, **decode_options):
    """The placeholders, then the decoder's outputs and their lengths."""
    source = tf.placeholder(tf.int32, [None, None], "source")
    lengths = tf.placeholder(tf.int32, [None], "source_length")
    embedding = tf.get_variable("embedding", [VOCABULARY, 16])
    cells = rnn.LSTMCell(UNITS // 2), rnn.LSTMCell(UNITS // 2)
    x = tf.nn.embedding_lookup(embedding, source)
    ys, states = tf.nn.bidirectional_dynamic_rnn(*cells, x, lengths, dtype=tf.float32, scope="encoder")
    attention = seq2seq.LuongAttention(UNITS, tf.concat(ys, 2), lengths, scale=True)
    cell = seq2seq.AttentionWrapper(rnn.LSTMCell(UNITS), attention, attention_layer_size=UNITS)
    handed_over = tf.nest.map_structure(lambda *pair: tf.concat(pair, 1), *states)
    state = cell.zero_state(tf.shape(source)[0], tf.float32).clone(cell_state=handed_over)
    decoder = seq2seq.BasicDecoder(cell, make_helper(embedding, lengths), state, tf.layers.Dense(VOCABULARY))
    outputs, _, output_lengths = seq2seq.dynamic_decode(decoder, **decode_options)
    return (source, lengths), outputs, output_lengths


def train(rng):
    with tf.Graph().as_default(), tf.Session() as session:
        tf.set_random_seed(0)
        answer = tf.placeholder(tf.int32, [None, None])
        inputs, outputs, lengths = translate(
            lambda embedding, lengths: seq2seq.TrainingHelper(tf.nn.embedding_lookup(embedding, answer), lengths + 1)
        )
        loss = seq2seq.sequence_loss(outputs.rnn_output, answer[:, 1:], tf.sequence_mask(lengths, dtype=tf.float32))
        step = tf.train.AdamOptimizer(0.005).minimize(loss)
        session.run(tf.global_variables_initializer())
        for _ in range(900):
            session.run(step, dict(zip((*inputs, answer), sentences(rng, 64))))
        return session.run(tf.trainable_variables())


def main():
    rng, folder = np.random.RandomState(0), Path(__file__).with_name("reverse_seq2seq")
    weights = train(rng)
    inputs, outputs, lengths = translate(
        lambda embedding, lengths: seq2seq.GreedyEmbeddingHelper(embedding, tf.fill(tf.shape(lengths), START), END),
        impute_finished=True,
        maximum_iterations=LONGEST + 1,
    )
    results = tf.identity(outputs.sample_id, "ids"), tf.identity(lengths, "lengths")
    with tf.Session() as session:
        for variable, weight in zip(tf.trainable_variables(), weights):
            variable.load(weight, session)
        source, source_lengths, answer = sentences(rng, 1000)
        ids, _ = session.run(results, dict(zip(inputs, (source, source_lengths))))
        print(f"{(ids == answer[:, 1:]).all(1).mean():.1%} of 1000 new sentences are reversed exactly")
        examples = source[:8], source_lengths[:8]
        ids, id_lengths = session.run(results, dict(zip(inputs, examples)))
        folder.mkdir(exist_ok=True)
        tf.train.Saver(save_relative_paths=True).save(session, str(folder / "model.ckpt"))
    np.savez(folder / "io.npz", in_0=examples[0], in_1=examples[1], out_0=ids, out_1=id_lengths)


if __name__ == "__main__":
    main()
