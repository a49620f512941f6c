"""The Dirichlet schemes, against the papers' procedures written out with NumPy's generator."""

import numpy as np
import pytest
from scipy import stats

import feedline as fl
from feedline import partition
from tests.support.splits import assert_loses_nothing, assert_same_means, counts_of, labelled, statistics

pytestmark = pytest.mark.kernels


def per_class(random, class_sizes, clients, alpha, balance):
    counts = np.zeros((clients, len(class_sizes)), int)
    for label, size in enumerate(class_sizes):
        takers = np.flatnonzero((counts.sum(axis=1) < sum(class_sizes) / clients) | (not balance))
        cuts = np.floor(random.dirichlet([alpha] * len(takers)).cumsum() * size + random.random())
        counts[takers, label] = np.diff(cuts, prepend=0)
    return counts


def per_client(random, class_sizes, sizes, alpha):
    mixes = random.dirichlet([alpha] * len(class_sizes), len(sizes))
    counts = np.zeros(mixes.shape, int)
    for _ in range(sum(sizes)):
        waiting = np.flatnonzero(counts.sum(axis=1) < sizes)
        client = waiting[random.integers(len(waiting))]
        chances = (mixes[client] * (counts.sum(axis=0) < class_sizes)).cumsum()
        counts[client, np.searchsorted(chances, random.random() * chances[-1])] += 1
    return counts


@pytest.mark.parametrize("balance", [False, True])
@pytest.mark.parametrize(("rows", "count", "alpha"), [(2000, 13, 0.1), (2000, 50, 5.0), (300, 200, 0.5)])
def test_per_class_has_the_statistics_of_the_plain_procedure(rows, count, alpha, balance):
    dataset, random = labelled(rows), np.random.default_rng(0)
    splits = (
        partition.dirichlet(dataset, count, alpha, 0, balance=balance, seed=seed) for seed in range(150)
    )
    plain = (per_class(random, [rows // 10] * 10, count, alpha, balance) for _ in range(150))
    assert_same_means([statistics(split.label_counts()) for split in splits], [*map(statistics, plain)])


@pytest.mark.parametrize("client", range(3))
def test_a_clients_share_of_a_class_is_beta(client):
    alphas = [0.6, 1.0, 4.0]
    counts = partition.dirichlet(labelled(1_000_000, 500), 3, alphas).label_counts()
    assert (
        stats.kstest(counts[client] / 2000, stats.beta(alphas[client], 5.6 - alphas[client]).cdf).pvalue
        > 1e-3
    )


def test_rounding_favours_no_client():
    sizes = partition.dirichlet(labelled(20_000, 2000), 50, 10.0).sizes
    assert 300 < sizes.min() < sizes.max() < 500


@pytest.mark.parametrize("alpha", [0.2, 3.0])
def test_per_client_has_the_statistics_of_the_plain_procedure(alpha):
    class_sizes, sizes, random = (
        [150, 80, 40, 20, 10],
        [10, 10, 20, 40, 40, 60, 120],
        np.random.default_rng(0),
    )
    dataset = fl.from_arrays(label=np.repeat(range(5), class_sizes))
    splits = [
        partition.dirichlet_per_client(dataset, 7, alpha, sizes=sizes, seed=seed) for seed in range(400)
    ]
    plain = [per_client(random, class_sizes, sizes, alpha) for _ in range(120)]
    assert all(split.sizes.tolist() == sizes for split in splits)
    assert_same_means([statistics(split.label_counts()) for split in splits], [*map(statistics, plain)])
    assert_same_means([split.label_counts().ravel() for split in splits], [table.ravel() for table in plain])


def test_per_client_takes_an_alpha_for_each_class():
    sizes = [10] * 300 + [47_000]
    clients = partition.dirichlet_per_client(labelled(50_000, 2), 301, [1.0, 4.0], sizes=sizes)
    assert counts_of(clients)[:300, 0].mean() == pytest.approx(2, abs=0.4)


def test_each_of_two_levels_has_its_own_skew():
    dataset = labelled(20_000, 20)
    dataset = dataset.with_column("coarse_label", dataset.column("label") // 5)

    def skews(coarse_alpha, fine_alpha):
        clients = partition.dirichlet_two_level(dataset, 50, coarse_alpha, fine_alpha)
        assert set(clients.sizes) == {400}
        fine = counts_of(clients).reshape(50, 4, 5)
        return [fine.sum(axis=2).max(axis=1).sum() / 20_000, fine.max(axis=2).sum() / 20_000]

    # The share of the commonest class is 1/4 or 1/5 without skew. With it, classes run out short of 1.
    (skewed, even), (also_even, also_skewed) = skews(0.01, 1000), skews(1000, 0.01)
    assert min(skewed, also_skewed) > 0.75 and max(even, also_even) < 0.33


@pytest.mark.parametrize("alpha", [0.01, 0.1])
def test_a_minimum_that_no_draw_meets_is_repaired_and_reported(alpha):
    dataset = labelled(50_000)
    drawn = partition.dirichlet(dataset, 1000, alpha, min_size=0)
    clients = partition.dirichlet(dataset, 1000, alpha, min_size=40)
    assert_loses_nothing(clients)
    short = np.maximum(40 - drawn.sizes, 0)
    summary = clients.summary()
    assert clients.sizes.min() == 40
    assert summary["repair"] == {
        "min_size": 40,
        "clients_topped_up": (short > 0).sum(),
        "rows_moved": short.sum(),
    }
    assert f"{short.sum():,} rows moved" in str(summary)
    # No more is moved than must be, and what is moved does not make the clients alike.
    assert np.abs(counts_of(clients) - counts_of(drawn)).sum() == 2 * short.sum()
    assert summary["heterogeneity"]["total_variation"] > 0.95 * statistics(counts_of(drawn))[0]


def test_a_minimum_may_need_every_row():
    assert set(partition.dirichlet(labelled(4000), 100, 0.01, min_size=40).sizes) == {40}


def test_threads_change_no_row(monkeypatch):
    dataset = fl.from_arrays(label=np.arange(5000) % 7)
    alone = fl.partition.dirichlet(dataset, 30, 0.3)
    monkeypatch.setattr("feedline.partition.dirichlet_draws._LEAST_ROWS_A_THREAD", 100)
    together = fl.partition.dirichlet(dataset, 30, 0.3)
    assert np.array_equal(alone.rows, together.rows) and np.array_equal(alone.offsets, together.offsets)
