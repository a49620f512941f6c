"""Windows from the lane decoder, against Pillow's decoding of the whole file."""

import itertools
import os

import numpy as np
import pytest
import simplejpeg

from feedline.codecs.jpeg import header
from feedline.codecs.jpeg.decode import LaneDecoder
from feedline.columns.encoded import EncodedImages
from feedline.io.files import Files
from feedline.io.packed import Packed
from tests.support.loaders import run_script
from tests.support.pictures import InMemory, assert_windows_match, encoded, picture, upright

pytestmark = pytest.mark.kernels

RESTARTS = [{}, {"restart_marker_rows": 1}, *({"restart_marker_blocks": count} for count in (1, 3, 8, 37))]


@pytest.fixture
def taken(monkeypatch):
    """Gets, for each file that reaches the lanes, whether they decoded it: Pillow would hide a refusal."""
    outcomes, decode = [], LaneDecoder.decode

    def noting(decoder, headers, table):
        done = decode(decoder, headers, table)
        outcomes.extend(itertools.compress(done, headers[:, header.KIND] == header.BASELINE))
        return done

    monkeypatch.setattr(LaneDecoder, "decode", noting)
    return outcomes


def check(files, seeds=2):
    """Whole pictures and random windows. Returns the share of each picture that the windows cost."""
    column, expected = EncodedImages(InMemory(files)), [upright(file) for file in files]
    for row, image in enumerate(expected):
        assert np.array_equal(column.item(row), image), row
    return np.mean([assert_windows_match(column, expected, seed=seed) for seed in range(seeds)], axis=0)


def saved(image, sampling, **options):
    if sampling == "grey":
        return encoded(image[..., 0], **options)
    if sampling == "4:4:0":
        return simplejpeg.encode_jpeg(image, options["quality"], colorsubsampling="440")
    return encoded(image, subsampling=sampling, **options)


@pytest.mark.parametrize("sampling", ["grey", "4:4:4", "4:2:2", "4:4:0", "4:2:0"])
def test_every_quality_with_odd_sizes_restarts_and_own_tables(sampling, taken):
    rng, settings = np.random.default_rng(5), itertools.cycle(itertools.product(RESTARTS, [False, True]))
    files = [
        saved(
            picture(*rng.integers(40, 150, 2), quality), sampling, quality=quality, optimize=own, **restarts
        )
        for quality, (restarts, own) in zip(range(1, 101), settings, strict=False)
    ]
    assert check(files, seeds=3).mean() < 0.5
    assert len(taken) > 4 * 80 and all(taken)


def test_narrow_pictures_and_slivers_at_the_edges(taken):
    sizes = [(900, 1), (900, 4), (500, 31), (300, 32), (300, 33), (1, 2000), (2, 1500), (9, 900), (17, 900)]
    kinds = itertools.product(sizes, ["4:4:4", "4:2:2", "4:4:0", "4:2:0"])
    check([saved(picture(*size, noise=60), sampling, quality=100) for size, sampling in kinds], seeds=12)
    assert taken and all(taken)


def test_files_of_many_bands(taken):
    image = picture(900, 1100)
    files = [encoded(image, quality=98, subsampling=2, **restarts) for restarts in RESTARTS[:3]]
    assert min(map(len, files)) > 4 * 2**17
    check(files)
    assert all(taken)


def test_streams_that_never_fall_into_step(taken):
    flat, framed = np.full((1500, 1500, 3), 77, np.uint8), np.full((1000, 1000, 3), 255, np.uint8)
    framed[400:600, 300:700] = picture(200, 400)
    stripes = np.tile(picture(16, 16), (40, 40, 1))
    kinds = itertools.product([flat, framed, stripes], [False, True])
    check([encoded(image, quality=90, optimize=own) for image, own in kinds], seeds=1)
    assert all(taken)


def test_every_orientation(taken):
    files = [encoded(picture(150, 211), orientation=turn, quality=90) for turn in range(1, 9)]
    assert (check(files, seeds=8) < 0.6).all() and all(taken)


def test_sixteen_bit_quantisation_and_bytes_after_the_end(taken):
    coarse = encoded(picture(200, 200), qtables=[[300] * 8 + [20] * 56] * 2)
    check([coarse, encoded(picture(200, 200), quality=90) + b"\xff\xd8 a trailer \xff\xd9"])
    assert taken and all(taken)


def test_red_chroma_with_tables_of_its_own(taken):
    file = bytearray(encoded(picture(90, 90), quality=90))
    chroma_dc, scan = file.index(b"\xff\xc4\x00\x1f\x01"), file.index(b"\xff\xda")
    copies = bytearray(file[chroma_dc:scan])
    copies[4], copies[33 + 4], file[scan + 10] = 0x02, 0x12, 0x22
    file[scan:scan] = copies
    tables = header.read_headers(Packed.of([file]))[0, header.AC :]
    assert len(set(tables)) == 3
    check([bytes(file)])
    assert taken and all(taken)


def test_coefficients_that_would_overflow_are_left_to_pillow(taken):
    file = bytearray(encoded(picture(90, 90), quality=100))
    table = file.index(b"\xff\xdb") + 5
    file[table : table + 64] = [90] * 64
    check([bytes(file)], seeds=1)
    assert not taken[0]


def test_real_files(real_data, taken):
    paths = [path for path in real_data.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg")]
    paths = sorted(path for path in paths if path.name != "monkey12.jpg")
    column, expected = EncodedImages(Files(real_data, paths)), [upright(path.read_bytes()) for path in paths]
    assert assert_windows_match(column, expected).mean() < 0.5
    for row, image in enumerate(expected):
        assert np.array_equal(column.item(row), image), paths[row]
    assert len(taken) > 1.8 * len(paths) and all(taken)


def test_a_processor_without_wide_vectors():
    script = """
    from tests.codecs.jpeg.test_windows import check, picture, saved
    kinds = ["grey", "4:4:4", "4:2:2", "4:4:0", "4:2:0"]
    print(check([saved(picture(99, 131), kind, quality=q) for kind in kinds for q in (30, 100)]).mean() < 0.5)
    """
    plain = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    assert run_script(script, env=plain, check=True, timeout=500).stdout.split() == ["True"]
