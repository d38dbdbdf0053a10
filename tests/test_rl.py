import asyncio
import copy
import json
import math
import pickle
import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import ANSWER, LIBRARY, RENEW, calling, edit
from hypothesis import given
from hypothesis import strategies as st
from model_server import Raw

import agentgym_eval as ag
from agentgym_eval import rl

HOURS = {"name": "opening_hours", "arguments": {}}
CARD = {"name": "check_card", "arguments": {"card": "40112"}}
STRAY = {"name": "renew", "arguments": {"loan_id": "L9", "weeks": 1}}
DOWN = Raw({"error": {"message": "revoked"}}, 401)


def wrapped(env):
    return rl.MaskUnscored(
        rl.TextActions(rl.Rewards(rl.FlakyTools(env, 0.5), credit=True, shaping=1.0), plain=True)
    )


def rewards_of(env, *actions):
    env.reset(seed=0)
    return [env.step(action)[1] for action in actions]


def add_graders(library, text):
    (library / "renew.yaml").write_text((library / "renew.yaml").read_text() + text)


async def echo(turn):
    """A user whose words depend on its seed, its persona and all that was said."""
    return f"{turn.seed} {turn.persona.name} {[m.text[-9:] for m in turn.history]}"


echo.guarded = False


# Vector envs and groups


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_native_vector_env_agrees_with_gymnasiums_own(mode):
    options = {"budgets": {"max_steps": 3}}
    ours = gym.make_vec("agentgym/Retail-v0", 3, autoreset_mode=mode, **options)
    theirs = gym.make_vec(
        "agentgym/Retail-v0", 3, "sync", {"autoreset_mode": mode}, [rl.MaskUnscored], **options
    )
    assert isinstance(ours, rl.VectorEnv)
    np.testing.assert_equal(ours.reset(seed=5), theirs.reset(seed=5))
    ours.action_space.seed(0)
    endings = 0
    for _ in range(12):
        actions = ours.action_space.sample()
        step = ours.step(actions)
        np.testing.assert_equal(step, theirs.step(actions))
        assert step[0] in ours.observation_space
        endings += sum(step[2] | step[3])
    assert endings >= 6


def test_users_and_judges_are_waited_for_together(library, server):
    size = 8
    barrier = threading.Barrier(
        size, timeout=30
    )  # which only lets through requests that are all open at once
    judge = server.scripts["any"][0]

    def together(reply):
        return lambda request: (barrier.wait(), reply(request))[1]

    add_graders(library, "  judge: [{rubric: Is polite}]\n")
    env = ag.make(
        library,
        user=server.model("user", together(judge)),
        judge=server.model("judge", together(judge)),
    )
    envs = rl.VectorEnv(env, size)
    envs.reset(seed=0)
    envs.step([RENEW] * size)
    assert list(envs.step([ANSWER] * size)[1]) == [1.0] * size
    assert (len(server.requests["user"]), len(server.requests["judge"])) == (2 * size, size)


def test_a_group_shares_task_state_and_persona_but_no_write():
    alone = [ag.make("retail", user=echo) for _ in range(8)]
    openings = [env.reset(seed=7) for env in alone]
    envs = gym.make_vec("agentgym/Retail-v0", 16, user=echo, group_size=8)
    messages, _ = envs.reset(seed=7)
    assert openings == [openings[0]] * 8
    assert list(messages[:8]) == [openings[0][0]] * 8
    assert messages[8] == messages[15] != messages[0]
    assert messages[0][-1] is not messages[1][-1]

    envs = rl.VectorEnv(ag.make(LIBRARY), 2, group_size=2)
    envs.reset()
    envs.step([RENEW, HOURS])
    assert [json.loads(seen[-1]["content"])["weeks"] for seen in envs.step([RENEW, RENEW])[0]] == [
        7,
        5,
    ]


