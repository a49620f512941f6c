"""A listing is the whole data set or an error, never a part."""

import contextlib
import errno
import glob
import json
import os
import random
import socket
from pathlib import Path

import pytest

import feedline as fl
from feedline.io.address import Address
from feedline.io.find import find_files
from feedline.io.index_pages import linked_names
from tests.io.test_copies import write_classes
from tests.support.servers import Server
from tests.support.shards import assert_holds, samples, write_tar


def write_nested_shards(folder):
    for shard in range(3):
        (folder / f"part{shard}").mkdir(parents=True)
        write_tar(folder / f"part{shard}" / "a.tar", samples(range(4 * shard, 4 * shard + 4)))


def names_at(place):
    return [file.name for file in find_files(place, (".tar",), lambda place, names, is_folder: names)]


@pytest.mark.parametrize("named", ["d/*/*.tar", "d", "photos"])
def test_a_server_that_fails_at_seeded_moments(store, named, monkeypatch):
    monkeypatch.setattr("feedline.io.address.RETRY_WAITS", (0.001,))
    write_nested_shards(store.folder / "d")
    numbers = write_classes(store)
    read, expected = (fl.read.image_folder, numbers) if named == "photos" else (fl.read.webdataset, range(12))
    outcomes = set()
    for seed, rate in enumerate([0, 0.2, 0.2, 0.4, 0.4, 0.6, 1]):

        def fault(request, draws=random.Random(seed), rate=rate):  # noqa: B008
            is_listing = "list-type" in request.args or request.path.endswith("/")
            return draws.choice([503, 500, "cut"]) if is_listing and draws.random() < rate else None

        store.server.fault = fault
        try:
            dataset = read(f"{store.url}/{named}", storage_options=store.options)
        except ConnectionError:
            outcomes.add("error")
        else:
            outcomes.add("whole")
            assert dataset.column("label").tolist() == [number % 5 for number in expected]
    assert outcomes == {"whole", "error"}


@pytest.mark.parametrize("status", [503, 403, 404])
def test_one_folder_that_fails(store, status):
    write_nested_shards(store.folder / "d")
    store.publish()
    failures = iter([status] * (1 if status == 503 else 100))
    store.server.fault = lambda request: next(failures, None) if "part1" in request.url else None
    with contextlib.nullcontext() if status == 503 else pytest.raises(OSError, match="part1"):
        assert_holds(fl.read.webdataset(f"{store.url}/d/*/*.tar", storage_options=store.options), range(12))


def test_the_links_of_an_index_page():
    links = [
        "http_cat.png",
        "./a%20b.png",
        "it's.png",
        "r&amp;d/",
        "/top/d/whole.png",
        "deep/er.png",
        "x.png?v=1",
    ]
    links += [
        "../",
        "?C=N;O=D",
        "#top",
        "/top/",
        "/top/d/%2e%2e/",
        "mailto:a@b",
        "http://127.0.0.2/top/d/far.png",
    ]
    page = "".join(f'<A class="n" HREF="{link}">x</A>' for link in links) + "<a href=bare.png>"
    expected = ["a b.png", "bare.png", "deep/", "http_cat.png", "it's.png", "r&d/", "whole.png", "x.png"]
    assert linked_names("http://me:pw@127.0.0.1/top/d/", page.encode()) == expected


@pytest.mark.parametrize("named", ["d", "d/*/*.tar", "d/**/a.tar", "d/*/a.tar", "photos"])
def test_a_local_folder_that_cannot_be_read(tmp_path, monkeypatch, named):
    write_nested_shards(tmp_path / "d")
    (tmp_path / "photos" / "part1").mkdir(parents=True)

    def refusing(call):
        # The superuser may read anything, so permissions alone would show nothing.
        def refuse(path, *arguments, **options):
            if Path(path).name == "part1" if call is scandir else Path(path).parent.name == "part1":
                raise PermissionError(errno.EACCES, "Permission denied", str(path))
            return call(path, *arguments, **options)

        return refuse

    scandir, read = os.scandir, fl.read.image_folder if named == "photos" else names_at
    with monkeypatch.context() as patch, pytest.raises(fl.DataError, match=r"part1.*Permission denied"):
        patch.setattr(os, "scandir", refusing(scandir))
        patch.setattr(Path, "lstat", refusing(Path.lstat))
        read(tmp_path / named)


