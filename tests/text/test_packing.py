import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import feedline as fl
from feedline.text.best_fit import best_fit
from tests.support.language import prose, small_model, small_tokenizer

pytestmark = pytest.mark.kernels


def numbered(lengths):
    """Documents in which no id comes twice, or is 0."""
    return np.split(np.arange(1, sum(lengths) + 1), np.cumsum(lengths)[:-1])


def unpacked(rows):
    """The ids and labels of each piece in each row, without the padding."""
    for row in rows:
        starts = np.flatnonzero(row.position_ids == 0)[1:]
        pieces = zip(*(np.split(values, starts) for values in row[:3]), strict=True)
        for ids, labels, positions in pieces:
            assert positions.tolist() == list(range(len(ids))) and labels[0] == -100
            if ids.any():
                yield ids.tolist(), labels.tolist()
            else:
                assert (labels == -100).all()


@settings(max_examples=60)
@given(st.lists(st.integers(1, 150), min_size=1), st.integers(150, 200))
def test_rows_are_as_full_as_those_of_textbook_best_fit(sizes, length):
    rooms = []
    for size in sorted(sizes, reverse=True):
        fitting = [room for room in rooms if room >= size]
        if fitting:
            rooms.remove(min(fitting))
        rooms.append(min(fitting, default=length) - size)
    order, offsets = best_fit(np.array(sizes), length)
    assert sorted(order) == list(range(len(sizes)))
    assert sorted(length - np.add.reduceat(np.array(sizes)[order], offsets[:-1])) == sorted(rooms)


@settings(max_examples=60)
@given(
    st.lists(st.integers(0, 30), max_size=20), st.integers(1, 12), st.sampled_from(["split", "cut", "drop"])
)
def test_unpacking_gives_every_document_back_once(lengths, length, long):
    documents = numbered([1, *lengths])
    expected = [
        ids[start : start + length].tolist()
        for ids in documents
        for start in range(0, len(ids), length)
        if long == "split" or len(ids) <= length or (long == "cut" and not start)
    ]
    pieces = sorted(unpacked(fl.text.pack(fl.from_arrays(input_ids=documents), length, long)))
    assert pieces == [(ids, [-100, *ids[1:]]) for ids in expected]


def test_labels_views_concatenations_and_pickles():
    documents = numbered([3, 9, 2, 4, 4, 5])
    labels = [np.where(ids % 2, ids, -100) for ids in documents]
    parts = [
        fl.from_arrays(input_ids=documents[at], labels=labels[at])
        for at in (slice(3), slice(3, 5), slice(5, 6))
    ]
    rows = pickle.loads(pickle.dumps(fl.text.pack(fl.concat(parts).subset([5, 1, 3]), 9)))
    assert rows.columns == ("input_ids", "labels", "position_ids")
    assert sorted(unpacked(rows)) == [(documents[at].tolist(), [-100, *labels[at][1:]]) for at in (1, 3, 5)]


@pytest.mark.parametrize(
    "clients", [np.arange(60) % 7, [f"c{row % 7}" for row in range(60)]], ids=["int", "str"]
)
def test_rows_never_mix_clients(clients):
    documents = [np.full(1 + row % 11, 1 + row % 7) for row in range(60)]
    rows = fl.text.pack(fl.from_arrays(input_ids=documents, client=clients), 16, within="client")
    for client, own in fl.partition.by_column(rows, "client").items():
        ids, number = own.column("input_ids"), 1 + int(str(client)[-1])
        assert set(ids.ravel()) - {0} == {number}
        assert (ids > 0).sum() == sum(len(document) for document in documents if document[0] == number)


def test_what_cannot_be_packed():
    documents = numbered([3, 9])
    with pytest.raises(fl.DataError, match="row 1 has 9 tokens"):
        fl.text.pack(fl.from_arrays(input_ids=documents), 4, "raise")
    with pytest.raises(fl.DataError, match="row 0 has 3 input_ids, but 9 labels"):
        fl.text.pack(fl.from_arrays(input_ids=documents, labels=documents[::-1]), 4)
    with pytest.raises(ValueError, match="padded"):
        fl.text.pack(fl.from_arrays(input_ids=[[5, 0]], attention_mask=[[1, 0]]), 4)
    with pytest.raises(KeyError, match="tokenize"):
        fl.text.pack(fl.from_arrays(text=["a"]), 4)


def test_a_models_loss_on_packed_rows_is_that_on_the_documents_one_by_one():
    torch, tokenizer = pytest.importorskip("torch"), small_tokenizer()
    model, prompts = small_model(tokenizer), fl.from_arrays(text=prose(9, 1, 9), answer=prose(9, 2, 9))

    def summed(**batch):
        with torch.no_grad():
            return model(**batch).loss.item() * (batch["labels"][:, 1:] >= 0).sum().item()

    for options in ({}, {"prompt": "text", "completion": "answer"}):
        documents = fl.text.tokenize(prompts, tokenizer, **options)
        pairs = [(row.input_ids, getattr(row, "labels", row.input_ids)) for row in documents]
        alone = sum(
            summed(input_ids=torch.tensor(ids)[None], labels=torch.tensor(labels)[None])
            for ids, labels in pairs
        )
        [batch] = fl.Loader(fl.text.pack(documents, 128, "raise"), 9, collate="dict", framework="torch")
        assert len(batch["labels"]) < 5
        assert summed(**batch) == pytest.approx(alone, rel=1e-5)
        assert summed(**{name: value.to("cpu") for name, value in batch.items()}) == summed(**batch)
        assert summed(input_ids=batch["input_ids"], labels=batch["labels"]) != pytest.approx(alone, rel=1e-4)


def test_boundaries_are_those_of_transformers():
    torch = pytest.importorskip("torch")
    collator = pytest.importorskip("transformers").DataCollatorWithFlattening(return_flash_attn_kwargs=True)
    theirs = collator([{"input_ids": [1] * size} for size in (5, 1, 4, 2)])
    [batch] = fl.Loader(fl.text.pack(fl.from_arrays(input_ids=numbered([4, 5, 1])), 6), 2, framework="torch")
    for name, value in fl.text.boundaries(batch.position_ids).items():
        torch.testing.assert_close(value, theirs[name])
