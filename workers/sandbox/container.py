"""A job's `container`: getting its image, and one container for the job's whole life."""

import contextlib
import csv
import io
import json
import os
import re
import secrets
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from rigci.flows.errors import InputError, RigciError
from rigci.workers.agent.uplink import StoppedError
from rigci.workers.config import WorkerConfig
from rigci.workers.devices.device import client_environment, one_line
from rigci.workers.process import system
from rigci.workers.process.commands import (
    Command,
    Process,
    Running,
    Sandbox,
    Stop,
    deadline,
    new_mark,
    run_process,
)
from rigci.workers.process.guard import MARK_VARIABLE, ProcessTree
from rigci.workers.sandbox.network import Network
from rigci.workers.sandbox.view import View

# Docker Hub answers for a repository that does not exist as for one that is private.
_UNKNOWN = re.compile(
    r"manifest unknown|name unknown|: not found|no matching manifest|no image found in"
    r"|access to the resource is denied|pull access denied|unauthorized",
    re.IGNORECASE,
)
_NO_SHELL = re.compile(r"executable file .*not found|exec format error", re.IGNORECASE)
# Process 1. It reaps orphans while it waits, and ends with its input, and so with the worker.
_HOLD = "exec 3<&0; read -r _ <&3 & command -v bash >/dev/null && echo bash || echo sh; wait $!"
_ENGINE_SECONDS = 120


def engine_of(config: WorkerConfig) -> str | None:
    """A `wrapper` may be what confines the worker's jobs, and a container would go around it."""
    if config.containers == "auto":
        names = [] if config.wrapper else ["podman", "docker"]
    else:
        names = [] if config.containers == "none" else [config.containers]
    return next(filter(shutil.which, names), None) if sys.platform == "linux" else None


def ask(engine: str, *words: str) -> subprocess.CompletedProcess[bytes]:
    """Not under the process guard, which would end the helper that podman leaves for all."""
    try:
        return subprocess.run(
            [engine, *words],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=client_environment(),
            timeout=_ENGINE_SECONDS,
            **system.DETACHED,
        )
    except subprocess.TimeoutExpired:
        raise RigciError(f"{engine} did not answer in time") from None


@dataclass(frozen=True, kw_only=True)
class Image:
    id: str
    digest: str
    """As its registry knows it. One that docker has built here has only its id."""
    env: dict[str, str]
    built_here: bool


def get_image(engine: str, name: str, digest: str, stop: Stop) -> Image:
    """The one with `digest`, if that is given. Raises InputError if the flow's name is wrong."""
    repository = re.sub(r"(:[^/@]*)?(@.*)?$", "", name)
    wanted = f"{repository}@{digest}" if digest else name
    here = _inspect(engine, wanted) or (_inspect(engine, digest) if digest else None)
    if here and ("@" in wanted or here.built_here):
        return here
    if not wanted.startswith("localhost/"):
        # As docker reads a name without a registry. podman would search, or refuse it.
        full = wanted if re.match(r"[^/]*[.:][^/]*/", wanted) else f"docker.io/{wanted}"
        said = bytearray()
        ended = run_process([engine, "pull", "--quiet", full], output=said.extend, stop=stop)
        if ended.stopped:
            raise StoppedError
        if ended.ok and (pulled := _inspect(engine, full)):
            return pulled
        why = one_line(said) or ended.describe()
        if not _UNKNOWN.search(why):
            raise RigciError(f"cannot pull the image {wanted}: {why}")
    else:
        why = f"{engine} has none of that name on this worker"
    if here:  # No registry has it, so it was built here after all.
        return here
    if digest:
        raise RigciError(f"the image that this job has run in, {wanted}, is not to be had: {why}")
    raise InputError(f"there is no image {name} that this worker may pull: {why}")


def _inspect(engine: str, name: str) -> Image | None:
    answer = ask(engine, "image", "inspect", name)
    if answer.returncode:
        if re.search(rb"image not known|no such (image|object)", answer.stderr, re.IGNORECASE):
            return None
        raise RigciError(f"{engine} does not work: {one_line(answer.stderr)}")
    facts = json.loads(answer.stdout)[0]
    sources = [one for one in facts.get("RepoDigests") or () if not one.startswith("localhost/")]
    variables = (line.partition("=") for line in (facts.get("Config") or {}).get("Env") or ())
    return Image(
        id=facts["Id"],
        digest=facts.get("Digest") or [*sources, facts["Id"]][0].rpartition("@")[2],
        env={variable: value for variable, _, value in variables},
        built_here=not sources,
    )


