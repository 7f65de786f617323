"""Writes cases.tar.xz: small tf.contrib.seq2seq models, with their outputs. Run it under TensorFlow 1.15.

Training stops early on purpose: a model that is unsure gives beams that overtake each other.
"""

import json
import tarfile
import tempfile
from collections import namedtuple
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.contrib import rnn, seq2seq

START, END, VOCABULARY, LONGEST, MAX_LENGTH, ROWS = 1, 2, 9, 6, 9, 300
TOKEN_FACTS = {"start_token": START, "end_token": END, "max_length": MAX_LENGTH}
ATTENTIONS = {
    "luong": seq2seq.LuongAttention,
    "scaled_luong": partial(seq2seq.LuongAttention, scale=True),
    "bahdanau": seq2seq.BahdanauAttention,
    "normed_bahdanau": partial(seq2seq.BahdanauAttention, normalize=True),
}
DEFAULTS = {
    "cell": rnn.LSTMCell,
    "units": 12,
    "layers": 1,  # those after the first are residual
    "bidirectional": False,
    "attention": None,
    "attention_layer": True,
    "output_attention": True,
    "tutorial": False,  # time-major, dropout, and the projection after the training loop
    "beam": 0,
    "penalty": 0.0,
    "impute": True,
    "limit": lambda lengths: MAX_LENGTH,
    "graph": "inference",  # or "training", or "both"
    "outputs": ("ids", "lengths"),
    "facts": {},
}
Case = namedtuple("Case", ["about", *DEFAULTS], defaults=DEFAULTS.values())
CASES = {
    "gru_greedy_logits": Case(
        "GRUs, no attention, greedy without impute_finished, logits as an output",
        cell=rnn.GRUCell, units=16, impute=False, outputs=("ids", "lengths", "logits"),
    ),
    "residual_luong_greedy": Case(
        "Bidirectional encoder, three residual LSTM layers, Luong attention, greedy, logits as an output",
        cell=rnn.BasicLSTMCell, layers=3, units=8, bidirectional=True, attention="luong",
        outputs=("ids", "lengths", "logits"),
    ),
    "bahdanau_no_layer_greedy": Case(
        "GRUs, Bahdanau attention with no attention layer and the cell's output as the step's, greedy",
        cell=rnn.GRUCell, attention="bahdanau", attention_layer=False, output_attention=False,
    ),
    "computed_limit_greedy": Case(
        "Scaled Luong attention, greedy, cut short at a step limit that the graph computes from the source lengths",
        attention="scaled_luong", limit=lambda lengths: tf.reduce_max(lengths) - 1, facts={"max_length": MAX_LENGTH},
    ),
    "plain_beam": Case(
        "Two residual GRU layers, no attention, beam 3, with both kinds of lengths and the scores",
        cell=rnn.GRUCell, layers=2, beam=3, outputs=("ids", "lengths", "decode_lengths", "scores"),
    ),
    "normed_beam_penalty": Case(
        "Bidirectional encoder, normalised Bahdanau attention, beam 4, length penalty 1.2, both kinds of lengths",
        bidirectional=True, attention="normed_bahdanau", beam=4, penalty=1.2,
        outputs=("ids", "lengths", "decode_lengths"),
    ),
    "luong_no_layer_beam": Case(
        "Luong attention with no attention layer, beam 2 without a penalty",
        attention="luong", attention_layer=False, beam=2,
    ),
    "tutorial_beam": Case(
        "The NMT tutorial's inference graph: time-major, two layers, beam 3, penalty 0.6, twice the source as limit",
        cell=rnn.BasicLSTMCell, layers=2, bidirectional=True, attention="scaled_luong", tutorial=True, beam=3,
        penalty=0.6, facts={"max_length": 2 * LONGEST},
        limit=lambda lengths: tf.to_int32(tf.round(tf.to_float(tf.reduce_max(lengths)) * 2.0)),
    ),
    "tutorial_training": Case(
        "The NMT tutorial's training graph alone, with gradients, dropout and the projection after the loop",
        cell=rnn.BasicLSTMCell, layers=2, attention="normed_bahdanau", tutorial=True, graph="training",
        facts={**TOKEN_FACTS, "feeds": {"keep_prob:0": 1.0}},
    ),
    "gru_training_beam": Case(
        "A training graph alone, with gradients, decoded with beam 3 and penalty 0.8; ids are 0 after the end token",
        cell=rnn.GRUCell, bidirectional=True, attention="bahdanau", beam=3, penalty=0.8, graph="training",
        facts={**TOKEN_FACTS, "beam_width": 3, "length_penalty": 0.8},
    ),
    "both_decoders": Case(
        "One graph with a training decoder, its gradients and a greedy decoder", attention="luong", graph="both",
    ),
}  # fmt: skip


