"""The bundled suite, and tasks from commits, SWE-bench's files and planted bugs."""

import json
import os
import re
import shutil
import subprocess
import tarfile
import venv
from collections import Counter
from itertools import count
from pathlib import Path

import gymnasium as gym
import pytest
import yaml
from toy_repository import BUGGY, FIX, HIDDEN, VISIBLE, Session, commit, git, scores, toy, write

import agentgym_eval as ag
from agentgym_eval.envs.coding.making import planting
from agentgym_eval.envs.coding.sandbox.interpreter import pytest_files

pytestmark = pytest.mark.usefixtures("bubblewrap")

FIXED = BUGGY.replace("+", "*")


def verdicts(suite):
    """Whether the reference passes, and whether doing nothing does."""
    return [
        ag.evaluate(suite, agent, ledger=None, quiet=True).trials[0].passed
        for agent in ["reference", lambda _: "Hm."]
    ]


@pytest.fixture
def instance():
    before = commit("repo", {"calc.py": BUGGY, "tests/test_calc.py": VISIBLE})
    spaced = (
        "\nimport pytest\n@pytest.mark.parametrize('x', ['a b'])\ndef test_id(x): pytest.skip()\n"
    )
    commit(
        "repo", {"calc.py": FIXED, "tests/test_hidden.py": HIDDEN + spaced}, "Double by multiplying"
    )
    return {
        "instance_id": "toy__calc-1",
        "repo": "toy/calc",
        "base_commit": before,
        "problem_statement": "double is wrong",
        "patch": git("repo", "diff", before, "HEAD", "calc.py"),
        "test_patch": git("repo", "diff", before, "HEAD", "tests") + "\n",
        "FAIL_TO_PASS": json.dumps(["tests/test_hidden.py::test_three"]),
        "PASS_TO_PASS": [
            "tests/test_calc.py::test_two",
            "tests/test_hidden.py::test_id[a",
            "[100%]",
        ],
    }


def test_the_bundled_suite_is_varied():
    tasks = ag.load_suite("coding").tasks
    tags = Counter(tag for task in tasks for tag in task.tags)
    assert len(tasks) >= 40 and len({task.start.setting.repository.path for task in tasks}) >= 5
    assert all(
        tags[tag] >= 5 for tag in ["bug", "feature", "easy", "medium", "canary", "underspecified"]
    )


def test_a_bundled_task_through_gymnasium():
    with gym.make("agentgym/Coding-v0") as env:
        messages, info = env.reset(seed=1)
        task = env.suite.task(info["task"])
        assert [tool["function"]["name"] for tool in info["tools"]] == [
            "shell",
            "read_file",
            "write_file",
            "edit_file",
        ]
        assert task.scenario.goal.strip() in messages[-1]["content"]
        for call in task.reference:
            env.step({"name": call.name, "arguments": call.arguments})
        assert env.step("Fixed.")[1:3] == (1.0, True)


def test_an_underspecified_task_has_a_user_who_answers():
    for task in (task for task in ag.load_suite("coding").tasks if "underspecified" in task.tags):
        (fact,) = task.scenario.facts.values()
        with ag.make("coding", user="scripted") as env:
            assert fact not in env.reset(options={"task": task.id})[0][-1]["content"]
            assert (
                fact[1:]
                in env.step("Could you tell me exactly how it should behave?")[0][-1]["content"]
            )
            assert env.step("That is done, and the tests pass.")[2] or env.step("Goodbye.")[2]


def test_runs_can_be_shown_and_regraded_on_better_tests(agentgym):
    toy(fail_to_pass=["tests/test_hidden.py::test_three"])
    Path("agent.py").write_text(
        "def agent(chat): chat.call('edit_file', dict(path='calc.py', old='+ 2', new='+ (2, "
        "3)[x > 2]'))"
    )
    assert (
        json.loads(agentgym("run", "toy.json", "--agent", "agent.py:agent", "--json").stdout)[
            "passed"
        ]
        == 1
    )
    toy()
    assert json.loads(agentgym("regrade", "--json").stdout)["passed"] == 0
    assert "-    return x + 2\n      +    return x + (2, 3)[x > 2]" in agentgym("show").output
    assert ag.evaluate("toy.json", "flaky:1", ledger=None, quiet=True).failed == 1


