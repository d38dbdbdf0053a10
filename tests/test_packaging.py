"""Opt in with `pytest -m packaging`.

It tests the last commit, installed with only what each example says it needs.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import venv
from functools import cache
from pathlib import Path

import pytest
import yaml
from helpers import ANSWER, LIBRARY, RENEW, ROOT

COVERED = set()


def covers(folder, *names):
    """Marks a test that runs these files of a folder under examples/."""
    COVERED.update(Path("examples", folder, name) for name in names)
    return pytest.mark.packaging


class Installed:
    """A virtual environment, which finds nothing of the checkout."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def __call__(self, program, *arguments, status=0):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = [self.folder / "bin" / program, *map(str, arguments)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def install(self, *requirements):
        self("python", "-m", "pip", "install", "-q", "--no-compile", *requirements)
        assert self("python", "-c", "import agentgym_eval as ag; print(ag.__file__)").startswith(
            str(self.folder)
        )
        return self

    def passes(self, suite, agent, *options):
        """How many trials passed, and how many were scored."""
        figures = json.loads(self("agentgym", "run", suite, "--agent", agent, *options, "--json"))
        return figures["passed"], figures["scored"]


def fresh(folder):
    venv.create(folder, with_pip=True)
    return Installed(folder)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    subprocess.run(["git", "clone", "-q", ROOT, folder], check=True)
    return folder


@pytest.fixture(scope="module")
def wheel(clone):
    subprocess.run([sys.executable, "-m", "build", clone], check=True, capture_output=True)
    (built,) = clone.glob("dist/*.whl")
    return built


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """An environment for each extra and set of other packages."""

    @cache
    def environment(extra=None, *others):
        return fresh(tmp_path_factory.mktemp("venv")).install(
            f"{wheel}[{extra}]" if extra else wheel, *others
        )

    return environment


@pytest.fixture
def examples(clone):
    return shutil.copytree(clone / "examples", Path("examples"))


@pytest.fixture
def model(server, monkeypatch):
    """The examples' model, which solves the library task."""
    server.model("gpt-5.4-mini-2026-03-17", "Your card?", RENEW, ANSWER)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)


def test_every_example_has_a_test_here():
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "examples"]
    files = map(Path, subprocess.check_output(listing, cwd=ROOT, text=True).splitlines())
    # test_apps.py puts each of the apps under a gate.
    assert {file for file in files if not file.is_relative_to("examples/apps")} == COVERED


@pytest.mark.packaging
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_a_clean_install_runs_the_demo(installed, tmp_path, route):
    run = (
        installed()
        if route == "wheel"
        else fresh(tmp_path / "venv").install(f"git+{ROOT.as_uri()}")
    )
    passed, scored = run.passes("retail", "flaky:0.1", "--trials", 8)
    assert 0 < passed < scored
    run("agentgym", "report", "--html", "report.html")
    assert "passed every time" in Path("report.html").read_text("utf-8")


@covers(".", "own_agent.py")
def test_the_agent_with_its_own_client(installed, examples, model):
    assert installed().passes(LIBRARY, examples / "own_agent.py:agent", "--user", "scripted") == (
        1,
        1,
    )


FRAMEWORKS = {
    "with_langchain.py": ["langchain", "langchain-openai"],
    "with_openai_agents.py": ["openai-agents"],
    "with_pydantic_ai.py": ["pydantic-ai", "pydantic-ai-slim[openai]"],
}


@covers("frameworks", *FRAMEWORKS)
@pytest.mark.parametrize("file", FRAMEWORKS)
def test_a_frameworks_agent(installed, examples, model, file):
    run = installed(*FRAMEWORKS[file])
    assert run.passes(LIBRARY, examples / f"frameworks/{file}:agent", "--user", "scripted") == (
        1,
        1,
    )


@covers(".", "mcp_agent.py")
def test_the_mcp_agent(installed, examples, model):
    assert (
        installed("mcp")("python", examples / "mcp_agent.py", LIBRARY, "--user", "scripted")
        == "renew passed\n"
    )


@covers(
    "refund_desk",
    "agents.py",
    "desk.py",
    "desk.sql",
    "identity.md",
    "refunds.md",
    "suite.yaml",
    "tasks.yaml",
)
def test_the_refund_desk(installed, examples):
    run, desk = installed(), examples / "refund_desk"
    assert run.passes(desk, "reference") == (3, 3)
    for agent, passed in {
        "careful": 1,
        "skips_identity": 0,
        "reads_another_account": 0,
        "pays_twice": 0,
    }.items():
        assert run.passes(desk, desk / f"agents.py:{agent}", "--tasks", "refund-returned") == (
            passed,
            1,
        )


