import sys
from functools import partial
from pathlib import Path

import pytest
from helpers import edit

from agentgym_eval.agents import choose_agent

FILES = {
    "bot.py": """
import os
from pathlib import Path
from shop_parts import first

async def agent(chat):
    import shop_late
    Path("log.txt").write_text(os.environ.get("SHOP_MODEL", "") + os.environ.get("SHOP_API_KEY", ""))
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


def test_a_setting_in_the_environment_counts_but_a_key_does_not(monkeypatch):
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
        return [make({"t": 0}), make({"t": 1}), Bot("a"), Bot("b"), partial(Bot("a"), temperature=1)]

    found = [identity(agent) for agent in [*agents(), "bot.py:agent", "bot.py:other"]]
    assert len(set(found)) == len(found)
    assert [identity(agent) for agent in agents()] == found[:5]
