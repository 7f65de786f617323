"""Small models, each built with whichever Keras it is given. Runs on Python 3.7 too, to make the saved samples.

A builder returns the model and its inputs, or None if that Keras lacks what it needs.
"""

import sys

import numpy as np

BATCH, TIME, WIDTH, VOCABULARY = 4, 7, 5, 11
ZOO = {}


def entry(build):
    ZOO[build.__name__] = build
    return build


def floats(*shape):
    return np.random.RandomState(sum(shape)).randn(*shape).astype("float32")


def padded(x, value=0, shift=0):
    """One row each is padded at the front, at the back and in the middle, and one not at all."""
    x[0, :2] = x[1, -3:] = x[2, 2:4] = x[2, -2] = value
    return np.roll(x, shift, axis=0)


def tokens(shift=0):
    return padded(np.random.RandomState(shift).randint(1, VOCABULARY, (BATCH, TIME)).astype("int32"), 0, shift)


def is_keras_3(keras):
    return hasattr(keras, "ops")


def predict(model, xs):
    """The outputs of the second of two equal calls, which shows carried state."""
    given = xs if isinstance(xs, dict) or len(xs) > 1 else xs[0]
    eager = sys.version_info.minor > 7  # the samples of TensorFlow 1 are made on Python 3.7
    run = model if eager else model.predict_on_batch
    if any(getattr(layer, "stateful", False) for layer in model.layers):
        run(given)
    return [np.asarray(y) for y in flat(run(given))]


def flat(nest):
    nest = list(nest.values()) if isinstance(nest, dict) else nest
    return [leaf for part in nest for leaf in flat(part)] if isinstance(nest, (list, tuple)) else [nest]


def randomize(keras, model, seed=0):
    rng = np.random.RandomState(seed)

    def draw(name, shape):
        if "variance" in name or "running_std" in name or not shape:
            return np.asarray(rng.uniform(0.5, 1.5, shape))
        return rng.randn(*shape) * (0.5 if len(shape) == 1 else 1.3 / np.sqrt(np.prod(shape[:-1])))

    pairs = [(weight, draw(weight.name, tuple(map(int, weight.shape)))) for weight in model.weights]
    if is_keras_3(keras):
        for weight, value in pairs:
            weight.assign(value)
    else:
        keras.backend.batch_set_value(pairs)
    for layer in model.layers:
        if type(layer).__name__ == "Normalization":
            layer.finalize_state()
    return model


def model_of(keras, inputs, outputs):
    return keras.models.Model(inputs, flat(outputs))


def masked(keras, shift=0):
    """An input, the same with a mask, and entries for it."""
    x = keras.layers.Input((TIME, WIDTH))
    return x, keras.layers.Masking()(x), padded(floats(BATCH, TIME, WIDTH) + shift, 0, shift)


def probe(keras, y):
    """y, and something that shows its mask."""
    return [y, keras.layers.SimpleRNN(2)(y)]


@entry
def recurrent_options(keras):
    L, x = keras.layers, keras.layers.Input((None, WIDTH))
    layers = [
        L.LSTM(3, recurrent_activation="hard_sigmoid", activation="softsign", return_sequences=True),
        L.LSTM(3, use_bias=False, go_backwards=True, return_sequences=True, dropout=0.3),
        L.GRU(3, activation="relu", go_backwards=True),
        L.GRU(3, use_bias=False),
        L.SimpleRNN(3, activation="elu", return_sequences=True),
    ]
    return model_of(keras, x, [layer(x) for layer in layers]), [floats(BATCH, TIME, WIDTH)]


@entry
def gru_resets(keras):
    L, x = keras.layers, keras.layers.Input((None, WIDTH))
    options = [(True, True), (True, False), (False, True)]
    ys = [L.GRU(3, reset_after=after, use_bias=bias, return_state=True)(x) for after, bias in options]
    return model_of(keras, x, ys), [floats(BATCH, TIME, WIDTH)]


@entry
def masks_with_initial_state(keras):
    L, (x, m, xs) = keras.layers, masked(keras)
    xs[3] = 0
    h, c = L.Input((3,)), L.Input((3,))
    options = [{"return_sequences": steps, "go_backwards": back} for steps in (False, True) for back in (False, True)]
    ys = [L.LSTM(3, return_state=True, **each)(m, initial_state=[h, c]) for each in options]
    ys += [L.GRU(3, unroll=True, **each)(m, initial_state=h) for each in options[::3]]
    return model_of(keras, [x, h, c], ys), [xs, floats(BATCH, 3), floats(BATCH, 3) + 1]


