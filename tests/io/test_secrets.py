"""Passwords and terminal escapes stay out of errors, and passwords out of pickles."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import feedline as fl
from feedline.columns.objects import files_at
from feedline.io import sealing
from feedline.io.address import Address
from tests.io.test_copies import write_classes
from tests.io.test_stores import tar_shards
from tests.support.servers import KEY, SECRET, TOKEN
from tests.support.shards import assert_holds, png


def test_a_data_error_quotes_no_password_or_escape():
    error = fl.DataError("d/\x1b[2J\r.png, http://bob:pw@host/a?sig=1 and http:/bob:pw@host/b\nare bad")
    assert error.args == ("d/\\x1b[2J\\r.png, http://host/a and http:/host/b\nare bad",)
    assert pickle.loads(pickle.dumps(error)).args == error.args


def test_a_missing_file_s_name_is_spelt_out(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"\\x1b\[2J"):
        fl.read.webdataset(tmp_path / "\x1b[2J.tar")


def test_an_address_is_refused_where_a_local_path_is_needed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dataset = fl.from_arrays(label=[1, 2])
    for call in (fl.partition.iid(dataset, 2).save, lambda path: fl.Clients.load(path, dataset)):
        with pytest.raises(ValueError, match=r"^s3://bucket/x must be a local path"):
            call("s3://bob:pass-w0rd@bucket/x")
    assert not list(tmp_path.iterdir())


def test_pickles_hold_no_credentials(s3, web):
    write_classes(s3), tar_shards(web)
    signed = (
        web.url.replace("://", "://someone:pass-w0rd@") + "/shard-00.tar?id=1&api_key=k3y-k3y&sig=f00dface"
    )
    datasets = [tar_shards(s3)(), fl.read.image_folder(f"{s3.url}/photos", storage_options=s3.options)]
    datasets.append(fl.read.webdataset(signed))
    pickled = pickle.dumps([(dataset, dataset.source("image").column.blobs) for dataset in datasets])
    for secret in (KEY, SECRET, TOKEN, "someone", "pass-w0rd", "k3y-k3y", "f00dface"):
        assert secret.encode() not in pickled
    assert_holds(pickle.loads(pickled)[0][0], range(120))


def test_the_user_s_other_processes_can_still_sign_in():
    address = Address("s3://bucket/a", {"secret": SECRET})
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).options['secret'])"
    child = subprocess.run([sys.executable, "-c", script], input=pickle.dumps(address), capture_output=True)
    assert child.stdout.decode().strip() == SECRET


def test_anyone_else_gets_the_rest_and_is_told_why_it_is_refused(web, tmp_path, monkeypatch):
    options = {"headers": {"Authorization": "Bearer t0ken"}, "client_kwargs": {"trust_env": False}}
    pickled = pickle.dumps(Address(f"{web.url}/a.tar", options))
    monkeypatch.setattr(sealing, "_keys", {})
    monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path / "theirs"))
    address = pickle.loads(pickled)
    assert address.options == {"client_kwargs": {"trust_env": False}}
    web.server.fault = lambda request: 401
    with pytest.raises(PermissionError, match="credentials in a pickle serve only"):
        address.stat()


@pytest.mark.parametrize("has_root", [False, True])
def test_files_by_address_and_by_path_need_no_listing(store, has_root):
    for number in range(2):
        (store.folder / f"{number}.png").write_bytes(png(number))
    store.publish()
    paths = [f"{store.url}/0.png", str(store.folder / "1.png"), "1.png", f"{store.url}/gone.png"]
    blobs = files_at(paths, store.url if has_root else store.folder, store.options)
    for _ in range(2):
        store.server.requests.clear()
        files = blobs.read(np.array([2, 3, 0, 1]))
        assert [files[place].tobytes() for place in range(4)] == [png(1), b"", png(0), png(1)]
        assert list(files.errors) == [1] and "gone.png does not exist" in str(files.errors[1])
    assert all("gone" in request.url for request in store.server.requests)
