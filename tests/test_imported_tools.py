"""Tools from an OpenAPI document or an MCP server, and recordings that match on some arguments."""

import json
import random
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
import yaml

import agentgym_eval as ag
from agentgym_eval._util.blocking import run_inline
from agentgym_eval._util.schemas import validator
from agentgym_eval.domain import recording
from agentgym_eval.domain.recordings import NotRecorded
from agentgym_eval.errors import Outage, ToolCrash, Undecided
from agentgym_eval.integrations.mcp import add_mcp_tools
from agentgym_eval.integrations.openapi import add_openapi_tools
from agentgym_eval.message import Call

KEY = "open-sesame-4711"
API = yaml.safe_load("""
openapi: 3.0.3
security: [{key: []}]
paths:
  /orders/{id}:
    parameters: [{$ref: '#/components/parameters/id'}]
    get:
      operationId: orders.get
      parameters:
        - {name: q, in: query, schema: {type: string}}
        - {name: tag, in: query, schema: {type: array}}
        - {name: ids, in: query, explode: false, schema: {type: array}}
        - {name: range, in: query, style: deepObject, schema: {type: object}}
        - {name: more, in: query, schema: {type: object}}
        - {name: X-Note, in: header, schema: {type: string}}
        - {name: X-Key, in: header, required: true, schema: {type: string}}
    post:
      operationId: refund
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/Refund'}}}
    put:
      requestBody:
        content: {application/x-www-form-urlencoded: {schema: {properties: {id: {}, to: {}}}}}
    patch:
      requestBody: {content: {multipart/form-data: {schema: {properties: {note: {}}}}}}
components:
  securitySchemes: {key: {type: apiKey, in: header, name: X-Key}}
  parameters: {id: {name: id, in: path, required: true, schema: {type: string}}}
  schemas:
    Refund:
      type: object
      required: [number, amount]
      properties:
        number: {type: integer, readOnly: true}
        amount: {type: number, minimum: 0, exclusiveMinimum: true}
        note: {type: string, nullable: true, pattern: '\\p{L}+'}
        parts: {type: array, items: {$ref: '#/components/schemas/Refund'}}
""")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        request = SimpleNamespace(
            method=self.command, path=self.path, headers=self.headers, body=body
        )
        self.server.requests.append(request)
        status, value = self.server.answer(request)
        content = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(content))
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PUT = do_PATCH = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setenv("SHOP_LOGIN", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        server.answer = lambda request: (200, {"ok": True})
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def new_domain():
    domain = ag.Domain("shop")
    domain.folder = Path.cwd()
    return domain


def shop(service, api=API, key="SHOP_LOGIN", **settings):
    Path("api.json").write_text(json.dumps(api))
    domain = new_domain()
    add_openapi_tools(domain, "api.json", url=service.url, key=key, **settings)
    return domain


def call(domain, tool, /, **arguments):
    return run_inline(domain.run(Call.of(tool, arguments), None, "agent"))


def record(domain, tool, /, **arguments):
    with recording(writes=True):
        return call(domain, tool, **arguments)


def test_only_a_recording_calls_out_and_it_keeps_no_key(service, monkeypatch):
    service.answer = lambda request: (200, {"seen": request.headers["X-Key"]})
    domain = shop(service)
    with pytest.raises(NotRecorded):
        call(domain, "orders_get", id="A1")
    with recording():
        call(domain, "orders_get", id="A1")
        with pytest.raises(NotRecorded, match="--writes"):
            call(domain, "refund", id="A1", amount=1)
    monkeypatch.delenv("SHOP_LOGIN")
    assert call(shop(service), "orders_get", id="A1").text == '{"seen":"[redacted]"}'
    assert [request.headers["X-Key"] for request in service.requests] == [KEY]
    assert KEY not in Path("recordings/orders_get.json").read_text()
    with pytest.raises(Outage, match="SHOP_LOGIN is not set"):
        record(domain, "orders_get", id="A2")


def test_live_tools_and_stand_ins_do_not_call_out_for_a_reference(service):
    def refund(id, amount, **rest):
        return f"{amount} for {id}"

    domain = shop(service, options={"refund": {"stand_in": refund}, "orders_get": {"live": True}})
    assert record(domain, "refund", id="A1", amount=2).text == "2 for A1"
    assert "not really called" in record(domain, "orders_get", id="A1").text
    assert service.requests == []


def test_arguments_go_where_the_document_says(service):
    domain = shop(service)
    record(domain, "orders_get", id="A", tag=["a", True], ids=[1, 2.0], range={"from": 3})
    record(domain, "refund", id="A", amount=2, note=None, parts=[{"amount": 1}])
    record(domain, "put_orders_id", id="A", body={"id": "B", "to": {"city": "a&b"}})
    record(domain, "patch_orders_id", id="A", note="hello")
    get, post, put, patch = service.requests
    assert get.path == "/v1/orders/A?tag=a&tag=true&ids=1,2&range%5Bfrom%5D=3"
    assert json.loads(post.body) == {"amount": 2, "note": None, "parts": [{"amount": 1}]}
    assert post.headers["Content-Type"] == "application/json"
    assert put.body == "id=B&to%5Bcity%5D=a%26b"
    assert 'name="note"\r\n\r\nhello\r\n' in patch.body


def test_any_text_arrives_as_it_was_given(service):
    domain = shop(service)
    pick = random.Random(0)
    for number in range(25):
        text = "".join(pick.choices([*"/?#&=%+ ;\r\n\\é", "%2F", "{id}"], k=6)) + str(number)
        assert record(domain, "orders_get", id=text, q=text).ok
        sent = urlsplit(service.requests[-1].path)
        assert [unquote(part) for part in sent.path.split("/")] == ["", "v1", "orders", text]
        assert parse_qsl(sent.query) == [("q", text)]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("orders_get", {"id": ".."}),
        ("orders_get", {"id": "a/../b"}),
        ("orders_get", {"id": ""}),
        ("orders_get", {"X-Note": "a\r\nX-Other: 1"}),
        ("orders_get", {"X-Key": "mine"}),
        ("orders_get", {"more": {"q": "x"}}),
        ("refund", {"amount": 0}),
        ("refund", {"amount": 1, "number": 1}),
        ("refund", {"amount": 1, "parts": [{}]}),
    ],
)
def test_wrong_arguments_are_refused_before_they_go_out(service, tool, arguments):
    assert not record(shop(service), tool, **{"id": "A"} | arguments).ok
    assert service.requests == []


