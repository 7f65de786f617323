"""Turn a PyTorch OCR model into one TensorRT plan that reads images of any width in a range.

    python translators/pytorch_ocr.py weights/ocr_crnn.py:make ocr.plan --height 16 --widths 16 96 512

The source is file.py:function, a TorchScript file or a .pt2 file. It takes (batch, channels, height, width).
"""

import argparse

import numpy as np

import lstmtrt_direct as lt


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source")
    parser.add_argument("plan")
    parser.add_argument("--channels", type=int, default=1)
    parser.add_argument("--height", type=int, default=32)
    parser.add_argument("--widths", type=int, nargs=3, default=(32, 128, 512), metavar=("MIN", "USUAL", "MAX"))
    parser.add_argument("--max-batch", type=int, default=16)
    args = parser.parse_args(arguments)

    narrowest, usual, widest = args.widths
    example = np.random.default_rng(0).random((min(2, args.max_batch), args.channels, args.height, usual), np.float32)
    model = lt.read(args.source, example)
    print(model)
    # The width is the recurrent layers' time axis. If the model's code fixes it, the error says where.
    shapes = {"batch": (1, len(example), args.max_batch), "time": (narrowest, usual, widest)}
    print(report := lt.verify(args.source, example, shapes=shapes))  # also at both ends of each range
    if not report.ok:
        return 1
    lt.build_engine(model, example, shapes=shapes).save(args.plan)
    print(f"wrote {args.plan}")
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
