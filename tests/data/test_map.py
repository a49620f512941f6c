import os
import pickle
import time

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

import feedline as fl
from feedline import transforms as T
from feedline.native import processes


def numbers(count=24):
    return fl.from_arrays(n=np.arange(count))


def epoch(dataset, batch_size=5, **options):
    return [
        [np.asarray(field).tolist() for field in batch] for batch in fl.Loader(dataset, batch_size, **options)
    ]


def test_a_function_is_called_once_a_sample_through_views_and_other_functions():
    seen = []

    def inner(row):
        seen.append(int(row["n"]))
        return {"double": 2 * row["n"], "word": str(row["n"])}

    mapped = numbers().map(inner)
    joined = fl.concat([mapped.subset(range(12, 24)), mapped.subset(range(12))], column=None)
    outer = joined.map(lambda row: {"triple": row["double"] + row["n"]})
    seen.clear()
    batch = next(iter(fl.Loader(outer, 24, shuffle=True, threads=0)))
    assert sorted(seen) == list(range(24))
    assert (batch.triple == 3 * batch.n).all()
    assert list(batch.word) == list(map(str, batch.n))


def test_lists_of_any_length_are_padded_and_labels_with_ignore():
    data = numbers(3).map(lambda row: {"input_ids": [5] * row["n"], "labels": [1] * row["n"]})
    batch = next(iter(fl.Loader(data, 3, collate="dict")))
    assert batch["input_ids"].tolist() == [[0, 0], [5, 0], [5, 5]]
    assert batch["attention_mask"].tolist() == [[0, 0], [1, 0], [1, 1]]
    assert batch["labels"].tolist() == [[-100, -100], [1, -100], [1, 1]]
    assert data.column("input_ids_length").tolist() == [0, 1, 2]


def test_draws_follow_the_seed_and_the_sample_alone():
    noisy = numbers().map(lambda row, rng: {"a": rng.random()}).map(lambda row, rng: {"b": rng.random()})
    batched = numbers().map(lambda rows, rngs: {"a": [rng.random() for rng in rngs]}, batched=True)

    def draws(dataset, name, size, **options):
        return np.concatenate([batch[name] for batch in fl.Loader(dataset, size, **options)]).tolist()

    first = draws(noisy, "a", 5, seed=1)
    assert first == draws(noisy, "a", 7, seed=1, threads=3) == draws(batched, "a", 4, seed=1)
    others = [
        draws(noisy, "b", 5, seed=1),
        draws(noisy, "a", 5, seed=2),
        draws(noisy, "a", 5, seed=1, epoch=1),
    ]
    assert len({*first, *np.ravel(others)}) == 4 * 24
    assert noisy.subset([7, 3])[1].b == noisy.column("b")[3]


@pytest.mark.parametrize("batched", [False, True])
def test_a_failing_call_fails_only_its_row(batched):
    def inverse(row):
        return {"y": [12 // int(n) for n in row["n"] % 4] if batched else 12 // int(row["n"] % 4)}

    data = numbers(8).map(inverse, batched=batched).map(lambda row: {"z": row["y"]})
    assert epoch(data, 8, on_error="skip", columns=["n", "z"]) == [[[1, 2, 3, 5, 6, 7], [12, 6, 4] * 2]]
    with pytest.raises(fl.DataError, match="inverse failed on row 4: ZeroDivisionError") as caught:
        epoch(data.subset(slice(1, None)))
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize("later", [{"y": 0.5}, {"y": [1]}, {"y": None}, {"z": 1}])
def test_a_result_of_another_type_is_never_converted_or_skipped(later):
    data = numbers().map(lambda row: later if row["n"] == 3 else {"y": 1})
    with pytest.raises(TypeError, match="row 3"):
        epoch(data, on_error="skip")


def test_picture_files_are_decoded_only_if_the_function_looks():
    data = fl.from_arrays(image=fl.Images([b"no picture"]), text=["a"])

    def in_place(row):
        row["text"] = row["text"].upper()
        return row

    assert data.map(in_place).column("text").tolist() == ["A"]
    with pytest.raises(fl.DataError, match="cannot be decoded"):
        data.map(lambda row: {**row})


def test_masks_stay_on_an_image_that_exif_turned(tmp_path):
    stored = Image.fromarray(np.arange(12, dtype=np.uint8).reshape(3, 4))
    stored.save(tmp_path / "mask.png")
    exif = Image.Exif()
    exif[274] = 6
    stored.save(tmp_path / "image.png", exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "image.png")))
    data = fl.from_arrays(image=fl.Images(["image.png"], tmp_path), mask=fl.Masks(["mask.png"], tmp_path))
    for each in (data, *(data.map(lambda row, name=name: {name: row[name]}) for name in data.columns)):
        np.testing.assert_array_equal(each[0].mask, upright)
        batch = next(iter(fl.Loader(each, 1, dtype="uint8")))
        np.testing.assert_array_equal(batch.mask[0], upright)
        np.testing.assert_array_equal(batch.image[0, 0], upright)


