"""While loops of every kind, written under today's TensorFlow as While ops and as Switch and Merge ops."""

from itertools import product

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.schema import ops
from tests.readers.tensorflow.cases import nodes_of
from tests.support import assert_matches

RNG = np.random.default_rng(0)
W, R = (RNG.normal(size=(3, 3)).astype("float32") for _ in range(2))


def cell(tf, x, h):
    return tf.tanh(x @ W) * tf.sigmoid(h @ R) + h / 2


def last_step_only(tf, x, lengths, step=cell):
    def body(t, h, outputs):
        h = step(tf, x[t], h)
        return t + 1, h, outputs.write(0, h)

    start = 0, tf.zeros_like(x[0]), tf.TensorArray(tf.float32, 1)
    return tf.while_loop(lambda t, *_: t < tf.shape(x)[0], body, start)[2].stack()


def scans(tf, x, lengths):
    def step(h, entry):
        return cell(tf, entry, h)

    return tf.scan(step, x, x[0]), tf.scan(step, x), tf.scan(step, x, x[0], reverse=True), tf.foldr(step, x)


def nested(tf, x, lengths):
    def step(h, entry):
        return tf.while_loop(lambda n, _: n <= 4, lambda n, h: (n + 2, cell(tf, entry, h)), (0, h))[1]

    return tf.scan(step, x, x[0])


def forecast(tf, x, lengths):
    """The first element is written before the loop."""

    def body(t, h, outputs):
        h = cell(tf, h, h)
        return t + 1, h, outputs.write(t, h)

    start = 1, x[-1], tf.TensorArray(tf.float32, 0, dynamic_size=True).write(0, x[-1])
    count, _, outputs = tf.while_loop(lambda t, *_: tf.not_equal(t, 4), body, start)
    return tf.reduce_mean(outputs.stack(), 0), count, outputs.size()


