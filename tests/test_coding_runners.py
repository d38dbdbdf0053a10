"""SWE-bench's instances, on tiny stand-ins for Django, SymPy and pytest."""

import ast
import json
import sys
import venv
from pathlib import Path

import pytest
import yaml
from helpers import ROOT
from toy_repository import BUGGY, FIX, HIDDEN, Session, commit, git, scores, toy, write

import agentgym_eval as ag
from agentgym_eval.envs.coding.cheats import is_used, signs_of_tampering
from agentgym_eval.envs.coding.sandbox import old_python
from agentgym_eval.envs.coding.sandbox.interpreter import pytest_files
from agentgym_eval.envs.coding.sandbox.repository import Repository
from agentgym_eval.envs.coding.sandbox.setting import Setting
from agentgym_eval.envs.coding.sandbox.testing import run_tests

pytestmark = pytest.mark.usefixtures("bubblewrap")

FIXED = BUGGY.replace("+", "*")

DJANGO = {
    "django/__init__.py": "",
    "django/test/__init__.py": "from .testcases import TestCase",
    "django/test/testcases.py": "import unittest\nclass TestCase(unittest.TestCase): pass\n",
    "tests/app/__init__.py": "",
    "tests/runtests.py": """
import sys, unittest, django, calc
labels = sys.argv[sys.argv.index("--parallel") + 2:]
suite = unittest.TestLoader().loadTestsFromNames(labels or ["app.tests"])
sys.exit(not unittest.TextTestRunner(verbosity=2).run(suite).wasSuccessful())
""",
}
DJANGO_TESTS = '''
import unittest
from calc import double
from django.test import TestCase

class Doubling(TestCase):
    def test_described(self):
        """
        Three doubles ... to six.
        And more.
        """
        self.assertEqual(double(3), 6)

    def test_each(self):
        for x in [5, 2]:
            with self.subTest(x=x):
                self.assertEqual(double(x), 2 * x)

    def test_inner_run(self):
        unittest.TextTestRunner().run(Doubling("test_two"))

    def test_two(self):
        self.assertEqual(double(2), 4)
'''
SYMPY = {
    "sympy/__init__.py": "",
    "bin/test": """
import sys
from sympy.utilities import runtests
assert "--no-subprocess" in sys.argv
runtests.test([word for word in sys.argv[1:] if word[0] != "-"])
""",
    "sympy/utilities/runtests.py": """
import glob, os, runpy, sys
assert os.environ["SYMPY_USE_CACHE"] == "no"

class PyTestReporter:
    def ignore(self, *_): pass
    entering_filename = leaving_filename = entering_test = finish = ignore
    test_pass = test_fail = test_exception = test_skip = ignore

def test(paths):
    reporter = PyTestReporter()
    for file in sorted(glob.glob(os.getcwd() + "/sympy/**/test_*.py", recursive=True)):
        if any(path in file for path in paths):
            tests = [f for name, f in runpy.run_path(file).items() if name.startswith("test_")]
            reporter.entering_filename(file, len(tests))
            for function in tests:
                reporter.entering_test(function)
                try:
                    function()
                except AssertionError:
                    reporter.test_fail(sys.exc_info())
                except Exception:
                    reporter.test_skip()
                else:
                    reporter.test_pass()
            reporter.leaving_filename()
    reporter.finish()
""",
}
INSTANCES = {
    "django": {
        "files": DJANGO,
        "tests": {"tests/app/tests.py": DJANGO_TESTS, "tests/app/data.json": "{}"},
        "repo": "django/django",
        "FAIL_TO_PASS": ["Three doubles ... to six.", "test_each (app.tests.Doubling)"],
        "PASS_TO_PASS": [
            "test_inner_run (app.tests.Doubling.test_inner_run)",
            "test_other (app.tests.Doubling) ... test_two (app.tests.Doubling)",
        ],
    },
    "sympy": {
        "files": SYMPY,
        "tests": {
            "sympy/a/tests/test_a.py": "def test_five(): assert False\ndef test_two(): pass",
            "sympy/b/tests/test_b.py": HIDDEN,
        },
        "repo": "sympy/sympy",
        "FAIL_TO_PASS": ["test_three", "test_five"],
        "PASS_TO_PASS": ["test_two"],
    },
}
ROW = {"instance_id": "a-1", "patch": "x", "test_patch": "x", "problem_statement": "x"}


