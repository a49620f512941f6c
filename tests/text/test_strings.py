import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import feedline as fl
from feedline.columns.category import CategoryColumn
from feedline.text import Vocabulary

pytestmark = pytest.mark.kernels

WORDS = ["the", "a", "très", "extraordinarily"]
VOCAB = Vocabulary.from_counts({word: 9 - place for place, word in enumerate(WORDS)})
posts = st.lists(st.sampled_from([*WORDS, "rare", "extraordinarilx"]), max_size=8).map(" ".join)


@given(st.lists(posts, min_size=1), st.integers(1, 6))
def test_next_word_rows_are_tensorflow_federateds(strings, length):
    expected = []
    for string in strings:
        ids = [WORDS.index(word) + 1 if word in WORDS else 5 for word in string.split()[:length]]
        row = [6, *ids, *([7] if len(ids) < length else [])]
        expected.append(row + [0] * (length + 1 - len(row)))
    rows = fl.text.sentences(fl.from_arrays(tokens=strings, title=strings), VOCAB, length)
    assert rows.column("input").tolist() == [row[:-1] for row in expected]
    assert rows.column("target").tolist() == [row[1:] for row in expected]


def test_real_shakespeare_rows_are_tensorflow_federateds(real_data):
    import h5py

    path, vocab = real_data / "tff" / "shakespeare_test.h5", Vocabulary.shakespeare()
    assert (len(vocab), vocab["d"], vocab["\r"], vocab["~"], vocab.bos, vocab.eos) == (90, 1, 86, 87, 88, 89)
    expected, owners = [], []
    with h5py.File(path) as file:
        for client, group in file["examples"].items():
            for snippet in group["snippets"][:]:
                ids = [88, *(vocab[chr(byte)] for byte in snippet), 89]
                expected += ids + [0] * (-len(ids) % 81)
                owners += [client] * -(-len(ids) // 81)
    rows = fl.text.sentences(fl.load("shakespeare", "test", path.parent, download=False), vocab, 80)
    assert np.array_equal(rows.column("input"), np.reshape(expected, (-1, 81))[:, :-1])
    assert np.array_equal(rows.column("target"), np.reshape(expected, (-1, 81))[:, 1:])
    assert rows.column("client").tolist() == owners


@pytest.mark.parametrize(("long", "owners"), [("cut", ["bo", "al"]), ("wrap", ["bo", "bo", "al"])])
def test_client_stays_a_category_through_views_and_pickles(long, owners):
    client = CategoryColumn.of_runs(["al", "bo"], [2, 1])
    dataset = fl.from_arrays(body=["a", "the", "a the a"], client=client).subset([2, 1])
    rows = fl.text.sentences(dataset, VOCAB, 2, long=long)
    assert rows.columns == ("input", "target", "client")
    assert rows.source("client").column is client
    rows = pickle.loads(pickle.dumps(rows))
    assert rows.column("client").tolist() == owners
    assert rows.column("target")[[0, -1]].tolist() == [[2, 1], [1, 7]]


def test_padding_and_vocabularies_without_special_tokens():
    dataset = fl.from_arrays(text=np.array(["a"]))
    assert fl.text.sentences(dataset, VOCAB, 3, ignore=-100)[0].target.tolist() == [2, 7, -100]
    row = fl.text.sentences(dataset, Vocabulary(["b", "<eos>", "a"]), 4)[0]
    assert (row.input.tolist(), row.target.tolist()) == ([1, 2, 1, 0], [2, 1, -100, -100])


def test_the_column_must_be_clear():
    with pytest.raises(ValueError, match="column="):
        fl.text.sentences(fl.from_arrays(one=["a"], two=["b"]), VOCAB, 3)
    with pytest.raises(TypeError, match="must hold strings"):
        fl.text.sentences(fl.from_arrays(one=[1]), VOCAB, 3, column="one")


def test_tag_task():
    dataset = fl.from_arrays(
        tokens=["the rare the", "rare", "a"],
        title=["très a", "", "a"],
        tags=["c#|odd|visual basic", "odd", ""],
    )
    rows = fl.text.tags(dataset, VOCAB, Vocabulary.from_counts({"java": 3, "c#": 2, "visual basic": 1}))
    inputs, targets = next(iter(fl.Loader(rows, 3)))
    assert inputs.dtype == targets.dtype == np.float32
    assert inputs.tolist() == [[0.5, 0.25, 0.25, 0], [0, 0, 0, 0], [0, 1, 0, 0]]
    assert targets.tolist() == [[0, 1, 1], [0, 0, 0], [0, 0, 0]]
