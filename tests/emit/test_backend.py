"""What has to hold on every TensorRT."""

import numpy as np

from lstmtrt_direct.emit.network import EmitOptions, Network
from lstmtrt_direct.system.backend import load_backend


def test_weights_have_the_very_dtype_object_that_tensorrt_8_asks_for():
    backend = load_backend()
    net = Network(backend, backend.create_network(backend.create_builder()), EmitOptions())
    as_h5py_reads_it = np.ones(3, np.dtype("float32").newbyteorder("<"))
    assert net.borrowed(as_h5py_reads_it, "float32").size == 3
    assert net.weights[0].dtype is np.dtype("float32")
