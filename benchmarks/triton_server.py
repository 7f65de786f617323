"""Runs the Triton Inference Server that is inside the nvidia-pytriton wheel, on loopback.

The wheel's own Python package is not used, so it needs none of its dependencies:

    pip install --no-deps --target .venv/triton nvidia-pytriton==0.7.0
"""

import os
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import lstmtrt_direct

WHEEL = Path(os.environ.get("LSTMTRT_TRITON", Path(sys.prefix, "triton")))
SERVER = WHEEL / "pytriton" / "tritonserver"


@contextmanager
def serving(repository, patience=120):
    """Yields the server's gRPC address, once its models have loaded."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "log").open("w+") as log:
        flags = {
            "model-repository": repository,
            "backend-directory": _backends(Path(scratch)),
            "grpc-address": "127.0.0.1",
            "grpc-port": port,
            "allow-http": "false",
            "allow-metrics": "false",
            "exit-timeout-secs": 1,
        }
        command = [SERVER / "bin" / "tritonserver", "--disable-auto-complete-config"]
        command += [f"--{flag}={value}" for flag, value in flags.items()]
        server = subprocess.Popen(command, env=_environment(), stdout=log, stderr=log)
        try:
            if not _becomes_ready(server, f"127.0.0.1:{port}", time.monotonic() + patience):
                raise RuntimeError(f"Triton did not start:\n{_without_tables(Path(log.name).read_text())}")
            yield f"127.0.0.1:{port}"
            if (at := (said := Path(log.name).read_text()).find("Traceback")) >= 0:
                raise RuntimeError(f"Triton logged an exception:\n{said[at : at + 1000]}")
        finally:
            server.terminate()
            try:
                server.wait(5)
            except subprocess.TimeoutExpired:
                server.kill()


def connect(address):
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    return triton.InferenceServerClient(address, channel_args=options)


def tensors(**arrays):
    return [
        triton.InferInput(name, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(x)
        for name, x in arrays.items()
    ]


def _backends(scratch):
    """The wheel has the Python backend's stub for several versions of Python, apart from the backend itself."""
    stub = SERVER / "python_backend_stubs" / sysconfig.get_python_version() / "triton_python_backend_stub"
    (scratch / "python").mkdir()
    for path in (stub, *(SERVER / "backends" / "python").iterdir()):
        (scratch / "python" / path.name).symlink_to(path.resolve())
    return scratch


def _environment():
    """The stub embeds Python, and finds its packages by these variables or, in later versions, by PATH."""
    libraries = [WHEEL / "nvidia_pytriton.libs", Path(sys.base_prefix, "lib"), os.environ.get("LD_LIBRARY_PATH")]
    packages = [Path(lstmtrt_direct.__file__).parent.parent, *sys.path]
    return os.environ | {
        "LD_LIBRARY_PATH": os.pathsep.join(map(str, filter(None, libraries))),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONHOME": sys.base_prefix,
        "PYTHONPATH": os.pathsep.join(map(str, filter(None, packages))),
    }


def _becomes_ready(server, address, deadline):
    while server.poll() is None and time.monotonic() < deadline:
        try:
            with connect(address) as client:
                if client.is_server_ready(client_timeout=5):
                    return True
        except InferenceServerException:
            pass
        time.sleep(0.1)
    return False


def _without_tables(log):
    return "\n".join(line for line in log.splitlines() if not line.startswith(("+-", "| ")))
