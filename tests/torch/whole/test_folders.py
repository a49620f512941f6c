"""ImageFolder: torchvision's reading of odd files, its errors, and changes to the files."""

import io
import os

import numpy as np
import pytest
import torch
from PIL import Image, ImageFile, UnidentifiedImageError
from torch.utils import data
from torchvision import datasets, transforms

from feedline.torch import DataLoader
from feedline.torch.whole import engines
from tests.support.dropin import compare, compare_passes, photographs, plain_chain
from tests.support.formats import write_folder
from tests.support.pictures import encoded, picture


def evaluation():
    return transforms.Compose([transforms.Resize(40), transforms.CenterCrop(32), plain_chain()])


@pytest.fixture
def dataset(tmp_path):
    return datasets.ImageFolder(photographs(tmp_path), evaluation())


def test_photographs(dataset):
    compare_passes(dataset, 5, shuffle=True)
    compare_passes(dataset, 5, shuffle=True, num_workers=1, whole=True)
    compare_passes(data.Subset(dataset, [7, 2, 2]), 2)


def test_relative_roots_and_imagenet(tmp_path, monkeypatch):
    photographs(tmp_path / "sets" / "val")
    torch.save(({f"class{i}": (f"name {i}",) for i in range(3)}, []), tmp_path / "sets" / "meta.bin")
    monkeypatch.chdir(tmp_path)
    compare_passes(datasets.ImageNet("./sets", "val", transform=evaluation()))


def test_odd_files_are_read_as_torchvision_reads_them(tmp_path):
    pixels = picture(40, 56)
    image, deep = Image.fromarray(pixels), pixels[..., 0].astype(np.uint16) * 3
    files = {
        "turned.jpg": encoded(pixels, orientation=6),
        "turned.png": encoded(pixels, "PNG", orientation=8),
        "turned.tiff": encoded(pixels, "TIFF", orientation=6),
        "turned.webp": encoded(pixels, "WEBP", orientation=5),
        "grey.jpg": encoded(image.convert("L")),
        "cmyk.jpg": encoded(image.convert("CMYK")),
        "progressive.jpg": encoded(pixels, progressive=True),
        "alpha.png": encoded(np.dstack([pixels, pixels[..., 0]]), "PNG"),
        "palette.png": encoded(image.convert("P"), "PNG", transparency=3),
        "bits.bmp": encoded(image.convert("1"), "BMP"),
        "deep.png": encoded(deep, "PNG"),
        "floats.tiff": encoded(deep.astype(np.float32), "TIFF"),
        "misnamed.jpg": encoded(pixels, "PNG"),
    }
    write_folder(tmp_path / "all", files)
    compare_passes(datasets.ImageFolder(tmp_path, transforms.PILToTensor()), 1)
    compare_passes(datasets.ImageFolder(tmp_path, evaluation()), 4)
    compare_passes(datasets.ImageFolder(tmp_path, evaluation()), 4, passes=1, num_workers=1, whole=True)


def test_real_files(real_data):
    def readable(path):
        try:
            return bool(datasets.folder.pil_loader(path))
        except (OSError, SyntaxError, ValueError):
            return False

    dataset = datasets.ImageFolder(real_data / "images", evaluation(), is_valid_file=readable)
    assert len(dataset) > 20
    compare_passes(dataset, passes=1)


