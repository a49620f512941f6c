"""The GPU's JPEG decoder against Pillow."""

import numpy as np
import pytest
from PIL import Image
from support.gpu import check, on_both
from support.pictures import encoded, picture, upright, write_folder

import feedline as fl
from feedline import transforms as T
from feedline.images import decoding

pytestmark = [pytest.mark.cuda, pytest.mark.kernels]

# Files with less than 4 KB of coded data are left to the CPU.
PICTURE = picture(83, 101)
KINDS = {
    "4:4:4": encoded(PICTURE, quality=90, subsampling=0),
    "4:2:2": encoded(PICTURE, quality=92, subsampling=1),
    "4:2:0": encoded(PICTURE, quality=95, subsampling=2),
    "grey": encoded(PICTURE[..., 0], quality=95),
    "own tables": encoded(PICTURE, quality=100, optimize=True),
    "restarts": encoded(PICTURE, quality=92, subsampling=0, restart_marker_blocks=3),
    "turned": encoded(PICTURE, quality=95, orientation=6),
    "mirrored": encoded(PICTURE, quality=95, orientation=4),
}
FOR_THE_CPU = {
    "progressive": encoded(PICTURE, quality=95, progressive=True),
    "cmyk": encoded(Image.fromarray(PICTURE).convert("CMYK"), quality=95),
    "png": encoded(PICTURE, "PNG"),
    "tiny": encoded(PICTURE[:20, :20]),
}


def folder(root, files):
    return fl.read.image_folder(write_folder(root, {f"a/{i:02}.jpg": file for i, file in enumerate(files)}))


@pytest.fixture
def decoded_on_cpu(monkeypatch):
    """Gets the size of each file that reaches the CPU's decoder."""
    sizes, pixels = [], decoding.Decoder.pixels

    def counted(self, *arguments, **options):
        sizes.extend((self.files.stops - self.files.starts).tolist())
        return pixels(self, *arguments, **options)

    monkeypatch.setattr(decoding.Decoder, "pixels", counted)
    return sizes


def test_whole_files_equal_pillow_and_only_their_content_picks_the_decoder(tmp_path, decoded_on_cpu):
    files = [*KINDS.values(), *FOR_THE_CPU.values()]
    gpu, _ = on_both(folder(tmp_path, files), 1, decode="gpu", dtype="uint8", layout="hwc", cache=False)
    for _ in ("without the seek index", "with it"):
        for batch, file in zip(gpu, files, strict=True):
            assert np.array_equal(batch.image[0].cpu().numpy(), upright(file))
    assert set(decoded_on_cpu) == set(map(len, FOR_THE_CPU.values()))
    assert "JPEGs decoded and rendered on the GPU" in gpu.explain()


@pytest.mark.parametrize("cache", [False, "auto"])
def test_crops_equal_those_of_the_cpu(tmp_path, cache):
    dataset = folder(tmp_path, [*KINDS.values(), FOR_THE_CPU["png"]])
    chain = [T.RandomCrop(29, padding=6), T.RandomHorizontalFlip()]
    check(dataset, 4, epochs=2, transform=chain, decode="gpu", cache=cache, shuffle=True)


def test_resized_crops_of_real_photographs(real_data, tmp_path):
    paths = sorted((real_data / "imagenet").rglob("*.JPEG"))[::250]
    chain = [T.RandomResizedCrop(48, scale=(0.02, 0.1))]
    check(
        folder(tmp_path, [path.read_bytes() for path in paths]), 4, transform=chain, decode="gpu", cache=False
    )


def test_auto_leaves_decoding_to_the_cpu(tmp_path, decoded_on_cpu):
    gpu, _ = on_both(folder(tmp_path, [KINDS["4:4:4"]]), 1, transform=T.CenterCrop(8))
    list(gpu)
    assert decoded_on_cpu
    assert "decoded and" not in gpu.explain()


def test_damaged_files_are_named_or_skipped(tmp_path):
    sound = KINDS["4:4:4"]
    dataset = folder(tmp_path, [sound, sound[: len(sound) * 3 // 4], b"<html>", sound])
    options = {"transform": T.RandomCrop(16), "decode": "gpu"}
    gpu = check(dataset, 3, epochs=2, on_error="skip", **options)
    assert [skipped.row for skipped in gpu.errors] == [1, 2]
    with pytest.raises(fl.DataError, match=r"01\.jpg"):
        list(on_both(dataset, 3, **options)[0])
