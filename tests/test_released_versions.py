"""A baseline of a bundled suite can be compared only while these versions stay as they are."""

import pytest

import agentgym_eval as ag
from agentgym_eval._util.files import fingerprint
from agentgym_eval.users import choose_user

PINNED = {
    "retail": "eefd9d8f60c7",
    "airline": "b7701e886ee6",
    "telecom": "bff1e4963774",
    "returns": "2f5a55d07953",
    "coding": "121c995e2a4b",
}


@pytest.mark.parametrize("name", PINNED)
def test_a_bundled_suite_starts_and_grades_as_it_did(name):
    suite = ag.load_suite(name)
    starts = [task.start_version for task in suite.tasks]
    user = choose_user("scripted", suite.pins)
    assert fingerprint(suite.grader_versions, starts, user.version) == PINNED[name]
