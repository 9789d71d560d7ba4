"""Reading the variables that `-env` keys name."""

import os

from flows.errors import InputError
from orchestrator.config.server import ServerConfig, check_farm_broker


def from_environment(variable: str, key: str) -> str:
    value = os.environ.get(variable, "")
    if not value.strip():
        raise InputError(f"the config's `{key}` names the variable {variable}, which is not set")
    return value


def broker_url(config: ServerConfig) -> str:
    if not config.broker_env:
        return config.broker
    try:
        return check_farm_broker(from_environment(config.broker_env, "broker-env").strip())
    except ValueError as error:
        raise InputError(f"the variable {config.broker_env} (`broker-env`): {error}") from None


def database_url(config: ServerConfig) -> str:
    if config.database_env:
        return from_environment(config.database_env, "database-env").strip()
    return config.database or f"sqlite:///{config.data / 'rigci.db'}"
