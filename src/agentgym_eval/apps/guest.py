"""Runs beside an app, inside its sandbox if it has one. It imports only the standard library.

A socket belongs to the network in which it was made, whoever holds it. So this program makes the
sockets that join the sandbox's network to ours, and hands them over on its standard input, which
is a socket too. When that closes, even after `kill -9`, it ends the app.

It starts a command-line agent in the same way. The line is then the socket file in its argument,
and the Python is a task's own, which may be as old as 3.5.
"""

import array
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

INTERRUPTED = threading.Event()


def main() -> None:
    line = open_line()
    with line.makefile("rb", buffering=0) as reader:  # which must not read ahead
        order = json.loads(reader.readline().decode())
    for host, port in order["listen"]:
        with socket.socket() as listener:
            listener.bind((host, port))
            listener.listen()
            hand_over(line, listener)
    # A job in the background ignores Ctrl-C, and the app would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    app = subprocess.Popen(
        ["/bin/sh", "-c", order["command"]],
        cwd=order["folder"],
        env=order["environment"],
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    )
    threading.Thread(target=serve, args=(line, order["port"], app.pid), daemon=True).start()
    status = app.wait()
    if INTERRUPTED.is_set():  # the shell may end before the programs that it started
        wait_for_group(app.pid)
    end(app.pid)
    os._exit(status if status >= 0 else 128 - status)


def open_line() -> socket.socket:
    if len(sys.argv) == 1:
        return socket.socket(fileno=0)
    line = socket.socket(socket.AF_UNIX)
    line.connect(sys.argv[1])
    return line


def hand_over(line: socket.socket, given: socket.socket) -> None:
    descriptors = array.array("i", [given.fileno()])
    line.sendmsg([b"+"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, descriptors)])


def serve(line: socket.socket, port: int, app: int) -> None:
    """Answer each `?` with a connection to the app, if it listens. A `!` is Ctrl-C for the app."""
    with suppress(OSError):
        for request in iter(lambda: line.recv(1), b""):
            if request == b"!":
                INTERRUPTED.set()
                os.killpg(app, signal.SIGINT)
                continue
            connection = connect(port)
            if connection is None:
                line.sendall(b"-")
                continue
            with connection:
                hand_over(line, connection)
    end(app)
    INTERRUPTED.clear()


def wait_for_group(app: int) -> None:
    """Wait until the app's last process has ended, or the line has closed."""
    with suppress(OSError):
        while INTERRUPTED.is_set():
            with suppress(ChildProcessError):  # in a sandbox, orphans become our children
                os.waitpid(-1, os.WNOHANG)
            os.killpg(app, 0)
            time.sleep(0.01)


def connect(port: int) -> "socket.socket | None":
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
        sys.exit("the app could not be started: " + str(error))
