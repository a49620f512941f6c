"""Each feature through each interface, at a hundredth of its usual size, at that size, and at ten times it.

A figure is the processor's time for one row, from opening the data with an empty cache to the end of the first
pass. So a cost that grows with size, a large fixed cost and a slow interface all stand out. Pictures are small,
which leaves nothing to hide behind decoding.
"""

import contextlib
import io
import itertools
import json
import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import feedline as fl
from benchmarks import layouts
from benchmarks.rows import Measure, Row

ON_REQUEST = True
SIZES = {"small": 0.01, "usual": 1, "large": 10}
BATCH, CLIENT_BATCH, CLIENT_ROWS, ROUNDS = 48, 20, 60, 5
_LONGEST_PASS = 0.6  # Seconds of batches, after which the rest of a pass is taken to cost the same.


def _chain():
    from feedline import transforms as T

    return [T.RandomResizedCrop(24), T.RandomHorizontalFlip(), T.Normalize([0.5] * 3, [0.25] * 3)]


@dataclass(frozen=True)
class Feature:
    """`open(make(rows))` gives a data set or its clients. Only `make` is not timed."""

    make: Callable
    open: Callable = lambda made: made
    interfaces: str = "loader rounds dropin"
    usual: int = 20_000
    chain: Callable = _chain
    options: Callable = lambda dataset: {}
    """For its loader."""


def _options(feature, dataset, batch_size=BATCH):
    return {"batch_size": batch_size, "transform": feature.chain(), "seed": 0} | feature.options(dataset)


def _open_loader(feature, dataset):
    options = _options(feature, dataset)
    has_order = "sampler" in options or isinstance(options["batch_size"], list | fl.Poisson)
    return fl.Loader(dataset, shuffle=not has_order, **options)


def _loader(feature, made):
    with _open_loader(feature, feature.open(made)) as loader:
        return _consume(loader, len(loader))


def _resume(feature, made):
    """One loader does half of the pass, and another goes on from its state."""
    dataset = feature.open(made)
    with _open_loader(feature, dataset) as first, _open_loader(feature, dataset) as second:
        half = len(first) // 2 + 1
        for _ in itertools.islice(first, half):
            pass
        second.load_state_dict(json.loads(json.dumps(first.state_dict())))
        return _consume(second, half)


