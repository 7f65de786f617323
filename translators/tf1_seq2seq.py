"""Migrate a tf.contrib.seq2seq checkpoint to one TensorRT plan: source tokens in, target tokens out.

    python translators/tf1_seq2seq.py weights/reverse_seq2seq reverse.plan --io weights/reverse_seq2seq/io.npz

An inference graph records how it decodes. A training graph does not: give it --start-token, --end-token and
--max-length, and --beam-width for a beam search.
"""

import argparse

import lstmtrt_direct as lt

FACTS = {"start_token": int, "end_token": int, "max_length": int, "beam_width": int, "length_penalty": float}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoint")
    parser.add_argument("plan")
    parser.add_argument("--io", help="an .npz with TensorFlow's inputs (in_0, in_1) and outputs (out_0, ...) to check")
    parser.add_argument("--output", action="append", help="a tensor to output, where the graph leaves a choice")
    parser.add_argument("--max-batch", type=int, default=32)
    parser.add_argument("--max-source-length", type=int, default=50)
    for fact, kind in FACTS.items():
        parser.add_argument(f"--{fact.replace('_', '-')}", type=kind)
    args = parser.parse_args(arguments)

    facts = {fact: value for fact in FACTS if (value := getattr(args, fact)) is not None}
    model = lt.read(args.checkpoint, outputs=args.output, **facts)
    print(model)
    if args.io:
        print(report := lt.verify(model, io=args.io))
        if not report.ok:
            return 1
    shapes = {"batch": (1, 1, args.max_batch), "time": (1, args.max_source_length, args.max_source_length)}
    lt.build_engine(model, shapes=shapes).save(args.plan)
    print(f"wrote {args.plan}")
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
