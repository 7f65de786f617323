"""The ops that custom layers use, traced with batch and time dynamic and compared with Keras at another size."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from tests.readers.keras import zoo
from tests.support import assert_matches

tf, keras = pytest.importorskip("tensorflow"), pytest.importorskip("keras")
ops, resize_v1 = keras.ops, tf.compat.v1.image.resize
KERNEL = zoo.floats(4, 2, 5)


def last_steps(x):
    return tf.stack([tf.range(tf.shape(x)[0]), tf.fill([tf.shape(x)[0]], tf.shape(x)[1] - 1)], 1)


def transposed(x, steps, stride, padding):
    return tf.nn.conv1d_transpose(x, KERNEL, [tf.shape(x)[0], steps, 2], stride, padding)


CASES = {
    # Masking by multiplication leaves zeros of both signs, which Keras does not take for equal.
    "argmax": lambda x: [ops.argmax(x * 0, -1), ops.argmin(x * 0, -1), ops.one_hot(ops.argmax(x, -1), 5)],
    "order": lambda x: [ops.take_along_axis(x, ops.argmax(x, 1, keepdims=True), 1)],
    "products": lambda x: [tf.math.cumprod(x, 1), tf.math.cumprod(tf.round(x), -1, exclusive=True, reverse=True)],
    "diagonals": lambda x: [
        tf.eye(tf.shape(x)[1]) - tf.matmul(x, x, transpose_b=True),
        tf.eye(tf.shape(x)[1], 4),
        tf.linalg.diag(x),
        tf.linalg.diag_part(x),
        tf.linalg.set_diag(x[..., None] * tf.ones(3), x[..., :3] * 2),
    ],
    "scatters": lambda x: [
        tf.tensor_scatter_nd_update(x, last_steps(x), x[:, 0]),
        tf.tensor_scatter_nd_add(x, last_steps(x) * [0, 1], x[:, 0]),
        tf.scatter_nd(last_steps(x), x[:, 0], tf.shape(x)),
        ops.slice_update(x, (0, 1, 4), x[:, :1, :2] * 2),
    ],
    "resizing": lambda x: [
        tf.image.resize(x[..., None], (4, 9)),
        tf.image.resize(x[..., None], (tf.shape(x)[1] * 2, 3), "nearest"),
        *(
            resize_v1(x[:, 0, :, None, None] * tf.ones((3, 1)), (9, 4), kind, corners)
            for kind in (0, 1)
            for corners in (False, True)
        ),
    ],
    "transposed convolutions": lambda x: [
        transposed(x, tf.shape(x)[1] * 2, 2, "SAME"),
        transposed(x, tf.shape(x)[1] * 3 - 1, 3, "SAME"),
        transposed(x, tf.shape(x)[1] * 2 + 3, 2, "VALID"),
        tf.nn.conv_transpose(x[:, :, None, None], KERNEL[:, None, None], [*tf.unstack(tf.shape(x)[:2]), 1, 1, 2], 1),
    ],
    "functions": lambda x: [
        tf.atan(x),
        tf.raw_ops.Bucketize(input=tf.round(x), boundaries=[-1.0, 0.0, 0.5]),
        tf.math.erfc(x * tf.linspace(-1.0, 1.0, 5)),
        tf.math.multiply_no_nan(x, x),
        tf.linalg.band_part(tf.einsum("btd,bsd->bts", x, x), -1, 0),
    ],
    "complex": lambda x: [
        function(tf.signal.ifft(tf.math.conj(tf.signal.fft(tf.complex(x, tf.roll(x, 2, 1))))))
        for function in (tf.math.real, lambda z: tf.cos(tf.math.angle(z)))
    ],
}


@pytest.mark.parametrize("name", CASES)
def test_against_keras(name):
    class Mine(keras.Model):
        def call(self, x):
            return CASES[name](x)

    model, x = Mine(), zoo.floats(4, 7, 5)
    expected = [np.asarray(y) for y in model(x)]
    read = lt.read(model, x[:2, :3], check=False)
    assert len(read.open_axes) == 2
    assert_matches(lt.simulate(read, (x,))(x), expected)
