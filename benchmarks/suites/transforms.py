"""Each transform alone on one thread: shuffled 224x224x3 bytes in memory into CHW batches of bytes.

The peers have no loader to pay for, and fill one batch again and again. torchvision's figure is the better of
those on Pillow images and on tensors, which are CHW already. Normalising and mixing give floats.
"""

import time

import numpy as np

import feedline as fl
from benchmarks.inputs import photograph_like
from benchmarks.peers import operations
from benchmarks.rows import Measure, Row
from benchmarks.workloads import count

IMAGES, BATCH = 512, 64
_TIMM_CONFIG = "rand-m9-mstd0.5-inc1"


def _images():
    distinct = np.stack([photograph_like(operations.SIDE, operations.SIDE, seed) for seed in range(16)])
    return np.tile(distinct, (IMAGES // len(distinct), 1, 1, 1))


def _best_rate(epoch, seconds=0.4):
    """`epoch` is called once to warm up, and then for `seconds` or at least twice."""
    epoch()
    rates, end = [], time.perf_counter() + seconds
    while len(rates) < 2 or time.perf_counter() < end:
        start = time.perf_counter()
        rates.append(epoch() / (time.perf_counter() - start))
    return max(rates)


def ours():
    dataset = fl.from_arrays(image=_images(), label=np.arange(IMAGES) % operations.CLASSES)

    def rate(name, transform):
        dtype = "float32" if name in operations.IN_FLOATS else "uint8"
        options = {"shuffle": True, "seed": 0, "threads": 1, "dtype": dtype}
        with fl.Loader(dataset, BATCH, transform=transform, **options) as loader:
            # Several epochs a window, so that batches made ahead of it count for little.
            return _best_rate(lambda: sum(count(loader) for _ in range(8)))

    transforms = operations.of_feedline() | {name: pair[0] for name, pair in _of_pillow_and_timm().items()}
    return {name: rate(name, transform) for name, transform in transforms.items()}


def _rate_of_batches(make_batch, images):
    random = np.random.default_rng(0)

    def epoch():
        start, done = time.perf_counter(), 0
        for rows in random.permutation(IMAGES).reshape(-1, BATCH).tolist():
            make_batch([images[row] for row in rows])
            done += BATCH
            if time.perf_counter() - start > 0.1:
                break
        return done

    return _best_rate(epoch)


def _rate_of_each(function, images, axes=(2, 0, 1), put=np.copyto):
    """`put(place, result)` writes each result, as an array with its `axes` in CHW order, into the batch."""
    first = np.asarray(function(images[0]))
    batch = np.empty((BATCH, *first.transpose(axes).shape), first.dtype)

    def make_batch(chosen):
        for place, image in zip(batch, chosen, strict=True):
            put(place, np.asarray(function(image)).transpose(axes))

    return _rate_of_batches(make_batch, images)


def _split_into(planes, result):
    """Several times faster than NumPy's copy."""
    import cv2

    cv2.split(result.transpose(1, 2, 0), list(planes))


def torchvision():
    import torch
    from PIL import Image

    torch.set_num_threads(1)
    pixels = _images()
    pictures = [Image.fromarray(image) for image in pixels]
    tensors = list(torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous())
    labels = torch.arange(BATCH) % operations.CLASSES

    def rate(name, transform):
        if name in operations.OF_BATCHES:
            return _rate_of_batches(lambda images: transform(torch.stack(images) / 255, labels), tensors)
        rates = []
        if name not in operations.NOT_ON_TENSORS:
            scaled = (lambda image: image / 255) if name in operations.IN_FLOATS else (lambda image: image)
            rates.append(_rate_of_each(lambda x: transform(scaled(x)).numpy(), tensors, (0, 1, 2)))
        if name not in operations.NOT_ON_PILLOW:
            rates.append(_rate_of_each(transform, pictures))
        return max(rates)

    return {name: rate(name, transform) for name, transform in operations.of_torchvision().items()}


def albumentations():
    images = list(_images())

    def rate(transform):
        return _rate_of_each(lambda image: transform(image=image)["image"], images, put=_split_into)

    return {name: rate(transform) for name, transform in operations.of_albumentations().items()}


def opencv():
    images = list(_images())

    def rate(function):
        reused = function(images[0], None)
        return _rate_of_each(lambda image: function(image, reused), images, put=_split_into)

    return {name: rate(function) for name, function in operations.of_opencv().items()}


def _of_pillow_and_timm():
    """By name: our transform, and a function that makes the original, which takes Pillow images."""
    from PIL import Image, ImageFilter

    def timm_policy():
        from timm.data.auto_augment import rand_augment_transform

        return rand_augment_transform(_TIMM_CONFIG, {"interpolation": Image.Resampling.BICUBIC})

    def blur(image):
        return image.filter(ImageFilter.GaussianBlur(1))

    def lanczos(image):
        return image.resize((operations.SMALL, operations.SMALL), Image.Resampling.LANCZOS)

    return {
        "pillow-blur": (fl.transforms.PillowGaussianBlur(1), lambda: blur),
        "lanczos": (fl.transforms.Resize(operations.SMALL, "lanczos"), lambda: lanczos),
        "timm-randaugment": (fl.transforms.TimmRandAugment(_TIMM_CONFIG, "bicubic"), timm_policy),
    }


def pillow(name):
    from PIL import Image

    return _rate_of_each(_of_pillow_and_timm()[name][1](), [Image.fromarray(image) for image in _images()])


_PEERS = [
    (Measure(torchvision, name="torchvision", needs=["torchvision"]), operations.NOT_IN_TORCHVISION),
    (
        Measure(albumentations, name="albumentations", needs=["albumentations"]),
        operations.NOT_IN_ALBUMENTATIONS,
    ),
    (Measure(opencv, name="opencv", needs=["cv2"]), operations.NOT_IN_OPENCV),
]
ROWS = [
    Row(f"alone-{name}", Measure(ours)[name], [peer[name] for peer, lacks in _PEERS if name not in lacks], 1)
    for name in operations.ARGUMENTS
]
ROWS += [
    Row(f"alone-{name}", Measure(ours)[name], [Measure(pillow, [name], name="pillow", needs=needs)], 1)
    for name, needs in {"pillow-blur": [], "lanczos": [], "timm-randaugment": ["timm"]}.items()
]
