"""Play one run without faults, and again through a broken server and kill -9.

Run it with: python perf/soak.py [--trials N]

The agent, the user and the judge are models on a loopback server, one for each wire format. Their
replies follow from the conversation alone, so the two runs must agree on every trial. The exit
status is 1 if they do not.
"""

import argparse
import asyncio
import json
import random
import re
import shutil
import sqlite3
import sys
import tempfile
import zlib
from collections import Counter, defaultdict
from contextlib import closing, suppress
from pathlib import Path

from aiohttp import web

TESTS = Path(__file__).resolve().parent.parent / "tests"
sys.path.append(str(TESTS))
from model_server import _FORMATS  # noqa: E402

TASKS, JUDGED_EVERY, MAX_IDLE_RESUMES, CONCURRENCY = 100, 5, 20, 128
AT_ONCE = {"retry-after-ms": "1"}
FAULTS = ["429", "500", "hang", "cut off", "dropped", "nonsense"]
# An app's rows have new ids and times in each run.
FRESH = re.compile(r"\w{8}(-\w{4}){3}-\w{12}|\d{4}-\d\d-\d\d[T ][\d:.]+")
NONSENSE = [
    b"",
    b"<html>Bad gateway</html>",
    b"\xff\xfe\x00",
    b"null",
    b"[]",
    b'{"error": {"message": "overloaded"}}',
    b'{"choices": [], "output": {}, "content": ""}',
    b'{"choices": [{"message": {}}], "output": [], "status": "queued", "content": [7]}',
    b'{"choices": [{"message": {"content": "You ha"}, "finish_reason": "abort"}]}',
    b'{"usage": {"prompt_tokens": 1e30, "input_tokens": -5}}',
    b"[" * 100_000,
]


def write_suite(folder):
    shutil.copytree(TESTS / "library", folder, ignore=shutil.ignore_patterns("renew.yaml"))
    tasks = [
        {
            "id": f"renew-{n}",
            "user": {"goal": f"Keep atlas {n} two more weeks"},
            "reference": [{"name": "renew", "arguments": {"loan_id": "L7", "weeks": 2}}],
            "graders": {"outcome": ["matches_reference", {"says": 5}]}
            | ({} if n % JUDGED_EVERY else {"judge": [{"rubric": "Is polite"}]}),
        }
        for n in range(TASKS)
    ]
    (folder / "tasks.json").write_text(json.dumps(tasks))


def line(request):
    """What a model says.

    The task and the persona decide the user's words, and those decide how well the agent does.
    """
    history = request.get("messages") or request["input"]
    if request["model"] == "user":
        mood = zlib.crc32(history[0]["content"].encode())
        return (
            "###STOP###"
            if len(history) > 2
            else f"Renew my atlas{', please' * (mood % 3)}{'!' * (mood % 5)}"
        )
    if request["model"] == "judge":
        case = json.loads(history[0]["content"][0]["text"])
        verdict = "pass" if "please" in case["conversation"][0]["text"] else "fail"
        return json.dumps(
            {"explanation": "As it reads.", "verdict": verdict, "case_id": case["case_id"]}
        )
    haste = history[1]["content"].count("!")
    if len(history) == 2:
        return {"name": "renew", "arguments": {"loan_id": "L7", "weeks": 1 if haste == 4 else 2}}
    return "Done." if haste == 3 else "You have 5 weeks in all."


class Server:
    """Answers a share of its requests, `rate`, with a fault."""

    hang_seconds = 3600

    def __init__(self, seed):
        self.rate, self.served, self._chance = 0.0, Counter(), random.Random(seed)

    async def answer(self, request):
        try:
            asked = await request.json()
        except ConnectionError:  # the run was killed
            return web.Response()
        body = json.dumps(_FORMATS[request.path](line(asked))).encode()
        return await self.send(request, body)

    async def send(self, request, body, kind="application/json"):
        fault = self._chance.choice(FAULTS) if self._chance.random() < self.rate else "sound"
        self.served[fault] += 1
        if fault in ("429", "500"):
            return web.json_response(
                {"error": {"message": "trouble"}}, status=int(fault), headers=AT_ONCE
            )
        if fault == "hang":
            await asyncio.sleep(self.hang_seconds)
        if fault == "cut off":
            head = f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n"
            request.transport.write(head.encode() + body[: self._chance.randrange(len(body))])
        if fault in ("hang", "cut off", "dropped"):
            request.transport.close()
        if fault == "nonsense":
            return web.Response(body=self._chance.choice(NONSENSE), content_type="application/json")
        return web.Response(body=body, content_type=kind)

    async def listen(self):
        """Return the server's runner, and its root URL."""
        app = web.Application()
        app.router.add_post("/{path:.*}", self.answer)
        runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1
        )
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
        return runner, f"http://127.0.0.1:{runner.addresses[0][1]}"


