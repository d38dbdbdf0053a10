"""The tap, with the vendors' own clients as the app and a loopback server as the vendor."""

import asyncio
import json
import tempfile
import threading
from pathlib import Path

import aiohttp
import anthropic
import openai
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from model_server import HANG, ModelServer, Raw, _chat, _messages, _responses
from model_streams import encode, events_of

from agentgym_eval.models.cache import Store, TrialCache
from agentgym_eval.tap import Tap

KEY = "sk-real-0123456789abcdefXYZ"
WRITE = {"chat": _chat, "responses": _responses, "messages": _messages}
REFUND = {"name": "refund", "arguments": {"order": "ORD-1", "why": "trop cassé"}}
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}}
HELLO = [{"role": "user", "content": "Hello"}]
EVENTS = {"Content-Type": "text/event-stream"}
ERRORS = (openai.APIError, anthropic.APIError)
each_api = pytest.mark.parametrize("api", list(WRITE))
each_way = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


class Lane:
    """A tap on a loop of its own, and an app's clients."""

    def __init__(self, server):
        self.server = server
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever)
        self.thread.start()
        self.environ = {"OPENAI_BASE_URL": server.url, "ANTHROPIC_BASE_URL": server.root}
        self.environ |= {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}
        self.tap = self.wait(Tap.start(environ=self.environ, prices={"m": (1, 10)}))
        options = {"api_key": self.tap.key, "max_retries": 0}
        # Loading certificates takes longer than a test.
        self.openai = openai.OpenAI(
            base_url=self.tap.openai_url,
            http_client=openai.DefaultHttpxClient(verify=False),
            **options,
        )
        self.anthropic = anthropic.Anthropic(
            base_url=self.tap.anthropic_url,
            http_client=anthropic.DefaultHttpxClient(verify=False),
            **options,
        )

    def wait(self, work):
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()

    def begin(self, *lines, **hooks):
        self.wait(self.tap.end())
        self.server.model("m", *lines)
        return self.tap.begin(**hooks)

    def close(self):
        self.openai.close()
        self.anthropic.close()
        self.wait(self.tap.close())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()

    def ask(self, api, history=HELLO, stream=False, **more):
        """One request, as the entries that its reply adds to the history."""
        if api == "chat":
            tools = [{"type": "function", "function": {"name": "refund", "parameters": SCHEMA}}]
            given = {"model": "m", "messages": history, "tools": tools} | more
            if not stream:
                return [self.openai.chat.completions.create(**given).choices[0].message.to_dict()]
            state = openai.lib.streaming.chat.ChatCompletionStreamState()
            for chunk in self.openai.chat.completions.create(**given, stream=True):
                assert chunk.choices  # an app that asked for no usage expects them
                state.handle_chunk(chunk)
            return [state.get_final_completion().choices[0].message.to_dict()]
        if api == "responses":
            tools = [{"type": "function", "name": "refund", "parameters": SCHEMA}]
            given = {"model": "m", "input": history, "tools": tools} | more
            reply = self.openai.responses.create(**given, stream=stream)
            if stream:
                reply = list(reply)[-1].response
            return [item.to_dict() for item in reply.output]
        tools = [{"name": "refund", "input_schema": SCHEMA}]
        given = {"model": "m", "messages": history, "tools": tools, "max_tokens": 9} | more
        if stream:
            with self.anthropic.messages.stream(**given) as events:
                reply = events.get_final_message()
        else:
            reply = self.anthropic.messages.create(**given)
        return [{"role": "assistant", "content": [block.to_dict() for block in reply.content]}]

    def post(self, path, body, key=None, method="POST"):
        async def send():
            headers = {"authorization": f"Bearer {key or self.tap.key}"}
            url = self.tap.anthropic_url + path
            async with aiohttp.request(method, url, json=body, headers=headers) as answer:
                return answer.status, await answer.read(), dict(answer.headers)

        return self.wait(send())


