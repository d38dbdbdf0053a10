"""Mining a made-up history, and readying a checkout for its tests."""

import json
import random
import shutil
import venv
from datetime import date, timedelta
from pathlib import Path

import pytest
import yaml
from model_server import Raw
from toy_repository import BUGGY, HIDDEN, Session, commit, git, toy, write

import agentgym_eval as ag
from agentgym_eval.envs.coding.making import environments, mining, verifying
from agentgym_eval.envs.coding.making.fairness import leaked_lines, needed_names, not_given
from agentgym_eval.envs.coding.making.interface import interface
from agentgym_eval.envs.coding.making.issues import own_words, says_too_little
from agentgym_eval.envs.coding.making.project import project_at
from agentgym_eval.envs.coding.sandbox.interpreter import pytest_files
from agentgym_eval.envs.coding.sandbox.repository import Repository

pytestmark = pytest.mark.usefixtures("bubblewrap")

DOUBLE = "def double(x):\n    return x * 2\n"
WRONG = "Doubling gives the wrong answer for three, which should come to six"
HALF = "def half(x):\n    whole_part, _ = divmod(x, 2)\n    return whole_part\n"


def make_python(folder, files=()):
    """An environment with our pytest and these files, made without a package index."""
    venv.create(folder, symlinks=True)
    site = next(Path(folder).glob("lib/*/site-packages"))
    for path in pytest_files():
        copy = shutil.copytree if path.is_dir() else shutil.copy2
        copy(path, site / path.name)
    write(site, dict(files))
    return Path(folder, "bin/python").absolute()


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    plugin = "import pytest\n\n@pytest.fixture\ndef three():\n    return 3\n"
    return make_python(
        tmp_path_factory.mktemp("python"),
        {
            "numbers_plugin.py": plugin,
            "numbers_plugin-1.dist-info/METADATA": "Name: numbers-plugin\nVersion: 1\n",
            "numbers_plugin-1.dist-info/entry_points.txt": (
                "[pytest11]\nnumbers = numbers_plugin\nshuffle = pytest_randomly\n"
            ),
        },
    )


@pytest.fixture
def mine(agentgym, monkeypatch, python):
    monkeypatch.setattr(verifying, "environment", lambda *wanted: python)

    def run(count, *options, status=0):
        command = ["coding", "mine", "repo", "--count", count, "--out", "out", *options]
        return agentgym(*command, status=status).output

    return run


@pytest.fixture
def on(monkeypatch):
    def commit_on(day, message, files):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"{day}T12:00:00Z")
        return commit("repo", files, message)

    return commit_on


def checking(module, claim):
    return {
        f"tests/test_{module}.py": f"import {module}\n\ndef test_it(three):\n    assert {claim}\n"
    }


def log():
    entries = map(json.loads, Path("out/log.jsonl").read_text().splitlines())
    return {entry["commit"]: entry for entry in entries}


def task_in(file):
    return yaml.safe_load(Path(file).read_text())[0]


