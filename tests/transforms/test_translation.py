"""torchvision's chains, of both versions, against the same chains run by torchvision."""

import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import torch
from scipy import stats
from torchvision import models, tv_tensors
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2

import feedline as fl
from feedline import transforms as T
from tests.support.dropin import MEAN, STD, assert_equal, cifar
from tests.support.pictures import picture

pytestmark = pytest.mark.filterwarnings("ignore:.*(ToTensor|Anti-alias)")

BILINEAR, BICUBIC, NEAREST = InterpolationMode.BILINEAR, InterpolationMode.BICUBIC, InterpolationMode.NEAREST
ROUNDING, LEVEL = 2e-5, 1.001 / 255
FORMS = ["pillow", "bytes", "floats"]


@pytest.fixture
def dataset(tmp_path):
    dataset = cifar(tmp_path, 6)
    dataset.data = np.stack([picture(30, 41, seed) // 2 + 20 * seed for seed in range(6)])
    return dataset


def translated(dataset, count=None, dtype="float32"):
    """The images that a Loader gives for the data set's chain: all of them, or `count` of the first."""
    images = dataset.data if count is None else dataset.data[:1].repeat(count, 0)
    options = {
        "transform": dataset.transform,
        "dtype": dtype,
        "framework": "torch",
        "shuffle": False,
        "seed": 0,
    }
    return next(iter(fl.Loader(fl.from_arrays(image=images), len(images), **options))).image


def assert_translated(dataset, tolerance):
    theirs = torch.stack([image for image, _ in dataset])
    assert_equal(translated(dataset, dtype=theirs.dtype), theirs, tolerance)


def chain_on(form, version, step):
    """A chain that ends in floats, in which `step` meets that form of image."""
    to_floats = version.ConvertImageDtype(torch.float32)
    return version.Compose(
        {
            "pillow": [step, version.ToTensor()],
            "bytes": [version.PILToTensor(), step, to_floats],
            "floats": [version.ToTensor(), step],
        }[form]
    )


# Steps whose draws cannot matter, each with the forms on which it is translated. `white` is the top level.
ALL, ARITHMETIC, PILLOW = FORMS, ["pillow", "floats"], ["pillow"]
STEPS = {
    "centre": (lambda tv, white: tv.CenterCrop((21, 50)), ALL),
    "pad": (lambda tv, white: tv.Pad((1, 2, 3, 4), fill=white / 2), ALL),
    "mirror": (lambda tv, white: tv.Pad((3, 5), padding_mode="reflect"), ALL),
    "crop": (lambda tv, white: tv.RandomCrop((36, 45), padding=(1, 2, 3, 4), fill=white), ALL),
    "flips": (lambda tv, white: tv.Compose([tv.RandomHorizontalFlip(1), tv.RandomVerticalFlip(1)]), ALL),
    "shrink": (lambda tv, white: tv.Resize(13, max_size=16), ALL),
    "enlarge": (lambda tv, white: tv.Resize((50, 47)), ALL),
    "bicubic": (lambda tv, white: tv.Resize([44], BICUBIC), ARITHMETIC),
    "nearest": (lambda tv, white: tv.Resize(17, NEAREST), PILLOW),
    "aliased": (lambda tv, white: tv.Resize(13, antialias=False), PILLOW),
    "lanczos": (lambda tv, white: tv.Resize(13, InterpolationMode.LANCZOS), PILLOW),
    "resized crop": (lambda tv, white: tv.RandomResizedCrop(19, (2, 2)), ALL),
    "brightness": (lambda tv, white: tv.ColorJitter(brightness=(1.25, 1.25)), ARITHMETIC),
    "contrast": (lambda tv, white: tv.ColorJitter(contrast=(0.75, 0.75)), ARITHMETIC),
    "saturation": (lambda tv, white: tv.ColorJitter(saturation=(1.5, 1.5)), ARITHMETIC),
    "hue": (lambda tv, white: tv.ColorJitter(hue=(-0.125, -0.125)), ARITHMETIC),
    "grey": (lambda tv, white: tv.Grayscale(), ARITHMETIC),
    "sometimes grey": (lambda tv, white: tv.RandomGrayscale(1), ARITHMETIC),
    "invert": (lambda tv, white: tv.RandomInvert(1), ALL),
    "solarize": (lambda tv, white: tv.RandomSolarize(white * 0.45, 1), ALL),
    "posterize": (lambda tv, white: tv.RandomPosterize(3, 1), ["pillow", "bytes"]),
    "equalize": (lambda tv, white: tv.RandomEqualize(1), ["pillow", "bytes"]),
    "autocontrast": (lambda tv, white: tv.RandomAutocontrast(1), ARITHMETIC),
    "sharpness": (lambda tv, white: tv.RandomAdjustSharpness(1.75, 1), ARITHMETIC),
    "blur": (lambda tv, white: tv.GaussianBlur((3, 7), 1.5), ALL),
    "rotation": (lambda tv, white: tv.RandomRotation((25, 25), BILINEAR, True, fill=white), PILLOW),
    "affine": (
        lambda tv, white: tv.RandomAffine((10, 10), None, (1.25, 1.25), (4, 4, 9, 9), fill=white),
        PILLOW,
    ),
    "perspective": (lambda tv, white: tv.RandomPerspective(0, 1), PILLOW),
    "apply": (lambda tv, white: tv.RandomApply(torch.nn.ModuleList([tv.Resize(20), tv.Pad(2)]), 1), ALL),
    "choice": (lambda tv, white: tv.RandomChoice([tv.Pad(2), tv.Resize(20)], [0, 3]), ALL),
}
WITHIN_A_LEVEL = {"blur", "rotation", "perspective"}


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.parametrize("version", [v1, v2], ids=["v1", "v2"])
def test_each_step_on_each_form_is_right_or_refused(dataset, version, name):
    make, forms = STEPS[name]
    for form in FORMS:
        step = make(version, 1 if form == "floats" else 255)
        dataset.transform = chain_on(form, version, step)
        if form not in forms:
            with pytest.raises(TypeError, match=type(step).__name__):
                translated(dataset)
            continue
        resizes = "Resize" in repr(step) and form == "bytes"
        tolerance = LEVEL if resizes or (name in WITHIN_A_LEVEL and form != "floats") else ROUNDING
        assert_translated(dataset, tolerance)


@pytest.mark.parametrize(
    "steps",
    [
        [v1.PILToTensor()],
        [v2.ToImage(), v2.ToDtype(torch.uint8, scale=True), v2.CenterCrop(8), v2.ToPureTensor()],
        [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)],
        [v2.ToImage(), v2.ToTensor()],
        [v2.ToTensor(), v2.ToImage(), v2.ToDtype(torch.float32)],
        [v1.PILToTensor(), v1.ToPILImage(), v1.Resize(9, NEAREST), v2.Identity(), v1.ToTensor()],
        [v1.Grayscale(), v2.RGB(), v2.RGB(), v1.ToTensor()],
        [v1.ToTensor(), torch.nn.Sequential(v1.Normalize(torch.tensor(MEAN), 0.5), v1.Pad(2), v1.Resize(20))],
        [v1.ToTensor(), v1.Normalize(0.5, 0.5), v1.Normalize(MEAN, STD), torch.nn.Identity()],
        [v2.Pad(2, {tv_tensors.Mask: 255, "others": (9, 8, 7)}), v2.ToImage()],
        [models.ResNet18_Weights.DEFAULT.transforms()],
    ],
)
def test_conversions(dataset, steps):
    dataset.transform = v1.Compose(steps)
    assert_translated(dataset, ROUNDING)


@pytest.mark.parametrize("conversion", [v2.ToImage, v2.ToTensor])
def test_noise_has_torchvisions_scale(dataset, conversion):
    dataset.transform = v2.Compose([conversion(), v2.GaussianNoise(0.25, 0)])
    assert_translated(dataset, ROUNDING)


class Upside(v1.RandomHorizontalFlip):
    def forward(self, image):
        return v1.functional.vflip(image)


def _hooked():
    step = v1.CenterCrop(9)
    step.register_forward_hook(lambda _, inputs, output: output.rotate(90))
    return step


def _patched():
    step = v1.CenterCrop(9)
    step.forward = lambda image: image
    return step


@pytest.mark.parametrize(
    "steps, reason",
    [
        ([Upside(), v1.ToTensor()], "Upside is a subclass of torchvision's RandomHorizontalFlip"),
        ([_hooked(), v1.ToTensor()], "CenterCrop has a hook"),
        ([_patched(), v1.ToTensor()], "CenterCrop.forward has been replaced"),
        ([v1.ToTensor(), v1.Lambda(torch.flatten)], "Lambda has no equivalent"),
        ([v1.ToTensor(), v1.FiveCrop(8)], "FiveCrop has no equivalent"),
        ([v2.ToImage(), v2.ToDtype(torch.float32)], "scale=True"),
        ([v2.ToImage(), v2.ToDtype(torch.float16, scale=True)], "float16"),
        ([v1.ToTensor(), v1.ConvertImageDtype(torch.uint8)], "uint8"),
        ([v1.ToTensor(), v1.ToPILImage(), v1.ToTensor()], "ToPILImage"),
        ([v1.ToTensor(), v1.Normalize(MEAN, STD), v1.RandomAdjustSharpness(2)], "before Normalize"),
        ([v1.ToTensor(), v1.Resize(50, BICUBIC), v2.ColorJitter(hue=0.1)], "before Resize"),
        ([v1.ToTensor(), v1.Normalize(120, 60)], "0..255"),
        ([v1.Grayscale(), v1.ToTensor(), v2.Normalize(MEAN, STD)], "1 channel"),
        ([v2.ToImage(), v2.Pad(2, {tv_tensors.Image: 99, "others": 0})], "fill"),
    ],
)
def test_what_is_not_exact_is_refused(dataset, steps, reason):
    dataset.transform = v1.Compose(steps)
    with pytest.raises((TypeError, ValueError), match=reason):
        translated(dataset)


RANDOM = {
    "crop": lambda tv: [tv.RandomCrop((12, 15), (1, 0, 0, 2), True), tv.RandomHorizontalFlip(0.3)],
    "resized crop": lambda tv: [tv.RandomResizedCrop(8, (0.6, 1))],
    "choices": lambda tv: [
        tv.RandomApply([tv.RandomChoice([tv.RandomInvert(), tv.Grayscale(3)], [1, 3])], 0.7)
    ],
    "affine": lambda tv: [tv.RandomAffine(0, (0.2, 0.1))],
    "perspective": lambda tv: [tv.RandomPerspective(0.19, 0.8, NEAREST)],
    "erasing": lambda tv: [
        tv.PILToTensor(),
        tv.RandomErasing(0.6, (0.5, 0.6), value=(1, 2, 3)),
        tv.ToPILImage(),
    ],
    "rand": lambda tv: [tv.RandAugment(1, 20, fill=128)],
    "trivial": lambda tv: [tv.TrivialAugmentWide(4)],
    "auto": lambda tv: [tv.AutoAugment(tv.AutoAugmentPolicy.CIFAR10)],
}


@pytest.mark.parametrize("name", RANDOM)
@pytest.mark.parametrize("version", [v1, v2], ids=["v1", "v2"])
def test_random_chains_give_torchvisions_images_as_often(tmp_path, version, name):
    dataset = cifar(tmp_path, 1, version.Compose([*RANDOM[name](version), version.PILToTensor()]))
    dataset.data = picture(10, 12, noise=60)[None] // 2 + np.arange(12, dtype=np.uint8)[:, None] * 9
    torch.manual_seed(0)
    ours = Counter(image.tobytes() for image in translated(dataset, 40_000, "uint8").numpy())
    theirs = Counter(dataset[0][0].numpy().tobytes() for _ in range(1000))
    assert sum(count for image, count in theirs.items() if image not in ours) <= 2
    common = [image for image, count in ours.items() if count >= 200]
    table = [[counts[image] for image in common] for counts in (ours, theirs)]
    if rare := ours.total() - sum(table[0]):
        table = [[*table[0], rare], [*table[1], theirs.total() - sum(table[1])]]
    assert len(table[0]) > 2 and stats.chi2_contingency(table).pvalue > 1e-4


@pytest.mark.parametrize("version", [v1, v2], ids=["v1", "v2"])
def test_erasing_with_noise(dataset, version):
    dataset.data = np.zeros_like(dataset.data)
    dataset.transform = version.Compose([version.ToTensor(), version.RandomErasing(1, value="random")])
    images = translated(dataset)
    assert stats.kstest(images[images != 0], "norm").pvalue > 1e-4


@pytest.mark.parametrize("version", [v1, v2], ids=["v1", "v2"])
def test_loader_and_rounds_take_torchvision_chains(dataset, version):
    ours = fl.from_arrays(image=dataset.data, label=np.arange(6))
    steps = [version.CenterCrop(20), version.ToTensor(), version.Resize(9), version.Normalize(MEAN, STD)]
    dataset.transform = version.Compose(steps)
    expected = torch.stack([image for image, _ in dataset])
    for chain in (dataset.transform, steps, [T.CenterCrop(20), T.ToTensor(), *steps[2:]], T.Compose(steps)):
        assert_equal(
            next(iter(fl.Loader(ours, 6, transform=chain, framework="torch"))).image, expected, ROUNDING
        )
    rounds = fl.Rounds(fl.partition.iid(ours, 2), per_round=2, batch_size=3, transform=dataset.transform)
    for images, labels in rounds[0][1]:
        assert_equal(torch.from_numpy(images), expected[labels], ROUNDING)


def test_loader_takes_torchvisions_batch_transforms_and_mask_fills():
    images = np.arange(4, dtype=np.uint8).repeat(64).reshape(4, 8, 8) * 60
    ours = fl.from_arrays(image=images, label=np.arange(4), mask=np.ones((4, 8, 8), np.uint8))
    mixing = v2.RandomChoice([v2.MixUp(num_classes=4), v2.CutMix(alpha=2.0, num_classes=4)])
    loader = fl.Loader(ours, 4, transform=[v2.ToImage(), v2.ToDtype(torch.float32, True), mixing], seed=0)
    for _ in range(8):
        mixed, labels = next(iter(loader))
        np.testing.assert_allclose(mixed.mean(axis=(1, 2, 3)), labels @ np.arange(4) * 60 / 255, atol=1e-5)
        assert labels.max() < 1
    padding = v2.Pad(1, {tv_tensors.Mask: 255, "others": 51})
    batch = next(iter(fl.Loader(ours, 4, transform=padding, masks=["mask"])))
    assert batch.mask[0, 0, 0] == 255 and batch.image[0, 0, 0, 0] == np.float32(0.2)


def test_loader_names_what_it_cannot_translate():
    ours = fl.from_arrays(image=np.zeros((2, 8, 8), np.uint8))
    for chain, reason in [(v2.AugMix(), "AugMix"), (Upside(), "subclass"), (v1.Compose([np.array]), "array")]:
        with pytest.raises(TypeError, match=rf"cannot be translated.*{reason}.*T\.Lambda"):
            fl.Loader(ours, 2, transform=chain)


def test_torchvision_is_never_imported():
    script = """if True:
        import sys
        from feedline import transforms as T
        try:
            T.Compose([len])
        except TypeError:
            assert "torch" not in sys.modules
        import torch
        from feedline.torch import DataLoader
        assert len(list(DataLoader(torch.utils.data.TensorDataset(torch.arange(9)), 2))) == 5
        assert "torchvision" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True)
