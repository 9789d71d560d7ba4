"""Reading the variables that `-env` keys name."""

import os

from flows.errors import InputError
from orchestrator.config.server import ServerConfig


def from_environment(variable: str, key: str) -> str:
    value = os.environ.get(variable, "")
    if not value.strip():
        raise InputError(f"the config's `{key}` names the variable {variable}, which is not set")
    return value


def broker_url(config: ServerConfig) -> str:
    return from_environment(config.broker_env, "broker-env") if config.broker_env else config.broker


def database_url(config: ServerConfig) -> str:
    if config.database_env:
        return from_environment(config.database_env, "database-env")
    return config.database or f"sqlite:///{config.data / 'rigci.db'}"
