"""Process 1 of a job's sandbox: it starts the worker's commands, and tells how each one ended.

It runs as a script, once for each job, so it imports only modules that cost no time. Standard
input is a socket on which the worker sends a command's three streams and a socket of its own.
There the new process says `!`, reads its orders and becomes the command, and later this one writes
the exit status. When the worker hangs up or dies, the sandbox ends.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import posix
import select

_DESCRIPTORS = 4
_GRACE = 1


def _become(line: int, streams: list[int]) -> None:
    posix.setsid()
    _signal.set_wakeup_fd(-1)
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    posix.write(line, b"!")
    with open(line, "rb", closefd=False) as orders:
        programs, argv, env, cwd = marshal.loads(orders.read())
    for number, stream in enumerate(streams):
        posix.dup2(stream, number)
    try:
        posix.chdir(cwd)
    except OSError as error:
        posix.write(line, b"folder %d " % (error.errno or 0))
        return
    errors = []
    for program in programs:
        try:
            posix.execve(program, argv, env)
        except OSError as error:
            errors.append(
                (isinstance(error, FileNotFoundError | NotADirectoryError), error.errno or 0)
            )
    posix.write(line, b"program %d " % min(errors)[1])


def _reap(lines: dict[int, int], flags: int) -> None:
    try:
        while (ended := posix.waitpid(-1, flags))[0]:
            if line := lines.pop(ended[0], None):
                try:  # noqa: SIM105
                    posix.write(line, b"%d\n" % posix.waitstatus_to_exitcode(ended[1]))
                except OSError:
                    pass
                posix.close(line)
    except ChildProcessError:
        pass


def _serve() -> None:
    # Process 1 gets only the signals that it handles, so a job's `kill` cannot end it.
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    woken, wake = posix.pipe2(posix.O_NONBLOCK | posix.O_CLOEXEC)
    _signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    _signal.signal(_signal.SIGCHLD, lambda *_: None)
    worker = _socket.socket(fileno=0)
    lines: dict[int, int] = {}
    while True:
        if woken in select.select([0, woken], [], [])[0]:
            posix.read(woken, 1 << 16)
            _reap(lines, posix.WNOHANG)
            continue
        room = _socket.CMSG_SPACE(4 * _DESCRIPTORS)
        if not (attached := worker.recvmsg(1, room, _socket.MSG_CMSG_CLOEXEC)[1]):
            break
        line, *streams = memoryview(attached[0][2]).cast("i")
        if not (pid := posix.fork()):
            try:
                _become(line, streams)
            finally:
                posix._exit(127)
        lines[pid] = line
        for stream in streams:
            posix.close(stream)
    _signal.signal(_signal.SIGALRM, lambda *_: posix._exit(0))
    _signal.alarm(_GRACE)
    posix.kill(-1, _signal.SIGTERM)
    _reap(lines, 0)


if __name__ == "__main__" and posix.getpid() == 1:
    try:  # noqa: SIM105
        _serve()
    except ProcessLookupError:  # There was nothing left to signal.
        pass
    posix._exit(0)
