"""Writes cases.tar.xz: small TensorFlow 1.15 graphs with their outputs. Run it under TensorFlow 1.15.

Each function below builds one graph. Given names as arguments, the script writes only those, unpacked, into ./cases.
"""

import json
import sys
import tarfile
import tempfile
from collections import OrderedDict
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.contrib import cudnn_rnn, layers, legacy_seq2seq, rnn, seq2seq

BATCH, TIME, WIDTH, VOCABULARY, START, END = 3, 5, 4, 9, 1, 2
CASES = OrderedDict()


def case(form="checkpoint", baked=None, facts=None):
    """With `baked`, the graph is saved at that batch size, and its outputs come from one built for BATCH."""

    def register(build):
        CASES[build.__name__] = (build, form, baked, facts or {})

    return register


class Inputs:
    """Makes placeholders, and keeps an array for each."""

    def __init__(self, batch, is_saved):
        self.batch, self.feed, self.rng = batch, OrderedDict(), np.random.RandomState(0)
        self.is_saved = is_saved  # otherwise the graph only gives the right outputs
        self.declared = None  # the batch size that placeholders declare

    def add(self, name, array, shape):
        tensor = tf.placeholder(array.dtype, shape, name)
        self.feed[tensor] = array
        return tensor

    def floats(self, name, *shape):
        return self.add(name, self.rng.randn(self.batch, *shape).astype("float32"), [self.declared, *shape])

    def sequence(self, time=None, width=WIDTH, time_major=False, dtype="float32"):
        array, shape = self.rng.randn(self.batch, TIME, width).astype(dtype), [self.declared, time, width]
        if time_major:
            array, shape = array.swapaxes(0, 1), [time, self.declared, width]
        return self.add("x", array, shape)

    def steps(self, width=WIDTH):
        return tf.unstack(self.sequence(TIME, width), axis=1)

    def tokens(self, name="tokens", time=None, dtype="int32"):
        return self.add(name, self.rng.randint(3, VOCABULARY, (self.batch, TIME)).astype(dtype), [self.declared, time])

    def lengths(self, name="lengths", lengths=(4, 1, 3), dtype="int32"):
        return self.add(name, np.resize(lengths, self.batch).astype(dtype), [self.declared])


def dynamic(cell, x, lengths=None, state=None, **options):
    return tf.nn.dynamic_rnn(cell, x, lengths, state, x.dtype, **options)


def static(cell, steps, lengths=None, state=None):
    ys, state = tf.nn.static_rnn(cell, steps, state, tf.float32, lengths)
    return tf.stack(ys, 1), state


def embedded(tokens, name="embedding", width=WIDTH):
    return tf.nn.embedding_lookup(tf.get_variable(name, [VOCABULARY, width]), tokens)


def stack(*cells, **options):
    return rnn.MultiRNNCell(list(cells), **options)


def fancy_lstm(units=6, projection=3):
    return rnn.LSTMCell(units, True, cell_clip=0.7, num_proj=projection, proj_clip=0.4, forget_bias=2.5)


# Cells in loops


@case()
def loop_lstm_options(i):
    return dynamic(fancy_lstm(), i.sequence(), i.lengths(lengths=(4, 0, 3)), scope="anything")


@case()
def loop_square_projection(i):
    return tf.layers.dense(dynamic(stack(rnn.LSTMCell(4, num_proj=4), rnn.LSTMCell(4)), i.sequence())[0], 4)


@case("frozen")
def loop_activations(i):
    functions = [tf.nn.relu, tf.nn.relu6, tf.nn.elu, tf.nn.selu, tf.nn.softsign, tf.nn.softplus, tf.nn.leaky_relu]
    functions += [tf.nn.swish, tf.keras.activations.hard_sigmoid]
    cells = [rnn.BasicLSTMCell(3, activation=each) for each in (tf.sigmoid, tf.identity, *functions)]
    leaky = rnn.GRUCell(3, activation=lambda x: tf.maximum(0.1 * x, x))
    return dynamic(stack(*cells, leaky), i.sequence(), i.lengths())


@case("saved_model")
def loop_gru_and_rnn(i):
    cells = [rnn.GRUCell(5), cudnn_rnn.CudnnCompatibleGRUCell(4), rnn.GRUBlockCellV2(3), rnn.BasicRNNCell(3)]
    plain = [rnn.BasicRNNCell(4, tf.nn.relu), rnn.BasicRNNCell(2, tf.identity)]
    return dynamic(stack(*cells, *plain), i.sequence(time_major=True), i.lengths(dtype="int64"), time_major=True)


@case("v1")
def loop_layer_norm(i):
    cells = [rnn.LayerNormBasicLSTMCell(5, forget_bias=0.5), rnn.LayerNormBasicLSTMCell(4, layer_norm=False)]
    return dynamic(stack(*cells), i.sequence(), i.lengths())


