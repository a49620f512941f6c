import gc
import multiprocessing
import pickle
import threading

import psutil
import pytest

import feedline as fl
from tests.support.loaders import AUGMENT, bytes_of, numbered, rows_of, run_script


def worker_count():
    return sum(thread.name == "feedline" for thread in threading.enumerate())


def test_close_ends_the_threads_and_iterating_starts_anew():
    gc.collect()
    before = worker_count()
    with fl.Loader(numbered(50), 5, threads=5) as loader:
        next(iter(loader))
        assert worker_count() >= 5
    assert worker_count() <= before
    assert rows_of(loader) == list(range(50))


def test_a_hundred_loaders_share_their_threads():
    before = worker_count()
    loaders = [iter(fl.Loader(numbered(40), 4, threads=3)) for _ in range(100)]
    assert all(
        rows_of(step) == [*range(4 * i, 4 * i + 4)] * 100 for i, step in enumerate(zip(*loaders, strict=True))
    )
    assert worker_count() <= before + 3


@pytest.mark.parametrize(
    "loop",
    [
        "for _ in loader: pass",
        "for _ in range(10): next(iter(loader))",
        "for _ in range(10): next(iter(make()))",
    ],
)
def test_memory_and_threads_stay_flat(loop):
    result = run_script(f"""
        import psutil
        data = fl.from_arrays(image=np.ones((2000, 32, 32, 3), np.uint8), label=np.arange(2000))
        make = lambda: fl.Loader(data, 64, shuffle=True, transform=fl.presets.cifar10(), threads=2)
        loader, process, readings = make(), psutil.Process(), []
        for _ in range(120):
            {loop}
            readings.append((process.memory_info().rss >> 20, process.num_threads()))
        print(*np.max(readings[-20:], axis=0) - np.max(readings[:20], axis=0))
    """)
    megabytes, threads = map(int, result.stdout.split())
    assert megabytes < 60 and threads <= 4


def shared_memory():
    return {
        area.path for area in psutil.Process().memory_maps() if area.path.startswith(("/dev/shm", "/memfd"))
    }


def test_kept_batches_take_no_descriptors_and_no_shared_memory():
    shared = shared_memory()
    loader = fl.Loader(numbered(5000), 1, framework="torch")
    next(iter(loader))
    before = psutil.Process().num_fds()
    kept = list(loader)
    assert psutil.Process().num_fds() <= before and rows_of(kept) == list(range(5000))
    assert shared_memory() <= shared


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_goes_on_with_threads_of_its_own():
    loader = fl.Loader(numbered(9000, 32), 64, shuffle=True, seed=0, transform=AUGMENT)
    batches = iter(loader)
    next(batches)
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(bytes_of(batches) + bytes_of(loader)))
    child.start()
    assert receiver.poll(60)
    assert receiver.recv() == bytes_of(batches) + bytes_of(loader)
    child.join()


def test_a_pickled_loader_goes_on_with_the_next_epoch():
    loader = fl.Loader(numbered(50), 8, shuffle=True, transform=AUGMENT)
    batches = list(loader)
    assert bytes_of(pickle.loads(pickle.dumps(loader))) == bytes_of(loader)
    assert bytes_of(pickle.loads(pickle.dumps(batches))) == bytes_of(batches)


@pytest.mark.parametrize("transform", ["T.Resize(224)", "T.Lambda(lambda x, rng: time.sleep(0.01) or x)"])
def test_exit_with_work_in_flight_is_quiet(transform):
    result = run_script(f"""
        import time
        data = fl.from_arrays(image=np.ones((50_000, 32, 32, 3), np.uint8))
        batches = iter(fl.Loader(data, 32, transform={transform}, framework="torch"))
        next(batches)
    """)
    assert (result.returncode, result.stderr) == (0, "")


def test_loading_imports_no_framework():
    result = run_script("""
        data = fl.from_arrays(image=np.ones((4, 32, 32, 3), np.uint8))
        next(iter(fl.Loader(data, 2, transform=fl.presets.cifar10())))
        print(sorted({"torch", "torchvision", "triton", "matplotlib", "fsspec", "h5py", "pyarrow"} & set(sys.modules)))
    """)
    assert result.stdout == "[]\n"