@pytest.mark.slow
def test_a_history_becomes_a_suite_that_is_split_by_date_and_can_be_continued(mine, on, agentgym):
    on("2023-01-01", "Start", {"calc.py": BUGGY, "twin.py": BUGGY, "other.py": "ZERO = 1\n"})
    zero = on(
        "2023-02-01",
        "The constant ZERO should be zero, as its name says, and not one\n\n"
        "Signed-off-by: A <a@localhost>",
        {"other.py": "ZERO = 0\n", "CHANGES.md": "ZERO is 0.\n"}
        | checking("other", "other.ZERO == 0"),
    )
    message = WRONG
    twin = on("2023-03-01", message, {"twin.py": DOUBLE} | checking("twin", "twin.double(3) == 6"))
    vague = on("2023-04-01", "Fix #12", {"a.py": "A = 1\n"} | checking("a", "a.A"))
    unfair = on("2023-05-01", message, {"b.py": "_X = 2\n"} | checking("b", "b._X == 2"))
    untested = on("2023-06-01", message, {"a.py": "A = 2\n"})
    idle = on("2023-07-01", message, {"a.py": "A = 3\n"} | checking("a", "a.A > 0"))
    double = on(
        "2023-08-01", message, {"calc.py": DOUBLE} | checking("calc", "calc.double(three) == 6")
    )

    mine(1)
    assert list(log()) == [double]
    assert "2 tasks from 7 commits" in mine(3)
    assert len(Path("out/log.jsonl").read_text().splitlines()) == 7
    assert {id: entry["reason"] for id, entry in log().items()} == {
        double: "",
        idle: "no test fails before the fix and passes after it",
        untested: "it changes no tests",
        unfair: "the tests need a name that the issue does not give",
        vague: "the issue says too little",
        twin: "it repeats or reverts another task's fix",
        zero: "",
    }
    assert log()[unfair]["detail"] == "_X, b"
    issue = task_in(f"out/tasks/repo-{zero[:8]}.yaml")["user"]
    assert "ZERO is 0." in issue and "Signed-off" not in issue
    world = task_in(f"out/tasks/repo-{double[:8]}.yaml")["world"]
    assert world["pytest_options"] == ["-pnumbers"]
    assert "tests/test_other.py::test_it" in world["pass_to_pass"]

    shutil.rmtree("repo")
    env = ag.make("out", split="train")
    env.reset()
    env.step("Done.")
    assert (env.trial.task, env.trial.passed) == (f"repo-{zero[:8]}", False)
    run = ag.evaluate("out", "reference", split="test", ledger=None, quiet=True)
    assert [(trial.task, trial.passed) for trial in run.trials] == [(f"repo-{double[:8]}", True)]

    on("2024-01-01", "Start another history", {"c.py": ""})
    assert "another repository" in mine(3, status=2)


@pytest.mark.exhaustive
def test_a_writer_must_say_enough_and_keep_the_fix_to_itself(mine, on, server):
    on("2023-01-01", "Start", {"calc.py": DOUBLE})
    id = on("2023-02-01", "Fix", {"calc.py": DOUBLE + HALF} | checking("calc", "calc.half(5) == 2"))
    good = "Please add a function which halves any whole number and rounds down."
    leaky = f"{good} Use whole_part, _ = divmod(x,2)"
    vague = "Please add a way to halve a number."

    mine(1, "--writer", server.model("poor", vague, leaky), status=2)
    assert log()[id]["reason"] == "the issue gives the fix away"
    assert "says too little" in json.dumps(server.requests["poor"][1])

    down = server.model("down", Raw({"error": {"message": "no such model"}}, 404))
    refusal = mine(1, "--writer", down, status=3)
    assert "no such model" in refusal and "the writer model" in refusal
    mine(1, "--writer", server.model("good", good))
    assert task_in(f"out/tasks/repo-{id[:8]}.yaml")["user"].splitlines() == [
        good,
        "",
        "Other code will rely on these:",
        "",
        "- `half(x)` in `calc.py`",
    ]


