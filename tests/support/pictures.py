"""Generated image files, and Pillow's reading of them."""

import io
import os

import numpy as np
from PIL import Image, ImageOps

from feedline.codecs.geometry import view_of
from feedline.codecs.pixels import ADDRESS, LEFT, TOP
from feedline.io.blobs import Blobs
from feedline.io.packed import Packed


class InMemory(Blobs):
    def __init__(self, files):
        self.files = list(files)

    def __len__(self):
        return len(self.files)

    def read(self, rows):
        return Packed.of([self.files[row] for row in rows])

    def describe(self, row):
        return f"file {row}"


def picture(height, width, seed=0, noise=25):
    """Patches of colour under noise: blocks both short and full, and DC differences both small and large."""
    rng = np.random.default_rng(seed)
    patches = rng.integers(0, 256, (height // 11 + 1, width // 13 + 1, 3)).repeat(11, 0).repeat(13, 1)
    grain = rng.normal(0, noise, (height, width, 3)) * (np.arange(width) % 50 > 15)[:, None]
    return np.clip(patches[:height, :width] + grain, 0, 255).astype(np.uint8)


def encoded(image, form="JPEG", orientation=None, **options):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    if orientation is not None:
        options["exif"] = exif = Image.Exif()
        exif[0x112] = orientation
    file = io.BytesIO()
    image.save(file, form, **options)
    return file.getvalue()


def upright(file):
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGB"))


def random_windows(sizes, seed):
    """Of every size, and often at an edge."""
    rng = np.random.default_rng(seed)
    extents = np.maximum((sizes * rng.random(sizes.shape) ** rng.choice([0.5, 4], sizes.shape)), 1).astype(
        int
    )
    corners = ((sizes - extents) * np.clip(rng.uniform(-0.2, 1.2, sizes.shape), 0, 1)).astype(int)
    return np.concatenate([corners, extents], axis=1)


def read_windows(column, rows=None, seed=0):
    """For each row: its window as slices, a copy of the pixels there or the error, and the area decoded."""
    rows = np.arange(len(column)) if rows is None else np.asarray(rows)
    opened = column.open_images(rows)
    windows, results = random_windows(opened.sizes, seed), []
    for chunk in opened.pixels(windows):
        for place, entry in enumerate(chunk.table):
            top, left, height, width = windows[len(results)].tolist()
            window = np.s_[top : top + height, left : left + width]
            assert (entry[ADDRESS] == 0) == (len(results) in opened.errors)
            if not entry[ADDRESS]:
                results.append((window, opened.errors[len(results)], 0))
                continue
            part = view_of(chunk, place)
            assert entry[TOP] <= top and entry[LEFT] <= left
            pixels = part[top - entry[TOP] :, left - entry[LEFT] :][:height, :width].copy()
            results.append((window, pixels, part.shape[0] * part.shape[1]))
    assert len(results) == len(rows)
    return results


def assert_windows_match(column, expected, rows=None, seed=0):
    """Returns the share of each image that was decoded."""
    rows = range(len(column)) if rows is None else rows
    shares = []
    for row, (window, pixels, area) in zip(rows, read_windows(column, rows, seed), strict=True):
        assert np.array_equal(pixels, expected[row][window]), (
            column.describe(row),
            window,
            str(pixels)[:200],
        )
        shares.append(area / expected[row][..., 0].size)
    return np.array(shares)


def set_variable(name, value):
    """For a process pool's initializer, which must be importable."""
    os.environ[name] = value
