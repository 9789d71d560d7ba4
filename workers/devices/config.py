"""The `devices` list of a worker's config file."""

import re
import shlex
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from rigci.flows.fields import ConfigPath, Duration, Size, Strings, is_address
from rigci.flows.yamlfile import BadValueError, FileModel

ADB_PORT = 5037
AUTO = ("auto",)
"""As an `emulator`: qemu for programs of another architecture, where it is installed."""


def _one_word(text: str) -> str:
    if not re.fullmatch(r"[^\s-]\S*", text):
        raise ValueError(f"{text!r} must be one word that does not start with '-'")
    return text


def _adb_serial(text: str) -> str:
    """That of a phone with wireless debugging can hold a space."""
    return text if re.fullmatch(r"[^\s-]\S*(?: \S+)+", text) else _one_word(text)


def _with_port(server: str) -> str:
    found = re.fullmatch(r"(?:tcp:)?(\[[0-9a-fA-F:]+\]|\w[\w.-]*)(?::(\d+))?", server)
    if not found or not 0 < int(found[2] or ADB_PORT) < 65536:
        raise ValueError(f"{server!r} is no address; write HOST or HOST:PORT")
    return f"{found[1]}:{found[2] or ADB_PORT}"


def _split(command: object) -> object:
    return shlex.split(command) if isinstance(command, str) else command


def _console_address(text: str) -> str:
    """The message does not repeat it, since an address may hold a password."""
    if text.startswith(("socket://", "rfc2217://")):
        if not (is_address(text, "socket", "rfc2217") and urlsplit(text).port):
            raise ValueError("give a host and a port, as in socket://lab:4001")
    elif "://" in text and not text.startswith(("hwgrep://", "loop://", "spy://", "alt://")):
        raise ValueError("write a port such as /dev/ttyUSB0, or socket:// or rfc2217://HOST:PORT")
    return text


Filled = Annotated[str, Field(min_length=1)]
Word = Annotated[str, AfterValidator(_one_word)]
Pause = Annotated[Duration, Field(gt=0)]


class HealthRules(FileModel):
    """When a device is fit for a job, and how long rigci waits for it."""

    timeout: Pause = 10
    """A device that is silent for this long is frozen."""
    interval: Pause = 30
    """Between checks of an idle device."""
    recheck: Pause = 3
    """Between checks of one that is not ready."""
    boot: Pause = 120
    """For `recover` to end, and for a device to come back after that or a reboot."""
    flash: Pause = 600
    """For the `flash` command to end."""
    min_free: Size = 200_000_000
    min_battery: float = Field(default=15, ge=0, le=100)
    max_temperature: float | None = None
    """In degrees Celsius. The default depends on which sensor the device reports."""


class CommonConfig(FileModel):
    soc: str | None = None
    labels: Strings = ()
    recover: str | None = None
    """A shell command on the host."""
    working_directory: ConfigPath = Field(default=Path(), validate_default=True)
    """Where `recover` runs: by default, beside the config file."""
    store_size: Size = 8_000_000_000
    health: HealthRules = HealthRules()

    @property
    def capabilities(self) -> tuple[str, ...]:
        """Which of the steps `console`, `flash` and `reboot` it can run."""
        return ("reboot",)


class PowerConfig(FileModel):
    on: Filled
    off: Filled
    pause: Pause = 1
    """How long it stays off."""


class BoardConfig(CommonConfig):
    """What any real device may have."""

    console: Annotated[Filled, AfterValidator(_console_address)] | None = None
    baud: int = Field(default=115200, ge=50, le=100_000_000)
    power: PowerConfig | None = None
    flash: Filled | None = None
    good_image: ConfigPath | None = None
    ready: Filled | None = None

    @property
    def takes_reboot(self) -> bool:
        """Whether a job may have it reboot by itself, without `power`."""
        return False

    @property
    def capabilities(self) -> tuple[str, ...]:
        restarts = self.takes_reboot or self.power
        able = {"console": self.console, "flash": self.flash, "reboot": restarts}
        return tuple(name for name in able if able[name])

    @model_validator(mode="after")
    def _keys_go_together(self) -> Self:
        if self.good_image and not self.flash:
            raise BadValueError("add `flash`, the command that writes it", "good-image")
        if self.ready and not self.console:
            raise BadValueError("add the `console` that prints it", "ready")
        if getattr(self, "discover", False) and (self.console or self.power or self.flash):
            raise BadValueError(
                "`console`, `power` and `flash` are one phone's; give it an entry with its `serial`"
            )
        return self


class SerialConfig(BoardConfig):
    kind: Literal["serial"] = "serial"
    serial: Word
    console: Annotated[Filled, AfterValidator(_console_address)]


class AdbConfig(BoardConfig):
    kind: Literal["adb"] = "adb"
    serial: Annotated[str, AfterValidator(_adb_serial)] | None = None
    discover: bool = False
    adb_server: Annotated[str, AfterValidator(_with_port)] | None = None
    adb: str = "adb"
    reboot: bool = True

    @property
    def takes_reboot(self) -> bool:
        return self.reboot

    @model_validator(mode="after")
    def _names_its_phones(self) -> Self:
        if self.discover == (self.serial is not None):
            raise ValueError("an adb device takes either `serial` or `discover: true`")
        return self


class OwnPhones(AdbConfig):
    """A developer's, which are rebooted only by a flow that says so."""

    reboot: bool = False

    @property
    def takes_reboot(self) -> bool:
        return True


class SshConfig(BoardConfig):
    kind: Literal["ssh"] = "ssh"
    serial: Word
    host: Word
    port: int | None = Field(default=None, ge=1, le=65535)
    user: Word | None = None
    identity_file: ConfigPath | None = None
    options: Strings = ()
    folder: str | None = None
    reboot: str | None = None
    """Off by default, since whatever answers ssh may be more than a test board."""

    @property
    def takes_reboot(self) -> bool:
        return bool(self.reboot)


class VirtualConfig(CommonConfig):
    kind: Literal["virtual"] = "virtual"
    serial: Word
    emulator: Annotated[tuple[str, ...], BeforeValidator(_split)] = ()


DeviceConfig = Annotated[
    AdbConfig | SshConfig | SerialConfig | VirtualConfig, Field(discriminator="kind")
]


class DevicesFile(FileModel):
    """What `RIGCI_DEVICES` names for a local run. It may be a worker's whole config."""

    model_config = ConfigDict(extra="ignore")

    devices: tuple[DeviceConfig, ...]
