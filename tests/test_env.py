import asyncio
import copy
import json
import pickle
import subprocess
import sys

import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import ANSWER, LIBRARY, RENEW, calling
from model_server import Raw

import agentgym_eval as ag


def solve(env, task):
    for call in task.reference:
        yield env.step({"name": call.name, "arguments": call.arguments})
    yield env.step(task.answer)


@pytest.mark.parametrize("user", ["scripted", None])
def test_check_env_passes_with_no_warning(user):
    check_env(gym.make("agentgym/Retail-v0", user=user))
    check_env(ag.make(LIBRARY, user=user))


@pytest.mark.parametrize(
    ("mode", "options"),
    [(None, {}), ("sync", {}), ("async", {"shared_memory": False, "context": "spawn"})],
)
def test_vector_envs_carry_ordinary_sentences(mode, options):
    envs = gym.make_vec("agentgym/Retail-v0", 2, mode, options, suite=LIBRARY)
    _, infos = envs.reset(seed=1)
    assert len(infos["tools"][1]) == 3
    observations, *_ = envs.step((RENEW, "Grüße! What's your card number, please?"))
    assert observations[1][-2]["content"] == "Grüße! What's your card number, please?"
    _, rewards, terminated, _, infos = envs.step((ANSWER, ANSWER))
    envs.close()
    assert (list(rewards), list(terminated), list(infos["passed"])) == (
        [1.0, 0.0],
        [True, True],
        [True, False],
    )
    assert list(infos["scores"]["matches_reference"]) == [1.0, 0.0]


def test_an_env_selects_tasks_as_a_run_does():
    assert {task.tier for task in ag.make("retail", tier="smoke").suite.tasks} == {"smoke"}


def test_one_seed_gives_one_episode_and_seeds_cover_the_suite():
    first, second = ag.make("retail"), ag.make("retail")
    assert first.reset(seed=7) == second.reset(seed=7)
    assert first.reset() == second.reset()
    assert len({first.reset(seed=seed)[1]["task"] for seed in range(3000)}) == len(
        first.suite.tasks
    )


@pytest.mark.parametrize(
    "clone", [ag.AgentEnv.fork, copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))]
)
def test_a_live_env_copies_and_the_copies_are_independent(clone):
    env = ag.make(LIBRARY)
    env.reset()
    env.step(RENEW)
    twin = clone(env)
    env.step(RENEW)
    assert (twin.step(ANSWER)[1], env.step(ANSWER)[1]) == (1.0, 0.0)


def test_a_pickle_is_small_and_continues_in_another_process():
    env = ag.make("retail", user=None)
    task = env.suite.tasks[0]
    env.reset(options={"task": task.id})
    for call in task.reference:
        env.step({"name": call.name, "arguments": call.arguments})
    assert len(pickled := pickle.dumps(env)) < 30_000
    code = f"import pickle, sys; print(pickle.load(sys.stdin.buffer).step({task.answer!r})[1])"
    assert subprocess.check_output([sys.executable, "-c", code], input=pickled).strip() == b"1.0"


def test_nothing_gives_the_answer_away():
    env = ag.make("retail")
    task = next(task for task in env.suite.tasks if "family:exchange-two" in task.tags)
    messages, info = env.reset(options={"task": task.id})
    assert info.keys() == {"task", "tools"}
    shown = json.dumps([messages, info, env.step({"name": "nothing"}), env.step("Goodbye.")])
    exchange = next(call.arguments for call in task.reference if "new_item_ids" in call.arguments)
    for secret in [*exchange["new_item_ids"], *task.graders["says"].says, "exchange-two"]:
        assert secret not in shown


def test_changing_an_observation_changes_nothing():
    env = ag.make(LIBRARY)
    messages, info = env.reset(seed=0)
    before = copy.deepcopy((messages, info))
    messages[0]["content"] = info["tools"][0]["function"]["name"] = "changed"
    assert env.reset(seed=0) == before


def test_the_step_limit_truncates_and_fails():
    env = ag.make(LIBRARY, budgets={"max_steps": 2})
    env.reset()
    env.step(RENEW)
    _, reward, terminated, truncated, info = env.step(
        calling({"name": "opening_hours", "arguments": {}}, content=ANSWER)
    )
    assert (reward, terminated, truncated, info["stop"]) == (0.0, False, True, "max_steps")
    assert info["scores"] == {"matches_reference": 1.0, "says": 0.0}, (
        "words that were never delivered do not count"
    )
    with pytest.raises(gym.error.ResetNeeded):
        env.step("More")


