"""A Loader's batches, whichever way the pixels come: against the same pictures as Pillow decodes them."""

import io

import numpy as np
import pytest
import simplejpeg
from PIL import Image, ImageFile

import feedline as fl
from feedline import transforms as T
from tests.support.formats import write_folder
from tests.support.loaders import bytes_of
from tests.support.pictures import encoded, picture, upright

pytestmark = pytest.mark.kernels

CHAINS = {
    "training": [T.RandomResizedCrop(48), T.RandomHorizontalFlip(), T.ColorJitter(0.4, 0.4, 0.4)],
    "evaluation": [T.Resize((64, 64)), T.CenterCrop(48)],
}
# The pixel cache is cold in the first epoch, and warm in the third.
EPOCHS = 3


def odd_jpegs():
    rng = np.random.default_rng(0)
    for seed in range(36):
        image = picture(*rng.integers(60, 260, 2), seed)
        restarts = [{}, {"restart_marker_blocks": 1 + seed // 3}, {"restart_marker_rows": 1}][seed // 4 % 3]
        options = {"quality": int(rng.integers(30, 101)), "optimize": seed % 5 < 2, **restarts}
        options |= {"subsampling": seed % 4} if seed % 4 < 3 else {}
        yield encoded(image if seed % 4 < 3 else image[..., 0], orientation=1 + seed % 13 % 8, **options)
    for size in [(1, 1), (7, 900), (900, 3), (64, 64)]:
        yield encoded(picture(*size), quality=100)
    yield encoded(picture(99, 133), progressive=True)
    yield encoded(Image.fromarray(picture(99, 133)).convert("CMYK"))
    yield from (simplejpeg.encode_jpeg(picture(151, 133), colorsubsampling=kind) for kind in ("440", "411"))


def folder_of(root, files):
    return write_folder(root, {f"{row:03}/{row}.jpg": file for row, file in enumerate(files)})


def epochs(dataset, chain, count, **options):
    with fl.Loader(dataset, 16, shuffle=True, seed=0, transform=chain, on_error="skip", **options) as loader:
        return [bytes_of(loader) for _ in range(count)], sorted(row for row, _ in loader.errors)


@pytest.fixture
def check_paths(tmp_path):
    """Compares `files` with `pictures`, which have None for a file that must be skipped."""

    def check(files, pictures, chain, **reading):
        bitmaps = [b"" if image is None else encoded(image, "BMP") for image in pictures]
        expected = epochs(fl.read.image_folder(folder_of(tmp_path / "bitmaps", bitmaps)), chain, EPOCHS)
        assert expected[1] == [row for row, image in enumerate(pictures) if image is None]
        root = folder_of(tmp_path / "files", files)
        for cache in (False, 3000 * len(files), "auto"):
            assert epochs(fl.read.image_folder(root, **reading), chain, EPOCHS, cache=cache) == expected

    return check


@pytest.mark.parametrize("chain", CHAINS)
def test_generated_jpegs_of_odd_sizes_and_qualities(check_paths, chain):
    files = list(odd_jpegs())
    check_paths(files, list(map(upright, files)), CHAINS[chain])


@pytest.mark.parametrize("chain", CHAINS)
def test_every_real_jpeg(check_paths, real_data, chain):
    paths = sorted(path for path in real_data.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    files = [path.read_bytes() for path in paths]
    # Pillow does not read 12-bit JPEGs.
    pictures = [None if path.name == "monkey12.jpg" else upright(path.read_bytes()) for path in paths]
    check_paths(files, pictures, CHAINS[chain])


@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.parametrize("truncated", [False, True])
def test_damaged_files_are_skipped_or_accepted_alike(check_paths, monkeypatch, chain, truncated):
    image = picture(180, 200)
    whole = [encoded(image, quality=90, orientation=turn) for turn in (1, 6)]
    whole += [encoded(image[..., 0], quality=95), encoded(image, progressive=True), encoded(image, "PNG")]
    whole += [encoded(image, quality=90, restart_marker_rows=1)]
    cut = [file[: len(file) * tenths // 10] for file in whole for tenths in (5, 9)]
    hopeless = [b"", b"<html>Not found</html>", whole[0][:100]]
    with monkeypatch.context() as patches:
        patches.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
        pictures = [upright(file) if truncated else None for file in cut]
    pictures = [*map(upright, whole), *pictures, *[None] * len(hopeless), *map(upright, whole)]
    check_paths([*whole, *cut, *hopeless, *whole], pictures, CHAINS[chain], truncated=truncated)


@pytest.mark.parametrize("chain", CHAINS)
def test_as_stored_is_pillows_plain_conversion(check_paths, chain):
    files = [encoded(picture(150, 211, turn), quality=90, orientation=turn) for turn in range(1, 9)]
    translucent = np.dstack([picture(70, 90), picture(70, 90, 1)[..., 0]])
    files += [encoded(translucent, form, orientation=6) for form in ("PNG", "WEBP")]
    pictures = [np.asarray(Image.open(io.BytesIO(file)).convert("RGB")) for file in files]
    check_paths(files, pictures, CHAINS[chain], as_stored=True)


@pytest.mark.parametrize("cache", [False, "auto"])
def test_resized_heeds_the_same_options(tmp_path, cache):
    file = encoded(picture(200, 300), quality=90, orientation=6)
    root, crop = folder_of(tmp_path, [file, file[:9000], b""]), [T.CenterCrop((40, 60))]
    assert epochs(fl.read.image_folder(root).resized(60), crop, 3, cache=cache)[1] == [1, 2]
    lenient = fl.read.image_folder(root, truncated=True, as_stored=True).resized(60)
    batches, skipped = epochs(lenient, crop, 3, cache=cache, dtype="uint8", layout="hwc")
    assert skipped == [2]
    assert all(dict(epoch) == {row: lenient[row].image.tobytes() for row in (0, 1)} for epoch in batches)
