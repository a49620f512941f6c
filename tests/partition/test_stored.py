import json

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline import partition
from feedline.columns.category import CategoryColumn
from feedline.columns.encoded import EncodedImages
from feedline.partition.fingerprint import digest
from tests.support.splits import labelled

IMAGES = np.random.default_rng(0).integers(256, size=(300, 4, 4), dtype=np.uint8)
WRITERS = [f"w{row % 7}" for row in range(300)]


@pytest.fixture
def dataset():
    return labelled(300, image=IMAGES, client=WRITERS)


@pytest.fixture
def saved(dataset, tmp_path):
    partition.dirichlet(dataset, 5, 0.5).save(tmp_path / "split")
    return tmp_path / "split"


def rewrite(path, header=(), **changes):
    with np.load(path) as file:
        arrays = {**file, **changes}
    text = json.dumps({**json.loads(arrays["header"].tobytes()), **dict(header)})
    with path.open("wb") as file:
        np.savez(file, **{**arrays, "header": np.frombuffer(text.encode(), np.uint8)})


@pytest.mark.parametrize(
    "scheme",
    [
        lambda data: partition.dirichlet(data, 30, 0.01, min_size=5),
        lambda data: partition.iid(data, 9).hold_out(2)[1].split(0.5)[0],
        partition.by_column,
    ],
)
def test_a_round_trip_keeps_everything(dataset, tmp_path, scheme):
    clients = scheme(dataset)
    clients.save(str(tmp_path / "split.json"))
    loaded = fl.Clients.load(tmp_path / "split.json", dataset)
    assert loaded == clients and loaded.summary() == clients.summary()
    assert loaded.matching(dataset, unmatched="drop") == clients.matching(dataset, unmatched="drop")
    assert [path.name for path in tmp_path.iterdir()] == ["split.json"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.subset(slice(299)), "had 300 rows, and this has 299"),
        (lambda data: data.subset(slice(None, None, -1)), "another order"),
        (lambda data: data.with_column("image", 255 - IMAGES), "column 'image'"),
        (lambda data: data.with_column("label", [*data.column("label")[:-1], 11]), "column 'label'"),
        (lambda data: data.with_column("client", [*WRITERS[:-1], "w0"]), "column 'client'"),
        (lambda data: data.select("label"), "had a column 'image'"),
    ],
)
def test_another_data_set_is_refused(dataset, saved, change, message):
    with pytest.raises(fl.DataError, match=f"split was saved for another data set.*{message}"):
        fl.Clients.load(saved, change(dataset))


def test_the_same_values_held_another_way_are_accepted(dataset, saved):
    writers = CategoryColumn(np.arange(300) % 7, [f"w{writer}" for writer in range(7)])
    labels = dataset.column("label").astype(">i2")
    same = fl.from_arrays(client=writers, image=IMAGES[..., None], label=labels, weight=np.ones(300))
    assert fl.Clients.load(saved, same) == fl.Clients.load(saved, dataset)


def test_fingerprints_are_pinned():
    dataset = labelled(300, x=np.arange(900).reshape(300, 3) / 4, client=WRITERS)
    assert [digest(dataset, name, ["client"])[:8] for name in dataset.columns] == [
        "308f66fa",
        "9b256a9a",
        "42afc406",
    ]


