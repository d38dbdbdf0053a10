"""Every interface, on small and large inputs that nothing was tuned to.

Run it with: `python perf/wide.py [INPUT ...]`.

Each cell is the CPU seconds of one whole job in a fresh process, with loading the suite and without
large imports. The inputs are a made-up domain of notes. A model is played by the tests' loopback
server, whose time is not counted.
"""

import asyncio
import contextlib
import io
import json
import multiprocessing
import os
import resource
import sqlite3
import sys
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from measure import expect

ROOT = Path(__file__).resolve().parent.parent
DOMAIN = '''
from sqlite_utils.db import NotFoundError

import agentgym_eval as ag

rules = ["confirm_before", "grounded"]
notes = ag.Domain(
    "notes", policy="Keep notes.", seed="notes.sqlite", rules=rules, refusals=[NotFoundError]
)

@notes.tool
def read_note(db, id: int, times: int) -> dict:
    """Read a note."""
    return {"id": id, "text": db["notes"].get(id)["text"] * times}

@notes.tool(writes=True)
def write_note(db, id: int, text: str) -> str:
    """Replace a note."""
    db["notes"].update(id, {"text": text})
    return "saved"
'''
WRITE = {"name": "write_note", "arguments": {"id": 1, "text": "new"}}
TASK = f"""
- id: NAME
  user: Change my note.
  reference: [{json.dumps(WRITE)}]
  graders: {{outcome: [matches_reference], judge: [{{rubric: Is polite in NAME, required: false}}]}}
"""
TEMPLATE = TASK.replace("NAME", "t{{n}}").replace(
    "rubric: Is polite in t{{n}}", "rubric: Is polite"
)
NUMBERS = "WITH s(n) AS (SELECT 1 UNION SELECT n + 1 FROM s LIMIT COUNT) SELECT n FROM s"
HELP_DESK = """
import agentgym_eval as ag

desk = ag.Domain("desk", policy="Answer from the articles.")
desk.add_knowledge("articles")
"""


class Input(NamedTuple):
    tasks: int = 10
    turns: int = 5
    seed_mb: int = 1
    result_kb: int = 1

    def moves(self) -> list[Any]:
        read = {"name": "read_note", "arguments": {"id": 2, "times": self.result_kb}}
        return [read, "Shall I go ahead?"] * (self.turns - 1) + [WRITE, "Done."]

    def write(self) -> None:
        Path("suite").mkdir()
        Path("suite/notes.py").write_text(DOMAIN)
        Path("suite/suite.yaml").write_text(
            "domain: notes.py:notes\nuser: scripted\nbudgets: {max_steps: 99999}"
        )
        names = [f"t{number}" for number in range(self.tasks)]
        Path("suite/tasks.yaml").write_text("".join(TASK.replace("NAME", name) for name in names))
        self._write_template()
        self._write_help_desk()
        Path("labels.csv").write_text("task,label\n" + "".join(f"{name},pass\n" for name in names))
        Path("typed.txt").write_text(
            "".join(f"{m if isinstance(m, str) else json.dumps(m)}\n" for m in self.moves())
        )
        messages = [
            {"role": "user", "content": "Change my note."},
            *chain.from_iterable(map(spelt_out, self.moves())),
        ]
        lines = (json.dumps({"task": name, "messages": messages}) for name in names)
        Path("conversations.jsonl").write_text("\n".join(lines))
        with contextlib.closing(sqlite3.connect("suite/notes.sqlite")) as db, db:
            db.execute("CREATE TABLE notes (id INTEGER PRIMARY KEY, text TEXT)")
            db.executemany(
                "INSERT INTO notes VALUES (?, ?)",
                ((n, f"note {n:04} " * 100) for n in range(2, 1000)),
            )
            db.executemany(
                "INSERT INTO notes VALUES (?, ?)",
                ((n, "x" * 1000) for n in [1, *range(1000, self.seed_mb * 1000)]),
            )

    def _write_template(self) -> None:
        """The same tasks, from one `for_each`."""
        Path("template").mkdir()
        settings = Path("suite/suite.yaml").read_text()
        Path("template/suite.yaml").write_text(settings.replace("notes.py", "../suite/notes.py"))
        query = NUMBERS.replace("COUNT", str(self.tasks))
        Path("template/tasks.yaml").write_text(f"{TEMPLATE}  for_each: {query}\n")

    def _write_help_desk(self) -> None:
        """One task, with an article for each of the other suite's tasks, as long as a result."""
        Path("desk/articles").mkdir(parents=True)
        Path("desk/desk.py").write_text(HELP_DESK)
        Path("desk/suite.yaml").write_text("domain: desk.py:desk\nbudgets: {max_steps: 99999}")
        Path("desk/tasks.yaml").write_text(
            "- {id: ask, user: Help me., graders: {outcome: [{says: safe}]}}"
        )
        for number in range(self.tasks):
            text = f"Keep topic{number:05} safe.\n" * 45 * self.result_kb
            Path(f"desk/articles/a{number}.md").write_text(f"# Article {number}\n\n{text}")


