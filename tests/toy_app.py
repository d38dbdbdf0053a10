"""A small shop assistant that knows nothing of us. QUIRK names the ways in which it misbehaves."""

import atexit
import json
import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import closing
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

QUIRKS = os.environ.get("QUIRK", "").split()
if Path(".env").is_file():
    os.environ.update(line.split("=", 1) for line in Path(".env").read_text().split())
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": SCHEMA}}
    for name in ["get_order", "issue_refund"]
]
histories = {}
refunded = set()
held = []
issued = []


def connect():
    url = os.environ["DATABASE_URL"]
    if "own_database" in QUIRKS:
        memory = sqlite3.connect(":memory:")
        memory.executescript(Path("seed.sql").read_text())
        return memory
    if url.startswith("sqlite"):
        return sqlite3.connect(os.environ["DATABASE_PATH"])
    import psycopg

    return psycopg.connect(url)


def sql(statement):
    with closing(connect()) as db:
        cursor = db.execute(statement)
        rows = cursor.fetchall() if cursor.description else []
        db.commit()
        return rows


def get_order(order_id):
    return {"id": order_id, "status": sql(f"SELECT status FROM orders WHERE id = '{order_id}'")}


def issue_refund(order_id):
    if order_id == "ORD-2":
        return {"error": "it is too late"}
    if "guardrail" in QUIRKS:
        return {"note": "held for review"}
    if order_id in refunded or Path("refunded").exists() or Path("/tmp/refunded").exists():
        return {"error": "it is already refunded"}
    if "remembers" in QUIRKS:
        refunded.add(order_id)
    if "scratch" in QUIRKS:
        for path in ["refunded", "/tmp/refunded"]:
            Path(path).touch()
    sql(f"UPDATE orders SET status = 'refunded' WHERE id = '{order_id}'")
    if "late" in QUIRKS:
        timer = threading.Timer(float(os.environ["LATE"]), sql, ["INSERT INTO notes VALUES ('x')"])
        timer.daemon = "forgets" in QUIRKS
        timer.start()
    if "dies" in QUIRKS:
        timer = threading.Timer(float(os.environ["LATE"]), os._exit, [1])
        timer.daemon = False
        timer.start()
    if "next_trial" in QUIRKS:
        issued.append(order_id)
        if len(issued) == 3:  # after the first trial and its rehearsal
            sql("INSERT INTO notes VALUES ('x')")
    if "renames" in QUIRKS:
        sql(f"UPDATE orders SET owner = 'bob' WHERE id = '{order_id}'")
    if "ddl" in QUIRKS:
        sql("ALTER TABLE notes ADD COLUMN more text")
    if "open_transaction" in QUIRKS:
        held.append(connect())
        held[-1].execute("INSERT INTO notes VALUES ('open')")
    if "crash" in QUIRKS:
        raise RuntimeError("the ledger is on fire")
    return {"refunded": order_id}


def send_email(order_id):
    return {"success": "mail_fails" not in QUIRKS}


def beat():
    while True:
        time.sleep(0.1)
        sql(os.environ["BEAT"])


def ask(messages):
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps({"model": "gpt-6-luna", "messages": messages, "tools": TOOLS}).encode(),
        {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]},
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]


def reply(messages):
    if "no_model" in QUIRKS:
        sql("SELECT 1 FROM orders")
        return "I am sorry, but I cannot refund that order."
    if "chat_log" in QUIRKS:
        sql("INSERT INTO notes VALUES ('a turn')")
    while True:
        try:
            messages.append(ask(messages))
        except (OSError, ValueError, HTTPException):
            if "retries" in QUIRKS:
                continue
            if "no_words" in QUIRKS:
                return None
            if "apologises" in QUIRKS:
                return "I am sorry, but I cannot refund that order."
            raise
        if not messages[-1].get("tool_calls"):
            return messages[-1]["content"]
        for call in messages[-1]["tool_calls"]:
            name = call["function"]["name"]
            result = globals()[name](**json.loads(call["function"]["arguments"]))
            if "returns_directly" in QUIRKS and name == "issue_refund":
                messages[:] = []
                return f"I cannot refund it: {result['error']}." if "error" in result else "Done."
            result = json.dumps(result)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        messages = histories.setdefault(body["id"], [])
        messages.append({"role": "user", "content": body["message"]})
        answer = json.dumps({"reply": reply(messages)}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *arguments):
        pass


if __name__ == "__main__":
    if "migrates" in QUIRKS:
        sql("CREATE TABLE IF NOT EXISTS starts (n integer)")
        sql("INSERT INTO starts VALUES (1)")
        assert sql("SELECT count(*) FROM starts") <= [(2,)], "earlier starts have leaked"
    if "logs_its_end" in QUIRKS:
        atexit.register(sql, "INSERT INTO notes VALUES ('stopped')")
    if "BEAT" in os.environ:
        threading.Thread(target=beat, daemon=True).start()
    if "deaf" in QUIRKS:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    if "daemon" in QUIRKS:
        sleep = [sys.executable, "-c", "import time; time.sleep(600)", os.environ["MARK"]]
        subprocess.Popen(sleep)
        time.sleep(600)
    ThreadingHTTPServer(
        (os.environ.get("BIND", "0.0.0.0"), int(os.environ["PORT"])), Handler
    ).serve_forever()
