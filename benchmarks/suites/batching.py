"""Batches of unequal size: how much padding they leave, and what working them out costs."""

import time

import numpy as np

import feedline as fl
from benchmarks.rows import Measure, Row

_MAX_TOKENS = 8192


def _sentences(rows, median, longest):
    """Lengths are log-normal, as those of real text roughly are."""
    import pyarrow as pa

    lengths = np.random.default_rng(0).lognormal(np.log(median), 0.8, rows).clip(1, longest).astype(np.int64)
    offsets = np.append(0, lengths.cumsum())
    tokens = pa.LargeListArray.from_arrays(offsets, np.ones(offsets[-1], np.int16))
    return fl.from_table(pa.table({"input_ids": tokens}))


def padding(median, longest):
    """The percentage of an epoch's delivered tokens that are padding."""
    loader = fl.Loader(_sentences(50_000, median, longest), fl.ByLength(_MAX_TOKENS), shuffle=True, seed=0)
    real, delivered = np.sum([(batch.attention_mask.sum(), batch.input_ids.size) for batch in loader], axis=0)
    return float(100 * (1 - real / delivered))


def first_batch():
    """Seconds to the first batch of ten million rows, and their ratio to those of a million."""

    def seconds(rows):
        dataset = _sentences(rows, 8, 64)
        start = time.perf_counter()
        with fl.Loader(dataset, fl.ByLength(_MAX_TOKENS), shuffle=True, seed=0) as loader:
            next(iter(loader))
            return time.perf_counter() - start

    _, tenth, whole = map(seconds, (1000, 1_000_000, 10_000_000))
    return {"seconds": whole, "growth": whole / tenth}


_LARGE = Measure(first_batch)
ROWS = [
    Row("by-length-padding", Measure(padding, [25, 256]), target=5, unit="%", note="sentences"),
    Row("by-length-padding-long", Measure(padding, [300, 4096]), target=5, unit="%", note="documents"),
    Row("by-length-opens", _LARGE["seconds"], unit="s", note="ten million rows, to the first batch"),
    Row("by-length-growth", _LARGE["growth"], target=15, unit="x", note="its time over that of a million"),
]
