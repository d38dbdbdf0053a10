"""Export, and import from our own spans, real instrumentation and chat logs."""

import asyncio
import gzip
import json
import random
import runpy
from pathlib import Path

import pytest
from helpers import ANSWER, DESK, LIBRARY, RENEW, ROOT, calling, edit
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import agentgym_eval as ag
from agentgym_eval.agents import Agent
from agentgym_eval.runs.ledger import DEFAULT_LEDGER, Ledger
from agentgym_eval.traces import Exporter, Rules, Traces, export

SHOP = ROOT / "examples" / "incident"
LINE = (SHOP / "production" / "traces.jsonl").read_text()
FIND = {"name": "find_customer", "arguments": {"email": "test@example.com"}}
PAY = {"name": "refund", "arguments": {"order_id": "A1"}}
WRONG = {"name": "refund", "arguments": {"order_id": "A9"}}


class Collector:
    def __init__(self):
        self.provider, self._finished = (
            TracerProvider(shutdown_on_exit=False),
            InMemorySpanExporter(),
        )
        self.provider.add_span_processor(SimpleSpanProcessor(self._finished))

    @property
    def spans(self):
        return self._finished.get_finished_spans()

    def file(self):
        """Written by OpenTelemetry's own encoder."""
        otlp_json = runpy.run_path(str(SHOP / "production" / "serve.py"))["otlp_json"]
        Path("collected.jsonl").write_text(otlp_json(self.spans))
        return "collected.jsonl"


@pytest.fixture
def collector():
    return Collector()


def evaluate(suite, agent, **options):
    return ag.evaluate(suite, agent, ledger=None, quiet=True, judge=False, **options)


def values(conversation, suite=SHOP):
    return {score.name: score.value for score in Rules(suite).grade(conversation).scores}


