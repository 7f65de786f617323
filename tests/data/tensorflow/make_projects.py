"""Writes projects.tar.xz: TensorFlow 1.15 graphs with front ends, cuDNN layers and legacy decoders.

Run it under TensorFlow 1.15. Each function below writes one folder. Given a folder as its argument, the script leaves
them there, unpacked.
"""

import json
import os
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.contrib import cudnn_rnn, legacy_seq2seq, lookup, rnn, seq2seq

WORDS = ["<unk>", "<s>", "</s>", *"abcdef"]
SIZE, START, END, BATCH = len(WORDS), 1, 2, 24
SEARCH = {"start_token": START, "end_token": END}
CASES = []


def case(build):
    CASES.append(build)
    return build


def tokens(*shape, seed=0):
    return np.random.RandomState(seed).randint(3, SIZE, shape).astype("int32")


def session(seed=0):
    """With weights that depend on the variables' names alone, so that two graphs can share them."""
    made = tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1))
    made.run(tf.tables_initializer())
    for variable in tf.global_variables():
        rng = np.random.RandomState(sum(variable.op.name.encode()) + seed)
        shape = variable.shape.as_list()
        variable.load(rng.uniform(-1, 1, shape) * (1.5 if len(shape) > 1 else 0.3), made)
    return made


def varied(ids, feed):
    """A session whose weights give several translations, where most give one for every sentence."""
    return next(each for each in map(session, range(100)) if len(np.unique(each.run(ids, feed), axis=0)) > 2)


def save(running):
    tf.train.Saver(save_relative_paths=True).save(running, "./model.ckpt")


def describe(inputs, outputs, source="model.ckpt", facts=None, names=None):
    sides = {"in": inputs, "out": outputs}
    np.savez("io.npz", **{f"{side}_{n}": x for side, xs in sides.items() for n, x in enumerate(xs)})
    Path("case.json").write_text(
        json.dumps({"source": source, "inputs": [], "outputs": names or [], "facts": facts or {}})
    )


def vocabulary():
    Path("data").mkdir()
    Path("data/vocab.txt").write_text("\n".join(WORDS) + "\n")
    return "data/vocab.txt"


def embedded(ids, name="embedding", size=SIZE):
    return tf.nn.embedding_lookup(tf.get_variable(name, [size, 4]), ids)


def classified(ids, lengths=None, state=None, size=SIZE):
    last = tf.nn.dynamic_rnn(rnn.GRUCell(5), embedded(ids, size=size), lengths, state, tf.float32)[1]
    return tf.layers.dense(last, 3)


# Front ends and back ends


def translator(ids, lengths, table):
    start, end = (tf.cast(table.lookup(tf.constant(word)), tf.int32) for word in WORDS[1:3])
    state = tf.nn.dynamic_rnn(rnn.GRUCell(5), embedded(ids), lengths, dtype=tf.float32)[1]
    helper = seq2seq.GreedyEmbeddingHelper(
        tf.get_variable("targets", [SIZE, 4]), tf.fill(tf.shape(lengths), start), end
    )
    decoder = seq2seq.BasicDecoder(rnn.GRUCell(5), helper, state, tf.layers.Dense(SIZE))
    output, _, counts = seq2seq.dynamic_decode(decoder, maximum_iterations=2 * tf.reduce_max(lengths))
    return output.sample_id, counts


@case
def iterator_and_vocabulary_file():
    table = lookup.index_table_from_file(vocabulary(), num_oov_buckets=1)
    rows = tf.data.Dataset.from_tensor_slices(tf.placeholder(tf.string, [None]))
    rows = rows.map(lambda line: tf.cast(table.lookup(tf.string_split([line]).values), tf.int32))
    rows = rows.map(lambda ids: (ids, tf.size(ids))).padded_batch(8, ([None], []))
    ports = rows.make_initializable_iterator().get_next()
    outputs, given = translator(*ports, table), [tokens(BATCH, 3), tokens(BATCH) % 3 + 1]
    with varied(outputs[0], dict(zip(ports, given))) as running:
        save(running)
        describe(given, running.run(outputs, dict(zip(ports, given))), facts={"max_length": 6})


