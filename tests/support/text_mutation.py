"""`support.mutation` for text, vocabularies and archives: `python -m tests.support.text_mutation FOLDER ROUNDS`."""

import bz2
import gzip
import io
import json
import lzma
import sys
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq

import feedline as fl
from feedline.catalog.archives import unpacked
from feedline.text import Vocabulary
from tests.support import mutation
from tests.support.mirror import tarred
from tests.support.mutation import altered, damaged

TEXT = "the café <unk> sat\u3000down\r\n\n on a-word-of-over-sixteen-bytes 猫\n".encode() * 3
_DEEP = b"[" * 100_000


def _rows(tokens):
    return fl.from_arrays(token=tokens)


def _any_of(*contents):
    return lambda random: damaged(contents[random.integers(len(contents))], random)


def _running_text(tokenizer, split):
    def read(path):
        corpus = fl.text.read(path, tokenizer=tokenizer)
        assert corpus.vocab.decode(corpus.tokens) == split(path.read_text("utf-8-sig"))
        return _rows(corpus.tokens)

    return lambda folder: (f"{tokenizer}.txt", TEXT, read, [_any_of(TEXT.decode().encode("utf-16"))])


def _words(text):
    return [word for line in io.StringIO(text) for word in (*line.split(), "<eos>")]


def parquet(folder):
    def packed(values, name="text"):
        pq.write_table(pa.table({name: values}), file := io.BytesIO(), compression="none")
        return file.getvalue()

    others = _any_of(packed([1, 2]), packed([b"a", b"b"]), packed([["a"]]), packed(["a"], "other"))
    content = packed([*TEXT.decode().splitlines(), None])
    return "text.parquet", content, lambda path: _rows(fl.text.read(path).tokens), [others]


def _used(vocab, folder):
    vocab.save(folder / "again.json")
    assert Vocabulary.load(folder / "again.json") == vocab
    return _rows(vocab.encode(vocab.tokens))


def vocabulary(folder):
    text = Vocabulary(["<pad>", "é", "[UNK]", "<eos>"], specials={"unknown": "[UNK]"}).as_json()
    others = [lambda random: json.dumps(altered(json.loads(text), random)).encode(), _any_of(_DEEP)]
    return "vocab.json", text.encode(), lambda path: _used(Vocabulary.load(path), folder), others


def counts(folder):
    table = {"the": 9, "é": 7, "cat": 7}
    others = [lambda random: json.dumps(altered(table, random)).encode()]
    others.append(_any_of(json.dumps(table).encode(), b'{"\\ud83d\\ude00": 1}', b"a " + b"9" * 5000, _DEEP))
    content = "".join(f"{word} {count}\n" for word, count in table.items()).encode()
    return "word_count", content, lambda path: _used(Vocabulary.from_counts(path), folder), others


def _unpacking(is_checked):
    def read(path):
        try:
            [member] = unpacked(path, ("wiki.tokens",))
        except OSError as error:
            raise fl.DataError(error) if "has no room" in str(error) else error from None
        assert not is_checked or member.read_bytes() == TEXT
        return _rows([1])

    return read


_MEMBERS = {"a/readme": b"first", f"{'é' * 60}/wiki.tokens": TEXT}


def zip_file(folder):
    def packed(method):
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            for name, content in _MEMBERS.items():
                archive.writestr(zipfile.ZipInfo(name), content, method)
        return file.getvalue()

    others = [_any_of(packed(method)) for method in (zipfile.ZIP_STORED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)]
    return "text.zip", packed(zipfile.ZIP_DEFLATED), _unpacking(True), others


def packed_tar(folder):
    plain = tarred(_MEMBERS)
    others = [_any_of(compress(plain)) for compress in (bz2.compress, lzma.compress)]
    return "text.tar.gz", gzip.compress(plain, mtime=0), _unpacking(True), others


def plain_tar(folder):
    """Nothing covers its content, so only the headers' damage can be noticed."""
    content = tarred(_MEMBERS)

    def other_header(random):
        start = random.choice([0, 1024, 2048])
        header = bytearray((damaged(content[start : start + 160], random) + bytes(160))[:160])
        header += content[start + 160 : start + 512]
        header[148:156] = b" " * 8
        header[148:155] = b"%06o\0" % sum(header)
        return content[:start] + header + content[start + 512 :]

    return "text.tar", content, _unpacking(False), [other_header, _any_of(content[:3072])]


FORMATS = {
    "words": _running_text("words", _words),
    "characters": _running_text("characters", list),
    **{make.__name__: make for make in (parquet, vocabulary, counts, zip_file, packed_tar, plain_tar)},
}

if __name__ == "__main__":
    mutation.FORMATS = FORMATS
    mutation.main(*sys.argv[1:])
