"""The PNG kernels, against Pillow and against the samples that the files were made from."""

import io

import numpy as np
import pytest
from PIL import Image

from feedline.codecs.formats import ImageFile
from feedline.codecs.modes import Decoding
from feedline.codecs.png import Pngs
from feedline.columns.encoded import EncodedImages
from feedline.io.blobs import InMemory
from feedline.io.packed import Packed
from tests.support.pictures import assert_windows_match
from tests.support.png import KINDS, check_damaged_files, random_png, through_pillow

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("ignore:Palette images")]


def generated(colour, bits, interlaced=False):
    rng = np.random.default_rng(100 * colour + bits)
    return zip(*(random_png(rng, colour, bits, interlaced) for _ in range(12)), strict=True)


@pytest.fixture
def kernels_alone(monkeypatch):
    monkeypatch.delattr(ImageFile, "decode")


@pytest.mark.parametrize(("colour", "bits"), [kind for kind in KINDS if kind[1] < 16])
@pytest.mark.parametrize("as_stored", [False, True])
def test_rgb_is_pillows(colour, bits, as_stored, kernels_alone):
    files, _ = generated(colour, bits)
    expected = [through_pillow(file, as_stored) for file in files]
    assert_windows_match(EncodedImages(InMemory(files), as_stored=as_stored), expected)


@pytest.mark.parametrize(("colour", "bits"), [kind for kind in KINDS if kind[0] in (0, 3) or kind[1] == 16])
@pytest.mark.parametrize("interlaced", [False, True])
def test_ids_and_deep_levels_are_the_files_own(colour, bits, interlaced):
    files, samples = generated(colour, bits, interlaced)
    column = EncodedImages(InMemory(files), mode="ids" if colour in (0, 3) else "auto")
    assert Pngs(Packed.of(files), column.decoding).taken.all() != interlaced
    assert_windows_match(column, samples)
    assert np.array_equal(np.atleast_3d(column.item(0)), samples[0])


def test_real_files(real_data):
    files = [path.read_bytes() for path in real_data.rglob("*.png")]
    assert Pngs(Packed.of(files), Decoding("pillow")).taken.sum() > len(files) / 2
    expected = [np.asarray(Image.open(io.BytesIO(file)).convert("RGB")) for file in files]
    column = EncodedImages(InMemory(files), mode="pillow")
    assert all(np.array_equal(column.item(row), expected[row]) for row in range(len(files)))
    assert_windows_match(column, expected)


@pytest.mark.parametrize("seed", range(6))
def test_damaged_files_give_pillows_pixels_or_an_error(seed):
    assert 0 < check_damaged_files(seed) < 90
