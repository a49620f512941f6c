"""`inspect`, `check` and `preview`."""

import shutil

import numpy as np
import pytest
from PIL import Image

from tests.support.formats import flat_picture, random_images, write_folder, write_hdf5


def test_inspect_agrees_with_numpy(feedline, digits):
    images, _ = digits
    report = feedline("inspect digits --json").json
    assert (report["split"], report["splits"], report["rows"]) == ("train", ["train", "test"], 120)
    assert report["columns"] == {"image": "uint8 8x8", "label": "int64"}
    assert report["images"]["mean"] == pytest.approx([images.mean() / 255])
    assert report["images"]["std"] == pytest.approx([images.std() / 255])
    assert [(item["name"], item["rows"]) for item in report["classes"]] == [("0", 60), ("1", 30), ("2", 30)]
    shown = feedline("inspect digits --sample 10").out
    assert "10 images at random" in shown and "50.0%" in shown and "train (also test)" in shown


def test_inspect_pools_the_pixels_of_the_readable_files(feedline, pets):
    files = sorted(pets.glob("train/*/*"))
    pixels = np.concatenate([np.asarray(Image.open(file)).reshape(-1, 3) for file in files]) / 255
    (pets / "train/cat/empty.jpg").touch()
    images = feedline("inspect pets --json").json["images"]
    assert images["mean"] == pytest.approx(pixels.mean(0)) and images["std"] == pytest.approx(pixels.std(0))
    assert (images["measured"], images["height"]["min"], images["height"]["max"]) == (8, 200, 230)
    assert len(images["unreadable"]) == 1 and "empty.jpg" in images["unreadable"][0]


def test_inspect_sites_with_real_labels(feedline, tmp_path):
    fields = {"pixels": np.full((10, 5, 5), 7, np.float32), "label": np.linspace(0.5, 2, 10)}
    write_hdf5(
        tmp_path / "a.h5", {f"examples/{site}/{name}": fields[name] for site in "ab" for name in fields}
    )
    report = feedline("inspect a.h5 --json").json
    assert (report["images"]["mean"], report["clients"]["count"], report["classes"]) == ([7], 2, None)
    assert [item["rows"] for item in report["deciles"]] == [2] * 10
    assert "Class" not in feedline("inspect a.h5").out


@pytest.mark.parametrize(
    ("path", "answer", "expected"),
    [
        ("mnist", lambda report: round(report["images"]["mean"][0] * 255 * 784e4), 264_923_200),
        ("cifar10", lambda report: round(sum(report["images"]["mean"]) * 255 * 1024e3), 374_560_331),
        ("imagenet", lambda report: (report["images"]["measured"], len(report["classes"])), (125, 125)),
        ("tff", lambda report: (report["rows"], report["clients"]["count"]), (2356, 715)),
        ("leaf/femnist", lambda report: (report["rows"], report["clients"]["count"]), (78, 5)),
        ("landmarks", lambda report: (report["rows"], len(report["classes"])), (19_526, 2025)),
        ("ptb/ptb.valid.txt", lambda report: report["text"]["tokens"], 73_760),
        ("wikitext2", lambda report: report["text"]["tokens"], 217_646),
        ("webdataset/sample.tgz", lambda report: report["rows"], 90),
    ],
)
def test_inspect_real_files(feedline, real_data, path, answer, expected):
    assert answer(feedline("inspect --json", real_data / path).json) == expected


def test_check_passes_sound_data(feedline, pets):
    assert feedline("check pets") == (
        0,
        "Checked 8 rows of train, 4 rows of val: 0 unreadable; no duplicates.\n",
        "",
    )


