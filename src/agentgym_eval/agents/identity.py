"""Hash an agent function's source, the prompts beside it, and its settings.

Trials of one identity are pooled and continued. So it is better to take two equal agents for
different ones than to miss a change.
"""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from .._util.files import fingerprint
from .._util.values import Describer
from .._util.versions import contents, innermost, parse, version_of, with_imports
from ..redaction import is_secret_name

# Agents also name files that they write. Those are mostly .txt and .json, so such a file counts
# only if its name or its folder's suggests a prompt or settings.
_PROMPT_FILE = re.compile(
    r"\.(md|j2|jinja2?|prompt|ya?ml|toml)$"
    r"|(prompt|instruction|system|policy|config|setting)[^/]*/?[^/]*\.(txt|json)$",
    re.IGNORECASE,
)
_LOCK_FILES = ["uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "requirements.txt"]


class Identity(NamedTuple):
    version: str
    """Hash of the agent's source and prompt files. A run is resumed only if this is unchanged."""
    settings: str
    """Hash of environment variables, closures and attributes. It may differ on a resume."""


def identify(function: Any) -> Identity:
    code = version_of(function)
    files = code.files.union(*map(_prompts, code.files))
    name = getattr(innermost(function), "__qualname__", "")
    version = fingerprint(code.own, name, contents(files))

    describer = Describer()
    values = describer.describe(function)
    modules = with_imports(describer.homes | code.files)
    environment = _environment(modules)
    lock_files = {file for file in map(Path, _LOCK_FILES) if file.is_file()}
    other_files = modules.union(*map(_prompts, modules), lock_files) - files
    return Identity(version, fingerprint(values, environment, contents(other_files)))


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
    found: set[Path] = set()
    for base in {module.parent, module.parent.parent, Path.cwd()}:
        folders = [base / word for word in relative_paths if (base / word).is_dir()]
        for folder in [base, *folders]:
            found.update(folder / name for name in file_names)
        for folder in folders:
            if "prompt" in folder.name.lower():
                found.update(folder.rglob("*.*"))
    return {file.resolve() for file in found if file.is_file() and file.suffix != ".pyc"}
