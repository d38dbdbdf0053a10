"""What training and workers cost: `python perf/rl.py [NAME ...]`.

`vector` and `workers` need an idle machine.
"""

import asyncio
import gc
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

from aiohttp import web
from measure import expect

import agentgym_eval as ag
from agentgym_eval import rl

USER_SECONDS = 0.5


def report(what: str, figure: str, target: str = "", met: bool = True) -> None:
    print(
        f"{what}: {figure}"
        + (f" (target {target}: {'met' if met else 'MISSED'})" if target else ""),
        flush=True,
    )


def actions(task: ag.Task) -> list[dict]:
    return [{"name": call.name, "arguments": call.arguments} for call in task.reference]


def fork() -> None:
    """In CPU time, after each retail task's reference calls, beside the mean of those calls."""
    env = ag.make("retail")
    ratios, rounds = [], []
    for _ in range(5):
        calling = forking = count = 0
        for task in env.suite.tasks:
            env.reset(options={"task": task.id})
            env.step("What is your e-mail address?")
            calls = actions(task)
            start = time.process_time()
            for call in calls:
                env.step(call)
            middle = time.process_time()
            for _ in calls:
                env.fork()
            calling, forking, count = (
                calling + middle - start,
                forking + time.process_time() - middle,
                count + len(calls),
            )
        ratios.append(forking / calling)
        rounds.append(
            f"{forking / count * 1e6:.1f} us, "
            f"against {calling / count * 1e6:.0f} us for a tool call"
        )
    ratio = statistics.median(ratios)
    report("Fork", f"{rounds[ratios.index(ratio)]}: {ratio:.2f} calls", "2 calls", ratio <= 2)


def memory(count: int = 10_000) -> None:
    """Peak memory of the process, with each episode's calls made and its observation held."""
    envs = rl.VectorEnv(ag.make("retail"), count)
    _, infos = envs.reset(seed=0)
    suite = envs.envs[0].unwrapped.suite
    plans = [actions(suite.task(task)) for task in infos["task"]]
    del infos
    seen = [
        [env.step(call)[0] for call in plan][-1:]
        for env, plan in zip(envs.envs, plans, strict=True)
    ]
    expect("live episodes", sum(not env.episode.stop for env in envs.envs), len(seen))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    calls = statistics.fmean(map(len, plans))
    report(
        f"{count:,} live episodes after {calls:.1f} calls each",
        f"{peak:.0f} MB",
        "1,000 MB",
        peak <= 1000,
    )


def slow_user(port: "multiprocessing.Queue[int]") -> None:
    async def reply(request: web.Request) -> web.Response:
        await request.read()
        await asyncio.sleep(USER_SECONDS)
        return web.json_response(
            {"choices": [{"message": {"role": "assistant", "content": "I need some help."}}]}
        )

    async def serve() -> None:
        app = web.Application()
        app.router.add_post("/chat/completions", reply)
        await (runner := web.AppRunner(app, access_log=None)).setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
        port.put(runner.addresses[0][1])
        await asyncio.Event().wait()

    asyncio.run(serve())


def vector(count: int = 256) -> None:
    """Wall time for one step, with a model user behind HTTP on loopback."""
    context = multiprocessing.get_context("spawn")
    server = context.Process(target=slow_user, args=(port := context.Queue(),), daemon=True)
    server.start()
    envs = rl.VectorEnv(ag.make("retail", user=f"user@http://127.0.0.1:{port.get()}"), count)
    walls, cpus = [], []
    for seed in range(5):
        envs.reset(seed=seed)
        gc.collect()
        wall, cpu = time.perf_counter(), time.process_time()
        seen, *_ = envs.step(["How can I help?"] * count)
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
        expect("last turns", {(len(m), m[-1]["content"]) for m in seen}, {(4, "I need some help.")})
    server.kill()
    wall = statistics.median(walls)
    figure = f"{wall:.2f} s, with {statistics.median(cpus):.2f} s of CPU"
    report(f"A step of {count} envs with a {USER_SECONDS} s user", figure, "1.0 s", wall <= 1)


async def busy_agent(chat: ag.Chat) -> None:
    """A fixed sum of about 20 ms, as an agent that computes."""
    sum(number * number for number in range(500_000))
    await chat.say("Goodbye.")


def workers() -> None:
    """Wall time for a whole run into a ledger file, with the workers' start-up."""
    tasks = len(ag.load_suite("retail").tasks)
    for name, agent, trials in [
        ("a computing agent", busy_agent, 2400),
        ("the harness alone", "flaky:0.3", 24_000),
    ]:
        seconds, verdicts = [], []
        for count in (1, 2):
            with tempfile.TemporaryDirectory() as folder:
                options = {
                    "user": "scripted",
                    "trials": -(-trials // tasks),
                    "ledger": Path(folder, "ledger.db"),
                }
                start = time.perf_counter()
                run = ag.evaluate("retail", agent, workers=count, quiet=True, **options)
                seconds.append(time.perf_counter() - start)
            expect("scored trials", run.scored, run.planned)
            verdicts.append(run.counts)
        expect("verdicts with two workers", verdicts[1], verdicts[0])
        gain = seconds[0] / seconds[1]
        figure = f"{seconds[0]:.1f} s with one, {seconds[1]:.1f} s with two: {gain:.2f}x"
        report(f"Workers, {run.planned:,} trials of {name}", figure, "1.7x", gain >= 1.7)


if __name__ == "__main__":
    benchmarks = {function.__name__: function for function in [memory, fork, vector, workers]}
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
