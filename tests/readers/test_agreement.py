"""Where the readers once had array functions of their own, each now gives what its framework gives."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from tests.support import assert_matches

X = np.array([[np.nan, 0, -1, 2], [2, 2, np.nan, -3]], "float32")
LARGE = np.array([[2**24, 2**24 + 1, 3, 2**24], [-(2**24), -1 - 2**24, 0, 0]], "int32")


def test_keras():
    keras = pytest.importorskip("keras")
    x, n = keras.Input([4]), keras.Input([4], dtype="int32")
    outputs = [keras.ops.greater_equal(x, 0), keras.ops.less_equal(x, 0), keras.ops.argmax(n, 1)]
    model = keras.Model([x, n], outputs)
    assert_matches(lt.simulate(model)(X, LARGE), [keras.ops.convert_to_numpy(y) for y in model([X, LARGE])])


def test_pytorch():
    torch = pytest.importorskip("torch")

    class Module(torch.nn.Module):
        def forward(self, x, n):
            return x >= 0, x <= 0, n.argmax(1), n.argmin(1), n.cumsum(1), *n.sort(stable=True), x.sort(stable=True)[1]

    inputs = torch.from_numpy(X), torch.from_numpy(LARGE)
    assert_matches(lt.simulate(Module(), inputs)(X, LARGE), [y.numpy() for y in Module()(*inputs)])


def test_tensorflow(tmp_path):
    tf = pytest.importorskip("tensorflow").compat.v1
    with tf.Graph().as_default() as graph:
        x, n = tf.placeholder(tf.float32, [None, 4], "x"), tf.placeholder(tf.int32, [None, 4], "n")
        outputs = [
            *(x >= 0, x <= 0, tf.argmax(n, 1), tf.argmin(n, 1), *tf.math.top_k(n, 3)),
            tf.cumsum(n, 1, exclusive=True, reverse=True),
            tf.pad(n, [[0, 0], [2, 1]], "SYMMETRIC"),
            tf.gather(n[:, None, :] + [[0], [1]], tf.argmax(n, 1)[:, None], axis=2, batch_dims=1),
        ]
        with tf.Session() as session:
            expected = session.run(outputs, {x: X, n: LARGE})
    (tmp_path / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    model = lt.read(tmp_path / "graph.pb", inputs=["x:0", "n:0"], outputs=[y.name for y in outputs])
    assert_matches(lt.simulate(model)(X, LARGE), expected)
