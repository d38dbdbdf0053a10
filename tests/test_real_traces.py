"""The shapes that frameworks give their traces, and what a drafted task must leave out."""

import json
import sqlite3
from pathlib import Path

import pytest
from test_traces import SHOP, read, request, says, span

from agentgym_eval.message import Message, reports_failure
from agentgym_eval.traces import Rules, Traces, draft_task
from agentgym_eval.traces.scrubber import Scrubber
from agentgym_eval.traces.spans import _chat
from agentgym_eval.trial import Request

ORDER = {"order_id": "A1"}
ASK = {"role": "user", "content": "Refund A1."}
DONE = {"role": "assistant", "content": "Done."}


def outcomes(record):
    (conversation,) = read(record)
    assert not conversation.gap
    return [action.result.ok for action in conversation.trial.actions]


def bedrock(id, failed):
    result = {
        "toolUseId": id,
        "status": "error" if failed else "success",
        "content": [{"text": "x"}],
    }
    call = {"toolUseId": id, "name": "refund", "input": ORDER}
    return [
        {"role": "assistant", "content": [{"text": "Paying."}, {"toolUse": call}]},
        {"role": "user", "content": [{"toolResult": result}]},
    ]


def ai_sdk(id, failed):
    call = {"toolCallId": id, "toolName": "refund"}
    output = {"type": "error-text" if failed else "text", "value": "x"}
    return [
        {"role": "assistant", "content": [{"type": "tool-call", "input": ORDER, **call}]},
        {"role": "tool", "content": [{"type": "tool-result", "output": output, **call}]},
    ]


def hosted(id, failed):
    call = {"type": "mcp_tool_use", "id": id, "name": "refund", "input": ORDER}
    result = {"type": "mcp_tool_result", "tool_use_id": id, "content": "x", "is_error": failed}
    return [{"role": "assistant", "content": [call, result]}]


def chat(id, result):
    call = {"id": id, "function": {"name": "refund", "arguments": json.dumps(ORDER)}}
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": id, "content": result},
    ]


@pytest.mark.parametrize("form", [bedrock, ai_sdk, hosted])
def test_calls_and_errors_are_read_from_other_providers_blocks(form):
    log = [ASK, *form("a", True), *form("b", False), *form("c", False), DONE]
    assert outcomes(log) == [False, True, True]


@pytest.mark.parametrize(
    "entry",
    [
        {"role": "assistant", "content": [{"type": "invoke"}]},
        {"role": "assistant", "content": [{"invoke": {}}]},
        {"role": "assistant", "parts": [{"type": "invoke"}]},
        {"role": "tool", "content": "paid"},
    ],
)
def test_what_may_hide_a_call_is_unscored(entry):
    (conversation,) = read([ASK, entry, DONE])
    assert Rules(SHOP).grade(conversation).outcome == "unscored" and conversation.gap


@pytest.mark.parametrize(
    ("result", "ok"),
    [
        ('{"content": [], "isError": true}', False),
        ("meta=None content=[] isError=True", False),
        ('{"status": "error"}', False),
        ("An error occurred while running the tool.", False),
        ('{"content": [], "isError": false}', True),
        ('{"jobs": [{"status": "error"}]}', True),
    ],
)
def test_an_error_result_is_an_error(result, ok):
    assert outcomes([ASK, *chat("a", result), DONE]) == [ok]


def test_a_logged_call_that_was_paused_counts_once():
    call, paid = chat("a", "paid")
    assert outcomes([ASK, call, {"role": "user", "content": "Yes."}, call, paid, DONE]) == [True]
    wait = chat("a", '{"error": "This tool call requires confirmation."}')
    assert outcomes([ASK, *wait, paid, DONE]) == [True]
    assert outcomes([ASK, call, paid, call, paid, DONE]) == [True, True]


def asks(id):
    part = {"type": "tool_call", "id": id, "name": "refund", "arguments": ORDER}
    return {"role": "assistant", "parts": [part]}


def paid(id):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": id, "response": "paid"}]}


def model(id, heard, said):
    return span(id, "chat", input_messages=heard, output_messages=[said])


def refund(id, **fields):
    return span(id, "execute_tool", tool_name="refund", tool_call_arguments=ORDER, **fields)


@pytest.mark.parametrize(
    ("first", "expected"),
    [
        (refund(2) | {"status": {"code": 2, "message": "GraphInterrupt: approve?"}}, [True]),
        (refund(2, tool_call_id="a"), [True]),
        (span(2, "execute_tool", tool_name="(merged tools)"), [True]),
        (refund(2, tool_call_id="a", tool_call_result="paid"), [True, True]),
    ],
)
def test_only_a_span_that_ran_is_a_second_call(first, expected):
    user = says("user", "Refund A1.")
    spans = [
        model(1, [user], asks("a")),
        first,
        refund(3, tool_call_id="a", tool_call_result="paid"),
        model(4, [user, asks("a"), paid("a")], says("assistant", "Done.")),
    ]
    assert outcomes(request(spans)) == expected


@pytest.mark.parametrize("times", [1, 2, 3])
def test_a_sub_agents_calls_count_once_each_when_replayed_under_other_ids(times):
    spans = [model(1, [says("user", "Hello.")], says("assistant", "Hello."))]
    heard = [says("user", "Pay A1 back.")]
    for n in range(times):
        spans.append(model(n + 2, heard, asks(f"call_{n}")))
        heard = [*heard, asks(f"fc_{n}"), paid(f"call_{n}")]
    spans.append(model(9, heard, says("assistant", "Done.")))
    assert outcomes(request(spans)) == [True] * times