def test_mining_refuses_a_folder_that_holds_something_else(mine, on):
    on("2023-01-01", "Start", {"calc.py": DOUBLE})
    write("out", {"notes.txt": "mine"})
    assert "is not empty" in mine(1, status=2)
    assert [path.name for path in Path("out").iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    ("new", "test", "failure", "needed"),
    [
        ("def triple(x): ...", "calc.triple(1)", "", ["triple"]),
        ("def triple(x): ...", "from calc import triple", "", ["triple"]),
        ("def triple(x): ...", "patch('calc.triple')", "", ["triple"]),
        ("def double(x, lazily=0): ...", "double(1, lazily=1)", "", ["lazily"]),
        ("def f(self): self.width = 1", "thing.width", "", ["width"]),
        ("def double(strict): ...", "double(strict=1)", "", []),
        (
            "def double(strict): ...",
            "f(strict=1)",
            "unexpected keyword argument 'strict'",
            ["strict"],
        ),
        ("raise E(f'{x} is far too big')", "raises(E, match='far too big')", "", ["far too big"]),
        ("raise E('Be strict here.')", "raises(E, match='be strict')", "", []),
        ("def _helper(total): ...", "total = double(2)", "", []),
        ("import warnings", "import warnings", "", []),
        ("os.fspath(x)", "os.fspath(y)", "", []),
        ("def triple(x): ...", "pass\ndef test_unlisted(): calc.triple(1)", "", []),
    ],
)
def test_the_names_that_only_the_fix_and_its_tests_know(new, test, failure, needed):
    write("repo", {"calc.py": DOUBLE, "README": "Be strict."})
    fix = {"calc.py": {"text": DOUBLE + new}}
    tests = {"test_a.py": {"text": f"def test_a():\n    {test}\n"}}
    repository = Repository.at(Path("repo").absolute())
    assert needed_names(repository, fix, tests, ["test_a.py::test_a"], [failure]) == needed


OLD = "class Box:\n    def put(self, x):\n        raise KeyError('It is full up')\n"


@pytest.mark.parametrize(
    ("new", "test", "given"),
    [
        ("def full(x, y=1): ...", "calc.full(1, 2)", ["`full(x, y=1)` in `calc.py`"]),
        ("    def put(self, x, n): ...", "box.put(1, 2)", ["`Box.put(self, x, n)` in `calc.py`"]),
        ("    def f(self): self.up = 1", "box.up", ["`Box.up` in `calc.py`"]),
        ("raise TypeError", "raises(TypeError)", ["The exception or warning `TypeError`"]),
        ("warn(m, UserWarning)", "warns(UserWarning)", ["The exception or warning `UserWarning`"]),
        ("raise E(f'{x} is full.')", "'is full' in text", ["The message f'{x} is full.'"]),
        ("x = 1", "raises(KeyError, box.put, match='is full up')", []),
        ("def unused(): raise TypeError('Not so fast')", "box.put(1)", []),
        ("def _private(): ...", "calc._private()", []),
        ("def f(): local = 1", "box.local", []),
        ("P = r'order by\\s+'", "parse('order by x')", []),
        ("S = 'set it\\nrun it'", "'set it' in script", []),
    ],
)
def test_the_interface_has_what_the_tests_take_from_the_fix_and_no_more(new, test, given):
    write("repo", {"calc.py": OLD})
    fix = {"calc.py": {"text": OLD + new}}
    tests = {"test_a.py": {"text": f"def test_a():\n    {test}\n"}}
    text = interface(Repository.at(Path("repo").absolute()), fix, tests, ["test_a.py::test_a"])
    assert [line[2:] for line in text.splitlines() if line.startswith("- ")] == given


def test_an_issue_must_say_more_for_more_tests_and_repeating_itself_does_not_help():
    title = "Switch the wrapper from asyncio to inspect"
    assert says_too_little(own_words(title, f"diff --git a/CHANGES b/CHANGES\n+{title}\n"))
    assert not says_too_little(WRONG, [f"a.py::test_a[{n}]" for n in range(9)])
    assert says_too_little(WRONG, [f"a.py::test_{n}" for n in range(3)])


def test_a_new_module_is_a_name_and_a_signature_is_no_leak():
    write("repo", {"calc.py": DOUBLE})
    repository = Repository.at(Path("repo").absolute())
    fix = {"pack/halving.py": {"text": HALF}}
    tests = {"test_a.py": {"text": "import pack.halving"}}
    assert needed_names(repository, fix, tests, [], []) == ["halving", "pack"]
    assert not_given(["half", "too big"], "Halfway, it says: Too big!") == ["half"]
    assert not leaked_lines(repository, fix, "Add `def half(x):`, like divmod(x, 2)")


