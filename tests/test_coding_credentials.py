"""Keys in a repository's folder do not reach the agent."""

import shutil
from pathlib import Path

import pytest

from agentgym_eval.envs.coding.sandbox.repository import Repository, git

SECRET = [
    ".env",
    ".env.local",
    "api/.env.production",
    "prod.env",
    ".envrc",
    ".netrc",
    ".npmrc",
    ".pypirc",
]
SECRET += [
    ".aws/credentials",
    ".ssh/config",
    ".streamlit/secrets.toml",
    "credentials.json",
    "terraform.tfstate",
]
PLAIN = [
    ".env.example",
    "env.py",
    "secrets.py",
    "credentials/__init__.py",
    "public.pem",
    "data.json",
]
PRIVATE_KEYS = ["server.pem", "deploy", "project-123.json"]


@pytest.mark.parametrize("with_git", [False, True])
def test_credentials_are_left_out_unless_git_tracks_them(with_git):
    if with_git and not shutil.which("git"):
        pytest.skip("needs git")
    repo, copy = Path("repo").resolve(), Path("copy")
    for name in [*SECRET, *PLAIN, *PRIVATE_KEYS, ".env.test"]:
        (repo / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / name).write_text("-----BEGIN PRIVATE KEY-----" if name in PRIVATE_KEYS else "x")
    if with_git:
        git(repo, "init", "--quiet")
        git(repo, "add", ".env.test")
    Repository.at(repo).copy_to(copy)
    copied = {file.relative_to(copy).as_posix() for file in copy.rglob("*") if file.is_file()}
    assert copied == set(PLAIN) | ({".env.test"} if with_git else set())
