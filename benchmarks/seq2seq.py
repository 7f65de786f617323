"""Decoding inside the engine, against the same greedy decoder stepped from Python in PyTorch on the same GPU.

    python benchmarks/seq2seq.py [--precision fp16] [--json results.json]

The model is a translator with random weights: two LSTM layers on each side, Luong attention and input feeding. It never
chooses its end token, so every variant takes all its steps, which is the worst case for an early exit. PyTorch is not
asked after each step whether it has finished, which is its best case. Tensors stay on the device.
"""

import argparse
import json
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

import lstmtrt_direct as lt
from lstmtrt_direct.api.bench.timing import measure

START, END, LAYERS, BEAM = 1, 2, 2, 5
# How far a chosen token's log-probability may lie below the place that it takes, since near ties can go either way.
SLACK = {"fp32": 1e-3, "tf32": 2e-2, "fp16": 5e-2}


class Size(NamedTuple):
    vocabulary: int = 16_000
    units: int = 512
    tokens: int = 30


class Variant(NamedTuple):
    batch: int
    beam_width: int | None
    early_exit: bool

    def __str__(self):
        search = f"beam {self.beam_width}" if self.beam_width else "greedy"
        return f"engine, {search}, {'early exit' if self.early_exit else 'counted'}"


class Encoder(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.embed = nn.Embedding(size.vocabulary, size.units)
        self.lstm = nn.LSTM(size.units, size.units, LAYERS, batch_first=True)

    def forward(self, source):
        memory, (h, c) = self.lstm(self.embed(source))
        return torch.zeros_like(h[0]), h, c, memory


class Step(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.embed = nn.Embedding(size.vocabulary, size.units)
        self.lstm = nn.LSTM(2 * size.units, size.units, LAYERS, batch_first=True)
        self.attend = nn.Linear(2 * size.units, size.units, bias=False)
        self.project = nn.Linear(size.units, size.vocabulary)

    def forward(self, token, attention, h, c, memory):
        y, (h, c) = self.lstm(torch.cat([self.embed(token), attention], 1).unsqueeze(1), (h, c))
        context = torch.softmax(y @ memory.transpose(1, 2), 2) @ memory
        attention = torch.tanh(self.attend(torch.cat([y, context], 2).squeeze(1)))
        return self.project(attention), attention, h, c


def make_modules(size):
    torch.manual_seed(0)
    encoder, step = (kind(size).eval().requires_grad_(False) for kind in (Encoder, Step))
    # At PyTorch's initial scale all tokens are about equally likely, and the check would pass any output.
    step.project.weight *= 160
    step.project.bias[END] = -100
    return encoder, step


def make_source(size, batch):
    return torch.randint(END + 1, size.vocabulary, (batch, size.tokens), generator=torch.Generator().manual_seed(batch))


def make_model(size, beam_width):
    encoder, step = make_modules(size)
    source = make_source(size, 3)
    parts = lt.read(encoder, (source,)), lt.read(step, (source[:, 0], *encoder(source)))
    return lt.decoder(*parts, start_token=START, end_token=END, max_length=size.tokens, beam_width=beam_width)


def build(variant, size, precision, folder):
    """Runs in a process of its own."""
    torch.set_num_threads(1)
    source, path = make_source(size, variant.batch).numpy(), Path(folder, f"{variant} {variant.batch}.plan")
    model = make_model(size, variant.beam_width)
    engine = lt.build_engine(model, (source,), precision=precision, early_exit=variant.early_exit)
    engine.save(path)
    if torch.cuda.is_available():
        engine(source)  # leaves its compiled kernels in the cache
    return path


def build_all(variants, size, precision, folder):
    with ProcessPoolExecutor(len(variants), multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(partial(build, size=size, precision=precision, folder=folder), variants))


@torch.inference_mode()
def stepped_greedy(encoder, step, source):
    *state, memory = encoder(source)
    ids = [torch.full_like(source[:, 0], START)]
    for _ in range(source.shape[1]):
        logits, *state = step(ids[-1], *state, memory)
        ids.append(logits.argmax(1))
    return torch.stack(ids[1:], 1)


@torch.inference_mode()
def check(encoder, step, source, ids, slack):
    """Feed the ids to PyTorch: each must be among its step's best, and the beams distinct and in order."""
    batch, steps, width = (*ids.shape, 1)[:3]
    beams = ids.reshape(batch, steps, width).transpose(1, 2).long()
    *state, memory = encoder(source.repeat_interleave(width, 0))
    tokens, totals = torch.full((batch * width,), START, device=source.device), 0
    for chosen in beams.reshape(-1, steps).T:
        logits, *state = step(tokens, *state, memory)
        log_probs, tokens = logits.log_softmax(1), chosen
        gains = log_probs.gather(1, chosen[:, None])[:, 0]
        if (shortfall := float((log_probs.topk(width).values[:, -1] - gains).max())) > slack:
            raise SystemExit(f"a token lies {shortfall:.3g} below its step's best {width}; the limit is {slack}")
        totals = totals + gains
    in_order = (totals.reshape(batch, width).diff() <= slack * steps**0.5).all()
    if not in_order or any(len(row.unique(dim=0)) < width for row in beams):
        raise SystemExit("the beams are out of order, or not distinct")


def compare(engines, size, precision, device, repeats):
    """One row for each batch in PyTorch, and one for each engine, all checked against float32 PyTorch first."""
    exact = [module.to(device) for module in make_modules(size)]
    rival = [module.to(device, torch.half if precision == "fp16" else torch.float) for module in make_modules(size)]
    synchronize = getattr(torch, device).synchronize
    for batch in dict.fromkeys(variant.batch for variant in engines):
        source = make_source(size, batch).to(device)
        runs = {"PyTorch, greedy, stepped": partial(stepped_greedy, *rival, source)}
        for variant in (variant for variant in engines if variant.batch == batch):
            runs[str(variant)] = partial(lambda engine, source: engine(source)[0], engines[variant], source)
        baseline = None
        for name, run in runs.items():
            allow_tf32(False)
            check(*exact, source, torch.as_tensor(run()), SLACK[precision])
            allow_tf32(precision == "tf32")
            times = measure(run, synchronize, repeats)._asdict()
            baseline = baseline or times["median"]
            yield {"batch": batch, "name": name, **times, "speed_up": baseline / times["median"]}


def allow_tf32(allowed):
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allowed


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--precision", choices=SLACK, default="fp16")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--repeats", type=int, default=50)
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()
    if not torch.cuda.is_available():
        raise SystemExit("this benchmark needs a GPU, and a PyTorch that can use it")
    size, variants = Size(), [Variant(*each) for each in product(args.batches, (None, BEAM), (False, True))]
    with tempfile.TemporaryDirectory() as folder:
        engines = dict(zip(variants, map(lt.load_engine, build_all(variants, size, args.precision, folder))))

    setting = {"gpu": torch.cuda.get_device_name(), "torch": torch.__version__, "precision": args.precision}
    print(f"{', '.join(setting.values())}; {size}\n")
    print("| Batch | Decoder | Median, us | 10th to 90th percentile | Speed-up |\n|---|---|---|---|---|")
    rows = []
    for row in compare(engines, size, args.precision, "cuda", args.repeats):
        print("| {batch} | {name} | {median:.0f} | {p10:.0f} to {p90:.0f} | {speed_up:.1f} |".format(**row), flush=True)
        rows.append(row)
    if args.json:
        args.json.write_text(json.dumps({**setting, **size._asdict(), "rows": rows}, indent=2) + "\n")


if __name__ == "__main__":
    main()
