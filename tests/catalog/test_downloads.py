import dataclasses
import hashlib
import os
import pickle
import socket
import subprocess
import sys

import numpy as np
import pytest

import feedline as fl
from feedline import catalog
from tests.support.formats import write_folder, zipped
from tests.support.mirror import idx_bytes, tarred, unchecked, with_downloads

IMAGES, LABELS = "t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz"
WIKITEXT = {f"wikitext-2/wiki.{split}.tokens": b" a <unk> b \n" for split in ("train", "valid", "test")}


@pytest.fixture
def mnist(server):
    """MNIST, with the addresses and checksums of three made-up images on the server."""
    server.files.update({IMAGES: idx_bytes(np.ones((3, 28, 28))), LABELS: idx_bytes([4, 5, 6])})

    def local(download):
        digest = hashlib.sha256(server.files.get(download.name, b"")).hexdigest()
        return dataclasses.replace(
            download, urls=(f"{server.url()}/{download.name}",), checksum=f"sha256:{digest}"
        )

    return with_downloads("mnist", local)


@pytest.fixture
def dead():
    """The address of a loopback port that is ours, and refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"


def visible(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file() and path.name != ".lock")


def test_the_real_mnist_passes_the_catalogues_checksums(real_data, server, tmp_path, monkeypatch, capsys):
    server.files.update(
        {f"mnist/{name}": (real_data / "mnist" / name).read_bytes() for name in (IMAGES, LABELS)}
    )
    monkeypatch.setenv("FEEDLINE_MIRROR", f"{server.url('gone')} {server.url()}")
    test = fl.load("mnist", "test", tmp_path)
    assert test.column("image").sum() == 264_923_200
    assert visible(tmp_path / "mnist") == [IMAGES, LABELS]
    assert server.agents == {f"feedline/{fl.__version__}"}
    assert f"Downloading {IMAGES}" in capsys.readouterr().err


def test_an_entrys_own_addresses_are_used_once(mnist, server, tmp_path, monkeypatch):
    monkeypatch.delenv("FEEDLINE_MIRROR")
    for _ in range(2):
        assert fl.load(mnist, "test", tmp_path).column("label").tolist() == [4, 5, 6]
    assert server.requests == [f"/good/{IMAGES}", f"/good/{LABELS}"]


@pytest.mark.parametrize("first", ["dead", "gone", "cut", "wrong", "page"])
def test_a_bad_mirror_gives_way_to_the_next(mnist, server, dead, tmp_path, first):
    mirrors = [dead if first == "dead" else server.url(first), server.url()]
    assert len(fl.load(mnist, "test", tmp_path, mirror=mirrors)) == 3
    assert (tmp_path / "mnist" / IMAGES).read_bytes() == server.files[IMAGES]
    assert visible(tmp_path) == [IMAGES, LABELS]


def test_a_redirect_is_followed(mnist, server, tmp_path):
    assert len(fl.load(mnist, "test", tmp_path, mirror=server.url("moved"))) == 3
    assert server.requests[:2] == [f"/moved/{IMAGES}", f"/good/{IMAGES}"]


@pytest.mark.parametrize(("behaviour", "cause"), [("cut", "IncompleteRead"), ("wrong", "wrong checksum")])
def test_a_failure_leaves_nothing_and_says_what_to_put_where(mnist, server, tmp_path, behaviour, cause):
    with pytest.raises(FileNotFoundError, match=cause) as failure:
        fl.load(mnist, "test", tmp_path, mirror=server.url(behaviour))
    assert f"Put {IMAGES} and {LABELS} in {tmp_path / 'mnist'}" in str(failure.value)
    assert visible(tmp_path) == []


@pytest.mark.parametrize("behaviour", ["cut", "page"])
def test_a_bad_download_without_a_checksum_is_not_kept(server, tmp_path, behaviour):
    server.files["wikitext-2-v1.zip"] = zipped(WIKITEXT)
    with pytest.raises(FileNotFoundError, match="Every download failed"):
        fl.text.load("wikitext-2", root=tmp_path, mirror=server.url(behaviour))
    assert visible(tmp_path) == []


def test_another_form_is_tried_when_the_first_has_gone(server, tmp_path):
    server.files["train.txt"] = b"a b\n"
    assert len(fl.text.load("wikitext-2", root=tmp_path, mirror=server.url())) == 3
    assert server.requests == ["/good/wikitext-2-v1.zip", "/good/train.txt"]


def test_only_what_is_missing_is_fetched(mnist, server, tmp_path):
    write_folder(tmp_path / "MNIST" / "raw", {IMAGES: server.files[IMAGES]})
    write_folder(tmp_path / "mnist", {f".{LABELS}.0123456789ab.partial": b"left by a kill"})
    for _ in range(2):
        assert len(fl.load(mnist, "test", tmp_path, mirror=server.url())) == 3
    assert server.requests == [f"/good/{LABELS}"]
    assert visible(tmp_path / "mnist") == [LABELS]
    assert len(fl.load(mnist, "test", tmp_path, download=False)) == 3


def test_download_false_asks_nothing(server, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"(?s)download=True.*cifar-10-python\.tar\.gz"):
        fl.load("cifar10", root=tmp_path / "new", download=False)
    assert not server.requests
    assert not (tmp_path / "new").exists()


def test_eight_processes_at_once_download_each_file_once(mnist, server, tmp_path):
    script = "import pickle, sys, feedline as fl; print(len(fl.load(pickle.load(sys.stdin.buffer), 'test', sys.argv[1], mirror=sys.argv[2])))"  # noqa: E501
    command = [sys.executable, "-c", script, tmp_path, server.url("slow")]
    ranks = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(8)]
    for rank in ranks:
        rank.stdin.write(pickle.dumps(mnist))
        rank.stdin.flush()
    assert [rank.communicate()[0].strip() for rank in ranks] == [b"3"] * 8
    assert server.requests == [f"/slow/{IMAGES}", f"/slow/{LABELS}"]


@pytest.mark.parametrize("member", ["../../escaped", "a/../../escaped", "..\\escaped", "{tmp}/escaped"])
@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_an_archive_cannot_write_outside_its_folder(server, tmp_path, monkeypatch, member, kind):
    monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path / "deep" / "cache"))
    stray = {member.format(tmp=tmp_path): b"x"}
    server.files["wikitext-2-v1.zip"] = zipped(stray | WIKITEXT)
    server.files["shakespeare.tar.bz2"] = tarred(stray | {"shakespeare_train.h5": b""}, "bz2")
    with pytest.raises(fl.DataError, match="points outside"):
        catalog.files(
            unchecked("wikitext-2" if kind == "zip" else "shakespeare"),
            "train",
            tmp_path / "a",
            mirror=server.url(),
        )
    assert not list(tmp_path.rglob("*escaped"))


def test_a_read_only_root_downloads_into_the_cache(mnist, server, tmp_path, cache_folder, monkeypatch):
    tmp_path.chmod(0o555)
    # The superuser may write anywhere, so the permission is also reported as others would see it.
    access = os.access
    monkeypatch.setattr(os, "access", lambda path, mode: path != tmp_path and access(path, mode))
    for _ in range(2):
        assert len(fl.load(mnist, "test", tmp_path, mirror=server.url())) == 3
    assert (visible(tmp_path), visible(cache_folder / "datasets")) == ([], [IMAGES, LABELS])
    assert len(server.requests) == 2


def test_download_fetches_every_split_without_opening_it(server, tmp_path):
    server.files.update({f"ptb.{split}.txt": b"\xff" for split in ("train", "valid", "test")})
    paths = catalog.download(unchecked("ptb"), tmp_path, mirror=server.url())
    assert paths == [tmp_path / "ptb" / name for name in server.files]


def test_the_progress_bar_shows_on_a_terminal(mnist, server, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    fl.load(mnist, "test", tmp_path, mirror=server.url())
    size = len(server.files[IMAGES])
    assert f"{size}/{size} bytes" in capsys.readouterr().err


def test_a_cut_text_file_without_a_checksum_is_not_kept(server, tmp_path):
    server.files["ptb.train.txt"] = b"many words\n" * 1000
    with pytest.raises(FileNotFoundError, match="IncompleteRead"):
        catalog.files(unchecked("ptb"), "train", tmp_path, mirror=server.url("cut"))
    assert visible(tmp_path) == []


@pytest.mark.parametrize(
    ("mirrors", "asked"),
    [
        (["crawl0.1", "good"], ["crawl0.1", "good"]),
        (["crawl0.1", "crawl0.02"], ["crawl0.1", "crawl0.02", "crawl0.02"]),
        (["crawl0.02", "gone"], ["crawl0.02", "gone", "crawl0.02"]),
    ],
)
def test_a_crawling_mirror_gives_way_unless_there_is_no_better(server, tmp_path, monkeypatch, mirrors, asked):
    monkeypatch.setattr("feedline.catalog.transfer._TRIAL_SECONDS", 0.05)
    server.files["ptb.train.txt"] = content = b"many words\n" * 20_000
    [path] = catalog.files(unchecked("ptb"), "train", tmp_path, mirror=[*map(server.url, mirrors)])
    assert path.read_bytes() == content
    assert [request.split("/")[1] for request in server.requests] == asked


def test_a_mirror_s_password_reaches_no_error_or_pickle(mnist, server, tmp_path):
    gone, good = (server.url(way).replace("://", "://me:pass-w0rd@") for way in ("gone", "good"))
    with pytest.raises(FileNotFoundError, match="404") as failure:
        fl.load(mnist, "test", tmp_path, mirror=gone)
    pickled = pickle.dumps(fl.load(mnist, "test", tmp_path, mirror=good))
    assert "pass-w0rd" not in str(failure.value) and b"pass-w0rd" not in pickled
    assert len(pickle.loads(pickled)) == 3
