"""Tokenising documents, packing them, and loading rows for language models."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np

import feedline as fl
from benchmarks.inputs import kept
from benchmarks.rows import Measure, Row
from benchmarks.suites.text import peak_bytes
from benchmarks.workloads import CORES, steady_rate

DOCUMENTS, PACKED, MANY = 15_000, 30_000, 10_000_000
LENGTH, BATCH, SHARDS, VOCAB = 2048, 32, 64, 50_257
END = "<|endoftext|>"


def web_lengths(count):
    """Log-normal, as fitted to GPT-2's ids for a sample of C4."""
    return 8 + np.random.default_rng(0).lognormal(5.6, 1.1, count).astype(np.int64)


def web_text():
    """A folder with JSON Lines of made-up words by Zipf's law, and a byte-level tokenizer trained on them."""

    def make(folder):
        from tokenizers import ByteLevelBPETokenizer

        folder.mkdir(exist_ok=True)
        random, ranks, lengths = np.random.default_rng(0), np.arange(1, 50_001), web_lengths(DOCUMENTS)
        letters, sizes = (
            np.array([*"abcdefghijklmnopqrstuvwxyz"]),
            1 + random.poisson(0.7 + 0.5 * np.log(ranks)),
        )
        words = np.array(["".join(random.choice(letters, size)) for size in sizes], object)
        drawn = random.choice(words, lengths.sum(), p=(1 / ranks) / (1 / ranks).sum())
        texts = [" ".join(text) for text in np.split(drawn, lengths.cumsum()[:-1])]
        (folder / "web.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        tokenizer = ByteLevelBPETokenizer()
        tokenizer.train_from_iterator(
            texts[:2000], vocab_size=VOCAB, special_tokens=[END], show_progress=False
        )
        tokenizer.save(str(folder / "tokenizer.json"))

    return kept("web-text", make)


def _tokenizer(folder):
    from transformers import PreTrainedTokenizerFast

    return PreTrainedTokenizerFast(tokenizer_file=f"{folder}/tokenizer.json", eos_token=END)


def _rate(count, work):
    start = time.perf_counter()
    work()
    return count / (time.perf_counter() - start)


def tokenize(folder):
    tokenizer, documents, tokenize = (
        _tokenizer(folder),
        fl.read.table(f"{folder}/web.jsonl"),
        fl.text.tokenize,
    )
    return {"rate": _rate(DOCUMENTS, lambda: tokenize(documents, tokenizer)), "memory": peak_bytes() / 1e6}


def tokenizer_alone(folder):
    """Its batch call on strings in memory, with the ids taken out and then thrown away."""
    encode = _tokenizer(folder).backend_tokenizer.encode_batch_fast
    texts = [json.loads(line)["text"] for line in Path(folder, "web.jsonl").read_text().splitlines()]
    batches = [texts[start : start + 1000] for start in range(0, DOCUMENTS, 1000)]
    return _rate(DOCUMENTS, lambda: sum(len(row.ids) for batch in batches for row in encode(batch)))


def datasets_map(folder):
    from datasets import Dataset

    tokenizer, documents = (
        _tokenizer(folder),
        Dataset.from_json(f"{folder}/web.jsonl", cache_dir=tempfile.mkdtemp()),
    )
    options = {
        "input_columns": "text",
        "remove_columns": "text",
        "fn_kwargs": {"return_attention_mask": False},
    }
    return _rate(DOCUMENTS, lambda: documents.map(tokenizer, batched=True, **options))


def _documents():
    lengths = web_lengths(PACKED)
    ids = np.random.default_rng(0).integers(1, VOCAB, size=lengths.sum(), dtype=np.int32)
    return np.split(ids, lengths.cumsum()[:-1])


def pack():
    """The time covers putting every row's ids together, as the peers do."""
    documents = fl.from_arrays(input_ids=_documents())
    fl.text.pack(documents.subset([0]), LENGTH)[0]

    def work():
        ids = fl.text.pack(documents, LENGTH).source("input_ids").column
        for rows in np.array_split(np.arange(len(ids)), len(ids) // BATCH):
            ids.take(rows)

    empty = 1 - web_lengths(PACKED).sum() / (len(fl.text.pack(documents, LENGTH)) * LENGTH)
    return {"rate": _rate(PACKED, work), "empty": 100 * empty}


def trl_pack():
    from datasets import Dataset
    from trl.data_utils import pack_dataset

    documents = Dataset.from_dict({"input_ids": _documents()})
    return _rate(PACKED, lambda: pack_dataset(documents, LENGTH, "bfd_split"))


def grain_pack():
    """Grain refuses long documents, so they are split beforehand."""
    import grain

    pieces = [
        {"ids": ids[start : start + LENGTH]} for ids in _documents() for start in range(0, len(ids), LENGTH)
    ]
    source = grain.MapDataset.source(pieces).to_iter_dataset(grain.ReadOptions(0, 0))
    rows = grain.experimental.FirstFitPackIterDataset(
        source, length_struct={"ids": LENGTH}, num_packing_bins=128
    )
    return _rate(PACKED, lambda: sum(1 for _ in rows))


def pack_many():
    """The ids are a file with no content on disk: packing never reads them."""
    from feedline.columns.ragged import RaggedColumn

    offsets = np.append(0, web_lengths(MANY).cumsum())
    ids = np.memmap(Path(tempfile.mkdtemp(), "ids"), np.uint16, "w+", shape=int(offsets[-1]))
    documents = fl.Dataset({"input_ids": RaggedColumn(ids, offsets)})
    fl.text.pack(documents.subset([0]), LENGTH)
    return 1 / _rate(1, lambda: fl.text.pack(documents, LENGTH))


def token_shards():
    def make(folder):
        folder.mkdir(exist_ok=True)
        for number, ids in enumerate(np.array_split(np.concatenate(_documents()), SHARDS)):
            ids.astype(np.uint16).tofile(folder / f"{number:03}.bin")

    return kept("token-shards", make)


def _loading(rows):
    loader = fl.Loader(rows, BATCH, shuffle=True, seed=0, framework="torch")
    return steady_rate(lambda: sum(len(batch[0]) for batch in loader))


def packed_rows():
    return _loading(
        fl.text.pack(fl.from_arrays(input_ids=[ids.astype(np.uint16) for ids in _documents()]), LENGTH)
    )


def windows(folder):
    return _loading(fl.text.tokens(folder).windows(LENGTH))


def memmap_loop(folder):
    """As nanoGPT makes a batch, but with the files mapped once."""
    import torch

    shards = [np.memmap(path, np.uint16, "r") for path in sorted(Path(folder).glob("*.bin"))]

    def batch():
        chosen = torch.randint(SHARDS, (BATCH,)).tolist()
        starts = torch.randint(len(shards[-1]) - LENGTH, (BATCH,)).tolist()
        rows = [
            shards[shard][start : start + LENGTH + 1] for shard, start in zip(chosen, starts, strict=True)
        ]
        inputs = torch.stack([torch.from_numpy(row[:-1].astype(np.int64)) for row in rows])
        return inputs, torch.stack([torch.from_numpy(row[1:].astype(np.int64)) for row in rows])

    return steady_rate(lambda: len(batch()[0]))


def _blocks(folder):
    ids = np.concatenate([np.fromfile(path, np.uint16) for path in sorted(Path(folder).glob("*.bin"))])
    return ids[: len(ids) // (LENGTH + 1) * (LENGTH + 1)].reshape(-1, LENGTH + 1)


def datasets_rows(folder):
    """Whole shuffled batches of ready rows from its mapped Arrow file."""
    import torch
    from datasets import Dataset

    Dataset.from_dict({"ids": _blocks(folder)}).save_to_disk(saved := tempfile.mkdtemp())
    rows = Dataset.load_from_disk(saved).with_format("torch")
    return steady_rate(
        lambda: sum(len(rows[batch.tolist()]["ids"]) for batch in torch.randperm(len(rows)).split(BATCH))
    )


def litdata_rows(folder):
    import torch
    from litdata import StreamingDataLoader, StreamingDataset, TokensLoader
    from litdata.streaming import Cache

    blocks, saved = _blocks(folder).astype(np.int32), tempfile.mkdtemp()
    cache = Cache(saved, chunk_size=blocks.size // SHARDS, item_loader=TokensLoader())
    for number, ids in enumerate(blocks):
        cache[number] = torch.from_numpy(ids)
    cache.done()
    cache.merge()
    rates = []
    for workers in (0, CORES):
        rows = StreamingDataset(saved, item_loader=TokensLoader(block_size=LENGTH + 1), shuffle=True)
        loader = StreamingDataLoader(rows, batch_size=BATCH, num_workers=workers)
        rates.append(steady_rate(lambda loader=loader: sum(len(batch.long()) for batch in loader)))
    return max(rates)


_TOKENIZE, _PACK = Measure(tokenize, [web_text], needs=["transformers"]), Measure(pack)
_TOKENIZERS = [
    Measure(tokenizer_alone, [web_text], name="tokenizers", needs=["transformers"]),
    Measure(datasets_map, [web_text], name="datasets-map", needs=["datasets", "transformers"]),
]
_PACKERS = [Measure(trl_pack, name="trl", needs=["trl"]), Measure(grain_pack, name="grain", needs=["grain"])]
_LOADERS = [
    Measure(memmap_loop, [token_shards], name="memmap-loop", needs=["torch"]),
    Measure(datasets_rows, [token_shards], name="datasets", needs=["datasets", "torch"]),
    Measure(litdata_rows, [token_shards], name="litdata", needs=["litdata"]),
]

ROWS = [
    Row("documents-tokenize", _TOKENIZE["rate"], _TOKENIZERS, 0.9, "documents/s", "into an empty cache"),
    Row(
        "documents-tokenize-memory",
        _TOKENIZE["memory"],
        target=1000,
        unit="MB",
        note="peak, with transformers",
    ),
    Row("pack", _PACK["rate"], _PACKERS, 10, "documents/s", "web documents into rows of 2,048"),
    Row("pack-padding", _PACK["empty"], target=1, unit="%"),
    Row("pack-ten-million", Measure(pack_many), target=10, unit="s"),
    Row(
        "packed-rows",
        Measure(packed_rows),
        _LOADERS,
        5,
        note="shuffled, in batches of 32; peers load ready rows",
    ),
    Row("shard-windows", Measure(windows, [token_shards]), _LOADERS, 5, note="2,048 tokens, from 64 files"),
]
