"""Data sets and checks that the tests of partitions share."""

import numpy as np

import feedline as fl


def labelled(rows=2000, classes=10, **columns):
    """Equally large classes in a scrambled order. Uses no generator, so that results can be pinned."""
    labels = np.argsort(np.arange(rows) * 2654435761 % 2**32) % classes
    return fl.from_arrays(label=labels, **columns)


def assert_loses_nothing(clients):
    rows = np.concatenate([clients.indices(client) for client in clients])
    assert np.array_equal(np.sort(rows), np.arange(len(clients.dataset)))


def counts_of(clients, column="label"):
    """Clients by classes, from the views alone."""
    width = clients.dataset.column(column).max() + 1
    return np.array([np.bincount(view.column(column), minlength=width) for view in clients.values()])


def statistics(counts):
    """What researchers compare splits by: the skew of labels, the spread of sizes, and classes a client."""
    sizes = counts.sum(axis=1)
    gaps = np.abs(counts - np.outer(sizes, counts.sum(axis=0) / sizes.sum()))
    return gaps.sum() / 2 / sizes.sum(), sizes.std() / sizes.mean(), (counts > 0).sum(axis=1).mean()


def assert_same_means(ours, theirs, slack=0.0):
    """Rows are trials. The means may differ by four standard errors, and `slack` of their size."""
    ours, theirs = np.array(ours, float), np.array(theirs, float)
    error = np.sqrt(ours.var(axis=0, ddof=1) / len(ours) + theirs.var(axis=0, ddof=1) / len(theirs))
    means = ours.mean(axis=0), theirs.mean(axis=0)
    assert (np.abs(means[0] - means[1]) <= 4 * error + slack * means[1] + 1e-9).all(), (means, error)
