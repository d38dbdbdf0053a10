import asyncio
import json
import runpy
from contextlib import asynccontextmanager

import pytest
from aiohttp import WSServerHandshakeError
from aiohttp.test_utils import TestClient, TestServer
from helpers import ANSWER, LIBRARY, RENEW, ROOT
from model_server import Raw

import agentgym_eval as ag
from agentgym_eval import rl
from agentgym_eval.integrations.openenv import application

DOWN = Raw({"error": {"message": "revoked"}}, 401)


def against(env, play, **options):
    async def main():
        async with TestClient(TestServer(application(env, **options))) as client:
            return await asyncio.wait_for(play(client), 30)

    return asyncio.run(main())


@asynccontextmanager
async def session(client):
    async with client.ws_connect("/ws") as line:

        async def ask(kind, **data):
            await line.send_json({"type": kind, "data": data})
            return (await line.receive_json())["data"]

        yield ask


def test_many_episodes_at_once_keep_their_own_worlds():
    async def one(client, right):
        async with session(client) as ask:
            await ask("reset", seed=0, episode_id="mine")
            if right:
                await ask("step", **RENEW, metadata={})
            last = await ask("step", text=ANSWER)
            assert await ask("state") == {"episode_id": "mine", "step_count": 1 + right}
            return last["reward"], last["done"]

    ends = against(ag.make(LIBRARY), lambda c: asyncio.gather(*(one(c, n % 2) for n in range(40))))
    assert ends == [(0.0, True), (1.0, True)] * 20


def test_seeds_are_honoured_and_clients_without_one_differ():
    env = ag.make("retail", split="train", difficulty=1)
    messages, info = env.reset(seed=7)

    async def opening(client, seed):
        async with session(client) as ask:
            return (await ask("reset", seed=seed))["observation"]

    seen = against(env, lambda c: asyncio.gather(*(opening(c, s) for s in [7, None, None])))
    assert seen[0] == {"messages": messages, **info}
    assert seen[1]["task"] != seen[2]["task"]
    assert env.task_of(7).id == info["task"]


@pytest.mark.parametrize("wrap", [lambda env: env, rl.MaskUnscored])
def test_an_outage_is_an_error_and_never_a_reward(server, wrap):
    async def play(client):
        async with session(client) as ask:
            return await ask("reset"), await ask("step", text="Hello.")

    for answer in against(wrap(ag.make(LIBRARY, user=server.model("user", DOWN))), play):
        assert answer["code"] == "UNSCORED" and "reward" not in answer


def test_bad_requests_are_named_and_spare_the_episode():
    async def play(client):
        async with session(client) as ask:
            assert "reset" in (await ask("step", text="Hi"))["message"]
            await ask("reset")
            for data in [{"seed": -1}, {"seed": "1"}, {"sed": 1}, {"task": "none"}]:
                assert (await ask("reset", **data))["code"] == "VALIDATION_ERROR"
            assert (await ask("step", what=1))["code"] == "VALIDATION_ERROR"
            assert (await ask("jump"))["code"] == "UNKNOWN_TYPE"
            await ask("step", **RENEW)
            return (await ask("step", content=ANSWER))["reward"]

    assert against(ag.make(LIBRARY), play) == 1.0


def test_a_web_page_is_refused():
    async def play(client):
        with pytest.raises(WSServerHandshakeError, match="403"):
            await client.ws_connect("/ws", origin="https://example.com")

    against(ag.make(LIBRARY), play)


@pytest.mark.parametrize("silent", [False, True])
def test_a_client_that_is_lost_during_a_step_is_freed(silent):
    stuck = []

    class Stuck(rl.Wrapper):
        async def astep(self, action):
            stuck.append(self)
            await asyncio.Event().wait()

    async def play(client):
        line = await client.ws_connect("/ws", autoping=False)
        await line.send_json({"type": "reset"})
        await line.receive()
        await line.send_json({"type": "step", "data": RENEW})
        while not stuck:
            await asyncio.sleep(0.01)
        await line.ping()
        assert (await line.receive()).type.name == "PONG"
        if not silent:
            await line.close()
        while (await (await client.get("/health")).json())["sessions"]:
            await asyncio.sleep(0.02)

    against(Stuck(ag.make(LIBRARY)), play, timeout=1 if silent else 600)
    assert stuck[0].unwrapped.episode is None


def test_new_messages_add_up_to_the_conversation():
    whole, parts = ag.make(LIBRARY), rl.MaskUnscored(ag.make(LIBRARY, observe="new"))
    for seed in range(20):
        whole.action_space.seed(seed)
        messages, seen = whole.reset(seed=seed)[0], parts.reset(seed=seed)[0]
        while not whole.trial:
            action, parts = whole.action_space.sample(), parts.fork()
            messages = whole.step(action)[0]
            seen += parts.step(action)[0]
        assert seen == messages


@pytest.mark.trainers
def test_openenvs_own_client():
    from openenv.core import GenericEnvClient

    async def play(client):
        async with GenericEnvClient(str(client.make_url(""))) as env:
            await env.reset(seed=0)
            assert not (await env.step(RENEW)).done
            passed = await env.step({"text": ANSWER})
            await env.reset(seed=0)
            failed = await env.step({"text": ANSWER})
            assert (await env.state())["step_count"] == 1
            with pytest.raises(RuntimeError, match="reset"):
                await env.step(RENEW)
            return [(each.reward, each.done) for each in (passed, failed)]

    assert against(ag.make(LIBRARY, observe="new"), play) == [(1.0, True), (0.0, True)]


@pytest.mark.trainers
def test_the_skyrl_example():
    import skyrl_gym

    runpy.run_path(ROOT / "examples/training/skyrl_env.py")
    extras = {"suite": str(LIBRARY), "split": None, "seed": 0}
    right, wrong = (skyrl_gym.make("agentgym", env_config={}, extras=extras) for _ in range(2))
    assert right.init([]) == wrong.init([])
    [result] = right.step(f"<tool_call>{json.dumps(RENEW)}</tool_call>")["observations"]
    assert result["role"] == "user" and "<tool_response>" in result["content"]
    ends = [env.step(ANSWER) for env in (right, wrong)]
    assert [(end["reward"], end["done"]) for end in ends] == [(1.0, True), (0.0, True)]
