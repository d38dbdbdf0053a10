"""The real MCP client against `agentgym mcp`, over both transports and within this process."""

import asyncio
import gc
import json
import os
import re
import runpy
import socket
import subprocess
import sys
import weakref
from pathlib import Path

import httpx2
import pytest
from helpers import ANSWER, LIBRARY, RENEW, ROOT, edit
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from walkthrough import retail_moves

import agentgym_eval as ag
from agentgym_eval.integrations.mcp import Host
from agentgym_eval.integrations.mcp.server import server as mcp_server
from agentgym_eval.runs.ledger import DEFAULT_LEDGER, Ledger
from agentgym_eval.runs.run import Run

TOKEN = "a-token-for-the-tests-1"
COMMAND = ["-m", "agentgym_eval", "mcp"]


async def call(client, name, **arguments):
    return (await client.call_tool(name, arguments)).structured_content


async def perform(client, moves):
    for move in moves:
        await (
            call(client, "say_to_user", text=move)
            if isinstance(move, str)
            else client.call_tool(**move)
        )
    return await call(client, "end_episode")


async def refusal(client, name, **arguments):
    result = await client.call_tool(name, arguments)
    assert result.is_error
    return result.content[0].text


def hosted(script, suite=LIBRARY, **options):
    """Run `script(client, host)` against a server in this process, and return the run."""

    async def main():
        host = await Host.open(suite, **{"user": "scripted"} | options)
        async with Client(mcp_server(host, None)) as client:
            await script(client, host)
        await host.close("closed")
        return host.run

    return asyncio.run(main())


def test_an_agent_in_another_process_is_graded_over_stdio():
    task, right, sabotaged = retail_moves()
    arguments = [
        *COMMAND,
        "retail",
        "--user",
        "scripted",
        "--tasks",
        task,
        "--trials",
        "3",
        "--name",
        "bot",
    ]

    async def main():
        async with Client(
            StdioServerParameters(command=sys.executable, args=arguments), mode="legacy"
        ) as client:
            listed = [tool.name for tool in (await client.list_tools()).tools]
            for moves, outcome in [(right, "passed"), (sabotaged, "failed")]:
                episode = await call(client, "start_episode")
                assert listed == [
                    *episode["tools"],
                    "start_episode",
                    "say_to_user",
                    "record_usage",
                    "end_episode",
                ]
                assert (await perform(client, moves))["outcome"] == outcome
            await call(client, "start_episode")

    asyncio.run(main())
    run = Run(Ledger(DEFAULT_LEDGER))
    assert (run.spec.agent.name, len(run.trials[0].said) > 1) == ("bot", True)
    assert [trial.outcome for trial in run.trials[:2]] == ["passed", "failed"]
    assert (run.scored, run.complete) == (2, False)


def test_over_http_episodes_are_kept_apart_behind_a_token():
    task, right, sabotaged = retail_moves()
    arguments = [
        *COMMAND,
        "retail",
        "--user",
        "scripted",
        "--tasks",
        task,
        "--trials",
        "4",
        "--json",
    ]
    arguments += ["--http", "0", "--concurrency", "2"]

    async def main(url):
        async with httpx2.AsyncClient(trust_env=False, timeout=60) as http:
            for headers in [{}, {"Authorization": "Bearer wrong"}]:
                assert (await http.post(url, headers=headers, json={})).status_code == 401
            http.headers["Authorization"] = f"Bearer {TOKEN}"
            assert (await http.post(url, headers={"Origin": "null"}, json={})).status_code == 403

            def connect(url):
                return Client(streamable_http_client(url, http_client=http))

            async def play(episode, moves):
                async with connect(episode["url"]) as client:
                    assert "belongs to one episode" in await refusal(client, "start_episode")
                    assert {tool.name for tool in (await client.list_tools()).tools} > set(
                        episode["tools"]
                    )
                    return (await perform(client, moves))["outcome"]

            async with connect(url) as desk, connect(f"{url}?episode=0") as stranger:
                first, second = await call(desk, "start_episode"), await call(desk, "start_episode")
                assert "the limit" in await refusal(desk, "start_episode")
                for client in [desk, stranger]:
                    assert "no episode here" in await refusal(client, "say_to_user", text="Hello?")
                assert await asyncio.gather(play(first, right), play(second, sabotaged)) == [
                    "passed",
                    "failed",
                ]
                await call(desk, "start_episode")

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, *arguments], env=os.environ | {"AGENTGYM_MCP_TOKEN": TOKEN}, **pipes
    ) as process:
        try:
            asyncio.run(
                main(re.search(r"http://127\.0\.0\.1:\d+/mcp", process.stderr.readline())[0])
            )
        finally:
            process.terminate()
        output, errors = process.communicate()
    report = json.loads(output)
    assert [report[name] for name in ["passed", "failed", "unscored", "missing"]] == [1, 1, 1, 1]
    assert (process.returncode, f"--resume {report['run']}" in errors) == (3, True)
    assert TOKEN.encode() not in b"".join(
        [errors.encode(), *map(Path.read_bytes, Path(".agentgym").iterdir())]
    )


