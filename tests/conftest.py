import importlib
import os
import shutil
from pathlib import Path

import pytest

try:
    from hypothesis import HealthCheck, settings
except ImportError:  # The environments of the other frameworks hold pytest alone.
    pass
else:
    settings.register_profile(
        "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--require-imports", action="store_true", help="fail where importorskip would skip")


def pytest_configure(config):
    if config.getoption("--require-imports"):
        pytest.importorskip = lambda name, *_, **__: importlib.import_module(name)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Triton decides on import whether to interpret kernels, and any test module may be the first to import it."""
    with pytest.MonkeyPatch.context() as patch:
        if not shutil.which("nvidia-smi"):
            patch.setenv("TRITON_INTERPRET", "1")
        return (yield)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real public files, which is not part of the project."""
    folder = Path(os.environ.get("FEEDLINE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no real data at {folder}: set FEEDLINE_TEST_DATA")
    return folder.resolve()


@pytest.fixture(scope="session")
def fashion_mnist():
    folder = Path("/usr/share/datasets/fashion-mnist")
    if not folder.is_dir():
        pytest.skip("Debian's package dataset-fashion-mnist is not installed")
    return folder


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """Every test starts with an empty cache of its own."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("FEEDLINE_CACHE", str(folder))
    return folder


@pytest.fixture(autouse=True)
def gpu_or_interpreter(request, monkeypatch):
    if not request.node.get_closest_marker("cuda"):
        return
    from tests.support.gpu import INTERPRETED, PLACE

    if INTERPRETED:
        monkeypatch.setenv("TRITON_INTERPRET", "1")
    elif PLACE != "cuda":
        pytest.skip("PyTorch sees no GPU: set TRITON_INTERPRET=1")
