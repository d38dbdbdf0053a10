"""Every page's examples run, in order, in one folder.

A block with `title="FILE"` is written to that file, a `python` block is run, and so is each `$` line of a `console`
block, which may end in `# exits N`. Vendors' models are played by a loopback server.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from helpers import ROOT

from agentgym_command import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, agentgym, server, monkeypatch, request):
    text = page.read_text()
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for vendor, url in [("OPENAI", server.url), ("ANTHROPIC", server.root)]:
        monkeypatch.setenv(f"{vendor}_API_KEY", "a-key-for-the-docs-1")
        monkeypatch.setenv(f"{vendor}_BASE_URL", url)
    shutil.copytree(ROOT / "examples", "examples")
    if page.name == "coding.md":
        request.getfixturevalue("bubblewrap")
    if "tau2-bench/data" in text:
        Path("tau2-bench").mkdir()
        Path("tau2-bench/data").symlink_to(request.getfixturevalue("tau"))

    names = {"__name__": "__main__"}
    for language, title, code in BLOCK.findall(
        text.replace("http://localhost:8000/v1", server.url)
    ):
        if title:
            Path(title).parent.mkdir(parents=True, exist_ok=True)
            Path(title).write_text(code)
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "console":
            for line, status in re.findall(
                r"^\$ agentgym (.*?)(?: +# exits (\d))?$", code, re.MULTILINE
            ):
                agentgym(*shlex.split(line, comments=True), status=int(status or 0))


def test_every_command_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in main.list_commands(None) if f"agentgym {name}" not in manual] == []