@pytest.fixture
def lane():
    with ModelServer() as server:
        lane = Lane(server)
        yield lane
        lane.close()


def says(api, line, id="c1", **changes):
    """A script's line that is streamed if the request asks for that."""

    def answer(request):
        body = WRITE[api](line, id) | {"id": "r", "model": "m-2027"} | changes
        if not request.get("stream"):
            return Raw(body)
        usage = request.get("stream_options", {}).get("include_usage")
        return Raw(encode(events_of(body, usage=usage)), headers=EVENTS)

    return answer


def result(api, text, id="c1", **more):
    if api == "chat":
        return {"role": "tool", "tool_call_id": id, "content": text}
    if api == "responses":
        return {"type": "function_call_output", "call_id": id, "output": text}
    block = {"type": "tool_result", "tool_use_id": id, "content": text} | more
    return {"role": "user", "content": [block]}


def answered(traffic):
    calls = {call.id: call for message in traffic.messages for call in message.calls}
    results = [message for message in traffic.messages if message.role == "tool"]
    return [(calls[each.call_id].arguments.get("order"), each.text) for each in results]


def refund(order):
    return {"name": "refund", "arguments": {"order": order}}


def error(status, message="no", **headers):
    return Raw({"error": {"message": message}}, status, headers)


@each_api
@each_way
def test_calls_results_words_tools_and_cost_are_read(lane, api, stream):
    heard, paid = [], []
    script = says(api, REFUND), says(api, "Done.")
    traffic = lane.begin(*script, on_message=heard.append, on_request=paid.append)
    history = HELLO + lane.ask(api, stream=stream)
    assert [call.arguments for call in traffic.unanswered] == [REFUND["arguments"]]
    assert "Done." in str(lane.ask(api, [*history, result(api, "ok")], stream))

    assert [(each.role, each.text) for each in heard] == [
        ("assistant", ""),
        ("tool", "ok"),
        ("assistant", "Done."),
    ]
    assert heard == traffic.messages and answered(traffic) == [("ORD-1", "ok")]
    assert traffic.tools["refund"]["parameters"] == SCHEMA
    counts = [(r.input_tokens, r.cache_read_tokens, r.output_tokens, r.cost) for r in paid]
    assert counts == [(100, 40, 10, 0.0002)] * 2
    assert not (traffic.unseen or traffic.unanswered or traffic.outage or traffic.bad_request)
    sent = str(lane.server.headers)
    assert KEY in sent and lane.tap.key not in sent


@each_api
def test_a_stream_arrives_byte_for_byte(lane, api):
    content = b": hi\r\n\r\n" + encode(events_of(WRITE[api]("Héllo") | {"model": "m"}), "\r\n")
    lane.begin(Raw(content, headers=EVENTS))
    body = {"model": "m", "stream": True, "stream_options": {"include_usage": True}}
    assert lane.post("/v1/" + api.replace("chat", "chat/completions"), body)[1] == content


def test_a_server_that_does_not_know_stream_options_is_asked_without_them(lane):
    traffic = lane.begin(error(422, "unknown field stream_options"), says("chat", "Hi"))
    assert lane.ask("chat", stream=True)[0]["content"] == "Hi"
    assert traffic.requests[-1].cost is None and not traffic.bad_request


def test_a_vendors_model_has_its_list_price(lane):
    traffic = lane.begin("Hi")
    lane.ask("chat", model="gpt-4o")
    assert traffic.requests[0].cost == pytest.approx((60 * 2.5 + 40 * 1.25 + 10 * 10) / 1e6)


