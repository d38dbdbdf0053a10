"""Hash an agent function's source, the prompts beside it, and its settings.

Trials of one identity are pooled and continued. So it is better to take two equal agents for
different ones than to miss a change.
"""

import os
import re
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from .._util.data_files import DataFiles, version_of_data
from .._util.files import fingerprint
from .._util.values import Describer
from .._util.versions import contents, innermost, parse, version_of, with_imports
from ..redaction import is_secret_name

# Agents also name files that they write. Those are mostly .txt and .json, so such a file counts
# only if its name or its folder's suggests a prompt or settings.
_PROMPT_FILE = re.compile(
    r"\.(md|j2|jinja2?|prompt|ya?ml|toml)$"
    r"|(prompt|template|instruction|system|policy|config|setting)[^/]*/?[^/]*\.(txt|json)$",
    re.IGNORECASE,
)
_TEXT_FILE = re.compile(r"\.(txt|jsonl?|csv|xml|html|ini|cfg|conf|tmpl|tpl|mustache|hbs|sh)$")
_MOST_IN_A_FOLDER = 5000
_MOST_BYTES_SEARCHED = 200_000
_LOCK_FILES = ["uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "requirements.txt"]


class Identity(NamedTuple):
    version: str
    """Hash of the agent's source and prompt files. A run is resumed only if this is unchanged."""
    settings: str
    """Hash of environment variables, closures and attributes. It may differ on a resume."""


def identify(function: Any) -> Identity:
    code = version_of(function)
    prompts = set[Path]().union(*map(_prompts, code.files))
    data = _data(function, code.files, prompts)
    files = code.files | prompts | set(filter(_is_prompt, data))
    name = getattr(innermost(function), "__qualname__", "")
    version = fingerprint(code.own, name, contents(files))

    describer = Describer()
    values = describer.describe(function)
    modules = with_imports(describer.homes | code.files)
    environment = _environment(modules)
    lock_files = {file for file in map(Path, _LOCK_FILES) if file.is_file()}
    other_files = modules.union(*map(_prompts, modules), lock_files) - files
    hashes = contents(other_files)
    if data - files:  # The agent may write to these, which must not stop a resume.
        hashes.append(version_of_data(data - files))
    return Identity(version, fingerprint(values, environment, hashes))


def _data(function: Any, modules: frozenset[Path], prompts: set[Path]) -> set[Path]:
    """The text files that the agent's code reads, and those that they or its prompts name."""
    if not modules:
        return set()
    finder = DataFiles(function, modules)
    named, folders = finder.named({})
    for folder in folders:
        # A folder that holds the project also holds what a run writes.
        if not any(place.is_relative_to(folder) for place in [Path.cwd(), *modules]):
            inside = islice(folder.rglob("*"), _MOST_IN_A_FOLDER)
            named.update(file for file in inside if _is_prompt(file) and file.is_file())
    found: set[Path] = set()
    waiting = named | prompts
    while waiting:
        file = waiting.pop()
        if (_is_prompt(file) or _TEXT_FILE.search(file.name)) and os.access(file, os.R_OK):
            found.add(file)
            if file.stat().st_size <= _MOST_BYTES_SEARCHED:
                waiting |= finder.named_in(file) - found
    return found


def _is_prompt(file: Path) -> bool:
    return bool(_PROMPT_FILE.search(f"{file.parent.name}/{file.name}"))


def _environment(modules: set[Path]) -> dict[str, str]:
    """The environment variables that these modules name, and all of `.env` if they load it."""
    environment = {}
    loads_dotenv = False
    for module in modules:
        parsed = parse(module)
        for word in parsed.words:
            if word.isupper() and word in os.environ:
                environment[ascii(word)] = _setting(word, os.environ[word])
        if ".env" in parsed.words or (0, "dotenv") in parsed.imports:
            loads_dotenv = True
    if loads_dotenv:
        environment |= _dotenv()
    return environment


def _setting(name: str, value: str) -> str:
    """A variable's value as it is hashed.

    For a secret, only whether it is set counts: renewing a key does not make a new agent, but
    adding a missing one does.
    """
    if is_secret_name(name):
        return ascii(bool(value))
    return ascii(value)


def _dotenv() -> dict[str, str]:
    file = Path(".env")
    if not file.is_file():
        return {}
    settings = {}
    for line in file.read_text(encoding="utf-8-sig", errors="replace").splitlines():
        name, _, value = line.partition("=")
        name = name.strip()
        settings[f".env {name!a}"] = _setting(name, value.strip())
    return settings


def _prompts(module: Path) -> set[Path]:
    """The prompt and settings files that a module names, directly or by their folder."""
    words = parse(module).words
    file_names = [word for word in words if _PROMPT_FILE.search(word)]
    relative_paths = [word for word in words if word.strip("./") and not word.startswith("/")]
    found = {module.with_name(module.stem + name) for name in file_names if "/" not in name}
    for base in {module.parent, module.parent.parent, Path.cwd()}:
        folders = [base / word for word in relative_paths if (base / word).is_dir()]
        for folder in [base, *folders]:
            found.update(folder / name for name in file_names)
        for folder in folders:
            if "prompt" in folder.name.lower():
                found.update(folder.rglob("*.*"))
    return {file.resolve() for file in found if file.is_file() and file.suffix != ".pyc"}
