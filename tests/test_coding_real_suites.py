"""Making tasks from projects that configure pytest."""

from pathlib import Path

import pytest
import yaml
from toy_repository import BUGGY, HIDDEN, commit

import agentgym_eval as ag

pytestmark = pytest.mark.usefixtures("bubblewrap")


def from_commit(agentgym, files, status=0):
    commit("repo", {"calc.py": BUGGY, "tests/test_hidden.py": HIDDEN, **files})
    commit("repo", {"calc.py": BUGGY.replace("+", "*")})
    return agentgym("coding", "from-commit", "repo", "HEAD", "--out", "a.yaml", status=status)


def test_a_strict_project_may_configure_pytests_own_plugins(agentgym):
    settings = (
        "filterwarnings = error\njunit_family = xunit2\ncache_dir = c\nfaulthandler_timeout = 9"
    )
    from_commit(agentgym, {"pytest.ini": f"[pytest]\n{settings}"})
    assert len(yaml.safe_load(Path("a.yaml").read_text())[0]["world"]["fail_to_pass"]) == 2
    assert ag.evaluate("a.yaml", "reference", ledger=None, quiet=True).trials[0].passed


@pytest.mark.parametrize(
    ("files", "error"),
    [
        ({"pytest.ini": "[pytest]\nfilterwarnings = error\nodd = 1"}, "Unknown config option: odd"),
        ({"tests/conftest.py": "import absent"}, "No module named 'absent'"),
    ],
)
def test_pytests_own_error_is_shown_when_no_test_runs(files, error, agentgym):
    assert error in from_commit(agentgym, files, status=2).output


def test_a_file_that_cannot_be_collected_is_named(agentgym, caplog):
    from_commit(agentgym, {"tests/test_extra.py": "import absent"})
    (warning,) = caplog.messages
    assert "tests/test_extra.py" in warning and "No module named 'absent'" in warning


@pytest.mark.parametrize(
    "configuration",
    [
        {
            "tox.ini": "[pytest]\naddopts = --cov -m 'not stress' -k 'not slow' --ignore tests/big "
            "--deselect=tests/test_more.py::test_odd"
        },
        {
            "pyproject.toml": "[tool.pytest.ini_options]\naddopts = ['-mnot stress', '-n2', '-k', "
            "'not slow', '--ignore-glob=*/big/*', '--deselect', 'tests/test_more.py::test_odd']"
        },
    ],
)
def test_the_projects_choice_of_tests_is_kept(configuration, agentgym):
    more = "import pytest\n@pytest.mark.stress\n"
    more += "".join(f"def test_{name}(): pass\n" for name in ["load", "slow", "odd", "kept"])
    files = {"tests/test_more.py": more, "tests/big/test_big.py": "def test_big(): pass"}
    from_commit(agentgym, files | configuration)
    (task,) = yaml.safe_load(Path("a.yaml").read_text())
    assert task["world"]["pass_to_pass"] == ["tests/test_more.py::test_kept"]