@pytest.mark.parametrize(
    ("scheme", "place", "expected"),
    [
        ({"type": "http", "scheme": "basic"}, "Authorization", "Basic b3Blbi1zZXNhbWUtNDcxMQ=="),
        ({"type": "oauth2"}, "Authorization", f"Bearer {KEY}"),
        ({"type": "apiKey", "in": "cookie", "name": "s"}, "Cookie", f"s={KEY}"),
        ({"type": "apiKey", "in": "query", "name": "s"}, "path", f"/v1/me?s={KEY}"),
    ],
)
def test_the_key_follows_the_security_scheme(service, scheme, place, expected):
    api = API | {"paths": {"/me": {"get": {}}}, "components": {"securitySchemes": {"key": scheme}}}
    record(shop(service, api, key={"key": "SHOP_LOGIN"}), "get_me")
    (request,) = service.requests
    assert {**request.headers, "path": request.path}[place] == expected


def test_statuses_are_refusals_outages_or_crashes(service):
    domain = shop(service)
    for status, kind in {
        401: Outage,
        429: Outage,
        503: Outage,
        500: ToolCrash,
        307: ToolCrash,
    }.items():
        service.answer = lambda request, status=status: (status, "no")
        with pytest.raises(kind, match=f"HTTP {status}"):
            record(domain, "orders_get", id="A")
    service.answer = lambda request: (200, "x" * 5_000_000)
    with pytest.raises(Undecided, match="5,000,000 bytes"):
        record(domain, "orders_get", id="A")
    service.answer = lambda request: (404, "no such order")
    record(domain, "orders_get", id="A")
    assert len(service.requests) == 7
    service.shutdown()
    service.server_close()
    assert call(domain, "orders_get", id="A").text == "Error: HTTP 404: no such order"
    with pytest.raises(Outage, match="cannot be reached"):
        record(domain, "orders_get", id="B")


