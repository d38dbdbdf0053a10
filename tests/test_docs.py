"""The manual is tested: its examples run, print what it shows, and its links lead somewhere.

The code blocks of a page run in order, in one folder, with a loopback server for every model:

- A block with `title="FILE"` is written to that file.
- A `python` block is executed. A `text` block straight after it is what it must print.
- In a `console` block, each `$ agentgym` line is run, and may end in `# exits N`. Any lines under
  it are what it must print to standard output.

In printed output, a line of `...` stands for any number of lines, and `...` within a line for any
text, such as a time. A run id or a version hash stands for any other.
"""

import io
import json
import re
import runpy
import shlex
import shutil
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pytest
from helpers import ROOT

from agentgym_command import main

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]

# The runnable blocks of the manual of 0.1.0, and the files under examples/ that they use. This
# stands for the programs that users have written, so it is never edited.
RELEASED = json.loads((ROOT / "tests/released/docs-0.1.0.json").read_text())

BLOCK = re.compile(
    r'^```(?P<language>\w+)(?: title="(?P<title>[^\n]+)")?\n(?P<code>.*?)^```$'
    r"(?:\n\n```text\n(?P<output>.*?)^```$)?",
    re.MULTILINE | re.DOTALL,
)
COMMAND = re.compile(r"^\$ agentgym (.*?)(?: +# exits (\d))?\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
RUN_ID_OR_HASH = re.compile(r"\b(\d{8}-\d{6}-[0-9a-f]{4}|[0-9a-f]{12})\b")


@dataclass
class Block:
    language: str
    title: str
    code: str
    output: str = ""


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks_of(page):
    return [Block(**found.groupdict("")) for found in BLOCK.finditer(page.read_text())]


def comparable_lines(output):
    lines = RUN_ID_OR_HASH.sub("ID", output).strip("\n").splitlines()
    return [line.rstrip() for line in lines]


def output_matches(shown, printed):
    pattern = ""
    for line in comparable_lines(shown):
        if line.strip() == "...":
            pattern += r"(?:.*\n)*"
        else:
            pattern += ".*".join(re.escape(part) for part in line.split("...")) + r"\n"
    return re.fullmatch(pattern, "\n".join(comparable_lines(printed)) + "\n") is not None


def check_output(shown, printed):
    if shown.strip():
        assert output_matches(shown, printed), f"The page shows:\n{shown}\nPrinted:\n{printed}"


@pytest.fixture
def run_blocks(agentgym, server, monkeypatch, request):
    """A function that runs the blocks of one page in the working directory."""
    for vendor, url in [("OPENAI", server.url), ("ANTHROPIC", server.root)]:
        monkeypatch.setenv(f"{vendor}_API_KEY", "a-key-for-the-docs-1")
        monkeypatch.setenv(f"{vendor}_BASE_URL", url)

    def run(blocks, page_name):
        all_code = "".join(block.code for block in blocks)
        if "$ agentgym run coding" in all_code:
            request.getfixturevalue("bubblewrap")
        if "tau2-bench/data" in all_code:
            Path("tau2-bench").mkdir()
            Path("tau2-bench/data").symlink_to(request.getfixturevalue("tau"))

        names = {"__name__": "__main__"}
        for block in blocks:
            code = block.code.replace("http://localhost:8000/v1", server.url)
            if block.title:
                write_file(block.title, code)
            elif block.language == "python":
                with redirect_stdout(io.StringIO()) as printed:
                    exec(compile(code, page_name, "exec"), names)
                check_output(block.output, printed.getvalue())
            elif block.language == "console":
                for line, status, shown in COMMAND.findall(code):
                    result = agentgym(*shlex.split(line, comments=True), status=int(status or 0))
                    check_output(shown, result.stdout)

    return run


def write_file(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def slow_if_reference(page):
    return pytest.param(page, marks=[pytest.mark.slow] if page.parent.name == "reference" else [])


@pytest.mark.parametrize("page", list(map(slow_if_reference, PAGES)), ids=name_of)
def test_examples_run_and_print_what_is_shown(page, run_blocks):
    shutil.copytree(ROOT / "examples", "examples")
    run_blocks(blocks_of(page), page.name)


@pytest.mark.parametrize("page_name", RELEASED["pages"])
@pytest.mark.slow
def test_examples_of_the_first_release_still_run(page_name, run_blocks):
    for name, text in RELEASED["files"].items():
        write_file(name, text)
    run_blocks([Block(**fields) for fields in RELEASED["pages"][page_name]], page_name)


@pytest.mark.parametrize(
    ("shown", "printed", "matches"),
    [
        ("1 passed", "1 passed\n", True),
        ("1 passed", "11 passed\n", False),
        ("1 passed", "1 passed\n1 failed\n", False),
        ("a\n...\nd", "a\nb\nc\nd\n", True),
        ("a\n...\nd", "d\nb\na\n", False),
        ("took ... s", "took 0.3 s\n", True),
        ("took ... s", "took 0.3\nmore s\n", False),
        ("0.5", "0x5\n", False),
        ("Run 20270102-113838-1356", "Run 20280304-000000-abcd\n", True),
        ("Run 20270102-113838-1356", "Run none\n", False),
    ],
)
def test_the_convention_for_printed_output(shown, printed, matches):
    assert output_matches(shown, printed) == matches


@pytest.mark.parametrize(
    "text",
    ["```python\nprint(1)\n```\n\n```text\n2\n```\n", "```console\n$ agentgym --help\n2\n```\n"],
)
def test_a_page_that_shows_the_wrong_output_fails(text, run_blocks):
    write_file("page.md", text)
    with pytest.raises(AssertionError, match="The page shows"):
        run_blocks(blocks_of(Path("page.md")), "page.md")


def prose_of(page):
    return BLOCK.sub("", page.read_text())


def anchors_of(page):
    """The anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.+)$", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def local_links(page):
    """Yield the file and the anchor, which may be empty, of each link and image on a page."""
    prose = re.sub(r"`[^`\n]*`", "", prose_of(page))
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', prose):
        path, _, anchor = link.partition("#")
        yield (page.parent / (path or page.name)).resolve(), anchor


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_a_file_and_a_heading(page):
    broken = []
    for target, anchor in local_links(page):
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{target}#{anchor}")
    assert broken == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {target for target, _ in local_links(index)}
    assert set((ROOT / "docs").rglob("*.md")) - listed == {index}


def test_generated_tables_are_up_to_date():
    stale_pages = runpy.run_path(str(ROOT / "docs/generate.py"))["stale_pages"]
    for page, expected in stale_pages().items():
        assert page.read_text() == expected, f"{name_of(page)}: run python docs/generate.py"


def test_every_command_is_explained_outside_the_generated_tables():
    manual = "".join(page.read_text() for page in PAGES if page.name != "commands.md")
    assert [name for name in main.list_commands(None) if f"agentgym {name}" not in manual] == []
