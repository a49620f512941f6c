"""Jobs of several processes under torchrun, with a collective at every step: unequal steps would hang."""

import hashlib
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

import feedline as fl
from tests.support.formats import write_folder
from tests.support.launching import EXAMPLES, numbers, photographs, run, script, torchrun, write_cifar
from tests.support.shards import write_tar

pytest.importorskip("torch")

ROWS = 61
JOB = """
    import datetime, hashlib, itertools, json, os, pathlib, signal, sys
    import torch, torch.distributed as distributed
    import feedline as fl

    def loader(batch_size, **options):
        augment = fl.presets.imagenet(size=32, jitter=0.4)
        options.update(transform=augment, columns=["image", "index"], shard="auto", framework="torch")
        return fl.Loader(fl.read.image_folder("photos"), batch_size, shuffle=True, seed=3, **options)

    def everybody(value):
        values = [None] * distributed.get_world_size()
        distributed.all_gather_object(values, value)
        return values

    def seen(batch):
        kept = batch.valid if "valid" in batch._fields else slice(None)
        digests = [hashlib.sha256(image.numpy()).hexdigest() for image in batch.image[kept]]
        return sum(everybody(list(zip(batch.index[kept].tolist(), digests))), [])

    distributed.init_process_group("gloo", timeout=datetime.timedelta(seconds=200))
    def report(name, value):
        if distributed.get_rank() == 0:
            pathlib.Path(name).write_text(json.dumps(value))
        distributed.barrier()

    # 61 rows leave a tail of one sample, whether a step takes 3 x 4 or 2 x 5.
    batch_size = {3: 4, 2: 5}[distributed.get_world_size()]
    for last in ("keep", "pad"):
        whole = loader(batch_size, last=last)
        steps = [seen(batch) for batch in whole]
        report(f"{last}-{distributed.get_world_size()}", [sum(steps, []), everybody([len(steps), len(whole)])])

    def epochs(make, before=lambda loader: None):
        # The distinct rows of two epochs, or what the ranks said against them.
        loader, rows, said = make(), [], []
        before(loader)
        for _ in range(2):
            try:
                rows.append([row for (labels,) in loader for row in labels.tolist()])
            except RuntimeError as error:
                said.append(str(error))
            distributed.barrier()
        return sum(everybody(said), []) or [len(set(sum(everybody(own), []))) for own in rows]

    def numbered(count=600, **options):
        options = {"shuffle": True, "seed": 0, "shard": "auto", **options}
        return fl.Loader(fl.from_arrays(label=list(range(count))), 10, **options)

    def look(batches):
        return lambda loader: rank == 0 and list(itertools.islice(loader, batches))

    rank = distributed.get_rank()
    report("agreement", {
        "peek": epochs(numbered, look(1)),
        "long look, then set_epoch": epochs(numbered, lambda loader: (look(3)(loader), loader.set_epoch(0))),
        "unshuffled and unseeded": epochs(lambda: numbered(shuffle=False, seed=None)),
        "long look": epochs(numbered, look(3)),
        "seed": epochs(lambda: numbered(seed=rank)),
        "epoch": epochs(lambda: numbered(epoch=rank)),
        "data": epochs(lambda: numbered(600 - rank)),
    })

    training, samples = loader(batch_size, epoch=1), []
    if os.path.exists("state"):
        training.load_state_dict(json.loads(pathlib.Path("state").read_text()))
        report("after", [sample for batch in training for sample in seen(batch)])
    else:
        for step, batch in enumerate(training):
            samples += seen(batch)
            if step == 1:
                states = everybody(training.state_dict())
                assert states == states[:1] * 3
                report("state", states[0])
                report("before", samples)
            if step == 2 and distributed.get_rank() == 1:
                os.kill(os.getpid(), signal.SIGKILL)
    distributed.destroy_process_group()
"""


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """Three ranks, killed in the middle of an epoch, and then two."""
    folder = tmp_path_factory.mktemp("job")
    write_folder(folder / "photos", photographs(ROWS))
    job, cache = script(folder, JOB), str(folder / "cache")
    assert "SIGKILL" in run(*torchrun(3), job, cwd=folder, fails=True, FEEDLINE_CACHE=cache)
    run(*torchrun(2), job, cwd=folder, FEEDLINE_CACHE=cache)
    return folder