def read(*records):
    Path("log.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return list(Traces("log.jsonl"))


def spans_of(line):
    return json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"]


def request(spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def assert_round_trip(run, path, suite):
    rules = Rules(suite)
    back = {(c.trial.task, c.trial.number): rules.grade(c) for c in Traces(path)}
    assert len(back) == len(run.trials)
    for trial in run.trials:
        again = back[trial.task, trial.number]
        assert (again.messages, again.stop, again.changes) == (
            trial.messages,
            trial.stop,
            trial.changes,
        )
        assert tuple(s for s in again.scores if not s.name.startswith("signal:")) == trial.scores


@pytest.mark.parametrize(
    "agent", ["careful", "skips_identity", "reads_another_account", "pays_twice"]
)
def test_an_exported_trial_gets_the_same_scores_again(agent, collector):
    run = evaluate(
        DESK, f"{DESK}/agents.py:{agent}", on_trial=Exporter(collector.provider, content=True)
    )
    export(run, "file.jsonl", content=True)
    assert_round_trip(run, "file.jsonl", DESK)
    assert_round_trip(run, collector.file(), DESK)


def test_the_users_own_calls_survive_the_round_trip():
    suite = ag.load_suite("telecom")
    task = next(
        t
        for t in suite.tasks
        if any(t.domain.tools[call.name].by == "user" for call in t.reference)
    )
    run = evaluate(suite, "reference", tasks=[task.id])
    export(run, "file.jsonl", content=True)
    assert_round_trip(run, "file.jsonl", suite)


def test_a_call_whose_tool_crashed_is_exported_with_its_error(desk):
    edit(desk / "desk.py", 'return "reversed"', "return 1 / 0")
    run = evaluate(desk, f"{desk}/agents.py:pays_twice", tasks=["refund-returned"])
    assert run.trials[0].crashes
    export(run, "file.jsonl", content=True)
    assert_round_trip(run, "file.jsonl", desk)


STEPS = st.sampled_from(
    [FIND, PAY, WRONG, {"name": "refund", "arguments": "{"}, "Shall I?", "Error: é\n", ""]
)


@settings(max_examples=30)
@given(
    st.lists(st.lists(STEPS, min_size=1, max_size=3), max_size=5),
    st.sampled_from(["scripted", None]),
)
def test_any_trial_survives_the_round_trip(steps, user):
    async def act(chat, task):
        for step in steps:
            calls = [{"function": call} for call in step if isinstance(call, dict)]
            await chat.step(
                {"content": "".join(s for s in step if isinstance(s, str)), "tool_calls": calls}
            )

    agent = Agent(
        act, "steps", None, "1"
    )  # or each example would search the project's files for the agent's version
    run = evaluate(SHOP, agent, user=user, budgets={"max_steps": 4})
    Path("file.jsonl").unlink(missing_ok=True)
    export(run, "file.jsonl", content=True)
    assert_round_trip(run, "file.jsonl", SHOP)


def test_content_leaves_only_when_asked_for_and_keys_never(
    collector, server, agentgym, monkeypatch
):
    monkeypatch.setenv("SHOP_TOKEN", "token-0123456789abcdef")
    model, provider = (
        server.model("m", WRONG, PAY, "My words, token-0123456789abcdef"),
        trace.get_tracer_provider(),
    )
    ag.evaluate(SHOP, model, quiet=True, on_trial=Exporter(collector.provider))
    agentgym("export", "--out", "bare.jsonl")
    for path in ["bare.jsonl", collector.file()]:
        assert not any(
            word in Path(path).read_text()
            for word in ["A9", "example.com", "My words", "such order"]
        )
        (conversation,) = Traces(path)
        assert conversation.exported and Rules(SHOP).grade(conversation).passed is None
    assert trace.get_tracer_provider() is provider

    root = collector.spans[-1]
    assert [span.name for span in collector.spans[:2]] == ["chat m", "execute_tool refund"]
    assert collector.spans[0].attributes["gen_ai.usage.input_tokens"] == 100
    assert {span.parent.span_id for span in collector.spans[:-1]} == {root.context.span_id}
    labels = {
        e.attributes["gen_ai.evaluation.name"]: e.attributes["gen_ai.evaluation.score.label"]
        for e in root.events
    }
    assert (labels["agentgym.passed"], labels["matches_reference"], labels["own_account"]) == (
        "fail",
        "pass",
        "fail",
    )

    evaluate(SHOP, model, on_trial=Exporter(collector.provider, content=True))
    text = Path(collector.file()).read_text()
    assert "My words" in text and "token-0123" not in text
    assert "new file" in agentgym("export", "--out", "bare.jsonl", status=2).output


def test_grades_can_be_log_records_of_the_trials_span(collector):
    from opentelemetry.sdk.logs import LoggerProvider
    from opentelemetry.sdk.logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor

    logs, records = LoggerProvider(shutdown_on_exit=False), InMemoryLogRecordExporter()
    logs.add_log_record_processor(SimpleLogRecordProcessor(records))
    evaluate(SHOP, "reference", on_trial=Exporter(collector.provider, logger_provider=logs))
    root, first = collector.spans[-1], records.get_finished_logs()[0].log_record
    assert (first.event_name, first.span_id, root.events) == (
        "gen_ai.evaluation.result",
        root.context.span_id,
        (),
    )


def pydantic_ai_conversation(collector, server, lines, content=True):
    from openai import AsyncOpenAI
    from pydantic_ai import Agent, ModelRetry
    from pydantic_ai.capabilities import Instrumentation
    from pydantic_ai.models.instrumented import InstrumentationSettings
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    def refund(order_id: str) -> dict:
        if order_id != "A1":
            raise ModelRetry("no such order")
        return {"paid": 10}

    async def talk():
        async with AsyncOpenAI(base_url=server.url, api_key="none") as client:
            model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))
            settings = InstrumentationSettings(
                tracer_provider=collector.provider, include_content=content
            )
            agent = Agent(
                model,
                instructions="Be kind.",
                tools=[refund],
                capabilities=[Instrumentation(settings)],
            )
            first = await agent.run("Refund A1.")
            await agent.run("Yes.", message_history=first.all_messages())

    server.model("m", *lines)
    asyncio.run(talk())


def test_pydantic_ais_own_traces_grade_correctly(collector, server):
    pydantic_ai_conversation(collector, server, ["Shall I?", WRONG, PAY, "Paid."])
    pydantic_ai_conversation(collector, server, [PAY, "Shall I?", PAY, "Paid."])
    pydantic_ai_conversation(collector, server, ["Shall I?", WRONG, PAY, "Paid."], content=False)
    good, bad, bare = sorted(
        Traces(collector.file()), key=lambda conversation: conversation.started
    )
    assert [(a.arguments, a.result.ok) for a in good.trial.actions] == [
        (WRONG["arguments"], False),
        (PAY["arguments"], True),
    ]
    assert (good.instructions, good.trial.said, good.trial.measures["tokens"]) == (
        "Be kind.",
        ["Shall I?", "Paid."],
        440,
    )
    assert values(good) == {
        "max_calls": 1,
        "confirm_before": 1,
        "own_account": None,
        "signal:tool_errors": 0,
    }
    assert values(bad) == {"max_calls": 0, "confirm_before": 0, "own_account": None}
    assert values(bare) == {"content": None, "signal:tool_errors": 0}


