"""Each file imports the modules beside it, and versions follow those imports."""

import importlib
import pickle
import sys
from pathlib import Path

import pytest
from helpers import edit

import agentgym_eval as ag
from agentgym_eval._util.imports import import_object
from agentgym_eval.agents import choose_agent

DOMAIN = '''
import agentgym_eval as ag
{top}
shop = ag.Domain("shop", state=dict)

@shop.tool(writes=True)
def pay(state) -> str:
    """Pay."""
    {inside}
    state["paid"] = pricing.PRICE
    return "paid"
'''
TASK = (
    "{id: t, domain: 'shop.py:shop', user: Pay, reference: [{name: pay}], graders: {outcome: [%s]}}"
)
WAYS = {
    "at the top": ("import pricing", "pass", "pricing.py"),
    "lazily": ("", "import pricing", "pricing.py"),
    "by name": ("import importlib", "pricing = importlib.import_module('pricing')", "pricing.py"),
    "from a package": ("import parts.front", "pricing = parts.front.pricing", "parts/pricing.py"),
    "from a plain folder": ("", "from loose import pricing", "loose/pricing.py"),
    "from an added folder": (
        "import os, sys; sys.path.insert(0, os.path.dirname(__file__) + '/lib')",
        "import pricing",
        "lib/pricing.py",
    ),
}


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop(
        "pricing", None
    )  # which keeps its name once a file has put its folder on the path


def write(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


def shop(folder, price, way="at the top", grader="matches_reference"):
    top, inside, file = WAYS[way]
    files = {
        "shop.py": DOMAIN.format(top=top, inside=inside),
        "task.yaml": TASK % grader,
        file: f"PRICE = {price}",
    }
    write(folder, files | {"parts/__init__.py": "", "parts/front.py": "from parts import pricing"})
    return folder


def paid(suite, **options):
    (trial,) = ag.evaluate(
        suite, "reference", user="none", ledger=None, quiet=True, **options
    ).trials
    assert trial.passed, trial.reason
    return trial.changes[0].after["value"]


@pytest.mark.parametrize("way", WAYS)
def test_each_suite_runs_its_own_neighbour(way):
    suites = [ag.load_suite(shop(name, price, way)) for name, price in [("a", 1), ("b", 2)]]
    assert [paid(suite) for suite in suites] == [1, 2]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("played", [True, False])
def test_an_edited_neighbour_is_run_again_and_moves_the_version(way, played):
    before = ag.load_suite(shop("a", 1, way))
    assert not played or paid("a") == 1
    assert ag.load_suite("a") is before
    edit(Path("a", WAYS[way][2]), "1", "22")
    after = ag.load_suite("a")
    assert paid(after) == 22
    assert after.version != before.version
    assert after.tasks[0].start_version == before.tasks[0].start_version


def test_a_worker_and_a_pickle_get_the_suites_own_neighbour():
    suites = [ag.load_suite(shop(name, price, "lazily")) for name, price in [("a", 1), ("b", 2)]]
    assert paid(suites[0]) == 1
    assert paid(pickle.loads(pickle.dumps(suites[1])), workers=2) == 2


def test_two_agents_have_their_own_prompts_and_versions():
    for name in ["old", "new"]:
        write(
            name,
            {
                "bot.py": "def agent(chat):\n import wording\n return wording.TEXT",
                "wording.py": f"TEXT={name!r}",
            },
        )
    assert [import_object(f"{name}/bot.py:agent")(None) for name in ["old", "new", "old"]] == [
        "old",
        "new",
        "old",
    ]
    assert choose_agent("old/bot.py:agent").version != choose_agent("new/bot.py:agent").version
    assert "wording" not in sys.modules


def test_a_suite_cannot_lean_on_another_suites_neighbour():
    ag.load_suite(shop("a", 1))
    Path(shop("b", 2), "pricing.py").unlink()
    with pytest.raises(ag.InputError, match="No module named 'pricing'"):
        ag.load_suite("b")


def test_what_files_share_is_one_module():
    uses = "import store, of_the_project"
    write(
        ".",
        {"a/one.py": uses, "a/two.py": f"{uses}, one", "a/store.py": "", "of_the_project.py": ""},
    )
    write("b", {"three.py": "import of_the_project"})
    assert (
        import_object("a/one.py:store")
        is import_object("a/two.py:store")
        is import_object("a/two.py:one").store
    )
    assert import_object("a/one.py:of_the_project") is import_object("b/three.py:of_the_project")


@pytest.mark.parametrize("host_first", [True, False])
def test_the_host_program_shares_a_module_on_its_path(monkeypatch, host_first):
    name = f"of_the_host_{host_first}"
    write("a", {"one.py": f"import {name} as store", f"{name}.py": ""})
    monkeypatch.syspath_prepend("a")
    if host_first:
        importlib.import_module(name)
    assert import_object("a/one.py:store") is importlib.import_module(name)


def test_a_library_finds_a_neighbour_by_its_name():
    text = """
import pickle, pkgutil
from unittest import mock
import kinds.money
def check():
    with mock.patch("kinds.money.RATE", 5):
        assert kinds.money.RATE == 5
    assert pickle.loads(b"ckinds.money\\nCoin\\n.") is kinds.money.Coin
    assert type(pickle.loads(pickle.dumps(kinds.money.Coin()))) is kinds.money.Coin
    return pkgutil.resolve_name("kinds.money:RATE")
"""
    for rate in [1, 2]:
        money = f"RATE = {rate}\nclass Coin: ..."
        write(f"s{rate}", {"one.py": text, "kinds/__init__.py": "", "kinds/money.py": money})
        assert import_object(f"s{rate}/one.py:check")() == rate


def test_a_file_that_failed_can_be_mended():
    write("a", {"one.py": "from store import VALUE", "store.py": "1 / 0"})
    with pytest.raises(ag.InputError, match="ZeroDivisionError"):
        import_object("a/one.py:VALUE")
    write("a", {"store.py": "VALUE = 3"})
    assert import_object("a/one.py:VALUE") == 3


def test_what_a_grader_imports_is_versioned_apart_from_the_grader():
    assert ag.load_suite(shop("plain", 1)).grader_imports == {"t": ""}
    shop("a", 1, grader="{python: 'check.py:check'}")
    write(
        "a",
        {"check.py": "def check(trial):\n import limit\n return limit.OK", "limit.py": "OK = True"},
    )
    before = ag.load_suite("a")
    edit(Path("a/limit.py"), "True", "False")
    after = ag.load_suite("a")
    assert (after.version, after.grader_versions) == (before.version, before.grader_versions)
    assert after.grader_imports["t"] != before.grader_imports["t"]
    assert after.grader_version != before.grader_version
