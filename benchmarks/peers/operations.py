"""The transforms that are timed alone, as each library spells them."""

import random

import numpy as np

from benchmarks.workloads import MEAN, STD

SIDE, SMALL, CLASSES = 224, 160, 10

# The name and arguments that Feedline and torchvision share.
ARGUMENTS = {
    "crop": ("RandomCrop", {"size": SMALL}),
    "pad": ("Pad", {"padding": 16}),
    "flip": ("RandomHorizontalFlip", {"p": 1}),
    "quarter-turn": ("RandomRot90", {}),
    "resize": ("Resize", {"size": SMALL}),
    "resized-crop": ("RandomResizedCrop", {"size": SIDE}),
    "rotate": ("RandomRotation", {"degrees": 30}),
    "rotate-bilinear": ("RandomRotation", {"degrees": 30, "interpolation": 2}),
    "rotate-bicubic": ("RandomRotation", {"degrees": 30, "interpolation": 3}),
    "affine": ("RandomAffine", {"degrees": 30, "translate": (0.1, 0.1), "scale": (0.8, 1.2), "shear": 10}),
    "perspective": ("RandomPerspective", {"p": 1}),
    "jitter": ("ColorJitter", {"brightness": 0.4, "contrast": 0.4, "saturation": 0.4}),
    "hue": ("ColorJitter", {"hue": 0.2}),
    "grey": ("RandomGrayscale", {"p": 1}),
    "invert": ("RandomInvert", {"p": 1}),
    "solarize": ("RandomSolarize", {"threshold": 128, "p": 1}),
    "posterize": ("RandomPosterize", {"bits": 4, "p": 1}),
    "autocontrast": ("RandomAutocontrast", {"p": 1}),
    "equalize": ("RandomEqualize", {"p": 1}),
    "sharpness": ("RandomAdjustSharpness", {"sharpness_factor": 2, "p": 1}),
    "blur": ("GaussianBlur", {"kernel_size": 23}),
    "blur-3": ("GaussianBlur", {"kernel_size": 3}),
    "noise": ("GaussianNoise", {}),
    "erasing": ("RandomErasing", {"p": 1}),
    "cutout": ("Cutout", {"size": 64}),
    "normalize": ("Normalize", {"mean": MEAN, "std": STD}),
    "randaugment": ("RandAugment", {}),
    "trivialaugment": ("TrivialAugmentWide", {}),
    "autoaugment": ("AutoAugment", {}),
    "mixup": ("MixUp", {"num_classes": CLASSES}),
    "cutmix": ("CutMix", {"num_classes": CLASSES}),
}
OF_BATCHES = {"mixup", "cutmix"}
IN_FLOATS = {"normalize", *OF_BATCHES}
NOT_ON_PILLOW = {"noise", "erasing", "normalize"}
NOT_ON_TENSORS = {"rotate-bicubic"}
NOT_IN_TORCHVISION = {"quarter-turn", "cutout"}
NOT_IN_ALBUMENTATIONS = {"randaugment", "trivialaugment", "autoaugment", *OF_BATCHES}
# OpenCV has no one call for these. Albumentations makes them from several.
NOT_IN_OPENCV = {
    "jitter",
    "hue",
    "autocontrast",
    "equalize",
    "noise",
    "erasing",
    "cutout",
    "normalize",
}
NOT_IN_OPENCV |= NOT_IN_ALBUMENTATIONS


def _made_by(module, lacking=()):
    return {
        name: getattr(module, kind)(**options)
        for name, (kind, options) in ARGUMENTS.items()
        if name not in lacking
    }


def of_feedline():
    from feedline import transforms

    return _made_by(transforms)


def of_torchvision():
    from torchvision.transforms import v2

    return _made_by(v2, NOT_IN_TORCHVISION)


def import_albumentations():
    """On one thread, and without its check for updates."""
    import os

    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations
    import cv2

    cv2.setNumThreads(0)
    return albumentations


