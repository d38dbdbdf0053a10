import base64
import json
from pathlib import Path
from urllib.parse import quote_plus

import pytest
from helpers import LIBRARY
from hypothesis import given
from hypothesis import strategies as st

import agentgym_eval as ag
from agentgym_eval.errors import clip, describe
from agentgym_eval.redaction import redact, redact_json

KEY = "sk-abcdefghijklmnopqrstuvwx"


def stored_after_saying(text, **arguments):
    async def agent(chat):
        await chat.call("renew", arguments)
        await chat.say(text)

    ag.evaluate(LIBRARY, agent, user=None, quiet=True)
    return ag.load_run().trials[0], b"".join(
        file.read_bytes() for file in Path(".agentgym").iterdir()
    )


@pytest.mark.parametrize(
    "before", ["", "key:\n", "key\t", "\x1b", "密钥", "Bearer%20", r"b'\x00"], ids=ascii
)
def test_a_key_is_hidden_whatever_it_follows(before):
    trial, ledger = stored_after_saying(before + KEY, loan_id=before + KEY)
    assert KEY.encode() not in ledger
    assert before + "[redacted]" in [message.text for message in trial.messages]


def test_a_word_that_ends_like_the_start_of_a_key_stays():
    text = json.dumps("task-0123456789abcdefgh\nrisk-assessment-of-the-year")
    assert redact(text) == text


def test_a_password_with_quotes_is_hidden_though_json_escapes_it(monkeypatch):
    password = 'horse"battery\\staple-1'
    monkeypatch.setenv("SHOP_PASSWORD", password)
    _, ledger = stored_after_saying(f"{password} {json.dumps(password)}", loan_id=password)
    assert (b"battery" in ledger, b"[redacted]" in ledger) == (False, True)


def test_a_number_that_equals_a_secret_leaves_the_trial_readable(monkeypatch):
    digits = "7351902846137596"
    monkeypatch.setenv("SHOP_TOKEN", digits)
    trial, _ = stored_after_saying(f"It is {digits}", weeks=int(digits))
    assert "It is [redacted]" in [message.text for message in trial.messages]


def basic(login):
    return base64.b64encode(login.encode()).decode()


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("AZURE_API_KEY_BACKUP", "a1f0c3d2e5b4a7968", None),
        ("SEARCH_APIKEY2", "MnBvCxZlKjHgFdSaPoIuYtRe", None),
        ("GITLAB_PAT", "p4t-0f-some-length", None),
        ("PGPASSWORD", "tr0ub&d", None),
        ("smtp_pass", "CorrectHorse", None),
        ("MAPS_KEY", "Qk+9/zz81mm0Aw==", None),
        ("VENDOR_API_KEYS", "first-0123456789,second-0123456789", "second-0123456789"),
        ("BROKER_URL", "amqp://worker:p%40ss%2Fw0rd@queue/jobs", "p@ss/w0rd"),
        ("WAREHOUSE", "Server=db;Uid=app;Pwd=0dbc-s3cret;", "0dbc-s3cret"),
    ],
)
def test_a_key_that_is_set_during_a_run_reaches_no_output_in_any_spelling(
    agentgym, monkeypatch, name, value, secret
):
    secret = secret or value
    spellings = [
        secret,
        quote_plus(secret),
        *(basic(f"{user}:{secret}") for user in ["a", "ab", "abc"]),
    ]

    async def agent(chat):
        monkeypatch.setenv(name, value)
        await chat.call("check_card", {"card": " ".join(spellings)})
        raise RuntimeError(" ".join(spellings))

    run = ag.evaluate(LIBRARY, agent, user=None, quiet=True)
    agentgym("resume", "--junit", "out.xml", "--markdown", "out.md")
    agentgym("report", "--html", "out.html")
    agentgym("export", "--content", "--out", "out.spans")
    files = [*Path().glob("out.*"), *Path(".agentgym").iterdir()]
    written = [file.read_text(errors="replace") for file in files]
    written += [
        agentgym("show").output,
        json.dumps(run.to_json()),
        describe(RuntimeError(" ".join(spellings))),
    ]
    assert "[redacted]" in Path("out.xml").read_text()
    assert [spelling for spelling in spellings if any(spelling in text for text in written)] == []


BODY = "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0hJ3kL6"


@pytest.mark.parametrize(
    ("before", "key", "after"),
    [
        *[
            ("got ", start + BODY, ".")
            for start in ["ghp_", "github_pat_", "glpat-", "hf_", "sk_live_", "xoxb-1-"]
        ],
        ("", "sk-ant-api03-aB3_dE6-gH9_jK2-mN5", ""),
        ("id=", "AKIA" + BODY[:16].upper(), ""),
        ("key=", "AIza" + BODY[:35], "&q=1"),
        ("", f"eyJ{BODY}.eyJ{BODY}.{BODY}", " expired"),
        ("mysql://root:", "0nly@here", "@db:3306/shop"),
        ("Authorization: Bearer ", BODY, "\n"),
        ("'Basic ", basic("aladdin:opensesame"), "'"),
        ("/v1?API_KEY=", BODY, "&page=2"),
        ("-----BEGIN RSA PRIVATE KEY-----", f"\n{BODY}\n{BODY}\n", "-----END"),
    ],
)
def test_a_key_that_nobody_named_is_known_by_its_shape(before, key, after):
    hidden = f"{before}[redacted]{after}"
    assert redact(before + key + after) == hidden
    assert json.loads(redact_json(json.dumps([before + key + after]))) == [hidden]


def test_ordinary_data_stays(monkeypatch):
    variables = {
        "PARTITION_KEY": "customer_orders_2024",
        "TOKEN_URL": "https://login.example.com/token",
        "SECRET_NAME": "prod/orders/database",
        "KEY_FILE": "keys/service-account.json",
        "POSTGRES_PASSWORD": "postgres",
        "MAX_TOKENS": "100000000000",
        "KEYBOARD_LAYOUT": "us-international",
        "OLDPWD": "/no/such/folder",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    text = " ".join(variables.values()) + (
        " sk-bratislava-warehouse-01 sk-8-hi-black-white-42 Basic Economy,"
        " Basic accommodation, Bearer instruments"
        ' {"site":"http://shop.example:8080","mail":"ann@example.com"}'
        " redis://app:${PASSWORD}@cache ?page_token=abc1"
    )
    assert redact(text) == text


def test_the_start_of_a_key_is_hidden_where_a_text_was_clipped(monkeypatch):
    monkeypatch.setenv("CLIPPED_TOKEN", "c1ipp3d-0123456789-abcdefgh")
    assert (
        redact(clip("said c1ipp3d-0123456789-abcdefgh", 28) + " and more…")
        == "said [redacted]… and more…"
    )


@given(
    st.lists(
        st.one_of(
            st.text(), st.sampled_from([KEY, "://a:b", "@c", "Bearer ", BODY, "\\", "\n", '"'])
        )
    )
)
def test_redacted_json_is_still_json_and_says_what_the_redacted_text_says(parts):
    text = " ".join(parts)
    assert json.loads(redact_json(json.dumps({"text": text}, ensure_ascii=False))) == {
        "text": redact(text)
    }
