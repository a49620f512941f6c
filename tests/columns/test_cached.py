import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from feedline.codecs.geometry import view_of
from feedline.codecs.pixels import Pixels
from feedline.columns import pixel_store
from feedline.columns.budget import Budget
from feedline.columns.cached import CachedImages
from feedline.columns.dense import IndexedColumn
from feedline.columns.encoded import EncodedImages
from feedline.columns.pixel_store import ROW_BYTES, PixelStore
from tests.support.pictures import InMemory, assert_windows_match, encoded, picture, read_windows, upright

pytestmark = pytest.mark.kernels


@pytest.fixture(scope="module")
def files():
    images = [picture(140 + seed, 190, seed) for seed in range(8)]
    return [
        *(encoded(image, quality=90) for image in images),
        *(encoded(image, orientation=turn, quality=90) for turn, image in enumerate(images, 1)),
        *(encoded(images[0][..., 0], form, orientation=6) for form in ("JPEG", "PNG")),
        *(encoded(images[1][..., 0], form) for form in ("JPEG", "PNG")),
        encoded(images[2], "WEBP"),
    ]


@pytest.mark.parametrize("budget", [0, 100, 500_000, 10**8])
def test_the_same_pixels_whatever_fits(files, budget):
    column, expected = CachedImages(EncodedImages(InMemory(files)), budget), [upright(file) for file in files]

    def read(seed):
        assert_windows_match(column, expected, np.random.default_rng(seed).integers(len(files), size=7), seed)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(read, range(60)))
    assert column.store.nbytes <= budget
    assert len(column.store) in {0: [0], 100: [0], 500_000: range(3, 12), 10**8: [len(files)]}[budget]


def test_hits_read_nothing_and_misses_decode_only_their_windows(files):
    blobs, expected = InMemory(files[:8]), [upright(file) for file in files]
    column = CachedImages(EncodedImages(blobs), 4 * 150 * 190 * 3)
    assert_windows_match(column, expected)
    assert column.store.holds(np.arange(8)).tolist() == [True] * 4 + [False] * 4
    blobs.files[:4] = [b""] * 4
    shares = assert_windows_match(column, expected, seed=1)
    assert shares[4:].mean() < 0.7
    assert len(pickle.loads(pickle.dumps(column)).store) == 0


def test_errors_keep_their_places_among_hits(files):
    column = CachedImages(
        EncodedImages(InMemory([files[0], b"", files[1], files[2][:3000], files[3]])), 10**7
    )
    spent = set()
    for _ in range(3):
        results = read_windows(column)
        assert [row for row, result in enumerate(results) if f"file {row}" in str(result[1])] == [1, 3]
        spent.add(column.store.nbytes)
    assert len(spent) == 1, "a file that fails must not use up the budget an epoch at a time"


def test_any_column_can_be_cached():
    stack = np.random.default_rng(0).random((6, 9, 7, 2))
    column = CachedImages(IndexedColumn(stack), 10**6)
    for seed in range(2):
        assert_windows_match(column, stack.astype(np.float32), seed=seed)
    assert len(column.store) == 6


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_the_store_copies_any_strides_until_its_budget_is_spent(dtype):
    stack = np.arange(5 * 3 * 4 * 6).reshape(5, 3, 4, 6).astype(dtype).transpose(0, 2, 3, 1)[:, ::-1]
    expected = stack.copy()
    store = PixelStore(20, dtype, 3, Budget(3 * (stack[0].nbytes + ROW_BYTES)))
    store.put(np.array([7, 7, 2, 19, 4]), Pixels.of_stack(stack))
    stack[:] = 0
    found = store.get(np.array([19, 4, 7, 2]))
    assert not found.table[1].any()
    for place, source in [(0, 3), (2, 0), (3, 2)]:
        assert np.array_equal(view_of(found, place), expected[source])
    assert store.budget.left == 0


@pytest.mark.parametrize("automatic", [False, True])
def test_where_memory_is_slow_an_automatic_cache_waits_for_a_rows_second_turn(files, monkeypatch, automatic):
    monkeypatch.setattr(pixel_store, "_FAULT_SECONDS", 0)
    column = CachedImages(EncodedImages(InMemory(files)), Budget(10**8, automatic))
    for held in (0 if automatic else len(files), len(files)):
        assert_windows_match(column, [upright(file) for file in files])
        assert len(column.store) == held
