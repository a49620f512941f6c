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
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises((TypeError, ValueError, LookupError), match=message):
        mistake()


def test_a_kind_stays_through_rename_and_never_leaks_to_another_data_set():
    plain = fl.from_arrays(x=np.zeros((2, 4, 6), np.uint8), mask=np.ones((2, 4, 6), np.uint8))
    pictures = pickle.loads(pickle.dumps(plain.rename(x="image").rename(image="photo", mask="truth")))
    batch = next(iter(fl.Loader(pictures, 2, transform=fl.transforms.CenterCrop(2))))
    assert (batch.photo.shape, batch.truth.shape) == ((2, 1, 2, 2), (2, 2, 2))
    assert [plain.source(name).column.kind for name in plain.columns] == ["values", "values"]
    with pytest.raises(ValueError, match="two columns would be named 'mask'"):
        plain.rename(x="mask")


def test_a_mask_of_tokens_is_no_picture():
    data = fl.from_arrays(image=np.zeros((2, 4, 4), np.uint8), mask=[[1, 1], [1]])
    assert next(iter(fl.Loader(data, 2, transform=fl.transforms.CenterCrop(2)))).mask.tolist() == [
        [1, 1],
        [1, 0],
    ]


def test_paths_sizes_and_lengths_are_derived(tmp_path):
    from PIL import Image

    Image.new("RGB", (30, 20)).save(tmp_path / "a.png")
    data = (
        fl.from_arrays(image=fl.Images(["a.png"] * 2, tmp_path), words=[[1], [2, 3]]).resized(6).subset([1])
    )
    batch = next(iter(fl.Loader(data, 1, columns=["image", "path", "size", "words_length"])))
    assert batch.image.shape == (1, 3, 4, 6)
    assert [list(batch.path), batch.size.tolist(), batch.words_length.tolist()] == [
        [str(tmp_path / "a.png")],
        [[20, 30]],
        [2],
    ]


@pytest.mark.parametrize("shape", [(1, 4, 5, 6), (5, 6, 7), (6, 6, 6)])
def test_volumes_pass_through_whatever_they_are_called(shape):
    volumes, ids = np.random.default_rng(0).random((2, *shape)), np.ones((2, *shape[-3:]), np.uint8)
    rows = [{"image": volume, "mask": mask} for volume, mask in zip(volumes, ids, strict=True)]
    for data in (fl.from_arrays(image=volumes, mask=ids), fl.from_source(rows)):
        batch = next(iter(fl.Loader(data, 2)))
        np.testing.assert_array_equal(batch.image, volumes, strict=True)
        np.testing.assert_array_equal(batch.mask, ids, strict=True)


@pytest.mark.parametrize(
    ("name", "planes"), [("label", ()), ("seg_map", ()), ("Mask", (1,)), ("target", (3,))]
)
def test_a_target_of_the_images_size_moves_with_it(name, planes):
    images = np.arange(2 * 4 * 6 * 3, dtype=np.uint8).reshape(2, 4, 6, 3)
    targets = np.arange(2 * 4 * 6, dtype=np.uint8).reshape(2, 4, 6, *[1] * len(planes))
    targets = np.broadcast_to(targets, (2, 4, 6, *planes))
    data = fl.from_arrays(image=images, **{name: targets}, other=targets)
    flip = fl.transforms.RandomHorizontalFlip(1)
    [batch] = fl.Loader(data, 2, transform=flip, columns=data.columns, dtype="uint8", layout="hwc")
    assert np.array_equal(batch[name].reshape(targets.shape), targets[:, :, ::-1])
    assert np.array_equal(batch.other, targets)


@pytest.mark.parametrize(("name", "advice"), [("transform", "the loader"), ("targets", "with_column")])
def test_assigning_as_to_a_pytorch_data_set_is_refused(name, advice):
    with pytest.raises(AttributeError, match=advice):
        setattr(fl.from_arrays(label=[0, 1]), name, [1, 0])
