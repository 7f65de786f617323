"""Writes searches.npz: TensorFlow 1.15's searches over one random decoder, from random initial states.

The decoder is a plain RNN, which the tests rebuild from its weights, so these outputs check the searches alone.
"""

from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.contrib import rnn, seq2seq

START, END, VOCABULARY, UNITS, ROWS = 0, 3, 6, 8, 300
# beam width (0 is greedy), length penalty, impute_finished, step limit
SEARCHES = {
    "greedy": (0, 0.0, True, 12),
    "greedy_on_after_end": (0, 0.0, False, 12),
    "beam": (3, 0.0, False, 12),
    "beam_penalty": (4, 0.6, False, 12),
    "beam_cut_short": (3, 0.7, False, 3),
    "beam_of_one": (1, 0.7, False, 12),
    "beam_wider_than_vocabulary": (8, 0.7, False, 12),
}


def search(weights, state, beam, penalty, impute, limit):
    def fixed_weight(getter, name, **_):
        return tf.constant(weights[name.split("/", 1)[1]])

    with tf.variable_scope("", custom_getter=fixed_weight):
        cell, project = rnn.BasicRNNCell(UNITS, name="cell"), tf.layers.Dense(VOCABULARY, name="output")
        embedding, start = tf.constant(weights["embedding"]), tf.fill(tf.shape(state)[:1], START)
        if beam:
            tiled = seq2seq.tile_batch(state, beam)
            decoder = seq2seq.BeamSearchDecoder(cell, embedding, start, END, tiled, beam, project, penalty)
        else:
            decoder = seq2seq.BasicDecoder(cell, seq2seq.GreedyEmbeddingHelper(embedding, start, END), state, project)
        y, final, lengths = seq2seq.dynamic_decode(decoder, impute_finished=impute, maximum_iterations=limit)
    if beam:
        return y.predicted_ids, final.lengths, y.beam_search_decoder_output.scores, lengths
    return y.sample_id, lengths, y.rnn_output


def clear_cut(run, rng):
    """Random states, leaving out those that lead to near ties, which rounding could decide either way."""
    states = rng.randn(3 * ROWS, UNITS).astype("float32")
    exact, keep = tf.nest.flatten(run(states)), np.ones(len(states), bool)
    for _ in range(20):
        for a, b in zip(exact, tf.nest.flatten(run(states + 1e-3 * rng.randn(*states.shape)))):
            keep &= (np.abs(np.nan_to_num(a - b)) < 0.05).reshape(len(keep), -1).all(1)
    return states[keep][:ROWS]


def main():
    rng = np.random.RandomState(3)
    weights = {
        "embedding": rng.randn(VOCABULARY, 4),
        "cell/kernel": rng.randn(4 + UNITS, UNITS) * 0.4,
        "cell/bias": rng.randn(UNITS) * 0.2,
        "output/kernel": rng.randn(UNITS, VOCABULARY) * 0.45,
        "output/bias": 0.9 * (np.arange(VOCABULARY) == END),
    }
    arrays = {name: array.astype("float32") for name, array in weights.items()}
    state, session = tf.placeholder(tf.float32, [None, UNITS]), tf.Session()
    searches = {name: search(arrays, state, *settings) for name, settings in SEARCHES.items()}
    rows = arrays["state"] = clear_cut(lambda x: session.run(searches, {state: x}), rng)
    for name, outputs in searches.items():
        whole = session.run(outputs, {state: rows})
        # A search stops when its whole batch has ended, so the rows that end first are also run by themselves.
        early = arrays[f"{name} early rows"] = np.argsort(whole[1].reshape(ROWS, -1).max(1), kind="stable")[:20]
        few = session.run(outputs, {state: rows[early]})
        for part, results in (("all", whole), ("early", few)):
            arrays.update({f"{name} {part} {index}": y for index, y in enumerate(results)})
        print(name, whole[0].shape, few[0].shape, "lengths", np.bincount(whole[1].ravel()))
    np.savez_compressed(Path(__file__).with_name("searches.npz"), **arrays)


if __name__ == "__main__":
    main()
