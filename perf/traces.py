"""Importing traces, beside parsing their JSON with orjson, and peak memory at ten times the size.

Run `python perf/traces.py`. Conversations have 20 spans, and 50 are going at once, in batches of
512 spans as the SDK sends them. Every model call repeats the history, as instrumentors do. The
largest file takes 3 GB of temporary space.
"""

import argparse
import itertools
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import orjson
from measure import expect

TURNS, SPANS_EACH, AT_ONCE, BATCH = 5, 20, 50, 512
POLICY = (
    "Help customers with their orders. Check who they are first, and get a yes before any change. "
    * 3
)
Json = dict[str, Any]


def text(value: object) -> str:
    return orjson.dumps(value).decode()


def genai(history: list[Json], reply: Json) -> Json:
    def parts(m: Json) -> Json:
        if m["role"] == "tool":
            return {"type": "tool_call_response", "id": m["id"], "response": m["text"]}
        call = {"type": "tool_call", "id": m.get("id"), "name": "get_order", "arguments": m["text"]}
        return call if "id" in m else {"type": "text", "content": m["text"]}

    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "some-model",
        "gen_ai.usage.input_tokens": 900,
        "gen_ai.usage.output_tokens": 40,
        "gen_ai.system_instructions": text([{"type": "text", "content": POLICY}]),
        "gen_ai.input.messages": text([{"role": m["role"], "parts": [parts(m)]} for m in history]),
        "gen_ai.output.messages": text([{"role": "assistant", "parts": [parts(reply)]}]),
    }


def openinference(history: list[Json], reply: Json) -> Json:
    found = {
        "openinference.span.kind": "LLM",
        "llm.model_name": "some-model",
        "llm.system": "openai",
    }
    found |= {"llm.token_count.prompt": 900, "llm.token_count.completion": 40}
    history = [{"role": "system", "text": POLICY}, *history]
    for side, messages in {"input": history, "output": [reply]}.items():
        found[f"{side}.value"] = text(messages)
        for index, m in enumerate(messages):
            fields = {"role": m["role"], "content": m["text"]} | (
                {"tool_call_id": m["id"]} if "id" in m else {}
            )
            if m["role"] == "assistant" and "id" in m:
                call = {
                    "id": m["id"],
                    "function.name": "get_order",
                    "function.arguments": m["text"],
                }
                fields = {"role": "assistant"} | {
                    f"tool_calls.0.tool_call.{k}": v for k, v in call.items()
                }
            found |= {
                f"llm.{side}_messages.{index}.message.{name}": value
                for name, value in fields.items()
            }
    return found


# The attribute for a span's kind, its values for a tool and an agent, a tool's attributes, and the
# conversation's.
NAMES = {
    genai: (
        *("gen_ai.operation.name", "execute_tool", "invoke_agent"),
        *(
            "gen_ai.tool.name",
            "gen_ai.tool.call.arguments",
            "gen_ai.tool.call.result",
            "gen_ai.conversation.id",
        ),
    ),
    openinference: (
        "openinference.span.kind",
        "TOOL",
        "AGENT",
        "tool.name",
        "input.value",
        "output.value",
        "session.id",
    ),
}


def conversation(number: int, dialect: Any) -> Iterator[Json]:
    """Five turns, each a trace of its own: a call, the tool, a reply, and last the agent's span."""
    kind, tool, agent, *tool_fields, session = NAMES[dialect]
    history: list[Json] = []
    for turn in range(TURNS):
        order, id = {"order_id": f"W{number}{turn}"}, f"call_{number}_{turn}"
        result = text(
            order | {"status": "delivered", "items": [{"name": "kettle", "price": 42.5}] * 2}
        )
        call = {"role": "assistant", "id": id, "text": text(order)}
        reply = {
            "role": "assistant",
            "text": f"Order W{number}{turn} was delivered on Monday. Anything else?",
        }
        history.append(
            {"role": "user", "text": f"Hello, could you tell me where my order W{number}{turn} is?"}
        )
        steps = [
            dialect(history, call),
            {kind: tool} | dict(zip(tool_fields, ["get_order", call["text"], result], strict=True)),
        ]
        history += [call, {"role": "tool", "id": id, "text": result}]
        steps += [dialect(history, reply), {kind: agent, session: f"conversation-{number}"}]
        history.append(reply)
        for step, attributes in enumerate(steps):
            start = 1_800_000_000 * 10**9 + number * 10**6 + turn * 1000 + (step + 1) % 4
            typed = [
                {"key": k, "value": {"intValue" if isinstance(v, int) else "stringValue": str(v)}}
                for k, v in attributes.items()
            ]
            yield {
                "traceId": f"{hash((number, turn)) % 2**64:032x}",
                "spanId": f"{step + 1:016x}",
                "parentSpanId": "" if step == 3 else f"{4:016x}",
                "name": "step",
                "kind": 1,
                "startTimeUnixNano": str(start),
                "endTimeUnixNano": str(start + 1),
                "attributes": typed,
                "status": {},
            }


def write(path: Path, count: int, dialect: Any) -> None:
    waves = (
        [conversation(n, dialect) for n in range(first, first + AT_ONCE)]
        for first in range(0, count // SPANS_EACH, AT_ONCE)
    )
    spans = (span for wave in waves for step in zip(*wave, strict=True) for span in step)
    with path.open("wb") as file:
        while batch := list(itertools.islice(spans, BATCH)):
            file.write(
                orjson.dumps({"resourceSpans": [{"scopeSpans": [{"spans": batch}]}]}) + b"\n"
            )


def measure(path: Path, count: int, repeats: int) -> Json:
    """Runs in a process of its own, so that the peak is this file's."""
    from agentgym_eval.traces import Traces

    def parse() -> None:
        with path.open("rb", 1 << 20) as file:
            for line in file:
                orjson.loads(line)

    def load() -> None:
        whole = sum(
            len(found.trial.messages) == 4 * TURNS and not found.gap for found in Traces(path)
        )
        expect("whole conversations", whole, count // SPANS_EACH)

    times: dict[str, list[float]] = {"parse": [], "load": []}
    for work in [parse, load] * repeats:
        start = time.process_time()
        work()
        times[work.__name__].append(time.process_time() - start)
    peak = next(
        line
        for line in Path("/proc/self/status").read_text().splitlines()
        if line.startswith("VmHWM")
    )
    return {name: min(seconds) for name, seconds in times.items()} | {
        "peak": int(peak.split()[1]) / 1024
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", type=int, default=100_000, help="A multiple of 1,000.")
    parser.add_argument(
        "--no-scale", action="store_true", help="Leave out the run at ten times the size."
    )
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(Path(options.measure[0]), options.spans, int(options.measure[1]))))
        return
    cases = [
        (genai, options.spans, 3),
        (openinference, options.spans, 3),
        (genai, 10 * options.spans, 1),
    ]
    for dialect, count, repeats in cases[: 2 if options.no_scale else 3]:
        with TemporaryDirectory() as folder:
            write(path := Path(folder) / "spans.jsonl", count, dialect)
            command = [
                sys.executable,
                __file__,
                "--spans",
                str(count),
                "--measure",
                str(path),
                str(repeats),
            ]
            found = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
            print(
                f"{dialect.__name__}, {count:,} spans, {path.stat().st_size / 1e6:,.0f} MB: "
                f"parse {found['parse']:.2f} CPU s, "
                f"import {found['load']:.2f} ({found['load'] / found['parse']:.1f}x), "
                f"peak {found['peak']:.0f} MiB"
            )


if __name__ == "__main__":
    main()
