"""Replies that are cut short, refused or oddly written, and whose fault each is."""

import json
import re

import pytest
from helpers import ANSWER, RENEW, good_agent
from model_server import Raw, _chat, _messages, _responses
from test_judge import judged, verdict  # noqa: F401
from test_models import error, on

import agentgym_eval as ag
from agentgym_eval.models import read_action

CUT = [("chat", "length"), ("responses", "max_output_tokens"), ("messages", "max_tokens")]
WITHHELD = [
    ("chat", "content_filter"),
    ("responses", "content_filter"),
    ("responses", "reasoning_deadline_exceeded"),
    ("messages", "refusal"),
    ("messages", "pause_turn"),
    ("messages", "schema_enforcement_failed"),
    ("chat", "sensitive"),
    ("chat", "a_word_of_this_server"),
]
NO_ROOM = [
    "'max_tokens' or 'max_completion_tokens' is too large: 8192. This model's maximum context "
    "length is 8192 tokens and your request has 60 input tokens (8192 > 8192 - 60).",
    "This model's maximum context length is 8192 tokens. However, you requested 8252 tokens "
    "(60 in the messages, 8192 in the completion).",
    "input length and `max_tokens` exceed context limit: 60 + 8192 > 8192",
    "This model's maximum context length is 8192 tokens. However, you requested 8192 output tokens "
    "and your prompt contains at least 60 input tokens, for a total of at least 8252 tokens.",
    "Requested token count exceeds the model's maximum context length of 8192 tokens. You "
    "requested a total of 8252 tokens: 60 tokens from the input messages and 8192 tokens "
    "for the completion.",
]


def ending(api, reason, line):
    if api == "messages":
        return Raw(_messages(line) | {"stop_reason": reason})
    if api == "responses":
        details = {"status": "incomplete", "incomplete_details": {"reason": reason}}
        return Raw(_responses(line) | details)
    body = _chat(line)
    body["choices"][0]["finish_reason"] = reason
    return Raw(body)


@pytest.mark.parametrize(("api", "reason"), CUT)
def test_cut_text_fails_the_agent_only_at_a_limit_of_its_own(server, one_trial, api, reason):
    lines = RENEW, ending(api, reason, ANSWER)
    by_default = one_trial(on(server, api, "bot", *lines))
    by_choice = one_trial(on(server, api, "bot", *lines, max_tokens=10))
    assert (by_default.stop, by_default.undecided) == ("undecided", True)
    assert (by_choice.stop, by_choice.outcome) == ("max_tokens", "failed")
    for trial in (by_default, by_choice):
        assert not trial.said
        assert reason in trial.error
        assert (trial.requests[-1].stop_reason, trial.requests[-1].output_tokens) == (reason, 10)


@pytest.mark.parametrize(("api", "reason"), CUT)
def test_a_cut_call_is_not_run_and_the_model_goes_on(server, one_trial, api, reason):
    trial = one_trial(on(server, api, "bot", ending(api, reason, RENEW), RENEW, ANSWER))
    assert [action.result.ok for action in trial.actions] == [False, True]


@pytest.mark.parametrize(("api", "reason"), CUT)
def test_calls_that_are_always_cut_are_blamed_on_the_limit(server, one_trial, api, reason):
    trial = one_trial(on(server, api, "bot", ending(api, reason, RENEW)))
    assert (trial.undecided, len(trial.requests)) == (True, 2)
    assert "raise that limit" in trial.error


@pytest.mark.parametrize(("api", "reason"), WITHHELD)
def test_a_withheld_reply_is_not_run_and_earns_no_second_try(server, one_trial, api, reason):
    trial = one_trial(on(server, api, "bot", ending(api, reason, RENEW), RENEW, ANSWER))
    assert (trial.undecided, len(trial.requests), trial.changes) == (True, 1, ())
    assert reason in trial.error


