"""The checks of a worker's config."""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing
from functools import partial

from rigci.doctor.checks import NETWORK_SECONDS, Probe, TroubleError, broker, disk, git
from rigci.flows.errors import RigciError
from rigci.flows.wire.protocol import PROTOCOL
from rigci.flows.wire.transport import RefusedError, is_token
from rigci.orchestrator.lab.dispatch import identity
from rigci.workers.agent.uplink import Uplink
from rigci.workers.config import WorkerConfig
from rigci.workers.devices.adb import AdbDevice, AdbServer
from rigci.workers.devices.config import (
    AUTO,
    AdbConfig,
    BoardConfig,
    DeviceConfig,
    SerialConfig,
    SshConfig,
    VirtualConfig,
)
from rigci.workers.devices.console import Console
from rigci.workers.devices.device import Device, DeviceRefusedError, one_line
from rigci.workers.devices.ssh import SshDevice
from rigci.workers.process.commands import deadline
from rigci.workers.sandbox.container import ask, engine_of
from rigci.workers.sandbox.policy import NoSandboxError, Policy


def checks(config: WorkerConfig) -> list[Probe]:
    found = [
        git(),
        disk("workdir", config.workdir.absolute(), config.min_free),
        broker(lambda: config.broker),
        Probe("server", partial(_server, config), "start the server, or correct `server`"),
        *(probe for device in config.devices for probe in _device_checks(device)),
        Probe("sandbox", partial(_sandbox_and_tries, config), ""),
    ]
    if engine_of(config) or config.containers not in ("auto", "none"):
        remedy = "make it work for this user, or set `containers: none`"
        found.append(Probe("containers", partial(_engine, config), remedy))
    if config.forks:
        found.append(Probe("forks", partial(_sandbox, config, fork=True), ""))
    return found


def _server(config: WorkerConfig) -> str:
    token = os.environ.get("RIGCI_TOKEN", "").strip()
    new_token = (
        f"set RIGCI_TOKEN to what `rigci token create {config.name} --role worker --config FILE` "
        "prints on the server"
    )
    try:
        with closing(Uplink(config.server, token if is_token(token) else "")) as uplink:
            known = uplink.send("GET", "/identity", timeout=NETWORK_SECONDS).json()
    except RefusedError as refusal:
        if refusal.status in (401, 403):
            raise TroubleError(f"{config.server} answers: {refusal}", new_token) from None
        if refusal.status == 426:
            raise TroubleError(str(refusal), "install the same release on both") from None
        raise RigciError(f"{config.server} does not answer as rigci does: {refusal}") from None
    except RigciError as error:
        raise RigciError(f"cannot reach {config.server}: {error}") from None
    if (name := known["name"]) != config.name:
        raise TroubleError(f"the token is for the worker {name}, not {config.name}", new_token)
    if known["broker"] and identity(config.broker) not in (None, known["broker"]):
        detail = "the server uses another Redis, or another database in it, so no job would arrive"
        raise TroubleError(detail, "give the worker the `broker` that the server has")
    if known.get("protocol", 1) > PROTOCOL:
        detail = "the server is one release ahead, so this worker takes only some of its jobs"
        raise TroubleError(detail, "install the server's release here", warning=True)
    return f"{config.server} accepts the token of {name}"


def _sandbox_and_tries(config: WorkerConfig) -> str:
    detail = _sandbox(config, fork=False)
    if config.forks or config.tries != "auto":
        return detail
    if config.wrapper:
        return f"{detail}; it takes no tries without `forks: true` or `tries: trusted`"
    try:
        Policy(config).check(fork=True)
    except NoSandboxError as error:
        remedy = "install slirp4netns and iproute2, and let it open /dev/net/tun"
        raise TroubleError(f"it can run no try: {error.args[0]}", remedy, warning=True) from None
    return f"{detail}, and tries with a fork's limits"


def _sandbox(config: WorkerConfig, *, fork: bool) -> str:
    whose, policy = "forks' jobs" if fork else "jobs", Policy(config)
    if config.wrapper:
        return f"{whose} run in {config.wrapper[0]}"
    if not policy.uses_bubblewrap(fork=fork):
        detail = f"{whose} have no sandbox, and can read all that the worker can, its token too"
        if not config.forks and config.tries == "auto":
            detail += ", so it takes no tries without `tries: trusted`"
        remedy = "on Linux, remove `sandbox: none`; elsewhere, set a `wrapper`"
        raise TroubleError(detail, remedy, warning=True)
    try:
        policy.check(fork=fork)
    except NoSandboxError as error:
        raise TroubleError(*error.args) from None
    if fork and (missing := [path for path in config.fork_mounts if not path.exists()]):
        raise TroubleError(f"{missing[0]} does not exist", "correct `fork-mounts`", warning=True)
    return f"{whose} run in bubblewrap"