@pytest.mark.parametrize(
    "form", [np.asarray, Image.fromarray, lambda image: torch.tensor(image).permute(2, 0, 1)]
)
def test_a_sources_pictures_are_transformed_as_arrays_are(form):
    rng = np.random.default_rng(0)
    images = [rng.integers(0, 256, (9 + row, 12, 3), np.uint8) for row in range(6)]
    masks = [image[..., 0] // 64 for image in images]
    source = fl.from_source([(form(image), mask) for image, mask in zip(images, masks, strict=True)])
    options = {"transform": [T.RandomResizedCrop(5), T.RandomHorizontalFlip()], "seed": 3}
    assert epoch(source, **options) == epoch(fl.from_arrays(image=images, mask=masks), **options)


def test_a_detectors_targets_become_columns_that_follow_the_image():
    from torchvision.tv_tensors import BoundingBoxes

    boxes = BoundingBoxes([[1, 2, 3, 4]], format="XYWH", canvas_size=(8, 10))
    data = fl.from_source([(Image.new("RGB", (10, 8)), {"boxes": boxes, "labels": torch.tensor([5])})])
    batch = next(iter(fl.Loader(data, 1, transform=T.RandomHorizontalFlip(1))))
    assert (batch.boxes.tolist(), batch.labels.tolist()) == ([[[6, 2, 9, 6]]], [[5]])


def test_a_source_that_is_not_thread_safe_gives_the_right_rows():
    class Seeking:
        classes = ("a", "b")

        def __len__(self):
            return 40

        def __getitem__(self, index):
            self.place = index
            time.sleep(0.001)
            return np.full(2, self.place, np.float32), index % 2

    data = fl.from_source(Seeking())
    assert (data.columns, data.classes) == (("x", "label"), ["a", "b"])
    assert np.concatenate([x[:, 0] for x, _ in fl.Loader(data, 4, threads=4)]).tolist() == list(range(40))


def test_a_closure_pickles_and_shows():
    data = pickle.loads(pickle.dumps(numbers().map(lambda row, by=3: {"y": row["n"] * by, "note": {"a": 1}})))
    assert tuple(data[2]) == (2, 6, {"a": 1})
    assert repr(data) == "Dataset(24 rows; n: int64; y: int64; note: object)"


def test_workers_give_the_same_batches_see_edits_and_report_their_faults():
    import psutil

    parent, state = os.getpid(), {"add": np.zeros(1, np.int64), "dies_at": -1}

    def work(row, rng):
        if row["n"] == state["dies_at"]:
            os._exit(1)
        return {"y": 60 // int(row["n"] - 3) + state["add"][0], "draw": rng.random(), "process": os.getpid()}

    data, options = numbers().map(work), {"columns": ["y", "draw"], "seed": 0, "on_error": "skip"}
    for state["add"][0] in (0, 100):
        assert epoch(data, workers=2, **options) == epoch(data, **options)
    with pytest.raises(fl.DataError, match="row 3") as caught:
        epoch(data, workers=2)
    assert "in work" in caught.value.__cause__.__notes__[0]
    workers = set(next(iter(fl.Loader(data.subset(range(4, 9)), 5, workers=2))).process.tolist())
    assert parent not in workers
    state["dies_at"] = 9
    with pytest.raises(RuntimeError, match="worker process died"):
        epoch(data, workers=2, **options)
    processes.end_idle_pools()
    assert not psutil.wait_procs([psutil.Process(pid) for pid in workers if psutil.pid_exists(pid)], 10)[1]


def test_a_lambda_gives_the_same_batches_in_workers():
    data = fl.from_arrays(image=np.zeros((6, 4, 4, 3), np.uint8))
    chain = T.Lambda(lambda image, rng: image + rng.integers(256, size=image.shape, dtype=np.uint8))
    assert epoch(data, transform=chain, seed=0, workers=2) == epoch(data, transform=chain, seed=0)
    processes.end_idle_pools()


def test_clients_of_a_mapped_data_set_skip_bad_rows():
    data = fl.from_arrays(n=np.arange(8), client=np.arange(8) // 4).map(
        lambda row: {"y": 12 // int(row["n"] % 4)}
    )
    rounds = fl.Rounds(fl.partition.by_column(data, "client"), per_round=2, batch_size=4, on_error="skip")
    assert [sorted(batch.y.tolist()) for _, batches in rounds[0].items() for batch in batches] == [
        [4, 6, 12]
    ] * 2


def test_a_mapped_concatenation_resumes_exactly():
    data = fl.concat([numbers(9), numbers(14)]).map(lambda row, rng: {"draw": rng.random()})
    whole, first, second = (fl.Loader(data, 4, shuffle=True, seed=2) for _ in range(3))
    seen = [next(iter(first)).draw.tolist()]
    second.load_state_dict(first.state_dict())
    assert seen + [batch.draw.tolist() for batch in second] == [batch.draw.tolist() for batch in whole]


def test_a_lambda_of_the_image_alone_is_refused_at_once():
    with pytest.raises(TypeError, match=r"a function of \(image, rng\)"):
        T.Lambda(lambda image: image)
