"""The readers of English, on a table of labelled sentences and against each other."""

import random
import re

import pytest
import yaml
from helpers import DESK, ROOT
from hypothesis import given
from hypothesis import strategies as st
from test_user_versions import AGENT_LINES

import agentgym_eval as ag
from agentgym_eval.text import agent_speech, answers, reports, user_speech
from agentgym_eval.text.facts import quote

TABLE = yaml.safe_load((ROOT / "tests/sentences.yaml").read_text("utf-8"))


def holding(**readings):
    return {label for label, holds in readings.items() if holds}


@pytest.mark.parametrize(("sentence", "labels"), TABLE["agent"].items())
def test_what_an_agent_does(sentence, labels):
    heard = agent_speech.listen(sentence)
    assert set(labels) == holding(
        asks_to_confirm=heard.asks_to_confirm,
        asks_for_more_items=heard.asks_for_more_items,
        offers=heard.offers,
        offers_more_help=agent_speech.offers_more_help(sentence),
        offers_handover=heard.offers_handover,
        handed_over=heard.handed_over,
        refuses=heard.refuses,
        stalls=heard.stalls,
        done=reports.claims(sentence),
    )


@pytest.mark.parametrize(("sentence", "labels"), TABLE["user"].items())
def test_what_a_user_does(sentence, labels):
    answer = answers.read_answer(sentence)
    assert set(labels) == holding(
        agrees=answer == "yes",
        declines=answer == "no",
        chooses=answer == "instruction",
        fed_up=user_speech.sounds_fed_up(sentence),
        satisfied=user_speech.sounds_satisfied(sentence),
        thinks_aloud=user_speech.thinks_aloud(sentence),
        as_agent=user_speech.agent_phrase(sentence),
    )


@pytest.mark.parametrize("goal", ["Refund my kettle.", "Refund it, or get me a supervisor."])
def test_confirm_before_holds_when_the_scripted_user_says_yes_and_only_then(tmp_path, goal):
    task = {
        "id": "t",
        "domain": f"{DESK}/desk.py:desk",
        "user": {"goal": goal, "facts": {"email": "ada@example.com"}},
        "graders": {"trajectory": ["confirm_before"]},
    }
    (tmp_path / "t.yaml").write_text(yaml.safe_dump(task))
    env = ag.make(tmp_path / "t.yaml", user="scripted")
    lines = [*AGENT_LINES, *TABLE["agent"]]
    chance = random.Random(0)
    pairs = [" ".join(chance.sample(lines, 2)) for _ in range(400)]

    seen = set()
    for line in lines + pairs:
        env.reset(seed=chance.getrandbits(32))
        env.step(line)
        reply = env.episode.transcript[-1].text
        # A yes to a transfer, or to another amount, is not meant for this refund.
        if env.episode.stop or "$" in line or agent_speech.listen(line).offers_handover:
            continue
        env.step({"name": "refund", "arguments": {"order_id": "A1001", "amount": 42.5}})
        while not env.episode.stop:
            env.step("Done.")
        said_yes = bool(re.search(r"\bYes,", reply))
        if said_yes and env.trial.scores[0].value is None:  # the yes was to something else
            assert re.search(r"(?:by post|a voucher|insurance with that)\?", line), (line, reply)
        else:
            assert (env.trial.scores[0].value == 1) == said_yes, (line, reply)
        seen.add(said_yes)
    assert seen == {True, False}


@given(st.lists(st.text("abc", min_size=1, max_size=9), min_size=1, max_size=40), st.data())
def test_a_quotation_has_only_whole_words(words, data):
    at = data.draw(st.integers(0, len(words) - 1))
    start = len(" ".join([*words[:at], ""]))
    quoted = quote(" ".join(words), start, start + len(words[at])).strip("'")
    assert f" {quoted} " in f" {' '.join(words)} " and words[at] in quoted.split()
