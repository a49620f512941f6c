"""Random programs of Pillow and torchvision calls give PyTorch's batches."""

import copy
import io
import os
import pickle
import random
import tempfile

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps
from torchvision import transforms as v1
from torchvision.transforms import functional as F
from torchvision.transforms import v2

from feedline.torch.recording import rendering
from tests.support.dropin import Calling, compare, jpeg
from tests.support.pictures import encoded, picture

pytestmark = pytest.mark.filterwarnings("ignore:To copy construct", "ignore::DeprecationWarning")

FILES = [
    jpeg(),
    jpeg(1, 90, 111, subsampling=0),
    encoded(picture(140, 120, 2)[..., 0], quality=95),
    jpeg(3, progressive=True),
    jpeg(4, orientation=6),
    encoded(picture(70, 80, 5), "PNG"),
]
ARRAY = picture(37, 45, 6)


def whole(low, high):
    return random.randint(low, high)


def colour(image):
    return tuple(whole(0, 255) for _ in image.getbands())


def deleted_after_opening(row):
    handle, path = tempfile.mkstemp(".jpg")
    os.write(handle, FILES[row % len(FILES)]), os.close(handle)
    image = Image.open(path)
    os.unlink(path)  # noqa: PTH108
    return image


def closed_after_loading(row):
    with io.BytesIO(FILES[row % len(FILES)]) as file, Image.open(file) as image:
        image.load()
    return image


def array_edited_afterwards(row):
    array = (ARRAY if row % 3 else ARRAY[..., 0]).copy()
    image = Image.fromarray(array)
    array[:9] = row
    return image


OPENINGS = [
    lambda row: Image.open(io.BytesIO(FILES[row % len(FILES)])),
    lambda row: Image.open(io.BytesIO(FILES[row % len(FILES)])).convert("RGB"),
    deleted_after_opening,
    closed_after_loading,
    array_edited_afterwards,
]


def in_place(edit):
    """The edit must reach the image, and not a copy that was made before it."""

    def step(image):
        before = image.copy()
        edit(image)
        return random.choice([image, image, before])

    return step


def warp(image):
    size = random.choice([image.size, (whole(9, 150), whole(9, 150))])
    matrix = [entry + random.uniform(-0.3, 0.3) for entry in (1, 0, 3, 0, 1, -4)]
    method = random.choice([Image.Transform.AFFINE, Image.Transform.PERSPECTIVE])
    matrix += [random.uniform(-0.002, 0.002) for _ in range(2)]
    return image.transform(size, method, matrix, random.choice([0, 2, 3]), fillcolor=colour(image))


def crop(image):
    left, top = whole(-4, image.width // 2), whole(-4, image.height // 2)
    return image.crop((left + random.choice([0, 0.5]), top, left + whole(9, 70), top + whole(9, 70)))


ENHANCERS = [ImageEnhance.Brightness, ImageEnhance.Color, ImageEnhance.Contrast, ImageEnhance.Sharpness]
ON_IMAGES = {
    "crop": crop,
    "fit": lambda image: image.convert("RGB").resize((80, 72)),
    "resize": lambda image: image.resize((whole(9, 150), whole(9, 150)), whole(0, 5)),
    "resize a box": lambda image: image.resize((20, 30), box=(1, 1, 7.5, 8)),
    "transpose": lambda image: image.transpose(whole(0, 6)),
    "rotate": lambda image: image.rotate(random.choice([90, 33.3, -7]), whole(2, 3), whole(0, 1)),
    "warp": warp,
    "convert": lambda image: image.convert(random.choice(["L", "RGB"])),
    "through alpha": lambda image: image.convert("RGBA").convert("RGB"),
    "blur": lambda image: image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 3))),
    "median": lambda image: image.filter(ImageFilter.MedianFilter),
    "enhance": lambda image: random.choice(ENHANCERS)(image).enhance(random.uniform(0, 2)),
    "point": lambda image: image.point(lambda level, gain=random.random() * 2: level * gain - 9),  # noqa: B008
    "tone": lambda image: random.choice([ImageOps.invert, ImageOps.equalize, ImageOps.autocontrast])(image),
    "solarize": lambda image: ImageOps.posterize(ImageOps.solarize(image, whole(0, 255)), whole(1, 8)),
    "expand": lambda image: ImageOps.expand(image, (whole(0, 5), whole(0, 5)), random.choice([0, 99, "red"])),
    "upright": ImageOps.exif_transpose,
    "paste": in_place(lambda image: image.paste(colour(image), (1, 2, 7, 6))),
    "draw": in_place(lambda image: ImageDraw.Draw(image).line((0, 0, 8, 8), colour(image))),
    "set a pixel": in_place(lambda image: image.load().__setitem__((1, 1), colour(image))),
    "thumbnail": in_place(lambda image: image.thumbnail((60, 60))),
    "numpy": lambda image: Image.fromarray(np.array(image)[::-1]),
    "copies": lambda image: random.choice(
        [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
    )(image),
    **{
        f"{tv.__name__} {name}": step
        for tv in (v1, v2)
        for name, step in {
            "resized crop": tv.RandomResizedCrop(24, interpolation=F.InterpolationMode.BICUBIC),
            "crop": tv.Compose([tv.Resize(30), tv.RandomCrop(30, 4), tv.RandomHorizontalFlip(0.4)]),
            "mirror": tv.Pad([3, 2], padding_mode="reflect"),
            "edge": tv.Pad(2, padding_mode="edge"),
            "centre": tv.CenterCrop((40, 25)),
            "jitter": tv.RandomApply([tv.ColorJitter(0.4, 0.4, 0.4, 0.3)], 0.8),
            "grey": tv.RandomGrayscale(0.5),
            "policy": tv.RandAugment(2, 15),
            "affine": tv.RandomAffine(20, (0.1, 0.1), (0.8, 1.2), 9, fill=77),
            "blur": tv.GaussianBlur(3),
        }.items()
    },
}
CONVERSIONS = [
    v1.ToTensor(),
    v1.Compose([v1.PILToTensor(), v1.ConvertImageDtype(torch.float32)]),
    v2.Compose([v2.ToImage(), v2.RandomHorizontalFlip(), v2.ToDtype(torch.float32, scale=True)]),
    v2.Compose([v2.PILToTensor(), v2.RandomResizedCrop(16), v2.ToDtype(torch.float16)]),
]