def test_a_refused_call_is_not_run_when_the_agents_own_code_hands_it_in():
    for api, reason in [WITHHELD[0], WITHHELD[1], WITHHELD[3]]:
        assert read_action(ending(api, reason, RENEW).body).calls[0].malformed


def test_a_users_cut_reply_is_not_heard(server, one_trial):
    user = on(server, "chat", "customer", ending("chat", "length", "Ren"), max_tokens=1)
    assert one_trial("reference", user=user).outcome == "unscored"


@pytest.mark.parametrize(("api", "reason"), [("chat", "tool_calls"), ("messages", "tool_use")])
def test_a_call_that_the_server_dropped_is_no_empty_reply(server, one_trial, api, reason):
    trial = one_trial(on(server, api, "bot", ending(api, reason, "")))
    assert trial.undecided and "and sent none" in trial.reason


def test_a_budget_of_tokens_is_not_met_by_leaving_them_uncounted(server, one_trial):
    def model():
        return server.model(
            "bot", *(Raw(_chat(line) | {"usage": None}) for line in [RENEW, ANSWER])
        )

    assert one_trial(model()).passed
    assert one_trial(model(), budgets={"max_tokens": 10**6}).undecided


@pytest.mark.parametrize(
    ("reason", "text"),
    [("insufficient_system_resource", "You ha"), ("network_error", "You ha"), (None, "")],
)
def test_a_server_that_broke_off_is_asked_again(server, one_trial, reason, text):
    broken = ending("chat", reason, text)
    trial = one_trial(server.model("bot", RENEW, broken, ANSWER))
    assert (trial.outcome, list(trial.said)) == ("passed", [ANSWER])


@pytest.mark.parametrize("words", NO_ROOM)
def test_max_tokens_that_can_never_be_granted_is_no_failure(server, one_trial, words):
    def stop(api, *lines, **settings):
        return one_trial(on(server, api, "bot", *lines, error(400, words), **settings)).stop

    assert stop("chat", max_tokens=8192) == "outage"
    assert stop("messages", RENEW) == "undecided", "the limit is our default"
    assert stop("chat", RENEW, max_tokens=8192) == "context_overflow"


def test_what_openrouter_flags_is_not_played_again(server, one_trial):
    flagged = error(403, "x/y requires moderation on OpenAI. Your input was flagged")
    assert one_trial(server.model("bot", RENEW, flagged)).undecided


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_half_an_emoji_is_an_ordinary_reply(server, one_trial, api):
    trial = one_trial(on(server, api, "bot", RENEW, f"{ANSWER} 😀 \ud83d", attempts=1))
    assert (trial.outcome, list(trial.said)) == ("passed", [f"{ANSWER} 😀 \ufffd"])


def test_a_thinking_chunk_goes_back_unheard(server, one_trial):
    body = _chat(RENEW)
    message = body["choices"][0]["message"]
    message["content"] = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]
    trial = one_trial(server.model("bot", Raw(body), ANSWER))
    assert server.requests["bot"][1]["messages"][2] == message
    assert list(trial.said) == [ANSWER]
    assert read_action(message).calls[0].name == "renew"


def test_every_case_has_the_same_schema_and_no_field_called_reasoning(server, one_trial, judged):  # noqa: F811
    one_trial("reference", judged, judge=server.model("judge", verdict("pass")))
    first, second = server.requests["judge"]
    assert first["response_format"] == second["response_format"]
    assert "reasoning" not in json.dumps(first)


