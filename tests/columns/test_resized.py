import io
import pickle

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline.columns.encoded import EncodedImages
from tests.support.pictures import InMemory, encoded, picture, upright


def pillow(image, height, width):
    return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BICUBIC))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_files_shrink_upright_and_in_proportion(orientation):
    smooth = np.asarray(Image.open(io.BytesIO(encoded(picture(30, 45), "PNG"))).resize((901, 603)))
    files = [encoded(smooth, form, orientation) for form in ("PNG", "JPEG")]
    small = fl.from_arrays(image=EncodedImages(InMemory(files))).resized(100)
    size = (67, 100) if orientation < 5 else (100, 67)
    for row, file in enumerate(files):
        assert small[row].image.shape == (*size, 3)
        assert np.abs(small[row].image.astype(int) - pillow(upright(file), *size)).mean() < 3


def test_small_images_keep_their_pixels_whatever_their_company():
    files = [
        encoded(picture(40, 50)),
        encoded(picture(400, 500)),
        encoded(picture(50, 40)[..., 0], orientation=6),
    ]
    small = fl.from_arrays(image=EncodedImages(InMemory(files))).resized(50)
    together = small.column("image")
    for row in (0, 2):
        assert np.array_equal(small[row].image, upright(files[row]))
        assert np.array_equal(together[row], upright(files[row]))


def test_arrays_views_and_pickles():
    stack = np.stack([picture(64, 32, seed) for seed in range(4)])
    small = fl.from_arrays(image=stack, label=np.arange(4)).subset([3, 1]).resized(16)
    row = pickle.loads(pickle.dumps(small))[0]
    assert row.label == 3
    assert np.array_equal(row.image, pillow(stack[3], 16, 8))
    floats = fl.from_arrays(image=np.full((2, 1000, 3), 1234.5)).resized(10)[1].image
    assert floats.shape == (10, 1, 1)
    assert np.allclose(floats, 1234.5)


def test_errors():
    dataset = fl.from_arrays(image=EncodedImages(InMemory([encoded(picture(300, 300))[:4000]])))
    with pytest.raises(fl.DataError, match=r"file 0 .*truncated"):
        dataset.resized(20)[0]
    with pytest.raises(ValueError, match="max_side"):
        dataset.resized(0)
