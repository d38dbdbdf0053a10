"""Carry connections out of a sandbox, to the few addresses that its app may reach."""

import os
import selectors
import socket
import threading
from contextlib import suppress
from typing import NamedTuple


class Route(NamedTuple):
    host: str
    port: int
    """The app connects to this host and port."""
    target: str | tuple[str, int] | None = None
    """The socket file or address that it then reaches, if not that host and port on our network."""


class Relay:
    """Serves sockets that listen inside a sandbox, until it is closed."""

    def __init__(self, listeners: dict[socket.socket, Route]) -> None:
        self._listeners = listeners
        self._woken, self._waker = socket.socketpair()
        threading.Thread(target=self._accept, name="agentgym-relay", daemon=True).start()

    def close(self) -> None:
        """Stop accepting. Open connections end with the app."""
        self._waker.close()

    def _accept(self) -> None:
        with selectors.DefaultSelector() as selector:
            for listener in [self._woken, *self._listeners]:
                selector.register(listener, selectors.EVENT_READ)
            while True:
                ready = [key.fileobj for key, _ in selector.select()]
                if self._woken in ready:
                    break
                for listener, route in self._listeners.items():
                    if listener in ready:
                        _take(listener, route)
        for listener in [self._woken, *self._listeners]:
            listener.close()


def receive_socket(line: socket.socket) -> socket.socket:
    """Take the socket that `guest.py` hands over. Raises `OSError` if it has none."""
    _, descriptors, _, _ = socket.recv_fds(line, 1, 1)
    if not descriptors:
        raise ConnectionRefusedError("nothing listens on the app's port")
    os.set_inheritable(descriptors[0], False)
    return socket.socket(fileno=descriptors[0])


def _take(listener: socket.socket, route: Route) -> None:
    with suppress(OSError):
        inside, _ = listener.accept()
        threading.Thread(target=_join, args=(inside, route), daemon=True).start()


def _join(inside: socket.socket, route: Route) -> None:
    with suppress(OSError), inside, _connect(route) as outside:
        inside.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        back = threading.Thread(target=_copy, args=(outside, inside), daemon=True)
        back.start()
        _copy(inside, outside)
        back.join()


def _connect(route: Route) -> socket.socket:
    if not isinstance(route.target, str):
        connection = socket.create_connection(route.target or (route.host, route.port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection
    with socket.socket(socket.AF_UNIX) as attempt:
        attempt.connect(route.target)
        return attempt.dup()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while True:
            data = source.recv(1 << 16)
            if not data:
                break
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
