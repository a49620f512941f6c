"""Files that change under a loader, and caches whose writing is cut short."""

import hashlib
import signal

import pytest

import feedline as fl
from feedline import transforms as T
from tests.support.formats import write_folder
from tests.support.loaders import bytes_of, run_script
from tests.support.pictures import encoded, picture, upright

pytestmark = pytest.mark.kernels

# The system stops a write at the limit on a file's size: with an error, or by ending the process there.
LIMITED = """
import hashlib, os, resource, signal
from feedline.io import listing

root, caches, ending, *limits = sys.argv[1:]
listing._SETTLED_NS, listing._FEWEST_WORTH_CACHING = -10**9, 0

def epoch():
    chain, dataset = [T.RandomResizedCrop(16)], fl.read.image_folder(root)
    with fl.Loader(dataset, 2, transform=chain, seed=0, cache=False, threads=1) as loader:
        digest = hashlib.sha256(b"".join(batch.image.tobytes() for batch in loader)).hexdigest()
    return digest

epoch()  # Kernels are cached before there is a limit.
for limit in limits:
    if not os.fork():
        os.environ["FEEDLINE_CACHE"] = f"{caches}/{limit}"
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(limit), int(limit)))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if ending == "kill" else signal.SIG_IGN)
        digest = epoch()
        print(digest, end=" ", flush=True)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.fixture
def folder(tmp_path):
    files = {f"{i % 2}/{i:02}.jpg": encoded(picture(160, 200, i), quality=90) for i in range(24)}
    return write_folder(tmp_path / "images", files)


def digest_of(folder):
    chain = [T.RandomResizedCrop(16)]
    with fl.Loader(fl.read.image_folder(folder), 2, transform=chain, seed=0, cache=False) as loader:
        return hashlib.sha256(b"".join(batch.image.tobytes() for batch in loader)).hexdigest()


@pytest.mark.parametrize("ending", ["kill", "full disk"])
def test_a_cache_write_that_is_cut_short_needs_no_cleaning_up(folder, tmp_path, monkeypatch, ending):
    expected, limits = digest_of(folder), [0, 1, 200]
    result = run_script(LIMITED, folder, tmp_path, ending, *limits)
    outcome = str(-signal.SIGXFSZ) if ending == "kill" else f"{expected} 0"
    assert result.stdout.splitlines() == [outcome] * len(limits), result.stderr
    for limit in limits:
        monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path / str(limit)))
        assert digest_of(folder) == expected


def first_and_last(folder, change, **options):
    """Row 0 opens and closes an epoch that is too long to be read ahead. Between the two its file changes."""
    dataset, rows = fl.read.image_folder(folder), [0, *[1] * 3000, 0]
    options |= {"sampler": rows, "cache": False, "threads": 1, "dtype": "uint8", "layout": "hwc"}
    with fl.Loader(dataset, 8, transform=T.CenterCrop(20), **options) as loader:
        batches = iter(loader)
        first = next(batches)
        change(folder / "0/00.jpg")
        return [pixels for label, pixels in bytes_of([first, *batches])], loader.errors


@pytest.mark.parametrize(("size", "form"), [((160, 200), "JPEG"), ((300, 140), "JPEG"), ((40, 40), "PNG")])
def test_a_file_replaced_in_mid_epoch_is_read_as_it_now_is(folder, size, form):
    versions = [(folder / "0/00.jpg").read_bytes(), encoded(picture(*size, 99), form, quality=90)]
    samples, _ = first_and_last(folder, lambda path: path.write_bytes(versions[1]))
    for sample, image in zip((samples[0], samples[-1]), map(upright, versions), strict=True):
        assert sample == image[len(image) // 2 - 10 :, image.shape[1] // 2 - 10 :][:20, :20].tobytes()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda path: path.unlink(), "No such file"),
        # The crop lies before the cut, so only the check of the whole file can tell.
        (lambda path: path.write_bytes(path.read_bytes()[:-50]), "truncated=True"),
    ],
)
@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_a_file_lost_in_mid_epoch_is_named(folder, change, cause, on_error):
    if on_error == "raise":
        with pytest.raises(fl.DataError, match=rf"00\.jpg .*{cause}"):
            first_and_last(folder, change)
    else:
        samples, [(row, error)] = first_and_last(folder, change, on_error="skip")
        assert (len(samples), row) == (3001, 0) and cause in str(error)
