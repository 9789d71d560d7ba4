"""A worker's config file."""

import contextlib
import os
import re
import shutil
from pathlib import Path
from typing import Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import Field, field_validator, model_validator

from rigci.flows.errors import InputError
from rigci.flows.fields import (
    Broker,
    ConfigPath,
    Duration,
    Size,
    Strings,
    check_farm_broker,
    is_address,
)
from rigci.flows.yamlfile import BadValueError, FileModel, load_file
from rigci.workers.devices.config import DeviceConfig

_DAY = 86400.0
_LARGEST_SETTINGS = 1 << 16
_SHORTEST_CREDENTIAL = 12
"""A shorter one may be a common word."""


class Keep(FileModel):
    """How long unused workspaces, mirrors and caches stay, and how large one cache may grow."""

    branches: Duration = 30 * _DAY
    pulls: Duration = 3 * _DAY
    cache_size: Size = 20 * 10**9


class WorkerConfig(FileModel):
    name: str
    server: str
    broker: Broker = "redis://127.0.0.1:6379/0"
    broker_env: str | None = None
    workdir: ConfigPath = Field(default=Path("scratch"), validate_default=True)
    slots: int = Field(default=1, ge=1, le=1000)
    labels: Strings = ()
    forks: bool = False
    fork_env: Strings = ()
    """Names or globs of the worker's variables that the steps of a fork or a try see too."""
    fork_mounts: tuple[ConfigPath, ...] = ()
    tries: Literal["auto", "trusted", "none"] = "auto"
    sandbox: Literal["auto", "none"] = "auto"
    containers: Literal["auto", "podman", "docker", "none"] = "auto"
    hide: tuple[ConfigPath, ...] = ()
    show: tuple[ConfigPath, ...] = ()
    wrapper: tuple[str, ...] = ()
    link_roots: tuple[ConfigPath, ...] = ()
    min_free: Size = 500 * 10**6
    keep: Keep = Keep()
    log_format: Literal["text", "json"] = "text"
    devices: tuple[DeviceConfig, ...] = ()

    @field_validator("name")
    @classmethod
    def _is_a_name(cls, name: str) -> str:
        if not re.fullmatch(r"\w[\w.@-]{0,99}", name):
            raise BadValueError("a name has only letters, digits, `.`, `_` and `-`, as in lab-1")
        return name

    @field_validator("server")
    @classmethod
    def _is_http(cls, server: str) -> str:
        if not is_address(server, "http", "https"):
            raise BadValueError(
                "this is not a valid address; write it as in https://ci.example.org"
            )
        return server.rstrip("/")

    @field_validator("fork_mounts", "hide", "show", "link_roots", mode="before")
    @classmethod
    def _one_is_a_list(cls, roots: object) -> object:
        return (roots,) if isinstance(roots, str) else roots

    @field_validator("fork_mounts", "hide", "show")
    @classmethod
    def _not_the_root(cls, paths: tuple[Path, ...]) -> tuple[Path, ...]:
        if "/" in map(os.path.realpath, paths):
            raise BadValueError("/ would undo the sandbox; name the folders in it that you mean")
        return paths

    @model_validator(mode="after")
    def _serials_differ(self) -> Self:
        serials = [device.serial for device in self.devices]
        for index, serial in enumerate(serials):
            if serial and serial in serials[:index]:
                message = f"the device {serial} is listed twice; remove one"
                raise BadValueError(message, "devices", index)
        return self

    def credentials(self, token: str) -> list[str]:
        """Those of the token and the broker's password that can be told from other text."""
        password = unquote(urlsplit(self.broker).password or "")
        return [value for value in (token, password) if len(value) >= _SHORTEST_CREDENTIAL]


def load_worker_config(path: Path) -> WorkerConfig:
    """The file's settings, with the broker, the wrapper's program and its own files looked up."""
    config = load_file(path, WorkerConfig)
    config = config.model_copy(update={"broker": _broker(config, path)})
    hide = (*config.hide, path.absolute(), *_credential_files(config, path.absolute().parent))
    return config.model_copy(update={"hide": hide, "wrapper": _wrapper(config, path)})


def _credential_files(config: WorkerConfig, folder: Path) -> list[Path]:
    """Such as the file that holds the worker's variables, and the data of a server on this host."""
    wanted = config.credentials(os.environ.get("RIGCI_TOKEN", "").strip())
    wanted += [config.broker] if urlsplit(config.broker).password else []
    found = [database.parent for database in folder.glob("*/rigci.db")]
    for file in folder.glob("*"):
        with contextlib.suppress(OSError):
            if file.is_file() and file.stat().st_size <= _LARGEST_SETTINGS:
                text = file.read_text(errors="replace")
                found += [file] * any(credential in text for credential in wanted)
    return found


def _wrapper(config: WorkerConfig, path: Path) -> tuple[str, ...]:
    if not config.wrapper:
        return ()
    name, *arguments = config.wrapper
    # Left relative, it would be looked for in the workspace, where a job can put anything.
    program = shutil.which(path.absolute().parent / name if os.path.dirname(name) else name)
    if program is None:
        raise InputError(f"{path}: the wrapper's program {name} is missing or not executable")
    return (os.path.abspath(program), *arguments)


def _broker(config: WorkerConfig, path: Path) -> str:
    variable = config.broker_env
    broker = os.environ.get(variable, "").strip() if variable else config.broker
    if not broker:
        raise InputError(f"{path}: `broker-env` names {variable}, which is not set")
    try:
        return check_farm_broker(broker)
    except BadValueError as error:
        source = f"the variable {variable} (`broker-env`)" if variable else "`broker`"
        raise InputError(f"{path}: {source}: {error}") from None
