"""Whose a connection to a server without a config is."""

import os
import socket
import subprocess

import pytest

from rigci.orchestrator.api import owner
from tests.gitea import NOBODY
from tests.orchestrator.api.served import served
from tests.programs import need

EACH_WAY = pytest.mark.parametrize("is_own", [owner.is_own, owner.is_held_by_own_process])


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


@EACH_WAY
def test_a_connection_is_mine_until_i_have_closed_it(listener, is_own):
    server = listener.getsockname()
    with socket.create_connection(server) as client, listener.accept()[0]:
        address = client.getsockname()
        assert is_own(address, server)
        assert not is_own(("127.0.0.2", address[1]), server)
        client.close()
        assert not is_own(address, server)


@pytest.mark.skipif(not os.path.exists("/proc/net/if_inet6"), reason="needs IPv6")
def test_a_socket_for_both_families_is_mine_too(listener):
    server = listener.getsockname()
    with socket.socket(socket.AF_INET6) as client:
        client.connect(("::ffff:127.0.0.1", server[1]))
        assert owner.is_own(("127.0.0.1", client.getsockname()[1]), server)


def test_the_server_of_one_user_asks_another_for_a_token(tmp_path, monkeypatch):
    with served(tmp_path) as api:
        api.app.state.open = True
        assert api.ask("nobody", "GET", "/api/v1/runs/1").ok
        if os.geteuid() == 0:
            ask = r"GET /api/v1/runs/1 HTTP/1.0\r\nHost: localhost\r\n\r\n"
            script = f"exec 3<>/dev/tcp/127.0.0.1/{api.port}; printf '{ask}' >&3; cat <&3"
            get = [need("bash"), "-c", script]
            assert b"needs a token" in subprocess.check_output(get, user=NOBODY, cwd="/")
        other = os.geteuid() + 1
        monkeypatch.setattr(os, "geteuid", lambda: other)
        assert api.ask("nobody", "GET", "/api/v1/runs/1").status_code == 401
        assert api.ask("user", "GET", "/api/v1/runs/1").ok
