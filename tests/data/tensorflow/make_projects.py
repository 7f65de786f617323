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
from tensorflow.contrib import crf, cudnn_rnn, feature_column, legacy_seq2seq, lookup, rnn, seq2seq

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
def feature_columns():
    words = feature_column.sequence_categorical_column_with_vocabulary_list("words", WORDS)
    parsed = tf.parse_example(tf.placeholder(tf.string, [None], "examples"), {"words": tf.VarLenFeature(tf.string)})
    x, lengths = feature_column.sequence_input_layer(parsed, [tf.feature_column.embedding_column(words, 4)])
    scores = tf.layers.dense(tf.nn.dynamic_rnn(rnn.GRUCell(5), x, lengths, dtype=tf.float32)[1], 3)
    given = [np.int64([3, 1]), np.random.RandomState(0).randn(2, 3, 4).astype("float32")]
    with session() as running:
        save(running)
        describe(given, [running.run(scores, {lengths: given[0], x: given[1]})])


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


@case
def partitioned_embedding():
    def build(feeds_back):
        source, target = tf.placeholder(tf.int32, [None, 3], "source"), tf.placeholder(tf.int32, [None, 4], "target")
        table = tf.get_variable("targets", [SIZE, 4], partitioner=tf.fixed_size_partitioner(2))
        logits = taught(source, target, table, feeds_back)
        return [source], target, tf.unstack(logits, 4, 1) if feeds_back else None

    legacy(build, max_length=4)


def taught(source, target, table, feeds_back, batch=None):
    memory, state = tf.nn.dynamic_rnn(rnn.GRUCell(5), embedded(source), dtype=tf.float32)
    cell = rnn.DropoutWrapper(rnn.GRUCell(5), 1 if feeds_back else 0.7)
    cell = seq2seq.AttentionWrapper(cell, seq2seq.LuongAttention(5, memory))
    state = cell.zero_state(tf.shape(source)[0] if batch is None else batch, tf.float32).clone(cell_state=state)
    helper = seq2seq.GreedyEmbeddingHelper(table, target[:, 0], SIZE)
    if not feeds_back:
        helper = seq2seq.TrainingHelper(tf.nn.embedding_lookup(table, target), tf.placeholder(tf.int32, [None]))
    decoder = seq2seq.BasicDecoder(cell, helper, state, tf.layers.Dense(SIZE))
    return seq2seq.dynamic_decode(decoder, maximum_iterations=4)[0].rnn_output


@case
def taught_at_a_baked_batch():
    def build(feeds_back):
        batch = BATCH if feeds_back else 2
        source, target = tf.placeholder(tf.int32, [batch, 3], "source"), tf.placeholder(tf.int32, [batch, 4], "target")
        logits = taught(source, target, tf.get_variable("targets", [SIZE, 4]), feeds_back, batch)
        return [source], target, tf.unstack(logits, 4, 1) if feeds_back else None

    legacy(build, max_length=4)


@case
def taught_with_baked_targets():
    def build(feeds_back):
        source, target = tf.placeholder(tf.int32, [None, 3], "source"), tf.placeholder(tf.int32, [None, 4], "target")
        shifted = target if feeds_back else tf.concat([tf.fill([2, 1], START), target[:2, :-1]], 1)
        logits = taught(source, shifted, tf.get_variable("targets", [SIZE, 4]), feeds_back)
        return [source], target, tf.unstack(logits, 4, 1) if feeds_back else None

    legacy(build, max_length=4)


@case
def legacy_encoder_with_lengths():
    def build(feeds_back):
        sources, targets = steps("encoder", 3), steps("decoder", 4)
        table, lengths = tf.get_variable("shared", [SIZE, 4]), tf.count_nonzero(tf.stack(sources) > 4, 0)
        inputs, answers = ([tf.nn.embedding_lookup(table, each) for each in side] for side in (sources, targets))
        state = rnn.static_rnn(rnn.GRUCell(SIZE), inputs, dtype=tf.float32, sequence_length=lengths)[1]
        feedback = (lambda y, _: tf.nn.embedding_lookup(table, tf.argmax(y, 1))) if feeds_back else None
        outputs = legacy_seq2seq.rnn_decoder(answers, state, rnn.GRUCell(SIZE), feedback)[0]
        legacy_seq2seq.sequence_loss(outputs, targets, [1.0] * 4)
        return sources, targets[0], outputs

    legacy(build)


@case
def beam_with_a_batch_size_placeholder():
    source, size = tf.placeholder(tf.int32, [None, None], "source"), tf.placeholder(tf.int32, [], "batch_size")
    memory, state = (
        seq2seq.tile_batch(x, 2) for x in tf.nn.dynamic_rnn(rnn.GRUCell(5), embedded(source), dtype="float")
    )
    cell = seq2seq.AttentionWrapper(rnn.GRUCell(5), seq2seq.LuongAttention(5, memory))
    state = cell.zero_state(size * 2, tf.float32).clone(cell_state=state)
    table = tf.get_variable("targets", [SIZE, 4], partitioner=tf.fixed_size_partitioner(2))
    decoder = seq2seq.BeamSearchDecoder(cell, table, tf.fill([size], START), END, state, 2, tf.layers.Dense(SIZE))
    ids, feed = seq2seq.dynamic_decode(decoder, maximum_iterations=4)[0].predicted_ids, {source: tokens(6, 3), size: 6}
    with varied(ids, feed) as running:
        save(running)
        describe([feed[source]], [running.run(ids, feed)], names=["ids"])


