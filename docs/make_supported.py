"""Writes supported.md from the readers' own tables: python docs/make_supported.py"""

from pathlib import Path

from lstmtrt_direct.readers import keras, tensorflow, torch

PAGE = Path(__file__).with_name("supported.md")
INTRODUCTION = """# Supported layers and ops

To learn whether your model is supported, run `lstmtrt inspect` on it, which names every layer or op that has no
translation. A listed layer is refused too if it has an option that cannot be translated exactly. You can add a
translation of your own for a [Keras layer](keras.md#custom-layers-in-files) or a
[PyTorch op](pytorch.md#ops-of-your-own).

PyTorch is listed by ATen op, so a module is supported if the ops that it calls are. The tables are generated from the
code by `python docs/make_supported.py`.
"""
READERS = {"[Keras](keras.md)": keras, "[PyTorch](pytorch.md)": torch, "[TensorFlow 1](tensorflow.md)": tensorflow}
SPELLINGS = {"ctc": "CTC", "cudnn": "cuDNN"}


def _row(group, names):
    title = SPELLINGS.get(group, group[0].upper() + group[1:])
    return f"| {title} | {', '.join(f'`{name}`' for name in sorted(names, key=lambda name: (name.lower(), name)))} |"


def page():
    sections = [INTRODUCTION]
    for title, reader in READERS.items():
        # Sorted, since a table's own order is that of the imports.
        rows = sorted((_row(group, names) for group, names in reader.supported().items()), key=str.lower)
        sections.append("\n".join([f"## {title}", "", "| Group | Names |", "|---|---|", *rows, ""]))
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page())
