"""Reads a model with code of its own on Keras's torch backend, which has to be chosen before Keras is imported."""

import keras
import numpy as np
from keras import layers, ops

import lstmtrt_direct as lt


class Leaky(layers.Layer):
    state_size = 3

    def build(self, shape):
        self.kernel = self.add_weight(shape=(shape[-1], 3))

    def call(self, x, states):
        h = 0.7 * states[0] + ops.tanh(x @ self.kernel)
        return h, [h]


class LeakyRNN(layers.RNN):
    def __init__(self):
        super().__init__(Leaky())


class Pool(layers.Layer):
    def call(self, x, mask=None):
        return ops.sum(x * ops.expand_dims(ops.cast(mask, "float32"), -1), axis=1)


class Tagger(keras.Model):
    def __init__(self):
        super().__init__()
        self.embed, self.pool = layers.Embedding(9, 4, mask_zero=True), Pool()
        self.gru, self.rnn = layers.GRU(3, return_sequences=True), LeakyRNN()
        self.scale = layers.Lambda(lambda x: x * 400)

    def call(self, ids):
        x = self.embed(ids)
        y = self.gru(x, initial_state=ops.ones((ops.shape(ids)[0], 3)))
        steps = ops.arange(ops.shape(ids)[1])
        return ops.softmax(y, axis=1)[:, -1] + self.rnn(x), self.scale(self.pool(x)), ids * steps


assert keras.backend.backend() == "torch"
model, ids = Tagger(), np.array([[1, 2, 0, 4, 0], [0, 0, 3, 8, 5], [6, 6, 6, 6, 6]])
expected = model(ids)
read = lt.read(model, ids[:2, :3])
kinds = [type(node.op).__name__ for node in read.graph.nodes]
assert (read.open_axes, kinds.count("Recurrent"), kinds.count("Scan")) == (("batch", "time"), 1, 1), kinds
assert not any(note.kind == "assumed" for note in read.notes)  # so it was compared
for got, want in zip(lt.reference(read)(ids), expected, strict=True):
    np.testing.assert_allclose(got, ops.convert_to_numpy(want), rtol=1e-4, atol=1e-4)
