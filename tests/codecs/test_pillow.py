"""Every ordinary image, as a viewer shows it."""

import io
import struct
import zlib

import numpy as np
import pytest
import simplejpeg
from PIL import Image, ImageFile

from feedline.codecs.geometry import view_of
from feedline.columns.encoded import EncodedImages
from feedline.errors import DataError
from tests.support.pictures import InMemory, encoded, picture, read_windows, upright

pytestmark = pytest.mark.kernels

IMAGE = picture(120, 150)


def read(file, **options):
    return EncodedImages(InMemory([file]), mode="rgb", **options).item(0)


def over_white(image):
    rgba = np.asarray(image.convert("RGBA")).astype(float)
    return rgba[..., :3] * rgba[..., 3:] / 255 + 255 - rgba[..., 3:]


@pytest.mark.filterwarnings("ignore:Palette images")
def test_real_files_of_every_format(real_data):
    paths = [path for path in (real_data / "images").rglob("*.*") if "LICENSE" not in path.name]
    assert len(paths) > 200
    for path in paths:
        file = path.read_bytes()
        try:
            image = Image.open(path)
            image.load()
        except OSError:
            with pytest.raises(DataError, match="file 0 cannot be decoded"):
                read(file)
            continue
        if image.mode.startswith("I"):
            expected = np.asarray(image)[..., None] / 257
            assert np.abs(read(file, as_stored=True) - expected).max() < 1, path
            continue
        assert np.array_equal(read(file, as_stored=True), np.asarray(image.convert("RGB"))), path
        if image.has_transparency_data:
            assert np.abs(read(file) - over_white(image)).max() <= 0.51, path
        else:
            assert np.array_equal(read(file), upright(file)), path


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(10))
def test_orientation(form, orientation):
    file = encoded(IMAGE, form, orientation)
    assert np.array_equal(read(file), upright(file))
    assert read(file).shape[:2] == ((150, 120) if 5 <= orientation <= 8 else (120, 150))
    assert np.array_equal(read(file, as_stored=True), Image.open(io.BytesIO(file)).convert("RGB"))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_orientation_in_xmp_little_endian_exif_and_broken_exif():
    little = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 0x112, 3, 1, 8, 0)
    as_long = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 0x112, 4, 1, 6, 0)
    for options in [{"exif": little}, {"exif": as_long}, {"xmp": b'<x tiff:Orientation="6"/>'}]:
        file = encoded(IMAGE, **options)
        assert read(file).shape == (150, 120, 3)
        assert np.array_equal(read(file), upright(file))
    for broken in [little[:17], b"Exif\0\0nonsense", little[:10] + b"\xff" * 12]:
        assert np.array_equal(read(encoded(IMAGE, exif=broken)), upright(encoded(IMAGE)))


@pytest.mark.parametrize(
    ("mode", "form", "options"),
    [
        ("CMYK", "JPEG", {}),
        ("RGB", "JPEG", {"progressive": True}),
        ("RGB", "JPEG", {"keep_rgb": True, "quality": 95}),
        ("P", "GIF", {}),
        ("P", "PNG", {}),
        ("1", "BMP", {}),
        ("CMYK", "TIFF", {"compression": "tiff_lzw"}),
        ("L", "PPM", {}),
    ],
)
def test_modes_and_formats(mode, form, options):
    file = encoded(Image.fromarray(IMAGE).convert(mode), form, **options)
    [(window, pixels, _)] = read_windows(EncodedImages(InMemory([file])))
    assert np.array_equal(pixels, upright(file)[window])


def test_ycck():
    inks = np.dstack([IMAGE, np.full(IMAGE.shape[:2], 200, np.uint8)])
    file = simplejpeg.encode_jpeg(inks, colorspace="CMYK")
    assert Image.open(io.BytesIO(file)).info["adobe_transform"] == 2
    assert np.array_equal(read(file), upright(file))