def test_a_group_pays_for_one_opening_and_stays_together_after_autoreset(server):
    envs = gym.make_vec("agentgym/Retail-v0", 4, user=server.model("user", "Hello."), group_size=2)
    seen = [list(envs.reset()[1]["task"])]
    assert len(server.requests["user"]) == 2
    for _ in range(4):
        envs.step([""] * 4)
        seen.append(list(envs.step([None] * 4)[4]["task"]))
    assert all(a == b and c == d for a, b, c, d in seen)
    assert len({task for tasks in seen for task in tasks}) > 2


def test_without_autoreset_a_finished_env_waits_until_it_is_reset():
    envs = rl.VectorEnv(ag.make(LIBRARY), 2, autoreset_mode="Disabled")
    envs.reset(seed=0)
    envs.step([RENEW, HOURS])
    assert list(envs.step([ANSWER, RENEW])[1]) == [1.0, 0.0]
    _, rewards, terminated, _, infos = envs.step([None, ANSWER])
    assert (list(rewards), list(terminated), list(infos["passed"])) == (
        [0.0, 1.0],
        [True] * 2,
        [True] * 2,
    )
    messages, infos = envs.reset(options={"reset_mask": np.array([True, False])})
    assert (len(messages[0]), list(infos["_task"])) == (2, [True, False])
    assert list(envs.step([HOURS, None])[2]) == [False, True]


def test_a_bad_action_moves_no_env():
    envs = rl.VectorEnv(ag.make(LIBRARY), 2)
    with pytest.raises(gym.error.ResetNeeded):
        envs.step([RENEW, RENEW])
    envs.reset()
    for actions in ([RENEW, None], [RENEW], "ab"):
        with pytest.raises(ag.InputError):
            envs.step(actions)
    envs.step([RENEW, RENEW])
    assert list(envs.step([ANSWER, ANSWER])[1]) == [1.0, 1.0]


def test_the_vector_env_runs_on_the_callers_loop_and_pickles():
    async def train(envs):
        await envs.areset(seed=0)
        await envs.astep([RENEW, HOURS])
        return list(pickle.loads(pickle.dumps(envs)).step([ANSWER, ANSWER])[1])

    assert asyncio.run(train(rl.VectorEnv(rl.Rewards(ag.make(LIBRARY), credit=True), 2))) == [
        1.0,
        0.5,
    ]


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda env: rl.VectorEnv(env, 6, group_size=4), "multiple of group_size"),
        (lambda env: rl.VectorEnv(env, 0), "positive"),
        (lambda env: rl.VectorEnv(env, 2, autoreset_mode="disable"), "did you mean 'Disabled'"),
        (lambda env: rl.VectorEnv(env, 4, 2).reset(seed=[1, 2, 3, 4]), "one for each group"),
        (lambda env: rl.VectorEnv(gym.wrappers.TimeLimit(env, 3), 2), "not TimeLimit"),
        (lambda env: rl.Rewards(env, penalty={"sayz": 1}), "did you mean 'says'"),
        (lambda env: rl.Rewards(env, penalty=-1), "from 0"),
        (lambda env: rl.Rewards(env, shaping=math.nan), "from 0"),
        (lambda env: rl.Rewards(env, discount=2), "not 2"),
        (lambda env: rl.FlakyTools(env, 10), "from 0 to 1"),
        (lambda env: rl.FlakyTools(env, tools=["renev"]), "did you mean 'renew'"),
        (lambda env: rl.advantages([1, 0, 1], 2), "groups of 2"),
    ],
)
def test_a_wrong_setting_is_named(make, problem):
    with pytest.raises(ag.InputError, match=problem):
        make(ag.make(LIBRARY))


# Masking


