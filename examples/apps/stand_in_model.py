"""Stands in for a model, so that the example apps run with no key and at no cost.

    python examples/apps/stand_in_model.py 8400 &
    export OPENAI_BASE_URL=http://127.0.0.1:8400/v1

It looks the customer's record up with the app's first tool, asks for a yes, and uses the second.
"""

import json
import re
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WORDS = {
    "issue_refund": ("order", "refund", "refunded"),
    "renew_loan": ("loan", "renew", "renewed"),
}


def decide(messages, tools):
    """Return the next message of the conversation."""
    look_up, change = (tool["function"]["name"] for tool in tools)
    noun, verb, done = WORDS[change]
    heard = [message["content"] for message in messages if message["role"] == "user"]
    results = [json.loads(message["content"]) for message in messages if message["role"] == "tool"]
    record = re.search(r"[A-Z]+-\d+", " ".join(heard))
    if not record:
        return {"content": f"What is your {noun} number?"}

    def call(name):
        function = {"name": name, "arguments": json.dumps({f"{noun}_id": record[0]})}
        made = {"id": f"call_{len(messages)}", "type": "function", "function": function}
        return {"content": None, "tool_calls": [made]}

    if not results:
        return call(look_up)
    if "error" in results[-1] and "yes or no" in heard[-1]:
        return {"content": "No, I have changed nothing."}
    if "error" in results[-1]:
        return {"content": f"I cannot {verb} {noun} {record[0]}: {results[-1]['error']}."}
    if len(results) > 1:
        return {"content": f"I have {done} {noun} {record[0]}."}
    if messages[-1]["role"] == "user" and re.search(r"(?i)\b(yes|go ahead)\b", heard[-1]):
        return call(change)
    return {"content": f"I can {verb} {noun} {record[0]}. Shall I go ahead?"}


def chunks(message):
    """Yield a message as the deltas of a stream."""
    yield {"role": "assistant"}
    for word in re.findall(r"\S+\s*", message["content"] or ""):
        yield {"content": word}
    for index, call in enumerate(message.get("tool_calls", [])):
        yield {"tool_calls": [{"index": index, **call}]}


def respond(body):
    """Return the content type and the text of the answer to a request."""
    request = json.loads(body)
    message = {"role": "assistant", **decide(request["messages"], request["tools"])}
    end = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
    head = {"id": "chatcmpl-1", "created": 0, "model": request["model"]}
    usage = {"prompt_tokens": len(body) // 4, "completion_tokens": 20}
    usage["total_tokens"] = sum(usage.values())
    if not request.get("stream"):
        whole = {"object": "chat.completion", "choices": [end | {"message": message}]}
        return "application/json", json.dumps(head | whole | {"usage": usage})
    events = [{"choices": [{"index": 0, "delta": delta}]} for delta in chunks(message)]
    events.append({"choices": [end | {"delta": {}}]})
    if request.get("stream_options", {}).get("include_usage"):
        events.append({"choices": [], "usage": usage})
    lines = [json.dumps(head | {"object": "chat.completion.chunk"} | each) for each in events]
    return "text/event-stream", "".join(f"data: {x}\n\n" for x in [*lines, "[DONE]"])


class Handler(BaseHTTPRequestHandler):
    seconds = 0.0
    """How long each reply takes."""

    def do_POST(self):
        kind, text = respond(self.rfile.read(int(self.headers["content-length"])))
        time.sleep(self.seconds)
        self.answer(kind, text)

    def answer(self, kind, text):
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