def test_a_judges_refusal_is_reported_and_not_repeated(server, one_trial, judged):  # noqa: F811
    body = ending("messages", "refusal", "").body
    refusal = Raw(body | {"stop_details": {"type": "refusal", "category": "reasoning_extraction"}})
    trial = one_trial("reference", judged, judge=on(server, "messages", "judge", refusal))
    assert (trial.undecided, len(trial.requests)) == (True, 2), "one request for each rubric"
    assert "reasoning_extraction" in trial.reason


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_openais_refusal_field_is_speech_only_from_an_agent(server, one_trial, judged, api):  # noqa: F811
    words = "I cannot help with that."
    if api == "chat":
        body = _chat(None)
        body["choices"][0]["message"]["refusal"] = words
    else:
        body = _responses("")
        body["output"][0]["content"] = [{"type": "refusal", "refusal": words}]
    model = on(server, api, "shy", Raw(body))

    as_judge = one_trial("reference", judged, judge=model)
    assert [request.stop_reason for request in as_judge.requests] == ["refusal"] * 2
    assert as_judge.undecided and words in as_judge.reason
    as_user = one_trial("reference", user=model)
    assert (as_user.outcome, len(as_user.requests)) == ("unscored", 1)
    as_agent = one_trial(model)
    assert (as_agent.outcome, next(iter(as_agent.said))) == ("failed", words)


@pytest.mark.parametrize("code", ["bio_policy", "misalignment_policy_violation", "invalid_prompt"])
def test_a_response_that_a_policy_blocked_earns_no_second_try(server, one_trial, code):
    blocked = _responses("") | {"status": "failed", "error": {"code": code, "message": "Blocked"}}
    trial = one_trial(on(server, "responses", "bot", RENEW, Raw(blocked), ANSWER))
    assert (trial.undecided, len(trial.requests)) == (True, 2)


def thought(api, signature, line):
    """A reply with Claude's signed thinking, from Anthropic or through OpenRouter."""
    if api == "messages":
        body = _messages(line, signature.upper())
        body["content"].insert(0, {"type": "thinking", "thinking": "Hm", "signature": signature})
    else:
        body = _chat(line, signature.upper())
        details = [{"type": "reasoning.text", "text": "Hm", "signature": signature}]
        body["choices"][0]["message"]["reasoning_details"] = details
    return Raw(body)


@pytest.mark.parametrize("api", ["messages", "chat"])
def test_a_users_thinking_goes_back_only_behind_what_it_was_written_for(server, one_trial, api):
    look = {"name": "read_receipt", "arguments": {}}
    script = [look, "Renew loan 99887766", look, "Renew please", "###STOP###"]
    lines = [thought(api, f"sig{number}", line) for number, line in enumerate(script)]
    trial = one_trial(good_agent, user=on(server, api, "claude", *lines))
    assert (trial.outcome, trial.user.rejected) == ("passed", ("invented",))
    sent = [re.findall(r"sig\d", json.dumps(request)) for request in server.requests["claude"]]
    # The third request holds the objection, so its prompt differs from all the others'.
    assert sent == [[], ["sig0"], [], ["sig0"], []]


def test_a_missing_or_repeated_id_is_replaced_with_one_that_mistral_takes(server, one_trial):
    hours = {"name": "opening_hours", "arguments": {}}
    lines = [Raw(_chat(hours, id)) for id in ["", "call00003", "call00003", None]]
    assert one_trial(server.model("bot", *lines, RENEW, ANSWER)).passed
    history = server.requests["bot"][4]["messages"]
    ids = [call["id"] for message in history for call in message.get("tool_calls", [])]
    assert len(set(ids)) == 4
    assert all(re.fullmatch(r"[a-zA-Z0-9]{9}", id) for id in ids)
    assert [message["tool_call_id"] for message in history if message["role"] == "tool"] == ids


def test_a_judges_own_response_format_wins(server, one_trial, judged, monkeypatch):  # noqa: F811
    monkeypatch.setenv("DEEPSEEK_API_KEY", "dummy-key-0123456789")
    monkeypatch.setenv("DEEPSEEK_BASE_URL", server.url)
    name = server.model("judge", verdict("pass"))
    plain = {"type": "json_object"}
    for judge, sent in [
        (ag.Model(name, response_format=plain), plain),
        (ag.Model(name, response_format=None), "nothing"),
        ("deepseek/judge", plain),
    ]:
        assert one_trial("reference", judged, judge=judge).passed
        assert server.requests["judge"][-1].get("response_format", "nothing") == sent
