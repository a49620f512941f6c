"""Tokenising, language-model windows, and opening a catalogue entry."""

import array
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import feedline as fl
from benchmarks.inputs import cifar_folder, kept
from benchmarks.rows import Measure, Row
from benchmarks.workloads import count, steady_rate

WORDS, DISTINCT, WORDS_A_LINE = 100_000_000, 267_000, 50
TOKENS, LENGTH, LANES = 5_000_000, 64, 100

_LOAD = """
import sys, time, feedline as fl
load = fl.load
start = time.perf_counter()
load("cifar10", "train", sys.argv[1], download=False)[0]
print(time.perf_counter() - start)
"""


def large_text():
    """Made-up words, in WikiText-103's numbers, by Zipf's law. Common ones are short, and a few not ASCII."""

    def make(path):
        random, ranks = np.random.default_rng(0), np.arange(1, DISTINCT + 1)
        letters = np.array([*"abcdefghijklmnopqrstuvwxyz" * 20, "é", "ō"])
        lengths = 1 + random.poisson(0.7 + 0.6 * np.log(ranks))
        words = np.array(["".join(random.choice(letters, length)) for length in lengths], object)
        shares = 1 / ranks**1.05
        with path.open("w", encoding="utf-8") as file:
            for _ in range(WORDS // 1_000_000):
                lines = random.choice(words, 1_000_000, p=shares / shares.sum()).reshape(-1, WORDS_A_LINE)
                file.writelines(f" {' '.join(line)} \n" for line in lines.tolist())

    return kept("words.txt", make)


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def tokenise(path):
    """With an empty cache. The result is mapped and not yet read, so the whole peak lies beyond it."""
    rehearsal = Path(tempfile.mkdtemp(), "rehearsal.txt")
    rehearsal.write_text("load the kernels\n")
    fl.text.read(rehearsal)
    start = time.perf_counter()
    fl.text.read(path)
    return {"rate": WORDS / (time.perf_counter() - start), "memory": peak_bytes() / 1e6}


class _Numbers(dict):
    def __missing__(self, word):
        self[word] = len(self)
        return self[word]


def split_and_dictionary(path):
    """The usual loop at its fastest: no Python code runs for a word that has been seen before."""
    start, number, ids = time.perf_counter(), _Numbers().__getitem__, array.array("i")
    with Path(path).open(encoding="utf-8") as file:
        for line in file:
            ids.extend(map(number, line.split()))
            ids.append(number("<eos>"))
    return WORDS / (time.perf_counter() - start)


def _tokens():
    return np.random.default_rng(0).integers(DISTINCT, size=TOKENS, dtype=np.int32)


def windows():
    rows = fl.text.Corpus(_tokens()).windows(LENGTH)
    loader = fl.Loader(rows, LANES, shuffle=True, seed=0, framework="torch")
    return steady_rate(lambda: count(loader))


def slice_and_stack():
    """Each window is sliced once, and its input and target are views of the stack."""
    import torch

    tokens = torch.from_numpy(_tokens()).long()

    def epoch():
        for starts in (torch.randperm((TOKENS - 1) // LENGTH) * LENGTH).split(LANES):
            stacked = torch.stack([tokens[start : start + LENGTH + 1] for start in starts.tolist()])
            yield stacked[:, :-1], stacked[:, 1:]

    return steady_rate(lambda: count(epoch()))


def second_load(folder):
    """Seconds in a new process, once an earlier one has filled the cache."""
    command = [sys.executable, "-c", _LOAD, os.fspath(folder)]
    return [float(subprocess.check_output(command)) for _ in range(2)][1]


_TOKENISE = Measure(tokenise, [large_text])
_LOOP = Measure(split_and_dictionary, [large_text], name="python-loop")
_STACK = Measure(slice_and_stack, name="torch-stack", needs=["torch"])

ROWS = [
    Row("tokenise", _TOKENISE["rate"], [_LOOP], 3, "words/s", "100 million words, with an empty cache"),
    Row("tokenise-memory", _TOKENISE["memory"], target=1000, unit="MB", note="peak, beyond the result"),
    Row("windows", Measure(windows), [_STACK], 3, note="shuffled windows of 64 tokens, in batches of 100"),
    Row(
        "second-load",
        Measure(second_load, [cifar_folder]),
        target=0.1,
        unit="s",
        note="CIFAR-10, not imports",
    ),
]