@entry
def zero_output_for_mask(keras):
    L, (x, m, xs) = keras.layers, masked(keras)
    options = [{"return_sequences": steps, "go_backwards": back} for steps in (False, True) for back in (False, True)]
    return model_of(keras, x, [L.GRU(3, zero_output_for_mask=True, **each)(m) for each in options]), [xs]


@entry
def stacked_cells(keras):
    L, (x, m, xs) = keras.layers, masked(keras)
    ys = L.RNN([L.LSTMCell(4), L.GRUCell(3), L.SimpleRNNCell(2)], return_sequences=True, return_state=True)(x)
    same_width = [L.RNN([L.GRUCell(3), L.LSTMCell(3)], return_sequences=each)(m) for each in (True, False)]
    return model_of(keras, x, [ys, same_width, L.RNN(L.LSTMCell(3), go_backwards=True)(m)]), [xs]


@entry
def stacked_cells_with_initial_state(keras):
    L, x = keras.layers, keras.layers.Input((TIME, WIDTH))
    states = [L.Input((3,)), L.Input((3,))]
    y = L.RNN([L.GRUCell(3), L.SimpleRNNCell(3)])(x, initial_state=states)
    return model_of(keras, [x, *states], y), [floats(BATCH, TIME, WIDTH), floats(BATCH, 3), floats(BATCH, 3) + 1]


@entry
def bidirectional_merges(keras):
    L, (x, m, xs) = keras.layers, masked(keras)
    modes = ["concat", "sum", "mul", "ave", None]
    ys = [L.Bidirectional(L.GRU(3, return_sequences=True), merge_mode=mode)(m) for mode in modes]
    return model_of(keras, x, [ys, probe(keras, ys[0])[1], L.Bidirectional(L.LSTM(3))(m)]), [xs]


@entry
def bidirectional_states(keras):
    L, (x, m, xs) = keras.layers, masked(keras)
    y, *states = L.Bidirectional(L.LSTM(3, return_sequences=True, return_state=True))(m)
    z = L.Bidirectional(L.LSTM(3, return_sequences=True))(y, initial_state=states)
    return model_of(keras, x, [z, states]), [xs]


@entry
def bidirectional_own_backward(keras):
    L, (x, m, xs) = keras.layers, masked(keras)
    backward = L.GRU(2, activation="relu", return_sequences=True, go_backwards=True)
    y = L.Bidirectional(L.LSTM(3, return_sequences=True), backward_layer=backward)(m)
    forward = L.GRU(2, return_sequences=True, go_backwards=True)
    z = L.Bidirectional(forward, backward_layer=L.GRU(2, return_sequences=True))(m)
    return model_of(keras, x, [y, z]), [xs]


@entry
def sequential_tagger(keras):
    L, model = keras.layers, keras.models.Sequential()
    model.add(L.Embedding(VOCABULARY, 4, mask_zero=True))
    model.add(L.Bidirectional(L.LSTM(3, return_sequences=True)))
    model.add(L.GRU(3, return_sequences=True))
    model.add(L.TimeDistributed(L.Dense(2, activation="softmax")))
    if is_keras_3(keras):
        model.build((None, None))
    return model, [tokens()]


@entry
def stateful(keras):
    L = keras.layers
    x, h = L.Input(batch_shape=(BATCH, TIME, WIDTH)), L.Input(batch_shape=(BATCH, 3))
    y = L.Bidirectional(L.LSTM(3, stateful=True, return_sequences=True))(L.Masking()(x))
    ys = [L.RNN([L.GRUCell(2), L.GRUCell(2)], stateful=True)(x), L.GRU(3, stateful=True)(x, initial_state=h)]
    return model_of(keras, [x, h], [y, ys]), [padded(floats(BATCH, TIME, WIDTH) / 4), floats(BATCH, 3)]


@entry
def time_major(keras):
    if is_keras_3(keras):
        return None
    L, x = keras.layers, keras.layers.Input((None, WIDTH))
    y = L.Bidirectional(L.LSTM(3, time_major=True, return_sequences=True))(L.Masking()(x))
    xs = padded(floats(BATCH, TIME, WIDTH)).swapaxes(0, 1).copy()
    return model_of(keras, x, L.GRU(3, time_major=True, go_backwards=True, return_sequences=True)(y)), [xs]


