"""Migrate a TensorFlow 1 seq2seq checkpoint to one TensorRT plan: source token ids in, target token ids out.

    python translators/tf1_seq2seq.py weights/reverse_seq2seq reverse.plan
    python translators/tf1_seq2seq.py nmt_model nmt.plan --start-token 1 --end-token 2 --max-length 80 --beam-width 10

It takes tf.contrib.seq2seq and tf.contrib.legacy_seq2seq models, and cuts off their input pipelines and lookup tables.
An inference graph records how it decodes. A training graph does not, so give it the options of the search.
No plan is written unless the outputs are TensorFlow's.
"""

import argparse
import sys

import lstmtrt_direct as lt

SEARCH = {
    "start_token": int, "end_token": int, "max_length": int, "beam_width": int, "length_penalty": float, "bucket": int,
}  # fmt: skip


def parse(arguments):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoint")
    parser.add_argument("plan")
    for fact, kind in SEARCH.items():
        parser.add_argument(f"--{fact.replace('_', '-')}", type=kind)
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="any fact of docs/tensorflow.md, such as dropout=False or feeds.keep_prob:0=1",
    )
    parser.add_argument("--input", action="append", help="a tensor to start at, in place of those that are found")
    parser.add_argument("--output", action="append", help="a tensor to output, where the graph leaves a choice")
    parser.add_argument("--io", help="an .npz with inputs (in_0, ...) and the old TensorFlow's outputs (out_0, ...)")
    parser.add_argument("--max-batch", type=int, default=32)
    parser.add_argument("--max-source-length", type=int, default=50)
    args = parser.parse_args(arguments)
    if malformed := [entry for entry in args.set if "=" not in entry]:
        parser.error(f"--set {malformed[0]} is not of the form NAME=VALUE")
    return args


def facts_of(args):
    """Values may stay text, which `read` converts."""
    facts = {fact: value for fact in SEARCH if (value := getattr(args, fact)) is not None}
    for entry in args.set:
        name, _, value = entry.partition("=")
        if name.startswith("feeds."):
            facts.setdefault("feeds", {})[name.removeprefix("feeds.")] = value
        else:
            facts[name] = value
    return facts


def migrate(args):
    reading = {"inputs": args.input, "outputs": args.output, **facts_of(args)}
    model = lt.read(args.checkpoint, **reading)
    print(model)
    print(report := lt.verify(args.checkpoint, io=args.io, **reading))
    if not report.ok:
        return 1
    # A legacy decoder has an input for each step and so no time axis, and some graphs fix their batch size.
    shapes = {"batch": (1, 1, args.max_batch), "time": (1, args.max_source_length, args.max_source_length)}
    shapes = {axis: sizes for axis, sizes in shapes.items() if axis in model.open_axes}
    lt.build_engine(model, shapes=shapes).save(args.plan)
    print(f"wrote {args.plan}")
    return 0


def main(arguments=None):
    try:
        return migrate(parse(arguments))
    except lt.Error as error:
        print(f"error: {error}\nThis script takes a fact as --set NAME=VALUE.", file=sys.stderr)
        return 2


if __name__ == "__main__":
    raise SystemExit(main())
