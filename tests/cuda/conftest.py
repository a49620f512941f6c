import pytest


@pytest.fixture(autouse=True)
def gpu_or_interpreter(monkeypatch):
    from support.gpu import INTERPRETED, PLACE

    if INTERPRETED:
        monkeypatch.setenv("TRITON_INTERPRET", "1")
    elif PLACE != "cuda":
        pytest.skip("PyTorch sees no GPU: set TRITON_INTERPRET=1")
