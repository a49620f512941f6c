"""Release 0.1.0's batches, stored files and documented programs."""

import json
import re
import subprocess
import sys

import pytest

import feedline as fl
from tests.release import cases

RELEASE = "75dfc83"
PINNED = json.loads((cases.HERE / "digests.json").read_text())


@pytest.mark.parametrize("name", cases.CASES)
def test_a_seed_gives_the_same_batches(name):
    assert cases.digest(cases.CASES[name]()) == PINNED[name]


def test_its_loader_state_resumes():
    loader = cases.interrupted()
    loader.load_state_dict(json.loads((cases.HERE / "state.json").read_text()))
    assert cases.digest(loader) == PINNED["resumed"]


def test_its_clients_open_and_its_seed_splits_alike():
    stored = fl.Clients.load(cases.HERE / "clients.npz", cases.small())
    for clients in (stored, fl.partition.dirichlet(cases.small(), 4, alpha=0.5, seed=5)):
        assert [clients[client].column("index").tolist() for client in clients.ids] == PINNED["clients"]


def test_its_vocabulary_opens():
    vocabulary = fl.text.Vocabulary.load(cases.HERE / "vocabulary.json")
    assert list(vocabulary) == ["<pad>", "[UNK]", "and", "cat", "dog", "mat", "on", "sat", "the"]
    assert vocabulary.encode(["the", "bird"]).tolist() == [8, 1]


def test_the_code_in_its_docs_runs(tmp_path):
    def git(*arguments):
        return subprocess.run(["git", *arguments], cwd=cases.HERE.parents[1], capture_output=True, text=True)

    if (listing := git("ls-tree", "-r", "--name-only", RELEASE, "README.md", "docs")).returncode:
        pytest.skip("this copy lacks the project's history")
    pages = [name for name in listing.stdout.split() if name.endswith(".md")]
    for number, page in enumerate(pages):
        blocks = re.findall(r"(?ms)^```python\n(.*?)^```", git("show", f"{RELEASE}:{page}").stdout)
        # The one line that is no longer true: AugMix is recorded now, and needs no equivalent.
        blocks = [re.sub(r"assert .*because AugMix has no equivalent.*", "", block) for block in blocks]
        (tmp_path / str(number)).mkdir()
        (tmp_path / str(number) / "page.py").write_text(f"# {page}\n" + "\n".join(blocks))
    # One process for all, which spares importing PyTorch for each.
    run_each = (
        "import contextlib, pathlib, runpy\n"
        "for page in sorted(pathlib.Path.cwd().glob('*/page.py')):\n"
        "    with contextlib.chdir(page.parent): runpy.run_path(str(page), run_name='__main__')"
    )
    result = subprocess.run([sys.executable, "-c", run_each], cwd=tmp_path, capture_output=True, text=True)
    assert len(pages) > 15 and result.returncode == 0, result.stderr
