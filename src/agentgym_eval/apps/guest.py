"""Runs beside an app, inside its sandbox if it has one. It imports only the standard library.

A socket belongs to the network in which it was made, whoever holds it. So this program makes the
sockets that join the sandbox's network to ours, and hands them over on its standard input, which
is a socket too. When that closes, even after `kill -9`, it ends the app.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress


def main() -> None:
    line = socket.socket(fileno=0)
    with line.makefile("rb", buffering=0) as reader:  # which must not read ahead
        order = json.loads(reader.readline())
    for host, port in order["listen"]:
        with socket.create_server((host, port)) as listener:
            socket.send_fds(line, [b"+"], [listener.fileno()])
    app = subprocess.Popen(
        ["/bin/sh", "-c", order["command"]],
        cwd=order["folder"],
        env=order["environment"],
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    )
    threading.Thread(target=serve, args=(line, order["port"], app.pid), daemon=True).start()
    status = app.wait()
    end(app.pid)
    os._exit(status if status >= 0 else 128 - status)


def serve(line: socket.socket, port: int, app: int) -> None:
    """Answer each byte with a connection to the app, or with none if it does not listen."""
    with suppress(OSError):
        while line.recv(1):
            connection = connect(port)
            if connection is None:
                line.sendall(b"-")
                continue
            with connection:
                socket.send_fds(line, [b"+"], [connection.fileno()])
    end(app)


def connect(port: int) -> socket.socket | None:
    for host in ["127.0.0.1", "::1"]:  # an app that binds "localhost" may get either
        with suppress(OSError):
            return socket.create_connection((host, port))
    return None


def end(app: int) -> None:
    with suppress(OSError):
        os.killpg(app, signal.SIGKILL)


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(f"the app could not be started: {error}")
