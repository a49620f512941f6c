"""Wrong labels, at a rate of each client's own."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from feedline.aliases import Array
from feedline.data.dataset import Dataset
from feedline.errors import one_of
from feedline.order.streams import uniforms_at
from feedline.partition.arguments import amounts, key_for, number
from feedline.partition.categories import class_categories
from feedline.partition.dealing import Groups, pick
from feedline.partition.ids import Ids


def rates_of(rate: Any, ids: Ids) -> Array:
    """One rate a client, from a number, a list, a function of the id, or a mapping (0 where absent)."""
    if isinstance(rate, Mapping):
        rates = np.zeros(len(ids))
        for client, own in rate.items():
            rates[ids.position(client)] = number(f"the rate of client {client!r}", own, 0, 1)
        return rates
    given = [rate(client) for client in ids] if callable(rate) else rate
    if np.ndim(given) == 0:
        return np.full(len(ids), number("rate", given, 0, 1))
    rates = amounts("rate", given, (len(ids),), "one for each client")
    number("rate", rates.max(), 0, 1)
    return rates


def noisy_labels(dataset: Dataset, by: str, split: Groups, rates: Array, kind: str, seed: int) -> Array:
    """The column, with each client's rate of its rows changed to another class."""
    one_of("kind", kind, ("uniform", "next"))
    if dataset.source(by).column.dtype.kind not in "iub":
        raise ValueError(
            f"label noise needs class ids, but column {by!r} is {dataset.source(by).column.dtype}"
        )
    codes, values, _ = class_categories(dataset, by)
    if len(values) < 2:
        raise ValueError(f"column {by!r} has only one class, so no label can be made wrong")
    sizes = np.diff(split.offsets)
    # Rounding at random keeps the rate true of clients with few rows.
    counts = (rates * sizes + uniforms_at(key_for(seed, "noise counts"), np.arange(len(sizes)))).astype(
        np.int64
    )
    wrong = split.rows[pick(key_for(seed, "noise rows"), sizes, counts)]
    reach = len(values) - 1 if kind == "uniform" else 1
    steps = 1 + (uniforms_at(key_for(seed, "noise labels"), wrong) * reach).astype(np.int64)
    labels = np.array(dataset.column(by), order="C")
    labels.reshape(-1)[wrong] = values[(codes[wrong] + steps) % len(values)]
    return labels
