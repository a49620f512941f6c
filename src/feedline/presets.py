"""The standard chains. Each function returns a new list, to use as it is or to edit."""

from typing import Any

from feedline import transforms as T
from feedline.catalog.names import entry
from feedline.errors import one_of


def normalize(name: str) -> T.Normalize:
    """With the channel means and deviations of a catalogue entry."""
    found = entry(name)
    if found.mean is None:
        raise ValueError(f"the catalogue has no statistics for {name!r}")
    return T.Normalize(found.mean, found.std)


def mnist() -> list[Any]:
    return [normalize("mnist")]


def cifar10(train: bool = True, size: int = 32) -> list[Any]:
    """For training, a crop from the image padded by 4 and a flip (He et al., 2016)."""
    return _cifar(train, size, "cifar10")


def cifar100(train: bool = True, size: int = 32) -> list[Any]:
    return _cifar(train, size, "cifar100")


def imagenet(train: bool = True, size: int = 224, jitter: float = 0.0) -> list[Any]:
    """For training, a random resized crop, a flip and any colour jitter. Otherwise the central 87.5%."""
    if not train:
        return [T.Resize(round(size / 0.875)), T.CenterCrop(size), normalize("imagenet")]
    colour = [T.ColorJitter(jitter, jitter, jitter)] if jitter else []
    return [T.RandomResizedCrop(size), T.RandomHorizontalFlip(), *colour, normalize("imagenet")]


def deit(size: int = 224, num_classes: int = 1000) -> list[Any]:
    """The steps of Touvron et al. (2021), with torchvision's RandAugment. Labels come out soft."""
    standard = normalize("imagenet")
    mean_colour = [round(255 * mean) for mean in standard.mean]
    return [
        T.RandomResizedCrop(size, interpolation="bicubic"),
        T.RandomHorizontalFlip(),
        T.RandAugment(interpolation="bicubic", fill=mean_colour),
        standard,
        T.RandomErasing(0.25, value="random"),
        T.RandomChoice([T.MixUp(alpha=0.8, num_classes=num_classes), T.CutMix(num_classes=num_classes)]),
    ]


def simclr(size: int = 224, strength: float = 1.0) -> list[Any]:
    """Two views of each image (Chen et al., 2020). `strength` scales the colour jitter."""
    jitter = T.ColorJitter(0.8 * strength, 0.8 * strength, 0.8 * strength, 0.2 * strength)
    view = [
        T.RandomResizedCrop(size),
        T.RandomHorizontalFlip(),
        T.RandomApply([jitter], 0.8),
        T.RandomGrayscale(0.2),
        T.RandomApply([T.GaussianBlur(size // 10 | 1)], 0.5),
    ]
    return [T.Views(view, view), normalize("imagenet")]


def trivial_augment(name: str = "cifar10", size: int | None = None) -> list[Any]:
    """The training chain of "cifar10", "cifar100" or "imagenet" with TrivialAugment (Müller and Hutter, 2021).

    On CIFAR, Cutout follows.
    """
    if one_of("name", name, ("cifar10", "cifar100", "imagenet")) == "imagenet":
        *geometry, standard = imagenet(size=size or 224)
        return [*geometry, T.TrivialAugmentWide(interpolation="bilinear"), standard]
    *geometry, standard = _cifar(True, size or 32, name)
    return [*geometry, T.TrivialAugmentWide(), standard, T.Cutout(16)]


def _cifar(train: bool, size: int, name: str) -> list[Any]:
    geometry = [T.RandomCrop(size, padding=4), T.RandomHorizontalFlip()] if train else [T.CenterCrop(size)]
    return [*geometry, normalize(name)]
