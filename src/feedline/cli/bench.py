"""`feedline bench`: how fast a data set loads when nothing else holds it up, and where the time goes."""

import math
import time
from collections.abc import Iterator
from typing import Any

from numba.core import event

from feedline.cli import output
from feedline.cli.chains import chain_for
from feedline.cli.compiling import CompilerWatch
from feedline.cli.sources import DataArgument
from feedline.data.dataset import Dataset
from feedline.fields.clock import PHASES
from feedline.loader.loader import Loader
from feedline.printing import counted

_REHEARSED_ROWS, _REHEARSED_EPOCHS = 2, 3
_MOST_ATTEMPTS, _COMPILER_SHARE = 6, 0.02
_ADVICE = {
    "read": "a faster disk or more --threads would help, or a few tar shards in place of many files",
    "decode": "more cores would help, or memory enough to cache the pixels, or dataset.resized(max_side)",
    "plan": "drawing the random parameters; more cores would help",
    "render": "the transforms themselves; more cores or a smaller --size would help",
    "python": "Lambda transforms hold the GIL",
    "assemble": "gathering the batches, at the speed of memory",
    "hand-over": "the threads keep ahead of the loop that takes the batches; larger ones would help",
}


def bench(
    source: DataArgument,
    split: str | None,
    preset: str,
    size: int | None,
    batch_size: int,
    seconds: float,
    settings: dict[str, Any],
    as_json: bool,
) -> None:
    dataset = source.open(split)
    if not len(dataset):
        raise ValueError(f"{source} has no rows to time")
    chain = chain_for(dataset, preset, size)
    settings = {"transform": chain, "shuffle": _shuffle(dataset), "seed": 0, "shard": False, **settings}
    with (
        output.waiting("Compiling"),
        Loader(dataset.subset(slice(_REHEARSED_ROWS)), batch_size, **settings) as loader,
    ):
        for _ in range(_REHEARSED_EPOCHS):
            list(loader)
    report: dict[str, Any] = {"data": str(source), "rows": len(dataset), "batch_size": batch_size}
    with output.waiting("Timing"), event.install_listener(CompilerWatch.KIND, CompilerWatch()) as compiler:
        # Kernels that only some files or later epochs need are compiled on the way, which spoils that attempt.
        for _ in range(_MOST_ATTEMPTS):
            compiled = compiler.seconds()
            with Loader(dataset, batch_size, **settings) as loader:
                report |= _epochs(loader, seconds)
            if compiler.seconds() - compiled < _COMPILER_SHARE * report["first_epoch"]["seconds"]:
                break
    if as_json:
        output.say_json(report)
    else:
        _show(report)


def _epochs(loader: Loader, seconds: float) -> dict[str, Any]:
    batches = iter(loader)
    first = _timed(loader, batches, seconds)
    # Later epochs owe their speed to the first, so they are timed only after all of it.
    first["complete"] = next(batches, None) is None
    later = _timed(loader, _endless(loader), seconds) if first["complete"] else None
    return {
        "threads": loader.stats()["threads"],
        "pipeline": loader.explain().split("\n"),
        "first_epoch": first,
        "later_epochs": later,
    }


def _shuffle(dataset: Dataset) -> bool | str:
    """As the manual advises: by blocks where rows are stored together."""
    columns = (dataset.source(name).column for name in dataset.columns)
    return "blocks" if any(column.blocks is not None for column in columns) else True


def _endless(loader: Loader) -> Iterator[Any]:
    while True:
        yield from loader


def _timed(loader: Loader, batches: Iterator[Any], seconds: float) -> dict[str, Any]:
    before, samples, began = loader.stats(), 0, time.perf_counter()
    for batch in batches:
        samples += len(batch[0][0] if isinstance(batch[0], tuple) else batch[0])
        if time.perf_counter() - began > seconds:
            break
    elapsed, after = time.perf_counter() - began, loader.stats()
    spent = {name: after[f"{name}_seconds"] - before[f"{name}_seconds"] for name in (*PHASES, "waiting")}
    waited, total = spent.pop("waiting"), math.fsum(spent.values())
    is_idle = waited < elapsed / 2 and total < elapsed * after["threads"] / 2
    return {
        "samples": samples,
        "seconds": elapsed,
        "samples_per_second": samples / elapsed,
        "stages": {name: value / (total or 1) for name, value in spent.items()},
        "limited_by": "hand-over" if is_idle else max(spent, key=spent.__getitem__),
    }


def _show(report: dict[str, Any]) -> None:
    output.say(f"{report['data']}: {counted(report['rows'], 'row')} in batches of {report['batch_size']:,}")
    for line in report["pipeline"]:
        output.say(f"  {line}")
    first, later = report["first_epoch"], report["later_epochs"]
    timings = {"First epoch": first} | ({"Later epochs": later} if later else {})
    stages = [name for name in PHASES if any(timing["stages"][name] >= 0.005 for timing in timings.values())]
    rows = [
        (title, f"{timing['samples_per_second']:,.0f}", *(f"{timing['stages'][name]:.0%}" for name in stages))
        for title, timing in timings.items()
    ]
    output.say()
    output.say_table(rows, ("", "Samples/s", *stages), right=range(1, len(stages) + 2))
    output.say()
    if not later:
        needed = math.ceil(1.2 * report["rows"] / first["samples_per_second"])
        output.say(f"Timed on {first['samples']:,} rows. --seconds {needed} would reach the later epochs.")
    limit = (later or first)["limited_by"]
    output.say(f"Limited by {limit}: {_ADVICE.get(limit, 'more cores would help')}.")
