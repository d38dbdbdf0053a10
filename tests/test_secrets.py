import json
from pathlib import Path

import pytest
from helpers import LIBRARY

import agentgym_eval as ag
from agentgym_eval.core.secrets import redact

KEY = "sk-abcdefghijklmnopqrstuvwx"


def stored_after_saying(text, **arguments):
    async def agent(chat):
        await chat.call("renew", arguments)
        await chat.say(text)

    ag.evaluate(LIBRARY, agent, user=None, quiet=True)
    return ag.load_run().trials[0], b"".join(file.read_bytes() for file in Path(".agentgym").iterdir())


@pytest.mark.parametrize("before", ["", "key:\n", "key\t", "\x1b", "密钥", "Bearer%20", r"b'\x00"], ids=ascii)
def test_a_key_is_hidden_whatever_it_follows(before):
    trial, ledger = stored_after_saying(before + KEY, loan_id=before + KEY)
    assert KEY.encode() not in ledger
    assert before + "[redacted]" in [message.text for message in trial.messages]


def test_a_word_that_ends_like_the_start_of_a_key_stays():
    text = json.dumps("task-0123456789abcdefgh\nrisk-assessment-of-the-year")
    assert redact(text) == text


def test_a_password_with_quotes_is_hidden_though_json_escapes_it(monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", password := 'horse"battery\\staple-1')
    _, ledger = stored_after_saying(f"{password} {json.dumps(password)}", loan_id=password)
    assert (b"battery" in ledger, b"[redacted]" in ledger) == (False, True)


def test_a_number_that_equals_a_secret_leaves_the_trial_readable(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", digits := "7351902846137596")
    trial, _ = stored_after_saying(f"It is {digits}", weeks=int(digits))
    assert "It is [redacted]" in [message.text for message in trial.messages]
