"""What does not fit the domain of `wide.py`, at a usual size and at ten times that.

Run it with: `python perf/tenfold.py [ROW ...]`. It needs Linux, bubblewrap, git and PostgreSQL.

Each row has a function that writes its made-up input and one that does the job. The job runs in a
fresh process, and is timed with every process below it. A model is played by the tests' loopback
server, whose time is not counted.
"""

import asyncio
import contextlib
import io
import json
import multiprocessing
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from coding import adopt_orphans, tree_seconds
from measure import expect
from wide import ROOT, model_playing

import agentgym_eval as ag
from agentgym_command import main as command_line

sys.path.append(str(ROOT / "tests"))
import toy_repository

UNLIMITED = {"max_steps": 99_999}


class Row(NamedTuple):
    what: str
    usual: int
    write: Callable[[int], list[Any] | None] | None
    """Writes the input of a size. It returns the model's moves, if the job needs a model."""
    job: Callable[[int], None]


def write_json(name: str, value: object) -> None:
    toy_repository.write(".", {name: json.dumps(value)})


def agentgym(line: str) -> str:
    """Run a command in this process and return its output. Any exit status but 0 raises."""
    output = io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        try:
            command_line(line.split(), standalone_mode=False)
        except SystemExit as stop:
            expect(f"exit status of {line}, after {output.getvalue()[-500:]}", stop.code, 0)
    return output.getvalue()


def passes(count: int, suite: Any, agent: Any, **options: Any) -> None:
    run = ag.evaluate(suite, agent, quiet=True, **options)
    reasons = {trial.reason for trial in run.trials if not trial.passed}
    expect(f"passed trials, beside {reasons}", run.passed, count)


# Apps and PostgreSQL


def dump(tables: int, rows: int, inserts: bool = False) -> str:
    """A shop as `pg_dump` writes it: tables, then their rows, and then keys."""
    parts = ["--\n-- PostgreSQL database dump\n--\n"]
    parts.append("CREATE TABLE public.orders (id text PRIMARY KEY, status text);")
    parts.append("INSERT INTO public.orders VALUES ('ORD-1', 'paid');")
    names = [f"public.t{number}" for number in range(tables)]
    parts += [f"CREATE TABLE {name} (id integer, parent integer, note text);" for name in names]
    for name in names:
        if inserts:
            parts += [f"INSERT INTO {name} VALUES ({n}, {n}, 'note {n:080}');" for n in range(rows)]
        else:
            parts.append(f"COPY {name} (id, parent, note) FROM stdin;")
            parts += [f"{n}\t{n}\tnote {n:080}" for n in range(rows)]
            parts.append("\\.")
    parts += [f"ALTER TABLE ONLY {name} ADD PRIMARY KEY (id);" for name in names]
    for name in names[1:]:
        parts.append(f"ALTER TABLE ONLY {name} ADD FOREIGN KEY (parent) REFERENCES public.t0(id);")
    return "\n".join([*parts, "-- PostgreSQL database dump complete\n"])


def write_app(engine: str, tables: int = 1, rows: int = 100, calls: int = 1) -> list[Any]:
    """The tests' toy shop, which looks an order up `calls` times and then refunds it."""
    Path("app").mkdir()
    shutil.copy(ROOT / "tests/toy_app.py", "app")
    if engine == "postgres":
        database = "seed.sql"
        Path("app", database).write_text(dump(tables, rows))
    else:
        database = "shop.db"
        with contextlib.closing(sqlite3.connect(f"app/{database}")) as db, db:
            db.execute("CREATE TABLE orders (id text PRIMARY KEY, status text)")
            db.execute("INSERT INTO orders VALUES ('ORD-1', 'paid')")
            db.execute("CREATE TABLE notes (id integer PRIMARY KEY, note text)")
            db.executemany("INSERT INTO notes VALUES (?, ?)", ((n, "x" * 90) for n in range(rows)))
    chat = {"post": "/", "json": {"id": "$conversation", "message": "$text"}, "reply": "reply"}
    app = {"start": "python toy_app.py", "database": database, "chat": chat, "settle": 0}
    app |= {"writes": ["issue_refund"], "lanes": 1}
    write_json("app/suite.yaml", {"app": app, "user": "scripted", "budgets": UNLIMITED})
    graders = {
        "outcome": [{"changes": [{"update": "orders", "id": "ORD-1", "status": "refunded"}]}]
    }
    write_json("app/tasks.yaml", [{"id": "refund", "user": "Refund ORD-1", "graders": graders}])
    names = ["get_order"] * calls + ["issue_refund"]
    moves = [{"name": name, "arguments": {"order_id": "ORD-1"}} for name in names]
    return [*moves, "I have refunded ORD-1.", "Goodbye."]


