"""What to do to images and batches, under torchvision's names. Descriptions only: no pixels."""

from feedline.transforms.arguments import InterpolationMode
from feedline.transforms.colour import ColorJitter, Grayscale, Normalize, ToTensor
from feedline.transforms.compose import Compose, Lambda, Views
from feedline.transforms.geometry import (
    CenterCrop,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomRot90,
    RandomVerticalFlip,
    Resize,
)
from feedline.transforms.tokens import MaskTokens

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "Grayscale",
    "InterpolationMode",
    "Lambda",
    "MaskTokens",
    "Normalize",
    "Pad",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRot90",
    "RandomVerticalFlip",
    "Resize",
    "ToTensor",
    "Views",
]
