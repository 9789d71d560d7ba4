import pytest

from rigci.workers.devices.config import SshConfig, VirtualConfig
from tests.board import Board
from tests.phone import Lab
from tests.workers.devices.rig import PATIENT, Rig, phone_config


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture
def lab(server):
    before = list(server.phones)
    yield server
    for phone in [phone for phone in server.phones if phone not in before]:
        server.remove(phone)


@pytest.fixture(scope="package")
def board(tmp_path_factory):
    with Board(tmp_path_factory.mktemp("board")) as board:
        yield board


@pytest.fixture(scope="module", params=["virtual", "phone", "old phone", "board"])
def rig(request, tmp_path_factory):
    """A healthy device of each kind."""
    phone = None
    if request.param == "virtual":
        config = VirtualConfig(serial="sim-1", soc="SM8650", health=PATIENT)
    elif request.param == "board":
        config = SshConfig(**request.getfixturevalue("board").config, health=PATIENT)
    else:
        server = request.getfixturevalue("server")
        phone = server.phone(shell_v2=request.param == "phone")
        config = phone_config(server, phone)
    with Rig(tmp_path_factory.mktemp("a worker's folder"), config) as rig:
        yield rig
    if phone:
        server.remove(phone)
