"""DeiT's, SimCLR's and TrivialAugment's chains in the other libraries. Each function returns samples a second."""

import numpy as np

from benchmarks.peers.operations import import_albumentations
from benchmarks.peers.pytorch import Samples, worker_loader
from benchmarks.workloads import BATCH, CORES, IN_MEMORY, MEAN, STD, count, random_arrays, steady_rate

SIZE, CLASSES, BLUR = 224, 1000, 23
FILL = tuple(round(255 * mean) for mean in MEAN)


def _mixing():
    from torchvision.transforms import v2

    return v2.RandomChoice([v2.MixUp(alpha=0.8, num_classes=CLASSES), v2.CutMix(num_classes=CLASSES)])


def _folder_rate(recipe, folder, chain, **reading):
    from torch.utils.data import default_collate
    from torchvision.datasets import ImageFolder

    if recipe == "deit":
        mix = _mixing()
        dataset, collate = ImageFolder(folder, chain, **reading), lambda rows: mix(*default_collate(rows))
    else:
        dataset, collate = ImageFolder(folder, lambda image: (chain(image), chain(image)), **reading), None
    loader = worker_loader(dataset, collate_fn=collate)
    return steady_rate(lambda: count(loader))


def torchvision_rate(recipe, folder=None):
    from PIL import Image
    from torchvision import transforms as V

    finish = [V.ToTensor(), V.Normalize(MEAN, STD, inplace=True)]
    if recipe == "trivialaugment":
        geometry = [V.RandomCrop(32, padding=4), V.RandomHorizontalFlip()]
        chain = V.Compose([Image.fromarray, *geometry, V.TrivialAugmentWide(), *finish, _cutout])
        loader = worker_loader(Samples(*random_arrays(IN_MEMORY["cifar"]), chain))
        return steady_rate(lambda: count(loader))
    if recipe == "deit":
        bicubic = V.InterpolationMode.BICUBIC
        steps = [V.RandomResizedCrop(SIZE, interpolation=bicubic), V.RandomHorizontalFlip()]
        steps += [V.RandAugment(interpolation=bicubic, fill=FILL), *finish]
        steps += [V.RandomErasing(0.25, value="random", inplace=True)]
    else:
        steps = [V.RandomResizedCrop(SIZE), V.RandomHorizontalFlip()]
        steps += [V.RandomApply([V.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8), V.RandomGrayscale(0.2)]
        steps += [V.ToTensor(), V.RandomApply([V.GaussianBlur(BLUR)], 0.5), finish[1]]
    return _folder_rate(recipe, folder, V.Compose(steps))


def _cutout(image):
    top, left = np.random.randint(-8, 24, 2).tolist()
    image[:, max(top, 0) : top + 16, max(left, 0) : left + 16] = 0
    return image


def timm_rate(folder):
    """DeiT as timm's training script runs it: bytes leave the workers. Its RandAugment skips half its steps."""
    import torch
    from timm.data import FastCollateMixup, create_dataset, create_loader

    loader = create_loader(
        create_dataset("", folder, split="train"),
        (3, SIZE, SIZE),
        BATCH,
        is_training=True,
        re_prob=0.25,
        re_mode="pixel",
        color_jitter=None,
        auto_augment="rand-m9-mstd0.5-inc1",
        interpolation="bicubic",
        num_workers=CORES,
        collate_fn=FastCollateMixup(mixup_alpha=0.8, cutmix_alpha=1.0, num_classes=CLASSES),
        device=torch.device("cpu"),
    )
    return steady_rate(lambda: count(loader))


def albumentations_rate(recipe, folder):
    """It has no RandAugment, so DeiT draws twice from the nearest of its operations."""
    import cv2
    from albumentations.pytorch import ToTensorV2

    A = import_albumentations()
    if recipe == "deit":
        warping = {"interpolation": cv2.INTER_CUBIC, "fill": FILL, "p": 1}
        moves = [{"shear": {axis: (-5, 5), other: 0}} for axis, other in ("xy", "yx")]
        moves += [{"translate_px": {axis: (-30, 30), other: 0}} for axis, other in ("xy", "yx")]
        choices = [A.Affine(**move, **warping) for move in [*moves, {"rotate": (-9, 9)}]]
        choices += [A.ColorJitter(*spreads, p=1) for spreads in 0.27 * np.eye(3, 4)]
        choices += [A.NoOp(), A.Sharpen(p=1), A.Posterize(7, p=1), A.Solarize((0.7, 0.7), p=1)]
        choices += [A.AutoContrast(method="pil", p=1), A.Equalize(p=1)]
        steps = [A.RandomResizedCrop((SIZE, SIZE), interpolation=cv2.INTER_CUBIC), A.HorizontalFlip()]
        steps += [A.SomeOf(choices, 2, replace=True), A.Erasing(fill="random", p=0.25)]
    else:
        steps = [
            A.RandomResizedCrop((SIZE, SIZE)),
            A.HorizontalFlip(),
            A.ColorJitter(0.8, 0.8, 0.8, 0.2, p=0.8),
        ]
        steps += [A.ToGray(p=0.2), A.GaussianBlur((BLUR, BLUR), (0.1, 2), p=0.5)]
    chain = A.Compose([*steps, A.Normalize(MEAN, STD), ToTensorV2()])
    return _folder_rate(
        recipe,
        folder,
        lambda image: chain(image=image)["image"],
        loader=lambda path: cv2.imread(path, cv2.IMREAD_COLOR_RGB),
    )


def dali_rate(recipe, folder):
    """DALI has no MixUp, so torchvision mixes its batches. It erases with a constant."""
    import torch
    from nvidia.dali import fn, pipeline_def, types
    from nvidia.dali.auto_aug.rand_augment import rand_augment

    levels = {"mean": [255 * mean for mean in MEAN], "std": [255 * std for std in STD]}
    crop = {"random_area": [0.08, 1], "random_aspect_ratio": [3 / 4, 4 / 3]}
    building = pipeline_def(batch_size=BATCH, num_threads=CORES, device_id=None, enable_conditionals=True)

    def read():
        return fn.readers.file(file_root=folder, random_shuffle=True, initial_fill=256, name="files")

    @building
    def deit():
        files, labels = read()
        cubic = types.INTERP_CUBIC
        images = fn.resize(fn.decoders.image_random_crop(files, **crop), size=[SIZE, SIZE], interp_type=cubic)
        # Its warps offer nothing finer than bilinear sampling.
        images = rand_augment(images, 2, 9, shape=[SIZE, SIZE], interp_type=types.INTERP_LINEAR)
        if fn.random.coin_flip(probability=0.25):
            corner, sides = (fn.random.uniform(range=ends, shape=2) for ends in ([0, 0.5], [0.15, 0.57]))
            images = fn.erase(images, anchor=corner, shape=sides, normalized=True, axis_names="HW")
        return fn.crop_mirror_normalize(images, mirror=fn.random.coin_flip(), **levels), labels

    def view(images):
        images = fn.random_resized_crop(images, size=[SIZE, SIZE], **crop)
        if fn.random.coin_flip(probability=0.8):
            factors = {
                key: fn.random.uniform(range=[0.2, 1.8]) for key in ("brightness", "contrast", "saturation")
            }
            images = fn.color_twist(images, hue=fn.random.uniform(range=[-72, 72]), **factors)
        if fn.random.coin_flip(probability=0.2):
            images = fn.hsv(images, saturation=0)
        if fn.random.coin_flip():
            images = fn.gaussian_blur(images, window_size=BLUR, sigma=fn.random.uniform(range=[0.1, 2]))
        return fn.crop_mirror_normalize(images, mirror=fn.random.coin_flip(), **levels)

    @building
    def simclr():
        files, labels = read()
        images = fn.decoders.image(files)
        return view(images), labels, view(images)

    pipeline, mix = deit() if recipe == "deit" else simclr(), _mixing()
    pipeline.build()

    def step():
        images, labels, *_ = pipeline.run()
        if recipe == "deit":
            mix(torch.from_dlpack(images.as_tensor()), torch.from_numpy(labels.as_array()).long().view(-1))
        return len(labels)

    return steady_rate(lambda: sum(step() for _ in range(pipeline.epoch_size("files") // BATCH)))