def _rounds(feature, made):
    dataset = feature.open(made)
    clients = dataset if isinstance(dataset, fl.Clients) else fl.partition.iid(dataset, _clients(dataset))
    cohort = -(-len(clients) // ROUNDS)
    with fl.Rounds(clients, per_round=cohort, **_options(feature, dataset, CLIENT_BATCH)) as rounds:
        turns = (list(batches) for number in range(ROUNDS) for batches in rounds[number].values())
        return _consume(turns, ROUNDS * cohort)


def _dropin(feature, made):
    from feedline.torch import DataLoader

    rows = feature.open(made).with_transform(feature.chain())
    loader = DataLoader(rows, BATCH, shuffle=True, collate_fn=list)
    return _consume(loader, len(loader))


def _command(name, *arguments):
    def run(feature, path):
        from feedline.cli.main import main

        with contextlib.redirect_stdout(io.StringIO()):
            assert main([name, str(path), *arguments]) == 0
        return 0

    return run


def _consume(batches, count):
    """Returns the seconds that the batches which were left out would have taken."""
    start = None
    for done, _ in enumerate(batches):
        start = start or time.process_time()
        if done and (spent := time.process_time() - start) > _LONGEST_PASS:
            return spent * (count - done - 1) / done
    return 0


INTERFACES = {
    "loader": _loader,
    "resume": _resume,
    "rounds": _rounds,
    "dropin": _dropin,
    "inspect": _command("inspect"),
    "check": _command("check"),
    "partition": _command("partition", "--clients", "4"),
}


def costs(name):
    """Microseconds a row, by interface and size."""
    feature, found = FEATURES[name], {}
    # The first turn loads the code, and the second takes its place.
    for size, scale in [("small", SIZES["small"]), *SIZES.items()]:
        rows = int(feature.usual * scale)
        made = feature.make(rows)
        for interface in feature.interfaces.split():
            os.environ["FEEDLINE_CACHE"] = tempfile.mkdtemp()
            start = time.process_time()
            left_out = INTERFACES[interface](feature, made)
            found[f"{interface} {size}"] = (time.process_time() - start + left_out) / rows * 1e6
    return found


def _clients(dataset):
    return max(len(dataset) // CLIENT_ROWS, 4)


def _labelled(**columns):
    rows = len(next(iter(columns.values())))
    return fl.from_arrays(**columns, label=np.random.default_rng(0).integers(layouts.CLASSES, size=rows))


def _labels(rows):
    return _labelled(client=np.arange(rows) // CLIENT_ROWS)


def _pixels(rows):
    return np.full((rows, 20, 28, 3), 7, np.uint8)


def _arrays(rows):
    return _labels(rows).with_column("image", _pixels(rows))


def _parts(rows):
    """The larger the whole, the more parts it has."""
    return [_arrays(min(500, rows // 2)) for _ in range(max(rows // 500, 2))]


def _uneven(rows):
    kinds = [np.zeros((20 + number, 40 - number, 3), np.uint8) for number in range(17)]
    return _labelled(image=[kinds[row % 17] for row in range(rows)])


def _documents(rows):
    lengths = np.random.default_rng(0).lognormal(3.5, 0.8, rows).astype(np.int64).clip(1, 512)
    ids = np.arange(512, dtype=np.int32)
    return _labelled(input_ids=[ids[:length] for length in lengths.tolist()])


def _masks(rows, dtype):
    return fl.from_arrays(image=_pixels(rows), mask=np.ones((rows, 20, 28), dtype))


def _boxes(rows):
    counts, box = [1 + row % 7 for row in range(rows)], np.float32([[2, 3, 15, 17]] * 7)
    boxes = fl.Boxes(box[:count] for count in counts)
    return fl.from_arrays(image=_pixels(rows), boxes=boxes, labels=list(map(np.arange, counts)))


def _keypoints(rows):
    joints = [np.full((1 + row % 7, 5, 3), 2, np.float32) for row in range(rows)]
    return _boxes(rows).with_column("keypoints", fl.Keypoints(joints, flip=range(5)))


def _paths(folder):
    return _labelled(image=fl.Images(sorted(map(str, folder.glob("*/*")))))


def _next_label(row):
    return {"label": row["label"] + 1}


def _words(text):
    return list(map(len, text.split()))


def _mix(dataset):
    names = np.unique(dataset.column("source")).tolist()
    return {"sampler": fl.Mix({name: 1 + name % 3 for name in names}, len(dataset))}


def _batch_sampler(dataset):
    return {
        "batch_size": [rows.tolist() for rows in np.array_split(range(len(dataset)), len(dataset) // BATCH)]
    }


def _files(make, usual=1_000, chain=_chain):
    return Feature(make, lambda path: fl.read.detect(path), " ".join(INTERFACES), usual, chain)


def _plain(*arguments, **options):
    return Feature(*arguments, **options, chain=list)


def _option(options, interfaces="loader", make=_arrays, chain=_chain):
    return Feature(make, interfaces=interfaces, chain=chain, options=options)


def _scheme(name, *arguments, then=lambda clients: clients):
    def divide(dataset):
        return then(getattr(fl.partition, name)(dataset, _clients(dataset), *arguments))

    return _plain(_labels, divide, "rounds")


_BUCKETS = [(16, 32), (24, 24), (32, 16)]
FEATURES = {
    "arrays": Feature(_arrays, interfaces="loader resume rounds dropin"),
    "list-of-arrays": Feature(_uneven),
    "folder": _files(layouts.class_folders),
    "paths": Feature(layouts.class_folders, _paths, usual=1_000),
    "tar": _files(layouts.tar_shards),
    "parquet": _files(layouts.parquet_shards),
    "image-table": _files(layouts.image_table),
    "coco": _files(layouts.coco),
    "yolo": _files(layouts.yolo),
    "voc": _files(layouts.voc),
    "pairs": _files(layouts.pairs),
    "csv": _files(layouts.csv, 20_000, list),
    "jsonl": _files(layouts.json_lines, 20_000, list),
    "frame": _plain(layouts.frame, lambda frame: fl.from_table(frame)),
    "source": Feature(
        lambda rows: [(image, 1) for image in _pixels(rows)], lambda rows: fl.from_source(rows)
    ),
    "map": Feature(_arrays, lambda data: data.map(_next_label)),
    "map-batched": Feature(_arrays, lambda data: data.map(_next_label, batched=True)),
    "concat": Feature(_parts, lambda parts: fl.concat(parts)),
    "concat-clients": Feature(_arrays, lambda data: fl.concat([*fl.partition.by_column(data).values()])),
    "split": Feature(_arrays, lambda data: data.split(0.01, stratify="label", group="client")[0]),
    "mix": _option(_mix, "loader resume", lambda rows: fl.concat(_parts(rows))),
    "weighted": _option(lambda data: {"sampler": fl.Weighted(1.0 + data.column("label"))}),
    "sampler": _option(lambda data: {"sampler": range(len(data))[::-1]}, "loader resume"),
    "batch-sampler": _option(_batch_sampler, "loader resume"),
    "poisson": _option(lambda data: {"batch_size": fl.Poisson(BATCH / len(data))}, "loader resume"),
    "buckets": _option(lambda _: {"batch_size": fl.Buckets(BATCH, _BUCKETS)}, "loader rounds", _uneven, list),
    "by-length": _option(
        lambda _: {"batch_size": fl.ByLength(2048)}, "loader resume rounds", _documents, list
    ),
    "pad": _option(lambda _: {"pad": {"image": 0}}, "loader rounds", _uneven, list),
    "collate-dict": _option(lambda _: {"collate": "dict"}, "loader rounds"),
    "collate-list": _option(lambda _: {"collate": "list"}, "loader rounds"),
    "collate-function": _option(lambda _: {"collate": len}, "loader rounds"),
    "masks": Feature(lambda rows: _masks(rows, np.uint8)),
    "masks-int64": Feature(lambda rows: _masks(rows, np.int64), usual=10_000),
    "boxes": Feature(_boxes, usual=10_000),
    "keypoints": Feature(_keypoints, usual=10_000),
    "ragged": _plain(_documents),
    "pack": _plain(_documents, lambda documents: fl.text.pack(documents, 256)),
    "tokenize": _plain(
        layouts.json_lines, lambda path: fl.text.tokenize(fl.read.table(path), _words), usual=5_000
    ),
    "windows": _plain(layouts.token_shards, lambda folder: fl.text.tokens(folder).windows(64, jitter=True)),
    "by-column": _plain(_labels, lambda data: fl.partition.by_column(data), "rounds"),
    "dirichlet": _scheme("dirichlet", 0.5),
    "dirichlet-per-client": _scheme("dirichlet_per_client", 0.5),
    "classes": _scheme("classes", 3),
    "shards": _scheme("shards", 2),
    "client-split": _scheme("iid", then=lambda clients: clients.split(0.1, stratify=True)[0]),
    "label-noise": _scheme("iid", then=lambda clients: clients.with_label_noise(0.2)),
}


def _row(name, interface):
    small, usual, large = (Measure(costs, [name], size)[f"{interface} {size}"] for size in SIZES)
    return Row(f"size-{name}-{interface}", usual, unit="µs a row", beside=[small, large])


ROWS = [
    _row(name, interface) for name, feature in FEATURES.items() for interface in feature.interfaces.split()
]