def test_alpha_lies_over_white_unless_as_stored():
    file = encoded(np.array([[[10, 20, 30, 0], [10, 20, 30, 255], [0, 0, 0, 51]]], np.uint8), "PNG")
    assert read(file).tolist() == [[[255, 255, 255], [10, 20, 30], [204, 204, 204]]]
    assert read(file, as_stored=True).tolist() == [[[10, 20, 30], [10, 20, 30], [0, 0, 0]]]


def test_deep_grey_scales_rather_than_clips():
    deep = np.array([[0, 257, 100 * 257, 65535]], np.uint16)
    for form in ["PNG", "TIFF", "PPM"]:
        assert read(encoded(deep, form))[0, :, 2].tolist() == [0, 1, 100, 255]
    assert read(encoded(deep, "PNG", transparency=257))[0, :, 0].tolist() == [0, 255, 100, 255]
    assert read(encoded(np.array([[0, 0.2, 1]], np.float32), "TIFF"))[0, :, 0].tolist() == [0, 51, 255]
    with pytest.raises(DataError, match="mode='stored'"):
        read(encoded(np.array([[-3, 900]], np.float32), "TIFF"))


@pytest.mark.parametrize(
    ("form", "options"),
    [("JPEG", {}), ("JPEG", {"progressive": True}), ("PNG", {}), ("BMP", {}), ("GIF", {})],
)
def test_truncated_files_only_on_request(form, options, monkeypatch):
    file = encoded(picture(300, 300), form, **options)
    half = file[: len(file) // 2]
    accepted = read(half, truncated=True)
    for pillow_accepts in (False, True):
        monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", pillow_accepts)
        with pytest.raises(DataError, match=r"file 0 .*truncated=True"):
            read(half)
        assert np.array_equal(read(file), upright(file))
    assert np.array_equal(accepted, upright(half))


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (b"", "empty"),
        (b"<!DOCTYPE html><p>Not found", "no image format.*DOCTYPE"),
        (b"\xff\xd8\xff\xe0", "JPEG header"),
        (encoded(IMAGE, "EPS"), "no image format"),
    ],
    ids=["empty", "html", "stub", "postscript"],
)
def test_what_is_no_image(file, cause):
    with pytest.raises(DataError, match=f"file 0 .*{cause}"):
        read(file, truncated=True)


def test_a_giant_header_is_refused_before_decoding():
    jpeg, png = bytearray(encoded(IMAGE)), bytearray(encoded(IMAGE, "PNG"))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 60_000, 60_000)
    struct.pack_into(">II", png, 16, 2**31 - 1, 2**31 - 1)
    struct.pack_into(">I", png, 29, zlib.crc32(png[12:29]))
    opened = EncodedImages(InMemory([jpeg, png]), truncated=True).open_images(np.arange(2))
    assert opened.sizes.tolist() == [[1, 1], [1, 1]]
    assert all("limit is 268,435,456" in str(opened.errors[place]) for place in range(2))


def test_bad_files_leave_their_neighbours_alone():
    good = encoded(IMAGE, quality=90)
    files = [b"", good, good[:5000], encoded(IMAGE, "PNG"), DataError("file 4 is gone"), good]
    column = EncodedImages(InMemory(files))
    assert column.shape == (120, 150, 3)
    for row, (window, pixels, _) in enumerate(read_windows(column)):
        assert (
            np.array_equal(pixels, upright(files[row])[window]) if row % 2 else f"file {row}" in str(pixels)
        )


def test_chunks_are_bounded_and_stay_as_they_were(monkeypatch):
    monkeypatch.setattr("feedline.native.contention.is_contended", lambda: False)
    files = [encoded(np.full((1000, 1000, 3), 20 * shade, np.uint8)) for shade in range(8)]
    opened = EncodedImages(InMemory(files)).open_images(np.arange(8))
    chunks = list(opened.pixels(np.tile([0, 0, 1000, 1000], (8, 1))))
    assert list(map(len, chunks)) == [5, 3]  # A chunk ends with the image that fills its 12 MiB.
    shades = [view_of(chunk, place).max() for chunk in chunks for place in range(len(chunk))]
    assert shades == list(range(0, 160, 20))
