"""Kills, interrupts and full disks, in processes of their own."""

import os
import pickle
import shutil
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest

import feedline as fl

STUCK_WORKERS = """
import time, numpy as np, feedline as fl

def stuck(row):
    if row["n"]:
        print("stuck", flush=True)
        time.sleep(600)
    return {"m": 0}

list(fl.Loader(fl.from_arrays(n=np.r_[0, 1, np.zeros(99)]).map(stuck), 4, workers=1))
"""
SMALL_FILES = """
import resource, numpy as np, feedline as fl

resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
texts, table = fl.from_arrays(text=["a" * 9999]), np.zeros(9999)
for attempt in (
    lambda: fl.text.tokenize(texts, lambda text: list(text.encode())),
    lambda: list(fl.Loader(texts.map(lambda row: {"n": table[0]}), 1, workers=1, on_error="skip")),
):
    try:
        attempt()
    except Exception as error:
        print(error)
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_busy_workers_and_their_files_go_with_the_script(ending, tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with psutil.Popen(
        [sys.executable, "-c", STUCK_WORKERS], env=environment, stdout=subprocess.PIPE
    ) as script:
        assert script.stdout.readline() == b"stuck\n"
        family = [script, *script.children(recursive=True)]
        try:
            assert any(tmp_path.iterdir())
            script.send_signal(ending)
            script.communicate(timeout=60)  # Until the last process that shares the pipe has ended.
        except BaseException:
            for process in filter(psutil.Process.is_running, family):
                process.kill()
            raise
    assert not any(tmp_path.iterdir())


def test_a_full_disk_names_the_folder_to_change():
    script = subprocess.run([sys.executable, "-c", SMALL_FILES], capture_output=True, text=True, check=True)
    tokenising, sending = script.stdout.splitlines()
    assert "Set FEEDLINE_CACHE" in tokenising and "set TMPDIR" in sending


def test_pickled_tokens_say_that_their_cache_has_gone(cache_folder):
    pickled = pickle.dumps(fl.text.tokenize(fl.from_arrays(text=["ab"]), lambda text: list(text.encode())))
    shutil.rmtree(cache_folder)
    with pytest.raises(fl.DataError, match="tokenise them again"):
        pickle.loads(pickled)


def test_a_pattern_may_lie_in_a_folder_with_brackets(tmp_path):
    (folder := tmp_path / "tokens [2024]").mkdir()
    np.arange(100, dtype=np.uint16).tofile(folder / "train_0.bin")
    assert len(fl.text.tokens(folder / "train_*.bin")) == 100


def test_text_is_not_taken_for_raw_tokens(tmp_path):
    (tmp_path / "train.jsonl").write_text('{"text": "abc"}\n' * 9)
    with pytest.raises(fl.DataError, match=r"fl\.text\.tokenize"):
        fl.text.tokens(tmp_path / "train.jsonl")