def _engine(config: WorkerConfig) -> str:
    if not (engine := engine_of(config)):
        raise RigciError(f"{config.containers} is not installed, or this is not Linux")
    if (answer := ask(engine, "version")).returncode:
        raise RigciError(f"{engine} does not work: {one_line(answer.stderr)}")
    return f"they run in {engine}"


def _device_checks(config: DeviceConfig) -> Iterator[Probe]:
    if not isinstance(config, SerialConfig):
        yield _shell_check(config)
    if isinstance(config, BoardConfig) and (config.console or config.flash):
        yield Probe(f"board {config.serial}", partial(_board_parts, config), "correct `good-image`")


def _board_parts(config: BoardConfig) -> str:
    """It neither switches nor flashes, since the board may be at work."""
    if config.good_image and not config.good_image.is_file():
        raise RigciError(f"{config.good_image} is no file")
    if config.console:
        console = Console(config.console, config.baud, min(config.health.timeout, 2))
        with console.listening(lambda _: None):
            try:
                console.await_open(bool)
            except RigciError as error:
                remedy = "unless it is off or at work, check `console` and this user's right to it"
                raise TroubleError(str(error), remedy, warning=True) from None
    if config.flash and not config.good_image:
        detail = "it keeps whatever a job flashes, and a bad image cannot be told from a bad board"
        raise TroubleError(detail, "give it a `good-image`", warning=True)
    return "its console opens" if config.console else "its `good-image` is there"


def _shell_check(config: AdbConfig | SshConfig | VirtualConfig) -> Probe:
    name = f"device {config.serial}" if config.serial else "adb"
    if isinstance(config, AdbConfig):
        remedy = "check the cable, USB debugging, and `adb` and `adb-server` in the config"
        return Probe(name, partial(_phones, config), remedy)
    if isinstance(config, SshConfig):
        remedy = "check that `ssh` reaches it as this user, with no password"
        return Probe(name, partial(_board, config), remedy)
    return Probe(name, partial(_virtual, config), "install it, or correct `emulator`")


def _phones(config: AdbConfig) -> str:
    attached = AdbServer(config).attached()
    if config.serial and ":" in config.serial and config.serial not in attached:
        remedy = f"the worker connects by itself; to try it now, `adb connect {config.serial}`"
        raise TroubleError("adb is not connected to it", remedy, warning=True)
    serials = [config.serial] if config.serial else sorted(attached)
    if not serials:
        raise TroubleError("adb lists no phone", "attach one, with USB debugging on", warning=True)
    found = []
    for serial in serials:
        try:
            soc = _ask(AdbDevice(config, serial), config, "getprop ro.soc.model")
        except RigciError as error:
            raise RigciError(f"{serial}: {error}") from None
        if not (soc or config.soc):
            remedy = "give it a `soc` in the config"
            raise TroubleError(f"{serial} does not name its SoC", remedy, warning=True)
        found.append(f"{serial} ({config.soc or soc})")
    return f"answering: {', '.join(found)}"


def _board(config: SshConfig) -> str:
    # The worker would add an unknown host key to known_hosts, and the doctor changes nothing.
    strict = config.model_copy(update={"options": (*config.options, "StrictHostKeyChecking=yes")})
    try:
        return f"it answers, and is {_ask(SshDevice(strict, config.serial), config, 'uname -m')}"
    except DeviceRefusedError as refusal:
        if "host key" not in str(refusal):
            raise
        remedy = "the worker accepts a new key by itself; correct a changed one in known_hosts"
        raise TroubleError("its host key is new, or has changed", remedy, warning=True) from None


def _ask(device: Device, config: DeviceConfig, command: str) -> str:
    """The echo proves that it ended, since adb exits 0 when a phone drops."""
    output = bytearray()
    with closing(device):
        stop = deadline(config.health.timeout)
        complaint = device.run(f"{command}; echo end", output.extend, stop)
    answer = output.decode(errors="replace").strip()
    if complaint or not answer.endswith("end"):
        raise RigciError(complaint or "the connection dropped")
    return answer.removesuffix("end").strip()


def _virtual(config: VirtualConfig) -> str:
    if config.emulator not in ((), AUTO) and not shutil.which(config.emulator[0]):
        raise RigciError(f"its emulator {config.emulator[0]} is not on the PATH")
    return "virtual"
