"""Small data sets whose rows can be told apart, and ways to look at what a loader gives."""

import subprocess
import sys
import textwrap

import numpy as np

import feedline as fl
from feedline import transforms as T
from tests.support.images import noise

AUGMENT = [T.RandomCrop(8, padding=2), T.RandomHorizontalFlip(), T.Normalize([0.5], [0.25])]


def numbered(count, side=8):
    """Each row's label is its number."""
    images, labels = noise(count, side, side, 3).copy(), np.arange(count)
    images.flags.writeable = labels.flags.writeable = False
    return fl.from_arrays(image=images, label=labels)


def labels_of(batches):
    return [batch.label.tolist() for batch in batches]


def rows_of(batches):
    return [label for batch in batches for label in batch.label.tolist()]


def bytes_of(batches):
    """Each sample as (label, pixels), whatever the batch size."""
    return [
        (int(label), image.tobytes())
        for batch in batches
        for image, label in zip(batch.image, batch.label, strict=True)
    ]


def run_script(source, *arguments, timeout=120, **options):
    """In a new interpreter, with `np`, `fl` and `T` imported."""
    head = "import sys, numpy as np, feedline as fl\nfrom feedline import transforms as T\n"
    command = [sys.executable, "-c", head + textwrap.dedent(source), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
