"""A load balancer at its least kind: each HTTP request goes to the next server in turn."""

import contextlib
import itertools
import re
import socket
import threading

_REQUEST = re.compile(rb"(?:GET|POST|PUT|DELETE) /\S* HTTP/1\.1\r\n")


class Balancer:
    def __init__(self):
        self.ports = []
        """Of the servers, on loopback."""
        self._turns = itertools.count()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        _start(self._accept)

    def close(self):
        _shut(self._listener)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                _start(self._serve, self._listener.accept()[0])

    def _serve(self, client):
        servers = {}
        with client, contextlib.suppress(OSError):
            while data := client.recv(1 << 20):
                if _REQUEST.match(data):
                    port = self.ports[next(self._turns) % len(self.ports)]
                    if port not in servers:
                        servers[port] = socket.create_connection(("127.0.0.1", port))
                        _start(self._answer, servers[port], client)
                servers[port].sendall(data)
        for server in servers.values():
            _shut(server)

    def _answer(self, server, client):
        with server, contextlib.suppress(OSError):
            while data := server.recv(1 << 20):
                client.sendall(data)
        _shut(client)


def _start(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


def _shut(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
