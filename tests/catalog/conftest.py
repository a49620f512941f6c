import pytest

from tests.support.mirror import stand_in

server = pytest.fixture(stand_in, autouse=True, name="server")