@case()
def loop_block_cells(i):
    cells = [rnn.LSTMBlockCell(5, 1.5, 0.6, True), cudnn_rnn.CudnnCompatibleLSTMCell(4), rnn.LSTMBlockCell(3)]
    return dynamic(stack(*cells), i.sequence(), i.lengths())


@case()
def loop_packed_state(i):
    cells = [rnn.BasicLSTMCell(3, state_is_tuple=False), rnn.GRUCell(2), rnn.LSTMCell(4, state_is_tuple=False)]
    return dynamic(stack(*cells, state_is_tuple=False), i.sequence(), i.lengths(), i.floats("state", 16))


@case()
def loop_wrappers(i):
    inner = stack(rnn.ResidualWrapper(rnn.GRUCell(6)), rnn.HighwayWrapper(rnn.BasicLSTMCell(6)))
    cell = rnn.OutputProjectionWrapper(rnn.InputProjectionWrapper(rnn.DeviceWrapper(inner, "/cpu:0"), 6), 2)
    return dynamic(cell, i.sequence(), i.lengths())


@case()
def loop_embedding_wrapper(i):
    cell = rnn.EmbeddingWrapper(rnn.GRUCell(3), VOCABULARY, 4)
    return tf.nn.dynamic_rnn(cell, i.tokens()[..., None], dtype=tf.float32)


@case("resource")
def loop_resource_variables(i):
    return tf.layers.dense(dynamic(fancy_lstm(), embedded(i.tokens(dtype="int64")), i.lengths())[0], 2)


@case("frozen_resource")
def loop_frozen_resource_variables(i):
    return tf.layers.dense(static(rnn.GRUCell(3), i.steps())[0], 2)


@case()
def loop_float64(i):
    return dynamic(rnn.LSTMCell(3), i.sequence(dtype="float64"), i.lengths())


@case()
def loop_partitioned_variables(i):
    with tf.variable_scope("parts", partitioner=tf.fixed_size_partitioner(2)):
        return dynamic(rnn.LSTMCell(3), embedded(i.tokens()))


@case()
def loop_constant_lengths(i):
    x = i.sequence()
    return dynamic(rnn.GRUCell(3), x, tf.fill(tf.shape(x)[:1], tf.shape(x)[1]))


@case()
def loop_lengths_from_padding(i):
    tokens = i.tokens()
    i.feed[tokens][0, 2:] = i.feed[tokens][1, 4:] = 0
    lengths = tf.reduce_sum(tf.sign(tokens), 1)
    y = dynamic(rnn.GRUCell(3), embedded(tokens), lengths)[0]
    rows = tf.range(tf.shape(y)[0])
    flat = tf.gather(tf.reshape(y, [-1, 3]), rows * tf.shape(y)[1] + lengths - 1)
    return flat, tf.gather_nd(y, tf.stack([rows, lengths - 1], 1)), tf.argmax(y, 2)


@case()
def loop_scan_handwritten(i):
    x = i.sequence(time_major=True)
    w, u = tf.get_variable("w", [WIDTH, 4]), tf.get_variable("u", [4, 4])
    first = tf.zeros([tf.shape(x)[1], 4])
    return tf.map_fn(tf.nn.softmax, tf.scan(lambda h, step: tf.tanh(h @ u + step @ w), x, first))


@case()
def loop_other_cell_fixed_time(i):
    return dynamic(rnn.UGRNNCell(3), i.sequence(TIME), i.lengths())


@case()
def loop_other_cell_open_time(i):
    return dynamic(rnn.UGRNNCell(3), i.sequence())


# Both directions


@case()
def both_ways_stacked(i):
    fw, bw = (stack(rnn.LSTMCell(4), rnn.ResidualWrapper(rnn.GRUCell(4))) for _ in range(2))
    return tf.nn.bidirectional_dynamic_rnn(fw, bw, i.sequence(), i.lengths(), dtype=tf.float32)


@case("frozen")
def both_ways_no_lengths(i):
    fw, bw = ([rnn.LSTMCell(3), rnn.GRUCell(2)] for _ in range(2))
    return rnn.stack_bidirectional_dynamic_rnn(fw, bw, i.sequence(time_major=True), dtype=tf.float32, time_major=True)


@case()
def both_ways_given_state(i):
    x, lengths = i.sequence(time_major=True), i.lengths()
    fw, bw = i.floats("fw", 3), i.floats("bw", 3)
    return tf.nn.bidirectional_dynamic_rnn(rnn.GRUCell(3), rnn.GRUCell(3), x, lengths, fw, bw, time_major=True)


