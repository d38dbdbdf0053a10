"""A streamed reply reads as the same reply unstreamed, however it is divided, cut or damaged."""

import copy
import random

import pytest
from model_server import _chat, _messages, _responses
from model_streams import encode, events_of

from agentgym_eval.models import chat, messages, responses
from agentgym_eval.models.reading import MALFORMED
from agentgym_eval.models.replies import read_response
from agentgym_eval.models.streams import Splitter, Stream
from agentgym_eval.tap.contents import read_message

WIRES = pytest.mark.parametrize("wire", [chat, responses, messages], ids=lambda wire: wire.PATH)
BITS = ["a", " ", "\n\n", "\r", "é", "🙂", "\u2028", "data: ", '"', "\\", "}", "[DONE]"]


def random_reply(wire, rng):
    def text():
        return "".join(rng.choices(BITS, k=rng.randint(1, 8)))

    write = {chat: _chat, responses: _responses, messages: _messages}[wire]
    body = write(text()) | {"model": "m"}
    for number in range(rng.randint(0, 3)):
        call = {"name": f"tool{number}", "arguments": rng.choice([{}, {text(): [text(), 1]}])}
        other = write(call, f"id{number}")
        if wire is chat:
            calls = body["choices"][0]["message"].setdefault("tool_calls", [])
            calls += other["choices"][0]["message"]["tool_calls"]
        else:
            parts = "output" if wire is responses else "content"
            body[parts] += other[parts]
    return body


def assemble(wire, content, rng):
    splitter, stream = Splitter(), Stream(wire)
    passed = b""
    while content:
        size = rng.choice([1, 2, 7, 60, 900])
        for event in splitter.feed(content[:size]):
            stream.add(event)
            passed += event
        content = content[size:]
    return stream, passed, splitter.rest


def meaning(wire, body):
    reply = read_response(wire, body, "agent")
    message = reply.result()
    calls = [(call.id, call.name, call.arguments, call.malformed) for call in message.calls]
    return message.text, calls, reply.usage, reply.answered_by


@WIRES
def test_a_stream_reads_as_the_unstreamed_reply_and_loses_no_byte(wire):
    rng = random.Random(1)
    for _ in range(100):
        body = random_reply(wire, rng)
        events = events_of(body, rng.randint(1, 9))
        content = b": keep-alive\n\n" + encode(events, rng.choice(["\n", "\r\n", "\r"]))
        stream, passed, rest = assemble(wire, content, rng)
        stream.add(rest)
        assembled, is_whole = stream.response()
        assert passed + rest == content
        assert is_whole and stream.has_ended
        assert meaning(wire, assembled) == meaning(wire, body)


@WIRES
def test_a_cut_stream_is_whole_only_if_it_has_all_the_words_and_calls(wire):
    rng = random.Random(2)
    cut = 0
    for _ in range(100):
        body = random_reply(wire, rng)
        content = encode(events_of(body))
        stream, _, _ = assemble(wire, content[: rng.randrange(len(content))], rng)
        assembled, is_whole = stream.response()
        if is_whole:
            assert meaning(wire, assembled)[:2] == meaning(wire, body)[:2]
        cut += not is_whole
    assert cut > 70


def damage(value, rng):
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if value[key] and isinstance(value[key], dict | list) and rng.random() < 0.75:
        damage(value[key], rng)
    else:
        value[key] = rng.choice([None, 7, "x", [], {}, [None], {"a": 1}, True])


@WIRES
def test_damaged_events_raise_only_what_the_tap_reports_as_unreadable(wire):
    rng = random.Random(3)
    unreadable = 0
    for _ in range(300):
        events = copy.deepcopy(events_of(random_reply(wire, rng), 40))
        damage(rng.choice([event for event in events if event != "[DONE]"]), rng)
        stream, _, _ = assemble(wire, encode(events), rng)
        try:
            assembled, _ = stream.response()
            read_response(wire, assembled, "agent")
            read_message(wire, assembled)
        except MALFORMED:
            unreadable += 1
    assert unreadable


@pytest.mark.parametrize(
    "parts",
    [
        [(0, "a", "f", "{}"), (0, "b", "g", "{}")],  # one index for all
        [(None, "a", "f", "{}"), (None, "b", "g", "{}")],
        [(0, "a", "f", "{"), (1, "b", "g", "{"), (0, None, None, "}"), (1, "", "", "}")],
        [(0, "a", "f", "{"), (0, "a", "f", "}"), (1, "b", "g", "{}")],  # repeated in each chunk
    ],
)
def test_the_ways_in_which_compatible_servers_stream_two_calls(parts):
    stream = Stream(chat)
    for index, id, name, arguments in parts:
        call = {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}
        stream.add(encode([{"choices": [{"delta": {"tool_calls": [call]}}]}]))
    calls = chat.reply(stream.response()[0]).calls
    assert [(call.id, call.name, call.malformed) for call in calls] == [
        ("a", "f", None),
        ("b", "g", None),
    ]
