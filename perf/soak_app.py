"""Play an example app without faults, and again through a rate limit, a broken server and kill -9.

Run it with: python perf/soak_app.py [--trials N] [--app node_library]

The two runs must agree on every trial, as in `soak.py`, and no command may leave a process, a
folder or a database behind. The exit status is 1 otherwise. It needs Linux.
"""

import argparse
import asyncio
import ctypes
import os
import runpy
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import yaml
from aiohttp import web
from apps import EXAMPLES
from rate_limits import Cell
from soak import Server, agentgym, compare, survive

from agentgym_eval.worlds.postgres.process import ServerProcess
from agentgym_eval.worlds.postgres.server import Database

TASKS, LANES, SECONDS_TO_CLEAN_UP = 3, 4, 10
PR_SET_CHILD_SUBREAPER = 36
respond = runpy.run_path(str(EXAMPLES / "stand_in_model.py"))["respond"]


def write_suite(example, folder):
    """The example's two tasks pass. A third forbids what the first asks for, and so fails."""
    shutil.copytree(EXAMPLES / example, folder)
    suite = yaml.safe_load((folder / "suite.yaml").read_text())
    suite["app"]["server"] = "$SOAK_SERVER"
    (folder / "suite.yaml").write_text(yaml.dump(suite))
    tasks = yaml.safe_load((folder / "tasks.yaml").read_text())
    tasks.append(tasks[0] | {"id": "forbidden", "graders": {"outcome": [{"changes": []}]}})
    (folder / "tasks.yaml").write_text(yaml.dump(tasks))


class Model(Server):
    """The examples' stand-in model, behind a token bucket once it is given one."""

    hang_seconds = 5  # The examples would wait for minutes.
    bucket = None

    async def answer(self, request):
        try:
            kind, text = respond(await request.read())
        except ConnectionError:  # the run was killed
            return web.Response()
        except KeyError:  # the app has put a nonsensical reply into its history
            return web.Response(status=500)
        if self.bucket:
            refusal = await self.bucket.refusal(1)
            if refusal is not None:
                return refusal
        return await self.send(request, text.encode(), kind)


class Commands:
    """Runs each command, and notes what it leaves behind.

    Commands that may be killed take turns on a server of their own and on one that the suite
    names. There, a killed command's databases stay until the next command drops them.
    """

    def __init__(self, temporary, server):
        self.left_behind = []
        self.checks = Counter()
        self._temporary = temporary
        self._server = Database(server.settings)
        self._own_processes = children()
        self._databases = self._list_databases()
        # Every orphan becomes our child, however it has detached itself.
        assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
        temporary.mkdir()
        temporary.chmod(0o1777)  # or root's PostgreSQL would go to /tmp, where we do not look
        temporary.parent.chmod(0o755)
        os.environ["TMPDIR"] = str(temporary)

    async def run(self, ledger, *arguments, kill=None):
        is_named = kill is None or self.checks["processes and folders"] % 2 == 0
        os.environ["SOAK_SERVER"] = self._server.url if is_named else ""
        status, output = await agentgym(ledger, *arguments, kill=kill)
        deadline = time.monotonic() + SECONDS_TO_CLEAN_UP
        while self._orphans() and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        left = [*self._orphans(), *self._temporary.iterdir()]
        self.checks["processes and folders"] += 1
        if is_named and status != -9:
            left += self._list_databases() - self._databases
            self.checks["databases"] += 1
        self.left_behind += [f"{each} was left behind, with status {status}" for each in left]
        return status, output

    def _orphans(self):
        for pid in children() - self._own_processes:
            os.waitpid(pid, os.WNOHANG)
        return [f"process {pid}" for pid in children() - self._own_processes]

    def _list_databases(self):
        with self._server.connect() as connection:
            return {name for (name,) in connection.execute("SELECT datname FROM pg_database")}


def children():
    found = set()
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # it has just ended
            parent = file.read_bytes().rpartition(b")")[2].split()[1]
            if int(parent) == os.getpid():
                found.add(int(file.parent.name))
    return found


async def soak(folder, options):
    model, suite = Model(options.seed), folder / "suite"
    runner, root = await model.listen()
    os.environ |= {"OPENAI_BASE_URL": f"{root}/v1", "OPENAI_API_KEY": "none"}
    clean, faulty = folder / "clean.db", folder / "faulty.db"
    write_suite(options.app, suite)
    arguments = ["run", str(suite), "--agent", "app", "--trials", str(options.trials // TASKS)]
    server = ServerProcess()
    commands = Commands(folder / "tmp", server)

    status, output = await commands.run(clean, *arguments)
    if status:
        sys.exit(f"The run without faults is incomplete: {output.decode()}")
    model.rate, model.served = options.rate, Counter()
    model.bucket = bucket = Cell(options.limit, "requests", "Retry-After", burst=10)
    endings = await survive(faulty, arguments, options, LANES, commands.run)
    await runner.cleanup()
    server.stop()

    print(f"Refused by the rate limit: {bucket.refused} of {len(bucket.times)} requests")
    print(f"Other replies: {dict(model.served.most_common())}")
    print(f"Searches for what was left behind: {dict(commands.checks)}")
    return await compare(clean, faulty, options.trials, endings, commands.left_behind)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--app", choices=["fastapi_shop", "node_library"], default="fastapi_shop")
    parser.add_argument("--trials", type=int, default=18, help=f"in all; a multiple of {TASKS}")
    parser.add_argument("--kills", type=int, default=4, help="at most this many")
    parser.add_argument("--limit", type=int, default=30, help="requests a minute")
    parser.add_argument(
        "--rate", type=float, default=0.15, help="the share of the others that meet a fault"
    )
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(asyncio.run(soak(Path(scratch), parser.parse_args())))
