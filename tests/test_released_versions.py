"""A baseline of a bundled suite can be compared only while these versions stay as they are."""

import pytest

import agentgym_eval as ag
from agentgym_eval._util.files import fingerprint
from agentgym_eval.users import choose_user

PINNED = {
    "retail": "e7ef87606d76",
    "airline": "4cd0801f8cd1",
    "telecom": "832dadc2dcdc",
    "returns": "9ac8179ea39b",
    "coding": "d61915a3f5d0",
}


@pytest.mark.parametrize("name", PINNED)
def test_a_bundled_suite_starts_and_grades_as_it_did(name):
    suite = ag.load_suite(name)
    starts = [task.start_version for task in suite.tasks]
    user = choose_user("scripted", suite.pins)
    assert fingerprint(suite.grader_versions, starts, user.version) == PINNED[name]
