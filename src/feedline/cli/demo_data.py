"""The demo's training and test sets, and their chains."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline import transforms as T
from feedline.cli import output
from feedline.cli.measuring import measure
from feedline.cli.scanning import some_rows
from feedline.cli.sources import DataArgument
from feedline.columns.encoded import DecodingColumn
from feedline.data.dataset import Dataset, from_arrays
from feedline.errors import DataError
from feedline.partition.categories import has_one_value, is_real, scalars

SIDE = 32
_HELD_OUT = 0.2
_FEWEST_ROWS = 5
# A demo should end within a minute or so, whatever it is given.
_MOST_ARRAYS, _MOST_FILES, _MEASURED = 60_000, 5_000, 500


@dataclass
class Task:
    train: Dataset
    test: Dataset
    tested_on: str
    augment: list[Any]
    evaluate: list[Any]


def task_for(source: DataArgument | None, seed: int) -> Task:
    if source is None:
        train, test, tested_on = _digits(), None, ""
    else:
        train, test, tested_on = _opened(source)
    if test is None:
        if len(train) < _FEWEST_ROWS:
            raise ValueError(f"the demo needs at least {_FEWEST_ROWS} images, but there are {len(train)}")
        held = np.zeros(len(train), bool)
        held[some_rows(len(train), round(_HELD_OUT * len(train)), seed)] = True
        train, test, tested_on = train.subset(~held), train.subset(held), "held out at random"
    is_files = isinstance(train.source("image").column, DecodingColumn)
    most = _MOST_FILES if is_files else _MOST_ARRAYS
    if len(train) > most or len(test) > most // 5:
        output.note(f"To be quick, the demo takes at most {most:,} training and {most // 5:,} test images.")
    train = train.subset(some_rows(len(train), most, seed))
    test = test.subset(some_rows(len(test), most // 5, seed))
    train, test = _numbered(train, test)
    if is_files:
        train, test = train.resized(3 * SIDE), test.resized(3 * SIDE)
    return Task(train, test, tested_on, *_chains(train, is_files))


def _digits() -> Dataset:
    try:
        from sklearn.datasets import load_digits
    except ImportError:
        raise ImportError(
            "the digits come with scikit-learn: pip install 'feedline[demo]', or give DATA"
        ) from None
    digits = load_digits()
    return from_arrays(image=(digits.images * 255 / 16).round().astype(np.uint8), label=digits.target)


def _opened(source: DataArgument) -> tuple[Dataset, Dataset | None, str]:
    train = source.open(None)
    if not _is_labelled(train):
        raise ValueError(f"the demo needs images that each have a class, but {source} is {train!r}")
    for split in ("test", "val", "valid"):
        if split in source.splits and split != source.chosen(None):
            try:
                test = source.open(split)
            except DataError as error:
                output.note(f"warning: the {split} split is not used: {error}")
                continue
            if _is_labelled(test) and len(test):
                return train, test, f"the {split} split"
    return train, None, ""


def _is_labelled(dataset: Dataset) -> bool:
    if not {"image", "label"} <= set(dataset.columns) or not has_one_value(dataset.source("label").column):
        return False
    return not is_real(scalars(dataset, "label"))


def _numbered(train: Dataset, test: Dataset) -> tuple[Dataset, Dataset]:
    """With the classes that occur numbered from 0. Sets that number them differently are matched by name."""
    parts, by_name = (train, test), train.classes and test.classes and train.classes != test.classes
    labels = [scalars(part, "label") for part in parts]
    if by_name:
        labels = [np.array(part.classes)[own] for part, own in zip(parts, labels, strict=True)]
    values, codes = np.unique(np.concatenate(labels), return_inverse=True)
    known = {} if by_name else dict(enumerate(train.classes or ()))
    names = [str(known.get(value, value)) for value in values.tolist()]
    return (
        train.select("image").with_column("label", codes[: len(train)], names),
        test.select("image").with_column("label", codes[len(train) :], names),
    )


def _chains(train: Dataset, is_files: bool) -> tuple[list[Any], list[Any]]:
    """For training and for testing. Colour images are flipped; grey ones may be writing."""
    found = measure(train.source("image"), some_rows(len(train), _MEASURED))
    if not len(found.sizes):
        raise DataError(found.unreadable[0])
    if not np.isfinite(found.mean).all():
        raise DataError("the images have NaN or infinite pixels: 'feedline check' lists them")
    normalize = T.Normalize(found.mean.tolist(), np.maximum(found.std, 0.01).tolist())
    flip = [T.RandomHorizontalFlip()] if len(found.mean) > 1 and not is_files else []
    size = np.minimum(found.sizes.max(axis=0), SIDE).tolist()
    if found.sizes.max() > 2 * SIDE:
        crop = T.RandomResizedCrop(SIDE, scale=(0.6, 1))
        return [crop, T.RandomHorizontalFlip(), normalize], [T.Resize(SIDE), T.CenterCrop(SIDE), normalize]
    resize = [T.Resize(size)] if is_files or found.sizes.max() > SIDE else []
    return [*resize, T.RandomCrop(size, padding=1, padding_mode="edge"), *flip, normalize], [
        *resize,
        normalize,
    ]
