"""The GPU's pixels against the CPU renderer's, which other tests hold to torchvision's."""

import numpy as np
import pytest
import torch

import feedline as fl
from feedline import transforms as T
from tests.support.formats import write_folder
from tests.support.gpu import check, on_both
from tests.support.images import noise, through_pillow
from tests.support.pictures import encoded, picture

pytestmark = pytest.mark.cuda

NORMALIZE = T.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
FLOAT_ERROR = 1e-5
GEOMETRY = {
    "nothing": [],
    "cifar": [T.RandomCrop(12, padding=4), T.RandomHorizontalFlip()],
    "fill": [T.Pad((1, 2, 3, 4), fill=(9, 99, 199))],
    "edge": [T.Pad(3, padding_mode="edge")],
    "reflect": [T.Pad(5, padding_mode="reflect"), T.RandomCrop(18)],
    "symmetric": [T.Pad(5, padding_mode="symmetric"), T.RandomVerticalFlip()],
    "only padding": [T.Pad(40), T.RandomCrop(3)],
    "turns": [T.RandomCrop(9), T.RandomRot90(), T.RandomHorizontalFlip()],
    "shrink": [T.RandomResizedCrop(6), T.RandomHorizontalFlip()],
    "enlarge": [T.Resize((30, 33)), T.CenterCrop(25)],
    "rows first": [T.Resize((4, 16), interpolation="bicubic")],
    "lanczos": [T.Resize((9, 21), interpolation="lanczos")],
    "aliased": [T.Resize((5, 6), antialias=False)],
    "nearest": [T.Resize((9, 21), interpolation="nearest")],
    "pad and resize": [T.Pad(2, fill=77), T.Resize((10, 10)), T.RandomRot90()],
    "mirror and resize": [T.Pad(3, padding_mode="reflect"), T.RandomResizedCrop(12)],
    "two resizes": [T.Resize((9, 9)), T.Resize((12, 15)), T.Pad(1)],
}
COLOUR = {
    "jitter": [T.ColorJitter(0.4, 0.4, 0.4)],
    "hue": [T.ColorJitter(hue=0.5)],
    "all four": [T.RandomResizedCrop(12), T.ColorJitter(0.8, 0.8, 0.8, 0.2), T.RandomCrop(9)],
    "sometimes": [T.RandomApply([T.ColorJitter(contrast=0.9)], p=0.5), T.RandomGrayscale(0.5)],
    "grey": [T.Grayscale()],
    "three greys": [T.Grayscale(3)],
}


def images(count=5, channels=3, dtype="uint8"):
    pixels = noise(count, 14, 17, channels)
    return fl.from_arrays(
        image=pixels if dtype == "uint8" else (pixels / 255).astype(dtype), label=np.arange(count)
    )


@pytest.mark.parametrize("name", GEOMETRY | COLOUR)
def test_bytes_are_rendered_exactly_as_on_the_cpu(name):
    check(images(), 3, transform=(GEOMETRY | COLOUR)[name], shuffle=True)


@pytest.mark.parametrize("name", ["cifar", "shrink", "rows first", "all four", "sometimes"])
def test_floats_differ_only_by_rounding(name):
    chain = [*(GEOMETRY | COLOUR)[name], NORMALIZE]
    check(images(dtype="float32"), 3, transform=chain, tolerance=FLOAT_ERROR)


def test_many_bands():
    chain = [
        T.Pad(2, fill=list(range(6))),
        T.Resize((9, 9)),
        T.Normalize(np.arange(6) / 9, np.arange(1, 7) / 9),
    ]
    check(images(channels=6), 3, transform=chain, layout="hwc")


def test_pixels_match_torchvision():
    from torchvision import transforms

    source = picture(40, 52)
    ours = [T.Resize((21, 30)), T.CenterCrop(18), T.ColorJitter(contrast=(1.3, 1.3))]
    theirs = [
        transforms.Resize((21, 30)),
        transforms.CenterCrop(18),
        transforms.ColorJitter(contrast=(1.3, 1.3)),
    ]
    gpu, _ = on_both(fl.from_arrays(image=source[None]), 1, transform=ours, dtype="uint8", layout="hwc")
    (batch,) = gpu
    assert np.abs(batch.image[0].cpu().numpy().astype(int) - through_pillow(source, theirs)).max() <= 1


