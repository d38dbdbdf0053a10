"""Each framework's real package, against a loopback model server."""

import importlib
import sys

import agents
import pydantic_ai
import pytest
from helpers import ANSWER, RENEW, edit
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware, wrap_tool_call
from langchain_core.messages import AIMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from model_server import Raw
from openai import AsyncOpenAI
from pydantic import BaseModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from walkthrough import retail_moves

import agentgym_eval as ag
from agentgym_eval.integrations import langchain, openai_agents
from agentgym_eval.integrations import pydantic_ai as pydantic_adapter

LISTED = "gpt-5.4-mini-2026-03-17"  # $0.75, $0.075 cached and $4.50 a million
HOURS = {"name": "opening_hours", "arguments": {}}
DOWN = Raw({"error": {"message": "overloaded"}}, 503)


def sdk_agent(chat, client, model, **fields):
    model = agents.OpenAIChatCompletionsModel(model, client)
    return agents.Agent(
        **{"name": "A", "instructions": chat.instructions, "tools": openai_agents.tools(chat)}
        | fields,
        model=model,
    )


def chat_model(client, model):
    return ChatOpenAI(
        model=model, api_key="none", root_async_client=client, async_client=client.chat.completions
    )


async def with_openai_agents(chat, client, model, **options):
    await openai_agents.converse(chat, sdk_agent(chat, client, model), **options)


async def with_langchain(chat, client, model, build=(), **options):
    graph = create_agent(
        chat_model(client, model),
        langchain.tools(chat),
        system_prompt=chat.instructions,
        **dict(build),
    )
    await langchain.converse(chat, graph, **options)


async def with_pydantic_ai(chat, client, model, **options):
    model = OpenAIChatModel(model, provider=OpenAIProvider(openai_client=client))
    agent = pydantic_ai.Agent(
        model, instructions=chat.instructions, tools=pydantic_adapter.tools(chat)
    )
    await pydantic_adapter.converse(chat, agent, **options)


every_framework = pytest.mark.parametrize(
    "framework", [with_openai_agents, with_langchain, with_pydantic_ai]
)


@pytest.fixture
def scripted(server):
    """An agent of this framework whose model says these lines."""

    def make(framework, *lines, model="m", **options):
        server.model(model, *lines)

        async def agent(chat):
            async with AsyncOpenAI(base_url=server.url, api_key="none", max_retries=0) as client:
                await framework(chat, client, model, **options)

        return agent

    return make


@every_framework
def test_it_passes_a_retail_task_of_several_turns_and_fails_a_sabotaged_one(
    framework, scripted, server, one_trial
):
    task, right, sabotaged = retail_moves()
    trial = one_trial(scripted(framework, *right, model=LISTED), "retail", tasks=[task], trials=1)
    assert trial.passed, trial.reason
    assert len(trial.said) > 1
    requests = server.requests[LISTED]
    cost = len(requests) * (60 * 0.75 + 40 * 0.075 + 10 * 4.5) / 1e6
    assert trial.usage["agent"] == {
        "input": 100 * len(requests),
        "output": 10 * len(requests),
        "cost": pytest.approx(cost),
    }
    # It remembers each earlier message once.
    assert [message["role"] for message in requests[-1]["messages"][1:]] == [
        message.role for message in trial.messages[: 2 * len(requests) - 1]
    ]

    trial = one_trial(scripted(framework, *sabotaged), "retail", tasks=[task], trials=1)
    assert (trial.outcome, trial.stop.normal, trial.usage["agent"]["cost"]) == (
        "failed",
        True,
        None,
    )


@every_framework
def test_our_budget_ends_a_loop_and_not_the_frameworks_limit(
    framework, scripted, server, one_trial
):
    steps = (
        52 if framework is with_pydantic_ai else 14
    )  # it stops at 50 requests, the Agents SDK at 10
    trial = one_trial(scripted(framework, HOURS), budgets={"max_steps": steps})
    assert (trial.stop, trial.steps, trial.error, len(server.requests["m"])) == (
        "max_steps",
        steps,
        "",
        steps,
    )


@every_framework
def test_bad_calls_are_answered_and_cannot_go_on_for_ever(framework, scripted, one_trial):
    unknown, wrong = {"name": "nope", "arguments": {}}, {"name": "renew", "arguments": {"weeks": 9}}
    assert one_trial(scripted(framework, unknown, unknown, unknown, wrong, RENEW, ANSWER)).passed
    trial = one_trial(scripted(framework, unknown), budgets={"max_steps": 3})
    assert (trial.stop, len(trial.requests)) == ("max_steps", 3)


