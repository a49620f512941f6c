import numpy as np
import pytest

import feedline as fl
from feedline import transforms as T

pytestmark = pytest.mark.kernels

MASK = 70_000
TOKENS = np.arange(1, 60_000, dtype=np.uint16)
WINDOWS = fl.text.Corpus(TOKENS).windows(64)
ORIGINAL = WINDOWS.column("input")


def epoch(loader):
    return [np.concatenate(column) for column in zip(*loader, strict=True)]


def masked(*arguments, batch_size=32, **options):
    return fl.Loader(WINDOWS, batch_size, transform=[T.MaskTokens(MASK, *arguments, **options)], seed=0)


def test_targets_are_the_hidden_tokens():
    inputs, targets = epoch(masked())
    chosen = inputs == MASK
    assert chosen.mean() == pytest.approx(0.15, abs=0.005)
    assert np.array_equal(np.where(chosen, targets, inputs), ORIGINAL)
    assert (targets[~chosen] == -100).all()
    assert len(np.unique(chosen, axis=0)) == len(chosen)


def test_draws_are_fresh_each_epoch_and_do_not_depend_on_the_batch_size():
    loader = masked()
    first, second = epoch(loader)[0], epoch(loader)[0]
    assert ((first == MASK) & (second == MASK)).mean() == pytest.approx(0.15**2, abs=0.003)
    assert np.array_equal(epoch(masked(batch_size=7))[0], first)


def test_berts_shares():
    inputs, targets = epoch(masked(0.5, replaced=0.1, unchanged=0.1, vocab_size=1000))
    chosen, original = inputs[targets != -100], targets[targets != -100]
    assert [(chosen == MASK).mean(), (chosen == original).mean()] == pytest.approx([0.8, 0.1], abs=0.01)
    replacements = chosen[(chosen != MASK) & (chosen != original)]
    assert replacements.max() < 1000
    assert replacements.mean() == pytest.approx(500, abs=20)


def test_padding_and_skipped_ids_are_never_chosen():
    inputs, targets = epoch(masked(1.0, skip=[5]))
    spared = np.isin(ORIGINAL, [0, 5])
    assert spared.sum() > 1
    assert np.array_equal(inputs, np.where(spared, ORIGINAL, MASK))
    assert np.array_equal(targets, np.where(spared, -100, ORIGINAL))


def test_predicting_every_token():
    inputs, targets = epoch(masked(predict="all"))
    assert np.array_equal(targets, np.where(ORIGINAL == 0, -100, ORIGINAL))
    assert np.array_equal(inputs, epoch(masked())[0])


def test_bad_arguments():
    with pytest.raises(TypeError, match="extended"):
        T.MaskTokens(None)
    with pytest.raises(ValueError, match=r"probability must lie in 0\.\.1"):
        T.MaskTokens(1, 15)
    with pytest.raises(TypeError, match="vocab_size"):
        T.MaskTokens(1, replaced=0.1)
    with pytest.raises(ValueError, match="named 'input'"):
        epoch(fl.Loader(fl.from_arrays(ids=ORIGINAL), 4, transform=[T.MaskTokens(1)]))
