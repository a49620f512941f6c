"""fl.Images: every kind of source, and files that 8-bit colour cannot hold."""

import io
import pickle

import numpy as np
import pytest
import tifffile
from PIL import Image

import feedline as fl
from feedline.columns.cached import CachedImages
from feedline.columns.encoded import EncodedImages
from feedline.columns.images import ImagePaths, ImageSizes
from feedline.columns.resized import ResizedImages
from feedline.io.blobs import InMemory
from tests.support.formats import write_folder
from tests.support.pictures import encoded, picture, read_windows, upright

RNG = np.random.default_rng(0)


def tiff(array, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, array, **options)
    return file.getvalue()


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def test_every_kind_of_source_gives_the_same_pixels(tmp_path):
    files = {"a.jpg": encoded(picture(20, 30), orientation=6), "b.png": encoded(picture(9, 7)[..., 0], "PNG")}
    root, expected = write_folder(tmp_path, files), [upright(file) for file in files.values()]
    for column in [
        fl.Images(list(files), root),
        fl.Images(np.array(list(files)), str(root)),
        fl.Images(root / name for name in files),
        fl.Images(list(files.values())),
        fl.Images([{"bytes": file, "path": name} for name, file in files.items()]),
        fl.Images([{"bytes": None, "path": str(root / name)} for name in files]),
        fl.Images([Image.open(io.BytesIO(file)) for file in files.values()]),
        fl.Images(expected),
    ]:
        copy = pickle.loads(pickle.dumps(column))
        assert copy.kind == "image"
        assert all(np.array_equal(copy.item(row), expected[row]) for row in range(2))
    assert fl.Images(expected, follows=True).kind == fl.Images(list(files), follows=True).kind == "paired"


@pytest.mark.parametrize(
    ("sources", "message"),
    [("photos", "pass a list"), (["a.jpg", None], "row 1 is None"), ([3], "row 0 is 3")],
)
def test_what_is_no_list_of_pictures(sources, message):
    with pytest.raises(TypeError, match=message):
        fl.Images(sources)


@pytest.mark.parametrize(
    "dtype", ["uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64"]
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("bands", [1, 2, 3, 6, 13])
def test_depth_and_bands_are_kept(dtype, bands, caplog):
    if dtype == "uint8" and bands <= 3:
        bands += 6
    low, high = (-3e3, 3e3) if "float" in dtype else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    array = RNG.uniform(low, high, (20, 17, bands)).astype(dtype)
    first = np.moveaxis(array, 2, 0)
    files = [npy(array), npy(first), tiff(array.squeeze()), tiff(first.squeeze(), photometric="minisblack")]
    if bands > 1:
        files.append(
            tiff(array, photometric="minisblack", planarconfig="contig", compression="zlib", bigtiff=True)
        )
        files.append(tiff(first, photometric="minisblack", planarconfig="separate", byteorder=">"))
    column = fl.Images(files)
    assert (column.shape, column.dtype) == (array.shape, dtype)
    assert (column.take(np.arange(len(files))) == array).all()
    for window, pixels, _ in read_windows(column):
        assert np.array_equal(pixels, array[window].astype("uint8" if dtype == "uint8" else "float32"))
    assert not caplog.records


def test_a_file_unlike_the_others_is_refused_by_name():
    deep = RNG.integers(0, 4096, (5, 6), np.uint16)
    with pytest.raises(fl.DataError, match=r"row 1 .*would be black"):
        fl.Images([encoded(picture(5, 6)), encoded(deep, "PNG")]).item(1)
    with pytest.raises(fl.DataError, match=r"row 2 .*3 band"):
        fl.Images([encoded(deep, "PNG")] * 2 + [encoded(picture(5, 6))]).item(2)
    with pytest.raises(fl.DataError, match=r"row 0 .*dtype='uint16'"):
        fl.Images([encoded(deep, "PNG")], dtype="uint8").item(0)
    with pytest.raises(fl.DataError, match=r"row 0 .*holds object"):
        fl.Images([npy(np.empty((2, 2), object))]).item(0)


def test_stored_keeps_grey_and_alpha():
    rgba = RNG.integers(0, 256, (5, 6, 4), np.uint8)
    for array, form in [(rgba, "PNG"), (rgba, "TIFF"), (rgba[..., 0], "PNG"), (rgba[..., 0], "BMP")]:
        assert np.array_equal(fl.Images([encoded(array, form)], mode="stored").item(0), np.atleast_3d(array))


def test_pillow_mode_is_pillows_plain_conversion(monkeypatch):
    deep, rgba = RNG.integers(0, 999, (5, 6), np.uint16), RNG.integers(0, 256, (5, 6, 4), np.uint8)
    files = [encoded(deep, "PNG"), encoded(rgba, "PNG"), encoded(picture(5, 6), orientation=6)]
    column = EncodedImages(InMemory(files), mode="pillow")
    assert np.array_equal(column.whole(), [Image.open(io.BytesIO(file)).convert("RGB") for file in files])
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 14)
    assert len(column.open_images(np.arange(3)).errors) == 3


def test_paths_sizes_and_orientations_pass_through_caches_and_resizing(tmp_path):
    files = {f"{turn}.jpg": encoded(picture(20, 30), orientation=turn) for turn in (1, 6, 3)}
    column = CachedImages(ResizedImages(fl.Images(list(files), write_folder(tmp_path, files)), 15), 10**6)
    for rows in ([1], [0, 1, 2], [2, 1, 0]):
        assert column.open_images(np.array(rows)).orientations.tolist() == [(1, 6, 3)[row] for row in rows]
        read_windows(column, rows)
    assert ImagePaths(column).whole().tolist() == [str(tmp_path / name) for name in files]
    assert ImageSizes(column).whole().tolist() == [[20, 30], [30, 20], [20, 30]]
