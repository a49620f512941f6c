import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import feedline as fl
from feedline import transforms as T
from feedline.codecs.geometry import view_of, whole_windows


def labelled(ids, classes):
    return fl.from_arrays(x=np.arange(len(ids))).with_column("label", ids, classes=classes)


@settings(max_examples=25, deadline=None)
@given(
    st.lists(st.lists(st.lists(st.integers(1, 9), max_size=3), max_size=4), min_size=1, max_size=4),
    st.randoms(),
)
def test_views_of_joined_lists_are_the_lists(parts, random):
    parts = [[[7], [8, 9]], *parts]
    rows = [row for part in parts for row in part]
    joined = fl.concat(
        [fl.from_arrays(ids=[[1, 2, 3, 4], [], *part]).subset(slice(2, None)) for part in parts]
    )
    order = random.choices(range(len(rows)), k=9)
    view = pickle.loads(pickle.dumps(joined.subset(order)))
    assert [row.ids.tolist() for row in view] == [rows[place] for place in order]
    assert view.column("ids_length").tolist() == [len(rows[place]) for place in order]
    assert (
        view.column("source").tolist() == np.repeat(range(len(parts)), list(map(len, parts)))[order].tolist()
    )


def test_class_names_are_merged_and_the_first_part_keeps_its_ids():
    joined = fl.concat({"a": labelled([1, 0], ["cat", "dog"]), "b": labelled([0, 1, -1], ["ant", "cat"])})
    assert joined.classes == ["cat", "dog", "ant"]
    assert joined.column("label").tolist() == [1, 0, 2, 0, -1]


def test_several_labels_a_row_are_renumbered():
    ragged = fl.concat([labelled([[0], [0, 1]], ["a", "b"]), labelled([[0, 1], []], ["c", "a"])])
    assert [row.label.tolist() for row in ragged] == [[0], [0, 1], [2, 0], []]
    hot = fl.concat([fl.from_table({"label": cells}, separator=" ") for cells in (["a b"], ["c", "a c"])])
    assert hot.column("label").tolist() == [[1, 1, 0], [0, 0, 1], [1, 0, 1]]


@pytest.mark.parametrize("cache", [False, "auto"])
def test_pictures_of_every_storage_interleave(tmp_path, cache):
    for level in range(10, 20):
        Image.new("RGB", (level, 9), (level,) * 3).save(tmp_path / f"{level}.png")
    files = fl.from_arrays(image=fl.Images(sorted(tmp_path.iterdir())), label=np.arange(10, 20))
    grey = fl.from_arrays(
        image=np.arange(10, dtype=np.uint8).repeat(25).reshape(10, 5, 5), label=np.arange(10)
    )
    made = fl.from_source([(Image.new("RGB", (4, 7), (level,) * 3), level) for level in range(20, 30)])
    for parts in ([files, grey], [files, grey, made]):
        loader = fl.Loader(
            fl.concat(parts), 7, shuffle=True, transform=T.Resize((4, 4)), dtype="uint8", cache=cache
        )
        for _ in range(2):
            images, labels = map(np.concatenate, zip(*loader, strict=True))
            assert sorted(labels) == list(range(10 * len(parts)))
            assert images.shape[1] == 3
            assert (images == labels[:, None, None, None]).all()


def test_parts_that_are_decoded_a_few_images_at_a_time_interleave(tmp_path):
    for level in range(4):
        Image.new("RGB", (1200, 1000), (level,) * 3).save(tmp_path / f"{level}.png")
    levels = np.random.default_rng(0).integers(4, size=(3, 16))
    parts = [fl.from_arrays(image=fl.Images([f"{level}.png" for level in own], tmp_path)) for own in levels]
    rows = np.random.default_rng(1).permutation(levels.size)
    opened = fl.concat(parts).source("image").column.open_images(rows)
    chunks = [
        [view_of(chunk, place)[-1, -1, 0] for place in range(len(chunk))]
        for chunk in opened.pixels(whole_windows(opened.sizes))
    ]
    assert len(chunks) > len(parts)
    assert np.concatenate(chunks).tolist() == levels.ravel()[rows].tolist()


def test_views_of_one_data_set_join():
    data = labelled([0, 1, 1, 0], ["cat", "dog"])
    joined = fl.concat({"a": data.subset([3, 1]), "b": data.subset([1, 0, 2])})
    assert [tuple(row) for row in joined] == [(3, 0, "a"), (1, 1, "a"), (1, 1, "b"), (0, 0, "b"), (2, 1, "b")]
    assert joined.classes == ["cat", "dog"] and joined.column("index").tolist() == [0, 1, 2, 3, 4]


def test_a_bad_file_fails_only_its_row(tmp_path):
    Image.new("RGB", (4, 4)).save(tmp_path / "good.png")
    parts = [
        fl.from_arrays(image=fl.Images([name, "good.png"], tmp_path)) for name in ("good.png", "gone.png")
    ]
    loader = fl.Loader(fl.concat(parts), 4, columns=["image", "index"], on_error="skip")
    assert next(iter(loader)).index.tolist() == [0, 1, 3]


def test_clients_stay_whole_and_concatenations_nest():
    first, second = (fl.from_table({"client": names}) for names in (["b", "a"], ["a", "c"]))
    joined = fl.concat({"old": fl.concat([first, second]), "new": second})
    assert joined.column("source").tolist() == ["old"] * 4 + ["new"] * 2
    assert fl.partition.by_column(joined, "client").sizes.tolist() == [3, 1, 2]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: fl.from_arrays(y=[1]), "has the columns"),
        (lambda: fl.from_arrays(x=["a"]), "holds numbers in part 0, but holds text"),
        (lambda: fl.from_arrays(x=[[1, 2]]), "rows of shape"),
        (lambda: fl.from_arrays(x=[1], source=[2]), "already has a column 'source'"),
    ],
)
def test_parts_that_do_not_fit_are_refused(other, message):
    with pytest.raises(ValueError, match=message):
        fl.concat([fl.from_arrays(x=[1]), other()])


def test_bytes_and_floats_are_not_mixed_in_an_image():
    with pytest.raises(ValueError, match="uint8 pixels in part 0, but has float32"):
        fl.concat([fl.from_arrays(image=np.zeros((1, 2, 2), dtype)) for dtype in (np.uint8, np.float32)])


def test_keypoints_are_mirrored_alike_in_every_part():
    def part(flip):
        points = fl.Keypoints([[[1, 2], [4, 3], [0, 0]]], flip=flip)
        return fl.from_arrays(image=np.zeros((1, 8, 8), np.uint8), points=points)

    (batch,) = fl.Loader(fl.concat([part(None), part([(0, 1)])]), 2, transform=T.RandomHorizontalFlip(1))
    assert batch.points[1].tolist() == [[3, 3], [6, 2], [7, 0]]
    with pytest.raises(ValueError, match=r"mirrors its points as \[1, 0, 2\] in part 0"):
        fl.concat([part([(0, 1)]), part([(1, 2)])])
