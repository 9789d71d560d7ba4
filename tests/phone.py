"""Loopback phones for the real adb client, which can drop, freeze, refuse and fill up.

A phone speaks adb's wire protocol on 127.0.0.1 and runs commands with Android's own shell and
tools, mksh and toybox. Its /data/local/tmp is a folder on this machine.
"""

import contextlib
import errno
import json
import os
import queue
import re
import select
import shlex
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import termios
import threading
from pathlib import Path

import psutil

from tests import android
from tests.programs import need
from tests.waiting import accepts, free_port, until

HEADER = struct.Struct("<4sIIIII")
PAYLOAD = 256 << 10
# Of the tools that Android 8 has.
TOOLS = """basename cat chmod cmp cp cut date df dirname du echo env false find grep head id kill ln
ls mkdir mkfifo mktemp mv nohup od printenv printf ps pwd readlink rm rmdir sed seq setsid sha256sum
sleep sort stat tail tar tee test timeout touch true truncate uname wc which xargs yes"""


class Lab:
    """An adb server of its own, and the phones plugged into it."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        """For a device's `adb-server`."""
        self.env = {"ANDROID_ADB_SERVER_PORT": str(self.port), "ADB_MDNS": "0"}
        """Makes this server the default of any adb client."""
        self.phones = []

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        # It must not look for emulators, or take the machine's real phones.
        alone = {"ADB_LOCAL_TRANSPORT_MAX_PORT": "0", "ADB_EMU": "0", "ADB_USB": "0"}
        self._server = subprocess.Popen(
            [need("adb"), "nodaemon", "server"],
            env={**os.environ, **self.env, **alone, "HOME": str(self.folder)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        until(lambda: accepts(self.port), what="the adb server")
        return self

    def __exit__(self, *_):
        self.clear()
        self._server.kill()
        self._server.wait()

    def adb(self, *words):
        argv = [need("adb"), "-H", "127.0.0.1", "-P", str(self.port), *words]
        return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    def phone(self, *, connect=True, **traits):
        """Plug in a new phone. `traits` are those of Phone."""
        phone = Phone(tempfile.mkdtemp(prefix="phone-", dir=self.folder), **traits)
        self.phones.append(phone)
        if connect:
            self.adb("connect", phone.serial)
        return phone

    def remove(self, phone):
        self.phones.remove(phone)
        phone.close()
        self.adb("disconnect", phone.serial)

    def clear(self):
        while self.phones:
            self.remove(self.phones[0])


class Phone:
    def __init__(
        self, folder, *, soc="SM8650", shell_v2=True, authorised=True, capacity=None, tcpip=False
    ):
        """Without `shell_v2` it is an old phone. With `tcpip`, a reboot closes its port."""
        self.folder = Path(folder).resolve()
        self.tmp = self.folder / "tmp"
        """Its /data/local/tmp."""
        self.shell_v2 = shell_v2
        self.authorised = authorised
        self.tcpip = tcpip
        self.mode = "device"
        """Or `recovery` or `sideload`, from its next connection."""
        self.received = 0
        """Bytes pushed to it."""
        self.damage = 0
        """How many of the next large pushes arrive with a wrong byte."""
        self.commands = []
        self.reboots = 0
        self.resets = 0
        """How often a Hub was told to reset its USB connection."""
        self.awake = threading.Event()
        self.awake.set()
        self._connections = []
        self._listener = None
        self._port = 0
        self._furnish()
        self.set_property("ro.soc.model", soc)
        self.set_property("sys.boot_completed", "1")
        self.set_property("service.adb.tcp.port" if tcpip else "persist.adb.tcp.port", "5555")
        self.set_battery()
        self.set_capacity(capacity)
        self.plug()
        self.serial = f"127.0.0.1:{self._port}"

    def plug(self):
        if self._listener:
            hang_up(self._listener)
        self._listener = socket.create_server(("127.0.0.1", self._port))
        self._port = self._listener.getsockname()[1]
        spawn(self._accept, self._listener)

    def unplug(self):
        """Drop, and stay away. What runs on it keeps running."""
        hang_up(self._listener)
        # Bound but not listening, so that no other test is given its port.
        self._listener = socket.socket()
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        with contextlib.suppress(OSError):
            self._listener.bind(("127.0.0.1", self._port))
        self.drop()

    def drop(self):
        """Break the connection, but accept a new one."""
        while self._connections:
            hang_up(self._connections.pop())

    def freeze(self):
        self.awake.clear()

    def thaw(self):
        self.awake.set()

    def reboot(self):
        self.reboots += 1
        self.unplug() if self.tcpip else self.drop()
        self._kill_all()
        for name in ("wedged", "rooted"):
            (self.folder / name).unlink(missing_ok=True)

    def restart_adbd(self, *, as_root):
        flag = self.folder / "rooted"
        flag.touch() if as_root else flag.unlink(missing_ok=True)
        self.drop()

    def wedge(self):
        """Fail every shell command until it is rebooted."""
        (self.folder / "wedged").touch()

    def set_property(self, name, value):
        self._set(f"properties/{name}", value)

    def set_battery(self, level=90, celsius=30):
        text = f"  present: true\n  level: {level}\n  temperature: {celsius * 10}\n"
        self._set("battery", f"Current Battery Service state:\n{text}")

    def set_capacity(self, size):
        self.capacity = size
        self._set("capacity", "" if size is None else str(size // 1024))

    def free(self):
        files = (path for path in self.tmp.rglob("*") if path.is_file())
        return self.capacity - sum(path.stat().st_size for path in files)

    def apps(self):
        return {file.name: json.loads(file.read_text()) for file in self.folder.glob("packages/*")}

    def jobs(self):
        return list(self.tmp.glob("rigci/jobs/*"))

    def processes(self, *words):
        """What runs on it; with `words`, only what has that command line."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                ours = process.environ().get("PHONE_TMP") == str(self.tmp)
                if ours and (not words or process.cmdline() == list(words)):
                    found.append(process)
        return found

    def close(self):
        hang_up(self._listener)
        self.drop()
        self.thaw()
        self._kill_all()

    def local(self, text):
        return text.replace("/data/local/tmp", str(self.tmp))

    def start(self, command, errors, **streams):
        self.commands.append(command)
        if (self.folder / "wedged").exists():
            command = "echo 'fork failed: Out of memory'; exit 1"
        return subprocess.Popen(
            [self.folder / "bin/sh", "-c", self.local(command)],
            bufsize=0,
            **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE} | streams,
            stderr=errors,
            cwd=self.folder,
            env={
                "PATH": str(self.folder / "bin"),
                "TMPDIR": str(self.tmp),
                "PHONE_TMP": str(self.tmp),
            },
            start_new_session=True,
        )

    def _set(self, name, text):
        (self.folder / "next").write_text(text)
        (self.folder / "next").replace(self.folder / name)

    def _furnish(self):
        tools = self.folder / "bin"
        tools.mkdir(parents=True)
        (self.folder / "properties").mkdir()
        (self.folder / "packages").mkdir()
        self.tmp.mkdir()
        toybox, here = need("toybox"), shlex.quote(str(self.folder))
        (tools / "sh").symlink_to(need("mksh"))
        framework = shlex.join([sys.executable, "-SI", android.__file__, str(self.folder)])
        scripts = {
            **{name: f'exec {framework} {name} "$@"' for name in ("pm", "am", "crash_dump")},
            "getprop": f'read -r value 2>/dev/null <{here}/properties/"$1"; echo "$value"',
            "id": f"[ -e {here}/rooted ] && echo 0 || echo 2000",
            "dumpsys": f"cat {here}/battery",
            "logcat": f"""case $* in *'-b crash'*) exec {framework} crash_log "$@"; esac
                echo '12-01 10:00:00.000   612   612 I adsprpc : session opened'""",
            "df": f"""read size <{here}/capacity; [ -n "$size" ] || exec {toybox} df "$@"
                set -- $(du -sk {here}/tmp); free=$((size > $1 ? size - $1 : 0))
                echo 'Filesystem 1024-blocks Used Available Capacity Mounted on'
                echo "/dev/block/dm-9 $size $1 $free 50% /data" """,
        }
        if not self.shell_v2:
            scripts["tar"] = f"""{toybox} tar "$@" || exit
                case $1 in *o*) ;; *x*) echo 'tar: chown 0:0: Not permitted' >&2; exit 1; esac"""
        for name, text in scripts.items():
            (tools / name).write_text(f"#!{need('mksh')}\n{text}\n")
            (tools / name).chmod(0o755)
        for name in set(TOOLS.split()) - set(scripts):
            (tools / name).symlink_to(toybox)

    def _accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                connection = listener.accept()[0]
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._connections.append(connection)
                spawn(Cable(self, connection).serve)

    def _kill_all(self):
        while found := self.processes():
            for process in found:
                with contextlib.suppress(psutil.Error):
                    process.kill()


class Cable:
    """One connection from an adb server, which carries many streams."""

    def __init__(self, phone, connection):
        self.phone = phone
        self._socket = connection
        self._sending = threading.Lock()
        self._streams = {}

    def send(self, kind, first, second, data=b""):
        self.phone.awake.wait()
        magic = int.from_bytes(kind, "little") ^ 0xFFFFFFFF
        with self._sending:
            self._socket.sendall(HEADER.pack(kind, first, second, len(data), 0, magic) + data)

    def serve(self):
        with contextlib.suppress(OSError), self._socket.makefile("rb") as incoming:
            while len(header := incoming.read(HEADER.size)) == HEADER.size:
                kind, theirs, ours, length, _, _ = HEADER.unpack(header)
                data = incoming.read(length)
                self.phone.awake.wait()
                self._handle(kind, theirs, ours, data)
        for stream in self._streams.values():
            stream.end()

    def _handle(self, kind, theirs, ours, data):
        if kind == b"CNXN" and self.phone.authorised:
            features = b"shell_v2,cmd" if self.phone.shell_v2 else b""
            banner = self.phone.mode.encode() + b"::ro.product.model=Loopback;features=" + features
            self.send(b"CNXN", 0x01000001, PAYLOAD, banner)
        elif kind == b"CNXN" or (kind == b"AUTH" and theirs == 2):
            # Rejecting each signature makes the server offer its key, which nobody accepts.
            self.send(b"AUTH", 1, 0, os.urandom(20))
        elif kind == b"OPEN":
            stream = self._streams[theirs] = Stream(self, theirs)
            self.send(b"OKAY", theirs, theirs)
            spawn(stream.serve, data.rstrip(b"\0").decode(errors="surrogateescape"))
        elif stream := self._streams.get(ours):
            if kind == b"WRTE":
                stream.inbox.put(data)
                self.send(b"OKAY", ours, theirs)
            elif kind == b"OKAY":
                stream.acknowledged.release()
            elif kind == b"CLSE":
                self._streams.pop(ours).hang_up()


class Stream:
    def __init__(self, cable, number):
        self.inbox = queue.SimpleQueue()
        self.acknowledged = threading.Semaphore(0)
        self._cable = cable
        self._phone = cable.phone
        self._number = number
        self._unread = bytearray()
        self._writing = threading.Lock()
        self._ended = False
        self._process = None

    def hang_up(self):
        """adbd tells only the shell itself that its client has gone."""
        self.end()
        if self._process:
            self._process.send_signal(signal.SIGHUP)

    def end(self):
        self._ended = True
        self.inbox.put(None)
        self.acknowledged.release()

    def serve(self, request):
        service, _, argument = request.partition(":")
        with contextlib.suppress(OSError):
            if service == "sync":
                self._sync()
            elif service == "tcp":
                self._connect(int(argument))
            elif service.endswith(",pty"):
                self._terminal(argument)
            elif service.startswith(("shell", "exec")):
                self._shell(argument, service)
            elif service in ("root", "unroot"):
                self._write(b"restarting adbd\n")
            self._cable.send(b"CLSE", self._number, self._number)
            if service == "reboot":
                self._phone.reboot()
            elif service in ("root", "unroot"):
                self._phone.restart_adbd(as_root=service == "root")

    def _write(self, data):
        with self._writing:
            if self._ended:
                raise ConnectionError
            self._cable.send(b"WRTE", self._number, self._number, data)
            self.acknowledged.acquire()

    def _read(self, count):
        while len(self._unread) < count:
            if (data := self.inbox.get()) is None:
                raise ConnectionError
            self._unread += data
        data = bytes(self._unread[:count])
        del self._unread[:count]
        return data

    def _shell(self, command, service):
        framed = ",v2" in service
        errors, stdin = (
            (subprocess.PIPE,) * 2 if framed else (subprocess.STDOUT, subprocess.DEVNULL)
        )
        process = self._phone.start(command, errors, stdin=stdin)
        if framed:
            spawn(self._feed, process.stdin)
        ended = os.pidfd_open(process.pid)
        self._process = process

        def read(pipe):
            """adbd closes the output once the command has ended, whoever else holds it."""
            events = select.poll()
            for source in (pipe, ended):
                events.register(source, select.POLLIN)
            return pipe.fileno() in dict(events.poll()) and pipe.read(32 << 10)

        def forward(pipe, channel):
            with pipe, contextlib.suppress(OSError):
                while data := read(pipe):
                    if framed:
                        data = struct.pack("<BI", channel, len(data)) + data
                    elif service == "shell":
                        data = data.replace(b"\n", b"\r\r\n")
                    self._write(data)

        errors = spawn(forward, process.stderr, 2) if framed else None
        forward(process.stdout, 1)
        status = process.wait()
        if errors:
            errors.join()
        os.close(ended)
        if framed:
            self._write(struct.pack("<BIB", 3, 1, status if status >= 0 else 128 - status))

    def _feed(self, stdin):
        with contextlib.suppress(OSError), stdin:
            while (header := struct.unpack("<BI", self._read(5)))[0] != 4:
                data = self._read(header[1])
                if header[0] == 5:
                    termios.tcsetwinsize(stdin, tuple(map(int, re.findall(rb"\d+", data)[:2])))
                else:
                    stdin.write(data)

    def _terminal(self, command):
        ours, theirs = os.openpty()
        streams = {"stdin": theirs, "stdout": theirs}
        line = f"exec {need('setsid')} --ctty --wait sh -c {shlex.quote(command)}"
        process = self._process = self._phone.start(line, theirs, **streams)
        os.close(theirs)
        spawn(self._feed, open(os.dup(ours), "wb", buffering=0))  # noqa: SIM115
        with open(ours, "rb", buffering=0) as screen, contextlib.suppress(OSError):
            while data := screen.read(32 << 10):
                self._write(struct.pack("<BI", 1, len(data)) + data)
        self._write(struct.pack("<BIB", 3, 1, process.wait() % 256))

    def _connect(self, port):
        with socket.create_connection(("127.0.0.1", port)) as peer:
            spawn(lambda: [peer.sendall(data) for data in iter(self.inbox.get, None)])
            while data := peer.recv(32 << 10):
                self._write(data)

    def _sync(self):
        requests = {
            b"STAT": self._stat,
            b"LIST": self._list,
            b"SEND": self._put,
            b"RECV": self._get,
        }
        while True:
            kind, length = struct.unpack("<4sI", self._read(8))
            if kind not in requests:
                return
            try:
                requests[kind](self._phone.local(os.fsdecode(self._read(length))))
            except ConnectionError:
                raise
            except OSError as error:
                message = f"{error.strerror}".encode()
                self._write(struct.pack("<4sI", b"FAIL", len(message)) + message)

    def _stat(self, path):
        self._write(b"STAT" + describe(path))

    def _list(self, path):
        for name in map(os.fsencode, os.listdir(path)):
            entry = describe(os.path.join(os.fsencode(path), name))
            self._write(b"DENT" + entry + struct.pack("<I", len(name)) + name)
        self._write(b"DONE" + bytes(16))

    def _put(self, request):
        name, _, mode = request.rpartition(",")
        path, phone = Path(name), self._phone
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        room = float("inf") if phone.capacity is None else phone.free()
        size = 0
        with path.open("wb") as file:
            while (header := struct.unpack("<4sI", self._read(8)))[0] == b"DATA":
                data = self._read(header[1])
                size += len(data)
                phone.received += len(data)
                if size <= room:
                    file.write(data)
            if phone.damage and size > 100_000:
                phone.damage -= 1
                file.seek(0)
                file.write(b"damage")
        if size > room:
            path.unlink()
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        path.chmod(int(mode) & 0o777)
        self._write(b"OKAY" + bytes(4))

    def _get(self, path):
        with open(path, "rb") as file:
            while data := file.read(64 << 10):
                self._write(struct.pack("<4sI", b"DATA", len(data)) + data)
        self._write(b"DONE" + bytes(4))


class Hub:
    """The lab's adb server as it is with phones on USB, which no loopback phone can be."""

    def __init__(self, lab):
        self.names = {}
        """Phones, by the serial that each is to have."""
        self.forbidden = []
        """The serials of phones that have no udev rule."""
        self._lab = lab
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        spawn(self._accept)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        hang_up(self._listener)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                spawn(self._serve, self._listener.accept()[0])

    def _serve(self, client):
        with client, contextlib.suppress(OSError, ValueError):
            request = client.recv(int(client.recv(4, socket.MSG_WAITALL), 16)).decode()
            if answer := self._answer(request):
                client.sendall(f"{answer[0]}{len(answer[1]):04x}{answer[1]}".encode())
                return
            for name, phone in self.names.items():
                request = request.replace(name, phone.serial)
            with socket.create_connection(("127.0.0.1", self._lab.port)) as server:
                server.sendall(f"{len(request):04x}{request}".encode())
                spawn(relay, client, server)
                relay(server, client)

    def _answer(self, request):
        if request == "host:devices":
            rows = [f"{name}\t{state}" for name, state in self._states().items()]
            rows += [f"{name}\tno permissions (missing udev rules?)" for name in self.forbidden]
            return "OKAY", "".join(f"{row}\n" for row in rows)
        if request.endswith(":reconnect-offline"):
            for name, state in self._states().items():
                if state in ("offline", "unauthorized"):
                    self.names[name].resets += 1
            return "OKAY", ""
        named = re.match(r"host(?:-serial|:tport:serial|:transport):([^:]+)", request)
        if named and named[1] not in self.names and self.forbidden:
            return "FAIL", "insufficient permissions for device: missing udev rules?"
        if named and request.endswith(":reconnect") and named[1] in self.names:
            self.names[named[1]].resets += 1
        return None

    def _states(self):
        states = dict(re.findall(r"(.+)\t(.+)", self._lab.adb("devices").stdout))
        return {name: states.get(phone.serial, "offline") for name, phone in self.names.items()}


def relay(source, target):
    with contextlib.suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


def describe(path):
    try:
        status = os.lstat(path)
    except OSError:
        return bytes(12)
    return struct.pack("<III", status.st_mode, status.st_size % 2**32, int(status.st_mtime))


def spawn(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def hang_up(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
