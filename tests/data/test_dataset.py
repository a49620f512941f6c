import pickle

import numpy as np
import pytest

import feedline as fl
from tests.support.images import noise
from tests.support.loaders import numbered


def test_a_row_is_a_named_tuple_with_an_hwc_image_of_its_own():
    images = noise(3, 4, 5)
    dataset = fl.from_arrays(image=images, label=[7, 8, 9])
    image, label = dataset[-1]
    assert label == dataset[2].label == 9 and np.array_equal(image, images[2, ..., None])
    image[:] = 0
    assert images[2].any()
    with pytest.raises(IndexError, match="row 3 is out of range"):
        dataset[3]


def test_views_compose_and_remember_their_rows():
    dataset = numbered(10)
    view = dataset.subset(slice(None, None, -2)).with_column("extra", np.int8([1, 2, 3, 4, 5]))
    view = view.subset([False, True, True, False, True]).subset([2, 0]).select("extra", "image")
    assert view.columns == ("extra", "image") and view.column("index").tolist() == [1, 7]
    assert view.column("extra").tolist() == [5, 2] and view.column("extra").dtype == np.int8
    assert np.array_equal(view.column("image"), dataset.column("image")[[1, 7]])
    assert dataset.columns == ("image", "label")


def test_a_data_set_cannot_be_edited_through_what_it_returns_or_was_given():
    rows = np.array([1, 2])
    view = numbered(5).subset(rows)
    rows[:] = 0
    assert view.column("label").tolist() == [1, 2]
    with pytest.raises(ValueError, match="read-only"):
        numbered(5).column("label")[0] = 1


def test_a_memory_map_pickles_by_reference(tmp_path):
    np.save(tmp_path / "images.npy", noise(300, 16, 16, 3))
    dataset = fl.from_arrays(image=np.load(tmp_path / "images.npy", mmap_mode="r")[10::3, 2:])
    pickled = pickle.dumps(dataset)
    assert len(pickled) < 2000
    assert np.array_equal(pickle.loads(pickled).column("image"), noise(300, 16, 16, 3)[10::3, 2:])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: fl.from_arrays(), "needs a column"),
        (lambda: fl.from_arrays(image=noise(3, 4, 4), label=[1, 2]), "equal length"),
        (lambda: fl.from_arrays(image=noise(3, 3, 32, 32)), "channels-first"),
        (lambda: fl.from_arrays(image=noise(3, 784)), "Reshape"),
        (lambda: numbered(3).subset([3]), "row 3, which is out of range"),
        (lambda: numbered(3).subset([True]), "does not fit 3 rows"),
        (lambda: numbered(3).column("labels"), "Did you mean 'label'"),
        (lambda: numbered(3).with_column("x", [1]), "has 1 values"),
        (lambda: numbered(3)[:2], "subset"),
        (lambda: fl.Loader(fl.from_arrays(image=np.ones((2, 4, 4), int)), 1), "uint8 or floats"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises((TypeError, ValueError, LookupError), match=message):
        mistake()
