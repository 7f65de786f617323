"""Times our engines beside the ONNX route and cuDNN, on sixteen LSTM and GRU shapes and a whole CRNN.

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
from itertools import product
from pathlib import Path
from statistics import geometric_mean

import torch
from plans import PlainPlan, onnx_plan
from workloads import SHAPES, WHOLE_CRNN, workload

import lstmtrt_direct as lt
from lstmtrt_direct.api.bench.timing import in_cuda_graph, measure
from lstmtrt_direct.check.comparison.errors import TOLERANCES
from lstmtrt_direct.system.backend import load_backend

TURNS, REPEATS = 3, 20
# For each precision: the run of ours that is compared, our other runs, and its rivals.
COLUMNS = {
    "fp16": ("engine, graph", ["engine(x)", "plain plan, graph"], ["ONNX, graph", "cuDNN, graph"]),
    "fp32": ("engine(x)", ["plain plan, graph", "accelerate"], ["eager", "eager, TF32"]),
}


def engine_runs(module, example, precision):
    """Like those below: for each way of running the model, its input and the call that returns its output."""
    engine, x = lt.build_engine(module, (example,), precision=precision, check=False), example.cuda()
    yield "engine(x)", (x, partial(engine, x))
    if precision == "fp16":
        yield "engine, graph", (x, in_cuda_graph(partial(engine, x)))
    with tempfile.TemporaryDirectory() as folder:
        engine.save(Path(folder) / "model.plan")
        plan = PlainPlan((Path(folder) / "model.plan").read_bytes())
    yield "plain plan, graph", (plan.x, in_cuda_graph(plan))


def with_tf32(allowed, module, x):
    torch.backends.cudnn.allow_tf32 = allowed
    return module(x)


def accelerated_runs(module, example, precision):
    x = example.cuda()
    yield "accelerate", (x, partial(with_tf32, False, lt.accelerate(copy.deepcopy(module).cuda()), x))


def onnx_runs(module, example, precision):
    plan = PlainPlan(onnx_plan(module, example, precision))
    yield "ONNX, graph", (plan.x, in_cuda_graph(plan))


def pytorch_runs(module, example, precision):
    torch.backends.cudnn.benchmark = True
    x = example.to("cuda", torch.half if precision == "fp16" else torch.float)
    eager = copy.deepcopy(module).to("cuda", x.dtype)
    if precision == "fp16":
        yield "cuDNN, graph", (x, in_cuda_graph(partial(eager, x)))
    else:
        yield "eager", (x, partial(with_tf32, False, eager, x))
        yield "eager, TF32", (x, partial(with_tf32, True, eager, x))  # PyTorch's default


CONTENDERS = {"fp16": (engine_runs, onnx_runs, pytorch_runs), "fp32": (engine_runs, accelerated_runs, pytorch_runs)}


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


def run_case(case, all_built, gpu_free):
    """Only runs whose outputs are right are timed."""
    name, precision = case
    row = {"name": name, "precision": precision, "microseconds": {}, "errors": {}}
    (module, shape), runs = workload(name), {}
    with torch.no_grad(), torch.cuda.stream(torch.cuda.Stream()):  # TensorRT would synchronise the default stream
        expected = in_float64(module, fresh := torch.randn(shape))
        for contender in CONTENDERS[precision]:
            try:
                its = dict(contender(module, torch.randn(shape), precision))
                runs |= its
                row["errors"] |= errors_of(its, fresh, expected)
            except Exception:  # the other cases are waiting for this one
                traceback.print_exc()
        torch.cuda.synchronize()
        all_built.wait()
        right = [
            name
            for name, error in row["errors"].items()
            if error <= TOLERANCES["tf32" if "TF32" in name else precision]
        ]
        with gpu_free:
            # The runs take turns, so that a slow spell of the host does not fall on one of them.
            turns = [
                {label: measure(runs[label][1], torch.cuda.synchronize, REPEATS) for label in right}
                for _ in range(TURNS)
            ]
        row["microseconds"] = {label: sorted(turn[label] for turn in turns)[TURNS // 2]._asdict() for label in right}
        all_built.wait()  # freeing memory would disturb whoever is being timed
    return row


def run_cases(cases, jobs):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["onnx", "torch"])
    with context.Manager() as manager, ProcessPoolExecutor(jobs, context) as pool:
        for start in range(0, len(cases), jobs):
            wave = cases[start : start + jobs]
            yield from pool.map(partial(run_case, all_built=manager.Barrier(len(wave)), gpu_free=manager.Lock()), wave)


def speed_up(row, rival, ours=None):
    ours = ours or COLUMNS[row["precision"]][0]
    return row["microseconds"][rival]["median"] / row["microseconds"][ours]["median"]


def table(rows, precision):
    ours, others, rivals = COLUMNS[precision]
    labels, rows = [ours, *others, *rivals], [row for row in rows if row["precision"] == precision]
    yield f"\n| {precision} | T, B, I, H, L, D | {' | '.join(labels)} |\n{'|---' * (2 + len(labels))}|"
    for row in rows:
        times = {label: f"{timing['median']:.0f}" for label, timing in row["microseconds"].items()}
        errors = {label: f"off by {error:.0e}" for label, error in row["errors"].items()}
        shape = ", ".join(map(str, SHAPES.get(row["name"], ())[:6]))
        yield f"| {row['name']} | {shape} | {' | '.join((errors | times).get(label, '') for label in labels)} |"
    listed = [row for row in rows if row["name"] in SHAPES]
    for run, rival in product([ours, *others], rivals):
        if listed and all({run, rival} <= set(row["microseconds"]) for row in listed):
            ratios = {row["name"]: speed_up(row, rival, run) for row in listed}
            worst, mean = min(ratios, key=ratios.get), geometric_mean(ratios.values())
            yield f"{run} against {rival}: geometric mean {mean:.2f}, worst {ratios[worst]:.2f} ({worst})"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", nargs="+", choices=[*SHAPES, WHOLE_CRNN], default=[*SHAPES, WHOLE_CRNN])
    parser.add_argument("--precisions", nargs="+", choices=COLUMNS, default=list(COLUMNS))
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="cases built at once")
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
    print(", ".join(setting.values()), "Median microseconds", sep="\n")
    rows = list(run_cases([(name, precision) for precision in args.precisions for name in args.models], args.jobs))
    if args.json:
        args.json.write_text(json.dumps({**setting, "rows": rows}, indent=1) + "\n")
    for precision in args.precisions:
        print(*table(rows, precision), sep="\n")
    if not all(len(row["microseconds"]) == 1 + sum(map(len, COLUMNS[row["precision"]][1:])) for row in rows):
        raise SystemExit("some runs failed or were wrong")


if __name__ == "__main__":
    main()
