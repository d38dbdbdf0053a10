"""A baseline of release 0.1.0 can be compared only while these versions stay as they were."""

import pytest

import agentgym_eval as ag
from agentgym_eval._util.files import fingerprint
from agentgym_eval.users import choose_user

RELEASED = {
    "retail": "8430a32ebbef",
    "airline": "b4202f53a343",
    "telecom": "29a5b63a4b39",
    "coding": "998aea99a895",
}


@pytest.mark.parametrize("name", RELEASED)
def test_a_bundled_suite_starts_and_grades_as_it_did(name):
    suite = ag.load_suite(name)
    starts = [task.start_version for task in suite.tasks]
    user = choose_user("scripted", suite.pins)
    assert fingerprint(suite.grader_versions, starts, user.version) == RELEASED[name]
