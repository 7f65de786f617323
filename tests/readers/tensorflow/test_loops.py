"""While loops of every kind, written under today's TensorFlow as While ops and as Switch and Merge ops."""

import numpy as np

import lstmtrt_direct as lt
from tests.support import assert_matches


def test_a_list_of_one_entry_keeps_the_last_step(tf, tmp_path):
    tf, rng = tf.compat.v1, np.random.default_rng(0)
    w, r, data = (rng.normal(size=shape).astype("float32") for shape in [(4, 3), (3, 3), (5, 2, 4)])
    with tf.Graph().as_default() as graph, tf.Session() as session:
        x = tf.placeholder(tf.float32, [None, None, 4], "x")

        def step(t, h, outputs):
            h = tf.tanh(x[t] @ w + h @ r)
            return t + 1, h, outputs.write(0, h)

        start = 0, tf.zeros([tf.shape(x)[1], 3]), tf.TensorArray(tf.float32, 1)
        y = tf.identity(tf.while_loop(lambda t, *_: t < tf.shape(x)[0], step, start)[2].stack()[-1], "y")
        expected = session.run(y, {x: data})
    (tmp_path / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
    model = lt.read(tmp_path / "model.pb", outputs=["y"])
    assert_matches(lt.reference(model)(data), expected)
