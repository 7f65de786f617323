"""State that a graph keeps in variables, against a session that runs the same graph."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from lstmtrt_direct.schema import ops
from tests.readers.tensorflow.cases import nodes_of
from tests.support import RUNNERS, assert_matches, make_runner

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")
CHUNKS = np.random.default_rng(0).normal(size=(3, 2, 4, 3)).astype("float32")


def after(tf, updates, y):
    with tf.control_dependencies(updates):
        return tf.identity(y, "y")


def two_states(tf, cells, x, variable):
    c, h = variable("c", np.zeros((2, 5))), variable("h", np.zeros((2, 5)))
    y, new = tf.nn.dynamic_rnn(cells.LSTMCell(5), x, initial_state=cells.LSTMStateTuple(c, h))
    return after(tf, [c.assign(new.c), h.assign(new.h)], y)


def layers_first(tf, cells, x, variable):
    """It is not saved, and starts from its initializer's value."""
    state = variable("state", np.full((3, 2, 5), 0.5), collections=[tf.GraphKeys.LOCAL_VARIABLES])
    stack = cells.MultiRNNCell([cells.GRUCell(5) for _ in range(3)])
    ys, new = tf.nn.static_rnn(stack, tf.unstack(x, axis=1), tuple(tf.unstack(state)))
    return after(tf, [state.assign(tf.stack(new))], tf.stack(ys, 1))


def saved_midstream(tf, cells, x, variable):
    h = variable("h", np.linspace(-1, 1, 10).reshape(2, 5))
    y, new = tf.nn.dynamic_rnn(cells.GRUCell(5), x, initial_state=h)
    return after(tf, [h.assign(new)], y)


def read_after_writing(tf, cells, x, variable):
    total = variable("total", np.zeros((2, 4, 3)))
    with tf.control_dependencies([total.assign_add(x)]):
        halved = total.assign(total * 0.5)
    with tf.control_dependencies([halved]):
        x = x + total
    return tf.identity(tf.nn.dynamic_rnn(cells.GRUCell(5), x, dtype=tf.float32)[0], "y")


def in_a_branch(tf, cells, x, variable):
    h = variable("h", np.zeros((2, 5)))
    y, new = tf.nn.dynamic_rnn(cells.GRUCell(5), x, initial_state=h)
    return tf.identity(tf.cond(x[0, 0, 0] > 0, lambda: after(tf, [h.assign(new)], y), lambda: y), "y")


def only_in_training(tf, cells, x, variable):
    mean = variable("mean", np.full(3, 0.3))
    centred = x - mean
    training = tf.placeholder_with_default(False, [])
    x = tf.cond(training, lambda: after(tf, [mean.assign_sub(centred[0, 0])], x), lambda: centred)
    return tf.identity(tf.nn.dynamic_rnn(cells.GRUCell(5), x, dtype=tf.float32)[0], "y")


def separate_update(tf, cells, x, variable):
    h = variable("h", np.zeros((2, 5)))
    y, new = tf.nn.dynamic_rnn(cells.GRUCell(5), x, initial_state=h)
    tf.add_to_collection("updates", h.assign(new))
    return tf.identity(y, "y")


def in_parts(tf, cells, x, variable):
    h = variable("h", np.zeros((2, 5)))
    y, new = tf.nn.dynamic_rnn(cells.GRUCell(5), x, initial_state=h)
    return after(tf, [tf.scatter_update(h, [0], new[:1])], y)


@pytest.fixture
def run(tf, tmp_path):
    """Saves the graph in tmp_path, and gives its output for each chunk."""
    cells, tf = pytest.importorskip("tf_keras.src.layers.rnn.legacy_cells"), tf.compat.v1

    def run(build, resource):
        def variable(name, start, **options):
            return tf.Variable(start.astype("float32"), False, name=name, use_resource=resource, **options)

        with tf.Graph().as_default(), tf.Session() as session:
            if not resource:
                tf.disable_control_flow_v2()
            try:
                x = tf.placeholder(tf.float32, CHUNKS.shape[1:], "x")
                y = build(tf, cells, x, variable)
            finally:
                tf.enable_control_flow_v2()
            session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
            tf.train.Saver().save(session, str(tmp_path / "model"))
            return [session.run([y, tf.get_collection("updates")], {x: chunk})[0] for chunk in CHUNKS]

    return run


@pytest.mark.parametrize("resource", [False, True])
@pytest.mark.parametrize(
    ("build", "states"),
    [(two_states, 2), (layers_first, 1), (saved_midstream, 1), (read_after_writing, 1), (in_a_branch, 1),
     (only_in_training, 0)],
)  # fmt: skip
def test_each_call_goes_on_from_the_last(run, tmp_path, build, states, resource):
    expected, model = run(build, resource), lt.read(tmp_path, outputs="y")
    assert (model.state_count, nodes_of(model, ops.CellStep)) == (states, [])
    runner = lt.reference(model)
    assert_matches([runner(chunk) for chunk in CHUNKS], expected)
    runner.reset()
    assert_matches(runner(CHUNKS[0]), expected[0])


@pytest.mark.parametrize("on", RUNNERS)
def test_state_is_batch_first_and_its_batch_is_freed(run, tmp_path, on):
    expected, model = run(layers_first, resource=False), lt.read(tmp_path, outputs="y")
    assert "state: float32[batch, 3, 5]" in repr(model)
    runner = make_runner(on, model, CHUNKS[0, :1])
    assert_matches([runner(chunk[:1]) for chunk in CHUNKS], [y[:1] for y in expected])


def test_an_update_that_no_output_waits_for_is_an_assumption(run, tmp_path):
    expected = run(separate_update, resource=True)
    with pytest.warns(lt.AssumptionWarning, match="assuming stateful=True"):
        runner = lt.reference(lt.read(tmp_path, outputs="y"))
    assert_matches([runner(chunk) for chunk in CHUNKS], expected)
    assert lt.read(tmp_path, outputs="y", stateful=False).state_count == 0


def test_a_saved_state_can_be_left_out(run, tmp_path):
    run(saved_midstream, resource=False)
    explicit = lt.reference(lt.read(tmp_path, inputs=["x", "h"], outputs="y"))
    from_zero = lt.reference(lt.read(tmp_path, outputs="y", zero_state=True))
    assert_matches(from_zero(CHUNKS[0]), explicit(CHUNKS[0], np.zeros((2, 5))))


@pytest.mark.parametrize("resource", [False, True])
def test_an_assignment_to_a_part_is_refused(run, tmp_path, resource):
    run(in_parts, resource)
    with pytest.raises(lt.Error, match=r"assigns to a part of the variable 'h'.*list 'h:0' among the inputs"):
        lt.read(tmp_path, outputs="y")
    assert lt.read(tmp_path, inputs=["x", "h"], outputs="y").state_count == 0
