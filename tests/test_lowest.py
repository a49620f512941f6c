"""One use of each dependency, with no other library at hand, for the environment of the lowest versions."""

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from typer.testing import CliRunner

import feedline as fl
from feedline import transforms as T
from feedline.cli.app import app
from tests.support.formats import write_folder
from tests.support.pictures import encoded, picture


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_pictures_from_folders_tables_and_parquet(tmp_path, kind):
    files = {f"{label}/{label}.{kind.lower()}": encoded(picture(200, 300, label), kind) for label in range(2)}
    folder = write_folder(tmp_path / "pictures", files)
    (tmp_path / "rows.csv").write_text("file;label\n" + "".join(f"{name};{name[0]}\n" for name in files))
    pq.write_table(pa.table({"image": list(files.values()), "label": [0, 1]}), tmp_path / "rows.parquet")
    expected = [np.asarray(Image.open(folder / name)) for name in files]
    table = fl.read.table(tmp_path / "rows.csv", image="file", root=folder)
    for dataset in (fl.read.image_folder(folder), table, fl.read.parquet(tmp_path / "rows.parquet")):
        ((images, labels),) = fl.Loader(dataset, 2, dtype="uint8", layout="hwc")
        assert np.array_equal(images, expected) and labels.tolist() == [0, 1]
    assert "50.0%" in CliRunner().invoke(app, ["inspect", str(folder)]).output


def test_hdf5_through_workers(tmp_path):
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        file["x"] = np.arange(6)
    doubled = fl.read.hdf5(tmp_path / "rows.h5").map(lambda row: {"y": 2 * row["x"]})
    with fl.Loader(doubled, 6, workers=1) as loader:
        assert [batch.y.tolist() for batch in loader] == [[0, 2, 4, 6, 8, 10]]


def test_coco_polygons(tmp_path):
    write_folder(tmp_path / "images", {"a.png": encoded(picture(8, 8), "PNG")})
    (tmp_path / "objects.json").write_text(
        '{"images": [{"id": 1, "file_name": "a.png", "height": 8, "width": 8}], "categories": [{"id": 3, "name": "c"}],'
        '"annotations": [{"id": 1, "image_id": 1, "category_id": 3, "bbox": [0, 0, 4, 8], "iscrowd": 0,'
        '"segmentation": [[0, 0, 4, 0, 4, 8, 0, 8]]}]}'
    )
    dataset = fl.read.coco(tmp_path / "objects.json", tmp_path / "images", masks=True)
    (batch,) = fl.Loader(dataset, 1, transform=T.RandomHorizontalFlip(1))
    assert (
        batch.boxes.tolist() == [[[4, 0, 8, 8]]]
        and batch.masks[..., 4:].all()
        and not batch.masks[..., :4].any()
    )
