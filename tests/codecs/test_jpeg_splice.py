"""Windows decoded through the seek index, against Pillow's decoding of the whole file."""

import itertools

import numpy as np
import pytest
import simplejpeg

import feedline as fl
from feedline.codecs import jpeg_header
from feedline.codecs.jpeg_scan import BUILT, KNOWN, record_sizes
from feedline.codecs.jpeg_splice import regions, splice
from feedline.codecs.pixels import HEIGHT
from feedline.columns.encoded import EncodedImages
from feedline.io.files import Files
from feedline.io.packed import Packed
from tests.support.pictures import InMemory, assert_windows_match, encoded, picture, random_windows, upright

pytestmark = pytest.mark.kernels

RESTARTS = [{}, {"restart_marker_rows": 1}, *({"restart_marker_blocks": count} for count in (1, 3, 8, 37))]


def variety(sampling):
    rng = np.random.default_rng(5)
    for restarts, optimize, quality in itertools.product(RESTARTS, [False, True], [35, 90, 100]):
        image = picture(*rng.integers(250, 330, 2), seed=quality, noise=25 if quality < 90 else 6)
        options = {} if sampling == "grey" else {"subsampling": sampling}
        image = image[..., 0] if sampling == "grey" else image
        yield encoded(image, quality=quality, optimize=optimize, **restarts, **options)


@pytest.mark.parametrize("sampling", ["grey", "4:4:4", "4:2:2", "4:2:0"])
def test_every_kind_of_baseline_file_is_spliced_into_a_strictly_valid_one(sampling):
    contents = list(variety(sampling))
    expected, files = [upright(file) for file in contents], Packed.of(contents)
    headers = jpeg_header.read_headers(files)
    assert (headers[:, jpeg_header.KIND] == jpeg_header.SEEKABLE).all()
    records = Packed.of([bytes(size) for size in record_sizes(headers).tolist()])
    for seed in range(12):
        windows = random_windows(headers[:, [jpeg_header.HEIGHT, jpeg_header.WIDTH]], seed)
        parts = regions(headers, windows)
        cuts, found = splice(files.data, headers, parts, records)
        assert (found == (KNOWN if seed else BUILT)).all()
        for place, (top, left, height, width) in enumerate(windows):
            part = simplejpeg.decode_jpeg(cuts[place], strict=True)
            assert part.shape[:2] == tuple(parts[place, 2:])
            window = part[top - parts[place, 0] :, left - parts[place, 1] :][:height, :width]
            assert np.array_equal(window, expected[place][top : top + height, left : left + width])


def test_narrow_pictures_and_slivers_at_the_edges():
    sizes = [
        (3000, 1),
        (2500, 4),
        (2000, 5),
        (900, 17),
        (900, 18),
        (900, 20),
        (1, 4000),
        (2, 3000),
        (17, 900),
    ]
    files = [
        encoded(picture(*size, noise=60), quality=100, subsampling=sampling)
        for size in sizes
        for sampling in range(3)
    ]
    files.append(simplejpeg.encode_jpeg(picture(201, 203), 95, colorsubsampling="440"))
    column, expected = EncodedImages(InMemory(files)), [upright(file) for file in files]
    shares = [assert_windows_match(column, expected, seed=seed) for seed in range(25)]
    assert np.mean(shares) < 0.5


def test_every_orientation_is_spliced():
    files = [encoded(picture(150, 211), orientation=turn, quality=90) for turn in range(1, 9)]
    column, expected = EncodedImages(InMemory(files)), [upright(file) for file in files]
    shares = [assert_windows_match(column, expected, seed=seed) for seed in range(8)]
    assert (np.mean(shares, axis=0) < 0.6).all()


def test_sixteen_bit_quantisation_and_bytes_after_the_end():
    coarse = encoded(picture(400, 400), qtables=[[300] * 8 + [20] * 56] * 2)
    files = [coarse, encoded(picture(200, 200), quality=90) + b"\xff\xd8 a trailer \xff\xd9"]
    column = fl.from_arrays(image=EncodedImages(InMemory(files))).prepare().source("image").column
    assert (assert_windows_match(column, [upright(file) for file in files], seed=1) < 0.9).all()


def test_a_window_over_most_of_a_file_is_worth_a_scan_only_at_the_second_reading():
    column = EncodedImages(InMemory([encoded(picture(200, 200), quality=90, subsampling=0)] * 3))
    windows = np.array([[0, 0, 100, 200], [0, 0, 160, 200], [0, 0, 192, 200]])
    for heights in ([100, 200, 200], [100, 160, 200]):
        [decoded] = column.open_images(np.arange(3)).pixels(windows)
        assert decoded.table[:, HEIGHT].tolist() == heights


def test_real_files(real_data):
    paths = [path for path in real_data.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg")]
    paths = sorted(path for path in paths if path.name != "monkey12.jpg")
    column, expected = EncodedImages(Files(real_data, paths)), [upright(path.read_bytes()) for path in paths]
    for seed in range(3):
        assert assert_windows_match(column, expected, seed=seed).mean() < 0.5
    for row, image in enumerate(expected):
        assert np.array_equal(column.item(row), image), paths[row]
