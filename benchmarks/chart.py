"""Draws the results of recurrent.py.

python benchmarks/chart.py results.json docs/performance.svg
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from recurrent import speed_up
from workloads import SHAPES

RIVALS = {"ONNX, graph": "ONNX route, CUDA graph", "cuDNN, graph": "cuDNN, CUDA graph", "cuDNN": "PyTorch, eager"}
BAR = 0.27
TICKS = [0.5, 1, 2, 4, 8, 16]


def listed(row):
    return row["precision"] == (SHAPES[row["name"]].precision if row["name"] in SHAPES else "fp16")


def draw(results):
    rows = [row for row in results["rows"] if listed(row)]
    rows.sort(key=lambda row: [*SHAPES, row["name"]].index(row["name"]))
    figure, axes = plt.subplots(figsize=(9, 3.8), layout="constrained")
    for place, (rival, label) in enumerate(RIVALS.items()):
        ratios = [speed_up(row, rival) for row in rows]
        bars = axes.bar(np.arange(len(rows)) + (place - 1) * BAR, np.array(ratios) - 1, BAR, bottom=1, label=label)
        axes.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios], fontsize=7)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set(yscale="log", ylabel="Rival's time / ours (above 1, we win)")
    axes.set_title(f"{results['gpu']}, {results['tensorrt']}", fontsize=10)
    axes.set_xticks(range(len(rows)), [f"{row['name']}\n{row['precision']}" for row in rows], fontsize=9)
    axes.set_yticks(TICKS, map(str, TICKS))
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=len(RIVALS), frameon=False)
    return figure


if __name__ == "__main__":
    source, target = sys.argv[1:]
    plt.rcParams["svg.fonttype"] = "none"
    draw(json.loads(Path(source).read_text())).savefig(target, metadata={"Date": None})
