"""Orders, padding, memory and hand-over: all that surrounds the kernels."""

import gc
import pickle
import sys
import weakref

import numpy as np
import pytest
import torch

import feedline as fl
from feedline import transforms as T
from feedline.engine.cuda import backends
from feedline.frameworks import devices
from feedline.render.cuda import passes
from tests.support.formats import write_folder
from tests.support.gpu import PLACE, assert_same, check, needs_hardware, on_both
from tests.support.loaders import AUGMENT, numbered, run_script
from tests.support.pictures import encoded, picture

pytestmark = pytest.mark.cuda

IMAGE_BYTES = 8 * 8 * 3


@pytest.fixture
def small_jobs(monkeypatch):
    """Of eight images."""
    monkeypatch.setattr(backends, "_JOB_BYTES", 8 << 10)


@pytest.fixture
def staged(monkeypatch):
    """Gets the sizes of the 8-bit images that are to cross the bus."""
    from feedline.render.cuda.launch import Launch

    sizes, stage = [], Launch.stage

    def counted(self, crop, *arguments):
        assert crop.dtype == np.uint8
        sizes.extend(map(tuple, crop.sizes.tolist()))
        return stage(self, crop, *arguments)

    monkeypatch.setattr(Launch, "stage", counted)
    return sizes


def limit_memory(monkeypatch, largest):
    """No allocation on the device may be larger."""
    empty = devices.Device.empty

    def limited(self, size):
        if size > largest:
            raise torch.cuda.OutOfMemoryError("CUDA out of memory")
        return empty(self, size)

    monkeypatch.setattr(devices.Device, "empty", limited)


@pytest.mark.parametrize(
    "options",
    [
        {"last": "pad"},
        {"last": "drop", "cache": False},
        {"shard": (1, 2), "columns": ["index", "image"]},
        {"sampler": [3, 3, 0, 3, 9, 0, 3]},
        {"sampler": [3, 1], "shard": (2, 3), "last": "pad"},
    ],
)
def test_orders_are_those_of_the_cpu(options, small_jobs):
    check(numbered(11), 4, epochs=2, transform=AUGMENT, shuffle=True, **options)


def test_other_columns_come_along():
    dataset = numbered(5).with_column("name", list("abcde")).with_column("flag", np.arange(5) % 2 == 0)
    dataset = dataset.with_column("vector", np.arange(15, dtype=np.float16).reshape(5, 3))
    check(dataset, 2, columns=dataset.columns, last="pad")
    check(dataset, 2, columns=["vector", "name"], says="there are no images")


def test_resuming_and_pickling():
    gpu, cpu = on_both(numbered(8), 2, transform=AUGMENT, shuffle=True)
    next(iter(gpu))
    copy = pickle.loads(pickle.dumps(gpu))
    copy.load_state_dict(gpu.state_dict())
    assert_same(copy, list(cpu)[1:])


@pytest.mark.parametrize("own", [None, lambda client: [T.RandomSolarize(99)] * (client % 2)])
def test_rounds_and_stacked(own):
    clients = fl.partition.dirichlet(numbered(18).with_column("label", np.arange(18) % 3), 3, alpha=1, seed=1)
    options = {"per_round": 3, "batch_size": 4, "transform": AUGMENT, "client_transform": own}
    gpu, cpu = (fl.Rounds(clients, framework="torch", device=device, **options) for device in ("cuda", "cpu"))
    for client in cpu[0]:
        assert_same(gpu[0][client], cpu[0][client])
    assert_same(gpu[1].stacked(), cpu[1].stacked())
    assert "rendered on the GPU" in gpu.explain()


@pytest.mark.parametrize("last", ["keep", "pad"])
def test_skipped_rows_leave_no_gaps_and_no_old_pixels(tmp_path, last):
    files = {f"a/{i}.png": b"" if i in (0, 3, 4, 5) else encoded(picture(9, 9, i), "PNG") for i in range(8)}
    dataset = fl.read.image_folder(write_folder(tmp_path, files))
    check(dataset, 3, epochs=2, transform=[T.ColorJitter(0.4), *AUGMENT], on_error="skip", last=last)


def test_one_launch_renders_many_batches(monkeypatch):
    samples, launch = [], passes.launch
    monkeypatch.setattr(
        passes,
        "launch",
        lambda kernel, grid, *a, **k: (samples.append(grid[0]), launch(kernel, grid, *a, **k)),
    )
    check(numbered(12), 2, transform=AUGMENT)
    assert set(samples) == {12}


def test_images_that_fit_stay_on_the_gpu_even_through_a_new_transform(staged):
    gpu, cpu = on_both(numbered(6), 3, transform=T.RandomCrop(5), sampler=lambda epoch: range(6))
    for chain in (T.RandomCrop(5), AUGMENT):
        gpu.set_transform(chain), cpu.set_transform(chain)
        assert_same(gpu, cpu)
    assert staged == [(8, 8)] * 6


def test_otherwise_only_the_crop_crosses_the_bus(staged):
    check(numbered(6), 3, transform=T.RandomCrop(5), cache=False, says="streamed")
    assert set(staged) == {(5, 5)}


def test_a_budget_keeps_some_and_streams_the_rest(staged, small_jobs):
    options = {"transform": T.RandomCrop(7), "sampler": lambda epoch: range(24), "cache": 10 * IMAGE_BYTES}
    gpu, cpu = on_both(numbered(24), 4, **options)
    assert_same(gpu, cpu)
    staged.clear()
    assert_same(gpu, cpu)
    assert staged == [(7, 7)] * 16


