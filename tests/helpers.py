import json
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LIBRARY = ROOT / "tests" / "library"
DESK = ROOT / "examples" / "refund_desk"
RENEW = {"name": "renew", "arguments": {"loan_id": "L7", "weeks": 2}}
ANSWER = "You have 5 weeks in all."


async def good_agent(chat):
    await chat.call(**RENEW)
    await chat.say(ANSWER)


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def calling(*calls, role="assistant", content=None):
    """A Chat Completions message that makes these {"name", "arguments"} calls."""
    functions = [
        {"name": call["name"], "arguments": json.dumps(call["arguments"])} for call in calls
    ]
    return {
        "role": role,
        "content": content,
        "tool_calls": [{"type": "function", "function": f} for f in functions],
    }


def canonical(value):
    """The form in which conformance episodes compare results."""
    if isinstance(value, dict):
        return {key: canonical(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [canonical(item) for item in value]
    return round(float(value), 2) if type(value) in (int, float) else value


def small_suite(domain, tasks=None):
    """A bundled domain on the few rows in `tests/rows`, written into the working directory."""
    folder, rows = Path(f"small-{domain}"), ROOT / "tests" / "rows"
    folder.mkdir(exist_ok=True)
    schema = (ROOT / "envs" / domain / "schema.sql").read_text()
    (folder / "world.sql").write_text(schema + (rows / f"{domain}.sql").read_text())
    (folder / "suite.yaml").write_text(f"domain: {domain}\nseed: world.sql\n")
    idle = [{"id": "idle", "user": "Hello", "graders": {"outcome": ["matches_reference"]}}]
    stored = rows / f"{domain}.yaml"
    (folder / "tasks.yaml").write_text(
        stored.read_text() if stored.exists() else json.dumps(tasks or idle)
    )
    return folder
