import gzip
import json
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import feedline as fl
from feedline.text import shards
from feedline.text.fingerprint import fingerprint
from tests.support.language import bare_tokenizer, prose, published_tokenizer, small_tokenizer

pytestmark = pytest.mark.kernels

RUN = """
import os, sys, time
import feedline as fl
from feedline.text import shards

def encode(text):
    with open(os.environ["LOG"], "a") as log:
        log.write(text + "\\n")
        if log.tell() > int(os.environ["KILLED_AFTER"]):
            os._exit(9)
    return [int(text)]

shards.SMALLEST_SHARD, shards.usable_cpus = 100, lambda: 2
rows = fl.text.tokenize(fl.from_arrays(text=[f"{number:04}" for number in range(2000)]), encode)
assert rows.column("input_ids").ravel().tolist() == list(range(2000))
"""


def ids_of(dataset):
    return [row.input_ids.tolist() for row in dataset.select("input_ids")]


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(shards, "SMALLEST_SHARD", 2000)


@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_real_documents_get_the_tokenizers_own_ids(real_data, name):
    path, tokenizer = real_data / "documents" / "c4_demo.jsonl", published_tokenizer(name)
    texts = [json.loads(line)["text"] for line in path.read_bytes().splitlines()]
    assert (len(texts), sum(map(len, texts))) == (300, 737_161)
    rows = fl.text.tokenize(fl.read.table(path), tokenizer)
    assert ids_of(rows) == [
        [*ids, tokenizer.eos_token_id] for ids in tokenizer(texts, verbose=False).input_ids
    ]
    packed = fl.text.pack(rows.subset(np.arange(3000) % 300), 2048)
    assert 10 * sum(map(len, ids_of(rows))) > 0.99 * 2048 * len(packed)


def test_views_shards_pickles_and_batches(small_shards):
    tokenizer, texts = small_tokenizer(), ["", *prose(99)]
    tokenizer(texts[1], truncation=True, max_length=2)  # This leaves truncation on in the backend.
    rows = fl.text.tokenize(
        fl.from_arrays(text=texts, client=np.arange(100)).subset(slice(None, None, -2)), tokenizer
    )
    expected = [[*tokenizer(text).input_ids, tokenizer.eos_token_id] for text in texts[::-2]]
    assert rows.columns == ("text", "client", "input_ids")
    assert len(rows.source("input_ids").column.arrays.parts) > 1
    assert ids_of(rows) == ids_of(pickle.loads(pickle.dumps(rows))) == expected
    [batch] = fl.Loader(rows.select("input_ids"), 50)
    assert [
        ids[mask == 1].tolist() for ids, mask in zip(batch.input_ids, batch.attention_mask, strict=True)
    ] == expected


def test_the_tokenizers_frame_is_kept_and_the_end_comes_once():
    from tokenizers.processors import TemplateProcessing

    dataset, tokenizer = fl.from_arrays(text=["y"]), bare_tokenizer(("<a>", "<b>"))
    [y] = tokenizer.encode("y").ids
    with pytest.raises(ValueError, match="names no end token"):
        fl.text.tokenize(dataset, tokenizer)
    assert ids_of(fl.text.tokenize(dataset, tokenizer, end=False)) == [[y]]
    tokenizer.post_processor = TemplateProcessing(single="<a> $A", special_tokens=[("<a>", 0)])
    assert ids_of(fl.text.tokenize(dataset, tokenizer, end="<b>")) == [[0, y, 1]]
    tokenizer.post_processor = TemplateProcessing(
        single="<a> $A <b>", special_tokens=[("<a>", 0), ("<b>", 1)]
    )
    assert ids_of(fl.text.tokenize(dataset, tokenizer)) == [[0, y, 1]]