@pytest.mark.parametrize("form", ["JPEG", "PNG"])
def test_truncated_files_follow_pillows_switch(tmp_path, monkeypatch, form):
    whole = encoded(picture(200, 160), form)
    write_folder(tmp_path / "all", {"half.jpg": whole[: len(whole) // 2]})
    for chain in (evaluation(), transforms.Compose([transforms.CenterCrop((150, 20)), plain_chain()])):
        dataset = datasets.ImageFolder(tmp_path, chain)
        monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", False)
        with pytest.raises(OSError, match="truncated"):
            list(DataLoader(dataset))
        monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
        compare_passes(dataset)


@pytest.mark.parametrize("row, workers", [(0, 0), (5, 0), (5, 1)])
def test_the_loop_can_go_on_after_a_bad_file(dataset, row, workers):
    write_folder(dataset.root, {dataset.samples[row][0]: b"<html>"})

    def script(kind):
        iterator = iter(kind(dataset, 2, num_workers=workers))
        batches = [next(iterator) for _ in range(row // 2)]
        with pytest.raises(UnidentifiedImageError):
            next(iterator)
        return [*batches, *iterator]

    assert len(compare(script)) == 5


def test_unequal_sizes_fail_as_under_pytorch(dataset):
    dataset.transform = transforms.ToTensor()
    compare_passes(dataset, 1)
    with pytest.raises(RuntimeError, match="equal size"):
        list(DataLoader(dataset, 4))


def _overwrite(dataset):
    write_folder(dataset.root, {dataset.samples[3][0]: encoded(picture(50, 50, 99))})


def _swap_in_an_old_file(dataset):
    os.utime(dataset.samples[-1][0], (0, 0))
    os.replace(dataset.samples.pop()[0], dataset.samples[0][0])  # noqa: PTH105
    dataset.samples.append(dataset.samples[0])


CHANGES = [
    _overwrite,
    _swap_in_an_old_file,
    lambda dataset: dataset.samples.reverse(),
    lambda dataset: dataset.samples.__setitem__(2, (dataset.samples[2][0], 77)),
    lambda dataset: setattr(dataset, "samples", dataset.samples[4:]),
    lambda dataset: setattr(dataset, "samples", [[path, 0.5] for path, _ in dataset.samples]),
    lambda dataset: setattr(dataset, "targets", [9] * 12),  # torchvision does not read these.
    lambda dataset: setattr(dataset.transform.transforms[0], "size", 50),
]


@pytest.mark.parametrize("change", CHANGES)
def test_changes_between_passes_are_seen(tmp_path, monkeypatch, change):
    # With the usual allowance for coarse clocks, files this new would be read again in any case.
    monkeypatch.setattr(engines, "_CLOCK_SLACK_NS", 0)

    def script(kind):
        dataset = datasets.ImageFolder(photographs(tmp_path / kind.__module__), evaluation())
        loader = kind(dataset, 5, shuffle=True, num_workers=1)
        before = list(loader)
        change(dataset)
        return [before, list(loader)]

    compare(script)


def test_a_repointed_link_is_seen_by_persistent_workers_too(tmp_path, monkeypatch):
    monkeypatch.setattr(engines, "_CLOCK_SLACK_NS", 0)
    for version, level in (("first", 10), ("second", 200)):
        write_folder(
            tmp_path / version, {"all/only.png": encoded(np.full((8, 8, 3), level, np.uint8), "PNG")}
        )
    (link := tmp_path / "current").symlink_to("first")
    loader = DataLoader(
        datasets.ImageFolder(link, transforms.PILToTensor()), num_workers=1, persistent_workers=True
    )
    assert [images.max() for _ in range(2) for images, _ in loader] == [10, 10]
    link.unlink(), link.symlink_to("second")
    assert [images.max() for images, _ in loader] == [200]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_patched_open_and_pillows_limit_are_obeyed(dataset, monkeypatch, workers):
    loader, stock = DataLoader(dataset, 4, num_workers=workers), Image.open
    list(loader)
    with monkeypatch.context() as patches:
        patches.setattr(Image, "open", lambda file: stock(file).rotate(180))
        compare_passes(dataset, passes=1, num_workers=workers)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(Image.DecompressionBombError):
        list(loader)


def test_loaders_of_ones_own_are_recorded(dataset, monkeypatch):
    def inverted(path):
        with open(path, "rb") as file:  # noqa: PTH123
            return Image.open(io.BytesIO(file.read())).point(lambda level: 255 - level)

    dataset.loader = datasets.folder.pil_loader
    compare_passes(dataset)
    dataset.loader = inverted
    compare_passes(dataset, passes=1, num_workers=1, whole=False)
    dataset.loader = datasets.folder.default_loader
    monkeypatch.setattr(datasets.folder, "pil_loader", inverted)
    compare_passes(dataset, passes=1, num_workers=1, whole=False)
