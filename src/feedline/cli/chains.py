"""The chain that `--preset` names, fitted to a data set, or the user's own."""

import importlib
import inspect
import re
import runpy
import sys
from pathlib import Path
from typing import Any

import numpy as np

import feedline
from feedline import presets
from feedline import transforms as T
from feedline.columns.encoded import DecodingColumn
from feedline.data.dataset import Dataset
from feedline.errors import one_of, suggestion
from feedline.read.common import existing
from feedline.transforms.chain import Chain, with_parts
from feedline.transforms.choice import BatchChoice

_LARGEST_PADDED = 96


def chain_for(dataset: Dataset, preset: str, size: int | None) -> list[Any]:
    if not re.fullmatch(r"[\w-]+", preset):
        if size:
            raise ValueError("--size does not apply to a chain of your own")
        own = Chain(_users_chain(preset))
        return [*own.per_image, *own.per_batch]
    name = one_of("--preset", preset.lower().replace("-", "_"), ["auto", "none", *_preset_names()])
    if "image" not in dataset.columns:
        if name not in ("auto", "none") or size:
            raise ValueError(
                f"--preset and --size are for images, but the columns are {list(dataset.columns)}"
            )
        return []
    if name == "none":
        return [T.Resize((size, size))] if size else []
    if name == "auto":
        return _crop_and_flip(dataset, size)
    make = getattr(presets, name)
    parameters = inspect.signature(make).parameters
    if size and "size" not in parameters:
        raise ValueError(f"--size does not apply to the preset {name}")
    given: dict[str, int] = {"size": size} if size else {}
    if "num_classes" in parameters and "label" in dataset.columns:
        given["num_classes"] = len(dataset.classes or ()) or int(dataset.column("label").max()) + 1
    chain = make(**given)
    normalize = normalization(chain)
    is_grey = (*dataset.source("image").column.shape, 1)[2] == 1
    return [T.Grayscale(3), *chain] if is_grey and normalize and np.size(normalize.mean) == 3 else chain


def normalization(chain: list[Any]) -> T.Normalize | None:
    return next((step for step in with_parts(Chain(chain).per_image) if isinstance(step, T.Normalize)), None)


def step_names(chain: list[Any]) -> str:
    return ", ".join(map(_name_of, chain))


def _name_of(step: Any) -> str:
    if not isinstance(step, BatchChoice):
        return type(step).__name__
    return " or ".join(" + ".join(map(_name_of, option)) or "nothing" for option in step.chains)


def _users_chain(text: str) -> Any:
    """From `file.py:name` or `module:name`, a chain or a function that makes one; or from Python in terms of T."""
    named = re.fullmatch(r"(.+\.py|[\w.]+):(\w+)", text)
    if not named:
        try:
            return eval(text, {"T": T, "fl": feedline})  # The user's own words, from the command line.
        except (SyntaxError, NameError, AttributeError) as error:
            raise ValueError(
                f"{text!r} is no preset, no file.py:name, and no chain such as "
                f"'T.Resize(64), T.RandomCrop(56)': {error}"
            ) from None
    place, name = named.groups()
    is_file = place.endswith(".py")
    sys.path.insert(0, str(existing(place).resolve().parent if is_file else Path.cwd()))
    defined = runpy.run_path(place) if is_file else vars(importlib.import_module(place))
    if name not in defined:
        raise ValueError(f"{place} does not define {name}.{suggestion(name, defined)}")
    return defined[name]() if inspect.isfunction(defined[name]) else defined[name]


def _preset_names() -> list[str]:
    functions = inspect.getmembers(presets, inspect.isfunction)
    own = [name for name, function in functions if function.__module__ == presets.__name__]
    return [name for name in own if not name.startswith("_") and name != "normalize"]


def _crop_and_flip(dataset: Dataset, size: int | None) -> list[Any]:
    """As for CIFAR where the images are small, and as for ImageNet otherwise. Grey ones may be writing."""
    column = dataset.source("image").column
    height, width, channels = (*column.shape, 1)[:3]
    flip = [T.RandomHorizontalFlip()] if channels > 1 else []
    if size or _typical_side(dataset) > _LARGEST_PADDED:
        has_objects = any(
            dataset.source(name).column.kind in ("boxes", "keypoints") for name in dataset.columns
        )
        return [T.RandomResizedCrop(size or 224, (0.5 if has_objects else 0.08, 1)), *flip]
    equal = [T.Resize((height, width))] if isinstance(column, DecodingColumn) else []
    return [*equal, T.RandomCrop((height, width), padding=max(min(height, width) // 8, 1)), *flip]


def _typical_side(dataset: Dataset) -> int:
    """The longest side among a few images, and the first's."""
    images = dataset.source("image")
    rows = np.unique(np.linspace(0, len(dataset) - 1, 8).astype(np.int64))
    return max(int(images.column.open_images(images.locate(rows)).sizes.max()), *images.column.shape[:2])