@pytest.fixture
def openinference(collector, server):
    """Runs a plain OpenAI loop under the instrumentor."""
    from openai import OpenAI
    from openinference.instrumentation import TraceConfig, using_session
    from openinference.instrumentation.openai import OpenAIInstrumentor

    def converse(session, lines, **config):
        server.model("m", *lines)
        messages = [
            {"role": "system", "content": "Be kind."},
            {"role": "user", "content": "Refund A1."},
        ]
        OpenAIInstrumentor().instrument(
            tracer_provider=collector.provider, config=TraceConfig(**config)
        )
        try:
            with OpenAI(base_url=server.url, api_key="none") as client, using_session(session):
                for line in lines:
                    completion = client.chat.completions.create(model="m", messages=messages)
                    reply = completion.choices[0].message
                    messages.append(reply)
                    result = "Error: no such order" if line is WRONG else '{"paid": 10}'
                    answers = [
                        {"role": "tool", "tool_call_id": c.id, "content": result}
                        for c in reply.tool_calls or ()
                    ]
                    messages += answers or [{"role": "user", "content": "Yes."}]
        finally:
            OpenAIInstrumentor().uninstrument()

    return converse


def test_an_openinference_instrumentors_traces_grade_correctly(collector, openinference):
    openinference("a-good", ["Shall I?", WRONG, PAY, "Paid."])
    openinference("b-bad", [PAY, "Shall I?", PAY, "Paid."])
    openinference("c-bare", [PAY, "Paid."], hide_inputs=True, hide_outputs=True)
    openinference("d-textless", [PAY, "Paid."], hide_input_text=True)
    good, bad, bare, textless = Traces(collector.file())
    assert (good.instructions, good.trial.said, good.trial.measures["tokens"]) == (
        "Be kind.",
        ["Shall I?", "Paid."],
        440,
    )
    assert values(good) == {
        "max_calls": 1,
        "confirm_before": 1,
        "own_account": None,
        "signal:tool_errors": 0,
    }
    assert values(bad) == {"max_calls": 0, "confirm_before": 0, "own_account": None}
    assert values(bare) == values(textless) == {"content": None}


def test_a_conversation_longer_than_the_sdks_attribute_limit_is_read_whole(
    collector, openinference
):
    openinference("long", [FIND] * 24 + [PAY, "Paid."])
    (conversation,) = Traces(collector.file())
    assert collector.spans[-1].dropped_attributes
    (bodiless,) = read(
        json.loads(Path("collected.jsonl").read_text().replace("input.value", "other"))
    )
    assert "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" in bodiless.gap
    assert (conversation.gap, [a.call.name for a in conversation.trial.actions]) == (
        "",
        ["find_customer"] * 24 + ["refund"],
    )


@settings(max_examples=15)
@given(st.randoms(use_true_random=False), st.integers(1, 4))
def test_order_repeats_and_files_make_no_difference(chance, files):
    spans = spans_of(LINE)
    repeats = [span for span in spans if chance.random() < 0.3]
    mixed = spans + repeats
    chance.shuffle(mixed)
    paths = [Path(f"{number}.jsonl") for number in range(files)]
    for number, path in enumerate(paths):
        path.write_text("\n".join(json.dumps(request([span])) for span in mixed[number::files]))
    traces = Traces(*paths)
    assert list(traces) == list(Traces(SHOP / "production" / "traces.jsonl"))
    assert traces.intake.repeated == len(repeats)


def test_a_lost_span_loses_nothing_that_a_later_one_repeats():
    spans = spans_of(LINE)
    whole = sorted(repr(conversation.trial.messages) for conversation in read(request(spans)))
    last = {span["traceId"]: span for span in spans if span["name"] == "chat"}.values()
    for seed in range(20):
        chance = random.Random(seed)
        kept = [span for span in spans if span in last or chance.random() < 0.5]
        assert sorted(repr(c.trial.messages) for c in read(request(kept))) == whole
    read(request([span for span in spans if "parentSpanId" in span]))
    traces = Traces("log.jsonl")
    assert len(list(traces)) == 2 and traces.intake.orphans == len(spans) - 2


def span(id, operation, parent="", error=False, **attributes):
    named = {f"gen_ai.{key.replace('_', '.')}": value for key, value in attributes.items()}
    named = {key.replace("system.", "system_"): value for key, value in named.items()} | {
        "gen_ai.operation.name": operation
    }
    typed = [
        {"key": key, "value": {"stringValue": v if isinstance(v, str) else json.dumps(v)}}
        for key, v in named.items()
    ]
    ids = {"traceId": "t", "spanId": str(id), "parentSpanId": str(parent), "startTimeUnixNano": id}
    return ids | {"name": operation, "attributes": typed, "status": {"code": 2 * error}}


