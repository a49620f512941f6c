import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from PIL import Image

import feedline as fl
from feedline.read import arrow
from tests.support.formats import flat_picture, write_folder

COLUMNS = {
    "a": [1, 2, 3],
    "b": [0.5, None, 2.5],
    "kind": ["dog", "cat", "dog"],
    "site": [7.0, 10.0, 7.0],
    "ids": [[1], [], [2, 3]],
    "note": [{"k": 1}, {"k": 2}, None],
}


@pytest.fixture(scope="module")
def datasets():
    return pytest.importorskip("datasets")


def in_chunks(columns):
    table = pa.table(columns)
    return pa.concat_tables([table[:1], table[1:2], table[2:]])


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, in_chunks])
def test_every_library_gives_the_same_data_set(make, monkeypatch):
    monkeypatch.setattr(arrow, "_MOST_BYTES_COPIED", 0)
    data = pickle.loads(
        pickle.dumps(fl.from_table(make(COLUMNS), features=["a", "b"], label="kind", client="site"))
    )
    assert (data.columns, data.classes) == (("x", "label", "client", "ids", "note"), ["cat", "dog"])
    np.testing.assert_array_equal(data.column("x"), [[1, 0.5], [2, np.nan], [3, 2.5]])
    assert [(row.label, row.client, row.ids.tolist(), row.note) for row in data.subset([2, 1, 0])] == [
        (1, 7, [2, 3], None),
        (0, 10, [], {"k": 2}),
        (1, 7, [1], {"k": 1}),
    ]


def test_a_part_of_a_frame_keeps_its_categories_and_not_later_edits():
    frame = pd.DataFrame({"a": [1, 2, 3], "label": pd.Categorical(["low", "high", "high"], ["low", "high"])})
    whole, part = fl.from_table(frame), fl.from_table(frame[frame.a > 1])
    frame.loc[0, "a"] = 9
    assert (part.classes, part.column("label").tolist()) == (["low", "high"], [1, 1])
    assert whole.column("a").tolist() == [1, 2, 3]


def test_several_label_columns_make_a_vector():
    data = fl.from_table(
        pd.DataFrame({"x": [5, 6], "rust": [1, 0], "scab": [True, True]}), label=["rust", "scab"]
    )
    assert (data.column("label").tolist(), data.classes) == ([[1, 1], [0, 1]], ["rust", "scab"])


def test_pictures_by_id_path_bytes_or_object(tmp_path):
    paths = sorted(
        write_folder(tmp_path / "in", {f"{level}.png": flat_picture(level) for level in (1, 2)}).iterdir()
    )
    for cells, root in [
        ([1, 2], tmp_path / "in"),
        (["1.png", "2.png"], tmp_path / "in"),
        (paths, None),
        (list(map(str, paths)), None),
        ([path.read_bytes() for path in paths], None),
        ([Image.open(path).copy() for path in paths], None),
        ([np.full((3, level, 3), level, np.uint8) for level in (1, 2)], None),
    ]:
        data = fl.from_table(pd.DataFrame({"photo": pd.Series(cells)}), image="photo", root=root)
        assert [row.image[0, 0, 0] for row in data] == [1, 2]
    with pytest.raises(fl.DataError, match="2 of the 2 images"):
        fl.from_table({"photo": ["1.png", "2.png"]}, image="photo", root=tmp_path)


def test_hugging_faces_images_masks_and_class_names(datasets, tmp_path):
    write_folder(tmp_path, {"2.png": flat_picture(2)})
    mask = Image.new("P", Image.open(tmp_path / "2.png").size, 5)
    mask.putpalette(list(range(48)))
    features = datasets.Features(
        img=datasets.Image(), annotation=datasets.Image(), breed=datasets.ClassLabel(names=["pug", "akita"])
    )
    pictures = [flat_picture(0), flat_picture(1), str(tmp_path / "2.png")]
    source = datasets.Dataset.from_dict(
        {"img": pictures, "annotation": [mask] * 3, "breed": [0, 1, 1]}, features
    )
    source = source.select([2, 0, 1])
    data = fl.from_table(source)
    assert (data.columns, data.classes) == (("image", "label", "annotation"), ["pug", "akita"])
    for ours, theirs in zip(data, source, strict=True):
        np.testing.assert_array_equal(ours.image, theirs["img"].convert("RGB"))
        np.testing.assert_array_equal(ours.annotation, theirs["annotation"])
        assert ours.label == theirs["breed"]
    assert fl.from_table(source, classes=["akita", "pug"]).column("label").tolist() == [0, 1, 0]
    with pytest.raises(ValueError, match="transform of its own"):
        fl.from_table(source.with_transform(dict))
    with pytest.raises(TypeError, match="choose one of the splits"):
        fl.from_table(datasets.DatasetDict(train=source))


def test_a_hugging_face_set_on_disk_pickles_without_its_pictures(datasets, tmp_path):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8))
    columns = {"image": [noise] * 3, "input_ids": [[1], [2, 3], []], "label": ["b", "a", "c"]}
    datasets.Dataset.from_dict(columns).save_to_disk(tmp_path / "set")
    pickled = pickle.dumps(fl.from_table(datasets.load_from_disk(tmp_path / "set").select([2, 0])))
    data = pickle.loads(pickled)
    assert len(pickled) < 20_000
    np.testing.assert_array_equal(data[1].image, noise)
    np.testing.assert_array_equal(data[1].input_ids, np.array([1]), strict=True)
    assert data.column("label").tolist() == [2, 1]