@case()
def both_ways_reversed_input_only(i):
    lengths = i.lengths()
    return dynamic(rnn.GRUCell(3), tf.reverse_sequence(i.sequence(), lengths, 1, 0))


@case()
def both_ways_unrolled(i):
    ys, fw, bw = tf.nn.static_bidirectional_rnn(rnn.LSTMCell(3), rnn.GRUCell(2), i.steps(), dtype=tf.float32)
    return tf.stack(ys), fw, bw


@case()
def both_ways_unrolled_lengths(i):
    fw, bw = ([rnn.LSTMCell(3), rnn.GRUCell(2)] for _ in range(2))
    ys, *states = rnn.stack_bidirectional_rnn(fw, bw, i.steps(), dtype=tf.float32, sequence_length=i.lengths())
    return tf.stack(ys), states


# Fused cells


@case()
def fused_no_lengths(i):
    x, state = i.sequence(time_major=True), (i.floats("c", 3), i.floats("h", 3))
    return rnn.LSTMBlockFusedCell(3, forget_bias=0.3)(x, initial_state=state)


@case("frozen")
def fused_both_ways(i):
    x, lengths = i.sequence(time_major=True), i.lengths(lengths=(4, 0, 3))
    state = (i.floats("c", 3), i.floats("h", 3))
    fw = rnn.LSTMBlockFusedCell(3, name="fw")(x, initial_state=state, sequence_length=lengths)
    backward = rnn.TimeReversedFusedRNN(rnn.LSTMBlockFusedCell(2, use_peephole=True, name="bw"))
    return fw, backward(x, dtype=tf.float32, sequence_length=lengths)


@case()
def fused_fixed_shapes(i):
    i.declared = BATCH
    x = i.sequence(TIME, time_major=True)
    return rnn.LSTMBlockFusedCell(3)(x, dtype=tf.float32, sequence_length=i.lengths())


# Unrolled cells


@case()
def unrolled_lstm_options(i):
    return static(stack(fancy_lstm(), rnn.LSTMCell(3, num_proj=3)), i.steps())


@case("frozen")
def unrolled_lengths(i):
    cells = stack(fancy_lstm(), rnn.ResidualWrapper(rnn.GRUCell(3)), rnn.BasicRNNCell(2), rnn.LSTMBlockCell(2))
    return static(cells, i.steps(), i.lengths(lengths=(4, 2, 3)))


@case()
def unrolled_square_head(i):
    ys, _ = tf.nn.static_rnn(rnn.BasicLSTMCell(4), i.steps(), dtype=tf.float32)
    return ys[-1] @ tf.get_variable("head", [4, 4])


@case()
def unrolled_given_state(i):
    cells = [rnn.BasicRNNCell(4), rnn.BasicLSTMCell(3, state_is_tuple=False)]
    return static(stack(*cells), i.steps(), state=(i.floats("h", 4), i.floats("packed", 6)))


@case()
def unrolled_layer_norm_lengths(i):
    return static(rnn.LayerNormBasicLSTMCell(5), i.steps(), i.lengths())


@case()
def single_step(i):
    x, state = i.floats("x", WIDTH), rnn.LSTMStateTuple(i.floats("c", 6), i.floats("h", 3))
    return fancy_lstm()(x, state)[1]


@case()
def unrolled_feeding_back(i):
    tokens = tf.unstack(i.tokens(time=TIME), axis=1)
    ys, _ = legacy_seq2seq.embedding_rnn_seq2seq(
        tokens, tokens[:3], rnn.GRUCell(4), VOCABULARY, VOCABULARY, 3, feed_previous=True
    )
    return tf.stack(ys, 1)


# Dropout and training


def trained(logits):
    labels = tf.placeholder(tf.int32, logits.shape[:-1], "labels")
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits))
    tf.summary.scalar("loss", loss)
    tf.reduce_mean(tf.to_float(tf.equal(tf.argmax(logits, -1, output_type=tf.int32), labels)), name="accuracy")
    tf.train.AdamOptimizer().minimize(loss, tf.train.get_or_create_global_step())
    return logits


@case(facts={"feeds": {"keep:0": 1.0}})
def dropout_everywhere(i):
    keep = tf.placeholder(tf.float32, name="keep")
    plain = rnn.DropoutWrapper(rnn.LSTMCell(4), keep, keep, keep)
    variational = rnn.DropoutWrapper(rnn.GRUCell(3), keep, keep, keep, True, tf.TensorShape(4), tf.float32)
    normed = rnn.LayerNormBasicLSTMCell(4, dropout_keep_prob=keep)
    y = dynamic(stack(plain, variational, normed), tf.nn.dropout(i.sequence(), keep), i.lengths())[0]
    return trained(tf.layers.dense(y, 3))


