import pytest
from support.mirror import serving


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """A loopback server that stands in for every public address, so that no test can reach one."""
    with serving() as running:
        monkeypatch.setenv("FEEDLINE_MIRROR", running.url("gone"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield running
