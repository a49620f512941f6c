import json

import numpy as np
import pytest

import feedline as fl


def labels(cells, **options):
    data = fl.from_table({"label": cells}, **options)
    return data.column("label").tolist(), data.classes


@pytest.mark.parametrize("separator", [" ", "|", ";", ",", ", ", "/", "+"])
def test_several_labels_in_a_cell_are_noticed(separator):
    cells = ["rust", "scab", f"scab{separator}rust", ""]
    assert labels(cells) == ([[1, 0], [0, 1], [1, 1], [0, 0]], ["rust", "scab"])


@pytest.mark.parametrize(
    "names",
    [
        ["golden retriever", "labrador retriever", "pug"],
        ["negative", "neutral", "positive", "very negative", "very positive"],
        ["black dress", "black shirt", "blue dress", "blue shirt"],
        ["tench, Tinca tinca", "tiger", "tiger cat"],
        ["0", "1", "A", "B"],
        ["None", "severe"],
        ["animal/cat", "animal/dog", "toy/cat", "toy/dog"],
        ["[NEG]", "[POS]"],
    ],
)
def test_names_of_several_words_stay_whole(names):
    assert labels(names) == (list(range(len(names))), names)


def test_the_separator_can_be_given_or_ruled_out():
    assert labels(["a b", "c"], separator=" ") == ([[1, 1, 0], [0, 0, 1]], ["a", "b", "c"])
    assert labels(["hot", "dog", "hot dog"], separator="")[0] == [1, 0, 2]


@pytest.mark.parametrize("write", [str, json.dumps, lambda items: str(np.array(items))])
@pytest.mark.parametrize("lists", [[["it's", "a, b"], [], ["a, b"]], [[0, 12], [3]], [[0, 1], [1, 1]]])
def test_lists_that_were_written_as_text_are_lists(write, lists):
    assert labels(list(map(write, lists))) == labels(lists)


@pytest.mark.parametrize("mark", ["NAN", "Null", "n.a.", "\\N", "#REF!"])
def test_marks_of_databases_and_spreadsheets_are_no_classes(mark):
    assert labels(["cat", mark, "dog"], missing="drop") == ([0, 1], ["cat", "dog"])


def test_numbers_in_a_cell_are_ids():
    assert labels(["3 0", "1"])[0] == [[1, 0, 0, 1], [0, 1, 0, 0]]
    assert labels(["2 0"], classes=["a", "b", "c", "d"]) == ([[1, 0, 1, 0]], ["a", "b", "c", "d"])


def test_lists_of_names_are_sets_unless_they_tag_a_sequence():
    assert labels([["b", "a"], []]) == ([[1, 1], [0, 0]], ["a", "b"])
    assert labels([["O", "PER", "O"], ["O", "O", "O"]]) == ([[0, 1, 0], [0, 0, 0]], ["O", "PER"])


@pytest.mark.parametrize("cells", [[1.0, 0.0], ["1.0", "0"], [True, False], ["TRUE", "false"]])
def test_whole_numbers_are_ids_however_they_are_written(cells):
    column = fl.from_table({"label": cells}).column("label")
    np.testing.assert_array_equal(column, np.array([1, 0]), strict=True)


@pytest.mark.parametrize("cells", [["b", "NA", "a"], ["b", None, "a"], [1, np.nan, 0], ["1", " n/a", "0"]])
def test_a_missing_label_is_no_class(cells):
    with pytest.raises(fl.DataError, match="row 1: the label is missing"):
        labels(cells)
    assert labels(cells, missing="drop")[0] == [1, 0]
    assert labels(cells, missing="keep")[0] == [1, -100, 0]


def test_classes_decide_the_numbering():
    assert labels(["NA", "EU"], classes=["EU", "NA"])[0] == [1, 0]
    assert labels([7, 3], classes=[3, 7]) == ([1, 0], ["3", "7"])
    assert labels([1, 0], classes=["no", "yes"]) == ([1, 0], ["no", "yes"])
    with pytest.raises(fl.DataError, match="row 1: the class 2 is not one of the 2"):
        labels([1, 2], classes=["no", "yes"])


def test_one_name_spelt_two_ways_is_not_two_classes():
    assert labels(["caf\u00e9", "cafe\u0301 "]) == ([0, 0], ["caf\u00e9"])
    with pytest.raises(fl.DataError, match="row 0: the class 'cat' looks like 'Cat'"):
        labels(["cat", "dog", "Cat"])
    assert labels(["cat", "dog", "Cat"], classes={"cat": 0, "Cat": 0, "dog": 1})[0] == [0, 1, 0]
    assert labels(["a", "A"])[0] == [1, 0]