def play_app(trials: int) -> None:
    passes(trials, "app", "app", trials=trials)


def write_dump(tables: int, rows: int, inserts: bool = False) -> None:
    Path("seed.sql").write_text(dump(tables, rows, inserts))


def load_dump(tables: int, rows: int) -> None:
    from agentgym_eval.worlds.postgres import Postgres

    with Postgres("seed.sql", folder=".").world().open() as db:
        found = db.execute(f"SELECT count(*) FROM t{tables - 1}").fetchone()
    expect("rows of the last table", found[0], rows)


def change_rows(rows: int) -> None:
    """One call changes every row of a table, and the task lists each change."""
    from agentgym_eval.worlds.postgres import Postgres

    shop = ag.Domain("shop", world=Postgres("seed.sql", folder="."))

    @shop.tool(writes=True)
    def clear(db: Any) -> str:
        """Clear every note."""
        db.execute("UPDATE t0 SET note = 'none'")
        return "Cleared."

    async def agent(chat: ag.Chat) -> None:
        await chat.call("clear")
        await chat.say("That is done.")

    changes = [{"update": "t0", "id": number, "note": "none"} for number in range(rows)]
    task = ag.Task("clear", user="Clear my notes.", graders=[{"changes": changes}])
    passes(5, ag.Suite(shop, [task]), agent, user="scripted", trials=5)


# Models and tools from elsewhere


def conversation(calls: int) -> list[Any]:
    return [{"name": "look", "arguments": {"id": number}} for number in range(calls)] + ["Done."]


def through_tap(calls: int) -> None:
    """The client's time is counted too, as it shares the process."""
    import aiohttp
    import orjson

    from agentgym_eval.tap import Tap

    async def talk() -> None:
        tap = await Tap.start()
        traffic = tap.begin()
        messages = [{"role": "user", "content": "Look everything up."}]
        async with aiohttp.ClientSession(headers={"authorization": f"Bearer {tap.key}"}) as client:
            for _ in range(calls + 1):
                body = orjson.dumps({"model": "gpt-6-luna", "messages": messages})
                async with client.post(f"{tap.openai_url}/chat/completions", data=body) as answer:
                    messages.append((await answer.json())["choices"][0]["message"])
                for call in messages[-1].get("tool_calls") or []:
                    result = {"role": "tool", "tool_call_id": call["id"], "content": "a row " * 170}
                    messages.append(result)
        await tap.end()
        await tap.close()
        expect("what the tap missed", traffic.unseen, [])
        expect("messages that it saw", len(traffic.messages), 2 * calls + 1)

    asyncio.run(talk())


LOOKING = '''
import agentgym_eval as ag

desk = ag.Domain("desk", policy="Look things up.")

@desk.tool(writes=False)
def look(id: int) -> str:
    """Look a record up."""
    return "a row " * 170
'''


def write_looking(calls: int, **fields: Any) -> list[Any]:
    Path("desk.py").write_text(LOOKING)
    task = {"id": "look", "domain": "desk.py:desk", "user": "Look.", "budgets": UNLIMITED}
    write_json("look.json", task | {"graders": {"trajectory": [{"must_call": "look"}]}} | fields)
    return [*conversation(calls), "Goodbye."]


def write_recorded(calls: int) -> None:
    write_looking(calls, recorded=[call | {"result": "kept"} for call in conversation(calls)[:-1]])


def play_recorded(calls: int) -> None:
    async def agent(chat: ag.Chat) -> None:
        for number in range(calls):
            expect("the reply", await chat.call("look", {"id": number}), "kept")
        await chat.say("Done.")

    passes(5, "look.json", agent, user="scripted", trials=5)


def fill_and_replay_cache(trials: int) -> None:
    for _ in range(2):
        passes(trials, "look.json", "openai/gpt-6-luna", user="scripted", trials=trials, cache=True)


def write_responses_log(calls: int) -> None:
    write_looking(calls)
    items: list[Any] = [{"role": "user", "content": "Look."}]
    for number in range(calls):
        call = {"call_id": f"c{number}", "name": "look", "arguments": json.dumps({"id": number})}
        items.append({"type": "function_call"} | call)
        items.append({"type": "function_call_output", "call_id": f"c{number}", "output": "a row"})
    items.append({"role": "assistant", "content": "Done."})
    Path("log.jsonl").write_text(f"{json.dumps({'task': 'look', 'messages': items})}\n" * 10)


