import pytest
from pydantic import ValidationError

from rigci.orchestrator.config.server import ServerConfig
from rigci.workers.config import WorkerConfig

CONFIGS = [
    lambda broker: ServerConfig(broker=broker),
    lambda broker: WorkerConfig(name="a", server="http://127.0.0.1", broker=broker),
]


@pytest.mark.parametrize("config", CONFIGS, ids=["server", "worker"])
def test_servers_and_workers_take_the_same_brokers(config):
    for broker in ("redis://cache", "redis://[::1]:1/", "rediss://u:p%2F@cache:6379/12?a=b"):
        assert config(broker).broker == broker
    for rest in ("", "cache:0", "cache:99999", "cache/x", "cache/0#1", ":p/w@cache", "ca che"):
        with pytest.raises(ValidationError, match="expected redis://"):
            config(f"redis://{rest}")
    for word in ("none", "optional", "REQUIRED"):
        with pytest.raises(ValidationError, match="always verified"):
            config(f"rediss://cache/0?ssl_cert_reqs={word}")