def query(ledger, sql):
    with closing(sqlite3.connect(f"file:{ledger}?mode=ro", uri=True)) as db:
        return db.execute(sql).fetchall()


def count(ledger, table):
    with suppress(sqlite3.OperationalError):  # it is not there yet
        return query(ledger, f"SELECT coalesce(max(rowid), 0) FROM {table}")[0][0]
    return 0


async def agentgym(ledger, *arguments, kill=None):
    """The command's exit status and output. It gets SIGKILL once `kill()` returns."""
    command = [sys.executable, "-m", "agentgym_eval", *arguments, "--ledger", str(ledger), "--json"]
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *command, stdout=pipe, stderr=pipe, cwd=ledger.parent
    )

    async def killer():
        await kill()
        with suppress(ProcessLookupError):
            process.kill()

    killing = kill and asyncio.create_task(killer())
    output, errors = await process.communicate()
    if killing:
        killing.cancel()
    if process.returncode not in (0, 3, -9) or re.search(b"Traceback|Warning: (?!the)", errors):
        sys.exit(f"agentgym {arguments[0]} exited with {process.returncode}:\n{errors.decode()}")
    return process.returncode, output


def start(suite, root, trials, **patience):
    """The arguments of `agentgym run`."""
    arguments = ["run", str(suite), "--trials", str(trials // TASKS)]
    for role, api in {"agent": "chat", "user": "responses", "judge": "messages"}.items():
        url = root if api == "messages" else f"{root}/v1"
        arguments += [f"--{role}", json.dumps({"id": role, "api": api, "base_url": url} | patience)]
    return arguments


async def survive(ledger, arguments, options, concurrency=CONCURRENCY, command_line=agentgym):
    """Kill and resume the run until it is complete.

    Returns how many commands ended with each status.
    """
    chance, endings, status, idle = random.Random(options.seed), Counter(), None, 0

    async def moment():
        if chance.random() < 0.2:  # most likely while it starts
            return await asyncio.sleep(chance.uniform(0, 4))
        # A resume first stores the trials that the last kill cut off.
        stored = (
            count(ledger, "trials")
            + concurrency
            + chance.randint(1, options.trials // options.kills)
        )
        while count(ledger, "trials") < stored:
            await asyncio.sleep(0.05)
        return await asyncio.sleep(chance.uniform(0, 0.05))

    while status != 0 and idle < MAX_IDLE_RESUMES:
        command = ["resume"] if count(ledger, "runs") else arguments
        status, _ = await command_line(
            ledger,
            *command,
            "--concurrency",
            str(concurrency),
            kill=moment if endings[-9] < options.kills else None,
        )
        endings[status] += 1
        idle += status == 3
        print(f"{count(ledger, 'trials'):,} attempts stored, exit status {status}", file=sys.stderr)
    return endings


def attempts(ledger):
    """For each trial, every attempt's outcome and stop, and all that its verdict rests on."""
    found = defaultdict(list)
    rows = query(ledger, "SELECT task, number, outcome, stop, record FROM trials ORDER BY id")
    for task, number, outcome, stop, record in rows:
        trial = json.loads(record)
        substance = json.dumps(
            [trial.get(part) for part in ["seed", "messages", "changes", "scores"]]
        )
        found[task, number].append((outcome, stop, FRESH.sub("...", substance)))
    return found


def lost_before_the_outage(attempt, clean):
    """A wrong write fails a trial although an outage follows.

    Up to there it must be the fault-free trial.
    """
    seed, messages, changes, _ = json.loads(attempt[2])
    clean_seed, clean_messages, clean_changes, _ = json.loads(clean[2])
    same_so_far = (seed, messages, changes) == (
        clean_seed,
        clean_messages[: len(messages)],
        clean_changes,
    )
    return (
        attempt[:2] == ("failed", "outage")
        and clean[0] == "failed"
        and bool(changes)
        and same_so_far
    )


def problems(clean, faulty, planned):
    if len(clean) != planned or faulty.keys() != clean.keys():
        yield f"{planned} trials were planned, and the runs hold {len(clean)} and {len(faulty)}"
    for slot, tried in faulty.items():
        scored = [attempt for attempt in tried if attempt[0] != "unscored"]
        if scored != tried[-1:]:
            yield (
                f"{slot} was not scored exactly once, at its last attempt: "
                f"{[attempt[:2] for attempt in tried]}"
            )
        elif scored != clean[slot] and not lost_before_the_outage(scored[0], clean[slot][0]):
            yield f"{slot} differs: {scored[0][:2]}, and without faults {clean[slot][0][:2]}"


async def soak(folder, options):
    server, suite = Server(options.seed), folder / "suite"
    runner, root = await server.listen()
    clean, faulty = folder / "clean.db", folder / "faulty.db"
    write_suite(suite)

    await agentgym(clean, *start(suite, root, options.trials), "--concurrency", "64")
    server.rate, server.served = options.rate, Counter()
    # So few attempts that trials are lost to faults and left to a resume, but not six times each,
    # which is final.
    endings = await survive(
        faulty, start(suite, root, options.trials, timeout=options.timeout, attempts=3), options
    )
    await runner.cleanup()
    print(f"Replies: {dict(server.served.most_common())}")
    return await compare(clean, faulty, options.trials, endings)


async def compare(clean, faulty, planned, endings, other_problems=()):
    """Print what the two ledgers show, and return whether there is any problem."""
    tried = attempts(faulty)
    found = [*other_problems, *problems(attempts(clean), tried, planned)]
    found += [
        f"the ledger is damaged: {said}"
        for (said,) in query(faulty, "PRAGMA integrity_check")
        if said != "ok"
    ]
    report, outcomes = (
        json.loads((await agentgym(faulty, "report"))[1]),
        Counter(t[-1][0] for t in tried.values()),
    )
    if (report["passed"], report["failed"]) != (outcomes["passed"], outcomes["failed"]):
        found.append(f"the report has {report['passed']} passed and {report['failed']} failed")
    replays = sum(attempt[1] == "outage" for t in tried.values() for attempt in t[:-1])
    if report["replays"] != replays:
        found.append(f"the report has {report['replays']} replays, and the ledger {replays}")
    killed = query(faulty, "SELECT count(*) FROM trials WHERE figures ->> 'cut_off' = 'killed'")[0][
        0
    ]
    if endings[-9] > 2 and not killed:
        found.append("no trial was stored as cut off by a kill")
    found += [
        f"{left.name} was left behind"
        for left in faulty.parent.glob("*.db-*")
        if left.suffix in (".journal", ".lock")
    ]
    print(
        f"Killed {endings[-9]} times, and resumed {endings.total() - 1} times; "
        f"{killed:,} attempts were cut off"
    )
    print(
        "Unscored attempts, by stop: "
        f"{dict(Counter(attempt[1] for t in tried.values() for attempt in t[:-1]))}"
    )
    early = sum(t[-1][:2] == ("failed", "outage") for t in tried.values())
    print(f"Failed by a wrong write before an outage: {early}")
    print(
        f"{len(tried):,} trials: {dict(outcomes)}", f"{len(found)} problems", *found[:20], sep="\n"
    )
    return bool(found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000, help=f"in all; a multiple of {TASKS}")
    parser.add_argument("--kills", type=int, default=20, help="at most this many")
    parser.add_argument(
        "--rate", type=float, default=0.15, help="the share of requests that meet a fault"
    )
    parser.add_argument(
        "--timeout", type=float, default=3, help="seconds that the client waits for a reply"
    )
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(asyncio.run(soak(Path(scratch), parser.parse_args())))