def alone(folder, epoch):
    options = {"transform": fl.presets.imagenet(size=32, jitter=0.4), "columns": ["image", "index"]}
    (batch,) = fl.Loader(
        fl.read.image_folder(folder / "photos"), ROWS, shuffle=True, seed=3, epoch=epoch, **options
    )
    return [[int(row), hashlib.sha256(image).hexdigest()] for image, row in zip(*batch, strict=True)]


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.parametrize("last", ["keep", "pad"])
def test_ranks_end_together_and_score_each_sample_once(reports, ranks, last):
    samples, steps = json.loads((reports / f"{last}-{ranks}").read_text())
    assert sorted(row for row, _ in samples) == list(range(ROWS))
    assert samples == alone(reports, epoch=0)
    assert steps == [[{3: 6, 2: 7}[ranks]] * 2] * ranks


def test_a_job_killed_on_three_ranks_resumes_on_two_with_the_samples_and_pixels_that_were_left(reports):
    before, after = (json.loads((reports / name).read_text()) for name in ("before", "after"))
    assert len(before) == 24
    assert before + after == alone(reports, epoch=1)


def test_ddp_goes_on_from_its_checkpoint_on_fewer_ranks(tmp_path):
    write_cifar(tmp_path / "data")
    arguments = ["--epochs=3", "--batch-size=16", "--save-every=4"]
    # The example itself, but it dies in its 17th step: 11 make an epoch, and 4 more were saved.
    dying = script(
        tmp_path,
        f"""
        import itertools, os, runpy, signal
        from torch.optim.optimizer import register_optimizer_step_pre_hook
        steps = itertools.count(1)
        register_optimizer_step_pre_hook(lambda *_: os.kill(os.getpid(), signal.SIGKILL) if next(steps) == 17 else None)
        runpy.run_path({str(EXAMPLES / "ddp.py")!r}, run_name="__main__")
        """,
    )
    output = run(*torchrun(3), dying, *arguments, cwd=tmp_path, fails=True)
    output += run(*torchrun(2), EXAMPLES / "ddp.py", *arguments, cwd=tmp_path)
    epochs = numbers(r"epoch (\d+): trained on (\d+), (\d+) of (\d+) right", output)
    assert [(epoch, trained, scored) for epoch, trained, _, scored in epochs] == [
        (0, 505, 101),
        (1, 505 - 4 * 48, 101),
        (2, 505, 101),
    ]
    assert epochs[-1][2] > 80


def test_prepare_on_a_process_pool_that_lacks_the_callers_cache(tmp_path, monkeypatch):
    import pyarrow as pa
    import pyarrow.parquet as pq

    files = photographs(20)
    contents = list(files.values())
    for shard in range(2):
        write_tar(tmp_path / f"{shard}.tar", list(files.items())[shard::2])
        for codec in ("snappy", "zstd"):
            table = pa.table({"image": contents[shard::2]})
            pq.write_table(table, tmp_path / f"{shard}.{codec}", row_group_size=4, compression=codec)
    openers = [
        lambda: fl.read.image_folder(write_folder(tmp_path / "photos", files)),
        lambda: fl.read.webdataset(tmp_path / "*.tar"),
        lambda: fl.read.parquet(tmp_path / "*.snappy"),
        lambda: fl.read.parquet(tmp_path / "*.zstd"),
    ]

    monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path / "workers"))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(int).result()
        monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path / "caller"))
        for opener in openers:
            known = opener().prepare(pool).source("image").column._sizes
            assert sorted(known.tolist()) == [[200 + n, 300] for n in range(20)]
    assert not list((tmp_path / "workers").glob("*/tar-*"))


@pytest.mark.parametrize("case", ["peek", "long look, then set_epoch", "unshuffled and unseeded"])
def test_ranks_that_agree_lose_no_row(reports, case):
    assert json.loads((reports / "agreement").read_text())[case] == [600, 600]


@pytest.mark.parametrize(
    ("case", "cause"), [("long look", "epoch"), ("seed", "seed"), ("epoch", "epoch"), ("data", "data")]
)
def test_ranks_that_disagree_are_told(reports, case, cause):
    assert all(
        f"differ in their {cause}" in said for said in json.loads((reports / "agreement").read_text())[case]
    )
