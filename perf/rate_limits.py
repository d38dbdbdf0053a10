"""How much of a rate limit a run uses, how many requests it wastes, and whether it loses trials.

Each cell is a whole `ag.aevaluate` against its own token bucket on loopback, in real time. A trial
is 10 requests from the agent and the user, and a reply takes 1 to 2 s. The cells mostly sleep, so
they run side by side, each in a process. It takes under four minutes, and exits with 1 if a cell
misses a target.
"""

import asyncio
import math
import multiprocessing
import random
import socket
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import orjson
from aiohttp import web

import agentgym_eval as ag
from agentgym_eval.models.wire import Usage

SUITE = Path(__file__).resolve().parent.parent / "tests" / "library"
SECONDS = 170
LATENCY = 1.5
REQUESTS = 10
TOKENS = {"agent": 3000, "user": 600}
RENEW = {"name": "renew", "arguments": '{"loan_id": "L7", "weeks": 2}'}
HOURS = {"name": "opening_hours", "arguments": "{}"}
SCRIPTS = {
    "agent": ["Which loan?", HOURS, "For how long?", HOURS, RENEW, "You have 5 weeks in all."],
    "user": ["Renew please", "The atlas.", "Two weeks.", "###STOP###"],
}


@dataclass
class Cell:
    """A bucket that holds `burst` seconds of its refill, and what has been asked of it."""

    per_minute: int
    unit: str
    tells: str
    burst: int = 60
    concurrency: int = 16
    workers: int = 1

    def __post_init__(self) -> None:
        self.rate = self.per_minute / 60
        self.size = self.left = max(self.rate * self.burst, 1)
        self.times: list[float] = []
        self.spent = self.refused = 0
        self.busy = 0.0
        self.chance = random.Random(0)

    @property
    def trials(self) -> int:
        """As many as take `SECONDS` at best."""
        cost = 1 if self.unit == "requests" else 0.6 * TOKENS["agent"] + 0.4 * TOKENS["user"]
        allowed = (self.size + self.rate * SECONDS) / cost
        rounds = SECONDS // (LATENCY * REQUESTS)
        return int(min(allowed / REQUESTS, rounds * self.concurrency * self.workers))

    async def refusal(self, cost: int) -> web.Response | None:
        """Take the cost out of the bucket, or else return a 429."""
        now = time.monotonic()
        if self.times:
            self.left = min(self.size, self.left + (now - self.times[-1]) * self.rate)
        self.times.append(now)
        if cost > self.left:
            self.refused += 1
            headers = self.headers()
            if self.tells != "nothing":
                headers["retry-after"] = str(math.ceil((cost - self.left) / self.rate))
            await asyncio.sleep(0.03)
            error = {"message": "Slow down.", "type": self.unit, "code": "rate_limit_exceeded"}
            return web.json_response({"error": error}, status=429, headers=headers)
        self.left -= cost
        self.spent += cost
        return None

    async def answer(self, body: dict) -> web.Response:
        role = body["model"]
        tokens = round(TOKENS[role] * self.chance.uniform(0.5, 1.5))
        refusal = await self.refusal(tokens if self.unit == "tokens" else 1)
        if refusal is not None:
            return refusal
        headers = self.headers()
        seconds = LATENCY + self.chance.uniform(-0.5, 0.5)
        self.busy += seconds
        await asyncio.sleep(seconds)
        usage = {"prompt_tokens": 100, "completion_tokens": tokens - 100}
        choice = {"message": next_line(role, body["messages"]), "finish_reason": "stop"}
        return web.json_response({"choices": [choice], "usage": usage}, headers=headers)

    def headers(self) -> dict[str, str]:
        if self.tells != "headers":
            return {}
        return {
            "x-ratelimit-limit-requests": "100000",
            "x-ratelimit-remaining-requests": "99999",
            f"x-ratelimit-limit-{self.unit}": str(self.per_minute),
            f"x-ratelimit-remaining-{self.unit}": str(int(self.left)),
        }


def next_line(role: str, messages: list[dict]) -> dict:
    line = SCRIPTS[role][sum(message["role"] == "assistant" for message in messages)]
    if isinstance(line, str):
        return {"role": "assistant", "content": line}
    return {"role": "assistant", "tool_calls": [{"type": "function", "function": line}]}


async def measure(cell: Cell, url: str) -> tuple[str, bool]:
    """Run a cell. Returns its row of the table, and whether it met the targets."""
    run = await ag.aevaluate(
        SUITE,
        f"agent@{url}",
        user=f"user@{url}",
        trials=cell.trials,
        concurrency=cell.concurrency,
        workers=cell.workers,
        ledger=None,
        quiet=True,
    )
    seconds = cell.times[-1] - cell.times[0]
    of_limit = cell.spent / (cell.size + cell.rate * seconds)
    of_concurrency = cell.busy / (cell.concurrency * cell.workers * (seconds + LATENCY))
    used = f"{of_limit:.1%}"
    if of_concurrency > of_limit:
        used = f"{of_concurrency:.1%} of the concurrency"
    wasted = cell.refused / len(cell.times)
    lost = cell.trials - run.passed
    met = not lost and max(of_limit, of_concurrency) >= 0.9 and wasted <= 0.1
    limit = f"{cell.per_minute:,} {cell.unit}"
    if cell.burst != 60:
        limit += f", {cell.burst} s bucket"
    if cell.concurrency != 16:
        limit += f", {cell.concurrency} at once"
    if cell.workers > 1:
        limit += f", {cell.workers} workers"
    verdict = "met" if met else "**missed**"
    columns = [limit, cell.tells, f"{lost} of {cell.trials}", used, f"{wasted:.1%}", verdict]
    return f"| {' | '.join(columns)} |", met


async def serve_and_measure(cell: Cell) -> tuple[str, bool]:
    async def complete(request: web.Request) -> web.Response:
        return await cell.answer(orjson.loads(await request.read()))

    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    server = web.AppRunner(app, access_log=None)
    await server.setup()
    listening = socket.create_server(("127.0.0.1", 0))
    await web.SockSite(server, listening, backlog=4096).start()
    try:
        return await measure(cell, f"http://127.0.0.1:{listening.getsockname()[1]}/v1")
    finally:
        await server.cleanup()


def play(cell: Cell) -> tuple[str, bool]:
    return asyncio.run(serve_and_measure(cell))


def main() -> bool:
    limits = [(50, "requests"), (300, "requests"), (5000, "requests"), (200_000, "tokens")]
    signs = ["nothing", "Retry-After", "headers"]
    cells = [Cell(*limit, tells) for limit in limits for tells in signs]
    cells += [Cell(300, "requests", tells, burst=1) for tells in signs[:2]]
    cells += [Cell(5000, "requests", tells, burst=1, concurrency=256) for tells in signs[:2]]
    cells += [Cell(300, "requests", tells, workers=2) for tells in ["nothing", "headers"]]

    # Loaded once, before the fork, or the cells would begin by fighting over the processor.
    __import__("openai")
    ag.Model("agent@http://127.0.0.1/v1").cost(Usage(1, 1))
    with ProcessPoolExecutor(len(cells), multiprocessing.get_context("fork")) as pool:
        results = list(pool.map(play, cells))
    print("| Limit a minute | The server sends | Trials lost | Used | Wasted | Targets |")
    print("|---|---|---|---|---|---|")
    for row, _ in results:
        print(row)
    return all(met for _, met in results)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
