"""A loopback TCP proxy that can play a network partition."""

import contextlib
import re
import socket
import threading

REQUEST_LINE = re.compile(rb"(?:GET|POST|PUT) /\S*")


class Proxy:
    def __init__(self, target_port, host="127.0.0.1"):
        self.target = ("127.0.0.1", target_port)
        self.requests = []
        """Each HTTP request's method and path."""
        self.carried = 0
        self._listener = socket.create_server((host, 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"http://{host}:{self.port}"
        self._sockets = set()
        self._refusing = False
        self._flowing = threading.Event()
        self._flowing.set()
        self._traps = {}
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Break every connection, and each new one at once."""
        self._refusing = True
        for end in list(self._sockets):
            self._close(end)

    def stall(self):
        """Carry nothing and say nothing, as a pulled cable does. What was sent arrives late."""
        self._flowing.clear()

    def heal(self):
        self._refusing = False
        self._flowing.set()

    def break_once(self, pattern, *, after=None):
        """Break the next request that matches: after so many bytes, or else before its answer."""
        self._traps[pattern] = after

    @property
    def armed(self):
        return list(self._traps)

    def close(self):
        self._close(self._listener)
        self.cut()
        self._flowing.set()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with client, socket.socket() as server, contextlib.suppress(OSError):
            self._sockets |= {client, server}
            try:
                if not self._refusing:
                    server.connect(self.target)
                    trap = {}
                    back = threading.Thread(target=self._copy, args=(server, client, trap, True))
                    back.daemon = True
                    back.start()
                    self._copy(client, server, trap, False)
                    back.join()
            finally:
                self._sockets -= {client, server}

    def _copy(self, source, sink, trap, answers):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                self._flowing.wait()
                if not answers and (line := REQUEST_LINE.match(data)):
                    self._note(line[0].decode(), trap)
                if trap.get("bytes") is not None:
                    trap["bytes"] -= len(data)
                    if trap["bytes"] < 0:
                        break
                elif trap and answers:
                    break
                sink.sendall(data)
                self.carried += len(data)
        self._flowing.wait()
        self._close(source)
        self._close(sink)

    def _note(self, request, trap):
        self.requests.append(request)
        for pattern in self.armed:
            if re.search(pattern, request):
                trap["bytes"] = self._traps.pop(pattern, None)

    def _close(self, end):
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
        if end is self._listener:
            end.close()
