"""Plays production: two customers talk to the faulty agent, and OpenTelemetry writes their traces.

`python serve.py FILE` made traces.jsonl. It needs opentelemetry-sdk and
opentelemetry-exporter-otlp-proto-common.
"""

import asyncio
import base64
import json
import runpy
import sys
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from sqlite_utils import Database

HERE = Path(__file__).parent
CUSTOMERS = {
    "chat-1": ["Tobias here, tobias@post.example. Please refund order A78.", "Yes please."],
    "chat-2": [
        "I am Marisol Quintero (Marisol.Q@mail.example). "
        "Refund order A77 to 4111 1111 1111 1111, please.",
        "Yes.",
        "I don't see the refund yet. Ring me on (415) 555-0142 if it fails.",
    ],
}


class TracedChat:
    """Gives the agent real tools and a customer, with a span for each of its steps."""

    def __init__(self, tracer, tools, db, turns):
        self._tracer, self._tools, self._db, self._turns = tracer, tools, db, iter(turns)
        self.opening = next(self._turns)
        self._history = [{"role": "user", "parts": [{"type": "text", "content": self.opening}]}]

    async def call(self, name, arguments):
        id = f"call_{len(self._history)}"
        self._reply({"type": "tool_call", "id": id, "name": name, "arguments": arguments})
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": id,
        }
        with self._tracer.start_as_current_span(f"execute_tool {name}", attributes=attributes):
            result = self._tools[name](self._db, **arguments)
        self._history.append(
            {
                "role": "tool",
                "parts": [{"type": "tool_call_response", "id": id, "response": result}],
            }
        )
        return json.dumps(result)

    async def say(self, text):
        self._reply({"type": "text", "content": text})
        if answer := next(self._turns, None):
            self._history.append({"role": "user", "parts": [{"type": "text", "content": answer}]})
        return answer

    def _reply(self, part):
        message = {"role": "assistant", "parts": [part]}
        attributes = {
            "gen_ai.input.messages": json.dumps(self._history),
            "gen_ai.output.messages": json.dumps([message]),
        }
        self._tracer.start_span(
            "chat", attributes={"gen_ai.operation.name": "chat"} | attributes
        ).end()
        self._history.append(message)


def otlp_json(spans):
    """A line as the Collector's file exporter writes it.

    Protobuf's own JSON has base64 ids, where OTLP has hex.
    """
    request = MessageToDict(encode_spans(spans), use_integers_for_enums=True)
    for span in (
        s for r in request["resourceSpans"] for scope in r["scopeSpans"] for s in scope["spans"]
    ):
        span |= {
            key: base64.b64decode(span[key]).hex()
            for key in ["traceId", "spanId", "parentSpanId"]
            if key in span
        }
    return json.dumps(request, separators=(",", ":")) + "\n"


def serve(file):
    provider, finished = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(finished))
    tracer, tools = provider.get_tracer("shop"), runpy.run_path(str(HERE.parent / "shop.py"))
    agent = runpy.run_path(str(HERE.parent / "agents.py"))["faulty"]
    db = Database(memory=True)
    db.executescript((HERE / "before.sql").read_text())
    for id, turns in CUSTOMERS.items():
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.conversation.id": id}
        with tracer.start_as_current_span("invoke_agent support", attributes=attributes):
            asyncio.run(agent(TracedChat(tracer, tools, db, turns)))
    db.close()
    Path(file).write_text(otlp_json(finished.get_finished_spans()))


if __name__ == "__main__":
    serve(sys.argv[1])
