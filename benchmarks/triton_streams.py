"""Streams frames to a real Triton server from many clients at once, and reports throughput and latency.

The model is two LSTM layers of 128, behind the Python backend. Each client sends a frame and waits for its answer,
sequence after sequence, and compares every sequence with the float64 reference's outputs for the whole of it.
See triton_server.py for the server.
"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
from triton_server import connect, serving, tensors

import lstmtrt_direct as lt
from lstmtrt_direct.api.building import prepare_build
from lstmtrt_direct.build.plans import build_plans
from lstmtrt_direct.schema import Builder, Cell, compose
from lstmtrt_direct.serving.triton import export_repository
from lstmtrt_direct.system import cuda

NAME, WIDTH, LAYERS, FRAMES = "streams", 128, 2, 50
TOLERANCE = 1e-4


def stack():
    rng, builder = np.random.default_rng(0), Builder()
    y = builder.input("x", "float32", ["batch", "time", WIDTH]).swap(0, 1)
    for _ in range(LAYERS):
        kernels = rng.standard_normal((2, WIDTH, 4 * WIDTH)) / np.sqrt(WIDTH)
        bias = rng.standard_normal(4 * WIDTH) / 2
        y = compose.recurrent(Cell(kind="lstm", input_kernel=kernels[0], recurrent_kernel=kernels[1], bias=bias), y)[0]
    return builder.finish([("y", y.swap(0, 1))], source="two LSTM layers")


def stream(address, until, sequence, x, expected):
    """One client. Gives the time at which it sent each frame, how long each took, and its largest error."""
    sent, took, error = [], [], 0.0
    frames = [tensors(x=frame[None, None]) for frame in x]
    with connect(address) as client:
        while time.time() < until:
            answers = []
            for step, frame in enumerate(frames):
                flags = {"sequence_start": step == 0, "sequence_end": step == FRAMES - 1}
                sent.append(time.time())
                answers.append(client.infer(NAME, frame, sequence_id=sequence, client_timeout=30, **flags))
                took.append(time.time() - sent[-1])
            y = np.concatenate([answer.as_numpy("y")[0] for answer in answers])
            error = np.maximum(error, np.abs(y - expected).max())
    return sent, took, error


def streams(address, until, clients):
    with ThreadPoolExecutor(len(clients)) as threads:
        return list(threads.map(lambda client: stream(address, until, *client), clients))


def counts(address):
    with connect(address) as client:
        (found,) = client.get_inference_statistics(NAME).model_stats
    return np.array([found.inference_count, found.execution_count])


def measure(address, processes, clients, options):
    """A row of the table. Only the frames that are sent after the warm-up count."""
    start = time.time() + options.warm_up
    shares = [clients[first :: options.processes] for first in range(min(options.processes, len(clients)))]
    running = processes.map(partial(streams, address, start + options.seconds), shares)
    time.sleep(options.warm_up)
    before = counts(address)
    sent, took, errors = zip(*(result for share in running for result in share))
    frames, calls = counts(address) - before
    sent, took = np.concatenate(sent), np.concatenate(took)
    timed = 1000 * took[(start <= sent) & (sent < start + options.seconds)]
    if not np.max(errors) <= TOLERANCE:
        raise SystemExit(f"a stream differs from the whole sequence by {np.max(errors):.1e}")
    median, tail = np.percentile(timed, [50, 99])
    rate = len(timed) / options.seconds
    return f"| {len(clients)} | {rate:,.0f} | {median:.2f} | {tail:.2f} | {frames / calls:.1f} | {np.max(errors):.0e} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, nargs="+", default=[64, 1])
    parser.add_argument("--processes", type=int, default=8, help="how many the clients are spread over")
    parser.add_argument("--warm-up", type=float, default=2, metavar="SECONDS")
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--simulate", action="store_true", help="put the simulator behind the server, not the GPU")
    options = parser.parse_args()

    most, model = max(options.clients), stack()
    x = np.random.default_rng(1).standard_normal((most, FRAMES, WIDTH), dtype=np.float32)
    clients = list(zip(range(1, most + 1), x, lt.reference(model)(x)))
    spec = prepare_build(model, None, {"shapes": {"batch": (1, most, max(most, 2)), "time": 1}, "streaming": True})
    processes = ProcessPoolExecutor(options.processes, multiprocessing.get_context("spawn"))
    with processes, tempfile.TemporaryDirectory() as repository:
        starting = processes.map(time.sleep, [1] * options.processes)
        simulated = spec.model if options.simulate else None
        export_repository(build_plans(spec), repository, NAME, python_backend=True, simulated=simulated)
        with serving(repository) as address:
            list(starting)
            print(f"{'The simulator' if simulated else cuda.current_gpu()}, {spec.backend}, FP32, gRPC on loopback\n")
            print("| Clients | Frames a second | Median ms | 99th percentile ms | Frames a call | Largest error |")
            print("|---|---|---|---|---|---|", flush=True)
            for count in options.clients:
                print(measure(address, processes, clients[:count], options), flush=True)


if __name__ == "__main__":
    main()