class Container(Sandbox):
    """Its processes are the worker's user's, so the worker finds and ends them by their marks."""

    def __init__(
        self, engine: str, image: Image, view: View, pipes: Path, network: Network | None
    ) -> None:
        """Without a `network`, it has the host's. `pipes` is a folder that is its to make."""
        self.shell = "bash"
        """`sh`, if the image has no bash."""
        self._engine, self._image, self._view = engine, image, view
        self._pipes, self._network = pipes, network
        self._name = f"rigci-{secrets.token_hex(8)}"
        self._held = contextlib.ExitStack()

    def open(self, stop: Stop) -> None:
        system.remove(self._pipes)
        self._pipes.mkdir()
        options = ["--rm", "--name", self._name, "--entrypoint=sh", *self._options()]
        holder = self._client("run", new_mark(), *options, self._image.id, "-c", _HOLD)
        self._held.callback(self._remove, holder)
        self.shell = _line(holder, stop)
        if stop():
            raise StoppedError
        if self.shell not in ("bash", "sh"):
            why = self.shell + _complaint(holder)
            if _NO_SHELL.search(why):
                raise InputError(f"the image has no `sh` that this worker can run: {why}")
            raise RigciError(f"{self._engine} cannot start the container: {why}")
        if self._network:
            pid = ask(self._engine, "inspect", "--format={{.State.Pid}}", self._name).stdout
            self._held.enter_context(self._network.attach(int(pid), user_is_root=False))

    def start(self, command: Command) -> Running:
        # The engine's own streams end with the command, and a server that it starts writes on.
        pipe = self._pipes / str(command.mark)
        script = self._script(command, pipe)
        os.mkfifo(pipe)
        with contextlib.ExitStack() as failing:
            output = open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0)  # noqa: SIM115
            failing.enter_context(output)
            process = failing.enter_context(self._client("exec", command.mark, self._name, "sh"))
            failing.callback(process.kill)
            late = deadline(_ENGINE_SECONDS)
            if (answer := _line(process, late, "echo up\n")) == "up":
                for shell in ProcessTree(range(command.mark, command.mark + 1)).members():
                    system.stamp(shell.pid, command.mark)
                answer = _line(process, late, script)
            if answer == "missing":
                raise command.refusal("No such file or directory")
            if answer != "started":
                raise RigciError(
                    f"the job's container does not work: {answer}{_complaint(process)}"
                )
            failing.pop_all()
        assert process.stdout
        process.spare, process.stdout = process.stdout, output
        return process

    def close(self) -> None:
        self._held.close()

    def _script(self, command: Command, pipe: Path) -> str:
        """It goes through a pipe, so that no command line and no engine's file has secrets."""
        argv = list(map(str, command.argv))
        changed = command.env.items() - self._image.env.items()
        exports = shlex.join(f"{name}={value}" for name, value in changed)
        if "\0" in f"{exports}{''.join(argv)}":
            raise command.refusal("embedded null byte")
        return (
            f"{{ exec 3>{shlex.quote(str(pipe))} && cd {shlex.quote(str(command.cwd))} || exit; "
            f"export {exports}; command -v -- {shlex.quote(argv[0])} >/dev/null || "
            "{ echo missing; exit; }; "
            f"echo started; exec {shlex.join(argv)} </dev/null >&3 2>&3 3>&-; }}\n"
        )

    def _options(self) -> Iterator[str]:
        yield f"--user={os.getuid()}:{os.getgid()}"
        yield from ("--workdir=/", "--no-healthcheck", "--log-driver=none")
        yield from ("--security-opt=no-new-privileges", "--security-opt=label=disable")
        if self._engine == "podman" and os.getuid():
            yield "--userns=keep-id"
        if self._network:
            yield from ("--network=none", "--cap-drop=ALL", "--http-proxy=false")
        else:
            yield "--network=host"
        view = self._view
        plain = (one for one in view.readable if one not in (h.parent for h in view.hidden))
        mounts = [(one, one, "readonly") for one in (self._pipes, *plain)]
        mounts += [(file, place, "readonly") for file, place in view.stand_ins]
        for source, place, *mode in (*mounts, *((one, one) for one in view.writable)):
            line = io.StringIO()
            csv.writer(line).writerow(["type=bind", f"source={source}", f"target={place}", *mode])
            yield f"--mount={line.getvalue().rstrip()}"

    def _client(self, verb: str, mark: int, *words: str) -> "_Client":
        """Only what runs inside is marked. The engine's own processes must live to clean up."""
        return _Client(
            [self._engine, verb, "--interactive", f"--env={MARK_VARIABLE}={mark}", *words],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=client_environment(),
            **system.DETACHED,
        )

    def _remove(self, holder: "_Client") -> None:
        with contextlib.closing(holder):
            assert holder.stdin
            holder.stdin.close()
            if not system.wait_for_exit(holder.pid, 10) or holder.wait():
                holder.kill()
                ask(self._engine, "rm", "--force", self._name)


class _Client(Process):
    spare: IO[bytes] | None = None
    """Its own output, which stays open since it would otherwise end."""

    def wait(self, timeout: float | None = None) -> int:
        """All that an engine tells of a signal is the shell's convention."""
        code = super().wait(timeout)
        return 128 - code if 128 < code <= 128 + 64 else code

    def close(self) -> None:
        super().close()
        if self.spare:
            self.spare.close()


def _line(client: _Client, stop: Stop, question: str = "") -> str:
    assert client.stdin
    assert client.stdout
    with contextlib.suppress(BrokenPipeError):
        client.stdin.write(os.fsencode(question))
    while not system.readable([client.stdout.fileno()], 0.05):
        if stop():
            return "it did not answer in time. "
    return client.stdout.read(2000).decode(errors="replace").strip()


def _complaint(client: _Client) -> str:
    assert client.stderr
    system.wait_for_exit(client.pid, 10)
    os.set_blocking(client.stderr.fileno(), False)
    return one_line(client.stderr.read(1 << 16) or b"")
