import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import feedline as fl
from feedline.order.mixture import _interleaved

pytestmark = pytest.mark.kernels


def sources(**sizes):
    """Row r of source s has x = 1000 s + r."""
    parts = {name: np.arange(size) + 1000 * number for number, (name, size) in enumerate(sizes.items())}
    return fl.concat({name: fl.from_arrays(x=values) for name, values in parts.items()})


def drawn(loader, steps=None):
    return np.concatenate([batch.x for batch in itertools.islice(loader, steps)])


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(1, 20), st.integers(1, 9)), min_size=1, max_size=6), st.integers(60, 200)
)
def test_shares_are_exact_and_no_row_comes_again_before_the_others(parts, total):
    sizes, weights = ({f"s{number}": part[which] for number, part in enumerate(parts)} for which in (0, 1))
    loader = fl.Loader(sources(**sizes), 64, sampler=fl.Mix(weights, total), seed=1)
    rows = np.concatenate([drawn(loader), drawn(loader)])
    assert len(rows) == 2 * total
    for number, (size, weight) in enumerate(parts):
        own = rows // 1000 == number
        assert abs(own[:total].sum() - total * weight / sum(weights.values())) < 1
        assert np.abs(own.cumsum() - own.mean() * np.arange(1, 2 * total + 1)).max() <= 1.5
        for start in range(0, own.sum(), size):
            one_pass = rows[own][start : start + size]
            assert len(set(one_pass)) == len(one_pass)


def test_each_pass_and_seed_has_its_own_order_and_views_are_mixed():
    dataset = sources(web=200, code=5, spam=9).subset(np.arange(214)[::-2])
    mix = fl.Mix({"web": 2, "code": 0, "spam": 0}, 200)
    first, other = (drawn(fl.Loader(dataset, 50, sampler=mix, seed=seed)).reshape(2, 100) for seed in (0, 1))
    assert sorted(first[0]) == sorted(first[1]) == list(range(1, 200, 2))
    assert (first[0] != first[1]).mean() > 0.9 < (first != other).mean()


def test_far_positions_are_exact():
    total, share = 10**15 - 11, 7 * 10**14 + 3
    positions = np.random.default_rng(0).integers(total, size=200)
    before, after = (
        [(at * share + total // 2) // total for at in (positions + step).tolist()] for step in (0, 1)
    )
    source, earlier = _interleaved(np.array([0, share, total]), positions)
    assert source.tolist() == np.equal(before, after).tolist()
    assert earlier.tolist() == np.where(source, positions - before, before).tolist()


def test_a_trillion_samples_start_at_once_and_resume_at_another_world_size():
    def loader(batch_size, **options):
        mix = fl.Mix({"web": 0.7, "code": 0.3}, 10**12)
        return fl.Loader(sources(web=900, code=40), batch_size, sampler=mix, seed=3, **options)

    expected = drawn(loader(12), 10)
    tracemalloc.start()
    first = loader(6, shard=(0, 2))
    assert len(first) == -(-(10**12) // 12)
    batches = iter(first)
    assert drawn(batches, 4).tolist() == expected.reshape(-1, 2, 6)[:4, 0].ravel().tolist()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    for rank in range(3):
        later = loader(4, shard=(rank, 3))
        later.load_state_dict(first.state_dict())
        assert drawn(later, 6).tolist() == expected.reshape(-1, 3, 4)[4:, rank].ravel().tolist()


def test_a_state_belongs_to_its_weights():
    loaders = [fl.Loader(sources(a=9, b=9), 4, sampler=fl.Mix({"a": 1, "b": b}), seed=0) for b in (1, 2)]
    with pytest.raises(ValueError, match="state"):
        loaders[1].load_state_dict(loaders[0].state_dict())


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"web": 1, "cod": 1}, "Did you mean 'code'"),
        ({"web": 1}, r"no weight for \['code'\]"),
        ({"web": 1, "code": 1e-9}, "'code' is less than one of 18 samples"),
        ({"web": 1, "code": -1}, "not negative"),
        ({"web": 0, "code": 0}, "above zero"),
    ],
)
def test_wrong_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        drawn(fl.Loader(sources(web=9, code=9), 4, sampler=fl.Mix(weights)))
