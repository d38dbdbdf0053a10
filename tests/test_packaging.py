"""Opt in with `pytest -m packaging`. It tests the last commit, and installs every dependency twice."""

import json
import subprocess
import sys
import venv

import pytest
from helpers import ROOT

pytestmark = pytest.mark.packaging


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_a_clean_install_runs_the_demo(tmp_path, route):
    source = f"git+{ROOT.as_uri()}"
    if route == "wheel":
        subprocess.run(["git", "clone", "-q", ROOT, "clone"], check=True)
        subprocess.run([sys.executable, "-m", "build", "clone", "--outdir", "dist"], check=True)
        (source,) = tmp_path.glob("dist/*.whl")
    venv.create("clean", with_pip=True)
    subprocess.run(["clean/bin/pip", "install", "-q", source], check=True)
    demo = ["clean/bin/agentgym", "run", "retail", "--agent", "flaky:0.1", "--trials", "8", "--json"]
    figures = json.loads(subprocess.check_output(demo))
    assert 0 < figures["passed"] < figures["scored"] == figures["planned"]
