"""The GPU's JPEG decoder against Pillow. A launch takes the interpreter seconds, so each test makes one."""

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline import transforms as T
from feedline.render.cuda.launch import Launch
from tests.support.formats import write_folder
from tests.support.gpu import assert_same, check, on_both
from tests.support.pictures import encoded, picture, upright

pytestmark = pytest.mark.cuda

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
def decoded_on_gpu(monkeypatch):
    """Gets the size of each file that the GPU's decoder takes."""
    sizes, decode = [], Launch.decode

    def counted(self, opened, windows):
        left, files = decode(self, opened, windows), opened.decoder.files
        sizes.extend(np.delete(files.stops - files.starts, left).tolist())
        return left

    monkeypatch.setattr(Launch, "decode", counted)
    return sizes


def once(dataset, **options):
    """A sampler that is a function is never asked ahead, so no later epoch is decoded in vain."""
    return {"sampler": lambda epoch: range(len(dataset)), "decode": "gpu", "cache": False, **options}


@pytest.mark.kernels
def test_whole_files_equal_pillow_and_their_content_picks_the_decoder(tmp_path, decoded_on_gpu):
    files = [*KINDS.values(), *FOR_THE_CPU.values()]
    dataset = folder(tmp_path, files)
    gpu, _ = on_both(dataset, 1, **once(dataset, dtype="uint8", layout="hwc"))
    for batch, file in zip(gpu, files, strict=True):
        assert np.array_equal(batch.image[0].cpu().numpy(), upright(file))
    assert set(decoded_on_gpu) == set(map(len, KINDS.values()))
    assert "JPEGs decoded and rendered on the GPU" in gpu.explain()


def test_crops_equal_those_of_the_cpu(tmp_path, decoded_on_gpu):
    dataset = folder(tmp_path, [*KINDS.values()] * 3)
    chain = [T.RandomCrop(29, padding=6), T.RandomHorizontalFlip()]
    gpu, cpu = on_both(dataset, 4, **once(dataset, transform=chain))
    assert_same(gpu, cpu)
    assert len(decoded_on_gpu) == len(dataset)


def test_resized_crops_of_real_photographs(real_data, tmp_path):
    paths = sorted((real_data / "imagenet").rglob("*.JPEG"))[::250]
    dataset = folder(tmp_path, [path.read_bytes() for path in paths])
    check(dataset, 4, **once(dataset, transform=T.RandomResizedCrop(48, scale=(0.02, 0.1))))


def test_auto_leaves_decoding_to_the_cpu(tmp_path, decoded_on_gpu):
    gpu, _ = on_both(folder(tmp_path, [KINDS["4:4:4"]]), 1, transform=T.CenterCrop(8))
    list(gpu)
    assert not decoded_on_gpu
    assert "decoded and" not in gpu.explain()


def test_sound_files_are_kept_and_damaged_ones_named(tmp_path):
    sound = KINDS["4:4:4"]
    files = [sound, sound[: len(sound) * 3 // 4], b"<html>", KINDS["turned"], FOR_THE_CPU["png"]]
    dataset = folder(tmp_path, files)
    options = once(dataset, transform=T.RandomCrop(16), cache="auto", on_error="skip")
    gpu = check(dataset, 3, epochs=2, says="MB kept there", **options)
    assert [skipped.row for skipped in gpu.errors] == [1, 2]
    assert "01.jpg" in str(gpu.errors[0].error)
