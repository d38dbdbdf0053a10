"""Damaged input never crashes a parser, and what the tap cannot read never counts as nothing."""

import copy
import json
from contextlib import closing, suppress
from pathlib import Path

import aiohttp
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from model_server import ModelServer, Raw
from model_streams import encode, events_of
from test_completions import CALLS, SCHEMA, THOUGHTS, tools, written
from test_imported_tools import API, new_domain
from test_tap import EVENTS, HELLO, REFUND, WRITE, Lane, each_api, each_way, result

import agentgym_eval as ag
from agentgym_eval import rl
from agentgym_eval.integrations.openapi import add_openapi_tools
from agentgym_eval.knowledge import Knowledge
from agentgym_eval.tap.offline import way_out
from agentgym_eval.worlds.postgres.script import ScriptError, _statements

PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
ODD = [None, True, 0, -1, 1.5, 10**30, "", "x", "\0", "inf", "a{99999999999}", [], [[]], ["x"], {}]
ODD += [{"type": "x"}, {"$ref": "\0"}, {"$ref": "#"}, {"$ref": 1}]
few = settings(max_examples=20)  # each of these goes through a real tap


def places(value):
    """Each value in some JSON, as its container and its key there."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@st.composite
def damaged(draw, value):
    """A copy in which one value is gone, replaced, wrapped, or under another name."""
    value = json.loads(json.dumps(value))
    parent, key = draw(st.sampled_from(list(places(value))))
    old = parent[key]
    how = draw(st.sampled_from(["replace", "wrap", "remove", "rename"]))
    if how == "replace":
        parent[key] = copy.deepcopy(draw(st.sampled_from(ODD)))
    elif how == "wrap":
        parent[key] = draw(st.sampled_from([[old], {"x": old}, json.dumps(old)]))
    else:
        del parent[key]
        if how == "rename" and isinstance(parent, dict):
            parent["x"] = old
    return value


def joined(pieces):
    return st.lists(st.sampled_from(pieces), max_size=12).map("".join)


@pytest.fixture(scope="module")
def lane():
    with ModelServer() as server, closing(Lane(server)) as lane:
        yield lane


def reply_of(api, line):
    body = WRITE[api](line, "c1") | {"model": "m"}
    if api == "chat" and line == REFUND:
        body["choices"][0]["finish_reason"] = "tool_calls"
    if api == "messages" and line == REFUND:
        body["stop_reason"] = "tool_use"
    return body


def as_stream(events):
    lines = ["[DONE]" if event == "[DONE]" else json.dumps(event) for event in events]
    return Raw("".join(f"data: {line}\n\n" for line in lines).encode(), headers=EVENTS)


def relayed(lane, api, reply):
    traffic = lane.begin(reply)
    assert lane.post(PATHS[api], {"model": "m", "messages": HELLO})[0] == 200
    return traffic


@each_api
@each_way
@few
@given(st.data())
def test_a_call_in_a_damaged_reply_is_seen_or_said_to_be_unseen(lane, api, stream, data):
    body = reply_of(api, REFUND)
    sent = data.draw(damaged(events_of(body, 99) if stream else body))
    traffic = relayed(lane, api, as_stream(sent) if stream else Raw(sent))
    assert not any("could not relay" in why for why in traffic.unseen)
    assert len(traffic.requests) == 1
    if "refund" in json.dumps(sent):
        assert traffic.unseen or "refund" in "".join(call.name for call in traffic.unanswered)


@pytest.mark.parametrize(
    ("api", "stream", "old", "new"),
    [
        ("chat", False, '"tool_calls": [', '"toolCalls": ['),
        ("chat", False, '"name":', '"tool":'),
        ("chat", True, '"delta":', '"message":'),
        ("responses", False, '"output": [', '"output": {}, "items": ['),
        ("responses", True, '"completed", "output": [', '"completed", "output": [SAID], "x": ['),
        ("messages", False, '"content": [', '"content": "", "blocks": ['),
        ("messages", False, '"content": [', '"content": [], "blocks": ['),
        ("messages", True, '"content_block_stop"', '"content_block_start", "content_block": TEXT'),
    ],
)
def test_a_call_where_the_tap_does_not_look_is_unseen(lane, api, stream, old, new):
    body = reply_of(api, REFUND)
    if stream and api == "messages":
        body["stop_reason"] = "end_turn"
    new = new.replace("SAID", '{"type": "message", "content": []}')
    new = new.replace("TEXT", '{"type": "text", "text": ""}')
    text = json.dumps(events_of(body) if stream else body)
    for sent, is_damaged in [(text, False), (text.replace(old, new), True)]:
        reply = as_stream(json.loads(sent)) if stream else Raw(sent.encode())
        assert bool(relayed(lane, api, reply).unseen) == is_damaged


def test_a_request_past_the_limit_is_unseen(lane, monkeypatch):
    request = {"model": "m", "messages": HELLO}
    monkeypatch.setattr("agentgym_eval.tap.server._MAX_REQUEST_BYTES", len(json.dumps(request)) - 1)
    traffic = lane.begin("Hi")
    with pytest.raises(aiohttp.ClientError):
        lane.post(PATHS["chat"], request)
    assert "TooLarge" in traffic.unseen[0] and not traffic.requests


@each_api
@few
@given(st.data())
def test_a_stream_with_damaged_bytes_is_seen_or_said_to_be_unseen(lane, api, data):
    sent = encode(events_of(reply_of(api, REFUND), 99))
    start = data.draw(st.integers(0, len(sent)))
    end = start + data.draw(st.sampled_from([0, 1, 7, len(sent)]))
    sent = sent[:start] + data.draw(st.sampled_from([b"", b"\n", b"\n\n", b"\xff"])) + sent[end:]
    traffic = relayed(lane, api, Raw(sent, headers=EVENTS))
    assert not any("could not relay" in why for why in traffic.unseen)
    assert traffic.unseen or traffic.unanswered


@each_api
@few
@given(st.data())
def test_a_call_is_not_lost_through_a_damaged_request(lane, api, data):
    body = reply_of(api, REFUND)
    said = body.get("output") or [{"role": "assistant", "content": body.get("content")}]
    if api == "chat":
        said = [body["choices"][0]["message"]]
    request = {"input" if api == "responses" else "messages": [*HELLO, *said, result(api, "Paid")]}
    request["tools"] = [{"name": "refund", "parameters": SCHEMA["$defs"]}]
    traffic = lane.begin(Raw(body), Raw(reply_of(api, "Done.")))
    lane.post(PATHS[api], {"model": "m", "messages": HELLO})
    assert lane.post(PATHS[api], data.draw(damaged(request)) | {"model": "m"})[0] == 200
    results = [message for message in traffic.messages if message.role == "tool"]
    assert len(results) + len(traffic.unanswered) == 1
    assert all(isinstance(message.text, str) for message in traffic.messages)


@given(st.data())
def test_no_damage_to_the_rest_of_a_request_hides_a_way_out(data):
    request = {"model": "m", "models": ["n"], "messages": [{"content": [{"type": "text"}]}]}
    request = data.draw(damaged(request | {"tools": [{"type": "function", "name": "f"}]}))
    assert way_out(json.dumps(request).encode()) != ""
    request["input"] = [{"tools": [{"type": "web_search"}]}]
    assert way_out(json.dumps(request).encode())


@given(joined([*"'\"();\\\n\r ", "$$", "$a$", "E'", "/*", "*/", "--", "COPY t FROM stdin", "\\."]))
def test_any_script_is_split_or_refused(text):
    script = text.encode()
    with suppress(ScriptError):
        for statement in _statements(script):
            assert statement.text and script.startswith(statement.text, statement.offset)


STATEMENTS = [
    *["SELECT ';--';", "SELECT E'\\';';", 'SELECT 1 AS ";";', "DO $a$ $$;$$ $a$;", "SELECT a$b$;"],
    "CREATE RULE r AS ON INSERT TO t DO (SELECT 1; SELECT 2);",
    "CREATE FUNCTION f() BEGIN ATOMIC SELECT CASE WHEN a THEN 1 END; END;",
    "SELECT -- it's;\r1;",
]
GAPS = ["", "\n", "\r\n", "-- it's;\n", "-- a\r", "/* /* ; */ ' */", "\n\\connect live\n"]


@given(st.lists(st.tuples(st.sampled_from(GAPS), st.sampled_from(STATEMENTS)), max_size=5))
def test_a_script_is_split_into_the_statements_that_it_was_made_of(parts):
    script = "".join(gap + statement for gap, statement in parts).encode()
    assert [each.text.decode() for each in _statements(script)] == [text for _, text in parts]


@given(st.data())
def test_a_damaged_openapi_document_gives_tools_or_is_refused_by_name(data):
    Path("api.json").write_text(json.dumps(data.draw(damaged(API))))
    domain = new_domain()
    try:
        add_openapi_tools(domain, "api.json", url="http://127.0.0.1/v1", key="SHOP_LOGIN")
    except ag.InputError as error:
        assert "api.json" in str(error)
    else:
        assert domain.tools


@given(joined(["---", "\n", "\r\n", "title:", " ", "# ", "=", "é", '"', ">", "[", "*a", "\ufeff"]))
def test_any_text_is_an_article_with_a_title_of_one_line(text):
    Path("a.md").write_bytes(text.encode())
    [article] = Knowledge(Path.cwd())
    assert article.title.strip() and "\n" not in article.title
    assert article.content == text.removeprefix("\ufeff").replace("\r\n", "\n")


@given(damaged({"id": "a", "title": "Fees", "content": "None."}))
def test_a_damaged_json_article_is_read_or_refused_by_name(fields):
    Path("a.json").write_text(json.dumps(fields))
    try:
        [article] = Knowledge(Path.cwd())
    except ag.InputError as error:
        assert "a.json" in str(error)
    else:
        assert article.id and article.title and article.content == fields["content"]


@given(st.sampled_from(CALLS), st.sampled_from(["", *THOUGHTS]), st.data())
def test_a_damaged_completion_is_a_message_that_can_be_stored(form, thought, data):
    text = thought + written(form, "a")
    start = data.draw(st.integers(0, len(text)))
    put = data.draw(joined([*'{}[]":,<>1 ', "\ud800", "\\ud800", "null", "1e999", *CALLS]))
    text = text[:start] + put + text[start + data.draw(st.integers(0, 9)) :]
    message = rl.parse_completion(text, tools(SCHEMA))
    for call in message.calls:
        assert isinstance(call.arguments, dict)
        (call.name + (call.malformed or "")).encode()
    message.text.encode()
