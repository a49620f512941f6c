"""What a data set and everything outside it see while pixels are deferred."""

import io
import threading
from dataclasses import dataclass

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image, ImageFile, ImageOps, JpegImagePlugin
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import functional, v2

import feedline as fl
from feedline.torch import DataLoader
from feedline.torch.recording import field
from tests.support.dropin import MEAN, STD, Calling, compare, compare_passes, jpeg
from tests.support.pictures import encoded, picture

FILES = [jpeg(seed) for seed in range(6)]
CHAIN = v1.Compose(
    [v1.RandomResizedCrop(80), v1.RandomHorizontalFlip(), v1.ToTensor(), v1.Normalize(MEAN, STD)]
)


def opened(row):
    return Image.open(io.BytesIO(FILES[row]))


@pytest.fixture
def decoded(monkeypatch):
    """The files given to our decoder."""
    files, stock = [], field.InMemory
    monkeypatch.setattr(field, "InMemory", lambda given: files.extend(given) or stock(given))
    return files


@pytest.mark.parametrize("batch_size", [1, 18])
def test_a_file_that_the_engine_refuses_is_left_to_pillow(monkeypatch, batch_size):
    stock = field.InMemory
    monkeypatch.setattr(field, "InMemory", lambda given: stock([None if f == FILES[1] else f for f in given]))
    compare_passes(Calling(lambda row: CHAIN(opened(row % 3)), 18), batch_size, passes=1)


def test_a_loader_on_the_engines_own_threads():
    """Its jobs must not wait for the thread that they are started from."""
    plain = v1.Compose([v1.Resize((300, 300)), v1.ToTensor()])

    def script(kind):
        inner = Calling(
            lambda row: {"x": next(iter(kind(Calling(lambda i: plain(opened(i)), 3), 3))).numpy()}
        )
        with torch.random.fork_rng():
            return [batch.x for batch in fl.Loader(fl.from_source(inner), 1)]

    compare(script)


@pytest.mark.parametrize("side, batches_recorded", [(16, 4), (200, 12)])
def test_recording_stops_where_small_images_are_forced_one_by_one(side, batches_recorded):
    pixels = np.zeros((side, side, 3), np.uint8)

    def was_deferred(row):
        image = Image.fromarray(pixels).rotate(30)
        return type(image) is not Image.Image, v1.functional.to_tensor(np.array(image))

    flags = [flags.all().item() for flags, _ in DataLoader(Calling(was_deferred, 24), 2)]
    assert flags == [True] * batches_recorded + [False] * (12 - batches_recorded)


def test_views_of_one_image_decode_it_once(decoded):
    compare_passes(
        Calling(lambda row: [CHAIN(image) for image in [opened(row).convert("RGB")] * 3]), passes=1
    )
    assert sorted(decoded) == sorted(FILES)


def test_views_that_are_forced_in_turn_decode_it_once_too(decoded):
    chain = v1.Compose([v1.RandomResizedCrop(80), np.array])
    compare_passes(Calling(lambda row: [chain(image) for image in [opened(row)] * 3]), passes=1)
    assert decoded == [FILES[0], *FILES]  # The first image shows that files are used again.


def test_a_data_set_can_stack_its_own_crops(decoded):
    erasing = v1.Compose([v1.ToTensor(), v1.RandomErasing(1)])
    compare_passes(Calling(lambda row: torch.stack([*map(erasing, v1.TenCrop(60)(opened(row)))])), passes=1)
    assert sorted(decoded) == sorted(FILES)


def test_parts_that_a_generator_holds_on_to_are_not_rendered_again():
    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            parts = [CHAIN(opened(row)) for row in range(6)]
            yield torch.stack(parts), parts[0]
            yield parts[1]

    compare_passes(Stream(), None, passes=1, num_workers=1)
    loader = DataLoader(Stream(), None)
    assert type(next(iter(loader))[1]) is torch.Tensor and "to the batch: 1 " in loader.explain()


def test_kept_images_are_decoded_once_and_become_plain(decoded):
    kept = {}
    loader = DataLoader(Calling(lambda row: CHAIN(kept.setdefault(row, opened(row).resize((90, 90))))), 6)
    assert len([*loader, *loader]) == 2 and decoded == FILES
    assert all(type(image) is Image.Image for image in kept.values())


def test_explain_names_what_is_deferred_and_each_line_that_forces_pixels():
    def sample(row):
        image = opened(row).crop((0, 0, 99, 99))
        image.getpixel((0, 0))
        return CHAIN(v1.GaussianBlur(3)(image.resize((95, 95))))

    loader, state = DataLoader(Calling(sample), 3), torch.get_rng_state()
    before = loader.explain()
    assert torch.equal(state, torch.get_rng_state())
    list(loader)
    for text in (before, loader.explain()):
        first, second = (line for line in text.splitlines() if "forced early, 6 time(s)" in line)
        assert f"{__file__}:{sample.__code__.co_firstlineno + 2}: image.getpixel((0, 0))" in first
        assert "in GaussianBlur" in second
        assert "deferred to the batch: 6 " in text and "decode, crop, resize" in text
    assert "nothing was deferred" in DataLoader(range(9)).explain()