# Training graphs of other models. The expected outputs are those of the twin that is built for inference.


def trained(build, given):
    """`build` gives the inputs and the outputs, and a loss if it is told to train."""
    ports, outputs, _ = build(False)
    with session() as running:
        for variance in tf.global_variables(".*moving_variance"):
            variance.load(1 + running.run(variance), running)
        describe(given, running.run(outputs, dict(zip(ports, given))))
        weights = running.run({each.op.name: each for each in tf.global_variables()})
    tf.reset_default_graph()
    loss = build(True)[2]
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        tf.train.GradientDescentOptimizer(0.1).minimize(loss)
    with session() as running:
        for variable in tf.global_variables():
            variable.load(weights[variable.op.name], running)
        save(running)


def batches(*shapes):
    """As an estimator's input_fn gives them."""
    rows = tf.data.Dataset.from_generator(list, (tf.int32,) * len(shapes), shapes)
    return rows.make_one_shot_iterator().get_next()


@case
def training_batch_norm():
    def build(training):
        ids, labels = batches([None, None], [None])
        x = tf.layers.batch_normalization(embedded(ids), training=training)
        x = tf.layers.batch_normalization(x[:, :, None], training=training, fused=True)[:, :, 0]
        last = tf.nn.dynamic_rnn(rnn.GRUCell(5), tf.layers.dropout(x, training=training), dtype=tf.float32)[1]
        logits = tf.layers.dense(last, 3)
        classes = tf.argmax(logits, 1)
        tf.metrics.accuracy(labels, classes)
        return [ids], [logits, classes], tf.losses.sparse_softmax_cross_entropy(labels, logits)

    trained(build, [tokens(4, 3)])


@case
def training_variational_dropout_and_keras():
    def build(training):
        ids, labels = batches([None, None], [None])
        cell = rnn.DropoutWrapper(rnn.GRUCell(3), *[0.8 if training else 1.0] * 3, True, 4, tf.float32)
        x = tf.nn.dynamic_rnn(cell, embedded(ids), dtype=tf.float32)[0]
        logits = tf.layers.dense(tf.keras.layers.SimpleRNN(4, name="keras")(x), 3)
        return [ids], [logits], tf.losses.sparse_softmax_cross_entropy(labels, logits)

    trained(build, [tokens(4, 3)])


@case
def training_tagger_with_characters():
    def build(training):
        characters, sizes, lengths, tags = batches([None] * 3, [None] * 2, [None], [None] * 2)
        x = embedded(characters)
        words, width = tf.shape(x)[1], tf.shape(x)[2]
        mask = tf.reshape(tf.sequence_mask(sizes, dtype=tf.float32), [-1, width, 1])
        x = tf.reshape(x, [-1, width, 4]) * mask
        x = tf.nn.dynamic_rnn(rnn.GRUCell(2), x, tf.reshape(sizes, [-1]), dtype=tf.float32, scope="spelling")[1]
        x = tf.nn.dynamic_rnn(rnn.GRUCell(5), tf.reshape(x, [-1, words, 2]), lengths, dtype=tf.float32)[0]
        logits, transitions = tf.layers.dense(x, 3), tf.get_variable("transitions", [3, 3])
        loss = -tf.reduce_mean(crf.crf_log_likelihood(logits, tags, lengths, transitions)[0])
        return [characters, sizes, lengths], [logits], loss

    trained(build, [tokens(2, 3, 4), np.int32([[4, 1, 2], [3, 2, 1]]), np.int32([3, 2])])


@case
def training_language_model_in_copies():
    def copy(name, batch, count, keep):
        with tf.name_scope(name), tf.variable_scope("model", reuse=tf.AUTO_REUSE):
            corpus, start = tf.constant(tokens(batch, 13)), tf.train.range_input_producer(4).dequeue() * count
            ids, targets = (tf.strided_slice(corpus, [0, start + n], [batch, start + n + count]) for n in (0, 1))
            ids.set_shape([batch, count])
            x = tf.unstack(tf.nn.dropout(embedded(ids), keep), axis=1)
            y = tf.concat(rnn.static_rnn(rnn.BasicLSTMCell(5), x, dtype=tf.float32)[0], 1)
            logits = tf.reshape(tf.layers.dense(tf.reshape(y, [-1, 5]), SIZE, name="head"), [batch, count, SIZE])
            return [ids], [logits], seq2seq.sequence_loss(logits, targets, tf.ones([batch, count]))

    def build(training):
        if not training:
            return copy("valid", 4, 3, 1)
        return [copy("train", 2, 3, 0.5), copy("test", 1, 1, 1), copy("valid", 2, 3, 1)][0]

    trained(build, [tokens(4, 3)])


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
