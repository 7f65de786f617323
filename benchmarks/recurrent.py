"""Times our engines beside the ONNX route and cuDNN, on eight LSTM shapes and a whole CRNN.

    python benchmarks/recurrent.py --json results.json

It needs a GPU, a PyTorch that can use it, and onnx. Cases are built in parallel and then timed one at a time.
"""

import argparse
import copy
import json
import multiprocessing
import os
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import torch
from plans import PlainPlan, onnx_plan
from workloads import SHAPES, WHOLE_CRNN, workload

import lstmtrt_direct as lt
from lstmtrt_direct.api.bench.timing import in_cuda_graph, measure
from lstmtrt_direct.check.comparison.errors import TOLERANCES
from lstmtrt_direct.system.backend import load_backend

REPEATS = 100
RIVALS = ["ONNX, graph", "ONNX", "cuDNN, graph", "cuDNN"]
COLUMNS = ["ours, graph", "engine(x)", *RIVALS]


def our_runs(module, example, precision):
    """Like its rivals below: for each way of running the model, its input and the call that returns its output."""
    engine, x = lt.build_engine(module, (example,), precision=precision), example.cuda()
    with tempfile.TemporaryDirectory() as folder:
        engine.save(Path(folder) / "model.plan")
        plan = PlainPlan((Path(folder) / "model.plan").read_bytes())
    engine(x)
    return {"ours, graph": (plan.x, in_cuda_graph(plan)), "engine(x)": (x, partial(engine, x))}


def onnx_runs(module, example, precision):
    plan = PlainPlan(onnx_plan(module, example, precision))
    return {"ONNX, graph": (plan.x, in_cuda_graph(plan)), "ONNX": (plan.x, plan)}


def cudnn_runs(module, example, precision):
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True
    x = example.to("cuda", torch.half if precision == "fp16" else torch.float)
    eager = partial(copy.deepcopy(module).to("cuda", x.dtype), x)
    return {"cuDNN, graph": (x, in_cuda_graph(eager)), "cuDNN": (x, eager)}


# The ONNX route has no true fp32 on TensorRT-RTX.
CONTENDERS = {"fp32": [our_runs]} | dict.fromkeys(["tf32", "fp16"], (our_runs, onnx_runs, cudnn_runs))


def in_float64(module, x):
    with torch.backends.cudnn.flags(enabled=False):
        return copy.deepcopy(module).to("cuda", torch.double)(x.to("cuda", torch.double))


def errors_of(runs, x, expected):
    """Each run's error, as a share of the largest output."""
    errors = {}
    for name, (buffer, run) in runs.items():
        buffer.copy_(x)
        errors[name] = float((run() - expected).abs().max() / expected.abs().max())
    return errors


def overhead(call):
    """What engine(x) adds to a bare replay of its own graph. Two loads of one plan can differ by more than that."""
    replay = partial(call.func._session().last_executor.launch, torch.cuda.current_stream().cuda_stream)
    whole, bare = (measure(run, torch.cuda.synchronize, REPEATS).median for run in (call, replay))
    return whole - bare


def run_case(case, all_built, gpu_free):
    """Only runs whose outputs are right are timed."""
    name, precision = case
    row = {"name": name, "precision": precision, "microseconds": {}, "errors": {}}
    (module, shape), runs = workload(name), {}
    with torch.cuda.stream(torch.cuda.Stream()):  # TensorRT would synchronise the default stream
        expected = in_float64(module, fresh := torch.randn(shape))
        for contender in CONTENDERS[precision]:
            try:
                runs |= (its := contender(module, torch.randn(shape), precision))
                row["errors"] |= errors_of(its, fresh, expected)
            except Exception:  # the other cases are waiting for this one
                traceback.print_exc()
        all_built.wait()
        with gpu_free:
            for label, error in row["errors"].items():
                if error <= TOLERANCES[precision]:
                    row["microseconds"][label] = measure(runs[label][1], torch.cuda.synchronize, REPEATS)._asdict()
            if "engine(x)" in row["microseconds"]:
                row["overhead"] = overhead(runs["engine(x)"][1])
    return row


def run_cases(cases, jobs):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["onnx", "torch"])
    with context.Manager() as manager, ProcessPoolExecutor(jobs, context) as pool:
        for start in range(0, len(cases), jobs):
            wave = cases[start : start + jobs]
            yield from pool.map(partial(run_case, all_built=manager.Barrier(len(wave)), gpu_free=manager.Lock()), wave)


def speed_up(row, rival):
    return row["microseconds"][rival]["median"] / row["microseconds"]["ours, graph"]["median"]


def table_line(row):
    def cell(label):
        if label in row["microseconds"]:
            return "{median:.0f} ({p10:.0f}-{p90:.0f})".format(**row["microseconds"][label])
        return f"off by {row['errors'][label]:.0e}" if label in row["errors"] else ""

    added = f"{row['overhead']:.0f}" if "overhead" in row else ""
    return f"| {' | '.join([row['name'], row['precision'], *map(cell, COLUMNS), added])} |"


def summary(rows):
    listed = [row for row in rows if row["name"] in SHAPES and SHAPES[row["name"]].precision == row["precision"]]
    for rival in RIVALS if listed else []:
        each = ", ".join(f"{row['name']} {speed_up(row, rival):.2f}" for row in listed)
        yield f"against {rival}: geometric mean {geometric_mean(speed_up(row, rival) for row in listed):.2f}; {each}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", nargs="+", choices=[*SHAPES, WHOLE_CRNN], default=[*SHAPES, WHOLE_CRNN])
    parser.add_argument("--precisions", nargs="+", choices=TOLERANCES, default=["fp16", "tf32", "fp32"])
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="cases built at once; each takes 1 GiB of GPU")
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()
    if not torch.cuda.is_available():
        raise SystemExit("this benchmark needs a GPU, and a PyTorch that can use it")
    setting = {
        "gpu": torch.cuda.get_device_name(),
        "tensorrt": str(load_backend()),
        "torch": f"PyTorch {torch.__version__}",
        "cudnn": f"cuDNN {torch.backends.cudnn.version()}",
    }
    print(", ".join(setting.values()), "Median microseconds (10th-90th percentile)", sep="\n\n", end="\n\n")
    print(f"| Model | Type | {' | '.join(COLUMNS)} | engine(x) adds |\n{'|---' * (3 + len(COLUMNS))}|")
    rows = []
    for row in run_cases([(name, precision) for precision in args.precisions for name in args.models], args.jobs):
        rows.append(row)
        print(table_line(row), flush=True)
        if args.json:
            args.json.write_text(json.dumps({**setting, "rows": rows}, indent=1) + "\n")
    if not all(len(row["microseconds"]) == 2 * len(CONTENDERS[row["precision"]]) for row in rows):
        raise SystemExit("some runs failed or were wrong, so there are no means")
    print("", *summary(rows), sep="\n")


if __name__ == "__main__":
    main()