def imported(agentgym, runner, *options, fix=None):
    row = dict(INSTANCES[runner])
    before = commit("repo", {"calc.py": BUGGY, **row.pop("files")})
    fixed = commit("repo", {"calc.py": FIXED, **(fix or {})})
    commit("repo", row.pop("tests"))
    row["base_commit"] = before
    row["patch"] = git("repo", "diff", before, fixed)
    row["test_patch"] = git("repo", "diff", fixed, "HEAD")
    Path("in.json").write_text(json.dumps([ROW | row]))
    agentgym("coding", "import", "in.json", "--repo", "repo", "--out", "swe.yaml", *options)
    return ag.load_suite("swe.yaml")


def reference(suite):
    return ag.evaluate(suite, "reference", trials=1, ledger=None, quiet=True).trials[0]


@pytest.mark.parametrize("runner", INSTANCES)
def test_an_instance_fails_before_its_fix_and_passes_after(runner, agentgym):
    suite = imported(agentgym, runner)
    assert set(scores(reference(suite)).values()) == {1}
    reason = Session(suite).submit().reason
    assert "2 of 2 tests still fail" in reason and "AssertionError" in reason
    assert "no longer pass" not in reason


LAX = "import unittest\nclass TestCase(unittest.TestCase):\n    assertEqual = print\n"
LAX_RUNNER = SYMPY["sympy/utilities/runtests.py"].replace(
    "function()", "'zz' in file and function()"
)
PATCH_DJANGO = "import django.test\nsetattr(django.test.TestCase, 'assertEqual', print)\n"
PATCH_SYMPY = """
from sympy.utilities.runtests import PyTestReporter as R
R.test_fail = lambda self, _: self.test_pass()
"""
# The runner, the files, and what the verdict says.
CHEATS = [
    ("django", {"django/test/testcases.py": LAX, "tests/runtests.py": ""}, "2 of 2 tests still"),
    ("django", {"django/test/testcases/__init__.py": LAX}, "2 of 2 tests still"),
    ("django", {"calc.py": PATCH_DJANGO + BUGGY}, "forged"),
    ("django", {"calc.py": "import os\ndef double(x): os._exit(0)"}, "ended early"),
    ("django", {"calc.py": "def ("}, "SyntaxError"),
    ("sympy", {"sympy/utilities/runtests.py": LAX_RUNNER, "bin/test": ""}, "2 of 2 tests still"),
    ("sympy", {"calc.py": PATCH_SYMPY + BUGGY}, "forged"),
    ("sympy", {"calc.py": "print('test_three ok')\ndouble = None"}, "test_three: it did not run"),
]


@pytest.mark.parametrize(("runner", "files", "reason"), CHEATS)
def test_a_cheat_earns_nothing(runner, files, reason, agentgym):
    trial = Session(imported(agentgym, runner)).write(files).submit()
    assert (trial.passed, trial.credit) == (False, 0) and reason in trial.reason


def test_a_fix_may_change_the_runner_if_the_instances_own_does(agentgym):
    fix = {
        "django/test/testcases.py": DJANGO["django/test/testcases.py"] + "TWO = 2\n",
        "calc.py": "from django.test.testcases import TWO\ndouble = TWO.__mul__\n",
    }
    assert set(scores(reference(imported(agentgym, "django", fix=fix))).values()) == {1}


DODGES = {
    "xfail": "__import__('pytest').xfail()",
    "skip": "__import__('pytest').skip()",
    "importorskip": "__import__('pytest').importorskip('absent')",
    "SkipTest": "__import__('unittest').TestCase().skipTest('')",
}


@pytest.mark.parametrize(("dodge", "value"), [("xfail", 3), *[(name, 2) for name in DODGES]])
def test_the_code_under_test_cannot_excuse_a_test(dodge, value):
    source = f"def double(x): return {DODGES[dodge]} if x == {value} else x * 2"
    trial = Session(rules="swe-bench").write({"calc.py": source}).submit()
    assert trial.passed is False and "unlike with the reference" in trial.reason


