"""The standard chains. Each function returns a new list, to use as it is or to edit."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from feedline import transforms as T
from feedline.catalog.names import entry
from feedline.errors import one_of
from feedline.transforms.arguments import listed
from feedline.transforms.base import BatchTransform, Transform
from feedline.transforms.scaling import RandomSizeCrop

Steps: TypeAlias = list[Transform | BatchTransform]

_DETR_SIDES = tuple(range(480, 801, 32))


def normalize(name: str) -> T.Normalize:
    """Normalise with the channel means and deviations of a data set in the catalogue.

    Parameters
    ----------
    name : str
        Its name, such as "cifar10".

    Returns
    -------
    Normalize
        The transform.

    Examples
    --------
    >>> fl.presets.normalize("imagenet").mean
    (0.485, 0.456, 0.406)
    """
    found = entry(name)
    if found.mean is None or found.std is None:
        raise ValueError(f"the catalogue has no statistics for {name!r}")
    return T.Normalize(found.mean, found.std)


def mnist() -> Steps:
    """Normalise with MNIST's statistics.

    Returns
    -------
    list of transforms
        A new list, to use as it is or to edit.

    Examples
    --------
    >>> [type(step).__name__ for step in fl.presets.mnist()]
    ['Normalize']
    """
    return [normalize("mnist")]


def cifar10(train: bool = True, size: int = 32) -> Steps:
    """For CIFAR-10: a crop from the image padded by 4, a flip and normalisation (He et al., 2016).

    Parameters
    ----------
    train : bool
        Whether it is for training, and so augments.
    size : int
        The side of the result.

    Returns
    -------
    list of transforms
        A new list, to use as it is or to edit.

    Examples
    --------
    >>> [type(step).__name__ for step in fl.presets.cifar10()]
    ['RandomCrop', 'RandomHorizontalFlip', 'Normalize']
    """
    return _cifar(train, size, "cifar10")


def cifar100(train: bool = True, size: int = 32) -> Steps:
    """For CIFAR-100: a crop from the image padded by 4, a flip and normalisation (He et al., 2016).

    Parameters
    ----------
    train : bool
        Whether it is for training, and so augments.
    size : int
        The side of the result.

    Returns
    -------
    list of transforms
        A new list, to use as it is or to edit.

    Examples
    --------
    >>> [type(step).__name__ for step in fl.presets.cifar100()]
    ['RandomCrop', 'RandomHorizontalFlip', 'Normalize']
    """
    return _cifar(train, size, "cifar100")


def imagenet(train: bool = True, size: int = 224, jitter: float = 0.0) -> Steps:
    """For ImageNet: a random resized crop and a flip, or else the central 87.5%; then normalisation.

    Parameters
    ----------
    train : bool
        Whether it is for training, and so augments.
    size : int
        The side of the result.
    jitter : float
        The spread of brightness, contrast and saturation in training.

    Returns
    -------
    list of transforms
        A new list, to use as it is or to edit.

    Examples
    --------
    >>> [type(step).__name__ for step in fl.presets.imagenet(train=False)]
    ['Resize', 'CenterCrop', 'Normalize']
    """
    if not train:
        return [T.Resize(round(size / 0.875)), T.CenterCrop(size), normalize("imagenet")]
    colour = [T.ColorJitter(jitter, jitter, jitter)] if jitter else []
    return [T.RandomResizedCrop(size), T.RandomHorizontalFlip(), *colour, normalize("imagenet")]


def deit(size: int = 224, num_classes: int = 1000) -> Steps:
    """DeiT's steps (Touvron et al., 2021), with torchvision's RandAugment. Labels come out soft.

    Parameters
    ----------
    size : int
        The side of the result.
    num_classes : int
        How many classes the soft labels have.

    Returns
    -------
    list of transforms
        A new list, to use as it is or to edit.

    Examples
    --------
    >>> len(fl.presets.deit())
    6
    """
    standard = normalize("imagenet")
    mean_colour = [round(255 * mean) for mean in listed(standard.mean)]
    return [
        T.RandomResizedCrop(size, interpolation="bicubic"),
        T.RandomHorizontalFlip(),
        T.RandAugment(interpolation="bicubic", fill=mean_colour),
        standard,
        T.RandomErasing(0.25, value="random"),
        T.RandomChoice([T.MixUp(alpha=0.8, num_classes=num_classes), T.CutMix(num_classes=num_classes)]),
    ]


def simclr(size: int = 224, strength: float = 1.0) -> Steps:
    """Two views of each image, as SimCLR makes them (Chen et al., 2020).

    Parameters
    ----------
    size : int
        The side of the result.
    strength : float
        A factor for the colour jitter.

    Returns
    -------
    list of transforms
        A new list, to use as it is or to edit.

    Examples
    --------
    >>> [type(step).__name__ for step in fl.presets.simclr()]
    ['Views', 'Normalize']
    """
    jitter = T.ColorJitter(0.8 * strength, 0.8 * strength, 0.8 * strength, 0.2 * strength)
    view = [
        T.RandomResizedCrop(size),
        T.RandomHorizontalFlip(),
        T.RandomApply([jitter], 0.8),
        T.RandomGrayscale(0.2),
        T.RandomApply([T.GaussianBlur(size // 10 | 1)], 0.5),
    ]
    return [T.Views(view, view), normalize("imagenet")]


def trivial_augment(
    name: Literal["cifar10", "cifar100", "imagenet"] = "cifar10", size: int | None = None
) -> Steps:
    """A training chain with TrivialAugment (Müller and Hutter, 2021), which on CIFAR ends with Cutout.

    Parameters
    ----------
    name : {"cifar10", "cifar100", "imagenet"}
        Whose chain it is added to.
    size : int, optional
        The side of the result. By default 32, or 224 for ImageNet.

    Returns
    -------
    list of transforms
        A new list, to use as it is or to edit.

    Examples
    --------
    >>> len(fl.presets.trivial_augment())
    5
    """
    if one_of("name", name, ("cifar10", "cifar100", "imagenet")) == "imagenet":
        *geometry, standard = imagenet(size=size or 224)
        return [*geometry, T.TrivialAugmentWide(interpolation="bilinear"), standard]
    *geometry, standard = _cifar(True, size or 32, name)
    return [*geometry, T.TrivialAugmentWide(), standard, T.Cutout(16)]


def ssd(train: bool = True, size: int = 300) -> Steps:
    """SSD's steps (Liu et al., 2016): distort the colours, zoom out, crop by the boxes, resize, flip and normalise.

    Parameters
    ----------
    train : bool
        Whether it is for training, and so augments.
    size : int
        The side of the result.

    Returns
    -------
    list of transforms
        A new list, to use as it is or to edit.

    Examples
    --------
    >>> [type(step).__name__ for step in fl.presets.ssd(train=False)]
    ['Resize', 'Normalize']
    """
    standard = normalize("imagenet")
    if not train:
        return [T.Resize((size, size)), standard]
    return [
        T.RandomPhotometricDistort(),
        T.RandomZoomOut(fill=(123, 117, 104)),
        T.RandomIoUCrop(),
        T.Resize((size, size)),
        T.RandomHorizontalFlip(),
        T.SanitizeBoundingBoxes(),
        standard,
    ]


def detr(train: bool = True, sizes: Sequence[int] = _DETR_SIDES, max_size: int = 1333) -> Steps:
    """DETR's steps (Carion et al., 2020): a flip, a crop for half of the images, many scales, and normalisation.

    Images keep their proportions, so load them with ``pad={"image": 0}`` or ``collate="list"``.

    Parameters
    ----------
    train : bool
        Whether it is for training, and so augments.
    sizes : sequence of int
        The shorter sides to draw from. The largest is for evaluation.
    max_size : int
        The most that the longer side may be.

    Returns
    -------
    list of transforms
        A new list, to use as it is or to edit.

    Examples
    --------
    >>> [type(step).__name__ for step in fl.presets.detr(train=False)]
    ['Resize', 'Normalize']
    """
    standard = normalize("imagenet")
    if not train:
        return [T.Resize(max(sizes), max_size=max_size), standard]
    crop = [T.RandomShortestSize((400, 500, 600)), RandomSizeCrop(384, 600)]
    return [T.RandomHorizontalFlip(), T.RandomApply(crop), T.RandomShortestSize(sizes, max_size), standard]


def yolo(train: bool = True, size: int = 640, mosaic: float = 1.0) -> Steps:
    """Steps like YOLO's: colour jitter, a scale of 0.75 to 1.5, a crop, a flip and Mosaic; or else Letterbox.

    Pixels stay in 0..1, as those models take them.

    Parameters
    ----------
    train : bool
        Whether it is for training, and so augments.
    size : int
        The side of the result.
    mosaic : float
        Mosaic's probability. YOLO sets it to 0 for the last epochs.

    Returns
    -------
    list of transforms
        A new list, to use as it is or to edit.

    Examples
    --------
    >>> [type(step).__name__ for step in fl.presets.yolo(train=False)]
    ['Letterbox']
    """
    if not train:
        return [T.Letterbox(size)]
    return [
        T.ColorJitter(brightness=0.4, saturation=0.7, hue=0.015),
        T.ScaleJitter((size, size), (0.75, 1.5)),
        T.RandomCrop(size, pad_if_needed=True, fill={"image": 114, "mask": 255}),
        T.RandomHorizontalFlip(),
        T.SanitizeBoundingBoxes(2),
        *([T.Mosaic(mosaic)] if mosaic else []),
    ]


def segmentation(train: bool = True, size: int = 480, ignore: int = 255) -> Steps:
    """The steps of torchvision's segmentation models: a scale of 0.5 to 2, a crop, a flip and normalisation.

    Parameters
    ----------
    train : bool
        Whether it is for training, and so augments.
    size : int
        The side of the crop. For evaluation, whole images are resized to 520/480 of it.
    ignore : int
        The id that masks get where the image is padded.

    Returns
    -------
    list of transforms
        A new list, to use as it is or to edit.

    Examples
    --------
    >>> [type(step).__name__ for step in fl.presets.segmentation()]
    ['RandomResize', 'RandomCrop', 'RandomHorizontalFlip', 'Normalize']
    """
    standard, base = normalize("imagenet"), round(size * 520 / 480)
    if not train:
        return [T.Resize((base, base)), standard]
    crop = T.RandomCrop(size, pad_if_needed=True, fill={"image": 0, "mask": ignore})
    return [T.RandomResize(max(base // 2, 1), 2 * base), crop, T.RandomHorizontalFlip(), standard]


def _cifar(train: bool, size: int, name: str) -> Steps:
    geometry = [T.RandomCrop(size, padding=4), T.RandomHorizontalFlip()] if train else [T.CenterCrop(size)]
    return [*geometry, normalize(name)]
