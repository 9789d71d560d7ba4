"""Both ends of the broker, on a real Redis that speaks TLS."""

import queue
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from rigci.flows.wire.worker import ATTEMPT_TASK, POKE_TASK
from rigci.orchestrator.config.server import ServerConfig
from rigci.orchestrator.lab.dispatch import Dispatcher
from rigci.workers.agent.consumer import CeleryListener
from rigci.workers.config import WorkerConfig
from tests.e2e.farm import Service
from tests.programs import need
from tests.waiting import accepts, free_port, until


def write_certificate(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=broker")
    days = (now - timedelta(1), now + timedelta(1))
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *days)
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (folder / "key").write_bytes(key.private_bytes(pem, form, serialization.NoEncryption()))
    (folder / "certificate").write_bytes(certificate.public_bytes(pem))


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("redis"), free_port()
    write_certificate(folder)
    command = [need("redis-server"), "--bind", "127.0.0.1", "--port", 0, "--save", ""]
    command += ["--tls-port", port, "--tls-auth-clients", "no"]
    command += ["--tls-cert-file", folder / "certificate", "--tls-key-file", folder / "key"]
    with closing(Service(command, folder / "redis.log", lambda: accepts(port)).start()):
        yield SimpleNamespace(port=port, certificate=folder / "certificate")


@pytest.mark.parametrize(
    ("address", "trusted", "trouble"),
    [
        ("127.0.0.1:{port}/0", False, "certificate verify failed"),
        ("127.0.0.1:{port}/0?ssl_check_hostname=false", False, "certificate verify failed"),
        ("localhost:{port}/0", True, "mismatch"),
        ("localhost:{port}/0?ssl_ca_certs={certificate}", False, "mismatch"),
        ("127.0.0.1:{port}/1", True, ""),
        ("127.0.0.1:{port}/2?ssl_ca_certs={certificate}", False, ""),
    ],
)
def test_the_certificate_is_verified(redis, monkeypatch, address, trusted, trouble):
    if trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(redis.certificate))
    broker, offers = "rediss://" + address.format(**vars(redis)), queue.SimpleQueue()
    config = WorkerConfig(name="w", server="http://127.0.0.1", broker=broker, slots=1)
    poked = threading.Event()

    def attempt(number):
        """It keeps the only slot, so the poke must get past it."""
        offers.put(poked.wait(60) and number)

    listener = CeleryListener(config, {ATTEMPT_TASK: attempt, POKE_TASK: poked.set})
    farm = SimpleNamespace(config=ServerConfig(broker=broker), broker_trouble="")
    dispatcher = Dispatcher(farm)
    listener.start()
    dispatcher.start()
    try:
        until(
            lambda: listener.tried.is_set() and (farm.broker_trouble or dispatcher.reached.is_set())
        )
        if trouble:
            assert trouble in listener.trouble
            assert trouble in farm.broker_trouble
        else:
            dispatcher.send("w", 7)
            dispatcher.send("w", None)
            assert offers.get(timeout=60) == 7
    finally:
        listener.close()
        dispatcher.stop()
