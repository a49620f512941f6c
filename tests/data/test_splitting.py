import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import feedline as fl

PINNED = [6, 8, 14, 17]


@settings(max_examples=40, deadline=None)
@given(st.lists(st.integers(0, 5), min_size=10, max_size=80), st.floats(0.1, 0.9), st.integers(0, 9))
def test_each_class_gives_its_share_to_within_a_row(labels, share, seed):
    rest, held = fl.from_arrays(label=labels).split(share, stratify="label", seed=seed)
    assert sorted([*rest.column("index"), *held.column("index")]) == list(range(len(labels)))
    assert len(held) == round(share * len(labels))
    exact = np.bincount(labels, minlength=6) * len(held) / len(labels)
    assert (np.abs(np.bincount(held.column("label"), minlength=6) - exact) < 1).all()


@pytest.mark.parametrize("stratify", [None, "label"])
def test_no_group_is_on_both_sides(stratify):
    patients = np.random.default_rng(0).integers(0, 200, 2000)
    data = fl.from_arrays(patient=[f"p{number}" for number in patients], label=patients % 10 == 0)
    rest, held = data.split(0.2, stratify, group="patient")
    assert not set(rest.column("patient")) & set(held.column("patient"))
    assert abs(len(held) - 400) < 10
    if stratify:
        assert abs(held.column("label").sum() - 0.2 * data.column("label").sum()) < 10


def test_rare_tags_and_real_targets_reach_both_sides():
    tags = fl.from_table({"label": ["common"] * 96 + ["common rare"] * 4}, separator=" ")
    for seed in range(5):
        assert tags.split(0.25, "label", seed=seed)[1].column("label").sum(axis=0).tolist() == [25, 1]
    held = fl.from_arrays(y=np.arange(100) + 0.5).split(10, stratify="y")[1]
    assert (held.column("y") // 10).tolist() == list(range(10))


def test_a_seed_keeps_giving_the_same_rows():
    data = fl.from_arrays(x=np.arange(20))
    assert data.split(0.2)[1].column("x").tolist() == PINNED
    assert data.split(0.2, seed=1)[1].column("x").tolist() != PINNED


@pytest.mark.parametrize("share", [0, 1.0, 20, -0.1, float("nan")])
def test_a_side_cannot_be_empty(share):
    with pytest.raises(ValueError, match="leaves no rows"):
        fl.from_arrays(x=np.arange(20)).split(share)
