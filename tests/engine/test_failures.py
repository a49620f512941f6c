import os
import signal
import threading
import time

import numpy as np
import pytest

import feedline as fl
from feedline import transforms as T
from tests.support.loaders import labels_of, numbered, rows_of
from tests.support.pictures import encoded, picture, write_folder

GOOD = encoded(picture(64, 64))
BAD = {"half": GOOD[: len(GOOD) // 2], "empty": b"", "page": b"<!DOCTYPE html><html>404</html>"}


def folder_with(root, bad):
    """Twelve files, each a class of its own. `bad` maps rows to contents."""
    return fl.read.image_folder(write_folder(root, {f"{i:02}/x{i}.jpg": bad.get(i, GOOD) for i in range(12)}))


@pytest.mark.parametrize("kind", BAD)
def test_a_bad_file_is_named_after_the_batches_before_it(tmp_path, kind):
    seen = []
    with pytest.raises(fl.DataError, match=r"x7\.jpg"):
        seen.extend(fl.Loader(folder_with(tmp_path, {7: BAD[kind]}), 3))
    assert rows_of(seen) == list(range(6))


def test_skipping_keeps_the_ranks_in_step(tmp_path):
    dataset = folder_with(tmp_path, dict(zip([0, 1, 7], BAD.values(), strict=True)))
    ranks = [fl.Loader(dataset, 2, shard=(rank, 2), on_error="skip") for rank in range(2)]
    epochs = [list(loader) for loader in ranks]
    assert [labels_of(epoch) for epoch in epochs] == [[[], [4, 5], [8, 9]], [[2, 3], [6], [10, 11]]]
    assert all(len(batch.image) == len(batch.label) for epoch in epochs for batch in epoch)
    assert [(row, f"x{row}.jpg" in str(error)) for row, error in ranks[0].errors] == [(0, True), (1, True)]


def test_skipping_marks_a_padded_row_not_valid(tmp_path):
    (batch,) = fl.Loader(folder_with(tmp_path, {3: BAD["half"]}), 16, last="pad", on_error="skip")
    assert np.flatnonzero(~batch.valid).tolist() == [3, 12, 13, 14, 15]
    assert not batch.image[~batch.valid].any() and (batch.image[batch.valid] == batch.image[0]).all()


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_an_exception_in_a_transform_reaches_the_caller(on_error):
    def fail(image, rng):
        raise ZeroDivisionError("the user's own")

    with pytest.raises(ZeroDivisionError, match=r"(?s)the user's own.*row 0"):
        list(fl.Loader(numbered(9), 3, transform=T.Lambda(fail), on_error=on_error))


def test_ctrl_c_interrupts_the_wait_for_a_slow_transform():
    started, release = threading.Event(), threading.Event()

    def slow(image, rng):
        if not started.is_set():
            started.set()
            time.sleep(0.1)
            os.kill(os.getpid(), signal.SIGINT)
        release.wait(60)
        return image

    loader = fl.Loader(numbered(9), 3, transform=T.Lambda(slow), threads=1)
    with pytest.raises(KeyboardInterrupt):
        list(loader)
    release.set()
    assert rows_of(loader) == list(range(9))
