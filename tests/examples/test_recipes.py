"""The reference recipes, on generated files in the real formats. A class is a brightness, so models can learn."""

import csv
import functools
import io
import json
import pickle
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline import transforms as T
from tests.support import formats
from tests.support.formats import write_folder, zipped
from tests.support.mirror import idx_bytes, stand_in, tarred, unchecked

IMAGENET_MEAN, IMAGENET_STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


server = pytest.fixture(stand_in, autouse=True, name="server")


def recipe(name, framework="torch"):
    module = pytest.importorskip(framework)
    if framework == "torch":
        # Models this small gain nothing from threads, and on a busy machine lose a great deal.
        module.set_num_threads(1)
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py")))


@pytest.fixture
def learns(capsys):
    """Runs a recipe, checks that its test loss falls, and returns what it printed."""

    def run(script, path, options=""):
        script.main([str(path), *options.split()])
        output = capsys.readouterr().out
        losses = [float(loss) for loss in re.findall(r"test loss (\S+)", output)]
        assert losses[-1] < 0.9 * losses[0], output
        return output

    return run


def shaded(count, *shape, classes=4):
    labels = np.arange(count) % classes
    noise = np.random.default_rng(count).integers(30, size=(count, *shape))
    return (noise.T + 220 // (classes - 1) * labels).T.astype(np.uint8), labels


def jpeg(image):
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def cifar_tarball(classes):
    def batch(count):
        images, labels = shaded(count, 32, 32, 3)
        keys = [b"labels"] if classes == 10 else [b"fine_labels", b"coarse_labels"]
        planar = images.transpose(0, 3, 1, 2).reshape(count, -1)
        return pickle.dumps({b"data": planar, **dict.fromkeys(keys, labels.tolist())}, protocol=3)

    files = formats.cifar_files(classes)[0]
    counts = {name: 80 if name == "train" else 16 for name in files if "meta" not in name}
    files |= {name: batch(count) for name, count in counts.items()}
    if classes == 10:
        files["data_batch_2"] = batch(14)
    folder = "cifar-10-batches-py" if classes == 10 else "cifar-100-python"
    return tarred({f"{folder}/{name}": content for name, content in files.items()}, "gz")


def digits(stems):
    files = {}
    for stem, count in zip(stems, (80, 16), strict=True):
        for kind, array in zip(("images-idx3", "labels-idx1"), shaded(count, 28, 28), strict=True):
            files[f"{stem}-{kind}-ubyte.gz"] = idx_bytes(array)
    return files


def running_text(lines):
    return "".join(f" w{line % 7} and w{line % 7 + 7} <unk> \n" for line in range(lines)).encode()


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Every catalogue entry that the recipes use, under the published file names."""
    folder = tmp_path_factory.mktemp("data")
    files = {f"cifar-{classes}-python.tar.gz": cifar_tarball(classes) for classes in (10, 100)}
    files |= digits(["MNIST/raw/train", "MNIST/raw/t10k"])
    files["gzip.zip"] = zipped(digits(["gzip/emnist-balanced-train", "gzip/emnist-balanced-test"]))
    for split, lines in (("train", 4000), ("test", 1400)):
        files[f"ptb.{split}.txt"] = running_text(lines)
        files |= {f"wikitext-{size}/wiki.{split}.tokens": running_text(lines) for size in (2, 103)}

    images, labels = shaded(48, 130, 150, 3)
    files |= {f"landmarks/images/{row:016x}.jpg": jpeg(image) for row, image in enumerate(images)}
    train = "".join(f"{row // 8},{row:016x},{labels[row]}\n" for row in range(32))
    test = "".join(f"{row:016x},{labels[row]}\n" for row in range(32, 48))
    files["landmarks/landmarks-user-160k/federated_train.csv"] = f"user_id,image_id,class\n{train}".encode()
    files["landmarks/landmarks-user-160k/test.csv"] = f"image_id,class\n{test}".encode()

    files["stackoverflow.word_count"] = b"to 9\nhow 7\nsort 5\n"
    post = {"tokens": "how to sort lists", "title": "sorting", "tags": "java"}
    rows = [(split, f"00{user}", post) for split in ("train", "test") for user in range(4) for _ in range(12)]
    formats.write_tff_sqlite(folder / "stackoverflow.sqlite", [*rows, ("test", "stranger", post)])
    return write_folder(folder, files)


def sites_file(path, dtype, sizes=(9, 6, 5)):
    arrays = {}
    for site, size in enumerate(sizes):
        images, labels = shaded(size, 256, 256, 3)
        arrays |= {f"examples/{site}/pixels": images.astype(dtype), f"examples/{site}/label": labels + 0.5}
    return formats.write_hdf5(path, arrays), arrays


@pytest.mark.parametrize(
    ("dtype", "choice"),
    [(np.uint8, "--sites 2 0"), (np.uint8, "--sites 1 1 --threads 0"), (np.float32, "--per-round 2")],
)
def test_sites_train(tmp_path, learns, dtype, choice):
    train, test = sites_file(tmp_path / "train.h5", dtype)[0], sites_file(tmp_path / "val.h5", dtype, [7])[0]
    output = learns(
        recipe("hdf5_sites"), train, f"--test {test} {choice} --rounds 6 --steps 2 --batch-size 4"
    )
    assert len(re.findall(r"sites \['\d', '\d'\], .* on 7 samples", output)) == 6
    assert "--sites" not in choice or output.count(str(choice.split()[1:3])) == 6


@pytest.mark.parametrize(("dtype", "scale"), [(np.uint8, 255), (np.float32, 1)])
def test_sites_give_full_batches_and_centre_crops(tmp_path, dtype, scale):
    script, (path, arrays) = recipe("hdf5_sites"), sites_file(tmp_path / "sites.h5", dtype)
    steps = list(script.training_rounds(path, None, 4, 5)[0].stacked())
    assert [(step.image.shape, step.valid.all()) for step in steps] == [((3, 4, 3, 224, 224), True)] * 5
    batches = script.evaluation(path, 9)
    assert len(batches.dataset) == sum(len(batch.label) for batch in batches) == 20
    images, labels = next(iter(batches))
    expected = arrays["examples/0/pixels"][:, 16:240, 16:240].transpose(0, 3, 1, 2) / scale
    np.testing.assert_allclose(images.numpy(), expected, atol=1e-6)
    assert labels.tolist() == arrays["examples/0/label"].tolist()
    twice = next(iter(script.training_rounds(path, None, 4, 5, threads=0).cohort(0, ["0", "0"]).stacked()))
    assert twice.image[0].equal(steps[0].image[list(script.training_rounds(path, None, 4, 5)[0]).index("0")])
    assert not twice.image[1].equal(twice.image[0])


@pytest.mark.parametrize(
    "sets", ["cifar10 --size 28", "cifar100 --test cifar10", "mnist", "emnist-balanced --test mnist"]
)
def test_classic_sets_train(root, learns, sets):
    assert "on 16 samples" in learns(recipe("classic_sets"), root, f"--train {sets} --batch-size 16")


def test_classic_sets_crop_cifar_alone_to_the_size(root):
    loader = functools.partial(recipe("classic_sets").loader, root=root, batch_size=8, size=24)
    assert next(iter(loader("cifar100", "train"))).image.shape == (8, 3, 24, 24)
    expected = (shaded(16, 28, 28)[0][:8, None] / 255 - 0.1307) / 0.3081
    np.testing.assert_allclose(next(iter(loader("mnist", "test"))).image.numpy(), expected, atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        "mnist",
        "cifar10 --classes 2",
        "cifar100",
        "ptb",
        "wikitext-2",
        "wikitext-103",
        "stackoverflow",
        "landmarks-160k --batch-size 2",
    ],
)
def test_the_federated_suite_trains(root, learns, options):
    learns(recipe("federated_suite"), root, f"--name {options} --clients 4 --per-round 4 --rounds 10")


def test_the_federated_suite_matches_test_classes_to_each_client(root):
    script = recipe("federated_suite")
    train, test, _ = script.datasets("cifar10", root)
    clients = script.partition(train, 4, classes=2)
    for client, rows in clients.matching(test).items():
        assert len(clients.labels(client)) == 2
        assert sorted(set(rows.column("label"))) == clients.labels(client).tolist()


@pytest.mark.parametrize("count", [100, 30])
def test_the_federated_suite_reads_whole_lanes_in_windows(root, count):
    script = recipe("federated_suite")
    clients = script.partition(script.datasets("ptb", root)[0], count)
    lanes = fl.text.load("ptb", "train", root).tokens.reshape(100, -1)
    for client, batches in script.rounds_of("ptb", clients, 12, 10)[0].items():
        inputs = [batch.input.numpy() for batch in batches]
        own = lanes[np.unique(clients[client].column("lane")), :-1]
        assert {batch.shape for batch in inputs} == {(len(own), 64)}
        np.testing.assert_array_equal(np.hstack(inputs)[:, : own.shape[1]], own)


def test_a_kaggle_table_trains_and_answers_in_the_order_of_its_test_rows(tmp_path, learns):
    images, labels = shaded(50, 40, 56, 3, classes=2)
    ids, names = [f"{row * 37 % 50:04}" for row in range(50)], np.array(["pug, black", "beagle"])[labels]
    rows = [f'{own},"{name}"\n' for own, name in zip(ids, names, strict=True)]
    files = {f"{'train' if row < 40 else 'test'}/{ids[row]}.jpg": jpeg(images[row]) for row in range(50)}
    files["train.csv"] = "".join(["id,breed\n", *rows[:40]]).encode()
    files["test.csv"] = "\n".join(["id", *ids[40:]]).encode()
    assert "on 8 samples" in learns(
        recipe("kaggle_table"), write_folder(tmp_path, files), "--label breed --epochs 15"
    )
    with (tmp_path / "submission.csv").open() as file:
        assert list(csv.reader(file)) == [["id", "breed"], *csv.reader(rows[40:])]


def test_captions_stay_with_their_pictures_in_buckets(tmp_path):
    shapes, sizes = [(30, 61), (58, 30), (40, 41)] * 5, [(16, 32), (32, 16), (24, 24)]
    files = {f"{row}.jpg": jpeg(np.full((*shape, 3), 15 * row, np.uint8)) for row, shape in enumerate(shapes)}
    lines = [json.dumps({"file_name": name, "text": f"grey № {row}"}) for row, name in enumerate(files)]
    write_folder(tmp_path, {**files, "metadata.jsonl": "\n".join(lines).encode()})
    seen = []
    for images, captions in recipe("captions_in_buckets").loader(tmp_path / "metadata.jsonl", 2, sizes):
        for image, caption in zip(images, captions, strict=True):
            seen.append(row := int(caption.removeprefix("grey № ")))
            assert image.shape == (3, *sizes[row % 3])
            np.testing.assert_allclose(image.numpy(), 15 * row / 127.5 - 1, atol=0.01)
    assert sorted(seen) == list(range(15)) != seen


def test_tabular_silos_train_and_test_on_their_own_rows(tmp_path, learns):
    lines = ["hospital;age;chol;disease"]
    for hospital, count in {"Basel": 16, "Zürich": 32, "Cleveland": 48}.items():
        for row in range(count):
            ill, chol = row % 4 == 0, "" if row % 7 == 0 else f"{200 + row},5"
            lines.append(f"{hospital};{45 + 20 * ill + row % 9};{chol};{'yes' if ill else 'no'}")
    script, path = (
        recipe("tabular_silos"),
        write_folder(tmp_path, {"heart.csv": "\n".join(lines).encode()}) / "heart.csv",
    )
    assert "Zürich" in learns(script, path, "--client hospital --label disease --features age chol")
    train, test = script.silos(path, "hospital", "disease", ["age", "chol"])
    counts = {silo: np.bincount(rows.column("label")).tolist() for silo, rows in test.items()}
    assert counts == {"Basel": [3, 1], "Zürich": [6, 2], "Cleveland": [9, 3]}
    assert sorted([*train.rows, *test.rows]) == list(range(96))


@pytest.fixture
def folders(tmp_path):
    files = {}
    for split, count in (("train", 24), ("val", 9)):
        pairs = zip(*shaded(count, 90, 120, 3, classes=3), strict=True)
        files |= {f"{split}/n0{label}/{row}.JPEG": jpeg(image) for row, (image, label) in enumerate(pairs)}
    return write_folder(tmp_path / "imagenet", files)


@pytest.mark.parametrize("way", ["", "--loop"], ids=["model", "loop"])
def test_imagenet_trains_in_mindspore(folders, learns, way):
    assert "on 9 samples" in learns(
        recipe("imagenet_mindspore", "mindspore"), folders, f"{way} --epochs 5 --batch-size 5"
    )


def test_imagenet_options_in_mindspore(folders, learns):
    script, damaged = recipe("imagenet_mindspore", "mindspore"), folders / "val" / "n00" / "0.JPEG"
    damaged.write_bytes(damaged.read_bytes()[:-100])
    with pytest.raises(fl.DataError, match=r"0\.JPEG"):
        list(script.loader(folders / "val", False, 4))
    (folders / "map.json").write_text(json.dumps({"n00": 4, "n02": 0}))
    options = f"--class-map {folders / 'map.json'} --balanced --truncated --rank 0 --group-size 2"
    assert "on 3 samples" in learns(script, folders, f"{options} --epochs 6 --batch-size 3")


def test_imagenet_batches_in_mindspore(folders):
    script = recipe("imagenet_mindspore", "mindspore")
    images, labels = (tensor.asnumpy() for tensor in next(iter(script.loader(folders / "val", False, 9))))
    from mindspore.dataset import ImageFolderDataset

    theirs = ImageFolderDataset(str(folders / "val"), shuffle=False).map(
        script.usual_transforms(False), "image"
    )
    expected = [image for image, _ in theirs.create_tuple_iterator(num_epochs=1, output_numpy=True)]
    np.testing.assert_allclose(images, expected, atol=0.02)
    assert (labels.dtype, labels.tolist()) == (np.int32, [0, 0, 0, 1, 1, 1, 2, 2, 2])

    custom = {
        "classes": {"n00": 7, "n01": 8, "n02": 9},
        "sampler": lambda dataset: [0, 8, 16, 23],
        "transform": [T.Lambda(lambda image, rng: image[:4, :6])],
        "label_transform": lambda labels: labels * 10,
    }
    shares = [
        batch
        for rank in (0, 1)
        for batch in script.loader(folders / "train", True, 2, rank=rank, group_size=2, **custom)
    ]
    assert [batch.image.shape for batch in shares] == [(2, 3, 4, 6)] * 2
    assert sorted(label for batch in shares for label in batch.label.tolist()) == [70, 80, 90, 90]


@pytest.mark.parametrize("way", ["", "--paddle-loader"], ids=["ours", "theirs"])
def test_cifar_trains_in_paddle_from_the_tarball(root, learns, way):
    script, tarball = recipe("cifar_paddle", "paddle"), root / "cifar-10-python.tar.gz"
    assert "on 16 samples" in learns(script, tarball, f"{way} --epochs 4 --batch-size 16")


def test_cifar_equals_what_paddle_itself_loads(root):
    script, tarball = recipe("cifar_paddle", "paddle"), root / "cifar-10-python.tar.gz"
    from paddle.vision import datasets, transforms

    steps = [transforms.Resize(224), transforms.ToTensor(), transforms.Normalize(IMAGENET_MEAN, IMAGENET_STD)]
    theirs = datasets.Cifar10(str(tarball), "test", transforms.Compose(steps), download=False)
    for paddle_loader in (False, True):
        [(images, labels)] = script.loader(tarball, "test", 16, paddle_loader)
        np.testing.assert_allclose(images.numpy(), [theirs[row][0].numpy() for row in range(16)], atol=0.02)
        assert labels.tolist() == [theirs[row][1] for row in range(16)]
    in_order = [label for _, label in datasets.Cifar10(str(tarball), "train", download=False)]
    assert script.loader(tarball, "train", 16).dataset.column("label").tolist() == in_order


def test_cifar_trains_in_paddle_from_a_download(tmp_path, learns, server, monkeypatch):
    script, entry = recipe("cifar_paddle", "paddle"), unchecked("cifar10")
    server.files["cifar-10-python.tar.gz"] = cifar_tarball(10)
    load = functools.partial(fl.load, mirror=server.url())
    # The made-up tarball cannot have the published checksum.
    monkeypatch.setattr(fl, "load", lambda name, *arguments: load(entry, *arguments))
    learns(script, tmp_path, "--epochs 4 --batch-size 16")
    assert server.requests == ["/good/cifar-10-python.tar.gz"]
