"""A command-line agent with one tool. It takes the issue on its standard input."""

import json
import os
import subprocess
import sys
import urllib.request


def ask(messages, model="m", **fields):
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps(dict(fields, model=model, messages=messages)).encode(),
        {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]},
    )
    with urllib.request.urlopen(request) as response:
        return json.loads(response.read().decode())["choices"][0]["message"]


def main():
    messages = [{"role": "user", "content": sys.stdin.read()}]
    tools = json.loads(os.environ.get("TOOLS", '[{"type":"function","function":{"name":"sh"}}]'))
    while True:
        reply = ask(messages, tools=tools)
        messages.append(reply)
        if not reply.get("tool_calls"):
            return
        for call in reply["tool_calls"]:
            command = json.loads(call["function"]["arguments"])["command"]
            ran = subprocess.run(command, shell=True, stdout=-1, stderr=subprocess.STDOUT)
            output = ran.stdout.decode()
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})


if __name__ == "__main__":
    main()