@entry
def mask_through_layers(keras):
    L, x = keras.layers, keras.layers.Input((TIME,), dtype="int32")
    e = L.Embedding(VOCABULARY, 4, mask_zero=True)(x)
    layers = [
        L.Dense(3), L.Dropout(0.5), L.SpatialDropout1D(0.5), L.GaussianNoise(1.0), L.BatchNormalization(),
        L.Activation("tanh"), L.LeakyReLU(), L.PReLU(), L.TimeDistributed(L.Dense(3)),
        L.GRU(3, return_sequences=True), L.GRU(3, return_sequences=True, go_backwards=True),
    ]  # fmt: skip
    return model_of(keras, x, [probe(keras, layer(e)) for layer in layers]), [tokens()]


@entry
def mask_ends_at_layers(keras):
    L, (x, m, xs) = keras.layers, masked(keras)
    layers = [L.Conv1D(3, 1), L.MaxPooling1D(1), L.Reshape((TIME, WIDTH)), L.Permute((1, 2)), L.UpSampling1D(1)]
    return model_of(keras, x, [[probe(keras, layer(m)) for layer in layers], L.GlobalMaxPooling1D()(m)]), [xs]


@entry
def mask_at_later_layers(keras):
    L, (x, m, xs) = keras.layers, masked(keras)
    layers = [L.LayerNormalization(), L.Rescaling(2.0), L.Normalization(mean=1.0, variance=2.0), L.Identity()]
    layers += [lambda y: y * 2.0, lambda y: y[:, :, 1:], L.TimeDistributed(L.Dense(2, L.Softmax(axis=1)))]
    return model_of(keras, x, [probe(keras, layer(L.Dense(WIDTH)(m))) for layer in layers]), [xs]


@entry
def masked_average(keras):
    L, x = keras.layers, keras.layers.Input((TIME, WIDTH))
    y = L.Dense(3)(L.Masking(-1.5)(x))
    return model_of(keras, x, [y, L.GlobalAveragePooling1D()(y)]), [padded(floats(BATCH, TIME, WIDTH), -1.5)]


@entry
def masked_merges(keras):
    L, (a, a_masked, a_s), (b, b_masked, b_s) = keras.layers, masked(keras), masked(keras, 1)
    left, right = L.Dense(WIDTH)(a_masked), L.Dense(WIDTH)(b_masked)
    kinds = [L.Add, L.Multiply, L.Average, L.Maximum, L.Concatenate]
    ys = [probe(keras, kind()(parts)) for kind in kinds for parts in ([left, right], [b, left, right])]
    return model_of(keras, [a, b], [ys, probe(keras, L.Concatenate(axis=1)([left, right]))]), [a_s, b_s]


@entry
def merges(keras):
    L, a, b = keras.layers, keras.layers.Input((TIME, WIDTH)), keras.layers.Input((WIDTH,))
    c = L.Dense(WIDTH)(a)
    ys = [L.Subtract()([a, c]), L.Minimum()([a, c]), L.Add()([a, b]), L.Multiply()([b, a]), L.Dot(1)([b, b])]
    ys += [L.Dot(2)([a, c]), L.Dot(1, normalize=True)([a, c]), L.Dot((2, 1))([a, b]), L.Dot((1, 2))([b, a])]
    return model_of(keras, [a, b], ys), [floats(BATCH, TIME, WIDTH), floats(BATCH, WIDTH)]


@entry
def attention(keras):
    L, (a, query, a_s), (b, value, b_s) = keras.layers, masked(keras), masked(keras, 1)
    b_s[0] = 0
    query, value, key = L.Dense(3)(query), L.Dense(3)(value), L.Dense(3)(b)
    ys = [probe(keras, kind(use_scale=True)([query, value, key])) for kind in (L.Attention, L.AdditiveAttention)]
    ys += [L.Attention()([a, b]), L.AdditiveAttention(use_scale=False)([key, query])]
    return model_of(keras, [a, b], ys), [a_s, b_s]


@entry
def attention_options(keras):
    L, (x, m, xs) = keras.layers, masked(keras)
    ys = L.Attention(score_mode="concat", use_scale=True)([x, m], return_attention_scores=True)
    return model_of(keras, x, [ys, L.Attention()([m, m], use_causal_mask=True)]), [xs]