def test_a_client_that_vanishes_is_unscored_and_its_slot_and_episode_are_reclaimed(clock):
    async def vanish(client, host):
        id = host.start()
        episode = weakref.ref(host._live[id].episode)
        with pytest.raises(ag.ToolError, match="the limit"):
            host.start()
        while id not in host.endings:
            clock.skip(20)
            await asyncio.sleep(0.01)
        await asyncio.sleep(0)
        gc.collect()
        assert episode() is None
        assert (await host.end(host.start()))["over"]

    # Nobody knows that it was working, so its time budget does not fail it.
    run = hosted(vanish, trials=2, concurrency=1, idle=600, budgets={"max_seconds": 400})
    assert (run.trials[0].outcome, run.trials[0].error) == (
        "unscored",
        "the client sent nothing for 600 s",
    )


def test_a_resume_serves_only_what_is_unscored_or_missing(agentgym):
    async def first(client, host):
        await call(client, "start_episode")
        await perform(client, [ANSWER])
        await call(client, "start_episode")
        assert (await call(client, "end_episode", outage="503 from the provider"))[
            "outcome"
        ] == "unscored"

    async def rest(client, host):
        while not (await call(client, "start_episode"))["done"]:
            await perform(client, [RENEW, ANSWER])

    run = hosted(first, trials=3)
    with pytest.raises(ag.InputError, match="the agent changed"):
        hosted(rest, trials=3, resume=run.id, name="another")
    assert "agentgym mcp" in agentgym("resume", status=2).output
    assert [trial.outcome for trial in hosted(rest, trials=3, resume=run.id).trials] == [
        "failed",
        "passed",
        "passed",
    ]


def test_a_spending_cap_ends_the_handing_out_and_a_resume_keeps_it(server):
    options = {
        "user": ag.Model(server.model("user"), price=(10_000, 0)),
        "trials": 9,
    }  # a dollar a request

    async def free_request(chat):
        chat.record("m", 1, 1, cost=0)

    async def until_done(client, host):
        while not (episode := await call(client, "start_episode"))["done"]:
            await call(client, "record_usage", model="m", input_tokens=1, output_tokens=1, cost=0)
            await call(client, "end_episode")
        assert "could pass the cap" in episode["stopped"]

    async def side_by_side(client, host):
        for room in [1, 2]:  # the first plays alone, to show what one costs
            live = [host.start() for _ in range(room)]
            with pytest.raises(ag.ToolError, match="spending cap"):
                host.start()
            for id in live:
                await host.move(id, free_request)
                await host.end(id)
        await until_done(client, host)

    server.model("user", "Renew my loan L7 for two weeks, please.")
    run = hosted(side_by_side, max_cost=3.5, **options)
    assert (run.scored, run.cost) == (3, pytest.approx(3))
    assert hosted(until_done, resume=run.id, **options).cost == pytest.approx(3), (
        "a fourth would pass the cap"
    )
    assert hosted(until_done, resume=run.id, max_cost=6.5, **options).cost == pytest.approx(6)


