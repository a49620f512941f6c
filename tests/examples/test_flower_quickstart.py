"""Flower's quickstart, in the real simulator and over Flower Datasets: `make test-cluster`."""

import sys

import numpy as np
import pytest
from PIL import Image

from tests.support.launching import EXAMPLES, numbers, run


def test_the_quickstart_learns(tmp_path):
    pytest.importorskip("flwr_datasets")
    datasets = pytest.importorskip("datasets")
    labels, random = np.arange(600) % 3, np.random.default_rng(0)
    images = (random.integers(60, size=(600, 32, 32, 3)) + 150 * np.eye(3)[labels, None, None]).astype(
        np.uint8
    )
    features = datasets.Features(
        img=datasets.Image(), label=datasets.ClassLabel(names=["red", "green", "blue"])
    )
    table = datasets.Dataset.from_dict({"img": list(map(Image.fromarray, images)), "label": labels}, features)
    table.to_parquet(tmp_path / "colours" / "train.parquet")

    arguments = [f"--dataset={tmp_path / 'colours'}", "--clients=2", "--rounds=2", "--actors=1"]
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub")}
    output = run(sys.executable, EXAMPLES / "flower_quickstart.py", *arguments, cwd=tmp_path, **offline)
    rounds = numbers(r"round (\d): (\d+)% right", output)
    assert [number for number, _ in rounds] == [1, 2] and rounds[-1][1] > 90, output
