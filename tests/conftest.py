import gc
import os
import shutil
import signal
import time
from functools import partial
from pathlib import Path

import pytest
from click.testing import CliRunner
from helpers import DESK, LIBRARY, ROOT
from hypothesis import settings
from model_server import ModelServer

import agentgym_eval as ag
from agentgym_command import main
from agentgym_eval._util.threads import _background_loop
from agentgym_eval.models import limits
from agentgym_eval.models.providers import PROVIDERS

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("quick")
signal.signal(
    signal.SIGINT, signal.default_int_handler
)  # a background job ignores Ctrl-C, and some tests send it


def pytest_collection_finish():
    """Every framework is imported by now, so spare the garbage collector from scanning them."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees a real key or writes into the checkout."""
    providers = [f"{name.upper()}_" for name in PROVIDERS]
    for name in list(os.environ):
        if name.startswith((*providers, "AWS_", "GOOGLE_", "LANGSMITH_", "LANGCHAIN_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.chdir(tmp_path)
    limits._limits.clear()  # a server may get the port of an earlier test's, and so its pauses


@pytest.fixture(scope="session")
def tau():
    folder = ROOT.parent / "shared" / "tau"
    if not folder.is_dir():
        pytest.skip("needs tau2-bench's data and the conformance episodes in ../shared/tau")
    return folder


@pytest.fixture
def bubblewrap(monkeypatch):
    if not (shutil.which("bwrap") and shutil.which("git")):
        pytest.skip("needs bubblewrap and git")
    monkeypatch.setenv("AGENTGYM_SANDBOX", "bubblewrap")


@pytest.fixture
def library(tmp_path) -> Path:
    """A small suite of one task, in a copy that the test may edit."""
    return shutil.copytree(LIBRARY, tmp_path / "library")


@pytest.fixture
def desk(tmp_path) -> Path:
    return shutil.copytree(DESK, tmp_path / "desk")


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running


class Clock:
    """Lets time jump, so that a test's limits can be far above any delay on a loaded machine."""

    def __init__(self, monkeypatch):
        self._skipped = 0.0
        for name in ["monotonic", "perf_counter"]:
            monkeypatch.setattr(
                time, name, partial(lambda real: real() + self._skipped, getattr(time, name))
            )

    def skip(self, seconds):
        self._skipped += seconds
        _background_loop().call_soon_threadsafe(int)  # wakes it to look at its timers

    def after(self, seconds, line):
        """A model's line that takes this long."""
        return lambda request: self.skip(seconds) or line


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture
def agentgym():
    """Run the command, and check its exit status."""

    def run(*arguments, status=0, input=None):
        result = CliRunner().invoke(
            main, [str(a) for a in arguments], input=input, catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def one_trial():
    """Play the library task once."""

    def play(agent, suite=LIBRARY, **options):
        (trial,) = ag.evaluate(
            suite, agent, **{"user": "scripted", "ledger": None, "quiet": True} | options
        ).trials
        return trial

    return play
