"""Graphs that tf.compat.v1 writes under today's TensorFlow, whose loops and conditionals are functions."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.schema import ops
from tests.readers.tensorflow.cases import nodes_of
from tests.support import assert_matches


def stacked(tf, cells, x, lengths):
    keep = tf.placeholder_with_default(1.0, [])
    lstm = cells.LSTMCell(5, use_peepholes=True, num_proj=3, cell_clip=0.8, forget_bias=0.5)
    stack = cells.MultiRNNCell([lstm, cells.GRUCell(2)])
    y, state = tf.nn.dynamic_rnn(stack, tf.nn.dropout(x, keep), lengths, dtype=tf.float32)
    tf.gradients(y, tf.trainable_variables())
    return y, state


def both_ways(tf, cells, x, lengths):
    return tf.nn.bidirectional_dynamic_rnn(cells.BasicLSTMCell(3), cells.BasicRNNCell(2), x, lengths, dtype=tf.float32)


def unrolled(tf, cells, x, lengths):
    ys, state = tf.nn.static_rnn(cells.LSTMCell(3), tf.unstack(x, 5, 1), dtype=tf.float32, sequence_length=lengths)
    return tf.stack(ys), state


def by_a_flag(tf, cells, x, lengths):
    x = tf.cond(
        tf.placeholder_with_default(False, []), lambda: tf.math.digamma(x), lambda: tf.nn.lrn(x[:, None], 1)[:, 0]
    )
    return tf.nn.dynamic_rnn(cells.GRUCell(3), x, dtype=tf.float32)


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize(("build", "layers"), [(stacked, 2), (both_ways, 2), (unrolled, 1), (by_a_flag, 1)])
def test_outputs_are_tensorflows(tf, tmp_path, build, layers):
    cells, tf = pytest.importorskip("tf_keras.src.layers.rnn.legacy_cells"), tf.compat.v1
    rng = np.random.default_rng(0)
    inputs = (rng.normal(size=(3, 5, 4)).astype("float32"), np.int32([4, 1, 3]))
    with tf.Graph().as_default() as graph, tf.Session() as session:
        ports = tf.placeholder(tf.float32, [None, None, 4], "x"), tf.placeholder(tf.int32, [None], "lengths")
        outputs = [tf.identity(y) for y in tf.nest.flatten(build(tf, cells, *ports))]
        saver, variables = tf.train.Saver(), tf.global_variables()
        session.run([each.assign(rng.uniform(-1, 1, each.shape).astype("float32")) for each in variables])
        saver.save(session, str(tmp_path / "model"))
        expected = session.run(outputs, dict(zip(ports, inputs)))
    assert any(op.type.endswith(("While", "If")) for op in graph.get_operations())
    model = lt.read(tmp_path, inputs=["x", "lengths"], outputs=[y.name for y in outputs])
    assert_matches(lt.reference(model)(*inputs), expected)
    assert len(nodes_of(model, ops.Recurrent)) == layers