def spelt_out(move: Any) -> list[Any]:
    """A move as Chat Completions messages."""
    if isinstance(move, str):
        return [{"role": "assistant", "content": move}, {"role": "user", "content": "Yes."}]
    return [{"role": "assistant", "tool_calls": [{"function": move}]}]


INPUTS = {
    "small": Input(),
    "10,000 tasks": Input(tasks=10_000),
    "500 turns": Input(tasks=1, turns=500),
    "1 GB seed": Input(seed_mb=1000),
    "1 MB results": Input(result_kb=1000),
}


def gymnasium(given: Input, suite: str = "suite") -> int:
    import agentgym_eval as ag

    env, passed = ag.make(suite), 0
    for task in env.suite.tasks:
        env.reset(options={"task": task.id})
        for move in given.moves():
            passed += int(env.step(move)[1])
    return passed


def vector(given: Input) -> int:
    import gymnasium as gym

    width, passed = min(given.tasks, 100), 0
    envs = gym.make_vec("agentgym/Retail-v0", width, suite="suite")
    for batch in range(given.tasks // width):
        envs.reset(seed=batch * width)
        for move in given.moves():
            passed += int(envs.step([move] * width)[1].sum())
    return passed


def evaluate(given: Input, agent: Any = None) -> int:
    import agentgym_eval as ag

    async def scripted(chat: Any) -> None:
        for move in given.moves():
            await chat.step(move)

    return ag.evaluate(
        "suite",
        agent or scripted,
        quiet=True,
        ledger="other.db" if agent else ".agentgym/ledger.db",
    ).passed


def failing(given: Input) -> int:
    """Every trial writes the wrong text, so each needs a cause. `failures` reads this run."""
    import agentgym_eval as ag

    wrong = WRITE | {"arguments": {"id": 1, "text": "wrong"}}

    async def scripted(chat: Any) -> None:
        for move in given.moves():
            await chat.step(wrong if move == WRITE else move)

    run = ag.evaluate("suite", scripted, quiet=True, ledger="failed.db")
    return run.scored - run.passed


def searches(given: Input) -> int:
    """Each turn of one episode ranks, greps and reads."""
    import agentgym_eval as ag

    env = ag.make("desk", user=None, observe="new")
    env.reset()
    for turn in range(given.turns):
        number = turn % given.tasks
        for name, arguments in [
            ("search_articles", {"query": f"keep topic{number:05}"}),
            ("grep_articles", {"pattern": f"topic{number:05} s.fe"}),
            ("read_article", {"id": f"a{number}"}),
        ]:
            messages, *_ = env.step({"name": name, "arguments": arguments})
            first_line = messages[-1]["content"].partition("\n")[0]
            expect(f"the first hit of {name}", first_line, f"Title: Article {number}")
    return given.tasks


def rollouts(given: Input) -> int:
    from rollouts import Bytes

    import agentgym_eval as ag
    from agentgym_eval import rl

    sampler = rl.Sampler(ag.make("suite"), Bytes(), 10**9)
    texts = [
        move if isinstance(move, str) else f"<tool_call>{json.dumps(move)}</tool_call>"
        for move in given.moves()
    ]

    async def play(seed: int) -> int:
        turns = iter(texts)

        async def generate(ids: list[int], room: int) -> tuple[list[int], None]:
            return [*next(turns).encode(), Bytes.eos_token_id], None

        return int((await sampler.rollout(generate, seed)).reward == 1)

    async def play_all() -> int:
        return sum([await play(seed) for seed in range(given.tasks)])

    return asyncio.run(play_all())


def openenv(given: Input) -> int:
    """The client's time is counted too, as it shares the process."""
    from aiohttp.test_utils import TestClient, TestServer

    import agentgym_eval as ag
    from agentgym_eval.integrations.openenv import application

    async def play() -> int:
        passed = 0
        async with TestClient(TestServer(application(ag.make("suite")))) as client:
            socket = await client.ws_connect("/ws", max_msg_size=0)
            for number in range(given.tasks):
                await socket.send_json({"type": "reset", "data": {"task": f"t{number}"}})
                await socket.receive_json()
                for move in given.moves():
                    action = {"text": move} if isinstance(move, str) else move
                    await socket.send_json({"type": "step", "data": action})
                    passed += int((await socket.receive_json())["data"]["reward"])
        return passed

    return asyncio.run(play())


def mcp(given: Input) -> int:
    """The client's time is counted too, as it shares the process."""
    from mcp import Client

    from agentgym_eval.integrations.mcp import Host
    from agentgym_eval.integrations.mcp.server import server

    async def play() -> int:
        host = await Host.open("suite", ledger="other.db")
        async with Client(server(host, None)) as client:
            for _ in range(given.tasks):
                await client.call_tool("start_episode")
                for move in given.moves():
                    await client.call_tool(
                        **{"name": "say_to_user", "arguments": {"text": move}}
                        if isinstance(move, str)
                        else move
                    )
        await host.close("finished")
        return host.run.passed

    return asyncio.run(play())


def with_model(agent: str) -> Callable[[Input], int]:
    return lambda given: evaluate(given, agent)


def command(line: str) -> Callable[[Input], int]:
    """These read the run that `evaluate` stored, and each other's files.

    Any exit status but 0 raises.
    """

    def run(given: Input) -> int:
        from agentgym_command import main
        from agentgym_eval.runs.ledger import DEFAULT_LEDGER, Ledger

        first = Ledger(DEFAULT_LEDGER).runs()[0][0] if "FIRST" in line else ""
        with (
            Path("typed.txt").open() as sys.stdin,
            contextlib.redirect_stdout(output := io.StringIO()),
            contextlib.redirect_stderr(output),
        ):
            try:
                main(line.replace("FIRST", first).split(), standalone_mode=False)
            except SystemExit as stop:
                expect(f"exit status of {line}, after {output.getvalue()[-500:]}", stop.code, 0)
        return given.tasks

    return run


COMMANDS = {
    "runs": "",
    "report": "",
    "report --html": "report.html",
    "report --junit": "report.xml --markdown report.md",
    "failures": "--ledger failed.db",
    "show": "",
    "health": "",
    "baseline": "--out baseline.json",
    "merge": ".agentgym/ledger.db --ledger merged.db",
    "export": "--out spans.jsonl --content",
    "dataset": "--out dataset.jsonl",
    "monitor": "spans.jsonl --suite suite",
    "task from-trace": ".agentgym/ledger.db --suite suite --id t0 --out incident.yaml",
    "regrade": "",
    "compare": "FIRST",
    "regrade --judge": "openai/judge",
    "label": "--import labels.csv --freeze frozen.jsonl",
    "calibrate": "frozen.jsonl --judge openai/judge",
    "review": "--judge openai/reviewer",
    "grade": "conversations.jsonl --suite suite --ledger other.db",
    "audit": "suite",
    "run --trials 2": "suite --agent reference --ledger other.db",
    "plan": "-k 2 --ledger other.db",
    "resume --trials 3": "--ledger other.db",
    "approve": "--ledger other.db --output approved.yaml",
    "gate": "suite --agent reference --baseline baseline.json --ledger other.db",
    "play": "suite --task t0",
}
FRAMEWORKS = ["openai_agents", "langchain", "pydantic_ai"]
JOBS: dict[str, Callable[[Input], int]] = {
    "Gymnasium": gymnasium,
    "vector env": vector,
    "for_each": lambda given: gymnasium(given, "template"),
    "search tools": searches,
    "Sampler.rollout": rollouts,
    "OpenEnv": openenv,
    "evaluate": evaluate,
    "evaluate, all failing": failing,
    **{name: command(f"{name} {arguments}") for name, arguments in COMMANDS.items()},
    "MCP": mcp,
    "model agent": with_model("openai/gpt-6-luna"),
} | {name: with_model(f"{ROOT}/examples/frameworks/with_{name}.py:agent") for name in FRAMEWORKS}
# These would only measure other libraries, for many minutes. And one task is no pilot for a plan.
LEFT_OUT = {"10,000 tasks": {"MCP", "model agent", *FRAMEWORKS}, "500 turns": {"plan", *FRAMEWORKS}}
LEFT_OUT["1 GB seed"] = {"task from-trace"}  # past its limit
IMPORTS = {
    "OpenEnv": ["aiohttp.test_utils"],
    "MCP": ["mcp", "agentgym_eval.integrations.mcp.server"],
    **dict.fromkeys(
        ["model agent", "regrade --judge", "calibrate", "review"],
        ("openai", "aiohttp", "genai_prices"),
    ),
    "openai_agents": ["agents", "genai_prices"],
    "langchain": ["langchain.agents", "langchain_openai", "genai_prices"],
    "pydantic_ai": ["pydantic_ai.models.openai"],
}


def timed(job: str, given: Input) -> tuple[float, float]:
    """Return CPU seconds and peak MB."""
    runs = ["agentgym_eval.runs.runner", "agentgym_eval.runs.regrades"]
    for module in [*runs, "scipy.special", "sqlite_utils", *IMPORTS.get(job, [])]:
        import_module(module)
    start = time.process_time()
    expect(f"tasks passed through {job}", JOBS[job](given), given.tasks)
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


@contextlib.contextmanager
def model_playing(moves: list[Any]) -> Iterator[None]:
    sys.path.append(str(ROOT / "tests"))

    def next_move(request: Any) -> Any:
        history = request.get("messages") or request["input"]
        return moves[
            sum(
                item.get("role") == "assistant" or item.get("type") == "function_call"
                for item in history
            )
        ]

    def verdict(request: Any) -> str:
        case = json.loads(request["input"][-1]["content"])
        return json.dumps({"explanation": "It is.", "verdict": "pass", "case_id": case["case_id"]})

    with import_module("model_server").ModelServer() as server:
        # A hosted model keeps its connections open, so we should not pay for one with each request.
        server.RequestHandlerClass.protocol_version = "HTTP/1.1"
        server.RequestHandlerClass.disable_nagle_algorithm = True
        server.scripts = defaultdict(lambda: deque([next_move]))  # whatever the model is called
        server.model("judge", verdict)
        server.model("reviewer", '{"problems": []}')
        server.requests = defaultdict(lambda: deque(maxlen=1))
        os.environ.update(OPENAI_BASE_URL=server.url, OPENAI_API_KEY="unused")
        yield


def main() -> None:
    names, cells = sys.argv[1:] or list(INPUTS), defaultdict(list)
    for name in names:
        given = INPUTS[name]
        with TemporaryDirectory() as folder, contextlib.chdir(folder), model_playing(given.moves()):
            given.write()
            peak = 0.0
            for job in JOBS:
                if job in LEFT_OUT.get(name, ()):
                    cells[job].append("")
                    continue
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    seconds, megabytes = pool.submit(timed, job, given).result()
                print(f"{given} {job}: {seconds:.2f} s, {megabytes:.0f} MB", file=sys.stderr)
                cells[job].append(f"{seconds:.2f}")
                peak = max(peak, megabytes)
            cells["peak MB of any"].append(f"{peak:,.0f}")
    for row in [
        ["", *names],
        ["---"] * (1 + len(names)),
        *([job, *row] for job, row in cells.items()),
    ]:
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