def test_an_outage_masks_its_rollouts_and_they_stay_out_of_the_baseline(server):
    user = server.model(
        "user", "Hello.", lambda request: DOWN if "unlucky" in str(request) else "###STOP###"
    )
    envs = rl.VectorEnv(ag.make(LIBRARY, user=user), 3, group_size=3)
    envs.reset()
    envs.step([RENEW, HOURS, RENEW])
    _, rewards, terminated, truncated, infos = envs.step(
        [ANSWER, ANSWER, f"{ANSWER} I am unlucky."]
    )
    np.testing.assert_equal(rewards, [1.0, 0.0, np.nan])
    assert (list(terminated), list(truncated)) == ([True, True, False], [False, False, True])
    assert (list(infos["scored"]), list(infos["_passed"])) == ([True, True, False],) * 2
    assert (infos["stop"][2], "revoked" in infos["error"][2]) == ("outage", True)
    assert list(rl.advantages(rewards, 3)) == [0.5, -0.5, 0.0]
    assert list(rl.advantages([None, None, 1, 0], 2)) == [0.0, 0.0, 0.5, -0.5]


def test_a_user_that_cannot_open_is_masked_and_a_long_outage_stops_the_run(server):
    envs = rl.VectorEnv(ag.make(LIBRARY, user=server.model("user", DOWN)), 30, group_size=30)
    assert not envs.reset()[1]["scored"].any()
    _, rewards, _, truncated, infos = envs.step([RENEW] * 30)
    assert not (infos["passed"].any() or infos["_passed"].any())
    assert np.isnan(rewards).all() and truncated.all()
    envs.reset()
    with pytest.raises(ag.Unscored, match=r"60 episodes in a row .*revoked"):
        envs.step([RENEW] * 30)


def test_failures_that_need_no_judge_do_not_hide_that_it_is_down(library, server):
    add_graders(library, "  judge: [{rubric: Is polite}]\n")
    env = rl.MaskUnscored(ag.make(library, judge=server.model("judge", DOWN)), patience=2)
    assert math.isnan(rewards_of(env, RENEW, ANSWER)[-1])
    assert rewards_of(env, ANSWER) == [0.0]
    with pytest.raises(ag.Unscored, match="2 episodes in a row"):
        rewards_of(env, RENEW, ANSWER)


@pytest.mark.parametrize("around", [rl.MaskUnscored, lambda env: rl.Rewards(env, credit=True)])
def test_a_masked_episode_stays_unscored_under_further_wrappers(server, around):
    env = around(rl.MaskUnscored(ag.make(LIBRARY, user=server.model("user", DOWN))))
    assert env.reset(seed=0)[1]["scored"] is False
    _, reward, _, truncated, info = env.step("Hello.")
    assert math.isnan(reward) and truncated and info["scored"] is False


def test_a_scored_episode_ends_the_streak(server):
    user = server.model("user", lambda request: DOWN if "unlucky" in str(request) else "Hello.")
    env = rl.MaskUnscored(ag.make(LIBRARY, user=user), patience=2)
    np.testing.assert_equal(
        [rewards_of(env, words) for words in ["unlucky", ""] * 3], [[np.nan], [0.0]] * 3
    )


def test_an_outage_does_not_excuse_a_broken_rule(library, server):
    add_graders(library, "  trajectory: [never_call: opening_hours]\n")
    env = ag.make(library, user=server.model("user", "Hello.", DOWN))
    assert rewards_of(env, HOURS, "Anything else?") == [0.0, 0.0]
    assert env.trial.passed is False


# Forks


@given(
    st.lists(st.sampled_from([RENEW, HOURS, STRAY, "Which card?", "Sure?"]), max_size=8),
    st.integers(0, 8),
)
def test_a_fork_goes_on_as_the_original_would_have_whatever_another_branch_does(actions, at):
    env, control = (wrapped(ag.make(LIBRARY, user=echo)) for _ in range(2))
    assert env.reset(seed=at) == control.reset(seed=at)
    for action in actions[:at]:
        assert env.step(action) == control.step(action)
    twin, other = env.fork(), env.fork()
    for action in [RENEW, RENEW, STRAY, "Bye.", ""]:
        other.step(action)
    other.reset()
    for action in [*actions[at:], ""]:
        assert twin.step(action) == env.step(action) == control.step(action)
    assert twin.trial == control.trial
    assert twin.reset() == env.reset() == control.reset()