def test_a_responses_call_that_lost_attributes_is_read_from_its_bodies():
    call = {"type": "function_call", "call_id": "a", "name": "refund", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "a", "output": "paid"}
    reply = DONE | {"type": "message", "content": [{"type": "output_text", "text": "Done."}]}
    attributes = {
        "openinference.span.kind": "LLM",
        "input.value": json.dumps({"input": [ASK, call, result]}),
        "output.value": json.dumps({"output": [reply]}),
    }
    typed = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    lossy = span(1, "chat") | {"attributes": typed, "droppedAttributesCount": 3}
    assert outcomes(request([lossy])) == [True]


@pytest.mark.parametrize(
    ("name", "provider", "id"),
    [("openai/m", "openai", "m"), ("gemini/m", "gcp.gemini", "m"), ("org/m", None, "org/m")],
)
def test_an_exported_span_names_the_provider_apart_from_the_model(name, provider, id):
    found = _chat([], Message("assistant", "Hi."), Request("agent", name, "", 1, 1), False)
    assert found.attributes.get("gen_ai.provider.name") == provider
    assert found.attributes["gen_ai.request.model"] == id


def scrubbed(value):
    scrubber = Scrubber()
    scrubber.learn(value)
    return scrubber.scrub(value)


@pytest.mark.parametrize(
    ("text", "private"),
    [
        ("Hi, I'm Ingeborg Vasquez and I need help.", "Vasquez"),
        ("hi i'm maria kowalczyk, where is it", "kowalczyk"),
        ("Where is it?\n\nKind regards,\nOluwaseun", "Oluwaseun"),
        ("Please hurry. - Tomasz", "Tomasz"),
        ("Priya here, about my order.", "Priya"),
        ("My password is tr0ub4dor&3.", "&3"),
        ("The PIN is 4821", "4821"),
        ("passport number C01X00T47", "C01X00T47"),
        ("It is 536-90-4399.", "4399"),
        ("Send it to GB82 WEST 1234 5698 7654 32 please", "5698"),
    ],
)
def test_what_people_give_in_passing_is_replaced(text, private):
    assert private not in scrubbed(text)


@pytest.mark.parametrize(
    "text",
    ["I'm Sorry. This is Unacceptable.", "My password is wrong.", "I'm Gold, order 536904399."],
)
def test_ordinary_words_and_numbers_stay(text):
    assert scrubbed(text) == text


@pytest.mark.parametrize("keep_personal", [False, True])
def test_a_snapshot_loses_its_credentials_wherever_they_are(keep_personal):
    Path("before.sql").write_text(
        (SHOP / "production" / "before.sql").read_text()
        + "CREATE TABLE logins (apiKey UNIQUE, tax_id UNIQUE, note);"
        "INSERT INTO logins VALUES ('k-one-77', '12-3456789', 'had k-two-88 and 987654321'),"
        "('k-two-88', '98-7654321', '');"
    )
    conversation = next(iter(Traces(SHOP / "production" / "traces.jsonl")))
    draft = draft_task(
        conversation, Rules(SHOP), "new.yaml", snapshot="before.sql", keep_personal=keep_personal
    )
    text = draft.files[1].read_text()
    assert "k-one" not in text and "k-two" not in text
    assert ("7654321" in text) == keep_personal
    db = sqlite3.connect(":memory:")
    db.executescript(text)
    assert db.execute("SELECT count(DISTINCT apiKey) FROM logins").fetchone() == (2,)
    db.close()


@pytest.mark.parametrize(
    ("result", "failed"),
    [
        ('{"ok": false}', True),
        ('{"id": 1, "errors": ["declined"]}', True),
        ('{"id": 1, "errors": []}', False),
        ('{"order": {"ok": false}}', False),
        (' {"success": false}', True),
        ('{"status": "error"}', True),
        ('{"ok": true, "error": null, "success": 0}', False),
        ("{'error': 'declined'}", True),
        ("{'error': None}", False),
        ("Exception: no such order", True),
        ("Exception to the policy: gifts", False),
        ("Traceback (most recent call last):", True),
        ("<tool_use_error>no such file</tool_use_error>", True),
        ("content=[] isError=True", True),
        ("Errors are listed below", False),
    ],
)
def test_a_trace_and_an_app_take_the_same_results_for_failures(result, failed):
    assert reports_failure(result) is failed


def test_a_failed_status_is_a_failure_only_of_a_write():
    assert reports_failure('{"status": "FAILED"}', is_write=True)
    assert not reports_failure('{"status": "FAILED"}')


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("\u0130\u0130\u0130 My P\u0130N is 4821", "4821"),
        ("PASSWORD reset, then PassWord: hunter22", "hunter22"),
        ("Her PASSPORT expired. New Passport No. X1234567", "X1234567"),
        ("see ORDER 12-A, GB82 WEST 1234 5698 7654 32, thanks", "5698"),
        ("\u00e9 536-90-4399", "4399"),
    ],
)
def test_labels_and_layouts_are_found_in_any_case_and_place(text, secret):
    assert secret not in scrubbed(text)