def test_the_audit_finds_a_name_that_the_issue_does_not_give():
    hidden = {"tests/test_new.py": "import calc\n\ndef test_it():\n    assert calc.half(4) == 2\n"}
    toy(hidden=hidden, fail_to_pass=["tests/test_new.py::test_it"])
    task = json.loads(Path("toy.json").read_text())
    arguments = {"path": "calc.py", "content": BUGGY + HALF}
    task["reference"] = [{"name": "write_file", "arguments": arguments}]
    tasks = [task, task | {"id": "fair", "user": "Please add this:\nhalf(x)"}]
    Path("both.json").write_text(json.dumps(tasks))
    (finding,) = ag.audit_suite("both.json")
    assert (finding.task, finding.kind) == ("toy", "name-not-given")
    assert finding.reason.endswith(": half")


def test_from_commit_supplies_plugins_the_version_file_and_metadata(agentgym, python):
    settings = '[project]\nname = "my-calc"\n[tool.setuptools_scm]\nwrite_to = "calc/_version.py"\n'
    start = (
        "from importlib.metadata import version as of\nfrom ._version import version\n"
        "assert version == of('my-calc') == '1.2'\n"
    )
    commit("repo", {"pyproject.toml": settings, "calc/__init__.py": start + BUGGY})
    git("repo", "tag", "v1.2")
    commit(
        "repo", {"calc/__init__.py": start + DOUBLE} | checking("calc", "calc.double(three) == 6")
    )
    git("repo", "tag", "v2.0")
    agentgym("coding", "from-commit", "repo", "HEAD", "--python", python, "--out", "a.yaml")
    assert ag.evaluate("a.yaml", "reference", ledger=None, quiet=True).trials[0].passed


def test_an_install_shows_nothing_of_later_history():
    later = "Metadata-Version: 2.1\nName: {}\nVersion: 9\n\nIt is now S.O.O.N fixed."
    checkout = Path("env/lib/checkout").absolute()
    origin = {"url": checkout.as_uri(), "dir_info": {"editable": True}}
    files = {
        "editable-9.dist-info/METADATA": later.format("editable"),
        "editable-9.dist-info/direct_url.json": json.dumps(origin),
        "plain-9.dist-info/METADATA": later.format("plain"),
        "plain-9.dist-info/RECORD": "calc.py,,\n../../../share/doc/NEWS,,\n",
        "__pycache__/calc.cpython-311.pyc": "S.O.O.N",
        "other-9.dist-info/METADATA": later.format("other"),
    }
    python = make_python("env", files)
    write("env", {"lib/checkout/calc.py": "# S.O.O.N", "share/doc/NEWS": "S.O.O.N"})
    session = Session(python=str(python))
    found = session.shell(f"grep -rlsF S.O.O.N {python.parents[1]}; true")
    assert {Path(path).parent.name for path in found.split()} == {"other-9.dist-info"}
    code = "from importlib.metadata import version as v; print(v('editable'), v('plain'))"
    assert session.shell(f'python -c "{code}"').strip() == "9 9"


def test_only_what_the_tests_use_is_installed():
    files = {
        "requirements-dev.txt": "sphinx==7\npytest-mock==3.1  # why\nPyYAML>=5\n-e .\n",
        "pyproject.toml": '[dependency-groups]\ntests = ["tzdata"]\nlint = ["ruff"]\n',
        "tests/test_a.py": "import yaml\n",
    }
    repository = Repository.at(Path("repo").absolute(), commit("repo", files))
    found = project_at(repository, date(2024, 1, 1)).requirements
    assert found == ["PyYAML>=5", "pytest", "pytest-mock", "tzdata"]