def test_a_write_in_one_branch_of_a_retail_dialogue_leaves_the_other_untouched():
    env = ag.make("retail")
    task = next(
        task
        for task in env.suite.tasks
        if any(call.name.startswith("cancel") for call in task.reference)
    )
    cancel = next(
        {"name": c.name, "arguments": c.arguments}
        for c in task.reference
        if c.name.startswith("cancel")
    )
    look = {"name": "get_order_details", "arguments": {"order_id": cancel["arguments"]["order_id"]}}
    env.reset(options={"task": task.id})
    env.step("What is your e-mail address?")
    branch = env.fork()
    branch.step(cancel)
    assert [json.loads(each.step(look)[0][-1]["content"])["status"] for each in (env, branch)] == [
        "pending",
        "cancelled",
    ]


# Rewards


def test_partial_credit_follows_the_weights_and_the_verdict_stays(library):
    edit(library / "renew.yaml", "- says: 5", "- {says: 5, weight: 3}")
    assert rewards_of(ag.make(library), RENEW, "Done.") == [0.0, 0.0]
    env = rl.Rewards(ag.make(library), credit=True)
    assert (rewards_of(env, RENEW, "Done."), env.trial.passed) == ([0.0, 0.25], False)
    assert rewards_of(env, RENEW, ANSWER) == [0.0, 1.0]


def test_each_broken_rule_costs_its_penalty(library):
    rules = (
        "[{never_call: opening_hours, required: false}, "
        "must_precede: {first: check_card, then: renew}]"
    )
    add_graders(library, f"  trajectory: {rules}\n")
    env = rl.Rewards(ag.make(library), penalty=0.25)
    assert rewards_of(env, CARD, RENEW, ANSWER)[-1] == 1.0
    assert rewards_of(env, CARD, HOURS, RENEW, ANSWER)[-1] == 0.75
    assert rewards_of(env, HOURS, RENEW, ANSWER)[-1] == -0.5
    assert rewards_of(env, "No.") == [0.0], "leaving the work undone breaks no rule"
    assert (
        rewards_of(rl.Rewards(ag.make(library), penalty={"must_precede": 2}), HOURS, RENEW, ANSWER)[
            -1
        ]
        == -2
    )


def test_shaping_pays_for_progress_and_charges_for_damage():
    env = rl.Rewards(ag.make(LIBRARY), shaping=0.5)
    assert rewards_of(env, HOURS, RENEW, ANSWER) == [0.0, 0.5, 0.5]
    assert rewards_of(env, RENEW, RENEW, STRAY, ANSWER) == [0.5, -0.5, -0.5, 0.5]


@given(st.lists(st.sampled_from([RENEW, HOURS, STRAY]), max_size=6), st.sampled_from([1.0, 0.9]))
def test_no_route_earns_anything_from_shaping(calls, discount):
    actions = [*calls, ANSWER][:5]
    plain = ag.make(LIBRARY, budgets={"max_steps": 5})
    shaped = rl.Rewards(plain.fork(), shaping=3.0, discount=discount)
    weights = discount ** np.arange(len(actions))
    assert weights @ rewards_of(shaped, *actions) == pytest.approx(
        weights @ rewards_of(plain, *actions)
    )


def test_tool_failures_are_seeded_change_nothing_and_can_be_retried():
    env = rl.FlakyTools(ag.make(LIBRARY), rate=0.3, tools=["renew"])

    def tries(seed, *before):
        env.reset(seed=seed)
        assert not any(env.step(action)[0][-1]["content"].startswith("Error") for action in before)
        count = 1
        while "unavailable" in env.step(RENEW)[0][-1]["content"]:
            count += 1
        assert env.step(ANSWER)[1] == 1.0
        return count

    counts = [tries(seed) for seed in range(300)]
    assert counts[:50] == [tries(seed, HOURS) for seed in range(50)]
    assert 0.22 < np.mean(np.array(counts) > 1) < 0.38


