"""The standard chains. Each function returns a new list, to use as it is or to edit."""

from typing import Any

from feedline import transforms as T
from feedline.catalog.names import entry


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


def _cifar(train: bool, size: int, name: str) -> list[Any]:
    geometry = [T.RandomCrop(size, padding=4), T.RandomHorizontalFlip()] if train else [T.CenterCrop(size)]
    return [*geometry, normalize(name)]
