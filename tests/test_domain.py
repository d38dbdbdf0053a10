import pytest
from helpers import ANSWER, LIBRARY, RENEW, calling, edit

import agentgym_eval as ag


def result_of(action, suite=LIBRARY):
    env = ag.make(suite)
    env.reset(seed=0)
    return env.step(action)[0][-1]["content"]


def raw_call(name, arguments):
    return {
        "role": "assistant",
        "tool_calls": [{"function": {"name": name, "arguments": arguments}}],
    }


def test_the_schema_comes_from_the_signature_and_docstring():
    _, info = ag.make(LIBRARY).reset()
    check_card, renew, _ = (tool["function"] for tool in info["tools"])
    assert check_card == {
        "name": "check_card",
        "description": "Look up a library card.",
        "parameters": {
            "type": "object",
            "properties": {"card": {"type": "string", "description": "The number on the card."}},
            "required": ["card"],
            "additionalProperties": False,
        },
    }
    assert renew["parameters"]["properties"]["weeks"]["enum"] == [1, 2]


@pytest.mark.parametrize(
    ("name", "arguments", "error"),
    [
        ("renew", '{"loan_id": "L7", "wee', "one JSON object"),
        ("renew", "null", "one JSON object"),
        ("renew", '["L7", 2]', "one JSON object"),
        ("renew", '{"loan_id": "\\ud800"}', "one JSON object"),
        ("renew", '{"loan_id": "L7"}', "weeks: Field required"),
        ("renew", '{"loan_id": 7, "weeks": 2}', "loan_id: Input should be a valid string"),
        ("renew", '{"loan_id": "L7", "weeks": 3}', "weeks: Input should be 1 or 2"),
        ("renew", '{"loan_id": "L7", "weeks": 2, "free": true}', "free: Extra inputs"),
        ("renew", '{"loan_id": "L8", "weeks": 2}', "renewed too often"),
        ("renev", "{}", "did you mean 'renew'"),
        ("read_receipt", "{}", "the user's tool"),
    ],
)
def test_a_bad_call_gets_an_error_and_changes_nothing(name, arguments, error):
    env = ag.make(LIBRARY)
    env.reset()
    messages, reward, terminated, truncated, _ = env.step(raw_call(name, arguments))
    assert messages[-1]["content"].startswith("Error: ")
    assert error in messages[-1]["content"]
    assert (reward, terminated, truncated) == (0.0, False, False)
    env.step(RENEW)
    assert env.step(ANSWER)[1] == 1.0


def test_an_empty_argument_string_means_no_arguments():
    assert result_of(raw_call("opening_hours", "")) == "9 to 5"


def test_each_call_gets_one_result_in_order_under_a_distinct_id():
    env = ag.make(LIBRARY)
    env.reset()
    message = calling(
        {"name": "opening_hours", "arguments": {}}, {"name": "nope", "arguments": {}}, RENEW, RENEW
    )
    message["tool_calls"][0]["id"] = message["tool_calls"][1]["id"] = "call_2"
    asked, *results = env.step(message)[0][2:]
    ids = [call["id"] for call in asked["tool_calls"]]
    assert len(set(ids)) == 4
    assert [result["tool_call_id"] for result in results] == ids
    assert [result["content"][:6] for result in results] == ["9 to 5", "Error:", '{"id":', '{"id":']


def test_a_crash_is_called_one_unless_the_domain_lists_it_as_a_refusal(library):
    missing = {"name": "renew", "arguments": {"loan_id": "L0", "weeks": 1}}
    assert "renew crashed: NotFoundError" in result_of(missing, library)
    edit(
        library / "library.py",
        '.sql")',
        '.sql", refusals=[__import__("sqlite_utils").db.NotFoundError])',
    )
    assert result_of(missing, library).startswith("Error: ")
    assert "crashed" not in result_of(missing, library)


def test_a_write_by_a_tool_declared_as_a_read_is_refused(library):
    edit(library / "library.py", "@library.tool(writes=True)", "@library.tool")
    with pytest.raises(ag.InputError, match="writes=True"):
        ag.make(library)


def test_an_async_tool_works_behind_the_blocking_env(library):
    edit(library / "library.py", "def opening_hours", "async def opening_hours")
    edit(
        library / "library.py",
        'return "9 to 5"',
        'return await __import__("asyncio").sleep(0.001, "10 to 4")',
    )
    assert result_of({"name": "opening_hours"}, library) == "10 to 4"


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ('    """Extend a loan."""\n', "", "renew needs a docstring"),
        ("loan_id: str", "loan_id", "loan_id of the tool renew needs a type"),
        ("loan_id: str", "loan_id: 'Missing'", "cannot derive a schema"),
        ("def opening_hours(db)", "def opening_hours(db, **rest)", "named arguments"),
        ("def opening_hours", "def renew", "already has a tool named renew"),
        ('.sql")', '.sql", ignore=["loans.titel"])', "did you mean 'loans.title'"),
        ("library.sql", "nothing.sqlite", "does not exist"),
        ("import agentgym_eval", "import not_installed", "cannot import"),
    ],
)
def test_a_wrong_domain_is_refused_at_load(library, old, new, error):
    edit(library / "library.py", old, new)
    with pytest.raises(ag.InputError, match=error):
        ag.load_suite(library)