@pytest.mark.parametrize("layout", ["chw", "hwc", "channels_last"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "uint8"])
def test_every_dtype_and_layout(dtype, layout):
    chain = GEOMETRY["cifar"] + [NORMALIZE] * (dtype != "uint8")
    gpu = check(images(3), 2, transform=chain, dtype=dtype, layout=layout)
    image = next(iter(gpu)).image
    assert image.is_contiguous(memory_format=torch.channels_last) == (layout == "channels_last")


@pytest.mark.parametrize("layout", ["chw", "hwc"])
@pytest.mark.parametrize("channels", [1, 2, 4])
def test_other_numbers_of_channels(channels, layout):
    chain = [T.RandomResizedCrop(8), T.ColorJitter(0.4, 0.4, 0.4)]
    check(images(3, channels), 2, transform=chain, layout=layout)


def test_images_larger_than_a_program_takes_at_once():
    chain = [T.Resize((100, 110)), T.ColorJitter(contrast=0.5)]
    check(images(2), 2, transform=chain)


def test_strided_and_double_sources():
    check(fl.from_arrays(image=noise(4, 3, 9, 12).transpose(0, 2, 3, 1)[:, ::-1]), 2)
    check(images(3, dtype="float64"), 2, transform=GEOMETRY["cifar"])


@pytest.mark.parametrize("layout", ["chw", "hwc"])
@pytest.mark.parametrize("dtype", ["uint8", "int64"])
def test_masks_share_the_geometry(dtype, layout):
    dataset = images(4).with_column("mask", noise(4, 14, 17, seed=1).astype(dtype))
    chain = [T.RandomResizedCrop(8), T.RandomHorizontalFlip(), T.ColorJitter(0.4), NORMALIZE]
    check(dataset, 3, transform=chain, masks=["mask"], layout=layout, dtype="bfloat16")


def test_views():
    views = T.Views([T.RandomResizedCrop(8), T.ColorJitter(0.4)], [T.RandomCrop(5)])
    check(images(), 2, transform=[views, NORMALIZE], epochs=2, cache=False)


def test_files_of_many_sizes_make_batches_of_one_or_an_error_that_names_resize(tmp_path):
    files = {f"a/{i}.png": encoded(picture(10 + i, 20 - i, i), "PNG") for i in range(4)}
    dataset = fl.read.image_folder(write_folder(tmp_path, files))
    check(dataset, 1, epochs=2)
    check(dataset, 3, epochs=2, transform=[T.Resize(12), T.RandomCrop(9)])
    with pytest.raises(ValueError, match="Resize"):
        list(on_both(dataset, 2)[0])


@pytest.mark.parametrize(
    ("chain", "says"),
    [
        ([T.RandomCrop(12), T.GaussianBlur(3), T.ColorJitter(0.4), NORMALIZE], "including GaussianBlur"),
        ([T.RandomRotation(30), T.RandomCrop(9)], "including RandomRotation"),
        ([NORMALIZE, T.RandomErasing(p=0.7)], "including RandomErasing"),
        ([T.RandAugment(), NORMALIZE], "on the CPU up to"),
        ([T.TimmRandAugment(), T.PillowGaussianBlur(), T.Resize((9, 9))], "including PillowGaussianBlur"),
        ([T.Lambda(lambda image, rng: image[rng.integers(3) :]), T.Resize((8, 8))], "including Lambda"),
        ([T.Views([T.RandomSolarize(100)], [T.RandomResizedCrop(6)])], "including RandomSolarize"),
        ([T.RandomCrop(9), T.MixUp(num_classes=5)], "rendered on the CPU, since MixUp"),
    ],
)
def test_what_the_gpu_lacks_runs_on_the_cpu_and_explain_says_so(chain, says):
    check(images(), 3, transform=chain, says=says, dtype="float16", layout="channels_last")