def test_references_lead_into_other_yaml_files(service):
    Path("parts").mkdir()
    Path("parts/item.yaml").write_text("get: {parameters: [$ref: 'shared.yaml#/a~1b']}")
    Path("parts/shared.yaml").write_text(
        "a/b:\n  name: n\n  in: query\n  description:\n  schema: {maximum: 1e3}  #42\n"
    )
    domain = shop(service, {"openapi": "3.1.0", "paths": {"/a": {"$ref": "parts/item.yaml"}}})
    assert [record(domain, "get_a", n=n).ok for n in (1000, 1001)] == [True, False]


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"openapi": None}, "not OpenAPI 3.0 or 3.1"),
        ({"paths": {"/a": {"$ref": "#/paths/~1a"}}}, "back to itself"),
        ({"paths": {"/a": {"$ref": "#/none"}}}, "leads nowhere"),
        ({"paths": {"/a": {"$ref": "http://127.0.0.1/a"}}}, "not fetched"),
        ({"paths": {"/a": {"$ref": "a%00.yaml"}}}, "cannot name a file"),
        ({"paths": {"a": {"get": {}}}}, "must start with /"),
        ({"paths": {"/a": {"get": {"parameters": [{}]}}}}, r"get_a \(GET /a\) is not valid"),
        ({"security": [{"key": [], "other": []}]}, "it needs key="),
    ],
)
def test_a_wrong_document_is_refused(service, change, problem):
    with pytest.raises(ag.InputError, match=problem):
        shop(service, API | change)


def test_a_pattern_that_python_cannot_hold_is_left_to_the_server(service):
    parameter = {"name": "q", "in": "query", "schema": {"pattern": "^a{0,9007199254740991}$"}}
    domain = shop(service, API | {"paths": {"/a": {"get": {"parameters": [parameter]}}}})
    assert record(domain, "get_a", q="b").ok


def test_limits_on_size(service):
    many = API | {"paths": {f"/a{number}": {"get": {}} for number in range(501)}}
    with pytest.raises(ag.InputError, match="501 tools are past the limit of 500"):
        shop(service, many)
    assert len(shop(service, many, only=[f"get_a{n}" for n in range(500)]).tools) == 500
    room = 20_000_000 - len(json.dumps(API | {"x-pad": ""}))
    assert shop(service, API | {"x-pad": "x" * room}).tools
    with pytest.raises(ag.InputError, match="20,000,000 bytes"):
        shop(service, API | {"x-pad": "x" * (room + 1)})


def test_a_reworded_call_matches_and_an_exact_one_wins(service):
    service.answer = lambda request: (200, request.path)
    for query in ("late", "lost"):
        record(shop(service), "orders_get", id="A", q=query)
    domain = shop(service, options={"orders_get": {"match": ["id"]}})
    assert call(domain, "orders_get", id="A", q="lost").text.endswith("lost")
    assert call(domain, "orders_get", id="A", q="delayed").text.endswith("late")
    with pytest.raises(NotRecorded):
        call(domain, "orders_get", id="B", q="late")
    record(domain, "orders_get", id="B", q="one")
    assert record(domain, "orders_get", id="B", q="two").text.endswith("one")
    with pytest.raises(ag.InputError, match="unknown argument 'idd'"):
        shop(service, options={"orders_get": {"match": "idd"}})
    with pytest.raises(ag.InputError, match="not recorded"):
        shop(service, options={"orders_get": {"match": "id", "live": True}})


def test_a_tasks_own_replies_match_too_with_defaults_filled_in():
    Path("domain.py").write_text(
        "import agentgym_eval as ag\nfaq = ag.Domain('faq')\n"
        "@faq.tool(recorded=True, writes=False, match='page')\n"
        "def search(query: str, page: int = 1):\n    'Search.'\n"
    )
    Path("task.yaml").write_text(
        "{id: a, domain: 'domain.py:faq', user: Hi, graders: {trajectory: [must_call: search]},"
        " recorded: [{name: search, arguments: {query: returns}, result: free}]}"
    )
    for page, outcome in ((1, "passed"), (2, "unscored")):

        async def agent(chat, page=page):
            await chat.call("search", {"query": "send back", "page": page})

        run = ag.evaluate("task.yaml", agent, user="scripted", trials=1, ledger=None, quiet=True)
        assert [result.outcome for result in run.results] == [outcome]


def mcp_answer(request):
    """A server of the protocol's 2025-06-18 version, which lists its tools on two pages."""
    message = json.loads(request.body or "{}")
    params = message.get("params", {})
    schema = {"type": "object", "properties": {"password": {"type": "string"}}}
    if "id" not in message:
        return 202, None
    if message["method"] == "initialize":
        info = {"name": "s", "version": "1"}
        result = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": info}
    elif message["method"] == "tools/list" and "cursor" not in params:
        look = {"name": "a.look", "inputSchema": schema, "annotations": {"readOnlyHint": True}}
        result = {"tools": [look], "nextCursor": "2"}
    elif message["method"] == "tools/list":
        result = {"tools": [{"name": "pay", "inputSchema": schema}]}
    elif message["method"] != "tools/call":
        return 400, None
    elif "status" in params["arguments"]:
        return params["arguments"]["status"], None
    else:
        text = f"{params['name']} {request.headers['Authorization']}"
        result = {"content": [{"type": "text", "text": text}], "isError": params["name"] == "pay"}
    return 200, {"jsonrpc": "2.0", "id": message["id"], "result": result}


