"""The language-model examples, on a small tokenizer and model that are saved as published ones are."""

import json
import re
import runpy
import sys
from pathlib import Path

import pytest

import feedline as fl
from tests.support.language import prose, small_model, small_tokenizer
from tests.support.launching import EXAMPLES, run


def write(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture
def tokenizer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pytest.importorskip("torch").set_num_threads(1)
    tokenizer = small_tokenizer()
    tokenizer.save_pretrained("model")
    write("web.jsonl", [{"text": text} for text in prose(60)])
    return tokenizer


def losses(name, arguments, capsys):
    runpy.run_path(str(EXAMPLES.parent / f"{name}.py"))["main"](arguments.split())
    return [float(loss) for loss in re.findall(r"loss (\S+)", capsys.readouterr().out)]


def test_pretraining_learns_and_resumes_exactly(tokenizer, capsys):
    write("code.jsonl", [{"text": "if x:\n    y\n" * count} for count in range(1, 9)])
    options = "0.7=web.jsonl 0.3=code.jsonl --tokenizer model --length 32 --width 32"
    whole = losses("pretrain_mixture", f"{options} --steps 12 --checkpoint whole.pt", capsys)
    assert whole[-1] < 0.9 * whole[0]
    first, second = (losses("pretrain_mixture", f"{options} --steps {steps}", capsys) for steps in (5, 12))
    assert (first, second) == (whole[:5], whole[5:])


def test_federated_instruction_tuning_learns(tokenizer, capsys):
    small_model(tokenizer).save_pretrained("model")
    rows = [
        {
            "instruction": text,
            "context": "y" * (row % 2),
            "response": "the cat's y",
            "category": "abc"[row % 3],
        }
        for row, text in enumerate(prose(60, most=6))
    ]
    write("dolly.jsonl", rows)
    found = losses(
        "federated_instructions", "dolly.jsonl --model model --length 96 --rounds 3 --rate 0.01", capsys
    )
    assert found[-1] < 0.9 * found[0]


def test_ray_fills_the_cache_that_a_later_run_reads(tokenizer, tmp_path, cache_folder):
    pytest.importorskip("ray")
    output = run(sys.executable, EXAMPLES / "ray_tokenize.py", "web.jsonl", "--tokenizer=model", cwd=tmp_path)
    assert "60 documents fill" in output
    made = sorted(cache_folder.glob("*/tokens-*/"))
    saved = type(tokenizer).from_pretrained("model")
    rows = fl.text.tokenize(fl.read.table("web.jsonl"), saved)
    assert rows[7].input_ids.tolist() == [*saved(rows[7].text).input_ids, saved.eos_token_id]
    assert made == sorted(cache_folder.glob("*/tokens-*/")) != []
