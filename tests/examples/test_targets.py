"""The detector and the U-Net learn."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import feedline as fl

torch = pytest.importorskip("torch")


def losses_of(name, *arguments, **options):
    torch.manual_seed(0)
    # A Path would become the module's `__file__`, and break the first import of torchvision.
    script = str(Path(__file__).parents[2] / "examples" / f"{name}.py")
    return list(runpy.run_path(script)["train"](*arguments, **options))


def test_the_detector_learns(real_data):
    losses = losses_of("detector", fl.read.voc(real_data / "voc/bccd", "val"), 8, batch_size=2, size=96)
    assert np.mean(losses[-3:]) < 0.9 * np.mean(losses[:3])


def test_the_unet_learns(real_data):
    pairs = fl.read.pairs(real_data / "masks/membrane/image", real_data / "masks/membrane/label")
    losses = losses_of("unet", pairs, 2, 12, size=48)
    assert np.mean(losses[-3:]) < 0.9 * np.mean(losses[:3])