def test_titles_embeddings_and_routers_are_all_recorded(lane):
    vectors = {"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 7, "total_tokens": 7}}
    route = says("chat", {"name": "route", "arguments": {}}, "r1")
    traffic = lane.begin(route, says("chat", REFUND), Raw(vectors), "A title", "Done.")
    lane.ask("chat")
    history = lane.ask("chat")
    lane.openai.embeddings.create(model="m", input="lamp")
    lane.ask("responses", "Name this chat")
    lane.ask("chat", [*history, result("chat", "ok")])
    assert [request.input_tokens for request in traffic.requests] == [100, 100, 7, 100, 100]
    assert traffic.requests[2].cost == pytest.approx(7 / 1e6)
    assert [call.name for call in traffic.unanswered] == ["route"]
    assert answered(traffic) == [("ORD-1", "ok")] and not traffic.unseen


def test_an_app_that_sends_only_side_requests_offered_no_tools(lane):
    traffic = lane.begin("A title")
    lane.ask("chat", tools=[])
    assert traffic.requests and not traffic.tools


@each_api
@pytest.mark.parametrize("keeps", [99, 2], ids=["whole", "trimmed"])
@pytest.mark.parametrize("ids", ["abc", "aaa"])
def test_results_join_their_calls_whatever_the_ids_and_history(lane, api, keeps, ids):
    traffic = lane.begin(*[says(api, refund(n), id) for n, id in enumerate(ids)], "Done.")
    history = list(HELLO)
    for number, id in enumerate(ids):
        history += [*lane.ask(api, history[-keeps:]), result(api, f"result {number}", id)]
    lane.ask(api, history[-keeps:])
    lane.ask(api, history)
    assert answered(traffic) == [(n, f"result {n}") for n in range(3)]
    assert not traffic.unseen


def test_results_join_across_previous_response_id(lane):
    traffic = lane.begin(says("responses", refund(1)), says("responses", refund(2)), "Done.")
    lane.ask("responses")
    for previous in ("r1", "r2"):
        items = [{"type": "item_reference", "id": "x"}, result("responses", "ok")]
        lane.ask("responses", items, previous_response_id=previous)
    assert answered(traffic) == [(1, "ok"), (2, "ok")]


def test_a_retry_does_not_answer_a_call_with_an_old_result(lane):
    traffic = lane.begin(*[says("chat", refund(n)) for n in (1, 2, 3)], "Done.")
    history = [*lane.ask("chat"), result("chat", "first")]
    lane.ask("chat", history)  # the app drops this reply, and asks again
    lane.ask("chat", [*history, *lane.ask("chat", history), result("chat", "third")])
    assert answered(traffic) == [(1, "first"), (3, "third")]
    assert [call.arguments for call in traffic.unanswered] == [{"order": 2}]


def test_a_call_without_an_id_is_joined_under_the_apps_own(lane):
    traffic = lane.begin(says("chat", REFUND, id=""), "Done.")
    history = lane.ask("chat")
    history[0]["tool_calls"][0]["id"] = "mine"
    lane.ask("chat", [*history, result("chat", "ok", "mine")])
    assert answered(traffic) == [("ORD-1", "ok")] and not traffic.unseen


def test_a_call_that_takes_free_text_is_read(lane):
    item = {"type": "custom_tool_call", "call_id": "c1", "name": "patch", "input": "*** Begin"}
    traffic = lane.begin(says("responses", "", output=[item]), "Done.")
    output = {"type": "custom_tool_call_output", "call_id": "c1", "output": "ok"}
    lane.ask("responses", [*lane.ask("responses", stream=True), output])
    assert traffic.messages[0].calls[0].arguments == {"input": "*** Begin"}
    assert traffic.messages[1].text == "ok" and not traffic.unseen


@pytest.mark.parametrize(("api", "ok"), [("messages", False), ("chat", True)])
def test_only_messages_flags_a_failed_result(lane, api, ok):
    traffic = lane.begin(says(api, REFUND), "Sorry.")
    lane.ask(api, [*lane.ask(api), result(api, "blocked", is_error=True)])
    assert (traffic.messages[1].text, traffic.messages[1].ok) == ("blocked", ok)


def test_a_result_of_an_unknown_call_is_unseen_unless_it_is_an_example(lane):
    traffic = lane.begin("Hi")
    examples = [result("chat", "ok", "example")]
    lane.ask("chat", examples)
    lane.ask("chat", examples)
    assert not traffic.unseen
    lane.ask("chat", [*examples, result("chat", "ok", "elsewhere")])
    assert "never saw: elsewhere" in traffic.unseen[0]


SERVER_TOOL = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
OLD_CALL = {"role": "assistant", "function_call": {"name": "refund", "arguments": "{}"}}


@pytest.mark.parametrize(
    ("api", "line", "why"),
    [
        ("responses", says("responses", "", output=[{"type": "mcp_call"}]), "mcp_call"),
        ("messages", says("messages", "", content=[SERVER_TOOL]), "server_tool_use"),
        ("chat", says("chat", "", choices=[{"message": OLD_CALL}]), "function_call"),
        ("chat", f"<tool_call>{json.dumps(REFUND)}</tool_call>", "refund as text"),
        ("messages", f"```json\n{json.dumps(REFUND)}\n```", "refund as text"),
        ("responses", "Thought: yes\nAction: refund\nAction Input: 1", "refund as text"),
        ("chat", Raw({"candidates": []}), "cannot read"),
        ("chat", Raw(b"<html>"), "cannot read"),
        ("chat", Raw(b"data: {oops\n\ndata: [DONE]\n\n", headers=EVENTS), "cannot read"),
    ],
)
def test_what_the_tap_cannot_follow_is_unseen(lane, api, line, why):
    traffic = lane.begin(line)
    assert lane.post("/v1/" + api.replace("chat", "chat/completions"), {"model": "m"})[0] == 200
    assert why in traffic.unseen[0]


def test_an_unreadable_request_is_forwarded_and_unseen(lane):
    traffic = lane.begin("Hi")
    assert lane.post("/v1/chat/completions", {"model": "m", "messages": [7]})[0] == 200
    assert "cannot read" in traffic.unseen[0]


@each_api
@pytest.mark.parametrize("is_clean", [True, False])
def test_a_cut_stream_is_unseen_and_not_stored(lane, api, is_clean, tmp_path):
    content = encode(events_of(WRITE[api](REFUND) | {"model": "m"})[:5])
    length = {"Content-Length": len(content) + (not is_clean)}
    cache = TrialCache(Store(tmp_path / "cache"), 1)
    traffic = lane.begin(Raw(content, headers=EVENTS | length), cache=cache)
    request = "/v1/" + api.replace("chat", "chat/completions"), {"model": "m", "stream": True}
    if is_clean:
        assert lane.post(*request)[1] == content
    else:
        with pytest.raises(aiohttp.ClientPayloadError):
            lane.post(*request)
    assert "was cut" in traffic.unseen[0] and "was cut" in traffic.outage
    assert not (tmp_path / "cache").exists()


def test_an_error_inside_a_stream_is_an_outage_until_a_retry_cures_it(lane):
    event = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    traffic = lane.begin(Raw(encode([event]), headers=EVENTS), says("messages", "Hi"))
    with pytest.raises(anthropic.APIError, match="Overloaded"):
        lane.ask("messages", stream=True)
    assert "Overloaded" in traffic.outage
    lane.ask("messages", stream=True)
    assert not traffic.outage and not traffic.unseen


@pytest.mark.parametrize(
    ("line", "kinds"),
    [
        (error(500), ["outage"]),
        (error(401), ["outage"]),
        (error(429, "insufficient_quota"), ["outage"]),
        (error(429, **{"retry-after": "9999"}), ["outage"]),
        (error(400, "Your credit balance is too low"), ["outage"]),
        (error(400, "messages.1: bad"), ["bad_request"]),
        (error(404, "model_not_found"), ["bad_request"]),
        (error(400, "prompt is too long"), ["bad_request", "overflow"]),
    ],
)
def test_an_outage_is_told_from_a_bad_request(lane, line, kinds):
    traffic = lane.begin(line)
    with pytest.raises(openai.APIStatusError) as raised:
        lane.ask("chat")
    assert raised.value.status_code == line.status
    assert [
        kind for kind in ("outage", "bad_request", "overflow") if getattr(traffic, kind)
    ] == kinds
    assert [request.cost for request in traffic.requests] == [0]


def test_a_server_that_hangs_up_is_an_outage(lane):
    lane.server.closing.set()
    traffic = lane.begin(HANG)
    with pytest.raises(openai.InternalServerError):
        lane.ask("chat")
    assert "server failed" in traffic.outage


def test_a_redirect_is_neither_followed_nor_passed_on(lane):
    traffic = lane.begin(error(307, Location=lane.server.url + "/chat/completions"))
    status, _, headers = lane.post("/v1/chat/completions", {"model": "m"})
    assert status == 502 and "Location" not in headers and len(lane.server.paths) == 1
    assert "307" in traffic.outage


def test_the_tap_waits_out_a_429(lane):
    traffic = lane.begin(error(429, **{"retry-after-ms": "1"}), "Hi")
    assert lane.ask("chat")[0]["content"] == "Hi"
    assert "429" in traffic.requests[0].error and traffic.requests[1].waited > 0
    assert not traffic.outage


@each_api
def test_a_used_up_budget_is_a_402_that_no_client_retries(lane, api):
    def refusal():
        return "the cap is reached" if traffic.requests else None

    traffic = lane.begin(says(api, REFUND), refusal=refusal)
    lane.openai.max_retries = lane.anthropic.max_retries = 2
    history = [*lane.ask(api), result(api, "ok")]
    with pytest.raises(ERRORS, match="the cap is reached") as raised:
        lane.ask(api, history)
    assert raised.value.status_code == 402
    assert raised.value.request.headers["x-stainless-retry-count"] == "0"
    assert traffic.refused == "the cap is reached" and len(lane.server.paths) == 1
    assert answered(traffic) == [("ORD-1", "ok")]


@each_api
@each_way
def test_the_cache_replays_a_trial_but_not_another(lane, api, stream, tmp_path):
    def play(number, *script):
        traffic = lane.begin(*script, cache=TrialCache(Store(tmp_path), number))
        return lane.ask(api, stream=stream), traffic

    reply, first = play(1, says(api, REFUND))
    again, replay = play(1, says(api, "Other"))
    assert again == reply and replay.messages == first.messages
    request, original = replay.requests[0], first.requests[0]
    assert (request.replayed, request.cost, request.saved) == (True, 0, original.cost)
    assert (request.input_tokens, request.seconds) == (100, original.seconds)
    assert play(2, says(api, "Other"))[1].messages[0].text == "Other"


def test_a_reply_that_took_a_retry_is_replayed_at_the_first_try(lane, tmp_path):
    lane.begin(error(500), "Hi", cache=TrialCache(Store(tmp_path), 1))
    with pytest.raises(openai.InternalServerError):
        lane.ask("chat")
    lane.ask("chat")
    lane.begin("Other", cache=TrialCache(Store(tmp_path), 1))
    assert lane.ask("chat")[0]["content"] == "Hi"


@pytest.mark.parametrize(
    "line",
    [
        error(401, f"Incorrect API key: {KEY}", **{"x-request-id": KEY, "x-echo": KEY}),
        error(401, f"Incorrect API key: {KEY[:10]}********{KEY[-4:]}"),
        error(200, f"bad key {KEY[:10]}********{KEY[-4:]}"),
        Raw(encode([{"error": {"message": KEY}}]), headers=EVENTS),
        f"Your key is {KEY}",
    ],
)
def test_the_real_key_never_comes_back(lane, line):
    traffic = lane.begin(line)
    shown = f"{lane.post('/v1/chat/completions', {'model': 'm'})} {traffic} {traffic.outage}"
    assert KEY[:10] not in shown and KEY[-4:] not in shown


def test_another_lanes_key_and_other_paths_are_refused(lane):
    traffic = lane.begin("Hi")
    other = lane.wait(Tap.start(environ=lane.environ))
    lane.wait(other.close())
    assert lane.post("/v1/chat/completions", {"model": "m"}, other.key)[0] == 401
    assert lane.post("/v1/files", {"model": "m"})[0] == 404
    assert lane.post("/v1/responses/r1", None, method="DELETE")[0] == 404
    assert not lane.server.paths and len(traffic.unseen) == 2


@pytest.mark.parametrize("path", ["/messages", "/v1/messages?beta=true", "/v1/v1/messages"])
def test_anthropics_path_comes_with_or_without_v1(lane, path):
    lane.begin("Hi")
    assert lane.post(path, {"model": "m"})[0] == 200
    assert lane.server.paths == ["/v1/messages" + path.partition("messages")[2]]


def test_a_request_between_trials_is_refused_and_reported(lane):
    with pytest.raises(openai.PermissionDeniedError):
        lane.ask("chat")
    assert "between trials" in lane.begin("Hi").unseen[0]
    assert not lane.begin("Hi").unseen and not lane.server.paths


def test_a_request_in_flight_at_the_end_is_cut_off_and_unseen(lane):
    busy = []

    def end_the_trial(request):
        busy.append(lane.tap.busy)
        lane.wait(lane.tap.end())
        return HANG

    traffic = lane.begin(end_the_trial)
    with pytest.raises(openai.APIConnectionError):
        lane.ask("chat")
    lane.wait(asyncio.sleep(0.01))
    assert busy == [True] and not lane.tap.busy
    assert "still in flight" in traffic.unseen[0] and not traffic.outage


def test_a_hook_that_raises_is_not_passed_over(lane):
    traffic = lane.begin("Hi", on_request=lambda request: 1 / 0)
    with pytest.raises(openai.APIError):
        lane.ask("chat")
    assert "ZeroDivisionError" in traffic.unseen[0]


def test_it_listens_on_a_socket_file(lane):
    async def play(path):
        tap = await Tap.start(path, environ=lane.environ)
        traffic = tap.begin()
        async with aiohttp.ClientSession(connector=aiohttp.UnixConnector(str(path))) as session:
            url = tap.environment(8000)["OPENAI_BASE_URL"] + "/chat/completions"
            await session.post(url, json={"model": "m"}, headers={"x-api-key": tap.key})
        await tap.close()
        return traffic

    lane.server.model("m", "Hi")
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        path = Path(folder, "tap")
        assert lane.wait(play(path)).messages[0].text == "Hi"
        assert not path.exists()


def test_events_pass_as_they_come_and_an_app_that_hangs_up_hides_no_call(lane):
    events = events_of(_chat(REFUND) | {"model": "m"})

    async def play():
        has_hung_up, is_read = asyncio.Event(), asyncio.Event()

        async def vendor(request):
            response = web.StreamResponse(headers=EVENTS)
            await response.prepare(request)
            await response.write(encode(events[:1]))
            await has_hung_up.wait()
            await response.write(encode(events[1:]))
            return response

        async with RawTestServer(vendor) as server, asyncio.timeout(20):
            tap = await Tap.start(environ={"OPENAI_BASE_URL": str(server.make_url("/v1"))})
            traffic = tap.begin(on_message=lambda message: is_read.set())
            url, headers = tap.openai_url + "/chat/completions", {"x-api-key": tap.key}
            async with aiohttp.request("POST", url, json={"stream": True}, headers=headers) as got:
                assert await got.content.readany() == encode(events[:1])
            await asyncio.sleep(0.01)
            has_hung_up.set()
            await is_read.wait()
            await tap.close()
        return traffic

    traffic = lane.wait(play())
    assert [call.name for call in traffic.unanswered] == ["refund"]
    assert traffic.requests[0].output_tokens == 10 and not traffic.outage
