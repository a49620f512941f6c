import json
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image

from feedline.cli.main import main
from tests.support.formats import random_images, write_idx


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def feedline(capsys, tmp_path, monkeypatch):
    """Runs a command in the test's folder. A string is split at spaces, and anything else is one argument."""
    monkeypatch.chdir(tmp_path)

    def run(*parts):
        words = [word for part in parts for word in (part.split() if isinstance(part, str) else [str(part)])]
        return Result(main(words), *capsys.readouterr())

    return run


@pytest.fixture
def digits(tmp_path):
    """The folder `digits`: IDX files whose three classes differ in brightness. Returns the training arrays."""
    (tmp_path / "digits").mkdir()
    for seed, (split, count) in enumerate({"t10k": 30, "train": 120}.items()):
        labels = (np.arange(count) % 4 % 3).astype(np.uint8)
        images = random_images(count, 8, 8, seed=seed) // 4 + 90 * labels[:, None, None]
        write_idx(tmp_path / "digits" / f"{split}-images-idx3-ubyte", images)
        write_idx(tmp_path / "digits" / f"{split}-labels-idx1-ubyte", labels)
    return images, labels


@pytest.fixture
def pets(tmp_path):
    """The folder `pets`: JPEG files of several sizes, as `<split>/<class>/<number>.jpg`."""
    random = np.random.default_rng(0)
    for split, count in {"train": 4, "val": 2}.items():
        for name in ("cat", "dog"):
            (tmp_path / "pets" / split / name).mkdir(parents=True)
            for number in range(count):
                pixels = random.integers(256, size=(200 + 10 * number, 240, 3), dtype=np.uint8)
                Image.fromarray(pixels).save(tmp_path / "pets" / split / name / f"{number}.jpg", quality=90)
    return tmp_path / "pets"
