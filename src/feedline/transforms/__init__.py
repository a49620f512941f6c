"""What to do to images and batches, under torchvision's names. Descriptions only: no pixels."""

from feedline.transforms.arguments import InterpolationMode
from feedline.transforms.choice import RandomApply, RandomChoice
from feedline.transforms.colour import ColorJitter, Grayscale, Normalize, ToTensor
from feedline.transforms.compose import Compose, Lambda, Views
from feedline.transforms.degrading import (
    Cutout,
    GaussianBlur,
    GaussianNoise,
    PillowGaussianBlur,
    RandomErasing,
)
from feedline.transforms.detection import (
    RandomIoUCrop,
    RandomPhotometricDistort,
    RandomZoomOut,
    SanitizeBoundingBoxes,
)
from feedline.transforms.geometry import (
    CenterCrop,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomRot90,
    RandomVerticalFlip,
)
from feedline.transforms.mixing import CutMix, MixUp
from feedline.transforms.mosaic import Mosaic
from feedline.transforms.policies import AutoAugment, AutoAugmentPolicy, RandAugment, TrivialAugmentWide
from feedline.transforms.resizing import RandomResizedCrop, Resize
from feedline.transforms.scaling import Letterbox, RandomResize, RandomShortestSize, ScaleJitter
from feedline.transforms.timm_policy import TimmRandAugment
from feedline.transforms.tokens import MaskTokens
from feedline.transforms.tone import (
    RandomAdjustSharpness,
    RandomAutocontrast,
    RandomEqualize,
    RandomGrayscale,
    RandomInvert,
    RandomPosterize,
    RandomSolarize,
)
from feedline.transforms.warps import RandomAffine, RandomPerspective, RandomRotation

__all__ = [
    "AutoAugment",
    "AutoAugmentPolicy",
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "CutMix",
    "Cutout",
    "GaussianBlur",
    "GaussianNoise",
    "Grayscale",
    "InterpolationMode",
    "Lambda",
    "Letterbox",
    "MaskTokens",
    "MixUp",
    "Mosaic",
    "Normalize",
    "Pad",
    "PillowGaussianBlur",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomIoUCrop",
    "RandomPerspective",
    "RandomPhotometricDistort",
    "RandomPosterize",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRot90",
    "RandomRotation",
    "RandomShortestSize",
    "RandomSolarize",
    "RandomVerticalFlip",
    "RandomZoomOut",
    "Resize",
    "SanitizeBoundingBoxes",
    "ScaleJitter",
    "TimmRandAugment",
    "ToTensor",
    "TrivialAugmentWide",
    "Views",
]