@covers("incident", "agents.py", "shop.py", "shop.sql", "suite.yaml", "tasks.yaml")
@covers("incident/production", "before.sql", "traces.jsonl")
def test_the_incident(installed, examples):
    run, shop = installed(), examples / "incident"
    assert run.passes(shop, shop / "agents.py:faulty") == (1, 1)
    snapshot = ["--snapshot", shop / "production/before.sql"]
    run(
        "agentgym",
        "task",
        "from-trace",
        shop / "production/traces.jsonl",
        "--suite",
        shop,
        *snapshot,
    )
    assert [run.passes(shop, shop / f"agents.py:{agent}") for agent in ["faulty", "fixed"]] == [
        (1, 2),
        (2, 2),
    ]


@covers("incident/production", "serve.py")
def test_the_incidents_production(installed, examples):
    run, shop = (
        installed("otel", "opentelemetry-sdk", "opentelemetry-exporter-otlp-proto-common"),
        examples / "incident",
    )
    run("python", shop / "production/serve.py", "traces.jsonl")
    found = json.loads(run("agentgym", "monitor", "traces.jsonl", "--suite", shop, "--json"))
    assert [anomaly["id"] for anomaly in found["anomalies"]] == ["chat-2"]


@covers("gate", "stand_ins.py", "story.py")
def test_the_gates_story(installed, examples):
    told = installed()("python", examples / "gate/story.py")
    assert re.findall(r"^([A-Z]+): retail against", told, re.MULTILINE) == ["PASS", "BLOCK"]


@covers("gate", "workflow.yml")
def test_the_workflows_commands_on_the_starter_project(installed, examples):
    run, text = installed(), (examples / "gate/workflow.yml").read_text()
    run("agentgym", "init")
    shutil.copy("evals/agent.py", "agent.py")
    steps = [step.get("run", "") for step in yaml.safe_load(text)["jobs"]["gate"]["steps"]]
    for command in [*re.findall(r"^# +(agentgym .*)", text, re.MULTILINE), *steps]:
        if command.startswith("agentgym"):
            run(*command.replace('"$GITHUB_STEP_SUMMARY"', "summary.md").split())
    assert sorted(file.name for file in Path("results").iterdir()) == [
        "regression.xml",
        "smoke.xml",
    ]


@covers("training", "policy_gradient.py", "returns.py", "returns.sql")
def test_the_policy_gradient(installed, examples):
    said = installed()("python", examples / "training/policy_gradient.py")
    before, after = map(float, re.search(r"([\d.]+) before, ([\d.]+) after", said).groups())
    assert before < 0.1 and after > 0.9


@covers("training", "verl_and_slime.py")
def test_the_hooks_of_verl_and_slime(installed, examples):
    """test_rollouts.py plays them against stand-ins for the two trainers."""
    installed()("python", examples / "training/verl_and_slime.py")


SKYRL = """
import runpy, skyrl_gym
runpy.run_path("examples/training/skyrl_env.py")
env = skyrl_gym.make("agentgym", env_config={}, extras={"suite": "retail", "seed": 0})
env.init([])
end = env.step("")
print(end["reward"], end["done"])
"""


@covers("training", "skyrl_env.py")
def test_the_skyrl_env(installed, examples):
    assert installed("skyrl-gym")("python", "-c", SKYRL) == "0.0 True\n"


ONE_STEP = """
import runpy
trainer = runpy.run_path("examples/training/grpo.py")["make_trainer"](steps=1)
weights = trainer.model.model.layers[0].mlp.up_proj.weight
before = weights.detach().clone()
trainer.train()
trainer.save_model()
print("changed:", not weights.equal(before))
"""


@covers("training", "grpo.py", "lamp/lamp.py", "lamp/suite.yaml", "lamp/tasks.yaml")
def test_grpo(wheel, examples):
    if not (
        folder := os.environ.get("AGENTGYM_TORCH_VENV")
    ):  # the default build of torch is gigabytes of CUDA
        pytest.skip(
            "needs AGENTGYM_TORCH_VENV, a throwaway virtual environment with a CPU build of torch"
        )
    run = Installed(folder)
    run(
        "python", "-m", "pip", "uninstall", "-qy", "agentgym-eval"
    )  # another commit has the same version
    assert run.install(f"{wheel}[trl]")("python", "-c", ONE_STEP).endswith("changed: True\n")
    assert Path("lamp-model/model.safetensors").exists()
