"""The entries of the table that no fixture holds, on x of shape (2, 4, 6), against TensorFlow itself."""

import numpy as np
import pytest

import lstmtrt_direct as lt
from tests.support import assert_matches

tf = pytest.importorskip("tensorflow").compat.v1
raw = tf.raw_ops
X = np.random.default_rng(0).standard_normal((2, 4, 6)).astype("f")
WINDOW = {"ksize": [1, 1, 2, 2, 1], "strides": [1, 1, 1, 2, 1], "padding": "SAME"}


def volumes(x):
    return tf.reshape(x, [2, 2, 2, 3, 2])


def complex_of(x):
    return tf.complex(x, x * x - 1)


def parts(z):
    return [tf.real(z), tf.imag(z)]


def scattered(x):
    empty = raw.TensorListReserve(element_shape=[4, 6], num_elements=2, element_dtype=tf.float32)
    filled = raw.TensorListScatterIntoExistingList(input_handle=empty, tensor=x, indices=tf.range(2))
    stacked = raw.TensorListStack(input_handle=filled, element_shape=[4, 6], element_dtype=tf.float32)
    return [stacked * tf.cast(raw.TensorListLength(input_handle=filled), tf.float32)]


CASES = {
    "functions": lambda x: [tf.cosh(x), tf.sinh(x), tf.tan(x / 4), tf.math.erfc(x), tf.math.rint(x), raw.Inv(x=x)],
    "tests": lambda x: [tf.is_nan(tf.log(x)), tf.is_inf(1 / tf.nn.relu(x))],
    "pairs": lambda x: [tf.atan2(x, x * x - 1), raw.MulNoNan(x=1 / tf.nn.relu(x), y=tf.nn.relu(x))],
    "clip": lambda x: [raw.ClipByValue(t=x, clip_value_min=-0.5, clip_value_max=0.2)],
    "identities": lambda x: [
        raw.Snapshot(input=raw.PreventGradient(input=tf.ensure_shape(tf.check_numerics(x, ""), [2, 4, 6])))
    ],
    "layout": lambda x: [
        tf.broadcast_to(x[:, :1], [2, 3, 6]),
        tf.roll(x, 2, 2),
        tf.linalg.band_part(x, 1, 2),
        tf.pad(x, [[0, 0], [1, 0], [0, 2]], constant_values=3),
        raw.Reverse(tensor=x, dims=[False, True, False]),
        raw.OnesLike(x=x) * tf.cast(raw.ShapeN(input=[x, x[0]])[1][0], tf.float32),
    ],
    "products": lambda x: [
        tf.einsum("bti,bsi->bts", x, x),
        raw.BatchMatMulV3(x=x, y=x, Tout=tf.float32, adj_y=True),
        raw.BiasAddV1(value=x, bias=X[0, 0]),
    ],
    "volumes": lambda x: [
        raw.AvgPool3D(input=volumes(x), **WINDOW),
        raw.MaxPool3D(input=volumes(x), **WINDOW),
        tf.nn.conv3d(volumes(x), X.reshape(1, 2, 2, 2, 6), [1] * 5, "SAME"),
    ],
    "complex": lambda x: [*parts(tf.conj(complex_of(x))), tf.angle(complex_of(x))],
    "fourier": lambda x: [
        *parts(tf.fft(complex_of(x))),
        *parts(tf.ifft(complex_of(x))),
        tf.signal.irfft(complex_of(x)),
    ],
    "lists": scattered,
}


def read(graph, outputs, path):
    path.write_bytes(graph.SerializeToString())
    return lt.reference(lt.read(path, inputs=["x:0"], outputs=outputs))


@pytest.mark.parametrize("name", CASES)
def test_against_tensorflow(name, tmp_path):
    with tf.Graph().as_default() as graph, tf.Session() as session:
        x = tf.placeholder(tf.float32, X.shape, "x")
        outputs = CASES[name](x)
        expected = session.run(outputs, {x: X})
    assert_matches(read(graph.as_graph_def(), [y.name for y in outputs], tmp_path / "graph.pb")(X), expected)


def test_the_first_tensor_arrays(tmp_path):
    """TensorFlow no longer runs these. Unpacking a tensor and packing it again gives the tensor."""
    with tf.Graph().as_default() as graph:
        tf.placeholder(tf.float32, X.shape, "x"), tf.constant(2, name="size"), tf.constant(0.0, name="flow")
    definition = graph.as_graph_def()
    for name, op, inputs, attribute in [
        ("array", "TensorArray", ["size"], "dtype"),
        ("filled", "TensorArrayUnpack", ["array", "x", "flow"], "T"),
        ("y", "TensorArrayPack", ["array", "filled"], "dtype"),
    ]:
        definition.node.add(name=name, op=op, input=inputs).attr[attribute].type = tf.float32.as_datatype_enum
    assert_matches(read(definition, ["y:0"], tmp_path / "graph.pb")(X), X)