def reads_what_it_wrote(tf, x, lengths):
    def body(t, outputs):
        return t + 1, outputs.write(t, cell(tf, x[t], outputs.read(t // 2)))

    start = 1, tf.TensorArray(tf.float32, tf.shape(x)[0], clear_after_read=False).write(0, x[0])
    return tf.while_loop(lambda t, _: t < tf.shape(x)[0], body, start)[1].stack()


def grows_by_concat(tf, x, lengths):
    def body(t, h, outputs):
        h = cell(tf, x[t], h)
        return t + 1, h, tf.concat([outputs, h[:, None]], 1)

    shapes = tuple(map(tf.TensorShape, [[], [None, 3], [None, None, 3]]))
    return tf.while_loop(lambda t, *_: t < tf.shape(x)[0], body, (0, x[0], tf.zeros([tf.shape(x)[1], 0, 3])), shapes)[2]


def until_it_settles(tf, x, lengths):
    return tf.while_loop(lambda n, h: tf.reduce_max(h) > 0.1, lambda n, h: (n + 1, h / 3), (0, x[0]))


def fills_part_of_an_array(tf, x, lengths):
    """It would count further than the array reaches, but stops sooner."""

    def body(n, outputs):
        return n + 1, outputs.write(n, x[0, 0] * tf.cast(outputs.size() - n, tf.float32))

    start = 0, tf.TensorArray(tf.float32, 9, element_shape=[3])
    return tf.while_loop(lambda n, _: n < lengths[0], body, start, maximum_iterations=50)[1].stack()


def raw_rnn(tf, x, lengths):
    cells = pytest.importorskip("tf_keras.src.layers.rnn.legacy_cells")
    steps = tf.TensorArray(tf.float32, tf.shape(x)[0]).unstack(x)

    class Cell(cells.RNNCell):
        state_size = output_size = 3

        def __call__(self, entry, h):
            return (cell(tf, entry, h),) * 2

    def loop(t, output, state, _):
        finished = t >= lengths
        entry = tf.cond(tf.reduce_all(finished), lambda: tf.zeros_like(x[0]), lambda: steps.read(t))
        return finished, entry, x[0] if output is None else state, output, None

    outputs, state, _ = tf.nn.raw_rnn(Cell(), loop)
    return outputs.stack(), state


def traced(tf, path, build, functional, batch=None):
    """A function that runs the graph in TensorFlow, and the names of its outputs."""
    was_functional, tf = tf.compat.v1.control_flow_v2_enabled(), tf.compat.v1
    (tf.enable_control_flow_v2 if functional else tf.disable_control_flow_v2)()
    try:
        with tf.Graph().as_default() as graph:
            ports = tf.placeholder(tf.float32, [None, batch, 3], "x"), tf.placeholder(tf.int32, [batch], "lengths")
            outputs = [tf.identity(y) for y in tf.nest.flatten(build(tf, *ports))]
    finally:
        (tf.enable_control_flow_v2 if was_functional else tf.disable_control_flow_v2)()
    path.write_bytes(graph.as_graph_def().SerializeToString())

    def run(*inputs):
        with tf.Session(graph=graph) as session:
            return session.run(outputs, dict(zip(ports, inputs)))

    return run, {"inputs": ["x", "lengths"], "outputs": [y.name for y in outputs]}


def data(time, batch):
    rng = np.random.default_rng(time)
    return rng.normal(size=(time, batch, 3)).astype("float32"), np.int32([time, 1, 2][:batch])


LOOPS = [scans, nested, forecast, reads_what_it_wrote, grows_by_concat, fills_part_of_an_array, raw_rnn]


@pytest.mark.parametrize(("build", "functional"), [(last_step_only, True), *product(LOOPS, [False, True])])
def test_any_loop_runs_at_any_batch_and_time(tf, tmp_path, build, functional):
    run, names = traced(tf, tmp_path / "model.pb", build, functional)
    model = lt.read(tmp_path / "model.pb", **names)
    assert nodes_of(model, ops.Scan) and len(model.open_axes) >= 2
    assert any(node.op.stops for node in nodes_of(model, ops.Scan)) == (build in (fills_part_of_an_array, raw_rnn))
    assert_matches(lt.reference(model)(*data(7, 3)), run(*data(7, 3)))
    assert_matches(lt.simulate(model, data(4, 2))(*data(4, 2)), run(*data(4, 2)))


def test_a_built_in_cell_that_keeps_its_last_step_is_a_recurrent_layer(tf, tmp_path):
    def build(tf, x, lengths):
        return last_step_only(tf, x, lengths, lambda tf, x, h: tf.tanh(x @ W + h @ R))

    run, names = traced(tf, tmp_path / "model.pb", build, True)
    model = lt.read(tmp_path / "model.pb", **names)
    assert len(nodes_of(model, ops.Recurrent)) == 1
    assert_matches(lt.reference(model)(*data(5, 2)), run(*data(5, 2)))


def test_a_loop_that_stops_on_its_data_needs_a_bound(tf, tmp_path):
    run, names = traced(tf, tmp_path / "model.pb", until_it_settles, True)
    with pytest.raises(lt.Error, match="needs a bound on its steps; state the fact max_length"):
        lt.read(tmp_path / "model.pb", **names)
    model = lt.read(tmp_path / "model.pb", max_length=9, **names)
    x, lengths = data(2, 2)
    for scale in (0.001, 1, 50):
        assert_matches(lt.reference(model)(x * scale, lengths), run(x * scale, lengths))


def test_nothing_may_look_along_the_padding_of_a_loop_that_stops(tf, tmp_path):
    _, names = traced(tf, tmp_path / "model.pb", lambda tf, *x: tf.reduce_mean(raw_rnn(tf, *x)[0], 0), False)
    with pytest.raises(lt.Error, match="Reduce looks along a decoder's time axis"):
        lt.read(tmp_path / "model.pb", **names)


@pytest.mark.parametrize("mixes_rows", [False, True])
def test_a_baked_batch_is_freed_only_if_the_step_keeps_rows_apart(tf, tmp_path, mixes_rows):
    def build(tf, x, lengths):
        return tf.scan(lambda h, entry: cell(tf, entry, h) - tf.reduce_mean(h, int(not mixes_rows), True), x, x[0])

    _, names = traced(tf, tmp_path / "model.pb", build, False, batch=2)
    assert (lt.read(tmp_path / "model.pb", **names).inputs[0].shape[1] == 2) == mixes_rows