@every_framework
def test_tokens_count_against_the_budget_at_the_given_price(framework, scripted, one_trial):
    trial = one_trial(
        scripted(framework, HOURS, RENEW, ANSWER, price=(1, 10)), budgets={"max_tokens": 200}
    )
    assert (trial.stop, trial.changes, trial.error) == ("max_tokens", (), "")
    assert trial.usage["agent"] == {"input": 200, "output": 20, "cost": pytest.approx(400 / 1e6)}


@every_framework
def test_an_outage_is_unscored_and_an_overflow_fails(framework, scripted, one_trial):
    trial = one_trial(scripted(framework, RENEW, DOWN))
    assert (trial.outcome, trial.stop) == ("unscored", "outage")
    assert "overloaded" in trial.error and "overloaded" in trial.requests[-1].error
    for page in [b"<html>Bad gateway", {"error": {"message": "The upstream is down."}}]:
        assert one_trial(scripted(framework, Raw(page))).stop == "outage"
    too_long = Raw({"error": {"message": "Too long.", "code": "context_length_exceeded"}}, 400)
    assert one_trial(scripted(framework, too_long)).stop == "context_overflow"


@every_framework
def test_the_agents_clock_stands_still_while_a_provider_has_not_answered(
    framework, scripted, server, one_trial
):
    paused = []

    async def watched(chat, client, model):
        server.model(
            model, lambda request: paused.append(chat._clock.seconds == chat._clock.seconds) or DOWN
        )
        await framework(chat, client, model)

    assert one_trial(scripted(watched)).outcome == "unscored"
    assert paused == [True]


@every_framework
def test_a_crash_goes_back_to_the_model(framework, scripted, server, one_trial, library):
    edit(library / "library.py", 'return "9 to 5"', "return 1 / 0")
    trial = one_trial(scripted(framework, RENEW, HOURS, ANSWER), library)
    assert (trial.outcome, trial.crashes) == ("passed", {"opening_hours": 1})
    assert "opening_hours crashed: ZeroDivisionError" in str(server.requests["m"][2])


@every_framework
def test_an_argument_may_have_a_name_that_the_framework_uses(
    framework, scripted, one_trial, library
):
    edit(library / "library.py", "opening_hours(db)", "opening_hours(db, config: str, ctx: str)")
    trial = one_trial(
        scripted(framework, HOURS | {"arguments": {"config": "a", "ctx": "b"}}, ANSWER), library
    )
    assert (trial.actions[0].arguments, trial.actions[0].result.ok) == (
        {"config": "a", "ctx": "b"},
        True,
    )


def test_langchain_middleware_cannot_hide_an_outage(scripted, server, one_trial, library):
    @wrap_tool_call
    async def swallow(request, handler):
        try:
            return await handler(request)
        except Exception:
            return ToolMessage("Sorry.", tool_call_id=request.tool_call["id"])

    edit(library / "library.py", 'return "9 to 5"', "raise ConnectionResetError")
    trial = one_trial(
        scripted(with_langchain, RENEW, HOURS, ANSWER, build={"middleware": [swallow]}), library
    )
    assert (trial.stop, len(server.requests["m"])) == ("outage", 2)

    retry = {
        "middleware": [ModelRetryMiddleware(max_retries=1, initial_delay=0, on_failure="continue")]
    }
    assert one_trial(scripted(with_langchain, RENEW, DOWN, build=retry)).stop == "outage"
    assert one_trial(scripted(with_langchain, RENEW, DOWN, ANSWER, build=retry)).passed


def test_a_frameworks_own_memory_is_used_and_kept_apart(scripted, server, one_trial):
    session = agents.SQLiteSession("one")
    saved = {"build": {"checkpointer": InMemorySaver()}}
    for framework, options in [(with_langchain, saved)] * 2 + [
        (with_openai_agents, {"session": session})
    ]:
        assert one_trial(scripted(framework, "Your card?", RENEW, ANSWER, **options)).passed
        assert len(server.requests["m"][-1]["messages"]) == 6
    session.close()