@case
def served_from_text_to_text():
    path = vocabulary()
    table, text = lookup.index_table_from_file(path), tf.placeholder(tf.string, [None], "text")
    words = tf.string_split(text)
    ids = tf.sparse.to_dense(table.lookup(words), name="ids_in")
    output = translator(ids, tf.count_nonzero(ids, 1, dtype=tf.int32), table)[0]
    said = lookup.index_to_string_table_from_file(path).lookup(tf.cast(output, tf.int64))
    feed = {text: ["a b c", "f", "d d", "e a f", "c", "b e"]}
    with varied(output, feed) as running:
        tf.saved_model.simple_save(running, "export", {"text": text}, {"words": said}, tf.tables_initializer())
        given, expected = running.run([ids, output], feed)
        describe([given], [expected], "export", {"max_length": 6})
    os.remove(path)


@case
def words_with_hash_buckets():
    words = tf.placeholder(tf.string, [None, None], "words")
    ids = lookup.index_table_from_tensor(WORDS, num_oov_buckets=2).lookup(words)
    scores = classified(ids, state=tf.zeros([tf.shape(words)[0], 5]), size=SIZE + 2)
    with session() as running:
        save(running)
        given, expected = running.run([ids, scores], {words: [["a", "zebra", "c"], ["f", "b", "yak"]]})
        describe([given], [expected], names=[scores.name])


@case
def frozen_examples():
    features = {
        "length": tf.FixedLenFeature([], tf.int64),
        "unread": tf.VarLenFeature(tf.int64),
        "words": tf.FixedLenFeature([4], tf.int64),
    }
    parsed = tf.parse_example(tf.placeholder(tf.string, [None], "examples"), features)
    scores = tf.identity(classified(parsed["words"], parsed["length"]), "scores")
    tf.tile([["no", "maybe", "yes"]], [tf.shape(scores)[0], 1], "classes")
    given = [np.int64([4, 1, 3]), tokens(3, 4).astype("int64")]
    with session() as running:
        graph = tf.graph_util.convert_variables_to_constants(running, running.graph_def, ["scores", "classes"])
        Path("graph.pb").write_bytes(graph.SerializeToString())
        describe(given, [running.run(scores, {parsed["length"]: given[0], parsed["words"]: given[1]})], "graph.pb")


@case
def queue_and_phase():
    record = tf.TFRecordReader().read(tf.train.string_input_producer(["train.tfrecord"]))[1]
    ids = tf.train.batch([tf.parse_single_example(record, {"ids": tf.FixedLenFeature([4], tf.int64)})["ids"]], 3)
    scores, phase = classified(ids), tf.placeholder(tf.string, [], "phase")
    scores = tf.identity(
        tf.cond(tf.equal(phase, "train"), lambda: tf.nn.dropout(scores, 0.5), lambda: scores), "scores"
    )
    given = tokens(3, 4).astype("int64")
    with session() as running:
        save(running)
        expected = running.run(scores, {ids: given, phase: "test"})
        describe([given], [expected], facts={"feeds": {"phase:0": "test"}}, names=[scores.name])


# cuDNN. Its ops run on a GPU only, so the weights and the outputs come from the cells that TensorFlow has for reading
# its checkpoints on a CPU.


def cudnn(layer, cell, call, **options):
    x = tf.placeholder(tf.float32, [None, None, 3], "x")
    lengths = tf.placeholder(tf.int32, [None], "lengths") if options.pop("ragged", False) else None
    zeros = None if lengths is None else (tf.zeros([tf.shape(x)[0], 4, 4]),) * 2  # its own would be time-major
    y, state = layer(2, 4, name="stack", **options)(x, zeros, lengths, time_major=lengths is None)
    names = [tf.identity(y, "y").name, tf.identity(state[0], "h").name]
    graph = tf.train.Saver().export_meta_graph()
    tf.reset_default_graph()
    given = [np.random.RandomState(0).randn(3, 5, 3).astype("float32"), np.int32([5, 2, 4])][
        : 1 + (lengths is not None)
    ]
    with tf.variable_scope("stack"):
        outputs = call(lambda: [cell(4), cell(4)], *map(tf.constant, given))
    with session() as running:
        save(running)
        Path("model.ckpt.meta").write_bytes(graph.SerializeToString())
        describe(given, running.run(outputs), names=names, facts={"dropout": False} if "dropout" in options else {})


