"""Start processes from a thread that never ends, as bubblewrap dies with its starting thread."""

import os
import queue
import subprocess
import threading
from concurrent.futures import Future
from functools import cache
from typing import Any


def start_process(command: list[str], **options: Any) -> subprocess.Popen[bytes]:
    """Start a command in a session of its own. The options are those of `subprocess.Popen`."""
    started = Future[subprocess.Popen[bytes]]()
    _starter(os.getpid()).put((command, options, started))
    return started.result()


@cache
def _starter(process_id: int) -> queue.SimpleQueue[Any]:
    orders: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def serve() -> None:
        while True:
            command, options, started = orders.get()
            try:
                started.set_result(subprocess.Popen(command, start_new_session=True, **options))
            except Exception as error:
                started.set_exception(error)

    threading.Thread(target=serve, name="agentgym-sandboxes", daemon=True).start()
    return orders