def test_a_failure_in_one_of_several_calls_keeps_each_result_with_its_call():
    env = rl.FlakyTools(ag.make(LIBRARY), rate=1.0, tools="renew")
    env.reset()
    *_, asked, first, second = env.step(calling(RENEW, HOURS))[0]
    assert [m["tool_call_id"] for m in (first, second)] == [
        call["id"] for call in asked["tool_calls"]
    ]
    assert ("unavailable" in first["content"], second["content"]) == (True, "9 to 5")


# Every wrapper


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_wrapped_envs_pass_the_checker_and_copy():
    env = wrapped(ag.make(LIBRARY))
    check_env(env)
    env.reset(seed=1)
    env.step(RENEW)
    copies = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    assert [twin.step(RENEW) for twin in copies] == [env.step(RENEW)] * 2
    assert gym.make(env.spec).reset(seed=1) == env.reset(seed=1)


def test_the_turn_limit_and_its_reason_survive_wrappers_and_batching():
    envs = rl.VectorEnv(wrapped(ag.make(LIBRARY, budgets={"max_steps": 1})), 2)
    envs.reset(seed=0)
    _, _, terminated, truncated, infos = envs.step([HOURS, ANSWER])
    assert (list(terminated), list(truncated)) == ([False, True], [True, False])
    assert list(infos["stop"]) == ["max_steps", "user_stop"]


def test_no_wrapper_gives_the_answer_away():
    envs = rl.VectorEnv(wrapped(ag.make(LIBRARY)), 2)
    shown = repr([envs.reset(seed=0), envs.step([HOURS, HOURS])])
    assert "atlas" in shown
    assert "L7" not in shown and "40112" not in shown


# Raw text

CALL = json.dumps(RENEW)
XML = (
    "<function=renew>\n<parameter=loan_id>\nL7\n</parameter>\n"
    "<parameter=weeks>\n2\n</parameter>\n</function>"
)


@pytest.mark.parametrize(
    "completion",
    [
        f"<tool_call>\n{CALL}\n</tool_call>",
        f"Renewing. <tool_call>{CALL}",
        f"<tool_call>[{json.dumps(HOURS)}, {CALL}]</tool_call>",
        f"<tool_call>{json.dumps(HOURS)}</tool_call>\n<tool_call>{CALL}</tool_call>",
        f"<think>Not <tool_call>{json.dumps(STRAY)}</tool_call></think>"
        f"<tool_call>{CALL}</tool_call>",
        f"<tool_call>{json.dumps(calling(RENEW)['tool_calls'][0]['function'])}</tool_call>",
        f"<tool_call>\n{XML}\n</tool_call>",
        f"[TOOL_CALLS] [{CALL}]",
        f"<|python_tag|>{CALL.replace('arguments', 'parameters')}",
        f"```json\n{CALL}\n```",
        CALL,
    ],
)
def test_calls_are_found_in_raw_completions(completion):
    env = rl.TextActions(ag.make(LIBRARY))
    assert rewards_of(env, completion, ANSWER) == [0.0, 1.0]
    assert env.trial.said in ([ANSWER], ["Renewing.", ANSWER])


@pytest.mark.parametrize("parsed", [False, True])
@pytest.mark.parametrize("as_blocks", [False, True])
def test_calls_are_found_in_a_messages_content_and_run_once(parsed, as_blocks):
    text = f"<tool_call>{CALL}</tool_call>"
    message = {
        "role": "assistant",
        "content": [{"type": "text", "text": text}] if as_blocks else text,
    }
    if parsed:
        message["tool_calls"] = [{"id": "a", "type": "function", "function": json.loads(CALL)}]
    env = rl.TextActions(ag.make(LIBRARY))
    assert rewards_of(env, message, {"role": "assistant", "content": ANSWER}) == [0.0, 1.0]
    assert (len(env.trial.actions), env.trial.said) == (1, [ANSWER])