@case
def cudnn_gru():
    def call(cells, x):
        y, states = tf.nn.dynamic_rnn(rnn.MultiRNNCell(cells()), x, dtype=tf.float32, time_major=True)
        return y, tf.stack(states)

    cudnn(cudnn_rnn.CudnnGRU, cudnn_rnn.CudnnCompatibleGRUCell, call, dropout=0.3)


@case
def cudnn_lstm_both_ways():
    def call(cells, x, lengths):
        y, *sides = rnn.stack_bidirectional_dynamic_rnn(cells(), cells(), x, dtype=tf.float32, sequence_length=lengths)
        return y, tf.stack([state.h for layer in zip(*sides) for state in layer], 1)

    cudnn(cudnn_rnn.CudnnLSTM, cudnn_rnn.CudnnCompatibleLSTMCell, call, direction="bidirectional", ragged=True)


# Training graphs. The expected ids are those of the twin that feeds its own tokens back.


def ended(logits):
    ids = np.stack(logits, 1).argmax(-1)
    lengths = np.where((ids == END).any(1), (ids == END).argmax(1) + 1, ids.shape[1])
    return np.int32(ids * (np.arange(ids.shape[1]) < lengths[:, None])), np.int32(lengths)


def steps(name, count):
    return [tf.placeholder(tf.int32, [None], f"{name}{n}") for n in range(count)]


def legacy(build, saved_feeds_back=False, **facts):
    """`build` gives the encoder's inputs, the decoder's first input and the logits of each step."""
    sources, first, logits = build(True)
    given = [tokens(BATCH, *each.shape.as_list()[1:], seed=n) for n, each in enumerate(sources)]
    with session() as running:
        feed = {first: np.full([BATCH, *first.shape.as_list()[1:]], START), **dict(zip(sources, given))}
        describe(given, ended(running.run(logits, feed)), facts={**SEARCH, **facts})
    tf.reset_default_graph()
    build(saved_feeds_back)
    with session() as running:
        save(running)


def with_buckets(feeds_back):
    sources, targets = steps("encoder", 3), steps("decoder", 5)
    weights, bias = tf.get_variable("proj_w", [SIZE, 5]), tf.get_variable("proj_b", [SIZE])
    projection = (tf.transpose(weights), bias)

    def model(x, y):
        cell = rnn.MultiRNNCell([rnn.BasicLSTMCell(5), rnn.DropoutWrapper(rnn.GRUCell(5), 1 if feeds_back else 0.8)])
        return legacy_seq2seq.embedding_attention_seq2seq(
            x, y, cell, SIZE, SIZE, 4, output_projection=projection, feed_previous=feeds_back
        )

    def loss(labels, logits):
        return tf.nn.sampled_softmax_loss(weights, bias, tf.reshape(labels, [-1, 1]), logits, 4, SIZE)

    masks = [tf.placeholder(tf.float32, [None], f"weight{n}") for n in range(4)]
    outputs, losses = legacy_seq2seq.model_with_buckets(
        sources, targets, targets[1:], masks, [(2, 3), (3, 4)], model, loss
    )
    if not feeds_back:
        tf.gradients(losses[0], weights)
    return sources, targets[0], [tf.matmul(y, projection[0]) + bias for y in outputs[-1] if feeds_back]


@case
def legacy_buckets():
    legacy(with_buckets, bucket=1)


@case
def legacy_feeding_back():
    def build(feeds_back):
        sources, targets = steps("encoder", 2), steps("decoder", 4)
        cell = rnn.BasicLSTMCell(5, state_is_tuple=False)
        outputs = legacy_seq2seq.embedding_rnn_seq2seq(sources, targets, cell, SIZE, SIZE, 4, feed_previous=feeds_back)
        return sources, targets[0], outputs[0]

    legacy(build, saved_feeds_back=True)


