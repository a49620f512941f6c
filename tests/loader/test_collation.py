import numpy as np
import pytest
import torch

import feedline as fl
from feedline import transforms as T
from tests.support.images import noise
from tests.support.loaders import AUGMENT, numbered

SIZES = [(4, 6), (7, 3), (5, 5)]


def first(dataset, batch_size=3, **options):
    return next(iter(fl.Loader(dataset, batch_size, seed=0, **options)))


def of_any_size():
    images, masks = [noise(*size, 3) for size in SIZES], [noise(*size) % 3 for size in SIZES]
    return fl.from_arrays(image=images, mask=fl.Masks(masks), tags=[[1], [0, 2], []]), images, masks


def test_a_batch_takes_names_positions_and_attributes():
    batch = first(numbered(3).with_column("a name", [7, 8, 9]), columns=["label", "a name"])
    assert batch["label"] is batch.label is batch[0] and batch["a name"].tolist() == [7, 8, 9]
    assert "label" in batch and "image" not in batch and len(batch[:1]) == 1
    with pytest.raises(KeyError, match="Did you mean 'label'"):
        batch["lable"]


def test_inputs_come_before_labels_and_bookkeeping_stays_out():
    part = fl.from_arrays(label=[0, 1], x=np.eye(2), client=[5, 6])
    assert first(fl.concat([part, part]))._fields == ("x", "label")
    assert first(numbered(3).rename(image="pixel_values"), transform=T.Resize(4)).pixel_values.shape == (
        3,
        3,
        4,
        4,
    )


def test_dicts_hold_every_column():
    dataset = numbered(3).with_column("weight", [0.5, 1, 2])
    batch = first(dataset, collate="dict", transform=AUGMENT, framework="torch", last="pad", batch_size=4)
    assert type(batch) is dict and list(batch) == ["image", "label", "weight", "valid"]
    assert torch.equal(batch["image"][:3], first(dataset, transform=AUGMENT, framework="torch").image)


def test_tokens_bring_a_mask_and_targets_are_padded_with_no_class():
    rows = [[5, 0, 6], [7]]
    dataset = fl.from_arrays(text=["a", "b"], input_ids=rows, labels=[np.uint8(row) for row in rows])
    batch = first(dataset, collate="dict", pad={"input_ids": 50256})
    assert {name: values.tolist() for name, values in batch.items()} == {
        "input_ids": [[5, 0, 6], [7, 50256, 50256]],
        "attention_mask": [[1, 1, 1], [1, 0, 0]],
        "labels": [[5, 0, 6], [7, -100, -100]],
    }
    assert first(dataset, columns=["input_ids", "labels"])._fields == ("input_ids", "labels")
    padded = first(dataset, last="pad")
    assert padded.labels[2].tolist() == [-100] * 3 and not padded.attention_mask[2].any()


@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_lists_keep_each_images_size(framework):
    dataset, images, masks = of_any_size()
    got, targets = first(dataset, collate="list", dtype="uint8", layout="hwc", framework=framework)
    assert type(got[0]).__module__.startswith(framework) and all(map(np.array_equal, got, images))
    assert all(map(np.array_equal, [target["mask"] for target in targets], masks))
    assert [target["tags"].tolist() for target in targets] == [[1], [0, 2], []]


def test_a_function_gets_the_transformed_rows_that_were_not_skipped():
    images = [noise(side, 9, 3) for side in (9, 2, 9, 2, 2, 2, 9)]
    dataset = fl.from_arrays(image=images, label=np.arange(7), name=list("abcdefg"))
    options = {"transform": T.RandomCrop(8), "on_error": "skip", "seed": 0}
    batches = list(fl.Loader(dataset, 3, collate=lambda rows: rows, **options))
    assert [[(row["label"], row["name"]) for row in rows] for rows in batches] == [
        [(0, "a"), (2, "c")],
        [],
        [(6, "g")],
    ]
    assert np.array_equal(
        [row["image"] for row in batches[0]], next(iter(fl.Loader(dataset, 3, **options))).image
    )


@pytest.mark.parametrize(("dtype", "layout"), [("float32", "chw"), ("bfloat16", "hwc")])
def test_images_and_masks_are_padded_to_the_largest(dtype, layout):
    dataset, images, masks = of_any_size()
    batch = first(dataset, 4, pad={"image": -1}, framework="torch", dtype=dtype, layout=layout, last="pad")
    expected, expected_masks = torch.full((4, 7, 6, 3), -1.0), torch.full((4, 7, 6), 255, dtype=torch.uint8)
    for place, (height, width) in enumerate(SIZES):
        expected[place, :height, :width] = torch.from_numpy(images[place]) / 255
        expected_masks[place, :height, :width] = torch.from_numpy(masks[place])
    assert torch.equal(
        batch.image, (expected if layout == "hwc" else expected.permute(0, 3, 1, 2)).to(batch.image)
    )
    assert torch.equal(batch.mask, expected_masks)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"collate": "dicts"}, "Did you mean 'dict'"),
        ({"collate": "list", "transform": T.MixUp(num_classes=3)}, "needs stacked batches"),
        ({"pad": {"lable": 0}}, "Did you mean 'label'"),
        ({"pad": {"label": 0.5}}, "cannot hold"),
        ({"pad": {"image": 300}, "dtype": "uint8"}, "cannot hold"),
        ({"pad": 0}, "must map columns"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        first(numbered(3), **options)


@pytest.mark.parametrize("name", ["dataset", "batch_size", "transform", "shuffle", "seed", "epoch"])
def test_an_option_cannot_be_assigned_in_vain(name):
    with pytest.raises(AttributeError, match=f"{name} cannot be assigned"):
        setattr(fl.Loader(numbered(3), 1), name, 2)


def test_masks_that_were_made_as_such_join_an_image_and_its_label():
    masks = np.zeros((3, 8, 8), np.uint8)
    assert first(numbered(3).with_column("mask", masks))._fields == ("image", "label")
    assert first(numbered(3).with_column("mask", fl.Masks(masks)))._fields == ("image", "label", "mask")


def test_lists_of_one_image_reach_every_row_on_ranks_of_equal_steps():
    data = fl.from_arrays(image=np.zeros((7, 4, 4), np.uint8), label=np.arange(7))
    ranks = [list(fl.Loader(data, 1, collate="list", last="pad", shard=(rank, 3))) for rank in range(3)]
    assert [len(batches) for batches in ranks] == [3, 3, 3]
    labels = [target["label"] for batches in ranks for _, targets in batches for target in targets]
    assert sorted(labels) == list(range(7))


def test_packed_rows_get_no_attention_mask_from_passing_through_a_function():
    documents = fl.from_arrays(input_ids=[[1, 2], [3, 4, 5], [6, 7, 8, 9]])
    shifted = fl.text.pack(documents, 5).map(lambda row: {"input_ids": row["input_ids"] + 1})
    assert "attention_mask" not in next(iter(fl.Loader(shifted, 2, collate="dict")))
    unpacked = documents.map(lambda row: {"position_ids": np.arange(len(row["input_ids"]))})
    assert "attention_mask" in next(iter(fl.Loader(unpacked, 2, collate="dict")))