def reversal_batch(rng, rows):
    """Source, source length, decoder input, target and target length. Padding is 0."""
    lengths = rng.randint(1, LONGEST + 1, rows)
    lengths[0] = LONGEST
    source, (teacher, target) = np.zeros((rows, LONGEST), int), np.zeros((2, rows, LONGEST + 1), int)
    for row, length in enumerate(lengths):
        words = source[row, :length] = rng.randint(END + 1, VOCABULARY, length)
        teacher[row, : length + 1], target[row, : length + 1] = [START, *words[::-1]], [*words[::-1], END]
    return [each.astype("int32") for each in (source, lengths, teacher, target, lengths + 1)]


class Network:
    """The encoder, in the default graph. Its methods add decoders."""

    def __init__(self, case, training):
        self.case = case
        self.keep = tf.placeholder(tf.float32, [], "keep_prob") if training and case.tutorial else None
        self.source = tf.placeholder(tf.int32, [None, None], "source")
        self.lengths = tf.placeholder(tf.int32, [None], "source_length")
        options = {"sequence_length": self.lengths, "dtype": tf.float32, "time_major": case.tutorial}
        with tf.variable_scope("encoder"):
            x = tf.nn.embedding_lookup(tf.get_variable("embedding", [VOCABULARY, 6]), self.laid_out(self.source))
            if case.bidirectional:
                halves = [self.stack(case.units // 2) for _ in range(2)]
                ys, states = tf.nn.bidirectional_dynamic_rnn(*halves, x, **options)
                y, self.state = tf.concat(ys, 2), tf.nest.map_structure(lambda *pair: tf.concat(pair, 1), *states)
            else:
                y, self.state = tf.nn.dynamic_rnn(self.stack(case.units), x, **options)
        self.memory = self.laid_out(y)

    def laid_out(self, tensor):
        return tf.transpose(tensor, [1, 0, 2][: tensor.shape.ndims]) if self.case.tutorial else tensor

    def stack(self, units):
        cells = [self.case.cell(units) for _ in range(self.case.layers)]
        if self.keep is not None:
            cells = [rnn.DropoutWrapper(cell, input_keep_prob=self.keep) for cell in cells]
        return rnn.MultiRNNCell([cells[0], *map(rnn.ResidualWrapper, cells[1:])]) if cells[1:] else cells[0]

    def decoder_parts(self, beam):
        case, given = self.case, (self.memory, self.lengths, self.state)
        memory, lengths, state = seq2seq.tile_batch(given, beam) if beam else given
        embedding, cell = tf.get_variable("embedding", [VOCABULARY, 5]), self.stack(case.units)
        if case.attention:
            cell = seq2seq.AttentionWrapper(
                cell,
                ATTENTIONS[case.attention](case.units, memory, lengths),
                attention_layer_size=10 if case.attention_layer else None,
                output_attention=case.output_attention,
            )
            state = cell.zero_state(tf.size(self.lengths) * max(beam, 1), tf.float32).clone(cell_state=state)
        return embedding, cell, state, tf.layers.Dense(VOCABULARY, use_bias=not case.tutorial, name="projection")

    def training(self):
        """The placeholders, in the order of a batch, and the training op."""
        after = self.case.tutorial
        teacher, target = (tf.placeholder(tf.int32, [None, None], name) for name in ("decoder_input", "target"))
        lengths = tf.placeholder(tf.int32, [None], "target_length")
        with tf.variable_scope("decoder"):
            embedding, cell, state, project = self.decoder_parts(0)
            helper = seq2seq.TrainingHelper(tf.nn.embedding_lookup(embedding, self.laid_out(teacher)), lengths, after)
            decoder = seq2seq.BasicDecoder(cell, helper, state, None if after else project)
            y = seq2seq.dynamic_decode(decoder, output_time_major=after, swap_memory=after)[0].rnn_output
            logits = project(y) if after else y
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=self.laid_out(target), logits=logits)
        loss = tf.reduce_mean(losses * self.laid_out(tf.sequence_mask(lengths, dtype=tf.float32)))
        return (self.source, self.lengths, teacher, target, lengths), tf.train.AdamOptimizer(0.02).minimize(loss)

    def inference(self):
        case, start = self.case, tf.fill([tf.size(self.lengths)], START)
        with tf.variable_scope("decoder", reuse=tf.AUTO_REUSE):
            embedding, cell, state, project = self.decoder_parts(case.beam)
            if case.beam:
                decoder = seq2seq.BeamSearchDecoder(
                    cell, embedding, start, END, state, case.beam, project, case.penalty
                )
            else:
                helper = seq2seq.GreedyEmbeddingHelper(embedding, start, END)
                decoder = seq2seq.BasicDecoder(cell, helper, state, project)
            time_major = case.tutorial and case.graph != "training"
            impute = case.impute and not case.beam
            y, final, lengths = seq2seq.dynamic_decode(decoder, time_major, impute, case.limit(self.lengths))
        if case.beam:
            found = {"ids": y.predicted_ids, "lengths": final.lengths, "decode_lengths": lengths}
            found["scores"] = y.beam_search_decoder_output.scores
        else:
            found = {"ids": y.sample_id, "lengths": lengths, "logits": y.rnn_output}
        return [tf.identity(found[name], name) for name in case.outputs]


def new_session():
    return tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1))


