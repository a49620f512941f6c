"""Splits that lie together in a bucket or on a web server."""

import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from tests.support.formats import flat_picture, write_folder


def test_class_folders_share_one_numbering(store):
    write_folder(
        store.folder, dict.fromkeys(["train/a/1.png", "train/b/1.png", "val/b/1.png"], flat_picture(1))
    )
    store.publish()
    options = {"storage_options": store.options}
    for val in (
        fl.read.image_folder(f"{store.url}/val", **options),
        fl.read.detect(f"{store.url}/", "val", **options),
    ):
        assert pickle.loads(pickle.dumps(val)).column("label").tolist() == [1]


@pytest.mark.parametrize(("listing", "expected"), [(None, [1]), (403, [1]), (503, None)])
def test_shards_share_one_numbering_or_fail(web, listing, expected):
    for split, labels in {"train": ["ant", "bee"], "test": ["bee"]}.items():
        pq.write_table(pa.table({"label": labels}), web.folder / f"{split}.parquet")
    web.server.fault = lambda request: listing if request.path.endswith("/") else None
    if expected:
        assert fl.read.parquet(f"{web.url}/test.parquet").column("label").tolist() == expected
    else:
        with pytest.raises(ConnectionError):
            fl.read.parquet(f"{web.url}/test.parquet")