def edit_an_alias(tensor):
    random.choice([tensor.detach(), tensor[:, 2:], tensor.clone(), tensor.float(), tensor.contiguous()]).mul_(
        0.5
    )
    return tensor


def assign(tensor):
    tensor[:, 1 : whole(2, 9), 3:] = random.choice([0, 0.25, -3, torch.rand(1, 1, 1)])
    return tensor


ON_TENSORS = {
    "normalize": v1.Compose([v1.Normalize([0.4], [0.3])]),
    "normalize in place": v1.Normalize(0.1, 0.7, inplace=True),
    "v2 normalize": v2.Normalize([0.5], [0.2]),
    "erase": v1.RandomErasing(0.8, value="random"),
    "v2 erase": v2.RandomErasing(0.8),
    "arithmetic": lambda tensor: 1 - (tensor * 2 - random.random()) / 3,
    "clamp": lambda tensor: tensor.clamp(min=0.3).double().float(),
    "flip": lambda tensor: tensor.flip(whole(-3, -1)),
    "copy": lambda tensor: random.choice([torch.tensor, torch.as_tensor, copy.deepcopy])(tensor),
    "noise": lambda tensor: tensor + torch.randn_like(tensor),
    "numpy": lambda tensor: torch.from_numpy(np.asarray(tensor) + 1),
    "alias": edit_an_alias,
    "assign": assign,
}


def data_set(opening, views, keeps):
    kept = {}

    def sample(row):
        image = kept[row] if row in kept else opening(row)
        results = []
        for on_images, conversion, on_tensors in views:
            view = image
            for name in on_images:
                view = ON_IMAGES[name](view)
            if keeps:
                kept.setdefault(row, view)
            if conversion is not None:
                view = conversion(view)
                for name in on_tensors:
                    view = ON_TENSORS[name](view)
            results.append(view)
        return results

    return Calling(sample)


VIEWS = st.tuples(
    st.lists(st.sampled_from(list(ON_IMAGES)), max_size=5),
    st.sampled_from([*CONVERSIONS, None]),
    st.lists(st.sampled_from(list(ON_TENSORS)), max_size=3),
)
PROGRAMS = st.tuples(st.sampled_from(OPENINGS), st.lists(VIEWS, min_size=1, max_size=2), st.booleans())
EXAMPLES = int(os.environ.get("FEEDLINE_TEST_PROGRAMS", 60))
QUICK = {"deadline": None, "derandomize": True, "database": None, "suppress_health_check": list(HealthCheck)}


def check(program, **options):
    def script(kind):
        loader = kind(data_set(*program), 6, shuffle=True, **options)
        return [list(loader), list(loader)]

    compare(script)


@pytest.mark.kernels
@settings(max_examples=EXAMPLES, **QUICK)
@given(PROGRAMS, st.booleans())
def test_without_workers(program, by_pillow):
    with pytest.MonkeyPatch.context() as patches:
        patches.setattr(rendering, "_MOST_PIXELS_FOR_PILLOW", 1e9 if by_pillow else 0)
        check(program, collate_fn=list)


@settings(max_examples=EXAMPLES // 10, **QUICK)
@given(PROGRAMS, st.sampled_from([0, 2]))
def test_stacked_and_with_workers(program, workers):
    opening, views, keeps = program
    views = [([*steps, "fit"], conversion or CONVERSIONS[0], more) for steps, conversion, more in views]
    check((opening, views, keeps), num_workers=workers)