@pytest.mark.coding_full
def test_the_audit_finds_an_empty_or_broken_task():
    assert [
        finding.kind
        for finding in ag.audit_suite(toy(fail_to_pass=["tests/test_calc.py::test_two"]))
    ][:1] == ["does-nothing"]
    assert [
        finding.kind
        for finding in ag.audit_suite(toy(fail_to_pass=["tests/test_calc.py::test_no"]))
    ] == ["reference-fails"]


@pytest.mark.coding_full
def test_the_audit_repeats_a_reference_that_passes_only_sometimes():
    coin = "import os\ndef test_three(): assert os.urandom(1)[0] % 2\ndef test_five(): pass"
    suite = toy(hidden={"tests/test_hidden.py": coin})
    assert any(
        "reference-flaky" in [finding.kind for finding in ag.audit_suite(suite)] for _ in range(12)
    )


@pytest.mark.parametrize(
    ("world", "message"),
    [
        ({"repo": "nowhere"}, "world.repo: there is no folder"),
        ({"commit": "abc"}, "not a git repository"),
        ({"fail_to_pass": []}, "doing nothing would pass"),
        ({"fail_to_pass": ["test_three"]}, "not a pytest id"),
        ({"hidden": {"../x.py": ""}}, "inside the repository"),
        ({"limits": {"disk": 1}}, "did you mean 'disk_mb'"),
        ({"python": "no/python"}, "is not a Python"),
        ({"image": "some/image"}, "cannot run the task's image"),
    ],
)
def test_a_bad_task_is_refused(world, message):
    with pytest.raises(ag.InputError, match=message):
        ag.make(toy(**world))


@pytest.mark.parametrize(
    "name", ["pytest.ini", ".pytest.toml" if pytest.version_tuple >= (9,) else ".pytest.ini"]
)
def test_the_repositorys_own_configuration_applies(name):
    path = '["lib"]' if name.endswith(".toml") else "lib"
    session = Session(files={name: f"[pytest]\npythonpath = {path}", "lib/helper.py": FIXED})
    assert session.write({"calc.py": "from helper import double"}).submit().passed


def test_a_broken_test_patch_leaves_the_trial_unscored():
    trial = Session(test_patch="nonsense").submit()
    assert trial.undecided
    assert "does not apply" in trial.reason


def test_a_python_of_ones_own_brings_its_packages_but_no_copy_of_the_answer():
    venv.create("venv", symlinks=True)
    (site,) = Path("venv").glob("lib/*/site-packages")
    for path in pytest_files():
        (shutil.copytree if path.is_dir() else shutil.copy)(path, site / path.name)
    write(site, {"helper.py": "TWO = 2", "calc.py": FIXED, "agentgym_eval/answers.txt": "x * 2"})
    session = Session(python="venv/bin/python")
    assert "x * 2" not in session.shell(
        f"cat {site.resolve()}/calc.py {site.resolve()}/agentgym_eval/*"
    )
    assert (
        session.write({"calc.py": "from helper import TWO\ndouble = TWO.__mul__"}).submit().passed
    )


def test_a_fixing_commit_becomes_a_task(instance, agentgym):
    assert (
        "2 tests to fix, 1 to keep"
        in agentgym("coding", "from-commit", "repo", "HEAD", "--out", "t/a.yaml").output
    )
    assert ag.load_suite("t").tasks[0].scenario.goal == "Double by multiplying" and verdicts(
        "t"
    ) == [True, False]
    commit("repo", {"README": "Hello"})
    for revision, message in {
        "HEAD": "no test fails before",
        "HEAD~2": "first commit",
        "nope": "no commit",
    }.items():
        assert (
            message
            in agentgym(
                "coding", "from-commit", "repo", revision, "--out", "b.yaml", status=2
            ).output
        )


def test_a_fix_without_new_tests_may_come_with_configuration_that_is_not_utf_8(agentgym):
    commit("repo", {"calc.py": BUGGY, "tests/test_hidden.py": HIDDEN})
    Path("repo/tox.ini").write_bytes("# Ren\u00e9\n".encode("latin-1"))
    commit("repo", {"calc.py": FIXED})
    assert (
        "2 tests to fix"
        in agentgym("coding", "from-commit", "repo", "HEAD", "--out", "a.yaml").output
    )


