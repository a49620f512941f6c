"""`support.mutation` for tar shards and Parquet: `python -m tests.support.shard_mutation FOLDER ROUNDS [FORMAT...]`."""

import gzip
import io
import sys
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import feedline as fl
from tests.support import mutation
from tests.support.mutation import damaged
from tests.support.shards import png, write_tar

_SIZES = (b"-1", b"7" * 11, b"\x80" + b"\xff" * 11, b"\xff" * 12, b"0", b"1000")


def _at(content, starts, length):
    """Damage within one of the stretches that begin at `starts`, which leaves all else in its place."""

    def mutate(random):
        start = random.choice(starts)
        part = content[start : start + length]
        return content[:start] + (damaged(part, random) + part)[: len(part)] + content[start + len(part) :]

    return mutate


def _sealed(content, headers):
    """With the checksums mended, so that the damage gets past them."""
    content = bytearray(content)
    for start in headers:
        content[start + 148 : start + 156] = b" " * 8
        content[start + 148 : start + 155] = b"%06o\0" % sum(content[start : start + 512])
    return bytes(content)


def _tar(folder, dialect):
    np.save(array := io.BytesIO(), np.arange(3))
    fields = {"png": png(0, 2), "cls": b"1", "json": b"[1]", "txt.gz": gzip.compress(b"x", mtime=0)}
    fields["npy"] = array.getvalue()
    members = [(f"{key}.{field}", data) for key in ("a", "é" * 60) for field, data in fields.items()]
    content = write_tar(folder / "sound.tar", members, format=dialect).read_bytes()
    blocks = [start for start in range(0, len(content), 512) if content[start]]
    headers = [start for start in blocks if content[start + 257 :].startswith(b"ustar")]
    in_header = _at(content, headers, 512)

    def other_field(random):
        changed, start = bytearray(content), random.choice(headers)
        if random.random() < 0.5:
            changed[start + 156] = random.choice(list(b"0125xgLKS\0"))
        else:
            changed[start + 124 : start + 136] = _SIZES[random.integers(len(_SIZES))].ljust(12, b"\0")
        return _sealed(changed, headers)

    others = [lambda random: _sealed(in_header(random), headers), other_field]
    others.append(_at(content, sorted({*blocks} - {*headers}), 150))
    others.append(lambda random: damaged(gzip.compress(content, mtime=0), random))
    return f"shard-{dialect}.tar", content, fl.read.webdataset, others


def _read_as_pyarrow_does(path):
    dataset = fl.read.parquet(path)
    try:
        expected = pq.ParquetFile(path).read(["data"], use_threads=False)["data"].to_pylist()
    except (pa.ArrowException, OSError, KeyError, UnicodeError):
        return dataset
    if "data" in dataset.columns and all(isinstance(value, bytes | None) for value in expected):
        assert dataset.column("data").tolist() == expected
    return dataset


def _parquet(folder, compression, version, dictionary):
    values = [bytes([number % 5]) * number + b"end" if number % 4 else None for number in range(12)]
    images = [{"bytes": png(number % 2, 1), "path": None} for number in range(12)]
    table = pa.table({"data": values, "image": images, "label": np.arange(12) % 3})
    options = {"compression": compression, "data_page_version": version, "use_dictionary": dictionary}
    options.update(row_group_size=8, data_page_size=1, write_batch_size=4, write_statistics=False)
    pq.write_table(table, path := folder / f"{compression}-{version}.parquet", store_schema=False, **options)
    content, footer = path.read_bytes(), pq.read_metadata(path)
    chunks = [footer.row_group(group).column(leaf) for group in range(2) for leaf in range(2)]
    pages = [
        start for chunk in chunks for start in (chunk.dictionary_page_offset, chunk.data_page_offset) if start
    ]
    in_footer = range(len(content) - 8 - footer.serialized_size, len(content) - 8)
    others = [_at(content, pages, 24), _at(content, pages, 150), _at(content, in_footer, 4)]
    return path.name, content, _read_as_pyarrow_does, others


FORMATS = {
    "tar_pax": lambda folder: _tar(folder, tarfile.PAX_FORMAT),
    "tar_gnu": lambda folder: _tar(folder, tarfile.GNU_FORMAT),
    "parquet_plain": lambda folder: _parquet(folder, "none", "1.0", False),
    "parquet_plain_v2": lambda folder: _parquet(folder, "none", "2.0", True),
    "parquet_snappy": lambda folder: _parquet(folder, "snappy", "1.0", True),
    "parquet_snappy_v2": lambda folder: _parquet(folder, "snappy", "2.0", False),
}

if __name__ == "__main__":
    mutation.FORMATS = FORMATS
    mutation.main(*sys.argv[1:])