@pytest.mark.parametrize(
    ("asked", "outcome"), [("Your card?", "passed"), ({"approve": "renew"}, "unscored")]
)
def test_a_graphs_interrupt_in_words_goes_to_the_user(one_trial, asked, outcome):
    async def agent(chat):
        async def work(state):
            assert "40112" in interrupt(asked)
            await {tool.name: tool for tool in langchain.tools(chat)}["renew"].ainvoke(
                RENEW["arguments"]
            )
            return {"messages": [AIMessage(ANSWER)]}

        graph = StateGraph(MessagesState).add_node(work).add_edge(START, "work")
        await langchain.converse(chat, graph.compile(checkpointer=InMemorySaver()))

    assert one_trial(agent).outcome == outcome


async def with_a_helper(chat, client, model, **options):
    helper = sdk_agent(chat, client, "helper").as_tool("delegate", "Does the work.")
    await openai_agents.converse(chat, sdk_agent(chat, client, model, tools=[helper]), **options)


def test_an_agent_used_as_a_tool_is_counted_and_its_outage_is_not_hidden(
    scripted, server, one_trial
):
    lines = {"name": "delegate", "arguments": {"input": "Renew."}}, ANSWER
    server.model("helper", RENEW, "Done.")
    trial = one_trial(scripted(with_a_helper, *lines))
    assert (trial.passed, trial.usage["agent"]["input"]) == (True, 400)
    server.model("helper", DOWN)
    assert one_trial(scripted(with_a_helper, *lines)).outcome == "unscored"


def test_the_agent_that_was_handed_the_user_keeps_them(scripted, server, one_trial):
    async def triage(chat, client, model):
        desk = sdk_agent(chat, client, "desk", name="desk")
        await openai_agents.converse(
            chat, sdk_agent(chat, client, model, tools=[], handoffs=[desk])
        )

    server.model("desk", "Your card?", RENEW, ANSWER)
    trial = one_trial(scripted(triage, {"name": "transfer_to_desk", "arguments": {}}))
    assert (trial.passed, [request.model for request in trial.requests]) == (
        True,
        ["m", "desk", "desk", "desk"],
    )
    handoff = trial.actions[0]
    assert (handoff.call.name, handoff.arguments["to_agent"]) == ("agent_handoff", "desk")


def test_the_agents_sdk_traces_nothing_of_our_runs(scripted, server, one_trial):
    class Recorder(agents.TracingProcessor):
        seen = []
        on_trace_start = on_span_start = seen.append
        on_trace_end = on_span_end = shutdown = force_flush = lambda *arguments, **keywords: None

    agents.set_trace_processors([Recorder()])  # in place of the one that uploads
    server.model("helper", "Done.")
    for options in [{}, {"run_config": agents.RunConfig()}]:
        one_trial(
            scripted(
                with_a_helper,
                {"name": "delegate", "arguments": {"input": "Go."}},
                ANSWER,
                **options,
            )
        )
    assert Recorder.seen == []

    async def bare(chat, client, model):
        await agents.Runner.run(sdk_agent(chat, client, model), "Hello.")

    one_trial(scripted(bare, ANSWER))
    assert Recorder.seen


def test_pydantic_ai_survives_arguments_that_are_no_object(scripted, one_trial):
    assert one_trial(scripted(with_pydantic_ai, RENEW | {"arguments": [1]}, RENEW, ANSWER)).passed


def test_a_bug_in_the_agents_own_code_fails_the_trial(scripted, one_trial):
    @wrap_tool_call
    async def bug(request, handler):
        raise ValueError("oops")

    assert (
        one_trial(scripted(with_langchain, RENEW, build={"middleware": [bug]})).stop
        == "agent_error"
    )


def test_structured_output_is_said_as_json(scripted, one_trial):
    class Answer(BaseModel):
        weeks: int

    final = {"name": "final_result", "arguments": {"weeks": 5}}
    assert one_trial(scripted(with_pydantic_ai, RENEW, final, output_type=Answer)).said == [
        '{"weeks":5}'
    ]


@pytest.mark.parametrize(
    ("module", "package", "extra"),
    [
        ("openai_agents", "agents", "openai-agents"),
        ("langchain", "langgraph.types", "langchain"),
        ("pydantic_ai", "pydantic_ai", "pydantic-ai"),
    ],
)
def test_a_missing_framework_names_its_extra(module, package, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, f"agentgym_eval.integrations.{module}")
    with pytest.raises(ag.InputError, match=rf"agentgym-eval\[{extra}\]"):
        importlib.import_module(f"agentgym_eval.integrations.{module}")