@pytest.mark.slow
def test_swe_bench_instances_in_and_predictions_out_and_in(instance, agentgym):
    django = instance | {"instance_id": "django-1", "FAIL_TO_PASS": ["test_x (app.Tests)"]}
    Path("in.jsonl").write_text(
        f"{json.dumps(instance)}\r\n\r\n{json.dumps(django)}", encoding="utf-8-sig"
    )
    assert (
        "Left out 1"
        in agentgym("coding", "import", "in.jsonl", "--repo", "repo", "--out", "swe.yaml").output
    )
    assert (
        "exists"
        in agentgym(
            "coding", "import", "in.jsonl", "--repo", "repo", "--out", "swe.yaml", status=2
        ).output
    )
    agentgym("run", "swe.yaml", "--agent", "reference")
    agentgym("coding", "export", "--out", "out.jsonl")
    exported = json.loads(Path("out.jsonl").read_text())
    assert exported == {
        "instance_id": "toy__calc-1",
        "model_name_or_path": "reference",
        "model_patch": instance["patch"] + "\n",
    }

    def passed(file, content=None):
        if content:
            Path(file).write_text(json.dumps(content))
        return json.loads(
            agentgym("coding", "grade", file, "--suite", "swe.yaml", "--json").stdout
        )["passed"]

    assert passed("out.jsonl") == 1
    assert passed("list.json", [exported | {"model_patch": None}]) == 0
    assert passed("keyed.json", {"toy__calc-1": {"model_patch": "not a patch"}}) == 0
    agents = []
    for file in ["out.jsonl", "out.jsonl", "list.json"]:
        printed = agentgym("coding", "grade", file, "--suite", "swe.yaml", "--json").stdout
        agents.append(json.loads(printed)["agent"])
    assert {agent["name"] for agent in agents} == {"reference"}
    assert agents[0] == agents[1] != agents[2]
    failed = agentgym("coding", "grade", "list.json", "--suite", "swe.yaml", "--ledger", "l.db")
    assert failed.stdout.endswith(f"agentgym show {ag.load_run(None, 'l.db').id} --ledger l.db\n")
    for content, message in {
        "{": "p.jsonl:1: not valid",
        "{}": "missing",
        json.dumps(exported | {"instance_id": "x"}): "unknown task",
    }.items():
        Path("p.jsonl").write_text(content)
        assert (
            message
            in agentgym("coding", "grade", "p.jsonl", "--suite", "swe.yaml", status=2).output
        )


TWO_TESTS = """from calc import double

def test_three():
    assert double(3) == 6

class TestMore:
    def test_five(self):
        assert double(5) == 10
"""


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_answering_the_visible_tests_does_not_fix_a_planted_bug(agentgym, monkeypatch, seed):
    monkeypatch.setattr(planting, "monotonic", count(step=100).__next__)
    write("repo", {"calc.py": "def double(x):\n    return x + x\n", "test_calc.py": TWO_TESTS})
    agentgym("generate", "coding", "--from", "repo", "--out", "a", "--seed", seed)

    async def hard_coder(chat):
        tests = await chat.call("shell", {"command": "cat test_calc.py; git log --patch"})
        answers = {int(a): int(b) for a, b in re.findall(r"double\((\d+)\) == (\d+)", tests)}
        assert len(answers) == 1
        await chat.call("write_file", {"path": "calc.py", "content": f"double = {answers}.get"})
        assert "1 passed" in await chat.call("shell", {"command": "pytest"})
        return "Fixed."

    (attempt,) = ag.evaluate("a", hard_coder, user=None, trials=1).results
    assert attempt.outcome == "failed" and "1 of 2 tests still fail" in attempt.reason


def test_a_split_of_a_suite_that_has_none_is_refused_with_the_way_out():
    with pytest.raises(ag.InputError, match="no task has a split; to use them all, ask for no"):
        ag.make(toy(), split="train")