@entry
def multi_head_attention(keras):
    L, (a, query, a_s), (b, value, b_s) = keras.layers, masked(keras), masked(keras, 1)
    ys = [L.MultiHeadAttention(2, 3)(a, b), L.MultiHeadAttention(2, 3, 4, use_bias=False)(a, a, use_causal_mask=True)]
    for options in ({}, {"dropout": 0.1}):
        q, v = L.Dense(4)(query), L.Dense(3)(value)
        y = L.MultiHeadAttention(2, 3, **options)(query=q, value=v)
        ys += probe(keras, y) + probe(keras, L.Add()([q, y]))
    q = L.Dense(4)(query)
    ys += L.MultiHeadAttention(2, 3, output_shape=(6,))(q, q, b, return_attention_scores=True)
    return model_of(keras, [a, b], ys), [a_s, b_s]


@entry
def explicit_mask(keras):
    L, x, mask = keras.layers, keras.layers.Input((TIME, WIDTH)), keras.layers.Input((TIME,), dtype="bool")
    y = L.LSTM(3, return_sequences=True)(x, mask=mask)
    weights = L.Softmax()(L.Flatten()(L.Dense(1)(x)), mask=mask)
    return model_of(keras, [x, mask], [probe(keras, y), weights]), [floats(BATCH, TIME, WIDTH), tokens() > 0]


@entry
def activations(keras):
    L, x = keras.layers, keras.layers.Input((TIME, WIDTH))
    names = "linear sigmoid tanh relu selu elu softplus softsign exponential hard_sigmoid softmax swish silu gelu mish"
    names += " relu6 leaky_relu hard_silu log_softmax log_sigmoid"
    layers = [L.Activation(name) for name in names.split() if hasattr(keras.activations, name)]
    layers += [L.LeakyReLU(0.15), L.ELU(0.7), L.PReLU(shared_axes=[1]), L.Dense(3, activation=L.LeakyReLU(0.4))]
    layers += [L.Softmax(axis=1), L.ReLU(), L.ReLU(max_value=1.5, negative_slope=0.2, threshold=0.4)]
    layers += [L.ThresholdedReLU(0.6)] if hasattr(L, "ThresholdedReLU") else []
    return model_of(keras, x, [layer(x) for layer in layers]), [3 * floats(BATCH, TIME, WIDTH)]


@entry
def convolutions_1d(keras):
    L, x = keras.layers, keras.layers.Input((None, 4))
    layers = [
        L.Conv1D(3, 4, strides=2, padding="same", activation="softmax"), L.Conv1D(3, 2, strides=3, padding="same"),
        L.Conv1D(3, 3, dilation_rate=2, padding="causal"), L.Conv1D(3, 2, dilation_rate=3, use_bias=False),
        L.MaxPooling1D(3, 2, "same"), L.AveragePooling1D(4, 3, "same"), L.AveragePooling1D(2), L.ZeroPadding1D((1, 2)),
        L.Cropping1D((2, 1)), L.UpSampling1D(3), L.GlobalAveragePooling1D(), L.GlobalMaxPooling1D(),
    ]  # fmt: skip
    return model_of(keras, x, [layer(x) for layer in layers]), [floats(BATCH, 11, 4)]


@entry
def convolutions_2d(keras):
    L, x = keras.layers, keras.layers.Input((None, 6, 2))
    layers = [
        L.Conv2D(3, (2, 3), strides=(2, 1), padding="same"), L.DepthwiseConv2D(2, depth_multiplier=2),
        L.SeparableConv2D(3, 3, strides=2, padding="same", depth_multiplier=2), L.MaxPooling2D((1, 2)),
        L.AveragePooling2D(3, 2, "same"), L.ZeroPadding2D(((1, 0), (2, 3))), L.Cropping2D(((1, 0), (2, 1))),
        L.UpSampling2D((2, 3)), L.GlobalAveragePooling2D(), L.Reshape((-1, 12)), L.Permute((2, 3, 1)),
        L.Conv2DTranspose(3, (3, 2), strides=(2, 3), padding="same"), L.Conv2DTranspose(3, (4, 2), strides=(2, 3)),
    ]  # fmt: skip
    return model_of(keras, x, [layer(x) for layer in layers]), [floats(BATCH, 9, 6, 2)]


@entry
def rarer_convolutions(keras):
    L, x, volume = keras.layers, keras.layers.Input((9, 4)), keras.layers.Input((4, 5, 3, 2))
    layers = [L.SeparableConv1D(3, 3), L.DepthwiseConv1D(2, depth_multiplier=2), L.Conv1DTranspose(2, 4, 2, "same")]
    layers += [L.Conv1D(6, 3, groups=2), L.GlobalMaxPooling1D(keepdims=True)]
    solid = [L.Conv3D(2, 2, padding="same"), L.MaxPooling3D(), L.ZeroPadding3D(), L.GlobalMaxPooling3D()]
    ys = [layer(x) for layer in layers] + [layer(volume) for layer in solid]
    return model_of(keras, [x, volume], ys), [floats(2, 9, 4), floats(2, 4, 5, 3, 2)]