def test_the_automatic_budget_leaves_most_of_the_free_memory(monkeypatch):
    for kind in (devices.Device, devices.Cuda):
        monkeypatch.setattr(kind, "memory", lambda self: (3 * 6 * IMAGE_BYTES, 1 << 30))
    check(numbered(6), 3, epochs=2, says="streamed")


def test_too_little_memory_means_smaller_jobs(monkeypatch):
    limit_memory(monkeypatch, 3 * 4 * IMAGE_BYTES)
    check(numbered(8), 2, epochs=2, transform=AUGMENT, shuffle=True, says="a batch at a time")


def test_and_then_rendering_on_the_cpu(monkeypatch):
    limit_memory(monkeypatch, 4000)
    chain = [T.Resize(40), T.ColorJitter(0.4), T.Resize(4)]
    check(numbered(4), 2, transform=chain, says="on the CPU, since the GPU ran out of memory")


def test_no_room_for_a_batch_is_an_error(monkeypatch):
    limit_memory(monkeypatch, 100)
    with pytest.raises(torch.cuda.OutOfMemoryError):
        list(on_both(numbered(4), 2)[0])


def test_a_dropped_loader_frees_its_memory_without_a_collection(monkeypatch):
    blocks, empty = [], devices.Device.empty

    def watched(self, size):
        block = empty(self, size)
        blocks.append(weakref.ref(block))
        return block

    monkeypatch.setattr(devices.Device, "empty", watched)
    monkeypatch.setattr(passes, "launch", lambda *_, **__: None)  # The interpreter has cycles of its own.
    gc.disable()
    try:
        with on_both(numbered(6), 2, transform=AUGMENT, threads=7)[0] as loader:
            list(loader)
        del loader
        assert blocks and not any(block() is not None for block in blocks)
    finally:
        gc.enable()


def test_batches_are_independent_and_can_be_trained_on(small_jobs):
    gpu, cpu = on_both(numbered(16), 2, transform=AUGMENT)
    with torch.inference_mode():
        first, second, *others = gpu
    weight = torch.ones((), device=PLACE, requires_grad=True)
    loss = (second.image * weight).sum()
    first.image.zero_()
    loss.backward()
    _, *expected = cpu
    assert_same(gpu, cpu)
    assert_same([second, *others], expected)


def test_every_stream_that_takes_a_batch_is_lent_its_memory_first(monkeypatch, small_jobs):
    stream, lent = [0], []
    for kind in (devices.Device, devices.Cuda):
        monkeypatch.setattr(kind, "consumer", lambda self: stream[0])
        monkeypatch.setattr(kind, "lend", lambda self, event, blocks: lent.append((stream[0], list(blocks))))
    dataset = numbered(16).with_column("mask", np.ones((16, 8, 8), np.int64))
    for step, batch in enumerate(on_both(dataset, 1, masks=["mask"])[0]):
        assert lent[-1][0] == stream[0]
        assert {field.untyped_storage().data_ptr() for field in batch} <= {b.data_ptr() for b in lent[-1][1]}
        stream[0] = step // 3


@needs_hardware
@pytest.mark.parametrize("chain", [AUGMENT, [*AUGMENT, T.MixUp(num_classes=512)]])
def test_held_batches_stay_intact_under_a_slow_consumer_on_another_stream(small_jobs, chain):
    gpu, cpu = on_both(numbered(512), 4, transform=chain, cache=False)
    copies = []
    with torch.cuda.stream(torch.cuda.Stream()):
        for batch in gpu:
            torch.cuda._sleep(10_000_000)
            copies.append(type(batch)(*(field.clone() for field in batch)))
    torch.cuda.synchronize()
    assert_same(copies, cpu)


@needs_hardware
def test_a_full_gpu_streams():
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + (48 << 20)
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        gpu, cpu = on_both(numbered(30_000, side=32), 128)
        for pair in zip(gpu, cpu, strict=True):
            assert_same(*zip(pair))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize("options", [{}, {"layout": "hwc", "dtype": "bfloat16", "last": "pad"}])
def test_pinned_memory(monkeypatch, options):
    if PLACE == "cpu":
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    options = {"transform": AUGMENT, "seed": 0, "framework": "torch", **options}
    pinned, plain = (fl.Loader(numbered(7), 3, pin_memory=pin, **options) for pin in (True, False))
    for batch, expected in zip(pinned, plain, strict=True):
        torch.testing.assert_close(batch, expected, rtol=0, atol=0)
        assert PLACE == "cpu" or all(field.is_pinned() for field in batch)
    assert "pinned" in pinned.explain()


def test_without_triton_the_cpu_renders(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    check(numbered(5), 2, transform=AUGMENT, says="since Triton is not installed")


def test_other_devices_get_uploads():
    loader = fl.Loader(numbered(4), 2, framework="torch", device="meta")
    assert {field.device.type for batch in loader for field in batch} == {"meta"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "cuda", "framework": "numpy"}, "needs framework="),
        ({"device": "cuda:x"}, "device must be"),
        ({"device": "gpu"}, 'cannot use device="gpu"'),
        ({"decode": "gpu"}, 'needs device="cuda"'),
        ({"pin_memory": True, "framework": "numpy"}, "is for framework"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        fl.Loader(numbered(4), 2, **{"framework": "torch", **options})


def test_no_gpu_is_a_clear_error(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    result = run_script("fl.Loader(fl.from_arrays(x=np.arange(4)), 2, framework='torch', device='cuda')")
    assert 'RuntimeError: device="cuda" needs a CUDA GPU' in result.stderr
