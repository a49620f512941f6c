"""Which classes each client holds. Client i's are `held[offsets[i]:offsets[i + 1]]`, with no class twice."""

import bisect

import numpy as np

from feedline.aliases import Array
from feedline.native.jit import kernel
from feedline.order.streams import bits
from feedline.order.variates import below, permutation, shuffle
from feedline.partition.arguments import key_for
from feedline.partition.dealing import repeated

# Each client trades this often. Ten leaves no trace of the starting layout in which classes occur together.
_TRADES = 10


def equal_holders(seed: int, class_sizes: Array, offsets: Array) -> Array:
    """Classes have as equally many holders as can be, with a row for each holder."""
    wanted, places = np.diff(offsets), int(offsets[-1])
    most = _most_holders(class_sizes, wanted)
    levels = range(len(wanted) + 1)
    level = bisect.bisect_right(levels, places, key=lambda level: np.minimum(most, level).sum()) - 1
    holders = np.minimum(most, level)
    order = permutation(key_for(seed, "holders"), len(most))
    holders[order[most[order] > level][: places - holders.sum()]] += 1
    if wanted.min() == wanted.max():
        # Dealing round the clients gives none a class twice, as no class has more holders than there are clients.
        held = repeated(holders).reshape(-1, len(wanted)).T.flatten()
    else:
        held, by_need = np.empty(places, np.int32), np.argsort(-holders, kind="stable")
        if not _take_the_neediest(held, offsets, by_need, -holders[by_need]):
            raise _too_few_rows(class_sizes, wanted)
    _trade(key_for(seed, "trades"), held, offsets, len(class_sizes))
    return held


def random_holders(seed: int, class_sizes: Array, offsets: Array) -> Array:
    """Client i holds class i, modulo their number, and others at random."""
    wanted, held = np.diff(offsets), np.full(offsets[-1], -1, np.int32)
    if not _draw(key_for(seed, "random holders"), held, offsets, _most_holders(class_sizes, wanted)):
        raise _too_few_rows(class_sizes, wanted)
    undrawn = np.setdiff1d(np.arange(len(class_sizes)), held)
    if len(undrawn):
        # Each takes the place of a class that has another holder.
        order = permutation(key_for(seed, "undrawn classes"), len(held))
        order = order[np.argsort(~np.isin(order, offsets), kind="stable")]
        spare = np.delete(order, np.unique(held[order], return_index=True)[1])
        held[spare[: len(undrawn)]] = undrawn
    return held


def _most_holders(class_sizes: Array, wanted: Array) -> Array:
    count, most = len(class_sizes), np.minimum(class_sizes, len(wanted))
    if wanted.max() > count:
        raise ValueError(f"per_client is {wanted.max()}, but the data set has only {count:,} classes")
    if wanted.sum() < count:
        raise ValueError(
            f"{len(wanted):,} clients of {_spelt(wanted)} classes each cannot hold all {count:,} classes: "
            f"per_client must be at least {-(-count // len(wanted))}, or there must be more clients"
        )
    if wanted.sum() > most.sum():
        raise _too_few_rows(class_sizes, wanted)
    return most


def _too_few_rows(class_sizes: Array, wanted: Array) -> ValueError:
    return ValueError(
        f"{len(wanted):,} clients cannot have {_spelt(wanted)} classes each, since some classes have "
        f"too few rows to go round (the smallest has {class_sizes.min():,}): lower either number"
    )


def _spelt(wanted: Array) -> str:
    return " to ".join(map(str, sorted({wanted.min(), wanted.max()})))


@kernel
def _take_the_neediest(held: Array, offsets: Array, classes: Array, lacking: Array) -> bool:
    """Each client takes the classes that lack the most holders, which works if anything does.

    `lacking` is negative and rising. It stays in order, since of classes that tie, the last are taken.
    """
    for client in range(len(offsets) - 1):
        start, count = offsets[client], offsets[client + 1] - offsets[client]
        tie = lacking[count - 1]
        if tie == 0:
            return False
        first, stop = np.searchsorted(lacking, tie), np.searchsorted(lacking, tie + 1)
        for place in range(count):
            chosen = place if place < first else stop - count + place
            held[start + place] = classes[chosen]
            lacking[chosen] += 1
    return True


@kernel
def _draw(key: np.uint64, held: Array, offsets: Array, room: Array) -> bool:
    """Fill `held`, giving no class more holders than its `room`. False if a client finds too few left."""
    for client in range(len(offsets) - 1):
        if room[client % len(room)]:
            held[offsets[client]] = client % len(room)
            room[client % len(room)] -= 1
    pool = np.flatnonzero(room)
    left, counter = len(pool), 0
    for client in range(len(offsets) - 1):
        first, tried = held[offsets[client]], 0
        place = offsets[client] + (first >= 0)
        while place < offsets[client + 1]:
            if tried == left:
                return False
            counter += 1
            chosen = tried + below(key, counter, left - tried)
            code = pool[chosen]
            pool[chosen], pool[tried] = pool[tried], code
            if code != first:
                held[place] = code
                place += 1
                room[code] -= 1
            if room[code]:
                tried += 1
            else:
                left -= 1
                pool[tried] = pool[left]
    return True


@kernel
def _trade(key: np.uint64, held: Array, offsets: Array, num_classes: int) -> None:
    """Random pairs of clients pool the classes that only one of them holds, and deal them out again.

    This is the Curveball algorithm. It keeps every client's and every class's count.
    """
    order = np.arange(len(offsets) - 1)
    holders = np.zeros(num_classes, np.int8)
    pool = np.empty(2 * num_classes, np.int32)
    for sweep in range(_TRADES):
        sweep_key = bits(key, sweep)
        shuffle(sweep_key, order)
        for pair in range(0, len(order) - 1, 2):
            first, second = order[pair], order[pair + 1]
            runs = (offsets[first], offsets[first + 1]), (offsets[second], offsets[second + 1])
            for start, stop in runs:
                for place in range(start, stop):
                    holders[held[place]] += 1
            pooled = 0
            for start, stop in runs:
                for place in range(start, stop):
                    pool[pooled] = held[place]
                    pooled += holders[held[place]] == 1
            shuffle(bits(~sweep_key, pair), pool[:pooled])
            for start, stop in runs:
                for place in range(start, stop):
                    if holders[held[place]] == 1:
                        pooled -= 1
                        held[place] = pool[pooled]
            for start, stop in runs:
                for place in range(start, stop):
                    holders[held[place]] = 0
