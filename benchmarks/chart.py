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

# For each precision: its panel's title, and each rival's label and colour.
PANELS = {
    "fp32": ("Default options: engine(x) in FP32", {"eager": ("Eager PyTorch", "C2")}),
    "fp16": ("FP16, all in CUDA graphs", {"ONNX, graph": ("The ONNX route", "C0"), "cuDNN, graph": ("cuDNN", "C1")}),
}
TICKS = [1, 2, 4, 8, 16, 32]


def draw_panel(axes, rows, title, rivals):
    width = 0.8 / max(len(rivals), 1.5)
    for place, (rival, (label, colour)) in enumerate(rivals.items()):
        ratios = np.array([speed_up(row, rival) for row in rows])
        middles = np.arange(len(rows)) + (place - (len(rivals) - 1) / 2) * width
        bars = axes.bar(middles, ratios - 1, width, bottom=1, label=label, color=colour)
        axes.bar_label(bars, [f"{ratio:.1f}" for ratio in ratios], fontsize=7)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set(yscale="log", ylabel="Our speed-up")
    axes.set_title(title, fontsize=10, loc="left")
    axes.set_xticks(range(len(rows)), [row["name"] for row in rows], fontsize=8, rotation=30, ha="right")
    axes.set_yticks(TICKS, map(str, TICKS))
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper left", ncols=len(rivals), frameon=False, fontsize=9)


def draw(results):
    figure, panels = plt.subplots(len(PANELS), figsize=(9, 5.4), layout="constrained", sharex=True)
    for axes, (precision, panel) in zip(panels, PANELS.items()):
        rows = {row["name"]: row for row in results["rows"] if row["precision"] == precision}
        draw_panel(axes, [rows[name] for name in SHAPES], *panel)
    panels[0].set_title(f"{results['gpu']}, {results['tensorrt']}", fontsize=9, loc="right")
    return figure


if __name__ == "__main__":
    source, target = sys.argv[1:]
    plt.rcParams["svg.fonttype"] = "none"
    draw(json.loads(Path(source).read_text())).savefig(target, metadata={"Date": None})
