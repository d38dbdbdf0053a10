"""The slips of a first hour, and what each is met with."""

import subprocess
from pathlib import Path

import gymnasium as gym
import pytest
from helpers import LIBRARY, edit
from model_server import Raw

import agentgym_eval as ag


@pytest.mark.parametrize(
    ("agent", "advice"),
    [
        ("agent.py", "as in agent.py:agent"),
        ("http://localhost:8000/v1", "is not ID@URL"),
        ("qwen@localhost:8000/v1", "is not ID@URL"),
    ],
)
def test_half_an_agent_is_told_its_other_half(agentgym, agent, advice):
    assert advice in agentgym("run", LIBRARY, "--agent", agent, status=2).stderr


def test_a_domain_file_is_told_to_name_its_variable(agentgym):
    agentgym("init")
    edit(Path("evals/suite.yaml"), "domain.py:library", "domain.py")
    assert "name the Domain's variable" in agentgym("audit", "evals", status=2).stderr


def test_a_wrong_url_gets_advice_and_no_empty_figures(agentgym, server):
    agent = server.model("lost", Raw({}, 404))
    shown = agentgym(
        "run", LIBRARY, "--agent", agent, "--user", "scripted", "--trials", 8, status=3
    ).stdout
    assert "need /v1 at the end" in shown
    assert "undefined" not in shown
    assert "0/0" not in shown


def test_the_audit_names_the_cure_for_a_shortcut(agentgym):
    agentgym("init")
    assert "cure" not in agentgym("audit", "evals").stdout
    edit(Path("evals/tasks.yaml"), "- must_call: list_loans", "")
    edit(Path("evals/tasks.yaml"), ", python: domain.py:explains_the_limit", "")
    assert "The usual cure" in agentgym("audit", "evals", status=1).stdout


def test_the_starter_has_both_tiers_that_the_workflow_gates(agentgym):
    agentgym("init")
    assert {task.tier for task in ag.load_suite("evals").tasks} == {"smoke", "regression"}


def test_git_leaves_out_our_own_folder_and_no_other(agentgym):
    subprocess.run(["git", "init", "-q"], check=True)
    agentgym("run", LIBRARY, "--agent", "reference")
    agentgym("run", LIBRARY, "--agent", "reference", "--ledger", "kept/runs.db")
    untracked = subprocess.check_output(["git", "status", "--porcelain"], text=True)
    assert "kept/" in untracked
    assert ".agentgym" not in untracked


def test_seeding_each_step_with_its_number_gives_groups_fresh_tasks():
    envs = gym.make_vec("agentgym/Retail-v0", 6, group_size=2, split="train")
    first, second, again = (envs.reset(seed=step)[1]["task"].tolist() for step in [0, 1, 0])
    assert len({*first, *second}) == 6
    assert first == again