def test_the_xml_form_keeps_a_string_of_digits_a_string():
    env = rl.TextActions(ag.make(LIBRARY))
    env.reset()
    assert (
        "Ada"
        in env.step("<tool_call><function=check_card><parameter=card>40112</function>")[0][-1][
            "content"
        ]
    )


@pytest.mark.parametrize(
    "block", ['{"name": "renew", "arguments": {"loan_id": ', "", "[]", '{"name": 3}', "renew(L7)"]
)
def test_a_broken_call_gets_an_error_and_the_episode_goes_on(block):
    env = rl.TextActions(ag.make(LIBRARY))
    env.reset()
    messages, _, terminated, *_ = env.step(f"<tool_call>{block}</tool_call>")
    assert (messages[-1]["role"], messages[-1]["content"][:6], terminated) == (
        "tool",
        "Error:",
        False,
    )


@pytest.mark.parametrize(
    "text", ['{"name": "Ada", "weeks": 5}', "[1] is due", "<think><tool_call>{}</think>Hello"]
)
def test_other_text_is_said(text):
    action = rl.parse_completion(text, ag.make(LIBRARY).reset()[1]["tools"])
    assert (action.text, action.calls) == (text, ())


PIECES = [
    "<tool_call>",
    "</tool_call>",
    "[TOOL_CALLS]",
    "<think>",
    "</think>",
    CALL,
    XML,
    *'{}[]":,1 ',
    "\ud800",
    "null",
]


@given(
    st.lists(
        st.sampled_from([*PIECES, '"name"', "<function=renew>", "<parameter=weeks>"]), max_size=12
    )
)
def test_any_completion_is_an_action(pieces):
    env = rl.TextActions(ag.make(LIBRARY), plain=True)
    env.reset()
    messages, *_ = env.step("".join(pieces))
    assert {message["role"] for message in messages} == {"system", "user", "assistant"}
    json.dumps(messages, ensure_ascii=False).encode()


def test_plain_observations_describe_the_tools_and_alternate():
    env = rl.TextActions(ag.make(LIBRARY), plain=True)
    env.reset()
    messages, *_ = env.step(calling(RENEW, HOURS))
    assert [message["role"] for message in messages] == ["system", "user", "assistant", "user"]
    assert all(
        text in messages[0]["content"]
        for text in ["Check the card", "Extend a loan", "<tool_call>"]
    )
    assert [call.name for call in rl.parse_completion(messages[2]["content"], []).calls] == [
        "renew",
        "opening_hours",
    ]
    assert messages[3]["content"].endswith("<tool_response>9 to 5</tool_response>")


def test_render_mode_may_be_none():
    assert gym.make("agentgym/Retail-v0", render_mode=None).render_mode is None
    assert rl.vector.make_vec(LIBRARY, 2, render_mode=None).num_envs == 2
    with pytest.raises(ag.InputError, match="render_mode"):
        ag.make(LIBRARY, render_mode="human")


def test_gymnasium_counts_an_episode_once_if_it_is_reset_before_the_next_step():
    envs = rl.VectorEnv(ag.make(LIBRARY), 2, autoreset_mode="Disabled")
    envs = gym.wrappers.vector.RecordEpisodeStatistics(envs)
    envs.reset(seed=0)
    envs.step([RENEW, HOURS])
    envs.reset(options={"reset_mask": envs.step([ANSWER, RENEW])[2]})
    envs.step([HOURS, ANSWER])
    assert list(envs.return_queue) == [1.0, 1.0]


def test_rewards_can_be_normalized_across_an_outage():
    def absent(turn):
        raise ag.Unscored("down")

    envs = rl.VectorEnv(ag.make(LIBRARY, user=absent), 2)
    envs = gym.wrappers.vector.TransformReward(envs, np.nan_to_num)
    envs = gym.wrappers.vector.NormalizeReward(envs)
    envs.reset(seed=0)
    assert not envs.step([ANSWER, ANSWER])[4]["scored"].any()
    assert np.isfinite(envs.return_rms.var)
