"""Damaged files and records: no crash, no hang, no wrong pixel. FEEDLINE_FUZZ_ROUNDS makes the run longer."""

import os

import numpy as np
import pytest

from feedline.codecs import jpeg_header
from feedline.codecs.jpeg_scan import KNOWN, record_sizes
from feedline.codecs.jpeg_splice import regions, splice
from feedline.columns.encoded import EncodedImages
from feedline.errors import DataError
from feedline.io.packed import Packed
from feedline.native.jit import kernel
from feedline.native.words import digest
from tests.support.pictures import InMemory, encoded, picture, random_windows, read_windows

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("ignore::UserWarning")]

ROUNDS = range(int(os.environ.get("FEEDLINE_FUZZ_ROUNDS", "6")))


@pytest.fixture(scope="module")
def originals():
    image = picture(97, 131)
    return [
        encoded(image, quality=90, subsampling=0, optimize=True),
        encoded(image, quality=100, subsampling=2, orientation=6),
        encoded(image, quality=92, subsampling=1, restart_marker_blocks=5),
        encoded(image, quality=95, subsampling=2, restart_marker_rows=1, optimize=True),
        encoded(image[..., 1], quality=97, optimize=True),
    ]


def mutated(original, rng):
    file = bytearray(original)
    for _ in range(rng.choice([1, 1, 1, 2, 8])):
        at = int(rng.integers(min(len(file), rng.choice([60, 700, 10**6]))))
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
    header = jpeg_header.read_headers(Packed.of([file]))[0]
    return header[jpeg_header.HEIGHT] * header[jpeg_header.WIDTH] < 500_000


@pytest.mark.parametrize("seed", ROUNDS)
def test_a_damaged_file_gives_the_same_through_the_index_as_whole(originals, seed):
    rng = np.random.default_rng(seed)
    blobs = InMemory(originals * 40)
    column = EncodedImages(blobs, truncated=seed % 3 == 0)
    read_windows(column)  # The records of the sound files must not be applied to their replacements.
    blobs.files = [file for file in (mutated(file, rng) for file in blobs.files) if is_modest(file)]
    passes = [read_windows(column, seed=seed + again) for again in range(2)]
    spliced = refused = 0
    for row in range(len(column)):
        try:
            whole = column.item(row)
        except DataError as error:
            assert f"file {row} " in str(error)
            assert all(isinstance(results[row][1], DataError) for results in passes)
            refused += 1
            continue
        for window, pixels, area in (results[row] for results in passes):
            assert np.array_equal(pixels, whole[window]), row
            spliced += area < whole[..., 0].size
    assert spliced > 20 and refused > 5


@pytest.mark.parametrize("seed", ROUNDS)
def test_headers_cut_short_are_read_within_their_bounds(originals, seed):
    file = mutated(originals[seed % len(originals)], np.random.default_rng(seed))
    for length in range(min(700, len(file))):
        # Alone in its array, so that a bounds check sees any read past its end.
        header = jpeg_header.read_headers(Packed.of([file[:length]]))[0]
        assert header[jpeg_header.KIND] != jpeg_header.SEEKABLE


@kernel
def _digest(data, start, stop):
    return digest(data, start, stop)


@pytest.mark.parametrize("seed", ROUNDS)
def test_a_false_record_under_a_true_seal_stays_within_bounds(originals, seed):
    rng = np.random.default_rng(seed)
    for original in originals * 20:
        files = Packed.of([original])
        headers = jpeg_header.read_headers(files)
        parts = regions(headers, random_windows(headers[:, 1:3], rng.integers(2**32)))
        records = Packed.of([bytes(int(record_sizes(headers)[0]))])
        splice(files.data, headers, parts, records)
        record = records.data
        seal = int(record.view(">u8")[0]) - int(_digest(record, 8, len(record)))
        if rng.random() < 0.3:
            rng.shuffle(record.view(">u8")[1:])
        record[rng.integers(8, len(record), 10)] = rng.integers(0, 256, 10)
        record.view(">u8")[0] = (seal + int(_digest(record, 8, len(record)))) % 2**64
        cuts, found = splice(files.data, headers, parts, records)
        assert found[0] == KNOWN
        assert cuts[0][:2].tobytes() in (b"", b"\xff\xd8")