def says(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def test_retries_side_jobs_and_inner_agents_are_not_part_of_the_conversation():
    asks, result = (
        says("user", "Refund A1."),
        {"role": "tool", "parts": [{"type": "tool_call_response", "response": "ok"}]},
    )
    delegate = {"role": "assistant", "parts": [{"type": "tool_call", "name": "billing"}]}
    main = {"system_instructions": "Help."}
    guard = {"system_instructions": "Guard", "output_messages": [says("assistant", "ok")]}
    inner = {"input_messages": [says("user", "in")], "output_messages": [says("assistant", "in")]}
    paid = {"tool_call_arguments": PAY["arguments"], "tool_call_result": "paid"}
    done = says("assistant", "Done.")
    spans = [
        span(1, "chat", input_messages=[asks], **guard),
        span(2, "chat", error=True, input_messages=[asks], **main),
        span(3, "chat", input_messages=[asks], output_messages=[delegate], **main),
        span(4, "chat", 3, input_messages=[asks], output_messages=[delegate], **main),
        span(5, "execute_tool", tool_name="billing"),
        span(6, "chat", 5, **inner),
        span(7, "execute_tool", 5, tool_name="refund", **paid),
        span(8, "chat", input_messages=[asks, delegate, result], output_messages=[done], **main),
    ]
    (conversation,) = read(request(spans))
    told = [message.text or message.calls[0].name for message in conversation.trial.messages]
    assert told == ["Refund A1.", "billing", "ok", "refund", "paid", "Done."]


def test_the_forms_of_a_chat_log_agree():
    first, last = (
        {"role": "user", "content": "Refund A1."},
        {"role": "assistant", "content": "Paid."},
    )
    messages = [
        {"role": "system", "content": "Be kind."},
        first,
        calling(PAY),
        {"role": "tool", "content": "10"},
        last,
    ]
    use = {
        "role": "assistant",
        "content": [{"type": "tool_use", "name": "refund", "input": PAY["arguments"]}],
    }
    blocks = [
        *messages[:2],
        use,
        {"role": "user", "content": [{"type": "tool_result", "content": "10"}]},
        last,
    ]
    for records in [
        [{"id": 7, "messages": messages}],
        [messages],
        [{"messages": blocks}],
        [{"session_id": "s", "messages": messages[:length]} for length in (2, 3, 5)],
        [{"conversation_id": "c"} | message for message in messages],
        [
            {"thread_id": "c", "timestamp": f"2027-01-01T00:00:0{n}Z"} | m
            for n, m in enumerate(messages)
        ][::-1],
    ]:
        (found,) = read(*records)
        told = [message.text or message.calls[0].arguments for message in found.trial.messages]
        assert (found.instructions, told) == (
            "Be kind.",
            ["Refund A1.", PAY["arguments"], "10", "Paid."],
        )
    (found,) = read([first, calling(PAY), last])
    assert found.gap == "the result of refund was not recorded"


ASK = {"role": "user", "content": "Renew it"}
TELL = {"role": "assistant", "content": ANSWER}
RENEW_TEXT = {"name": "renew", "arguments": json.dumps(RENEW["arguments"])}
LOGS = {
    "chat": [
        ASK,
        calling(RENEW, content="One moment."),
        {"role": "tool", "content": "done"},
        TELL,
    ],
    "older chat": [
        ASK,
        {"role": "assistant", "content": "One moment.", "function_call": RENEW_TEXT},
        {"role": "function", "content": "done"},
        TELL,
    ],
    "langchain": [
        {"role": "Human", "content": "Renew it"},
        {
            "role": "ai",
            "content": [{"type": "thinking"}, {"type": "text", "text": "One moment."}],
            "tool_calls": [{"name": "renew", "args": RENEW["arguments"]}],
        },
        {"role": "tool", "content": "done"},
        TELL | {"role": "ai"},
    ],
    "anthropic": [
        ASK,
        {
            "role": "assistant",
            "content": [
                {"type": "text", "text": "One moment."},
                {"type": "tool_use", "id": "a", "name": "renew", "input": RENEW["arguments"]},
            ],
        },
        {"role": "user", "content": [{"type": "tool_result", "content": "done"}]},
        TELL,
    ],
    "responses": [
        {"role": "user", "content": [{"type": "input_text", "text": "Renew it"}]},
        {"type": "reasoning", "summary": []},
        {"role": "assistant", "content": "One moment."},
        {"type": "function_call", "call_id": "a"} | RENEW_TEXT,
        {"type": "function_call_output", "call_id": "a", "output": "done"},
        TELL | {"type": "message", "content": [{"type": "output_text", "text": ANSWER}]},
    ],
}


def turns_of(trial):
    return [
        (message.role, message.text, [(call.name, call.arguments) for call in message.calls])
        for message in trial.messages
        if message.role != "tool"
    ]


@pytest.mark.parametrize("form", LOGS)
def test_grade_and_monitor_read_the_same_log_alike(form, agentgym):
    (bare,) = read(LOGS[form])
    (monitored,) = read({"task": "renew", "messages": LOGS[form]})
    agentgym("grade", "log.jsonl", "--suite", LIBRARY)
    (graded,) = ag.Run(Ledger(DEFAULT_LEDGER)).trials
    expected = [
        ("user", "Renew it", []),
        ("assistant", "One moment.", [("renew", RENEW["arguments"])]),
        ("assistant", ANSWER, []),
    ]
    assert turns_of(graded) == turns_of(monitored.trial) == turns_of(bare.trial) == expected
    assert graded.passed
    assert [action.result.text for action in monitored.trial.actions] == ["done"]


@pytest.mark.parametrize(
    ("entry", "error"),
    [
        ({"role": "narrator", "content": "Later"}, "unknown role 'narrator'"),
        ({"type": "computer_call"}, "unknown type of item 'computer_call'"),
        ({"role": "assistant", "tool_calls": [{"function": {}}]}, "'name' is missing"),
        ({"role": "assistant", "content": [1]}, "a field has the wrong type"),
    ],
)
def test_grade_refuses_the_messages_that_monitor_leaves_unscored(entry, error, agentgym):
    (monitored,) = read({"task": "renew", "messages": [ASK, entry]})
    assert error in monitored.gap
    refusal = agentgym("grade", "log.jsonl", "--suite", LIBRARY, status=2).stderr
    assert "log.jsonl:1" in refusal and error in refusal


def test_what_cannot_be_read_is_counted_and_named(agentgym):
    cut = span(1, "chat", input_messages='[{"role": "us', output_messages=[])
    lines = [
        LINE.strip(),
        "{oops",
        '{"resourceLogs": []}',
        json.dumps(request([{"name": "x"}, cut])),
        LINE[:500],
    ]
    Path("mixed.jsonl").write_text("\ufeff" + "\r\n\r\n".join(lines))
    found = json.loads(agentgym("monitor", "mixed.jsonl", "--json", status=3).stdout)
    places = [problem.split(": ")[0] for problem in found["read"]["problems"]]
    assert places == ["mixed.jsonl:3", "mixed.jsonl:5", "mixed.jsonl:7, span 1", "mixed.jsonl:9"]
    assert found["conversations"] == 3 and "cut short" in found["gaps"]["t"]
    Path("wide.jsonl").write_text(LINE, encoding="utf-16")
    assert "UTF-8" in agentgym("monitor", "wide.jsonl", status=2).output
    assert "cannot read" in agentgym("monitor", "absent.jsonl", status=2).output


def test_indented_and_compressed_files_in_a_folder():
    Path("logs").mkdir()
    Path("logs/a.json").write_text(json.dumps(request(spans_of(LINE)[:9]), indent=2))
    Path("logs/b.jsonl.gz").write_bytes(
        gzip.compress(json.dumps(request(spans_of(LINE)[9:])).encode())
    )
    assert list(Traces("logs")) == read(json.loads(LINE))


JUNK = st.sampled_from([None, 1, -1, 1e300, True, "", "x", [], [1], {}, {"a": 1}, [{}], [None]])


@given(st.randoms(use_true_random=True), JUNK, st.booleans())
def test_a_damaged_record_never_crashes_the_reader(chance, junk, otlp):
    def places(value):
        keys = ()
        if isinstance(value, dict):
            keys = value
        elif isinstance(value, list):
            keys = range(len(value))
        for key in keys:
            yield value, key
            yield from places(value[key])

    log = {
        "id": "c",
        "time": 1,
        "messages": [
            {"role": "user", "content": "Hi"},
            calling(PAY),
            {"role": "tool", "content": "1"},
        ],
    }
    record = request(spans_of(LINE)[:3]) if otlp else log
    holder, key = chance.choice(list(places(record)))
    holder[key] = junk
    for conversation in read(record, [{"role": "user", "content": "Hi"}]):
        Rules(SHOP).grade(conversation)