def test_the_cache_serves_only_the_same_text_and_tokenizer(small_shards):
    class Counting(ThreadPoolExecutor):
        def submit(self, function, *arguments):
            encoded.extend(arguments[-1])
            return super().submit(function, *pickle.loads(pickle.dumps(arguments)))

    def encoded_for(texts):
        encoded.clear()
        with Counting(2) as executor:
            rows = fl.text.tokenize(fl.from_arrays(text=texts), tokenizer, executor=executor)
        assert ids_of(rows) == [[*ids, tokenizer.eos_token_id] for ids in tokenizer(texts).input_ids]
        return len(encoded)

    tokenizer, texts, encoded = small_tokenizer(), prose(64), []
    assert [encoded_for(texts), encoded_for(texts)] == [64, 0]
    assert 0 < encoded_for(["edited", *texts[1:]]) < 64
    tokenizer.add_tokens(["sat."])
    assert encoded_for(texts) == 64
    tokenizer.eos_token = "<|start|>"
    assert encoded_for(texts) == 64


def test_a_function_is_never_served_stale(tmp_path, monkeypatch):
    dataset = fl.from_arrays(text=["a", "b"])
    for last in (1, 2):
        for source in (f"lambda text: [ord(text) // 98 * {last}]", "lambda text: [ord(text) // 98 * last]"):
            helper = eval(source, {"last": last})
            assert ids_of(fl.text.tokenize(dataset, eval("lambda text: f(text)", {"f": helper}))) == [
                [0],
                [last],
            ]
        monkeypatch.setenv("UNSEEN", str(last))
        assert ids_of(fl.text.tokenize(dataset, lambda text: [int(os.environ["UNSEEN"])])) == [[last]] * 2
    lock = threading.Lock()
    assert fingerprint(lambda text: lock) is None
    assert fingerprint(fl.text.Vocabulary("ab").encode) != fingerprint(fl.text.Vocabulary("ba").encode)
    (tmp_path / "file").touch()
    monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path / "file" / "unwritable"))
    assert (
        ids_of(fl.text.tokenize(dataset, lambda text: [lock.locked() + 70_000], end=3)) == [[70_000, 3]] * 2
    )


def test_a_killed_run_goes_on_and_processes_share_the_rest(tmp_path):
    def started(name, limit):
        environment = {**os.environ, "LOG": str(tmp_path / name), "KILLED_AFTER": str(limit)}
        return subprocess.Popen([sys.executable, "-c", RUN], env=environment)

    assert started("first", 5000).wait() == 9
    assert [process.wait() for process in [started("rest", 10**9) for _ in range(2)]] == [0, 0]
    # Besides the half that was left: one document a shard in each process, and the shards that were cut off.
    assert len((tmp_path / "rest").read_text().split()) < 1800


def test_errors_name_the_file_and_the_place(tmp_path):
    def tokenized(name, content):
        (tmp_path / name).write_bytes(content)
        return fl.text.tokenize(fl.read.table(tmp_path / name), lambda text: [int(text[1:])])

    good = b'{"text": "n1"}\n{"text": "n2"}\n'
    with pytest.raises(fl.DataError, match=r"missing\.jsonl.*(line|row) [23].*'text'"):
        tokenized("missing.jsonl", good + b'{"body": "n3"}\n')
    with pytest.raises(fl.DataError, match=r"bad\.jsonl.*line 3"):
        tokenized("bad.jsonl", good + b'{"text": oops}\n' + good)
    with pytest.raises(fl.DataError, match=r"cut\.jsonl\.gz"):
        tokenized("cut.jsonl.gz", gzip.compress(good * 50)[:-12])
    with pytest.raises(fl.DataError, match=r"negative\.jsonl.*ids of -3"):
        tokenized("negative.jsonl", good + b'{"text": "n-3"}\n')
    with pytest.raises(ValueError, match=r"(?s)invalid literal.*raised this on .*word\.jsonl"):
        tokenized("word.jsonl", good + b'{"text": "word"}\n')


def test_wrong_arguments():
    dataset = fl.from_arrays(body=["a b"])
    with pytest.raises(KeyError, match="column="):
        fl.text.tokenize(dataset, len)
    with pytest.raises(TypeError, match="AutoTokenizer"):
        fl.text.tokenize(dataset, "gpt2", "body")
    with pytest.raises(TypeError, match="returns ids"):
        fl.text.tokenize(dataset, str.split, "body")
    with pytest.raises(ValueError, match="together with completion="):
        fl.text.tokenize(dataset, len, prompt="body")
    with pytest.raises(ValueError, match="chat template"):
        fl.text.tokenize(dataset, bare_tokenizer(), chat="body")
