import argparse
import collections
import datetime
import gc
import hashlib
import http
import json
import operator
import re
import string
import subprocess
import sys
import time
import types
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction
from functools import partial
from pathlib import Path

import httpx
import numpy
import pytest
from helpers import edit

from agentgym_eval._util.syntax import parse_python
from agentgym_eval.agents import choose_agent

FILES = {
    "bot.py": """
import os
from pathlib import Path
from shop_parts import first

async def agent(chat):
    import shop_late
    Path("log.txt").write_text(
        os.environ.get("SHOP_MODEL", "") + os.environ.get("SHOP_API_KEY", "")
    )
    return Path("greeting.md").read_text()

async def other(chat): ...
""",
    "shop_parts/__init__.py": "",
    "shop_parts/first.py": "from .second import WORD",
    "shop_parts/second.py": "WORD = 'old'\nFOLDER = 'prompts'",
    "shop_parts/prompts/refunds.txt": "old",
    "shop_late.py": "WORD = 'old'",
    "greeting.md": "old",
    "uv.lock": "old",
    "unrelated.py": "WORD = 'old'",
    "log.txt": "old",
}


def identity(agent="bot.py:agent"):
    found = choose_agent(agent)
    return found.version, found.settings


@pytest.fixture(autouse=True)
def project(isolated):
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    yield
    for name in [name for name in sys.modules if name.startswith("shop_")]:
        del sys.modules[name]


@pytest.mark.parametrize("file", [name for name, text in FILES.items() if "old" in text])
def test_an_agent_changes_with_what_it_imports_and_reads_and_with_nothing_else(file):
    before = identity()
    edit(Path(file), "old", "new")
    assert (identity() == before) == (file in ["unrelated.py", "log.txt"])


@pytest.mark.parametrize(
    ("code", "file"),
    [
        ('(HERE / "texts" / f"{chat.task}.md").read_text()', "texts/support.md"),
        ('[file.read_text() for file in (HERE / "texts").glob("*.md")]', "texts/support.md"),
        ('[file.read_text() for file in Path("texts").rglob("SKILL.md")]', "texts/a/SKILL.md"),
        ('chat.loader("texts").get_template("main.j2")', "texts/rules.j2"),
        ('open(chat.parse(open("config.yaml"))["prompt"])', "texts/support.md"),
        ('Path(__file__).with_suffix(".md").read_text()', "reader.md"),
        ('open("few_shot.jsonl")', "few_shot.jsonl"),
    ],
)
def test_a_prompt_counts_however_it_is_loaded_but_an_output_does_not(code, file):
    files = {
        "reader.py": "from pathlib import Path\nHERE = Path(__file__).parent\n"
        f"async def agent(chat):\n    open('seen.json', 'w')\n    return {code}",
        "texts/main.j2": '{% include "rules.j2" %}',
        "config.yaml": "prompt: texts/support.md",
        file: "old",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    before = identity("reader.py:agent")
    for output in ["seen.json", "baseline.json", "summary.md", "texts/trial-1.json"]:
        Path(output).write_text("new")
    assert identity("reader.py:agent") == before
    edit(Path(file), "old", "new")
    assert identity("reader.py:agent") != before


def test_a_setting_in_the_environment_counts_but_a_key_does_not(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "first")
    version, settings = identity()
    monkeypatch.setenv("SHOP_API_KEY", "rotated")
    assert identity() == (version, settings)
    monkeypatch.setenv("SHOP_MODEL", "larger")
    assert identity()[0] == version, "a run can still be resumed"
    assert identity()[1] != settings


def test_agents_from_one_file_are_told_apart():
    def make(config):
        return lambda chat: config

    class Bot:
        def __init__(self, prompt):
            self.prompt = prompt

        def __call__(self, chat, temperature=0): ...

    def agents():
        return [
            make({"t": 0}),
            make({"t": 1}),
            Bot("a"),
            Bot("b"),
            partial(Bot("a"), temperature=1),
        ]

    found = [identity(agent) for agent in [*agents(), "bot.py:agent", "bot.py:other"]]
    assert len(set(found)) == len(found)
    assert [identity(agent) for agent in agents()] == found[:5]


def holding(value):
    return lambda chat: value


class Slotted:
    __slots__ = ("rate",)

    def __init__(self, rate):
        self.rate = rate


@pytest.mark.parametrize(
    "make",
    [
        lambda n: argparse.Namespace(rate=n),
        lambda n: types.SimpleNamespace(rate=n),
        lambda n: Path(f"prompt{n}"),
        Decimal,
        Fraction,
        Slotted,
        range,
        bytes,
        lambda n: {n},
        lambda n: datetime.date(2027, 1, n),
        lambda n: collections.deque([n]),
        lambda n: re.compile(str(n)),
        lambda n: string.Template(str(n)),
        lambda n: numpy.array([n]),
        lambda n: [int, float][n - 1],
        lambda n: [min, max][n - 1],
        lambda n: http.HTTPStatus(200 + n),
        lambda n: operator.itemgetter(n),
        lambda n: httpx.Client(base_url=f"http://localhost:{n}"),
        lambda n: json.loads("[" * 30 + str(n) + "]" * 30),
    ],
)
def test_closures_that_differ_in_any_value_are_different_agents(make):
    assert identity(holding(make(1))) == identity(holding(make(1))) != identity(holding(make(2)))


def test_a_value_that_cannot_be_read_is_like_no_other():
    assert identity(holding(hashlib.sha256(b"a"))) != identity(holding(hashlib.sha256(b"b")))


@pytest.mark.slow
def test_an_agent_with_clients_and_locks_is_the_same_in_every_process():
    Path("busy.py").write_text("""
import asyncio, collections, concurrent.futures, itertools, logging, os, pathlib, random
import sqlite3, threading
import anthropic, httpx, openai
HELD = [
    openai.AsyncOpenAI(api_key=str(os.getpid())),
    anthropic.Anthropic(api_key=str(os.getpid())), httpx.Client(),
    logging.getLogger(__name__), threading.Lock(), asyncio.Semaphore(3),
    itertools.count(), collections.Counter(),
    random.Random(), sqlite3.connect(":memory:"), concurrent.futures.ThreadPoolExecutor(),
    object(), os.environ,
    {"a", "b", "c"}, pathlib.Path(__file__),
]
def agent(chat): return HELD
""")
    code = (
        "from agentgym_eval.agents import choose_agent as c; "
        "a = c('busy.py:agent'); print(a.version, a.settings)"
    )
    printed = [subprocess.check_output([sys.executable, "-c", code]) for _ in range(2)]
    assert printed[0] == printed[1]


def test_threads_can_read_code_at_the_same_time():
    def let_another_thread_in(*_):
        time.sleep(0.001)

    def parse(depth):
        return parse(depth - 1) if depth else len(parse_python("x = [f(1)]\n" * 2000).body)

    gc.callbacks.append(let_another_thread_in)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(parse, range(4))) == [2000] * 4
    finally:
        gc.callbacks.remove(let_another_thread_in)