def test_check_names_every_unreadable_file(feedline, pets):
    whole = (pets / "train/cat/0.jpg").read_bytes()
    bad = {"train/cat/half.jpg": whole[: len(whole) // 2], "train/dog/page.jpg": b"<html>"}
    write_folder(pets, bad | {"val/cat/empty.jpg": b"", "val/dog/empty.jpg": b""})
    result = feedline("check pets --json")
    assert (result.code, result.json["duplicates"]) == (1, [])
    found = [(item["split"], item["row"]) for item in result.json["unreadable"]]
    assert found == [("train", 4), ("train", 9), ("val", 2), ("val", 5)]
    assert all(name in feedline("check pets").out for name in bad)
    assert "half.jpg" not in feedline("check pets --truncated").out


def test_check_finds_duplicates_within_and_across_splits(feedline, pets):
    copies = [("train/cat/0", "train/cat/a"), ("train/cat/0", "train/cat/b"), ("train/dog/1", "val/cat/c")]
    for original, copy in copies:
        shutil.copy(pets / f"{original}.jpg", pets / f"{copy}.jpg")
    result = feedline("check pets --json")
    groups = [
        (group["across_splits"], [member["file"].split("pets/")[-1][:-4] for member in group["members"]])
        for group in result.json["duplicates"]
    ]
    assert groups == [(True, [*copies[2]]), (False, [*copies[0], "train/cat/b"])] and result.code == 1
    allowed = feedline("check pets --allow-duplicates")
    assert allowed.code == 0 and "Identical across splits, with different labels" in allowed.out
    assert feedline("check pets --split val").code == 0


def test_check_arrays(feedline, tmp_path):
    images = random_images(6, 4, 4, dtype=np.float32)
    images[4], images[2, 0, 0] = images[1], np.nan
    write_hdf5(tmp_path / "a.h5", {"image": images})
    report = feedline("check a.h5 --json").json
    assert [item["row"] for item in report["unreadable"]] == [2]
    assert [[member["row"] for member in group["members"]] for group in report["duplicates"]] == [[1, 4]]


@pytest.mark.parametrize("preset", ["auto", "imagenet --size 16", "none"])
def test_preview_shows_each_sample_and_its_views_in_their_own_colours(feedline, tmp_path, preset):
    write_folder(tmp_path / "greys", {"dark/0.png": flat_picture(50), "light/0.png": flat_picture(150)})
    assert feedline("preview greys --views 2 -o new/sheet.png --preset", preset).code == 0
    # A line through the middle of the tiles, which stand on white.
    line = np.asarray(Image.open(tmp_path / "new/sheet.png"))[96, :, 0]
    tiles = [part for part in np.split(line, np.flatnonzero(np.diff(line == 255)) + 1) if part[0] != 255]
    each = 1 if preset == "none" else 3
    assert [part[len(part) // 2] for part in tiles] == [50] * each + [150] * each


def test_preview_is_seeded_and_leaves_out_bad_files(feedline, pets, tmp_path):
    (pets / "train/cat/empty.jpg").touch()
    results = [
        feedline(f"preview pets -o {name}.png --seed {seed}") for name, seed in zip("abc", "001", strict=True)
    ]
    assert "8 samples" in results[0].out and "empty.jpg" in results[0].err
    first, again, other = ((tmp_path / f"{name}.png").read_bytes() for name in "abc")
    assert first == again != other


@pytest.mark.parametrize("preset", ["deit", "simclr"])
def test_preview_of_mixed_batches_and_of_several_views(feedline, pets, preset):
    result = feedline("preview pets --size 32 --preset", preset)
    assert result.code == 0 and "8 samples, each as stored, then 3 views" in result.out


def test_inspect_counts_objects(feedline, real_data):
    objects = feedline("inspect --json --sample 1", real_data / "yolo").json["objects"]
    assert sum(item["objects"] for item in objects) == 123 and objects[0]["name"] == "person"
    assert "Objects" in feedline("inspect --sample 1", real_data / "yolo").out


def test_inspect_counts_several_labels_a_row(feedline, tmp_path):
    write_folder(tmp_path, {"a.csv": b"x,label\n1,rust\n2,scab\n3,scab rust\n4,scab\n"})
    assert feedline("inspect a.csv --json").json["classes"] == [
        {"name": "rust", "rows": 2},
        {"name": "scab", "rows": 3},
    ]


def test_inspect_documents_and_tokens(feedline, tmp_path):
    write_folder(tmp_path, {"a.jsonl": b'{"text": "a b c d e"}\n{"text": "a b c"}\n{"text": "a"}\n'})
    facts = feedline("inspect a.jsonl --length 10 --json").json["documents"]
    # Each document has an end token.
    assert (facts["count"], facts["tokens"], facts["lengths"]["max"], facts["packed_fill"]) == (3, 12, 6, 0.6)
    assert "60.0% full" in feedline("inspect a.jsonl --length 10").out
    (tmp_path / "tokens").mkdir()
    for name, count in {"train.bin": 300, "val.bin": 100}.items():
        np.arange(count, dtype=np.uint16).tofile(tmp_path / "tokens" / name)
    report = feedline("inspect tokens --json").json
    assert (report["splits"], report["text"]["tokens"]) == (["train", "val"], 300)
    assert "100" in feedline("inspect tokens/val.bin").out


def test_check_finds_targets_that_do_not_fit(feedline, tmp_path):
    for folder in ("pairs/images", "pairs/masks", "boxes/images", "boxes/labels"):
        (tmp_path / folder).mkdir(parents=True)
    for name, (width, box) in {"good": (8, "0.5 0.5 1 1"), "bad": (9, "0.9 0.5 0.9 1")}.items():
        for folder in ("pairs", "boxes"):
            Image.new("RGB", (8, 8), width).save(tmp_path / f"{folder}/images/{name}.png")
        Image.new("L", (width, 8)).save(tmp_path / f"pairs/masks/{name}.png")
        (tmp_path / f"boxes/labels/{name}.txt").write_text(f"0 {box}\n")
    (tmp_path / "boxes/data.yaml").write_text("train: images\nnames: [cat]\n")
    for folder in ("pairs", "boxes"):
        result = feedline("check --json", folder)
        [finding] = result.json["bad_targets"]
        assert (result.code, result.json["unreadable"]) == (1, []) and "bad.png" in finding["error"]
