"""Writes stacks.npz: the variables, inputs and outputs of small recurrent stacks. Run it under TensorFlow 1.15."""

from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.contrib import cudnn_rnn, rnn

one_way = partial(tf.nn.dynamic_rnn, dtype=tf.float32)
two_way = partial(tf.nn.bidirectional_dynamic_rnn, dtype=tf.float32)


def full_lstm(units, projection):
    return rnn.LSTMCell(units, use_peepholes=True, num_proj=projection, forget_bias=2.5, cell_clip=0.9, proj_clip=0.4)


def mixed():
    return rnn.MultiRNNCell([rnn.BasicLSTMCell(3), rnn.GRUCell(4), rnn.BasicRNNCell(2)])


def stack_bidirectional(x, n):
    fw, bw = ([cudnn_rnn.CudnnCompatibleLSTMCell(3), rnn.LSTMBlockCell(2)] for _ in range(2))
    return rnn.stack_bidirectional_dynamic_rnn(fw, bw, x, sequence_length=n, dtype=tf.float32)


def encoder_and_decoder(x, n):
    y, _ = result = one_way(rnn.GRUCell(3), x, n, scope="model/encoder")
    tf.layers.dense(one_way(rnn.GRUCell(3), y, n, scope="model/decoder")[0], 4)
    return result


STACKS = {
    "projected": lambda x, n: one_way(rnn.MultiRNNCell([full_lstm(4, 3), full_lstm(3, 2)]), x, n),
    "mixed_two_way": lambda x, n: two_way(mixed(), mixed(), x, n, scope="encoder"),
    "time_major": lambda x, n: two_way(rnn.LSTMCell(3), rnn.GRUCell(2), x, n, time_major=True),
    "stack_bidirectional": stack_bidirectional,
    "layer_norm": lambda x, n: one_way(rnn.LayerNormBasicLSTMCell(5, forget_bias=0.5), x, n),
    "fused": lambda x, n: rnn.LSTMBlockFusedCell(3, use_peephole=True)(x, dtype=tf.float32, sequence_length=n),
    "cudnn_gru": lambda x, n: one_way(cudnn_rnn.CudnnCompatibleGRUCell(3), x, n),
    "block_gru": lambda x, n: one_way(rnn.GRUBlockCell(3), x, n),
    "relu": lambda x, n: one_way(rnn.BasicRNNCell(4, activation=tf.nn.relu), x, n),
    "renamed": lambda x, n: one_way(rnn.LSTMCell(3, name="memory"), x, n, scope="tagger"),
    "twelve_layers": lambda x, n: one_way(rnn.MultiRNNCell([rnn.BasicRNNCell(2) for _ in range(12)]), x, n),
    "encoder_and_decoder": encoder_and_decoder,
}


def main():
    rng, arrays = np.random.RandomState(0), {}
    for name, build in STACKS.items():
        with tf.Graph().as_default(), tf.Session() as session:
            inputs = [rng.randn(4, 4, 5).astype("float32"), np.int32([4, 1, 3, 2])]
            outputs = tf.nest.flatten(build(*map(tf.constant, inputs)))
            for variable in tf.trainable_variables():
                variable.load(rng.randn(*variable.shape.as_list()) * 0.6, session)
                arrays[f"{name} variable {variable.op.name}"] = session.run(variable)
            arrays.update({f"{name} input {i}": x for i, x in enumerate(inputs)})
            arrays.update({f"{name} output {i}": y for i, y in enumerate(session.run(outputs))})
    np.savez_compressed(Path(__file__).with_name("stacks.npz"), **arrays)


if __name__ == "__main__":
    main()