@case
def legacy_tied():
    def build(feeds_back):
        sources, targets = steps("encoder", 3), steps("decoder", 4)
        outputs = legacy_seq2seq.embedding_tied_rnn_seq2seq(
            sources, targets, rnn.LSTMBlockCell(5), SIZE, 4, feed_previous=feeds_back
        )[0]
        legacy_seq2seq.sequence_loss(outputs, targets, [1.0] * 4)
        return sources, targets[0], outputs

    legacy(build)


@case
def legacy_constant_start_and_flag():
    def build(feeds_back):
        sources, targets = steps("encoder", 2), steps("label", 4)
        inputs = [tf.ones_like(sources[0], name="GO"), *targets[:-1]]
        flag = feeds_back or tf.placeholder(tf.bool, [], "feed_previous")
        outputs = legacy_seq2seq.embedding_rnn_seq2seq(sources, inputs, rnn.GRUCell(5), SIZE, SIZE, 4, None, flag)[0]
        legacy_seq2seq.sequence_loss(outputs, targets, [1.0] * 4)
        return sources, targets[0], outputs

    legacy(build)


@case
def legacy_embedded_at_once():
    def build(feeds_back):
        source, target = tf.placeholder(tf.int32, [None, 3], "source"), tf.placeholder(tf.int32, [None, 4], "target")
        state = tf.nn.dynamic_rnn(rnn.GRUCell(5), embedded(source), dtype=tf.float32)[1]
        table, head = tf.get_variable("targets", [SIZE, 4]), tf.layers.Dense(SIZE)
        head.build([None, 5])
        feedback = (lambda y, _: tf.nn.embedding_lookup(table, tf.argmax(head(y), 1))) if feeds_back else None
        inputs = tf.unstack(tf.nn.embedding_lookup(table, target), axis=1)
        outputs = legacy_seq2seq.rnn_decoder(inputs, state, rnn.GRUCell(5), feedback, "speaker")[0]
        logits = head(tf.reshape(tf.concat(outputs, 1), [-1, 5]))
        tf.nn.sparse_softmax_cross_entropy_with_logits(labels=tf.reshape(target, [-1]), logits=logits)
        return [source], target, tf.unstack(tf.reshape(logits, [-1, 4, SIZE]), axis=1)

    legacy(build)


@case
def loop_with_sampled_softmax():
    def build(feeds_back):
        source, target = tf.placeholder(tf.int32, [None, 3], "source"), tf.placeholder(tf.int32, [None, 4], "target")
        state = tf.nn.dynamic_rnn(rnn.GRUCell(5), embedded(source), dtype=tf.float32)[1]
        table, head, cell = tf.get_variable("targets", [SIZE, 4]), tf.layers.Dense(SIZE), rnn.GRUCell(5)
        head.build([None, 5])
        cell.build(tf.TensorShape([None, 4]))
        if feeds_back:
            helper = seq2seq.GreedyEmbeddingHelper(table, target[:, 0], SIZE)
            output = seq2seq.dynamic_decode(seq2seq.BasicDecoder(cell, helper, state, head), maximum_iterations=4)[0]
            return [source], target, tf.unstack(output.rnn_output, 4, 1)
        helper = seq2seq.TrainingHelper(tf.nn.embedding_lookup(table, target), tf.placeholder(tf.int32, [None]))
        output = seq2seq.dynamic_decode(seq2seq.BasicDecoder(rnn.DropoutWrapper(cell, 0.7), helper, state))[0]
        labels, rows = tf.reshape(target, [-1, 1]), tf.reshape(output.rnn_output, [-1, 5])
        tf.nn.sampled_softmax_loss(tf.transpose(head.kernel), head.bias, labels, rows, 4, SIZE)
        return None

    legacy(build, max_length=4)


def write_all(root):
    for build in CASES:
        (root / build.__name__).mkdir(parents=True)
        os.chdir(root / build.__name__)
        tf.reset_default_graph()
        build()


def main():
    if sys.argv[1:]:
        write_all(Path(sys.argv[1]).absolute())
        return
    packed = Path(__file__).absolute().with_name("projects.tar.xz")
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(packed, "w:xz", preset=9) as archive:
        write_all(Path(scratch))
        for build in CASES:
            archive.add(Path(scratch, build.__name__), build.__name__)


if __name__ == "__main__":
    main()
