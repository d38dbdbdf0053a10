"""A coding task that is as small as can be."""

import json
import subprocess
from pathlib import Path

import agentgym_eval as ag

BUGGY = "def double(x):\n    return x + 2\n"
FIX = "sed -i 's/x + 2/x * 2/' calc.py"
VISIBLE = "from calc import double\n\ndef test_two():\n    assert double(2) == 4\n"
HIDDEN = (
    "from calc import double\n\ndef test_three():\n    assert double(3) == 6\n\n"
    "def test_five():\n    assert double(5) == 10  # a-hidden-marker\n"
)


def write(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "user.name=t", "-c", "user.email=t@localhost", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder, files, message="Change"):
    write(folder, files)
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", message)
    return git(folder, "rev-parse", "HEAD")


def toy(**world):
    if not Path("repo").exists():
        write(
            "repo",
            {
                "calc.py": BUGGY,
                "tests/test_calc.py": VISIBLE,
                "docs/a/b.txt": "b",
                "docs/c.txt": "c",
            },
        )
    tests = {
        "hidden": {"tests/test_hidden.py": HIDDEN},
        "fail_to_pass": ["tests/test_hidden.py::test_three", "tests/test_hidden.py::test_five"],
        "pass_to_pass": ["tests/test_calc.py::test_two"],
    }
    task = {
        "id": "toy",
        "domain": "coding",
        "user": "double is wrong",
        "world": {"repo": "repo"} | tests | world,
    }
    Path("toy.json").write_text(
        json.dumps(task | {"reference": [{"name": "shell", "arguments": {"command": FIX}}]})
    )
    return ag.load_suite("toy.json")


class Session:
    """An episode, played through the Gymnasium env."""

    def __init__(self, suite=None, task=None, **world):
        self.env = ag.make(suite or toy(**world))
        self.env.reset(options=task and {"task": task})

    def call(self, name, **arguments):
        return self.env.step({"name": name, "arguments": arguments})[0][-1]["content"]

    def shell(self, command):
        return self.call("shell", command=command)

    def write(self, files):
        for path, content in files.items():
            assert self.call("write_file", path=path, content=content).startswith("Wrote")
        return self

    def submit(self):
        self.env.step("Done.")
        return self.env.trial


def scores(trial):
    return {score.name: score.value for score in trial.scores}
