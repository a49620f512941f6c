"""AutoAugment's learned policies, from the appendix of Cubuk et al. (2019)."""

import functools

import numpy as np

from feedline.aliases import Array

OPERATIONS = (
    *("Identity", "ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate"),
    *("Brightness", "Color", "Contrast", "Sharpness"),
    *("Posterize", "Solarize", "AutoContrast", "Equalize", "Invert"),
)

# Two operations a sub-policy, each with its probability in tenths and, if it has one, its magnitude in 0..9.
_POLICIES = {
    "imagenet": """
        Posterize 4 8, Rotate 6 9;         Solarize 6 5, AutoContrast 6;      Equalize 8, Equalize 6;
        Posterize 6 7, Posterize 6 6;      Equalize 4, Solarize 2 4;          Equalize 4, Rotate 8 8;
        Solarize 6 3, Equalize 6;          Posterize 8 5, Equalize 10;        Rotate 2 3, Solarize 6 8;
        Equalize 6, Posterize 4 6;         Rotate 8 8, Color 4 0;             Rotate 4 9, Equalize 6;
        Equalize 0, Equalize 8;            Invert 6, Equalize 10;             Color 6 4, Contrast 10 8;
        Rotate 8 8, Color 10 2;            Color 8 8, Solarize 8 7;           Sharpness 4 7, Invert 6;
        ShearX 6 5, Equalize 10;           Color 4 0, Equalize 6;             Equalize 4, Solarize 2 4;
        Solarize 6 5, AutoContrast 6;      Invert 6, Equalize 10;             Color 6 4, Contrast 10 8;
        Equalize 8, Equalize 6
    """,
    "cifar10": """
        Invert 1, Contrast 2 6;            Rotate 7 2, TranslateX 3 9;        Sharpness 8 1, Sharpness 9 3;
        ShearY 5 8, TranslateY 7 9;        AutoContrast 5, Equalize 9;        ShearY 2 7, Posterize 3 7;
        Color 4 3, Brightness 6 7;         Sharpness 3 9, Brightness 7 9;     Equalize 6, Equalize 5;
        Contrast 6 7, Sharpness 6 5;       Color 7 7, TranslateX 5 8;         Equalize 3, AutoContrast 4;
        TranslateY 4 3, Sharpness 2 6;     Brightness 9 6, Color 2 8;         Solarize 5 2, Invert 0;
        Equalize 2, AutoContrast 6;        Equalize 2, Equalize 6;            Color 9 9, Equalize 6;
        AutoContrast 8, Solarize 2 8;      Brightness 1 3, Color 7 0;         Solarize 4 5, AutoContrast 9;
        TranslateY 9 9, TranslateY 7 9;    AutoContrast 9, Solarize 8 3;      Equalize 8, Invert 1;
        TranslateY 7 9, AutoContrast 9
    """,
    "svhn": """
        ShearX 9 4, Invert 2;              ShearY 9 8, Invert 7;              Equalize 6, Solarize 6 6;
        Invert 9, Equalize 6;              Equalize 6, Rotate 9 3;            ShearX 9 4, AutoContrast 8;
        ShearY 9 8, Invert 4;              ShearY 9 5, Solarize 2 6;          Invert 9, AutoContrast 8;
        Equalize 6, Rotate 9 3;            ShearX 9 4, Solarize 3 3;          ShearY 8 8, Invert 7;
        Equalize 9, TranslateY 6 6;        Invert 9, Equalize 6;              Contrast 3 3, Rotate 8 4;
        Invert 8, TranslateY 0 2;          ShearY 7 6, Solarize 4 8;          Invert 6, Rotate 8 4;
        ShearY 3 7, TranslateX 9 3;        ShearX 1 6, Invert 6;              Solarize 7 2, TranslateY 6 7;
        ShearY 8 4, Invert 8;              ShearX 7 9, TranslateY 8 3;        ShearY 8 5, AutoContrast 7;
        ShearX 7 2, Invert 1
    """,
}


@functools.cache
def sub_policies(policy: str) -> Array:
    """(25, 2, 3): each step's place in OPERATIONS, probability in tenths, and magnitude."""
    steps = [step.split() for pair in _POLICIES[policy].split(";") for step in pair.split(",")]
    rows = [(OPERATIONS.index(name), int(tenths), int(*magnitude)) for name, tenths, *magnitude in steps]
    return np.array(rows).reshape(-1, 2, 3)