@entry
def normalizations(keras):
    L, x = keras.layers, keras.layers.Input((TIME, WIDTH))
    layers = [
        L.BatchNormalization(axis=1, center=False), L.BatchNormalization(scale=False, epsilon=0.1),
        L.LayerNormalization(), L.LayerNormalization(axis=[1, 2], center=False), L.LayerNormalization(1, scale=False),
        L.UnitNormalization(), L.Rescaling(0.3, -2.0), L.Normalization(), L.Normalization(axis=None),
        L.Normalization(mean=[1, 2, 3, 4, 5], variance=[5, 4, 3, 2, 1], invert=True),
    ]  # fmt: skip
    layers += [] if is_keras_3(keras) else [L.BatchNormalization(axis=[1, 2])]
    model = model_of(keras, x, [layer(x) for layer in layers])
    return model, [floats(BATCH, TIME, WIDTH)]


@entry
def time_distributed(keras):
    L, x = keras.layers, keras.layers.Input((3, 6, 4, 2))
    frame = L.Input((6, 4, 2))
    inner = keras.models.Model(frame, L.Flatten()(L.BatchNormalization()(L.Conv2D(2, 3)(frame))))
    y = L.TimeDistributed(L.Flatten())(L.TimeDistributed(L.MaxPooling2D())(L.TimeDistributed(L.Conv2D(3, 2))(x)))
    y = L.LSTM(3)(L.Concatenate()([y, L.TimeDistributed(inner)(x)]))
    return model_of(keras, x, L.TimeDistributed(L.Dense(2))(L.RepeatVector(3)(y))), [floats(2, 3, 6, 4, 2)]


@entry
def characters_in_words(keras):
    L, x = keras.layers, keras.layers.Input((BATCH, TIME), dtype="int32")
    embedded = L.TimeDistributed(L.Embedding(VOCABULARY, 3, mask_zero=True))(x)
    words = L.TimeDistributed(L.Bidirectional(L.LSTM(2)))(embedded)
    ids = np.stack([tokens(), tokens(1)])
    ids[0, 1] = 0
    return model_of(keras, x, probe(keras, words)), [ids]


@entry
def nested_and_shared(keras):
    L, Model = keras.layers, keras.models.Model
    a, b = L.Input((TIME,), dtype="int32"), L.Input((TIME,), dtype="int32")
    embedding, x = L.Embedding(VOCABULARY, 4, mask_zero=True), L.Input((TIME, 4))
    core = keras.models.Sequential()
    for layer in (L.Dense(4, input_shape=(TIME, 4), trainable=False), L.BatchNormalization(), L.Dense(4)):
        core.add(layer)
    encoder = Model(x, [L.GRU(3)(core(x)), L.Dense(2)(x)])
    (a_last, a_steps), (b_last, b_steps) = encoder(embedding(a)), encoder(embedding(b))
    return model_of(keras, [a, b], [L.Add()([a_last, b_last]), probe(keras, a_steps), b_steps]), [tokens(), tokens(1)]


@entry
def shared_between_models(keras):
    L, Model = keras.layers, keras.models.Model
    shared, x = L.Dense(WIDTH), L.Input((WIDTH,))
    inners = [L.Input((WIDTH,)), L.Input((WIDTH,))]
    first, second = (Model(inner, L.Dense(WIDTH)(shared(inner))) for inner in inners)
    return model_of(keras, x, L.Dense(2)(shared(second(first(x))))), [floats(BATCH, WIDTH)]


@entry
def dicts(keras):
    L, z, a = keras.layers, keras.layers.Input((3,), name="z"), keras.layers.Input((2,), name="a")
    model = keras.models.Model({"z": z, "a": a}, {"second": L.Dense(4)(a), "first": L.Dense(5)(z)})
    return model, {"a": floats(BATCH, 2), "z": floats(BATCH, 3)}


