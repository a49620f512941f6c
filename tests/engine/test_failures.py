import gc
import os
import signal
import threading
import time
import weakref

import numpy as np
import pytest

import feedline as fl
from feedline import transforms as T
from tests.support.formats import write_folder
from tests.support.images import noise
from tests.support.loaders import labels_of, numbered, rows_of, run_script
from tests.support.pictures import encoded, picture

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
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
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


class Flaky:
    """An array on disk, as h5py's and Zarr's are, with rows that cannot be read."""

    chunks, dtype, shape = None, np.dtype(np.int64), (12, 2)

    def __getitem__(self, row):
        if row in (4, 10):
            raise OSError("checksum mismatch")
        return [row, row]


def spoilt(cause):
    """Twelve rows, of which 4 and 10 fail. Returns the data set and the loader's options."""
    small = {4: 5, 10: 7}
    if cause == "a small image":
        images = [noise(small.get(row, 9), 9, 3) for row in range(12)]
        return fl.from_arrays(image=images, label=np.arange(12)), {"transform": T.RandomCrop(8)}
    if cause == "a mask of another size":
        masks = [noise(small.get(row, 8), 8) for row in range(12)]
        return numbered(12).with_column("regions", fl.Masks(masks)), {
            "columns": ["image", "regions", "label"]
        }
    if cause == "another column":
        return numbered(12).with_column("extra", Flaky()), {"columns": ["image", "extra", "label"]}
    marked = np.isin(np.arange(12), [4, 10]).astype(np.uint8)[:, None, None] * np.ones((8, 8), np.uint8)

    def refuse(image, rng):
        if image.any():
            raise fl.DataError("it is marked")
        return image

    return fl.from_arrays(image=marked, label=np.arange(12)), {"transform": T.Lambda(refuse)}


@pytest.mark.parametrize("threads", [0, 3])
@pytest.mark.parametrize("cause", ["a small image", "a mask of another size", "another column", "a lambda"])
def test_every_column_fails_by_row(cause, threads):
    (dataset, options), seen = spoilt(cause), []
    with pytest.raises(fl.DataError, match="row 4"):
        seen.extend(fl.Loader(dataset, 2, threads=threads, **options))
    assert rows_of(seen) == [0, 1, 2, 3]
    loader = fl.Loader(dataset, 3, threads=threads, on_error="skip", seed=0, **options)
    batches = list(loader)
    assert labels_of(batches) == [[0, 1, 2], [3, 5], [6, 7, 8], [9, 11]]
    assert all(len(set(map(len, batch))) == 1 for batch in batches)
    assert [row for row, _ in loader.errors] == [4, 10]


def test_one_clients_bad_row_leaves_the_others_alone():
    dataset, options = spoilt("a small image")
    clients = fl.partition.by_column(dataset.with_column("client", np.arange(12) // 3), "client")
    cohort = fl.Rounds(clients, per_round=4, batch_size=2, shuffle=False, **options)[0]
    assert [rows_of(cohort[client]) for client in (2, 0)] == [[6, 7, 8], [0, 1, 2]]
    with pytest.raises(fl.DataError, match="row 4"):
        list(cohort[1])


def test_a_batch_transform_fails_after_the_batches_before_it():
    seen = []
    with pytest.raises(ValueError, match="met the label 7"):
        seen.extend(fl.Loader(numbered(12), 2, transform=T.MixUp(num_classes=7), on_error="skip"))
    assert len(seen) == 3


def test_a_memory_map_shortened_between_tasks_is_named(tmp_path):
    np.save(tmp_path / "images.npy", noise(40, 64, 64, 3))
    loader = fl.Loader(
        fl.from_arrays(image=np.load(tmp_path / "images.npy", mmap_mode="r")), 8, on_error="skip"
    )
    os.truncate(tmp_path / "images.npy", 1000)
    with pytest.raises(fl.DataError, match=r"images\.npy has been shortened"):
        list(loader)


def test_a_lambda_can_read_another_loader():
    backgrounds = fl.Loader(numbered(50), 1, dtype="uint8", layout="hwc", threads=1)
    paste = T.Lambda(lambda image, rng: next(iter(backgrounds)).image[0])
    batches = list(fl.Loader(numbered(40), 8, transform=paste, dtype="uint8", layout="hwc", threads=1))
    assert all((batch.image == numbered(50).column("image")[0]).all() for batch in batches)


def test_signals_keep_their_meaning():
    result = run_script("""
        import os, random, signal
        loader, lost = fl.Loader(fl.from_arrays(image=np.zeros((3000, 32, 32, 3), np.uint8)), 64), []
        list(loader)
        sys.unraisablehook = lost.append
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        random.seed(0)
        for _ in range(200):
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-4, 0.004))
                for batch in loader: pass
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt: pass
        print(len(lost), sum(len(batch.image) for batch in loader), flush=True)
        os.kill(os.getpid(), signal.SIGBUS)
    """)
    assert (result.stdout, result.returncode) == ("0 3000\n", -signal.SIGBUS)


def test_a_skipped_rows_error_keeps_no_batch_alive():
    dataset, options = spoilt("another column")
    with fl.Loader(dataset, 2, on_error="skip", **options) as loader:
        memory, *_ = [weakref.ref(batch.image.base) for batch in list(loader)[:2]]
    gc.collect()
    assert memory() is None and "checksum mismatch" in str(loader.errors[0].error.__cause__)


def test_a_damaged_file_of_another_size_is_skipped(tmp_path):
    other = encoded(picture(90, 90))
    (batch,) = fl.Loader(folder_with(tmp_path, {0: other[: len(other) * 3 // 4]}), 12, on_error="skip")
    assert batch.label.tolist() == list(range(1, 12))


def test_a_collate_function_cannot_end_the_epoch_unseen():
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(fl.Loader(numbered(9), 3, collate=lambda rows: next(iter(()))))