def test_an_mcp_server_over_http_is_needed_only_to_record(service):
    def load():
        domain = new_domain()
        add_mcp_tools(domain, "shop", service.url, key="SHOP_LOGIN")
        return domain

    service.answer = mcp_answer
    with pytest.raises(ag.InputError, match="run agentgym record"):
        load()
    assert service.requests == []
    with recording():
        domain = load()
    assert {name: tool.writes for name, tool in domain.tools.items()} == {
        "a_look": False,
        "pay": True,
    }
    record(domain, "a_look")
    record(domain, "pay")
    for status, kind in {503: Outage, 401: Outage, 500: ToolCrash}.items():
        with pytest.raises(kind):
            record(domain, "a_look", status=status)
    service.shutdown()
    service.server_close()
    domain = load()
    assert call(domain, "a_look").text == "a.look Bearer [redacted]"
    assert call(domain, "pay").text == "Error: pay Bearer [redacted]"
    with pytest.raises(Outage, match="shop cannot be reached"):
        record(domain, "a_look", other=1)


def test_a_command_gets_only_the_named_variables_and_its_failure_is_shown(monkeypatch):
    monkeypatch.setenv("SHOP_LOGIN", KEY)
    monkeypatch.setenv("SHOP_A", "a")
    monkeypatch.setenv("SHOP_B", "b")
    code = "import os; exit(str([v for k, v in sorted(os.environ.items()) if 'SHOP' in k]))"
    command = [sys.executable, "-c", code]
    with recording(), pytest.raises(ag.InputError, match=r"reached.*\['a', '\[redacted\]'\]"):
        add_mcp_tools(new_domain(), "shop", command, key="SHOP_LOGIN", env=["SHOP_A"])


def test_a_recorded_suite_is_audited_and_run_without_its_service(service):
    Path("api.json").write_text(json.dumps(API))
    Path("domain.py").write_text(
        "import agentgym_eval as ag\n"
        "from agentgym_eval.integrations.openapi import add_openapi_tools\n"
        f"shop = ag.Domain('shop')\nadd_openapi_tools(shop, 'api.json', url='{service.url}')\n"
    )
    Path("task.yaml").write_text(
        "{id: a, domain: 'domain.py:shop', user: Hi, graders: {trajectory: [must_call: refund]},"
        " reference: [{name: refund, arguments: {id: A, amount: 1}}]}"
    )
    settings = {"trials": 1, "ledger": None, "quiet": True}
    with recording(writes=True):
        ag.evaluate("task.yaml", "reference", **settings)
    ag.audit_suite("task.yaml")
    run = ag.evaluate("task.yaml", "reference", **settings)
    assert [result.outcome for result in run.results] == ["passed"]
    assert [request.method for request in service.requests] == ["POST"]
    Path("api.json").write_text(json.dumps(API).replace("orders.get", "look_up"))
    assert "look_up" in ag.load_suite("task.yaml").tasks[0].domain.tools


def test_operations_that_share_a_name_each_get_their_own(service):
    paths = {
        "/orders": {"get": {"operationId": "list.all"}},
        "/users": {"get": {"operationId": "list all"}},
        "/items/id": {"get": {}},
        "/items/{id}": {"get": {}},
    }
    domain = shop(service, {"openapi": "3.1.0", "paths": paths})
    orders, users, fixed, by_id = domain.tools
    assert (orders, users) == ("list_all_get_orders", "list_all_get_users")
    record(domain, users)
    record(domain, fixed)
    record(domain, by_id, id="7")
    assert [each.path for each in service.requests] == ["/v1/users", "/v1/items/id", "/v1/items/7"]
    backwards = shop(service, {"openapi": "3.1.0", "paths": dict(reversed(paths.items()))})
    assert list(backwards.tools) == [by_id, fixed, users, orders]


def test_a_wrong_definition_is_refused_in_each_schema_that_shares_it():
    for name in ["a", "b"]:
        with pytest.raises(ValueError, match="not a valid JSON Schema"):
            validator({"properties": {name: {}}, "$defs": {"S": {"type": "thing"}}})
