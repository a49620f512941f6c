import numpy as np
import pytest

import feedline as fl
from feedline.partition import vertical

TABLE = fl.from_arrays(**{name: np.arange(6) + place for place, name in enumerate([*"abcde", "label"])})


def columns(parties):
    return ["".join(name[0] for name in party.columns) for party in parties.values()]


def test_columns_are_divided_and_the_label_stays_with_the_first_party():
    assert columns(vertical(TABLE, 2)) == ["abcl", "de"]
    assert columns(vertical(TABLE, 2, sizes=[1, 3], shared=["e"])) == ["ael", "bcde"]
    assert columns(vertical(TABLE, [["e"], ["a", "b", "c", "d"], ["label"]])) == ["e", "abcd", "l"]


def test_shuffled_columns_are_complete_and_repeatable():
    splits = [columns(vertical(TABLE, 3, shuffle=True, seed=seed)) for seed in (0, 0, 1)]
    assert splits[0] == splits[1] != splits[2]
    assert sorted("".join(splits[2])) == [*"abcdel"]


def test_the_entries_of_one_column_are_divided_with_rows_aligned():
    vectors = np.arange(42.0).reshape(6, 7)
    parties = vertical(fl.from_arrays(x=vectors, label=range(6)).subset([4, 1]), 3, features="x")
    assert columns(parties) == ["xl", "x", "x"]
    assert np.array_equal(np.hstack([party.column("x") for party in parties.values()]), vectors[[4, 1]])


@pytest.mark.parametrize(
    ("parties", "message"),
    [
        (6, "5 to divide"),
        ([["a"], ["a"]], "twice"),
        ([["a"], ["b"]], "no party gets"),
        (["a", "b"], "a list"),
    ],
)
def test_no_column_is_lost_or_repeated(parties, message):
    with pytest.raises((ValueError, TypeError), match=message):
        vertical(TABLE, parties)
