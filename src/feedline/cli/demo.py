"""`feedline demo`: federated averaging over a Dirichlet split, fed by Rounds."""

import importlib.util
import time
from pathlib import Path
from typing import Any

import numpy as np

from feedline.cli import output
from feedline.cli.chains import step_names
from feedline.cli.demo_data import Task, task_for
from feedline.cli.model import FederatedModel
from feedline.cli.sheet import denormalised, save_sheet, tile
from feedline.cli.sources import DataArgument
from feedline.data.display import scale_of
from feedline.federated.rounds import Rounds
from feedline.loader.loader import Loader
from feedline.partition import dirichlet
from feedline.printing import counted

_MOST_CLIENTS, _ROWS_A_CLIENT, _PER_ROUND, _BATCH = 100, 70, 10, 32
_REPORTS, _PICTURED = 5, 48
_SECONDS_OF_LOADING = 0.5
_OPTIONS: dict[str, Any] = {"on_error": "skip", "layout": "hwc"}


def demo(
    source: DataArgument | None,
    count: int | None,
    alpha: float,
    rounds: int,
    seed: int,
    out: Path,
    as_json: bool,
) -> None:
    if importlib.util.find_spec("matplotlib") is None:
        raise ImportError("the demo draws with Matplotlib: pip install 'feedline[demo]'")
    say = output.note if as_json else output.say
    task, name = task_for(source, seed), str(source or "scikit-learn's digits")
    classes = len(task.train.classes or ())
    count = count or min(max(len(task.train) // _ROWS_A_CLIENT, 2), _MOST_CLIENTS)
    clients = dirichlet(task.train, count, alpha, seed=seed)
    say(f"Data: {name}, {counted(classes, 'class', 'classes')}")
    say(f"Images: {len(task.train):,} to train on, {len(task.test):,} to test on ({task.tested_on})")
    say(
        f"Clients: {count:,} by Dirichlet({alpha:g}), with {clients.sizes.min():,} to {clients.sizes.max():,} each"
    )

    pictures = {"batch": out / "feedline-demo-batch.png", "split": out / "feedline-demo-split.png"}
    with output.waiting("Drawing, and compiling the kernels if this is the first run"):
        inputs = _draw_batch(task, seed, pictures["batch"])
        clients.plot(pictures["split"])
    model, samples, seconds = FederatedModel(inputs, classes, seed), 0, 0.0
    per_round = min(_PER_ROUND, count)
    with (
        Rounds(
            clients, per_round=per_round, batch_size=_BATCH, transform=task.augment, seed=seed, **_OPTIONS
        ) as cohorts,
        Loader(task.test, 500, transform=task.evaluate, seed=seed, shard=False, **_OPTIONS) as tests,
        output.progress("Training", rounds) as advance,
    ):
        for number in range(rounds):
            began = time.perf_counter()
            samples += model.train_round(cohorts[number], number / rounds)
            seconds += time.perf_counter() - began
            advance(1)
            if (number + 1) * _REPORTS // rounds > number * _REPORTS // rounds:
                accuracy = model.accuracy(tests)
                say(f"Round {number + 1:>{len(str(rounds))}} of {rounds}: {accuracy:.1%}")
        loading = _loading_rate(cohorts)
        skipped = len(cohorts.errors) + len(tests.errors)
    if skipped:
        output.note(f"warning: left out {counted(skipped, 'unreadable image')}; 'feedline check' lists them")
    if as_json:
        return output.say_json(
            {
                "data": name,
                "train_rows": len(task.train),
                "test_rows": len(task.test),
                "tested_on": task.tested_on,
                "clients": count,
                "alpha": alpha,
                "rounds": rounds,
                "accuracy": accuracy,
                "samples_per_second": samples / seconds,
                "loading_samples_per_second": loading,
                "unreadable": skipped,
                "pictures": {kind: str(path) for kind, path in pictures.items()},
            }
        )
    say(f"Test accuracy: {accuracy:.1%}")
    say(f"Speed: {samples / seconds:,.0f} samples/s in training, {loading:,.0f} samples/s loading alone")
    return say(f"Pictures: {pictures['batch']} and {pictures['split']}")


def _draw_batch(task: Task, seed: int, path: Path) -> int:
    """Returns the number of values in an image."""
    with Loader(
        task.train, _PICTURED, shuffle=True, transform=task.augment, seed=seed, shard=False, **_OPTIONS
    ) as loader:
        images, labels = next(batch for batch in loader if len(batch.label))
    images, names = denormalised(images, task.augment[-1]), task.train.classes or []
    scale = (0.0, 1.0) if task.train.source("image").column.dtype == np.uint8 else scale_of(images)
    tiles = [[tile(image, names[label], scale)] for image, label in zip(images, labels, strict=True)]
    save_sheet(tiles, f"A training batch, by {step_names(task.augment)}", path)
    return images[0].size


def _loading_rate(cohorts: Rounds) -> float:
    """The same rounds, with no model to wait for."""
    samples, began = 0, time.perf_counter()
    for cohort in cohorts:
        samples += sum(len(batch.label) for batches in cohort.values() for batch in batches)
        if (seconds := time.perf_counter() - began) > _SECONDS_OF_LOADING:
            break
    return samples / seconds