@case()
def dropout_with_default(i):
    keep = tf.placeholder_with_default(1.0, [], "keep")
    cell = rnn.DropoutWrapper(rnn.BasicLSTMCell(4), keep, keep, keep)
    return trained(tf.layers.dense(static(cell, i.steps(), i.lengths())[0][:, -1], 3))


@case(facts={"dropout": False})
def dropout_constant(i):
    wrapped = rnn.DropoutWrapper(rnn.GRUCell(3), 0.5, 0.5) if i.is_saved else rnn.GRUCell(3)
    return dynamic(wrapped, i.sequence())[0]


@case(facts={"feeds": {"is_training:0": False}})
def dropout_and_batch_norm_by_flag(i):
    flag = tf.placeholder(tf.bool, [], "is_training")
    x = tf.layers.batch_normalization(i.sequence(), training=flag)
    x = layers.batch_norm(x[:, :, None], scale=True, is_training=flag, updates_collections=None)[:, :, 0]
    keep = tf.cond(flag, lambda: 0.5, lambda: 1.0)
    y = dynamic(rnn.DropoutWrapper(rnn.GRUCell(3), keep), tf.layers.dropout(x, training=flag))[0]
    return trained(tf.layers.dense(y, 3))


@case()
def branch_on_input(i):
    x, flag = i.sequence(), i.add("flag", np.array(True), [])
    return tf.cond(
        flag, lambda: dynamic(rnn.GRUCell(WIDTH), x)[0], lambda: tf.cond(x[0, 0, 0] > 0, lambda: x, lambda: -x)
    )


@case("moving_average")
def saver_with_other_names(i):
    return dynamic(rnn.GRUCell(3), i.sequence())[0]


@case()
def state_in_a_variable(i):
    state = tf.get_variable("state", [BATCH, 3], trainable=False)
    y, new = dynamic(rnn.GRUCell(3), i.sequence(), state=state)
    with tf.control_dependencies([state.assign(new)]):
        return tf.identity(y)


# A batch size that is baked in


@case(baked=5)
def baked_everywhere(i):
    i.declared = i.batch
    return tf.layers.dense(dynamic(fancy_lstm(), embedded(i.tokens(time=TIME), width=5), i.lengths())[1].h, 5)


@case("frozen", baked=1)
def baked_zero_state(i):
    cell = stack(fancy_lstm(), rnn.GRUCell(2))
    return dynamic(cell, i.sequence(), i.lengths(), cell.zero_state(i.batch, tf.float32))


@case(baked=5)
def baked_unrolled(i):
    i.declared = i.batch
    y, state = static(stack(fancy_lstm(), rnn.GRUCell(5)), i.steps(), i.lengths())
    return tf.layers.dense(tf.reshape(y, [-1, 5]), 2), state


@case(baked=1)
def baked_learned_state(i):
    table = tf.concat([tf.zeros([1, WIDTH]), tf.get_variable("embedding", [VOCABULARY - 1, WIDTH])], 0)
    state = tf.tile(tf.get_variable("first", [1, 3]), [i.batch, 1])
    return dynamic(rnn.GRUCell(3), tf.nn.embedding_lookup(table, i.tokens()), state=state)


@case(baked=2)
def baked_packed_states(i):
    layers_ = tf.unstack(tf.zeros([2, 2, i.batch, 3]))
    state = tuple(rnn.LSTMStateTuple(layer[0], layer[1]) for layer in layers_)
    return dynamic(stack(rnn.LSTMCell(3), rnn.LSTMCell(3)), i.sequence(), state=state)[0]


@case(baked=1)
def baked_fused(i):
    x, zeros = i.sequence(time_major=True), tf.zeros([i.batch, 3])
    return rnn.LSTMBlockFusedCell(3)(x, initial_state=(zeros, zeros), sequence_length=i.lengths())


@case(facts={"feeds": {"batch_size:0": 1}}, baked=1)
def baked_by_a_feed(i):
    size = tf.placeholder(tf.int32, [], "batch_size") if i.is_saved else i.batch
    cell = rnn.LSTMCell(3)
    return dynamic(cell, i.sequence(), state=cell.zero_state(size, tf.float32))[0]


@case("frozen", baked=1)
def baked_cnn_and_dense_layers(i):
    x = i.add("image", i.rng.randn(i.batch, 4, 10, 1).astype("float32"), [i.batch, 4, 10, 1])
    x = tf.layers.max_pooling2d(tf.layers.conv2d(x, 3, 3, padding="same"), (4, 2), (4, 2))
    y = dynamic(rnn.LSTMCell(3), tf.reshape(x, [i.batch, -1, 3]))[0]
    return tf.nn.softmax(tf.layers.dense(y, 4)), tf.reshape(y, [i.batch, -1])