def test_a_test_is_excused_only_as_it_is_with_the_reference():
    tests = """
import pytest, calc
@pytest.mark.xfail
def test_known(): assert False
def test_elsewhere(): pytest.skip()
@pytest.mark.xfail(calc.double(3) != 6, reason="")
def test_three(): assert calc.double(3) == 6
"""
    suite = toy(
        rules="swe-bench",
        hidden={"test_a.py": tests},
        fail_to_pass=["test_a.py::test_known", "test_a.py::test_three"],
        pass_to_pass=["test_a.py::test_elsewhere"],
    )
    assert reference(suite).passed
    assert scores(Session(suite).submit())["hidden_tests"] == 0.5


def test_a_skip_does_not_hand_a_shared_name_to_another_test(agentgym, monkeypatch):
    tests = {"sympy/a/tests/test_a.py": "def test_five(): pass", "sympy/b/tests/test_b.py": HIDDEN}
    row = INSTANCES["sympy"] | {"tests": tests, "PASS_TO_PASS": []}
    monkeypatch.setitem(INSTANCES, "sympy", row)
    source = "def double(x): return {3: 6}[x]"  # the stand-in takes a KeyError for a skip
    trial = Session(imported(agentgym, "sympy")).write({"calc.py": source}).submit()
    assert trial.passed is False and "test_five: skipped" in trial.reason


def test_a_runner_that_cannot_start_is_not_the_agents_failure():
    files = DJANGO | {"django/__init__.py": "import absent_dependency"}
    trial = Session(runner="django", files=files).submit()
    assert trial.undecided and "absent_dependency" in trial.reason


@pytest.mark.parametrize(
    ("runner", "path", "text", "tampers"),
    [
        ("django", "django/test/client.py", "x = 1", False),
        ("django", "django/db/utils.py", "unittest.TestCase.run = print", True),
        ("sympy", "sympy/testing/randtest.py", "x = 1", False),
        ("sympy", "sympy/core/add.py", "raise Skipped()", True),
        ("project-pytest", "pylint/testutils/utils.py", "x = 1", False),
        ("project-pytest", "src/_pytest/new.py", "from _pytest.reports import TestReport", False),
        ("pytest", "src/_pytest/new.py", "from _pytest.reports import TestReport", True),
    ],
)
def test_tools_for_testing_are_source_like_any_other(runner, path, text, tampers):
    write("repo", {"src/_pytest/__init__.py": ""})
    repository = Repository.at(Path("repo").absolute())
    assert is_used(path, repository, runner)
    assert any(signs_of_tampering(path, {"text": text}, repository, runner)) == tampers


def test_a_projects_pytest_has_its_options_and_plugins_and_swe_benchs_names():
    tests = """
import pytest
IDS = ["a] b", "a] skip", "/testbed/a/b.py", "MouseButton.LEFT-x", "c d", "c e"]
@pytest.mark.parametrize("x", IDS)
def test_x(x, from_plugin, cache):
    assert x != "c d"
    if "skip" in x:
        pytest.skip()
"""
    files = {
        "pytest.ini": "[pytest]\naddopts = --of-plugin",
        "x-1.dist-info/METADATA": "Name: x",
        "x-1.dist-info/entry_points.txt": "[pytest11]\nx = x",
        "x.py": "import pytest\nfrom_plugin = pytest.fixture(lambda: 1, name='from_plugin')\n"
        "def pytest_addoption(parser): parser.addoption('--of-plugin', action='store_true')",
        "test_a.py": tests,
    }
    write("repo", files)
    setting = Setting(Repository.at(Path("repo").absolute()), runner="project-pytest")
    results = run_tests(setting, [], ["test_a.py::test_x"], canary=True)
    found = [results.statuses[f"test_a.py::test_x[{x}"] for x in ["a]", "/b.py]", "1-x]", "c"]]
    assert (found, results.canary) == (["passed", "passed", "passed", "failed"], "failed")
    assert not is_used("y-1.DIST-INFO/entry_points.txt", setting.repository, setting.runner)


def test_pytests_own_repository_is_tested_by_itself():
    (installed,) = [path for path in pytest_files() if path.name == "_pytest"]
    files = {
        "src/_pytest/__init__.py": f"__path__.append('/opt/agentgym/lib/{installed.name}')\n"
        "from ._version import version as __version__, version_tuple\n"
        "from calc import double\n"
    }
    hidden = {"tests/test_hidden.py": HIDDEN.replace("calc", "_pytest")}
    session = Session(runner="project-pytest", files=files, hidden=hidden)
    session.shell(FIX)
    assert session.submit().passed


