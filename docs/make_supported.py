"""Writes supported.md from the readers' own tables: python docs/make_supported.py"""

from pathlib import Path

from lstmtrt_direct.readers import keras, tensorflow, torch

PAGE = Path(__file__).with_name("supported.md")
INTRODUCTION = """# Supported layers and ops

This page is generated from the readers' tables by `python docs/make_supported.py`. Anything that is not listed, and any
option of a listed layer that cannot be translated exactly, is refused by name.
"""
READERS = {"[Keras](keras.md)": keras, "[PyTorch](pytorch.md)": torch, "[TensorFlow 1](tensorflow.md)": tensorflow}


def page():
    sections = [INTRODUCTION]
    for title, reader in READERS.items():
        rows = [
            f"| {group} | {', '.join(f'`{name}`' for name in names)} |" for group, names in reader.supported().items()
        ]
        sections.append("\n".join([f"## {title}", "", "| Group | Names |", "|---|---|", *rows, ""]))
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page())