def test_files_may_move_and_none_is_decoded(tmp_path, monkeypatch):
    for folder, images in (("here", IMAGES), ("other", 255 - IMAGES)):
        for row, image in enumerate(images[:80]):
            (tmp_path / folder / str(row % 2)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(tmp_path / folder / str(row % 2) / f"{row}.png")
    clients = partition.iid(fl.read.image_folder(tmp_path / "here"), 4)
    clients.save(tmp_path / "split")
    moved = fl.read.image_folder((tmp_path / "here").rename(tmp_path / "there"))
    other = fl.read.image_folder(tmp_path / "other")
    monkeypatch.setattr(EncodedImages, "open_images", lambda *arguments: pytest.fail("decoded"))
    assert fl.Clients.load(tmp_path / "split", moved) == clients
    with pytest.raises(fl.DataError, match="column 'image'"):
        fl.Clients.load(tmp_path / "split", other)


def test_noisy_labels_come_back_over_the_clean_data_or_the_noisy(dataset, tmp_path):
    noisy = partition.iid(dataset, 5).with_label_noise(1.0)
    noisy.save(tmp_path / "split")
    for given in (dataset, noisy.dataset):
        assert np.array_equal(
            fl.Clients.load(tmp_path / "split", given)[2].column("label"), noisy[2].column("label")
        )
    with pytest.raises(fl.DataError, match="column 'label'"):
        fl.Clients.load(tmp_path / "split", dataset.with_column("label", np.arange(300) % 10))


@pytest.mark.parametrize(
    "changes",
    [
        {"rows": np.arange(300) + 1},
        {"rows": np.zeros(300, int)},
        {"rows": np.arange(300.0)},
        {"rows": np.arange(300).astype(object)},
        {"offsets": np.array([0, 200, 100, 300])},
        {"offsets": np.array(3)},
        {"header": {"ids": ["a"]}},
        {"header": {"format": "another"}},
        {"header": {"recipe": {"colour": 1}}},
    ],
)
def test_an_inconsistent_file_is_refused(dataset, saved, changes):
    rewrite(saved, **changes)
    with pytest.raises(fl.DataError, match="split is damaged"):
        fl.Clients.load(saved, dataset)


def test_a_later_version_is_refused(dataset, saved):
    rewrite(saved, {"version": 2})
    with pytest.raises(fl.DataError, match="version 2"):
        fl.Clients.load(saved, dataset)


def test_damage_anywhere_never_gives_another_split(dataset, saved):
    whole, clients = saved.read_bytes(), fl.Clients.load(saved, dataset)
    for place in range(0, len(whole), 3):
        for content in (whole[:place], whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :]):
            saved.write_bytes(content)
            try:
                assert fl.Clients.load(saved, dataset) == clients
            except fl.DataError as error:
                assert str(saved) in str(error)


def test_a_json_name_gets_json(tmp_path):
    dataset = fl.from_arrays(client=list("abaab"), label=np.array([0, 1, 2, 0, 1], np.uint8))
    clients = fl.partition.by_column(dataset).with_label_noise(0.5)
    clients.save(tmp_path / "split.json")
    stored = json.loads((tmp_path / "split.json").read_text())
    assert dict(zip(stored["ids"], stored["indices"], strict=True)) == {"a": [0, 2, 3], "b": [1, 4]}
    loaded = fl.Clients.load(tmp_path / "split.json", dataset)
    assert loaded == clients and loaded.summary() == clients.summary()
    np.testing.assert_array_equal(
        loaded.dataset.column("label"), clients.dataset.column("label"), strict=True
    )
    clients.save(tmp_path / "split.npz")
    assert fl.Clients.load((tmp_path / "split.npz").replace(tmp_path / "split.json"), dataset) == clients


def test_a_file_still_opens_when_a_reader_now_gives_the_same_labels_in_another_form(tmp_path):
    path, dataset = tmp_path / "split.npz", fl.from_arrays(x=[1, 2, 3])
    for before, now, classes in [
        ([1.0, 0.0, 1.0], [1, 0, 1], None),
        ([1, 0, 1], [1, 2, 1], ["cat", "owl", "bat"]),
    ]:
        clients = fl.partition.iid(dataset.with_column("label", before), 2)
        clients.save(path)
        assert fl.Clients.load(path, dataset.with_column("label", now, classes)) == clients
        with pytest.raises(fl.DataError, match="other values"):
            fl.Clients.load(path, dataset.with_column("label", [1, 1, 0], classes))