def test_outside_the_data_set_and_on_other_threads_nothing_is_deferred():
    names = [
        vars(each).copy()
        for each in (Image, Image.Image, ImageOps, functional, JpegImagePlugin.JpegImageFile)
    ]
    seen = []

    def look():
        image = opened(0).convert("RGB")
        seen.append(type(image) is Image.Image and type(CHAIN(image)) is torch.Tensor)

    def sample(row):
        thread = threading.Thread(target=look)
        thread.start(), thread.join()
        assert type(opened(row).convert("RGB")) is not Image.Image
        return CHAIN(opened(row))

    for _ in DataLoader(Calling(sample, 2), collate_fn=lambda _: look()):
        look()
    assert seen == [True] * 6
    now = [vars(each) for each in (Image, Image.Image, ImageOps, functional, JpegImagePlugin.JpegImageFile)]
    assert all(
        after[name] is value
        for before, after in zip(names, now, strict=True)
        for name, value in before.items()
        if callable(value)
    )
    assert "load" not in now[-1]


@dataclass
class Sample:
    file: Image.Image
    tensor: torch.Tensor


def test_a_collate_fn_sees_plain_things_in_any_container():
    def collate(samples):
        assert all(type(each.file) is JpegImagePlugin.JpegImageFile for each in samples)
        assert all(type(each.tensor) is tv_tensors.Image for each in samples)
        return [(each.file, each.tensor) for each in samples]

    def sample(row):
        (file := opened(row)).load()
        return Sample(file, v2.ToImage()(opened(row).resize((9, 9))))

    compare_passes(Calling(sample), collate_fn=collate)


def _with_a_stray_marker(file):
    return file[:-3000] + b"\xff\x02" + file[-3000:]


@pytest.mark.parametrize("lenient", [False, True])
def test_a_data_set_catches_pillows_errors_where_it_always_has(monkeypatch, lenient):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", lenient)
    png = encoded(picture(90, 90), "PNG")
    files = [FILES[0][:-3000], FILES[0][:-2], _with_a_stray_marker(FILES[0]), png[:-999], b"<html>", FILES[1]]

    def sample(row):
        try:
            image = Image.open(io.BytesIO(files[row])).convert("RGB")
        except OSError as error:
            return type(error).__name__
        return CHAIN(image)

    assert "UnidentifiedImageError" in compare_passes(Calling(sample), collate_fn=list)[0][0]


def test_damaged_files_give_pillows_pixels_or_its_error():
    def damaged(row):
        file, rng = bytearray(FILES[row % 6]), np.random.default_rng(row)
        file[rng.integers(700 if row % 2 else len(file))] = rng.integers(256)
        try:
            image = Image.open(io.BytesIO(file))
            image = image.convert("RGB") if image.size == (130, 100) else opened(0)
        except OSError as error:
            return type(error).__name__
        return CHAIN(image)

    compare_passes(Calling(damaged, 200), 50, passes=1, collate_fn=list)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda image: image.resize((-1, 9)),
        lambda image: image.crop((9, 9, 3, 3)),
        lambda image: image.transpose(77),
        lambda image: image,
        lambda image: v1.Compose([v1.RandomCrop(999, 4)])(image),
        lambda image: v1.Normalize(MEAN, STD)(v1.PILToTensor()(image)),
        lambda image: v1.Compose([v1.Grayscale(), v1.ToTensor(), v1.Normalize(MEAN, STD)])(image),
        lambda image: v1.ToTensor()(image).__setitem__(slice(2), torch.ones(5)),
        lambda image: v1.RandomResizedCrop(image.width + int(torch.randint(99, ())))(v1.ToTensor()(image)),
        lambda image: v1.ToTensor()(image.resize((9, 9 + int(torch.randint(99, ()))))),
    ],
)
def test_errors_are_pytorchs(mistake):
    def script(kind):
        with pytest.raises((RuntimeError, TypeError, ValueError)) as caught:
            list(kind(Calling(lambda row: mistake(opened(row).convert("RGB"))), 6))
        return repr(caught.value)

    compare(script)


def test_settings_that_torchvision_looks_up_by_type_are_found():
    chain = v2.Compose(
        [
            v2.Pad(3, {Image.Image: 99, tv_tensors.Mask: 255, "others": 0}),
            v2.ToImage(),
            v2.ToDtype(
                {tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64, "others": None}, scale=True
            ),
        ]
    )
    mask = tv_tensors.Mask(torch.ones(100, 130, dtype=torch.uint8))
    images, masks = compare_passes(Calling(lambda row: chain(opened(row).convert("RGB"), mask)))[0][0]
    assert images[0, 0, 0, 0] > 0 and masks[0, 0, 0] == 255


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("read", [torchvision.io.read_image, torchvision.io.decode_image])
@pytest.mark.parametrize("version", [v1, v2])
def test_torchvisions_readers(tmp_path, decoded, read, version):
    for row, file in enumerate(FILES):
        (tmp_path / f"{row}.jpg").write_bytes(file)
    chain = v1.Compose([version.RandomResizedCrop(40), version.ConvertImageDtype(torch.float32)])
    compare_passes(Calling(lambda row: chain(read(str(tmp_path / f"{row}.jpg")))), passes=1)
    compare_passes(Calling(lambda row: read(str(tmp_path / f"{row}.jpg")).float() / 255), passes=1)
    assert len(decoded) == 12


def test_real_files(real_data):
    paths = [*sorted((real_data / "imagenet").glob("*/*"))[::8], *(real_data / "images").rglob("*.*")]

    def sample(row):
        try:
            return CHAIN(Image.open(paths[row]).convert("RGB"))
        except (OSError, SyntaxError, ValueError) as error:
            return type(error).__name__

    compare_passes(Calling(sample, len(paths)), passes=1, collate_fn=list)
