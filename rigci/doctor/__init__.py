"""Checking that a server or a worker has all that its config file names."""

from pathlib import Path

from rigci.doctor import server, worker
from rigci.doctor.checks import Finding, carry_out
from rigci.flows import yamltree
from rigci.flows.yamlfile import keys_of, read_bytes
from rigci.orchestrator.config.server import ServerConfig, load_config
from rigci.servicelog import CredentialMasker
from rigci.workers.config import WorkerConfig, load_worker_config


def examine(file: Path) -> list[Finding]:
    """Raises InputError if the file itself is wrong."""
    config: ServerConfig | WorkerConfig
    if _is_a_workers(file):
        config = load_worker_config(file)
        kind, checks = "worker", worker.checks(config)
    else:
        config = load_config(file)
        kind, checks = "server", server.checks(config)
    valid = Finding("config", "ok", f"{file} is a valid {kind} config")
    return [valid, *carry_out(checks, CredentialMasker(config))]


def _is_a_workers(file: Path) -> bool:
    """By the greater number of keys, so that a mistake is named in the terms of the right kind."""
    tree = yamltree.parse(read_bytes(file), str(file))
    keys = set(tree) if isinstance(tree, dict) else set()
    return len(keys & set(keys_of(WorkerConfig))) > len(keys & set(keys_of(ServerConfig)))