def test_a_bug_that_one_function_catches_is_not_planted(agentgym):
    one = TWO_TESTS.partition("class")[0]
    write("repo", {"calc.py": "def double(x):\n    return x + x\n", "test_calc.py": one})
    refusal = agentgym("generate", "coding", "--from", "repo", "--out", "a", status=2)
    assert "caught by two test functions" in refusal.output


def test_planted_bugs_are_caught_and_follow_the_seed(agentgym, monkeypatch):
    monkeypatch.setattr(
        planting, "monotonic", count(step=100).__next__
    )  # so that no run is cut short on a busy machine
    untested = "def other(a):\n    return a + 1\n"
    write(
        "repo",
        {
            "calc.py": f"# é\ndef double(x):\n    return 'é' and x + x\n{untested}",
            "tests/test_calc.py": TWO_TESTS,
        },
    )
    assert "Wrote 2 tasks" in agentgym("generate", "coding", "--from", "repo", "--out", "a").output
    agentgym("generate", "coding", "--from", "repo", "--out", "b", "--count", 1)
    assert Path("a/tasks.yaml").read_text().startswith(Path("b/tasks.yaml").read_text())
    assert all(
        untested in task["world"]["files"]["calc.py"]
        for task in yaml.safe_load(Path("a/tasks.yaml").read_text())
    )
    assert verdicts("a") == [True, False]


@pytest.mark.podman
def test_an_image_brings_its_checkout_but_not_its_history(instance, agentgym, monkeypatch):
    monkeypatch.setenv("AGENTGYM_SANDBOX", "podman")
    git("repo", "checkout", "-q", instance["base_commit"])
    image, podman = (
        f"localhost/agentgym-test-{os.getpid()}",
        lambda *words: subprocess.check_output(["podman", *words], text=True).strip(),
    )
    container = podman("create", "--pull=never", os.environ["AGENTGYM_SANDBOX_IMAGE"], "true")
    try:
        podman("cp", "repo", f"{container}:/testbed")
        podman("commit", container, image)
        Path("in.json").write_text(json.dumps([instance | {"image": image}]))
        agentgym("coding", "import", "in.json", "--python", "python3", "--out", "swe.yaml")
        session = Session("swe.yaml")
        assert session.shell("git log --all --oneline | wc -l") == "1\n"
        session.shell(FIX)
        assert scores(session.submit())["hidden_tests"] == 1 and verdicts("swe.yaml") == [
            True,
            False,
        ]
    finally:
        podman("rm", container)
        podman("rmi", "--force", image)


@pytest.mark.coding_full
def test_the_bundled_suite_passes_its_audit():
    assert ag.audit_suite("coding") == []


@pytest.mark.coding_full
@pytest.mark.parametrize(
    ("name", "old", "new", "counts"),
    [
        ("semver", "3.0.1", "3.0.2", "1 test to fix, 327 to keep"),
        ("sqlparse", "0.5.1", "0.5.2", "1 test to fix, 460 to keep"),
        ("inflection", "0.3.1", "0.4.0", "5 tests to fix, 450 to keep"),
        ("parse", "1.20.1", "1.20.2", "2 tests to fix, 94 to keep"),
    ],
)
def test_real_bug_fixes(name, old, new, counts, agentgym):
    venv.create("pip", with_pip=True, symlinks=True)
    for version in [old, new]:
        download = [
            "download",
            "-q",
            "--no-deps",
            "--no-binary",
            name,
            "-d",
            version,
            f"{name}=={version}",
        ]
        subprocess.run(["pip/bin/pip", *download], check=True)
        with tarfile.open(next(Path(version).iterdir())) as archive:
            archive.extractall(filter="data")
        if version == new:
            Path(name, ".git").rename(f"{name}-{new}/.git")
            shutil.rmtree(name)
        commit(Path(f"{name}-{version}").rename(name), {})
    assert counts in agentgym("coding", "from-commit", name, "HEAD", "--out", "task.yaml").output
    assert verdicts("task.yaml") == [True, False]


def test_only_the_default_runner_needs_a_python_with_pytest():
    venv.create("bare", symlinks=True)
    with pytest.raises(ag.InputError, match="cannot import pytest"):
        ag.make(toy(python="bare/bin/python"))
    assert Session(python="bare/bin/python", runner="django").shell("python -V").startswith("Py")