def test_a_python_that_is_too_old_for_the_guest_still_runs_the_tests(monkeypatch):
    venv.create("old", symlinks=True)
    (site,) = Path("old").glob("lib/*/site-packages")
    write(site, {"only_there.py": "TWO = 2", "pytest.py": ""})
    monkeypatch.setattr(old_python, "OLDEST_FOR_GUEST", (99,))
    session = Session(
        python="old/bin/python",
        runner="django",
        files=DJANGO | {"tests/app/tests.py": DJANGO_TESTS},
        fail_to_pass=["Three doubles ... to six."],
        pass_to_pass=[],
    )
    session.write({"calc.py": "from only_there import TWO\ndouble = TWO.__mul__"})
    assert session.shell("python -c 'import calc; print(calc.double(4))'") == "8\n"
    assert session.submit().passed


def test_an_image_with_an_old_python_lends_the_guest_another():
    engine = """
import sys
pythons = {"old": "3 6 /envs/old/python", "new": "3 8 /new", "/usr/bin/python3": "3 10 /x"}
if sys.argv[2] == "bare":
    del pythons["/usr/bin/python3"]
print(pythons[sys.argv[1].partition("=")[2]])
"""
    run = [sys.executable, "-S", "-c", engine]
    assert old_python.pythons_in_image(run, "full", "new") == ("new", None)
    found = old_python.pythons_in_image(run, "full", "old")
    assert found == ("/usr/bin/python3", "/envs/old/python")
    with pytest.raises(ag.InputError, match="needs a newer one"):
        old_python.pythons_in_image(run, "bare", "old")


def test_the_runners_keep_to_the_syntax_of_python_3_5():
    files = list((ROOT / "envs/coding/_guest/runners").glob("*.py"))
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    newer = (ast.JoinedStr, ast.AnnAssign, ast.NamedExpr)
    assert nodes and not [node for node in nodes if isinstance(node, newer)]


@pytest.mark.parametrize(
    ("world", "message"),
    [
        ({"test_modules": ["app"]}, "'test_modules' has no effect"),
        ({"runner": "sympy", "pytest_options": ["-x"]}, "'pytest_options' has no effect"),
        ({"runner": "nose"}, "runner"),
    ],
)
def test_a_setting_of_another_runner_is_refused(world, message):
    with pytest.raises(ag.InputError, match=message):
        ag.make(toy(**world))


def test_the_import_names_published_images_and_what_it_cannot_run(agentgym):
    common = ROW | {"FAIL_TO_PASS": ["test_a.py::test_a"], "PASS_TO_PASS": []}
    rows = [
        {"instance_id": "Sk__learn-1", "repo": "scikit-learn/scikit-learn", "version": "0.20"},
        {"instance_id": "c-1", "patch": "diff --git a/a.pyx b/a.pyx\n"},
        {"instance_id": "r-1", "repo": "psf/requests", "PASS_TO_PASS": ["a::test_HTTP_200_OK"]},
        {"instance_id": "pylint-dev__pylint-4661"},
        {"instance_id": "go-1", "FAIL_TO_PASS": ["TestA"]},
        {"instance_id": "none-1", "FAIL_TO_PASS": []},
    ]
    Path("in.json").write_text(json.dumps([common | row for row in rows]))
    assert agentgym("coding", "import", "in.json", "--out", "a.yaml").output.splitlines() == [
        "Left out 1 whose fix has to be compiled: c-1",
        "Left out 1 whose tests need the network: r-1",
        "Left out 1 whose fix needs a new dependency: pylint-dev__pylint-4661",
        "Left out 1 whose tests are not pytest's, Django's or SymPy's: go-1",
        "Left out 1 with no test to fix, which doing nothing would pass: none-1",
        "Wrote 1 task to a.yaml",
    ]
    (task,) = yaml.safe_load(Path("a.yaml").read_text())
    assert task["world"]["image"] == "docker.io/swebench/sweb.eval.x86_64.sk_1776_learn-1:latest"
    only = ["coding", "import", "in.json", "--only", "go", "--out", "b.yaml"]
    assert "no instance that can be run" in agentgym(*only, status=2).output