def test_finishing_on_the_last_allowed_step_passes():
    env = ag.make(LIBRARY, budgets={"max_steps": 2})
    env.reset()
    env.step(RENEW)
    assert env.step(ANSWER)[1:4] == (1.0, True, False)


def test_replies_are_accepted_as_the_clients_return_them():
    from anthropic.types import Message
    from openai.types.chat import ChatCompletionMessage

    env = ag.make(LIBRARY)
    env.reset()
    thinking = {"type": "thinking", "thinking": "", "signature": "opaque"}
    blocks = [
        thinking,
        {"type": "tool_use", "id": "toolu_1", "name": "renew", "input": RENEW["arguments"]},
    ]
    messages, *_ = env.step(Message.construct(type="message", role="assistant", content=blocks))
    assert messages[-2]["anthropic_content"][0] == thinking
    assert messages[-1]["tool_call_id"] == "toolu_1"
    messages, reward, *_ = env.step(
        ChatCompletionMessage(role="assistant", content=ANSWER, reasoning_content="hm")
    )
    assert (messages[-1], reward) == (
        {"role": "assistant", "content": ANSWER, "reasoning_content": "hm"},
        1.0,
    )


@pytest.mark.parametrize(
    "action", [None, 3, [], {}, {"role": "user", "content": "x"}, {"tool_calls": [{}]}]
)
def test_something_that_is_no_action_is_refused_and_costs_no_step(action):
    env = ag.make(LIBRARY, budgets={"max_steps": 2})
    env.reset()
    assert not env.action_space.contains(action)
    with pytest.raises(ag.InputError, match="an action is"):
        env.step(action)
    assert [step[1] for step in (env.step(RENEW), env.step(ANSWER))] == [0.0, 1.0]


def test_an_outage_raises_rather_than_giving_a_reward_even_inside_a_running_loop(server):
    async def notebook_cell():
        env = ag.make(
            LIBRARY,
            user=server.model("customer", "Hello", Raw({"error": {"message": "revoked"}}, 401)),
        )
        assert env.reset()[0][-1]["content"] == "Hello"
        with pytest.raises(ag.Unscored, match=r"the user model .*revoked"):
            env.step("Which card?")
        return env.trial

    assert asyncio.run(notebook_cell()).passed is None


def test_a_model_user_works_after_fork(server):
    code = f"""
import os, agentgym_eval as ag
env = ag.make("retail", user={server.model("customer", "Hello")!r})
env.reset()
if os.fork() == 0:
    os._exit(env.step("Yes?")[0][-1]["content"] != "Hello")
assert os.wait()[1] == 0
"""
    done = subprocess.run(
        [sys.executable, "-Wignore::DeprecationWarning", "-c", code],
        capture_output=True,
        timeout=60,
    )
    assert (done.returncode, done.stderr) == (0, b"")


def test_every_bundled_reference_passes_and_doing_nothing_never_does():
    env = ag.make("retail", user=None)
    for task in env.suite.tasks:
        env.reset(options={"task": task.id})
        *calls, last = solve(env, task)
        assert not any(messages[-1]["content"].startswith("Error") for messages, *_ in calls), (
            task.id
        )
        assert last[1] == 1.0, task.id
        env.reset(options={"task": task.id})
        assert env.step(task.answer)[1:3] == (0.0, True), task.id


def test_importing_prints_writes_and_connects_nothing(tmp_path):
    code = """
import sys, logging, os, warnings, gymnasium
before = dict(os.environ), list(sys.path), list(warnings.filters), list(logging.root.handlers)
events = []
def note(event, args):
    if event.startswith(("socket.", "subprocess.")):
        events.append(event)
sys.addaudithook(note)
import agentgym_eval
assert before == (dict(os.environ), sys.path, warnings.filters, logging.root.handlers)
assert not events
assert not {"openai", "anthropic", "scipy", "faker", "sqlite_utils"} & sys.modules.keys()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr, list(tmp_path.iterdir())) == (
        0,
        b"",
        b"",
        [],
    )
