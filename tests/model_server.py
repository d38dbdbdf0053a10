"""A loopback server that speaks the three wire formats and replies from a script."""

import json
import re
import threading
from collections import defaultdict, deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


@dataclass
class Raw:
    """A reply that is sent as it is."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


HANG = object()


class ModelServer(ThreadingHTTPServer):
    """A server whose models each follow a script of lines.

    A line is text, a {"name", "arguments"} call, `Raw`, `HANG`, or a function that takes the
    request and returns one of those.
    """

    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.root}/v1"
        self.scripts = defaultdict(lambda: deque([_small_talk]))
        self.requests = defaultdict(list)
        self.headers = []
        self.paths = []
        self.closing = threading.Event()

    def model(self, name, *lines):
        """Script a model, whose last line repeats. Returns its short form."""
        self.scripts[name] = deque(lines)
        return f"{name}@{self.url}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.paths.append(self.path)
        path = "/v1" + re.sub(r".*/v1|\?.*", "", self.path)
        on_cloud = re.search(r"/models?/(.+)(/invoke|:rawPredict)$", unquote(self.path))
        if on_cloud:  # Bedrock and Vertex name the model in the path.
            assert "model" not in request
            request["model"], path = on_cloud[1], "/v1/messages"
        self.server.requests[request["model"]].append(request)
        self.server.headers.append({name.lower(): value for name, value in self.headers.items()})
        script = self.server.scripts[request["model"]]
        line = script.popleft() if len(script) > 1 else script[0]
        line = line(request) if callable(line) else line
        if line is HANG:
            self.server.closing.wait(30)
            return
        if not isinstance(line, Raw):
            id = f"c{len(self.server.headers)}"
            line = Raw(_FORMATS[path](line, id) | {"id": id, "model": f"{request['model']}-2027"})
        body = line.body if isinstance(line.body, bytes) else json.dumps(line.body).encode()
        self.send_response(line.status)
        for name, value in (
            {"Content-Type": "application/json", "Content-Length": len(body)} | line.headers
        ).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def _small_talk(request):
    """What a model without a script says, as an agent, a customer or a judge."""
    history = request.get("messages") or request["input"]
    case = re.search(r"case_id\W+([0-9a-f]{12})", str(history))
    if case:
        return json.dumps({"explanation": "Fine.", "verdict": "pass", "case_id": case[1]})
    requests = re.findall(
        r"is settled: (.*?)\\n", json.dumps(request)
    )  # a customer may not leave before making them
    return (
        "###STOP###"
        if any(item.get("role") == "assistant" for item in history)
        else " ".join(requests) or "Hello."
    )


def _chat(line, id="c"):
    message = {"role": "assistant", "content": line}
    if isinstance(line, dict):
        function = {"name": line["name"], "arguments": json.dumps(line["arguments"])}
        message |= {
            "content": None,
            "tool_calls": [{"id": id, "type": "function", "function": function}],
        }
    usage = {
        "prompt_tokens": 100,
        "completion_tokens": 10,
        "prompt_tokens_details": {"cached_tokens": 40},
    }
    choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
    return {
        "object": "chat.completion",
        "created": 1,
        "choices": choices,
        "usage": usage | {"total_tokens": 110},
    }


def _responses(line, id="c"):
    item = {"type": "message", "role": "assistant", "id": id, "status": "completed"}
    item["content"] = [{"type": "output_text", "text": line, "annotations": []}]
    if isinstance(line, dict):
        item = {"type": "function_call", "call_id": id, "name": line["name"]}
        item["arguments"] = json.dumps(line["arguments"])
    usage = {
        "input_tokens": 100,
        "output_tokens": 10,
        "input_tokens_details": {"cached_tokens": 40},
    }
    usage |= {"total_tokens": 110, "output_tokens_details": {"reasoning_tokens": 0}}
    return {
        "object": "response",
        "created_at": 1,
        "status": "completed",
        "output": [item],
        "usage": usage,
    }


def _messages(line, id="c"):
    block = {"type": "text", "text": line}
    if isinstance(line, dict):
        block = {"type": "tool_use", "id": id, "name": line["name"], "input": line["arguments"]}
    usage = {"input_tokens": 60, "output_tokens": 10, "cache_read_input_tokens": 40}
    return {
        "type": "message",
        "role": "assistant",
        "content": [block],
        "stop_reason": "end_turn",
        "usage": usage,
    }


_FORMATS = {"/v1/chat/completions": _chat, "/v1/responses": _responses, "/v1/messages": _messages}
