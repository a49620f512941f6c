import gc

import h5py
import numpy as np
import pytest
import torch

import feedline as fl
from feedline import transforms as T
from tests.support.images import noise
from tests.support.loaders import AUGMENT, bytes_of, labels_of, numbered

pytestmark = pytest.mark.kernels


def first(dataset, batch_size=4, **options):
    return next(iter(fl.Loader(dataset, batch_size, **{"seed": 0, **options})))


@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_what_is_held_never_changes(framework):
    loader = fl.Loader(numbered(600, 64), 50, shuffle=True, framework=framework)
    held = [(images[3, 1:].swapaxes(0, 1), labels[2:]) for images, labels in loader]
    copies = [[np.asarray(view).copy() for view in views] for views in held]
    for _ in range(5):
        for images, labels in loader:
            images[:], labels[:] = 0, 0
    loader.close()
    gc.collect()
    for views, saved in zip(held, copies, strict=True):
        assert all(map(np.array_equal, views, saved))


def test_editing_a_batch_touches_neither_its_neighbours_nor_the_source():
    dataset = numbered(40)
    before = dataset.column("image").copy()
    options = {"dtype": "uint8", "layout": "hwc", "framework": "torch"}
    for number, (images, labels) in enumerate(fl.Loader(dataset, 4, **options)):
        assert np.array_equal(images, before[labels]) and labels[0] == 4 * number
        assert images._version == 0
        images.zero_(), labels.zero_()
    assert np.array_equal(dataset.column("image"), before)


@pytest.mark.parametrize("layout", ["chw", "hwc", "channels_last"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.uint8])
@pytest.mark.parametrize("last", ["keep", "pad"])
def test_every_dtype_and_layout(dtype, layout, last):
    images = noise(3, 9, 21, 3)
    batch = first(fl.from_arrays(image=images), framework="torch", dtype=dtype, layout=layout, last=last)
    expected = torch.from_numpy(images)
    expected = expected if dtype == torch.uint8 else (expected / 255).to(dtype)
    assert torch.equal(batch.image[:3], expected if layout == "hwc" else expected.permute(0, 3, 1, 2))
    memory = torch.channels_last if layout == "channels_last" else torch.contiguous_format
    assert batch.image.is_contiguous(memory_format=memory) and batch.image.data_ptr() % 64 == 0


def test_columns_are_chosen_by_name_and_keep_their_dtype():
    dataset = numbered(6).with_column("weight", np.linspace(0, 1, 6, dtype=np.float16))
    dataset = dataset.with_column("name", list("abcdef")).subset([4, 2])
    assert first(dataset)._fields == ("image", "label")
    batch = first(dataset, columns=["index", "weight", "name"], framework="torch")
    assert batch.index.tolist() == [4, 2] and batch.weight.dtype == torch.float16
    assert batch.name.tolist() == ["e", "c"]


def test_ragged_columns_are_padded_to_each_batchs_longest():
    batches = fl.Loader(fl.from_arrays(tokens=[[1], [2, 3], [], [4, 5, 6]]), 2)
    assert [batch.tokens.tolist() for batch in batches] == [[[1, 0], [2, 3]], [[0, 0, 0], [4, 5, 6]]]


def test_float_images_keep_their_scale():
    images = noise(4, 5, 5).astype(np.float64) * 10
    assert np.array_equal(first(fl.from_arrays(image=images)).image[:, 0], images)


def test_sources_of_any_strides_give_the_same_batches(tmp_path):
    images = noise(30, 8, 8, 3)
    np.save(tmp_path / "images.npy", images)
    with h5py.File(tmp_path / "images.h5", "w") as file:
        sources = [
            np.ascontiguousarray(images.transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1),
            images[::-1, ::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1, ::-1],
            np.asfortranarray(images),
            np.load(tmp_path / "images.npy", mmap_mode="r"),
            file.create_dataset("images", data=images, compression="gzip"),
            torch.from_numpy(images),
            list(images),
        ]
        epochs = [
            bytes_of(
                fl.Loader(
                    fl.from_arrays(image=source, label=np.arange(30)),
                    4,
                    shuffle=True,
                    seed=0,
                    transform=AUGMENT,
                    threads=4,
                )
            )
            for source in [images, *sources]
        ]
    assert all(epoch == epochs[0] for epoch in epochs)


