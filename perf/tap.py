"""The CPU that the tap spends on one model call, beside LiteLLM's proxy.

    python perf/tap.py [--litellm PATH/TO/bin/litellm]

Each relay is a process of its own between this client and a loopback stub. Its CPU time is read
from /proc, so this needs Linux.
"""

import argparse
import asyncio
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import aiohttp
from aiohttp import web

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from model_server import _chat
from model_streams import encode, events_of

ROUNDS = 5
CALLS_IN_TRIAL = 10
# LiteLLM fetches these from the internet unless it is told to use its own copies.
LITELLM_FILES = [
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "MODEL_COST_MAP",
    "POLICY_TEMPLATES",
]
CALL = {"name": "get_order", "arguments": {"order": "ORD-1101"}}
WORDS = "word " * 51  # with the opening, the ending, the usage and [DONE], 55 events


def request_body(stream):
    """A conversation of 14 kB, with ten tools and eight answered calls."""
    schema = {"type": "object", "properties": {"order": {"type": "string"}}}
    function = {"description": "Looks something up. " * 10, "parameters": schema}
    tools = [{"type": "function", "function": {"name": f"t{n}"} | function} for n in range(10)]
    messages = [{"role": "system", "content": "Follow the policy. " * 260}]
    for number in range(8):
        messages.append({"role": "user", "content": "And what about my other order?"})
        messages.append(_chat(CALL, f"c{number}")["choices"][0]["message"])
        messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": "a row " * 65})
    body = {"model": "gpt-4o", "messages": messages, "tools": tools, "stream": stream}
    return json.dumps(body).encode()


async def stub(request):
    if request.method != "POST":  # LiteLLM asks for the list of models
        return web.json_response({"object": "list", "data": []})
    reply = _chat(WORDS) | {"id": "c", "model": "gpt-4o"}
    if not (await request.json()).get("stream"):
        return web.json_response(reply)
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    for event in events_of(reply):
        await response.write(encode([event]))
        await asyncio.sleep(0.001)  # a model's events come apart, and each wakes the relay
    return response


async def serve_tap():
    from agentgym_eval.tap import Tap

    tap = await Tap.start()
    print(tap.openai_url, tap.key, flush=True)
    traffic = None

    def next_trial_if_due(request):
        assert request.cost and not traffic.unseen
        if len(traffic.requests) == CALLS_IN_TRIAL:
            due.set()

    while True:
        due = asyncio.Event()
        traffic = tap.begin(on_request=next_trial_if_due)
        await due.wait()
        await tap.end()


def cpu_seconds(pid):
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


async def measure(name, process, url, key):
    headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
    async with aiohttp.ClientSession(headers=headers) as session:

        async def milliseconds(body, calls):
            before = cpu_seconds(process.pid)
            for _ in range(calls):
                async with session.post(f"{url}/chat/completions", data=body) as answer:
                    text = await answer.text()
                    assert answer.status == 200 and text.count("word") == 51, text
            return (cpu_seconds(process.pid) - before) / calls * 1000

        for label, stream, calls in [("plain", False, 100), ("streamed", True, 20)]:
            body = request_body(stream)
            await milliseconds(body, 10)
            rounds = [await milliseconds(body, calls) for _ in range(ROUNDS)]
            spread = f"{min(rounds):.2f} to {max(rounds):.2f}"
            print(f"{name}, {label}: {statistics.median(rounds):.2f} ms ({spread})", flush=True)
    pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
    print(f"{name}, memory: {pages * os.sysconf('SC_PAGESIZE') / 1e6:.0f} MB", flush=True)


async def measure_tap(environment):
    command = [sys.executable, __file__, "--serve"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            await measure("tap", process, *process.stdout.readline().split())
        finally:
            process.kill()


async def measure_litellm(program, environment, folder):
    key = "sk-" + os.urandom(16).hex()
    model = {"model": "openai/gpt-4o", "api_base": environment["OPENAI_BASE_URL"]}
    config = {
        "model_list": [{"model_name": "gpt-4o", "litellm_params": model}],
        "litellm_settings": {"telemetry": False},
        "general_settings": {"master_key": key},
    }
    Path(folder, "config.yaml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [program, "--config", "config.yaml", "--host", "127.0.0.1", "--port", str(port)]
    environment = environment | {f"LITELLM_LOCAL_{name}": "True" for name in LITELLM_FILES}
    with subprocess.Popen(
        command, env=environment, cwd=folder, stdout=subprocess.DEVNULL
    ) as process:
        try:
            while not is_listening(port):
                assert process.poll() is None, "LiteLLM did not start"
                await asyncio.sleep(0.5)
            await measure("LiteLLM", process, f"http://127.0.0.1:{port}/v1", key)
        finally:
            process.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


async def main(litellm):
    runner = web.ServerRunner(web.Server(stub))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    environment = {
        "PATH": os.environ["PATH"],
        "OPENAI_BASE_URL": f"http://127.0.0.1:{runner.addresses[0][1]}/v1",
        "OPENAI_API_KEY": "sk-stub-0123456789abcdef",
    }
    print(f"requests of {len(request_body(False)) / 1000:.1f} kB")
    await measure_tap(environment)
    if litellm:
        with tempfile.TemporaryDirectory() as folder:
            await measure_litellm(litellm, environment, folder)
    await runner.cleanup()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--litellm", help="its program, from a virtual environment of its own")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    asyncio.run(serve_tap() if options.serve else main(options.litellm))