def of_albumentations():
    A = import_albumentations()
    same = {"brightness": (1, 1), "contrast": (1, 1), "saturation": (1, 1)}
    return {
        "crop": A.RandomCrop(SMALL, SMALL),
        "pad": A.Pad(16),
        "flip": A.HorizontalFlip(p=1),
        "quarter-turn": A.RandomRotate90(p=1),
        "resize": A.Resize(SMALL, SMALL),
        "resized-crop": A.RandomResizedCrop((SIDE, SIDE)),
        "rotate": A.Rotate(30, interpolation=0, p=1),
        "rotate-bilinear": A.Rotate(30, interpolation=1, p=1),
        "rotate-bicubic": A.Rotate(30, interpolation=2, p=1),
        "affine": A.Affine((0.8, 1.2), (-0.1, 0.1), None, (-30, 30), (-10, 10), interpolation=0, p=1),
        "perspective": A.Perspective(p=1),
        "jitter": A.ColorJitter(0.4, 0.4, 0.4, 0, p=1),
        "hue": A.ColorJitter(**same, hue=0.2, p=1),
        "grey": A.ToGray(p=1),
        "invert": A.InvertImg(p=1),
        "solarize": A.Solarize(p=1),
        "posterize": A.Posterize(4, p=1),
        "autocontrast": A.AutoContrast(method="pil", p=1),
        "equalize": A.Equalize(p=1),
        "sharpness": A.Sharpen(p=1),
        "blur": A.GaussianBlur((23, 23), (0.1, 2), p=1),
        "blur-3": A.GaussianBlur((3, 3), (0.1, 2), p=1),
        "noise": A.GaussNoise((0.1, 0.1), p=1),
        "erasing": A.Erasing(p=1),
        "cutout": A.CoarseDropout((1, 1), (64, 64), (64, 64), p=1),
        "normalize": A.Normalize(MEAN, STD),
    }


def of_opencv():
    """Functions of (image, result), where the result is None or memory to write to."""
    import cv2

    cv2.setNumThreads(0)
    size, levels = (SIDE, SIDE), np.arange(256, dtype=np.uint8)
    corners = np.float32([[0, 0], [SIDE, 0], [SIDE, SIDE], [0, SIDE]])
    inwards = np.float32([[1, 1], [-1, 1], [-1, -1], [1, -1]]) * SIDE / 4
    solarized = np.where(levels < 128, levels, ~levels)
    sharpening = np.float32([[-1, -1, -1], [-1, 21, -1], [-1, -1, -1]]) / 13

    def rotating(flags, spread=0.0):
        def rotate(image, result):
            angle, scale = random.uniform(-30, 30), random.uniform(1 - spread, 1 + spread)
            matrix = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), angle, scale)
            return cv2.warpAffine(image, matrix, size, result, flags)

        return rotate

    def perspective(image, result):
        moved = corners + inwards * np.random.random((4, 2)).astype(np.float32)
        return cv2.warpPerspective(image, cv2.getPerspectiveTransform(corners, moved), size, result)

    def crop(image, _, side=SMALL):
        top, left = random.randint(0, SIDE - side), random.randint(0, SIDE - side)
        return image[top : top + side, left : left + side]

    def resized_crop(image, result):
        return cv2.resize(crop(image, None, int(SIDE * random.uniform(0.08, 1) ** 0.5)), size, result)

    def quarter_turn(image, result):
        turn = random.randrange(4)
        return cv2.rotate(image, turn, result) if turn < 3 else cv2.copyTo(image, None, result)

    return {
        "crop": crop,
        "pad": lambda x, result: cv2.copyMakeBorder(x, 16, 16, 16, 16, cv2.BORDER_CONSTANT, result),
        "flip": lambda x, result: cv2.flip(x, 1, result),
        "quarter-turn": quarter_turn,
        # Its only antialiased way of shrinking.
        "resize": lambda x, result: cv2.resize(x, (SMALL, SMALL), result, interpolation=cv2.INTER_AREA),
        "resized-crop": resized_crop,
        "rotate": rotating(cv2.INTER_NEAREST),
        "rotate-bilinear": rotating(cv2.INTER_LINEAR),
        "rotate-bicubic": rotating(cv2.INTER_CUBIC),
        "affine": rotating(cv2.INTER_NEAREST, 0.2),
        "perspective": perspective,
        "grey": lambda x, result: cv2.cvtColor(
            cv2.cvtColor(x, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB, result
        ),
        "invert": cv2.bitwise_not,
        "solarize": lambda x, result: cv2.LUT(x, solarized, result),
        "posterize": lambda x, result: np.bitwise_and(x, 0xF0, result),
        "sharpness": lambda x, result: cv2.filter2D(x, -1, sharpening, result),
        "blur": lambda x, result: cv2.GaussianBlur(x, (23, 23), random.uniform(0.1, 2), result),
        "blur-3": lambda x, result: cv2.GaussianBlur(x, (3, 3), random.uniform(0.1, 2), result),
    }
