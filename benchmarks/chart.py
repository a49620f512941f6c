"""Draw the README's chart from a saved run: python -m benchmarks.chart run.json docs/speed.svg"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

LABELS = {
    "imagenet-first": "ImageNet JPEGs: first pass",
    "imagenet-cached": "ImageNet: cached pixels",
    "script-own-class": "A PyTorch script, unchanged (batches)",
    "detection": "Detection: JPEGs and boxes",
    "segmentation": "Segmentation: JPEGs and masks",
    "cifar": "CIFAR: crop, flip",
    "mnist": "MNIST",
    "packed-rows": "Packed documents",
    "rounds": "Federated rounds, batches of 10",
}


def draw(run, path):
    rows = {row["name"]: row for row in run["rows"]}
    chosen = [rows[name] for name in LABELS]
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "feedline", "font.family": "sans-serif"})
    figure, axes = plt.subplots(figsize=(9, 3.4), layout="constrained")
    bars = axes.barh(list(LABELS.values()), [row["ratio"] - 1 for row in chosen], left=1, color="#2a6fb0")
    texts = [
        f"{row['feedline']['value']:,.0f}/s: {row['ratio']:.1f}x {row['fastest']['name']}" for row in chosen
    ]
    axes.bar_label(bars, texts, padding=4)
    axes.set(xscale="log", xlim=(1, 100 * max(row["ratio"] for row in chosen)))
    axes.set_xticks([1, 2, 5, 10, 20, 50, 100], ["1x", "2x", "5x", "10x", "20x", "50x", "100x"])
    axes.set_xlabel("Times the fastest peer, on {cores} cores (log scale)".format(**run["machine"]))
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    draw(json.loads(Path(sys.argv[1]).read_text()), sys.argv[2])
