"""Turn a Keras file into a TensorRT plan. Neither Keras nor TensorFlow has to be installed.

    python translators/keras_to_plan.py weights/sensor_bilstm.h5 sensor.plan
    python translators/keras_to_plan.py weights.h5 model.plan --architecture model.json

Copy it and adapt it: docs/keras.md shows how to add a custom layer with lt.register_keras_layer.
"""

import argparse
import sys

import lstmtrt_direct as lt


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", help="a .h5 or .keras file, or a SavedModel")
    parser.add_argument("plan")
    parser.add_argument("--architecture", help="the JSON of model.to_json(), if the file holds only weights")
    parser.add_argument("--precision", choices=["fp32", "tf32", "fp16"], default="fp32")
    args = parser.parse_args()

    facts = {"architecture": args.architecture} if args.architecture else {}
    try:
        model = lt.read(args.source, **facts)
        print(model)
        # Open axes get a default range. To choose, add shapes={"batch": (1, 8, 64), "time": 50}.
        lt.build_engine(model, precision=args.precision).save(args.plan)
    except lt.Error as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    print(f"wrote {args.plan}")


if __name__ == "__main__":
    main()