def trained_weights(case, rng, prefix):
    with tf.Graph().as_default(), new_session() as session:
        tf.set_random_seed(0)
        network = Network(case, training=True)
        placeholders, train = network.training()
        if case.graph == "both":
            network.inference()
        session.run(tf.global_variables_initializer())
        for _ in range(150):
            dropout = {} if network.keep is None else {network.keep: 0.95}
            session.run(train, {**dict(zip(placeholders, reversal_batch(rng, 32))), **dropout})
        if case.graph != "inference":
            tf.train.Saver(save_relative_paths=True).save(session, prefix)
        return session.run(tf.trainable_variables())


def clear_cut_rows(decode, inputs, batch_axes):
    """ROWS of the inputs, leaving out near ties, which rounding could decide either way."""
    exact, keep = decode(inputs, 0), np.ones(len(inputs[0]), bool)
    for _ in range(8):
        for a, b, axis in zip(exact, decode(inputs, 5e-5), batch_axes):
            if a.dtype.kind == "i" and a.shape == b.shape:
                keep &= np.moveaxis(a == b, axis, 0).reshape(len(keep), -1).all(1)
    return [each[keep][:ROWS] for each in inputs]


def zero_after_end(ids):
    """The ids and lengths that a model read from its training graph gives."""
    is_real = np.cumsum(ids == END, 1) - (ids == END) == 0
    return [ids * is_real, is_real.sum(1).astype("int32")]


def write_case(case, folder):
    rng, prefix = np.random.RandomState(0), str(folder / "model.ckpt")
    folder.mkdir()
    weights = trained_weights(case, rng, prefix)
    with tf.Graph().as_default(), new_session() as session:
        network = Network(case, training=False)
        outputs = network.inference()

        def decode(inputs, noise):
            for variable, weight in zip(tf.trainable_variables(), weights):
                variable.load(weight * (1 + noise * rng.standard_normal(weight.shape)), session)
            return session.run(outputs, dict(zip((network.source, network.lengths), inputs)))

        batch_axes = [int(case.tutorial and case.graph != "training" and name == "ids") for name in case.outputs]
        inputs = clear_cut_rows(decode, reversal_batch(rng, 2 * ROWS)[:2], batch_axes)
        results = decode(inputs, 0)
        if case.graph == "inference":
            tf.train.Saver(save_relative_paths=True).save(session, prefix)
    names = [f"{name}:0" for name in case.outputs]
    if case.graph == "training":
        results, names = zero_after_end(results[0]), case.outputs
    arrays = {f"{side}_{i}": x for side, xs in (("in", inputs), ("out", results)) for i, x in enumerate(xs)}
    np.savez(folder / "io.npz", **arrays)
    description = {
        "source": "model.ckpt",
        "framework": f"tensorflow {tf.__version__}",
        "about": case.about,
        "inputs": ["source:0", "source_length:0"],
        "outputs": names,
        "facts": case.facts,
        "padded": True,
    }
    (folder / "case.json").write_text(json.dumps(description, indent=2) + "\n")
    print(folder.name, [y.shape for y in results], "lengths", np.bincount(results[1].ravel()), flush=True)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        for name, case in CASES.items():
            write_case(case, Path(scratch, name))
        with tarfile.open(Path(__file__).with_name("cases.tar.xz"), "w:xz", preset=9) as archive:
            for name in CASES:
                archive.add(Path(scratch, name), name)


if __name__ == "__main__":
    main()