def test_a_class_on_a_disk_that_is_not_mounted(tmp_path):
    (tmp_path / "cat").symlink_to(tmp_path / "not mounted")
    with pytest.raises(fl.DataError, match="cat is a link to nothing"):
        fl.read.image_folder(tmp_path)


@pytest.mark.parametrize(
    "pattern", ["**/*.tar", "d/**", "*/part[01]/?.tar", "d/*/a.tar", "d/.*/*", "d/**/../*.tar"]
)
def test_local_patterns_match_as_glob_does(tmp_path, pattern):
    write_nested_shards(tmp_path / "d")
    write_nested_shards(tmp_path / "d" / ".hidden")
    for name in ("top.tar", "d/b.tar", "d/.hidden/c.tar", "d/.e.tar"):
        (tmp_path / name).touch()
    matches = glob.glob(str(tmp_path / pattern), recursive=True)  # noqa: PTH207
    assert names_at(tmp_path / pattern) == sorted(filter(os.path.isfile, matches))


def test_a_link_back_up_repeats_no_shard(tmp_path):
    write_nested_shards(tmp_path)
    (tmp_path / "part0" / "up").symlink_to(tmp_path)
    assert len(names_at(tmp_path)) == 3


@pytest.fixture
def hub(tmp_path, small_chunks, monkeypatch):
    """The few requests of the Hugging Face Hub's interface that its file system makes, over `tmp_path`."""
    constants = pytest.importorskip("huggingface_hub.constants")
    werkzeug = pytest.importorskip("werkzeug")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)  # Other tests set it, to stay off the network.

    def only_loopback(host, *arguments, resolve=socket.getaddrinfo, **options):
        assert host == "127.0.0.1", f"{host} is not on loopback"
        return resolve(host, *arguments, **options)

    def described(path):
        kind, size = ("directory", 0) if path.is_dir() else ("file", path.stat().st_size)
        return {"type": kind, "path": path.relative_to(tmp_path).as_posix(), "size": size, "oid": "0" * 40}

    @werkzeug.Request.application
    def site(request):
        path = tmp_path / request.path.partition("/main")[2].lstrip("/")
        if "/resolve/" in request.path:
            return werkzeug.utils.send_file(path, request.environ)
        answer = [*map(described, path.iterdir())] if "/tree/" in request.path else {"id": "me/set"}
        return werkzeug.Response(json.dumps(answer), mimetype="application/json")

    with contextlib.closing(Server(site)) as server:
        # Some of its requests go by these, whatever `endpoint` says.
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        server.options = {"endpoint": server.url, "token": False}
        yield server


@pytest.mark.parametrize("named", ["set/d", "set/d/*/*.tar", "set@main/**/*.tar"])
def test_folders_and_wildcards_on_the_hub(hub, tmp_path, named):
    write_nested_shards(tmp_path / "d")
    assert_holds(fl.read.webdataset(f"hf://datasets/me/{named}", storage_options=hub.options), range(12))


def test_a_range_from_the_hub_moves_only_its_own_bytes(hub, tmp_path):
    (tmp_path / "large").write_bytes(bytes(range(256)) * 30_000)
    address = Address("hf://datasets/me/set/large", hub.options)
    assert address.fetch(7_680_000, 256, 512) == bytes(range(256))
    assert [size for path, size in hub.downloads() if "/resolve/" in path] == [256]
    hub.fault = lambda request: 403
    with pytest.raises(PermissionError, match="check the credentials"):
        address.fetch(7_680_000, 256, 512)


class HttpError(Exception):
    """As gcsfs defines it."""

    code = 401


@pytest.mark.parametrize("error", [OSError("Forbidden: b/a.tar\nno access"), HttpError("Anonymous caller")])
def test_the_refusals_of_gcsfs_are_not_retried(error):
    pytest.importorskip("fsspec")
    calls = []

    def refuse(filesystem, path):
        calls.append(path)
        raise error

    with pytest.raises(PermissionError, match="check the credentials"):
        Address("memory://b/a.tar").request(refuse)
    assert len(calls) == 1