def grade_responses_log(calls: int) -> None:
    agentgym("grade log.jsonl --suite look.json")
    expect("calls", len(ag.load_run().trials[0].actions), calls)


def write_openapi(operations: int) -> None:
    """Each body has 20 fields and refers to other schemas, some of which refer back."""
    import yaml

    def ref(number: int) -> dict[str, str]:
        return {"$ref": f"#/components/schemas/S{number}"}

    paths, schemas = {}, {}
    for number in range(operations):
        fields = {f"f{n}": {"type": "string", "description": f"Field {n}."} for n in range(20)}
        fields |= {"parent": ref(number // 2), "owner": ref(number // 7)}
        schemas[f"S{number}"] = {"type": "object", "properties": fields}
        operation = {
            "operationId": f"change_{number}",
            "summary": "Change a record.",
            "parameters": [{"name": "id", "in": "path", "schema": {"type": "string"}}],
            "requestBody": {"content": {"application/json": {"schema": ref(number)}}},
        }
        paths[f"/things{number}/{{id}}"] = {"post": operation}
    document = {"openapi": "3.1.0", "paths": paths, "components": {"schemas": schemas}}
    Path("openapi.yaml").write_text(yaml.dump(document, Dumper=yaml.CSafeDumper))


def load_openapi(operations: int) -> None:
    from agentgym_eval.integrations.openapi import add_openapi_tools

    domain = ag.Domain("things")
    add_openapi_tools(domain, Path("openapi.yaml").resolve(), url=os.environ["OPENAI_BASE_URL"])
    task = ag.Task("t", user="Hello.", graders=[{"must_call": "change_0"}])
    _, info = ag.make(ag.Suite(domain, [task])).reset()
    expect("tools", len(info["tools"]), operations)


# tau2's files


def write_tau2_run(trials: int) -> None:
    """A retail folder whose tasks each read ten orders and cancel one, and four trials of each."""
    from agentgym_eval.envs.retail import world

    db = world.generate(customers=200, seed=0)
    pending = [id for id, order in db["orders"].items() if order["status"] == "pending"]
    tasks = []
    for number in range(trials // 4):
        ids = [pending[(number + step) % len(pending)] for step in range(10)]
        actions = [{"name": "get_order_details", "arguments": {"order_id": id}} for id in ids]
        arguments = {"order_id": ids[0], "reason": "no longer needed"}
        actions.append({"name": "cancel_pending_order", "arguments": arguments})
        task = {"id": str(number), "user_scenario": {"instructions": "Cancel my order."}}
        tasks.append(task | {"evaluation_criteria": {"actions": actions}})
    write_json("shop/db.json", db)
    write_json("shop/tasks.json", tasks)
    Path("shop/policy.md").write_text("Cancel what is pending.")
    passes(trials, "shop", "reference", trials=4)


def export_tau2(trials: int) -> None:
    output = agentgym("export --format tau2 --out results.json")
    expect("trials written", f"Wrote {trials} trials" in output.replace(",", ""), True)


def write_tau2_results(trials: int) -> None:
    write_tau2_run(trials)
    export_tau2(trials)


def grade_tau2(trials: int) -> None:
    agentgym("grade results.json --suite shop")
    expect("passed trials", ag.load_run().passed, trials)


# Coding


def write_history(fixes: int, others: int = 0, files: int = 20) -> None:
    """A repository in which each fix has a test. The other commits change only code."""
    commits = [{f"package/module{n}.py": f"VALUE_{n} = {n}\n" * 50 for n in range(files)}]
    commits[0] |= {f"sums{n}.py": f"def times(x):\n    return x + {n}\n" for n in range(fixes)}
    for n in range(fixes):
        test = f"import sums{n}\n\ndef test_it():\n    assert sums{n}.times(7) == {7 * (n + 2)}\n"
        fix = f"def times(x):\n    return x * {n + 2}\n"
        commits.append({f"sums{n}.py": fix, f"tests/test_sums{n}.py": test})
    commits += [{"package/module0.py": f"VALUE_0 = {n}\n"} for n in range(others)]
    lines = []
    for number, contents in enumerate(commits):
        message = "Multiplying gives the wrong answer for seven, since it adds a number instead"
        lines.append(
            f"commit refs/heads/main\ncommitter A <a@localhost> {1.7e9 + number:.0f} +0000"
        )
        lines.append(f"data {len(message)}\n{message}")
        lines += [
            f"M 644 inline {name}\ndata {len(text)}\n{text}" for name, text in contents.items()
        ]
    subprocess.run(["git", "init", "-q", "-b", "main", "repo"], check=True)
    script = "\n".join(lines).encode()
    subprocess.run(["git", "-C", "repo", "fast-import", "--quiet"], input=script, check=True)
    import_module("test_coding_mining").make_python("python")


def mine(count: int) -> None:
    """The environment is ready-made, since building one would time uv and a package index."""
    from agentgym_eval.envs.coding.making import verifying

    verifying.environment = lambda *wanted: Path("python/bin/python").absolute()
    agentgym(f"coding mine repo --count {count} --jobs 1 --out mined")
    expect("tasks", len(list(Path("mined/tasks").iterdir())), count)


def write_instances(count: int) -> None:
    def patch(path: str) -> str:
        head = f"diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n@@ -1,0 +1,40 @@\n"
        return head + "".join(f"+value_{line} = compute({line})\n" for line in range(40))

    with Path("instances.jsonl").open("w") as file:
        for number in range(count):
            tests = [f"tests/test_{number}.py::test_case[{n}]" for n in range(120)]
            instance = {
                "instance_id": f"shop__shop-{number}",
                "repo": "shop/shop",
                "base_commit": f"{number:040x}",
                "patch": patch("shop/core.py"),
                "test_patch": patch(f"tests/test_{number}.py"),
                "problem_statement": "The total is wrong after a refund.\n" * 50,
                "FAIL_TO_PASS": json.dumps(tests[:2]),
                "PASS_TO_PASS": json.dumps(tests[2:]),
            }
            print(json.dumps(instance), file=file)


def import_instances(count: int) -> None:
    agentgym("coding import instances.jsonl --out swe.yaml")
    expect("tasks", len(ag.Document(Path("swe.yaml")).data), count)


def write_command_line(commands: int) -> list[Any]:
    toy_repository.toy()
    Path("tiny").mkdir()
    shutil.copy(ROOT / "tests/tiny_agent.py", "tiny")
    Path("tiny.yaml").write_text("install: tiny\ncommand: python3 -I -S $INSTALL/tiny_agent.py\n")
    lines = [f"seq {number} {number + 250}" for number in range(commands - 1)]
    lines.append(toy_repository.FIX)
    return [*({"name": "sh", "arguments": {"command": line}} for line in lines), "Done."]


def play_command_line(trials: int) -> None:
    passes(trials, "toy.json", "tiny.yaml", trials=trials, budgets=UNLIMITED)


# Training and comparing


def generate_returns(count: int) -> None:
    agentgym(f"generate returns --count {count} --seed 7 --out private")
    expect("tasks", len(ag.load_suite("private").all_tasks), count)


def follow_curriculum(groups: int) -> None:
    """Every episode passes, which is when the most seeds are tried for each that is kept."""
    from agentgym_eval import rl

    env = ag.make("retail", split="train").unwrapped
    curriculum = rl.Curriculum(env)
    for _ in range(groups // 10):
        tasks = [env.task_of(seed).id for seed in curriculum.seeds(10) for _ in range(8)]
        curriculum.record(tasks, [1] * len(tasks))
    expect("draws", curriculum.state()["draws"], groups)


def write_runs(runs: int, tasks: int) -> None:
    Path("desk.py").write_text(LOOKING)
    task = {"domain": "desk.py:desk", "user": "Look.", "reference": conversation(1)[:1]}
    task["graders"] = {"trajectory": [{"must_call": "look"}]}
    write_json("look.json", [task | {"id": f"t{number}"} for number in range(tasks)])
    suite = ag.load_suite("look.json")
    agents = [f"flaky:{(number + 1) / (runs + 1):.3f}" for number in range(runs)]
    ids = [ag.evaluate(suite, agent, trials=2, quiet=True).id for agent in agents]
    Path("runs.txt").write_text(" ".join(ids))


def scoreboard(_: int) -> None:
    ids = Path("runs.txt").read_text()
    agentgym(f"compare {ids} --markdown card.md --csv card.csv --html card.html")
    expect("lines of the table", Path("card.csv").read_text().count("flaky"), len(ids.split()))


ROWS = {
    "app-sqlite-trials": Row(
        "An app on SQLite: trials", 3, lambda n: write_app("sqlite"), play_app
    ),
    "app-sqlite-rows": Row(
        "3 trials of it: rows",
        100_000,
        lambda n: write_app("sqlite", rows=n),
        lambda n: play_app(3),
    ),
    "app-calls": Row(
        "1 trial of it: calls", 30, lambda n: write_app("sqlite", calls=n), lambda n: play_app(1)
    ),
    "app-postgres-trials": Row(
        "An app on PostgreSQL: trials", 3, lambda n: write_app("postgres"), play_app
    ),
    "app-postgres-rows": Row(
        "3 trials of it: rows",
        100_000,
        lambda n: write_app("postgres", rows=n),
        lambda n: play_app(3),
    ),
    "app-postgres-tables": Row(
        "3 trials of it: tables",
        50,
        lambda n: write_app("postgres", tables=n),
        lambda n: play_app(3),
    ),
    "dump": Row(
        "Loading a `pg_dump`: rows",
        100_000,
        lambda n: write_dump(10, n // 10),
        lambda n: load_dump(10, n // 10),
    ),
    "dump-inserts": Row(
        "The same with `--inserts`: rows",
        10_000,
        lambda n: write_dump(10, n // 10, inserts=True),
        lambda n: load_dump(10, n // 10),
    ),
    "changes": Row(
        "5 trials on PostgreSQL: rows in `changes`", 100, lambda n: write_dump(1, n), change_rows
    ),
    "tap": Row("The tap: calls in a conversation", 50, conversation, through_tap),
    "cache": Row(
        "Filling and replaying `--cache`: trials",
        20,
        lambda n: write_looking(10),
        fill_and_replay_cache,
    ),
    "recorded": Row("5 trials: `recorded` calls", 50, write_recorded, play_recorded),
    "responses-log": Row(
        "`grade` of 10 Responses logs: calls", 100, write_responses_log, grade_responses_log
    ),
    "openapi": Row("An OpenAPI document: operations", 50, write_openapi, load_openapi),
    "tau2-export": Row("`export --format tau2`: trials", 200, write_tau2_run, export_tau2),
    "tau2-grade": Row("`grade` of tau2's results: trials", 200, write_tau2_results, grade_tau2),
    "mine-tasks": Row("`coding mine`: tasks", 2, write_history, mine),
    "mine-commits": Row(
        "Mining 1 task: later commits", 100, lambda n: write_history(1, others=n), lambda n: mine(1)
    ),
    "mine-files": Row(
        "Mining 2 tasks: files", 500, lambda n: write_history(2, files=n), lambda n: mine(2)
    ),
    "swe-bench": Row("`coding import`: instances", 50, write_instances, import_instances),
    "command-line-trials": Row(
        "A command-line agent: trials", 2, lambda n: write_command_line(5), play_command_line
    ),
    "command-line-calls": Row(
        "1 trial of it: commands", 30, write_command_line, lambda n: play_command_line(1)
    ),
    "returns": Row("`generate returns`, and loading it: tasks", 50, None, generate_returns),
    "curriculum": Row("`rl.Curriculum` on retail: groups", 50, None, follow_curriculum),
    "scoreboard-runs": Row(
        "The table of `compare`: runs of 100 tasks", 4, lambda n: write_runs(n, 100), scoreboard
    ),
    "scoreboard-tasks": Row(
        "The same: tasks in 4 runs", 100, lambda n: write_runs(4, n), scoreboard
    ),
}


def timed(name: str, size: int) -> tuple[float, float]:
    """Return the CPU seconds of a job, and the peak MB of its own process."""
    for module in ["agentgym_eval.runs.runner", "scipy.special", "aiohttp.web", "genai_prices"]:
        import_module(module)
    adopt_orphans()
    start = tree_seconds()
    ROWS[name].job(size)
    seconds = tree_seconds() - start
    # Unlike ru_maxrss, this does not start from the size of the parent.
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return seconds, int(peak[0]) / 1024


def measure(name: str, size: int) -> tuple[float, float]:
    write = ROWS[name].write
    with TemporaryDirectory() as folder, contextlib.chdir(folder):
        moves = write(size) if write else None
        with (
            model_playing(moves or []),
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        ):
            return pool.submit(timed, name, size).result()


def main() -> None:
    names = sys.argv[1:] or list(ROWS)
    if not set(names) <= ROWS.keys():
        sys.exit(f"The rows are: {', '.join(ROWS)}")
    print("| Row | Job, and what grows | Usual size | CPU s | At ten times | Growth | Peak MB |")
    print("|---|---|---|---|---|---|---|")
    for name in names:
        row = ROWS[name]
        usual, usual_mb = measure(name, row.usual)
        large, large_mb = measure(name, row.usual * 10)
        print(
            f"| `{name}` | {row.what} | {row.usual:,} | {usual:.2f} | {large:.2f} "
            f"| {large / usual:.1f}x | {usual_mb:.0f}; {large_mb:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