def test_bad_calls_get_errors_and_the_episode_goes_on():
    async def script(client, host):
        assert "call start_episode" in await refusal(client, "renew")
        episode = await call(client, "start_episode")
        assert episode.keys() == {"done", "instructions", "opening", "tools"}
        assert "still going" in await refusal(client, "start_episode")
        assert "text: Field required" in await refusal(client, "say_to_user")
        assert "input_tokens" in await refusal(
            client, "record_usage", model="m", input_tokens=-1, output_tokens=0
        )
        assert "did you mean 'renew'" in await refusal(client, "renw")
        assert "the user's tool" in await refusal(client, "read_receipt")
        assert "weeks" in await refusal(client, "renew", loan_id="L7", weeks=9)
        assert "40112" in (await call(client, "say_to_user", text="Your card?"))["reply"]
        ending = await perform(client, [RENEW, ANSWER])
        assert ending == {"over": True, "task": "renew", "stop": "user_stop", "outcome": "passed"}
        assert json.loads(await refusal(client, "opening_hours")) == ending
        assert await call(client, "start_episode") == {"done": True}

    assert hosted(script).complete


@pytest.mark.parametrize(
    ("budgets", "stop"),
    [
        ({"max_steps": 1}, "max_steps"),
        ({"max_tokens": 7}, "max_tokens"),
        ({"max_seconds": 1e-9}, "max_seconds"),
    ],
)
def test_budgets_hold_and_the_stop_reason_reaches_the_client(budgets, stop):
    async def script(client, host):
        await call(client, "start_episode")
        await call(client, "record_usage", model="m", input_tokens=5, output_tokens=2, cost=0.25)
        assert (await perform(client, [RENEW, ANSWER]))["stop"] == stop

    run = hosted(script, budgets=budgets)
    assert run.failed == 1
    assert stop == "max_seconds" or (run.tokens, run.cost) == ({"input": 5, "output": 2}, 0.25)


def test_a_tool_that_is_down_or_a_crashed_user_is_unscored(library):
    edit(library / "library.py", 'return "9 to 5"', "raise ConnectionResetError")

    async def crash(client, host):
        await call(client, "start_episode")
        assert (await perform(client, [RENEW, {"name": "opening_hours"}, ANSWER]))[
            "stop"
        ] == "outage"

    async def no_opening(client, host):
        assert "could not open" in await refusal(client, "start_episode")

    assert (
        hosted(crash, library).unscored == hosted(no_opening, user=lambda turn: 1 / 0).unscored == 1
    )


def test_bad_setups_are_refused_before_a_run_is_stored(agentgym, library, monkeypatch):
    def error(*arguments):
        return agentgym("mcp", library, *arguments, status=2).output

    monkeypatch.delenv("AGENTGYM_MCP_TOKEN", raising=False)
    assert "AGENTGYM_MCP_TOKEN" in error("--user", "scripted", "--http", 0)
    monkeypatch.setenv("AGENTGYM_MCP_TOKEN", TOKEN)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in error("--user", "scripted", "--http", taken.getsockname()[1])
    assert "name the user" in error("--http", 0)
    assert "idle" in error("--user", "scripted", "--idle", "nan")
    edit(library / "library.py", "opening_hours", "say_to_user")
    assert "rename it" in error("--user", "scripted")
    assert not Path(DEFAULT_LEDGER).exists()


def test_the_example_plays_a_suite(server, monkeypatch):
    server.model("gpt-5.4-mini-2026-03-17", "Your card?", RENEW, ANSWER)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    asyncio.run(
        runpy.run_path(ROOT / "examples" / "mcp_agent.py")["main"](
            [str(LIBRARY), "--user", "scripted"]
        )
    )
    run = Run(Ledger(DEFAULT_LEDGER))
    assert (run.passed, run.tokens) == (1, {"input": 300, "output": 30})