def test_images_of_unequal_size_need_a_resize_or_batches_of_their_own():
    dataset = fl.from_arrays(image=[noise(8, 8, 3), noise(8, 9, 3)], label=[0, 1])
    with pytest.raises(ValueError, match=r"row 1.*unequal size.*Resize"):
        first(dataset)
    assert [batch.image.shape for batch in fl.Loader(dataset, 1)] == [(1, 3, 8, 8), (1, 3, 8, 9)]
    assert first(dataset, transform=T.Resize((4, 4))).image.shape == (2, 3, 4, 4)


def test_a_lambda_gets_its_own_hwc_image_and_repeatable_draws():
    def scribble(image, rng):
        assert image.shape == (8, 8, 3) and image.dtype == np.uint8
        image[0, 0] = rng.integers(256, size=3)
        return image

    dataset = numbered(12)
    runs = [bytes_of(fl.Loader(dataset, size, transform=T.Lambda(scribble), seed=0)) for size in (5, 12)]
    assert runs[0] == runs[1] != bytes_of(fl.Loader(dataset, 5))
    assert np.array_equal(dataset.column("image"), numbered(12).column("image"))


def test_two_iterators_of_one_loader_do_not_disturb_each_other():
    loader = fl.Loader(numbered(3000, 32), 16, shuffle=True, seed=0)
    pairs = list(zip(loader, loader, strict=True))
    for epoch, batches in enumerate(zip(*pairs, strict=True)):
        assert labels_of(batches) == labels_of(
            fl.Loader(loader.dataset, 16, shuffle=True, seed=0, epoch=epoch)
        )


def test_explain_and_stats_say_what_ran():
    loader = fl.Loader(numbered(10), 4, transform=[*AUGMENT[:2], T.ColorJitter(0.4), AUGMENT[2]])
    assert "RandomCrop + RandomHorizontalFlip -> 8x8x3" in loader.explain()
    assert "ColorJitter" in loader.explain()
    list(loader)
    stats = loader.stats()
    assert (stats["samples"], stats["batches"]) == (10, 3) and stats["render_seconds"] > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size must be at least 1"),
        ({"batch_size": 2.5}, "batch_size must be a whole number"),
        ({"last": "dropp"}, "Did you mean 'drop'"),
        ({"layout": "nchw"}, "layout="),
        ({"dtype": "float64"}, "dtype="),
        ({"framework": "pytorch"}, "Did you mean 'torch'"),
        ({"columns": ["lable"]}, "Did you mean 'label'"),
        ({"shard": (2, 2)}, r"rank must be in 0\.\.1"),
        ({"sampler": [0, 10]}, "row 10, which is out of range"),
        ({"sampler": [-1]}, "row -1, which is out of range"),
        ({"sampler": [0.5]}, "row numbers"),
        ({"sampler": fl.Weighted([1, 2])}, "2 weights"),
        ({"cache": "yes"}, "cache must be"),
        ({"threads": -1}, "threads must be at least 0"),
        ({"transform": T.RandomCrop(9)}, "9x9 is larger than the image of 8x8"),
        ({"transform": T.Normalize([125, 123, 114], [63, 62, 67])}, "divide both by 255"),
        ({"transform": T.Normalize([0.5, 0.5], [1, 1])}, "2 values of mean"),
        ({"transform": AUGMENT, "dtype": "uint8"}, "without Normalize"),
        ({"transform": T.RandomHorizontalFlip}, "is a class"),
        ({"transform": abs}, "T.Lambda"),
        ({"transform": T.Lambda(lambda image, rng: None)}, "must return"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises((TypeError, ValueError, IndexError), match=message):
        first(numbered(10), **options)
