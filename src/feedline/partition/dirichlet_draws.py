"""Dirichlet splits in time and memory that grow with the rows, not with clients times classes."""

import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from feedline.aliases import Array
from feedline.native.jit import helper, kernel
from feedline.order.steps import offsets_of
from feedline.order.streams import bits, uniform
from feedline.order.variates import below, beta

_DEEPEST = 64
_LEAST_ROWS_A_THREAD, _MOST_THREADS = 250_000, 4


def seats_per_class(key: np.uint64, class_sizes: Array, alphas: Array, full: float) -> Array:
    """Divide each class in turn by Dirichlet shares over the clients that have under `full` rows."""
    offsets = offsets_of(class_sizes)
    seats = np.empty(offsets[-1], np.int32)
    seat = functools.partial(_seat_classes, key, offsets, alphas, full, seats)
    # Where no client can fill up, a class does not depend on those before it.
    parts = min(len(seats) // _LEAST_ROWS_A_THREAD, _MOST_THREADS) if full == np.inf else 1
    if parts < 2:
        seat(np.arange(len(class_sizes)))
    else:
        with ThreadPoolExecutor(parts) as pool:
            list(pool.map(seat, np.array_split(np.arange(len(class_sizes)), parts)))
    return seats


@kernel
def _seat_classes(
    key: np.uint64, offsets: Array, alphas: Array, full: float, seats: Array, codes: Array
) -> None:
    sizes = np.zeros(len(alphas), np.int64)
    tree = _sum_tree(alphas)
    for code in codes:
        own = seats[offsets[code] : offsets[code + 1]]
        _divide(bits(key, code), tree, own)
        if full < np.inf:
            for client in own:
                sizes[client] += 1
                if sizes[client] - 1 < full <= sizes[client]:
                    _remove(tree, client)


@kernel
def classes_per_client(key: np.uint64, offsets: Array, class_sizes: Array, alphas: Array) -> Array:
    """The class of each of the rows that `offsets` gives to each client, drawn without replacement.

    A client's Dirichlet mix is never drawn. Polya's urn gives the same distribution: take a class in
    proportion to its alpha, plus the number of times that the client has taken it.
    """
    taken = np.empty(offsets[-1], np.int32)
    # A client's run of `taken` holds classes that have run out, then its urn, then what is still to draw.
    urn_starts, urn_stops = offsets[:-1].copy(), offsets[:-1].copy()
    waiting = np.flatnonzero(offsets[1:] > offsets[:-1])
    unfilled, left, tree = len(waiting), class_sizes.copy(), _sum_tree(alphas)
    counter = 0
    while unfilled:
        place = below(key, counter, unfilled)
        client = waiting[place]
        while True:
            counter += 3
            start, balls = urn_starts[client], urn_stops[client] - urn_starts[client]
            if balls == 0 or uniform(key, counter - 2) * (tree[1] + balls) >= balls:
                code = _leaf(tree, 1, uniform(key, counter - 1))
                break
            ball = start + below(key, counter - 1, balls)
            code = taken[ball]
            if left[code]:
                break
            taken[ball], taken[start] = taken[start], code
            urn_starts[client] += 1
        taken[urn_stops[client]] = code
        urn_stops[client] += 1
        left[code] -= 1
        if not left[code]:
            _remove(tree, code)
        if urn_stops[client] == offsets[client + 1]:
            unfilled -= 1
            waiting[place] = waiting[unfilled]
    return taken


@helper
def _divide(key: np.uint64, tree: Array, seats: Array) -> None:
    """Halve the clients again and again, sharing each part's rows by a beta draw, wherever rows remain.

    Rows lie one apart along a line, from a random start. So each client gets its share rounded up or down,
    and the last one does not collect what the others' rounding leaves.
    """
    nodes, lows, highs = np.empty(_DEEPEST, np.int64), np.empty(_DEEPEST), np.empty(_DEEPEST)
    # Coarse enough that adding the length is exact.
    start = below(key, 0, 1 << 16) / (1 << 16)
    nodes[0], lows[0], highs[0] = 1, start, start + len(seats)
    depth, leaves = 1, len(tree) // 2
    while depth:
        depth -= 1
        node, low, high = nodes[depth], lows[depth], highs[depth]
        while int(low) < int(high):
            if node >= leaves or (high - low < 1):
                seats[int(low) : int(high)] = _leaf(tree, node, uniform(key, node))
                break
            left, right = tree[2 * node], tree[2 * node + 1]
            if left == 0 or right == 0:
                node = 2 * node + (left == 0)
                continue
            middle = min(low + (high - low) * beta(bits(key, node), left, right), high)
            nodes[depth], lows[depth], highs[depth] = 2 * node + 1, middle, high
            depth += 1
            node, high = 2 * node, middle


@helper
def _sum_tree(weights: Array) -> Array:
    """A binary tree of sums. Node 1 is the root, n has children 2n and 2n + 1, and leaves come last."""
    leaves = 1
    while leaves < len(weights):
        leaves *= 2
    tree = np.zeros(2 * leaves)
    for leaf in range(len(weights)):
        tree[leaves + leaf] = weights[leaf]
    for node in range(leaves - 1, 0, -1):
        tree[node] = tree[2 * node] + tree[2 * node + 1]
    return tree


@helper
def _remove(tree: Array, leaf: int) -> None:
    node = len(tree) // 2 + leaf
    tree[node] = 0
    while node > 1:
        node //= 2
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@helper
def _leaf(tree: Array, node: int, chance: float) -> int:
    """A leaf under `node`, in proportion to its weight."""
    leaves, target = len(tree) // 2, chance * tree[node]
    while node < leaves:
        left = tree[2 * node]
        right = (target >= left) & (tree[2 * node + 1] > 0)
        target -= left * right
        node = 2 * node + right
    return node - leaves
