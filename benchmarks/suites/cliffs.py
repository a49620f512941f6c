"""`cifar` with one thing changed at a time, in output values a second: a cliff stands out as a low ratio."""

import math

import feedline as fl
from benchmarks import ours
from benchmarks.rows import Measure, Row
from benchmarks.workloads import MEAN, STD, count, steady_rate

ON_REQUEST = True
_DATA_BYTES = 150e6


def million_values(side=32, channels=3, batch_size=128, options=None):
    from feedline import transforms as T

    options, shape = options or {}, (side, side, channels)
    chain = [T.RandomCrop(side, padding=4), T.RandomHorizontalFlip()]
    if options.get("dtype") != "uint8":
        chain.append(T.Normalize(MEAN[:channels], STD[:channels]))
    dataset = ours.in_memory((int(_DATA_BYTES / math.prod(shape)), *shape))
    loader = fl.Loader(dataset, batch_size, shuffle=True, transform=chain, framework="torch", **options)
    return steady_rate(lambda: count(loader), seconds=0.75) * math.prod(shape) / 1e6


def _row(name, *arguments):
    reference = Measure(million_values, name="Feedline on cifar")
    return Row(f"cliff-{name}", Measure(million_values, arguments), [reference], unit="M values/s")


ROWS = [
    *(_row(f"{side}x{side}x{channels}", side, channels) for side, channels in [(96, 1), (64, 3), (512, 3)]),
    *(_row(f"batch-{size}", 32, 3, size) for size in (1, 10, 1024)),
    *(_row(dtype, 32, 3, 128, {"dtype": dtype}) for dtype in ("float16", "bfloat16", "uint8")),
    *(_row(layout, 32, 3, 128, {"layout": layout}) for layout in ("hwc", "channels_last")),
]
