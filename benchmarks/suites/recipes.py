"""Whole training recipes: DeiT and SimCLR from JPEG files with no pixel cache, and TrivialAugment on CIFAR."""

import feedline as fl
from benchmarks.inputs import photographs
from benchmarks.ours import in_memory
from benchmarks.peers import recipes
from benchmarks.rows import Measure, Row
from benchmarks.workloads import BATCH, IN_MEMORY, count, steady_rate

_PRESETS = {"deit": "deit", "simclr": "simclr", "trivialaugment": "trivial_augment"}


def fewer_photographs():
    """These chains are slow in the other libraries, and an epoch of this many is long enough to time."""
    return photographs(2048)


def ours(recipe, folder=None):
    dataset = fl.read.image_folder(folder) if folder else in_memory(IN_MEMORY["cifar"])
    chain = getattr(fl.presets, _PRESETS[recipe])()
    loader = fl.Loader(dataset, BATCH, shuffle=True, seed=0, transform=chain, framework="torch", cache=False)
    return steady_rate(lambda: count(loader))


def _torchvision(*arguments):
    return Measure(recipes.torchvision_rate, arguments, "torchvision", ["torch", "torchvision"])


def _rows(recipe, *others):
    arguments = [recipe, fewer_photographs]
    fastest = [
        Measure(recipes.albumentations_rate, arguments, "albumentations", ["albumentations", "torchvision"]),
        Measure(recipes.dali_rate, arguments, "dali", ["nvidia.dali", "torchvision"]),
        *others,
    ]
    return [
        Row(f"{recipe}-torchvision", Measure(ours, arguments), [_torchvision(*arguments)], 3),
        Row(recipe, Measure(ours, arguments), fastest, 2),
    ]


ROWS = [
    *_rows("deit", Measure(recipes.timm_rate, [fewer_photographs], "timm", ["timm"])),
    *_rows("simclr"),
    Row("trivialaugment", Measure(ours, ["trivialaugment"]), [_torchvision("trivialaugment")], 10),
]
