"""Damaged files: no crash, no hang, and Pillow's pixels or an error.

A round has 500 files. FEEDLINE_FUZZ_ROUNDS makes the run longer, and NUMBA_BOUNDSCHECK=1 checks every access.
"""

import contextlib
import io
import os

import numpy as np
import pytest
import simplejpeg
from PIL import Image, ImageOps

from feedline.codecs.jpeg import header
from feedline.columns.encoded import EncodedImages
from feedline.errors import DataError
from feedline.io.packed import Packed
from tests.support.pictures import InMemory, encoded, picture, read_windows

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("ignore::UserWarning")]

ROUNDS = range(int(os.environ.get("FEEDLINE_FUZZ_ROUNDS", "3")))


@pytest.fixture(scope="module")
def originals():
    """The first seven are long enough to be shared among lanes, and the rest are left to one."""
    image, small = picture(83, 107), picture(43, 67)
    return [
        encoded(image, quality=90, subsampling=0, optimize=True),
        encoded(image, quality=100, subsampling=2, orientation=6),
        encoded(image, quality=92, subsampling=1, restart_marker_blocks=5),
        encoded(image, quality=95, subsampling=2, restart_marker_rows=1, optimize=True),
        encoded(image[..., 1], quality=97, optimize=True),
        encoded(image[..., 1], quality=90, restart_marker_blocks=1),
        simplejpeg.encode_jpeg(image, 90, colorsubsampling="440"),
        encoded(small, quality=60, subsampling=0),
        encoded(small, quality=30, subsampling=2, optimize=True),
        encoded(small, quality=85, subsampling=0, restart_marker_blocks=2),
    ]


def mutated(original, rng):
    file = bytearray(original)
    for _ in range(rng.choice([1, 1, 1, 2, 8])):
        at = int(rng.integers(min(len(file), rng.choice([200, 700, 10**6, 10**6]))))
        match rng.integers(8):
            case 0:
                file[at] = rng.integers(256)
            case 1:
                file[at : at + 2] = bytes([0xFF, rng.choice([0, 0xFF, 0xD0, 0xD3, 0xD9, 0xC4, 0xDA])])
            case 2:
                file[at + 1 :] = b"\xff\xd9" * int(rng.integers(2))
            case 3:
                del file[at + 1 : at + int(rng.integers(2, 40))]
            case 4:
                file[at:at] = rng.choice([rng.bytes(30), b"\xff\0" * 20, b"\0\1" * 100])
            case _:
                file[at] ^= 1 << int(rng.integers(8))
    return bytes(file)


def is_modest(file):
    fields = header.read_headers(Packed.of([file]))[0]
    return fields[header.HEIGHT] * fields[header.WIDTH] < 100_000


def from_pillow(file):
    try:
        image = Image.open(io.BytesIO(file))
        pixels = image.convert("RGB")
    except Exception:
        return None
    # Damaged metadata counts as none, and is not written back as `exif_transpose` would.
    pixels.info = {}
    with contextlib.suppress(Exception):
        pixels.getexif()[0x112] = image.getexif()[0x112]
        pixels = ImageOps.exif_transpose(pixels)
    return np.asarray(pixels)


@pytest.mark.parametrize("seed", ROUNDS)
def test_a_damaged_file_gives_pillows_pixels_or_an_error(originals, seed):
    rng, files = np.random.default_rng(seed), []
    while len(files) < 500:
        files += filter(is_modest, [mutated(originals[len(files) % len(originals)], rng)])
    results = read_windows(EncodedImages(InMemory(files), mode="rgb"), seed=seed)
    cropped = refused = 0
    for row, (file, (window, pixels, area)) in enumerate(zip(files, results, strict=True)):
        whole = from_pillow(file)
        if isinstance(pixels, DataError):
            assert f"file {row} " in str(pixels) and whole is None
            refused += 1
        else:
            assert whole is not None and np.array_equal(pixels, whole[window]), row
            cropped += area < whole[..., 0].size
    assert cropped > 80 and refused > 50


@pytest.mark.parametrize("seed", ROUNDS[:10])
def test_headers_cut_short_are_read_within_their_bounds(originals, seed):
    file = originals[seed]
    for length in range(file.index(b"\xff\xda") + 20):
        # Alone in its array, so that a bounds check sees any read past its end.
        assert header.read_headers(Packed.of([file[:length]]))[0, header.KIND] != header.BASELINE
