import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import feedline as fl
from feedline.text import Corpus, Vocabulary

pytestmark = pytest.mark.kernels


def batchify(tokens, lanes):
    return np.asarray(tokens[: len(tokens) // lanes * lanes], np.int64).reshape(lanes, -1)


def assert_classic(batches, tokens, lanes, length):
    data = batchify(tokens, lanes)
    starts = range(0, data.shape[1] - 1, length)
    for start, (inputs, targets) in zip(starts, batches, strict=True):
        size = min(length, data.shape[1] - 1 - start)
        assert inputs.dtype == targets.dtype == np.int64
        assert inputs.shape == targets.shape == (lanes, length)
        assert np.array_equal(inputs[:, :size], data[:, start : start + size])
        assert np.array_equal(targets[:, :size], data[:, start + 1 : start + 1 + size])
        assert (inputs[:, size:] == 0).all() and (targets[:, size:] == -100).all()


@given(st.integers(1, 7), st.integers(1, 9), st.integers(0, 100))
def test_lanes_equal_batchify(lanes, length, spare):
    tokens = np.arange(1, 1 + lanes * max(length, 2) + spare, dtype=np.uint16)
    windows = Corpus(tokens).windows(length, lanes)
    columns = [windows.column(name).reshape(-1, lanes, length) for name in ("input", "target")]
    assert_classic(zip(*columns, strict=True), tokens, lanes, length)
    assert (windows.column("lane").reshape(-1, lanes) == np.arange(lanes)).all()


def test_an_unshuffled_loader_continues_each_lane(real_data):
    corpus = fl.text.read(real_data / "ptb" / "ptb.valid.txt")
    assert_classic(fl.Loader(corpus.windows(64, lanes=100), 100), corpus.tokens, 100, 64)


def test_without_lanes_every_token_but_the_first_is_a_target_once():
    windows = Corpus([1, 2, 1, 1, 2, 2, 1, 2], Vocabulary(["x", "a", "b", "<pad>"])).windows(3)
    assert windows.columns == ("input", "target")
    assert windows.column("input").tolist() == [[1, 2, 1], [1, 2, 2], [1, 3, 3]]
    assert windows.column("target").tolist() == [[2, 1, 1], [2, 2, 1], [2, -100, -100]]


def test_rows_that_fill_a_last_batch_are_ignored_by_the_loss():
    *_, last = fl.Loader(Corpus(np.arange(10)).windows(3), 2, last="pad")
    assert last.target.tolist() == [[7, 8, 9], [-100] * 3]


def test_whole_lanes_are_dealt_to_clients():
    tokens = np.arange(1000)
    clients = fl.partition.iid(Corpus(tokens).windows(8, lanes=10), 5, group="lane")
    for client in clients.ids:
        lanes = np.unique(clients[client].column("lane"))
        held = batchify(tokens, 10)[lanes].ravel()
        assert_classic(
            fl.Loader(clients[client].subset(slice(0, 24)), 2), held.reshape(2, -1)[:, :97].ravel(), 2, 8
        )


def test_a_corpus_shorter_than_a_window():
    with pytest.raises(ValueError, match="the corpus has 5 tokens, too few for a window of 64"):
        Corpus(np.arange(5)).windows(64)
    with pytest.raises(ValueError, match="each of 100 lanes has 5 tokens"):
        Corpus(np.arange(500)).windows(64, lanes=100)
    with pytest.raises(ValueError, match="length must be at least 1"):
        Corpus(np.arange(5)).windows(0)


def test_a_memory_map_in_another_byte_order(tmp_path):
    np.arange(300, dtype=">u2").tofile(tmp_path / "train.bin")
    windows = Corpus(np.memmap(tmp_path / "train.bin", ">u2", "r")).windows(4)
    assert windows[70].input.tolist() == [280, 281, 282, 283]


@given(st.integers(1, 9), st.integers(1, 12), st.integers(1, 60))
def test_strided_windows_are_slices_that_reach_the_end(length, stride, spare):
    tokens = np.arange(1, 1 + length + spare)
    windows = Corpus(tokens).windows(length, stride=stride)
    expected = []
    for start in range(0, len(tokens) - 1, stride):
        expected.append(tokens[start + 1 : start + 1 + length].tolist())
        if start + length >= len(tokens) - 1:
            break
    assert [row[row >= 0].tolist() for row in windows.column("target")] == expected


@pytest.mark.parametrize("count", [17, 18, 24, 25, 100])
@pytest.mark.parametrize("stride", [8, 5])
def test_jitter_moves_the_cuts_each_epoch_and_loses_no_token(count, stride):
    windows = Corpus(np.arange(count)).windows(8, stride=stride, jitter=True)
    loader, cuts = fl.Loader(fl.concat([windows]), 200, columns=["input", "target"]), set()
    for _ in range(stride - 1):
        [(inputs, targets)] = loader
        real = targets >= 0
        assert real[:, 0].all() and (inputs + 1 == targets)[real].all()
        assert (inputs == inputs[:, :1] + np.arange(8))[real].all()
        assert (targets[real] if stride == 8 else np.unique(targets[real])).tolist() == list(range(1, count))
        cuts.add(inputs[1, 0])
    assert len(cuts) == stride - 1


def test_jitter_is_the_same_after_a_resume():
    def loader():
        return fl.Loader(Corpus(np.arange(500)).windows(16, jitter=True), 4, shuffle=True, seed=0)

    first, second = loader(), loader()
    list(first)
    batches = iter(first)
    next(batches)
    second.load_state_dict(first.state_dict())
    assert [batch.target.tolist() for batch in second] == [batch.target.tolist() for batch in batches]


def test_ids_edited_between_epochs_are_seen():
    tokens = np.zeros(4001, np.int32)
    loader = fl.Loader(Corpus(tokens).windows(4), 10)
    for epoch in range(4):
        tokens[:] = epoch
        assert all((batch.input == epoch).all() for batch in loader)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "i4", "u4", "i8"])
def test_more_windows_than_the_processors_cache_holds(dtype):
    tokens = np.random.default_rng(0).integers(np.iinfo(dtype).max, size=999 * 1001 + 1, dtype=dtype)
    windows = Corpus(tokens).windows(1001)
    assert np.array_equal(windows.column("input").ravel(), tokens[:-1])
    assert np.array_equal(windows.column("target").ravel(), tokens[1:])
