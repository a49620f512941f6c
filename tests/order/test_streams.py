import numpy as np
import pytest
from scipy import stats

from feedline.order import streams

pytestmark = pytest.mark.kernels


def split_mix(state, count):
    """The published generator, in Python's integers."""
    for _ in range(count):
        value = state = (state + 0x9E3779B97F4A7C15) % 2**64
        value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
        yield value ^ value >> 31


@pytest.mark.parametrize("key", [0, 1234567, 2**64 - 1])
def test_keys_are_split_mix(key):
    assert streams.keys_at(np.uint64(key), np.arange(5)).tolist() == list(split_mix(key, 5))


def test_streams_are_pinned():
    key = streams.stream(0, "order", 0)
    assert int(key) == 17173423565279167415
    assert streams.shuffled(key, 10).tolist() == [6, 0, 7, 9, 1, 5, 4, 8, 2, 3]
    assert streams.shuffled(key, 10**12, np.array([0, 10**11])).tolist() == [24414081244, 58869127138]
    assert streams.draws(np.array([7], np.uint64), key, 2).ravel().tolist() == [
        0.6520572962947243,
        0.5838031579526458,
    ]


@pytest.mark.parametrize("length", [0, 1, 2, 3, 255, 256, 257, 4097, 70_001])
def test_a_shuffle_is_a_permutation_of_which_any_part_can_be_had(length):
    key = streams.stream(length)
    whole = streams.shuffled(key, length)
    assert np.array_equal(np.sort(whole), np.arange(length))
    some = np.arange(length)[::-7]
    assert np.array_equal(streams.shuffled(key, length, some), whole[some])
    keys, lengths = np.full(len(some), key), np.full(len(some), length)
    assert np.array_equal(streams.shuffled_each(keys, lengths, some), whole[some])


def test_every_order_of_a_few_rows_is_as_likely():
    orders = [tuple(streams.shuffled(streams.stream(seed), 4)) for seed in range(6000)]
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 24
    assert stats.chisquare(counts).pvalue > 1e-3


def test_batches_of_sorted_classes_mix_as_if_drawn_at_random():
    classes = streams.shuffled(streams.stream(1), 50_000) // 5000
    counts = np.array([np.bincount(batch, minlength=10) for batch in classes.reshape(-1, 100)])
    assert 1e-3 < stats.chi2_contingency(counts).pvalue < 1 - 1e-3


def test_neighbouring_seeds_and_epochs_do_not_collide():
    assert len({streams.stream(seed, "order", epoch) for seed in range(30) for epoch in range(30)}) == 900