def test_a_commit_gets_the_packages_of_its_half_years_end():
    days = random.Random(0)
    for _ in range(200):
        day = date(2020, 1, 1) + timedelta(days.randrange(3000))
        until = environments.cutoff(day)
        assert timedelta(0) < until - day <= timedelta(184)
        assert until.day == 1 and until.month in (1, 7)


@pytest.mark.exhaustive
def test_environments_come_from_the_index_and_can_be_made_again_elsewhere(agentgym, on):
    settings = (
        '[build-system]\nrequires = ["hatchling", "hatch-vcs"]\nbuild-backend = "hatchling.build"\n'
        '[project]\nname = "calc"\ndynamic = ["version"]\nreadme = "README.md"\n'
        'dependencies = ["six"]\n[project.optional-dependencies]\ntests = ["pytest-mock"]\n'
        '[tool.hatch.version]\nsource = "vcs"\n'
        '[tool.hatch.build.hooks.vcs]\nversion-file = "calc/_version.py"\n'
    )
    start = "import importlib.metadata as m, six\nfrom . import _version\nm.version('calc')\n"
    files = {"pyproject.toml": settings, "README.md": "", "calc/__init__.py": start + BUGGY}
    on("2024-05-01", "Start", files)
    tests = {"tests/test_calc.py": HIDDEN.replace("test_three()", "test_three(mocker)")}
    on(
        "2024-05-02",
        WRONG,
        {"calc/__init__.py": start + DOUBLE} | tests,
    )
    agentgym("coding", "mine", "repo", "--count", 1, "--out", "out")
    (pins,) = Path("out/environments").iterdir()
    assert "pytest==8.2.2\n" in pins.read_text() and "//" not in pins.read_text()

    shutil.copytree("out", "moved", ignore=shutil.ignore_patterns(".venvs"))
    shutil.rmtree("out")
    failed = agentgym("run", "moved", "--agent", "reference", status=2)
    assert "agentgym coding rebuild" in failed.output
    agentgym("coding", "rebuild", "moved")
    (trial,) = ag.evaluate("moved", "reference", ledger=None, quiet=True).trials
    assert trial.passed


def test_a_commit_is_rejected_if_the_rest_of_its_suite_does_not_end(mine, on, monkeypatch):
    monkeypatch.setattr(verifying, "OTHER_SECONDS", 0.3)
    endless = "import time\n\ndef test_it():\n    time.sleep(600)\n"
    on("2023-01-01", "Start", {"calc.py": BUGGY, "tests/test_slow.py": endless})
    fix = {"calc.py": DOUBLE} | checking("calc", "calc.double(3) == 6")
    id = on("2023-02-01", WRONG, fix)
    mine(1, status=2)
    assert log()[id]["reason"] == "its tests are too slow"


def test_a_log_that_was_edited_on_windows_is_read_and_continued():
    lines = '{"commit": "a", "time": "t"}\n \n{"commit": "b", "time": "t"}'
    Path("log.jsonl").write_text(lines, encoding="utf-8-sig", newline="\r\n")
    mining._add_to_log(Path(), mining.Entry("c", "t"))
    assert list(mining._read_log(Path())) == ["a", "b", "c"]
    Path("log.jsonl").write_bytes(b'{"commit": "\xe9", "time": "t"}')
    with pytest.raises(ag.InputError, match="line 1 is damaged"):
        mining._read_log(Path())


def test_versions_that_were_saved_on_windows_need_no_new_environment(monkeypatch):
    asked = []

    def uv(*arguments):
        asked.append(arguments)
        write(".venvs/a", {"bin/python": ""})

    monkeypatch.setattr(environments, "uv", uv)
    monkeypatch.setattr(environments, "program_of", str)
    text = "# Python 3.11, packages until 2024-07-01\npytest==8.2.2\n"
    write("environments", {"a.txt": text})
    pins = Path("environments/a.txt").resolve()
    python = environments.build(pins)
    pins.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert environments.build(pins) == python
    assert [call[0] for call in asked] == ["venv", "pip"]