@case(baked=TIME)
def baked_time_major_dense_layer(i):
    i.declared = i.batch
    x, lengths = i.sequence(TIME, time_major=True), [TIME - 1] * i.batch
    ys, _ = tf.nn.bidirectional_dynamic_rnn(rnn.GRUCell(2), rnn.GRUCell(2), x, lengths, dtype=x.dtype, time_major=True)
    logits = tf.layers.dense(tf.reshape(tf.concat(ys, 2), [-1, 4]), 3)
    return tf.reshape(logits, [TIME, i.batch, 3]), tf.layers.dense(ys[1], 2)


@case()
def baked_into_a_reshape(i):
    i.declared = BATCH
    return tf.reshape(dynamic(rnn.GRUCell(2), i.sequence(TIME))[0], [TIME, BATCH, 2])


@case()
def baked_into_indices(i):
    i.declared = BATCH
    y = dynamic(rnn.GRUCell(2), i.sequence(TIME))[0]
    return tf.gather(tf.reshape(y, [-1, 2]), np.arange(BATCH) * TIME + TIME - 1)


# Other ops


@case()
def cnn_bilstm(i):
    x = i.add("image", i.rng.randn(BATCH, 8, 13, 2).astype("float32"), [None, 8, None, 2])
    x = tf.layers.conv2d(x, 4, 3, padding="same", activation=tf.nn.relu)
    x = tf.layers.max_pooling2d(tf.layers.batch_normalization(x), 2, 2)
    x = tf.layers.conv2d(x, 3, (2, 3), (1, 2), "same", activation=tf.nn.leaky_relu)
    x = tf.layers.separable_conv2d(x, 3, (3, 1), depth_multiplier=2)
    x = tf.layers.average_pooling2d(x, 2, (2, 1), "same")
    x = tf.reshape(tf.transpose(x, [0, 2, 1, 3]), [tf.shape(x)[0], -1, 3])
    ys, _ = tf.nn.bidirectional_dynamic_rnn(rnn.LSTMCell(3), rnn.LSTMCell(3), x, i.lengths() // 2 + 1, dtype=tf.float32)
    shape = tf.shape(ys[0])
    logits = tf.layers.dense(tf.reshape(tf.concat(ys, 2), [-1, 6]), 5)
    return tf.nn.log_softmax(tf.transpose(tf.reshape(logits, [shape[0], -1, 5]), [1, 0, 2]))


@case("frozen")
def convolutions_in_time(i):
    x = tf.layers.conv1d(tf.pad(i.sequence(), [[0, 0], [2, 1], [0, 0]]), 3, 2, dilation_rate=2, padding="same")
    x = tf.layers.max_pooling1d(tf.layers.conv1d(x, 3, 2, dilation_rate=3), 2, 1)
    return dynamic(rnn.GRUCell(2), layers.layer_norm(x, begin_norm_axis=2))[0]


@case()
def attention_pooling(i):
    lengths = i.lengths()
    y = dynamic(rnn.GRUCell(3), i.sequence(), lengths)[0]
    scores = tf.tensordot(tf.tanh(y), tf.get_variable("v", [3]), 1)
    mask = tf.sequence_mask(lengths, tf.shape(y)[1])
    weights = tf.nn.softmax(tf.where(mask, scores, -np.inf * tf.ones_like(scores)))
    mixed = tf.einsum("bti,ij->btj", y, tf.get_variable("w", [3, 2]))
    return tf.einsum("bt,btj->bj", weights, mixed), tf.nn.l2_normalize(tf.reduce_max(y, 1), 1), tf.nn.softmax(y, 1)


@case("frozen")
def slices(i):
    x, n = i.sequence(), i.lengths()
    time = tf.shape(x)[1]
    cuts = [x[:, -1], x[..., ::-1], x[:, None, 1:-1:2, 0], x[1:, ::-2, ..., None], x[:, time - 2], x[:, : time // 2]]
    parts = [*tf.split(x, [1, -1], 2), tf.slice(x, [0, 1, 1], [-1, 2, -1]), x[:, n[0]], tf.reverse(x, [1, 2])]
    gathers = [tf.gather(x, [2, 0], axis=2), tf.batch_gather(x, n[:, None]), tf.gather(x, n[:, None], batch_dims=1)]
    return cuts, parts, gathers, tf.tile(x, [1, 2, 1]), tf.pad(x, [[0, 0], [1, 2], [0, 0]], "REFLECT")


@case("frozen")
def arithmetic(i):
    x, n = i.floats("x", WIDTH), i.lengths() - 3
    positive = tf.abs(x) + 0.5
    unary = [f(x) for f in (tf.exp, tf.square, tf.sign, tf.floor, tf.ceil, tf.round, tf.erf, tf.sin, tf.cos, tf.expm1)]
    unary += [f(positive) for f in (tf.log, tf.log1p, tf.sqrt, tf.rsqrt, tf.reciprocal, tf.negative, tf.nn.swish)]
    binary = [f(x, positive) for f in (tf.minimum, tf.maximum, tf.floordiv, tf.floormod, tf.squared_difference)]
    binary += [positive**x, tf.add_n([x, x, positive]), tf.clip_by_value(x, -0.2, 0.3), tf.div_no_nan(x, tf.floor(x))]
    tests = [x < 0.1, x <= 0.1, x > 0.1, (x >= 0.1) & ~(x > 1) | tf.equal(x, 0), tf.not_equal(tf.floor(x), 0)]
    integers = [n // 2, n % 2, tf.div(n, 2), n**2, tf.to_int32(x[:, 0] * 3), tf.to_int32(tf.argmin(x, 1))]
    sums = [f(x, 1) for f in (tf.reduce_sum, tf.reduce_mean, tf.reduce_min, tf.reduce_prod, tf.reduce_logsumexp)]
    sums += [tf.to_float(f(x > 0, 1)) for f in (tf.reduce_any, tf.reduce_all)]
    running = [tf.cumsum(x, 1, exclusive, reverse) for exclusive in (False, True) for reverse in (False, True)]
    groups = (unary, binary, tests, integers, sums, running)
    return [tf.stack(group) for group in groups], tf.one_hot(n, 3, axis=0), tf.where_v2(x > 0, x, 0.5)


@case("frozen")
def cut_behind_audio_ops(i):
    wave = tf.placeholder(tf.float32, [None, 2 * TIME * WIDTH - 2], "wave")
    x = tf.reshape(tf.abs(tf.signal.rfft(wave)), [-1, TIME, WIDTH], "features")
    i.feed[x] = i.rng.randn(BATCH, TIME, WIDTH).astype("float32")
    return dynamic(rnn.GRUCell(3), x)[1]


@case("frozen")
def unknown_ops(i):
    y = dynamic(rnn.BasicRNNCell(3, tf.atan), tf.math.digamma(tf.abs(i.sequence())))[0]
    return tf.math.digamma(y + 2, "again")


@case("text")
def text_format(i):
    return dynamic(rnn.GRUCell(2), i.sequence())[0]


# tf.keras layers in a TensorFlow 1 graph


@case()
def keras_layers(i):
    x, keras = i.sequence(), tf.keras.layers
    x = keras.LSTM(3, return_sequences=True, dropout=0.3, recurrent_dropout=0.3)(x)
    x = keras.Bidirectional(keras.GRU(3, return_sequences=True, reset_after=True, implementation=2))(x)
    x = keras.LSTM(3, return_sequences=True, implementation=2, recurrent_activation="sigmoid")(x)
    return keras.SimpleRNN(2)(keras.GRU(3, return_sequences=True)(x))


@case()
def keras_masking(i):
    tokens, keras = i.tokens(), tf.keras.layers
    i.feed[tokens][0, :2] = i.feed[tokens][1, 3:] = i.feed[tokens][2, 2] = 0
    x = keras.LSTM(3, return_sequences=True)(keras.Embedding(VOCABULARY, WIDTH, mask_zero=True)(tokens))
    return x, keras.GRU(2)(keras.Bidirectional(keras.LSTM(2, return_sequences=True))(x))


@case()
def keras_cells(i):
    return dynamic(tf.keras.layers.LSTMCell(3), i.sequence(), i.lengths())


# Decoders. tests/data/seq2seq has trained ones; these are the less usual graphs.


TOKEN_FACTS = {"start_token": START, "end_token": END, "max_length": 4}


def decoder_parts(i, beam=0, attention=seq2seq.LuongAttention, batch=None, **options):
    """The attending cell, its first state, the embedding and the batch size."""
    source, lengths = i.tokens("source"), i.lengths()
    batch = (batch or (lambda: tf.shape(source)[0]))()
    given = (*dynamic(rnn.GRUCell(4), embedded(source), lengths), lengths)
    memory, state, lengths = seq2seq.tile_batch(given, beam) if beam else given
    cell = seq2seq.AttentionWrapper(rnn.GRUCell(4, name="own"), attention(4, memory, lengths), 5, **options)
    state = cell.zero_state(batch * max(beam, 1), tf.float32).clone(cell_state=state)
    return cell, state, tf.get_variable("target_embedding", [VOCABULARY, 3]), batch


def greedy(i, start=None, helper=seq2seq.GreedyEmbeddingHelper, limit=4, impute=True, **options):
    cell, state, embedding, batch = decoder_parts(i, **options)
    helper = helper(embedding, tf.fill([batch], START) if start is None else start(), END)
    decoder = seq2seq.BasicDecoder(cell, helper, state, tf.layers.Dense(VOCABULARY))
    return seq2seq.dynamic_decode(decoder, impute_finished=impute, maximum_iterations=limit)


def beam_search(i, coverage=0.0, **options):
    cell, state, embedding, batch = decoder_parts(i, 2, **options)
    start, project = tf.fill([batch], START), tf.layers.Dense(VOCABULARY)
    decoder = seq2seq.BeamSearchDecoder(cell, embedding, start, END, state, 2, project, 0.7, coverage)
    y, final, _ = seq2seq.dynamic_decode(decoder, maximum_iterations=4)
    return y.predicted_ids, final.lengths


def taught(i, helper=seq2seq.TrainingHelper, project_after=False, baked=False, beam=False):
    """A training graph to be saved, and otherwise the search that it stands for."""
    i.declared = BATCH if baked else None
    if not i.is_saved:
        if not beam:
            y, _, lengths = greedy(i)
            return y.sample_id, lengths
        ids = beam_search(i)[0]
        is_real = tf.to_int32(tf.equal(tf.cumsum(tf.to_int32(tf.equal(ids, END)), 1, exclusive=True), 0))
        return ids * is_real, tf.reduce_sum(is_real, 1)
    target = tf.placeholder(tf.int32, [i.declared, None], "target")
    lengths = tf.placeholder(tf.int32, [i.declared], "target_length")
    cell, state, embedding, batch = decoder_parts(i, batch=lambda: BATCH if baked else tf.shape(target)[0])
    shifted = tf.concat([tf.fill([batch, 1], START), target[:, :-1]], 1)
    keep = tf.placeholder_with_default(1.0, [])
    arguments = [tf.nn.dropout(tf.nn.embedding_lookup(embedding, shifted), keep), lengths]
    arguments += [embedding, 0.25] if helper is seq2seq.ScheduledEmbeddingTrainingHelper else []
    project = tf.layers.Dense(VOCABULARY)
    decoder = seq2seq.BasicDecoder(cell, helper(*arguments), state, None if project_after else project)
    y = seq2seq.dynamic_decode(decoder, impute_finished=True, maximum_iterations=tf.reduce_max(lengths))[0].rnn_output
    logits = tf.identity(project(tf.nn.dropout(y, keep)) if project_after else y, "logits")
    loss = seq2seq.sequence_loss(logits, target, tf.sequence_mask(lengths, dtype=tf.float32))
    tf.train.GradientDescentOptimizer(0.1).minimize(loss)
    return ["ids", "lengths"]


@case("frozen")
def greedy_frozen_with_start_input(i):
    y, _, lengths = greedy(i, start=lambda: i.lengths("start", (1, 5, 7)), impute=False, alignment_history=True)
    return y.sample_id, lengths, tf.nn.softmax(y.rnn_output)


@case("resource")
def greedy_monotonic_attention(i):
    y, _, lengths = greedy(i, attention=seq2seq.BahdanauMonotonicAttention)
    return y.sample_id, lengths


@case()
def greedy_baked_batch(i):
    i.declared = BATCH
    y, _, lengths = greedy(i, batch=lambda: BATCH)
    return y.sample_id, lengths


@case()
def greedy_mean_over_time(i):
    return tf.reduce_mean(greedy(i)[0].rnn_output, 1)


@case()
def greedy_count_of_steps(i):
    y, _, lengths = greedy(i)
    return lengths * tf.shape(y.sample_id)[1]


@case()
def greedy_final_state(i):
    return greedy(i)[1].cell_state


@case()
def sampling(i):
    return greedy(i, helper=seq2seq.SampleEmbeddingHelper)[0].sample_id


@case("saved_model")
def beam_best_only(i):
    ids, lengths = beam_search(i, alignment_history=True)
    return ids[:, :, 0], lengths[:, 0]


@case("frozen")
def beam_frozen(i):
    return beam_search(i)


@case("frozen")
def beam_frozen_ids_only(i):
    return beam_search(i)[0]


@case()
def top_predictions(i):
    scores = tf.layers.dense(tf.nn.dynamic_rnn(rnn.GRUCell(4), i.sequence(), dtype=tf.float32)[0], 6)
    return tf.nn.top_k(scores, 3), tf.nn.top_k(tf.floor(scores[:, -1]), 6).indices  # the second has ties


@case()
def mask_of_the_longest_length(i):
    x, lengths = i.sequence(), i.lengths(lengths=(TIME, 1, 3))
    y = tf.layers.dense(tf.nn.dynamic_rnn(rnn.GRUCell(4), x, lengths, dtype=tf.float32)[0], 3)
    mask = tf.sequence_mask(lengths, dtype=tf.float32)[:, :, None]
    scores = tf.where(tf.sequence_mask(lengths, tf.reduce_max(lengths)), y[:, :, 0], -1e9 * tf.ones_like(y[:, :, 0]))
    return tf.reduce_sum(y * mask, 1) / tf.reduce_sum(mask, 1), tf.nn.softmax(scores)


@case()
def mask_that_cuts_the_sequence(i):
    x, lengths = i.sequence(), i.lengths()
    y = tf.nn.dynamic_rnn(rnn.GRUCell(4), x, lengths, dtype=tf.float32)[0]
    mask = tf.sequence_mask(lengths, dtype=tf.float32)
    return tf.reduce_mean(y[:, : tf.shape(mask)[1], 0] * mask, 1)


@case()
def beam_baked_batch(i):
    i.declared = BATCH
    return beam_search(i, batch=lambda: BATCH)


@case()
def beam_coverage_penalty(i):
    return beam_search(i, coverage=0.5)


@case(facts=TOKEN_FACTS)
def taught_batch_from_targets(i):
    return taught(i, project_after=True)


@case(facts=TOKEN_FACTS)
def taught_scheduled_sampling(i):
    return taught(i, seq2seq.ScheduledEmbeddingTrainingHelper)


@case(facts=dict(TOKEN_FACTS, beam_width=2, length_penalty=0.7))
def taught_beam_baked_batch(i):
    return taught(i, baked=True, beam=True)


def built(build, batch, is_saved, form):
    """The inputs, the outputs and a session, with the same weights each time."""
    tf.reset_default_graph()
    tf.keras.backend.clear_session()
    inputs = Inputs(batch, is_saved)
    tf.get_variable_scope().set_use_resource("resource" in form)
    outputs = tf.nest.flatten(build(inputs))
    outputs = [y if isinstance(y, str) else tf.identity(y, "output") for y in outputs]
    session = tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1))
    session.run(tf.global_variables_initializer())
    rng = np.random.RandomState(1)
    for variable in tf.trainable_variables() + [each for each in tf.global_variables() if "moving_" in each.name]:
        weights = rng.uniform(-1, 1, variable.shape.as_list())
        variable.load(np.abs(weights) + 0.5 if "variance" in variable.name else weights, session)
    return inputs, outputs, session


def save(session, form, folder, inputs, outputs):
    if form in ("frozen", "frozen_resource", "text"):
        graph = tf.graph_util.convert_variables_to_constants(session, session.graph_def, [y.op.name for y in outputs])
        (folder / "graph.pb").write_bytes(str(graph).encode() if form == "text" else graph.SerializeToString())
        return "graph.pb"
    if form == "saved_model":
        sides = ({f"{key}_{n:02}": each for n, each in enumerate(side)} for key, side in zip("xy", (inputs, outputs)))
        tf.saved_model.simple_save(session, str(folder / "saved_model"), *sides)
        return "saved_model"
    names = {f"average/{each.op.name}": each for each in tf.global_variables()} if form == "moving_average" else None
    saver = tf.train.Saver(names, write_version=1 if form == "v1" else 2, save_relative_paths=True)
    saver.save(session, str(folder / "model.ckpt"))
    return "model.ckpt"


def write_case(name, folder):
    build, form, baked, facts = CASES[name]
    folder.mkdir(parents=True)
    inputs, outputs, session = built(build, baked or BATCH, True, form)
    description = {
        "source": save(session, form, folder, inputs.feed, outputs),
        "inputs": [x.name for x in inputs.feed],
        "outputs": [getattr(y, "name", y) for y in outputs],
        "facts": facts,
    }
    (folder / "case.json").write_text(json.dumps(description, indent=2) + "\n")
    inputs, outputs, session = built(build, BATCH, False, form)
    placeholders = {op.outputs[0].name for op in session.graph.get_operations() if op.type == "Placeholder"}
    feeds = {key: value for key, value in facts.get("feeds", {}).items() if key in placeholders}
    sides = {"in": inputs.feed.values(), "out": session.run(outputs, {**inputs.feed, **feeds})}
    np.savez(folder / "io.npz", **{f"{side}_{n}": x for side, xs in sides.items() for n, x in enumerate(xs)})


def main():
    if sys.argv[1:]:
        for name in sys.argv[1:]:
            write_case(name, Path("cases", name))
        return
    packed = Path(__file__).with_name("cases.tar.xz")
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(packed, "w:xz", preset=9) as archive:
        for name in CASES:
            write_case(name, Path(scratch, name))
            archive.add(Path(scratch, name), name)


if __name__ == "__main__":
    main()