@entry
def operations(keras):
    x = keras.layers.Input((None, 6))
    y = keras.layers.Dense(6)(x)
    ys = [
        y[:, -1],
        y[:, ::-1, 1:5:2],
        y[:, None, :2],
        2.0 * y - x / 3,
        1 - y,
        -(y**2),
        abs(y) + np.arange(6, dtype="float32"),
    ]
    if is_keras_3(keras):
        ops = keras.ops
        ys += [ops.mean(y, axis=1), ops.sum(y, (1, 2), keepdims=True), ops.max(y, -1), ops.concatenate([x, y], -1)]
        ys += [ops.transpose(y, (0, 2, 1)), ops.reshape(y[:, 0], (-1, 2, 3)), ops.split(y, 2, -1), ops.softmax(y, 1)]
        ys += [ops.matmul(x, ops.swapaxes(y, 1, 2)), ops.where(y > 0, x, 0.5), ops.clip(y, -0.5, 0.5), ops.sigmoid(y)]
        ys += [ops.squeeze(ops.expand_dims(y, 1), 1), ops.stack([x, y], 2), ops.tanh(y), ops.flip(y, 1), y[..., 0]]
        ys += [ops.cast(ops.argmax(y, -1), "float32"), ops.tile(y, (1, 2, 1)), ops.std(y, 1), ops.repeat(y, 2, 1)]
    else:
        import tensorflow as tf

        ys += [tf.reduce_mean(y, axis=1), tf.reduce_sum(y, (1, 2), keepdims=True), tf.concat([x, y], -1)]
        ys += [tf.transpose(y, (0, 2, 1)), tf.reshape(y, (tf.shape(y)[0], tf.shape(y)[1] * 2, 3)), tf.nn.softmax(y)]
        ys += [tf.matmul(x, y, transpose_b=True), tf.squeeze(tf.expand_dims(y, 1), 1), tf.stack([x, y], 2)]
        ys += [tf.tanh(y), tf.sigmoid(y), tf.reverse(y, [1]), tf.tile(y, (1, 2, 1)), tf.clip_by_value(y, -0.5, 0.5)]
    if not is_keras_3(keras) and not tf.__version__.startswith("1."):
        ys += [tf.split(y, [1, -1, 2], -1), tf.unstack(y, axis=2)[3], tf.where(y > 0, x, 0.5), tf.nn.softmax(y, 1)]
        ys += [tf.math.l2_normalize(y, 1), tf.nn.leaky_relu(y, 0.3), tf.cast(tf.argmax(y, -1), "float32")]
    return model_of(keras, x, ys), [floats(BATCH, TIME, 6)]


def random_model(keras, seed):
    """Layers drawn at random on two differently masked sequences, each fed from any earlier output."""
    L, rng = keras.layers, np.random.RandomState(seed)

    def pick(*options):
        return options[rng.randint(len(options))]

    def recurrent(**options):
        kind = pick(L.LSTM, L.GRU, L.SimpleRNN)
        gates = {} if kind is L.SimpleRNN else {"recurrent_activation": pick("sigmoid", "hard_sigmoid")}
        return kind(4, activation=pick("tanh", "softsign"), use_bias=pick(True, True, False), **gates, **options)

    def nested(y):
        x = L.Input((TIME, 4))
        return keras.models.Model(x, pick(*steps[:4])(x))(y)

    steps = [
        lambda y: recurrent(return_sequences=True, go_backwards=pick(False, True))(y),
        lambda y: L.Bidirectional(recurrent(return_sequences=True), merge_mode=pick("sum", "ave", "mul"))(y),
        lambda y: pick(L.Dense(4), L.BatchNormalization(), L.Activation("tanh"), L.Dropout(0.5))(y),
        lambda y: L.TimeDistributed(pick(L.Dense(4), L.BatchNormalization()))(y),
        lambda y: pick(L.Add, L.Multiply, L.Average, L.Maximum)()([y, pick(*pool)]),
        lambda y: L.Dense(4)(L.Concatenate()([y, pick(*pool)])),
        nested,
    ]
    if hasattr(L, "Attention"):
        steps.append(lambda y: pick(L.Attention, L.AdditiveAttention)()([y, pick(*pool)]))
        steps.append(lambda y: L.Conv1D(4, 2, padding="same")(y))
    ids, (x, m, xs) = L.Input((TIME,), dtype="int32"), masked(keras, 1)
    pool = [L.Embedding(VOCABULARY, 4, mask_zero=True)(ids), L.Dense(4)(m)]
    for _ in range(5):
        pool.append(pick(*steps)(pick(*pool[-3:])))
    last = pick(recurrent(), L.Bidirectional(recurrent()))(pool[-1])
    return model_of(keras, [ids, x], [pool, last]), [tokens(), xs]
