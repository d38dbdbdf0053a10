"""What makes an agent function the one it is: its source, the prompts beside it, and its settings.

Trials of one identity are pooled and continued, so it is better to tell two equal agents apart than to miss a change.
"""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from .._util.files import fingerprint
from .._util.values import Describer
from .._util.versions import contents, innermost, parse, version_of, with_imports
from ..redaction import is_secret_name

# Agents also name files that they write, and those are mostly .txt and .json, so these count only by their names.
_PROMPT_FILE = re.compile(
    r"\.(md|j2|jinja2?|prompt|ya?ml|toml)$|(prompt|instruction|system|policy|config|setting)[^/]*/?[^/]*\.(txt|json)$",
    re.IGNORECASE,
)
_LOCK_FILES = ["uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "requirements.txt"]


class Identity(NamedTuple):
    version: str
    """Follows from files. A run is resumed only while it stays the same."""
    settings: str
    """Follows from the values at hand: the environment, closures and attributes. These may differ on a resume."""


def identify(function: Any) -> Identity:
    code = version_of(function)
    files = code.files.union(*map(_prompts, code.files))
    version = fingerprint(
        code.own, getattr(innermost(function), "__qualname__", ""), contents(files)
    )

    describer = Describer()
    values = describer.describe(function)
    reached = with_imports(describer.homes | code.files)
    named = {
        word
        for module in reached
        for word in parse(module).words
        if word.isupper() and word in os.environ
    }
    environment = dict(_setting(name, os.environ[name]) for name in named)
    if any(
        ".env" in parse(module).words or (0, "dotenv") in parse(module).imports
        for module in reached
    ):
        environment |= {f".env {name}": value for name, value in _dotenv()}
    others = (
        reached.union(*map(_prompts, reached), filter(Path.is_file, map(Path, _LOCK_FILES))) - files
    )
    return Identity(version, fingerprint(values, environment, contents(others)))


def _setting(name: str, value: str) -> tuple[str, str]:
    """Of a key, only whether it is set: renewing one makes no new agent, but adding a missing one does."""
    return ascii(name), ascii(bool(value) if is_secret_name(name) else value)


def _dotenv() -> list[tuple[str, str]]:
    file = Path(".env")
    lines = (
        file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
        if file.is_file()
        else []
    )
    return [
        _setting(name.strip(), value.strip())
        for name, _, value in (line.partition("=") for line in lines)
    ]


def _prompts(module: Path) -> set[Path]:
    """The prompt and settings files that a module names, alone or by their folder."""
    words, found = parse(module).words, set()
    for base in {module.parent, module.parent.parent, Path.cwd()}:
        folders = [
            base / word
            for word in words
            if word.strip("./") and word[0] != "/" and (base / word).is_dir()
        ]
        found |= {
            folder / word
            for folder in [base, *folders]
            for word in words
            if _PROMPT_FILE.search(word)
        }
        found |= {
            file
            for folder in folders
            if "prompt" in folder.name.lower()
            for file in folder.rglob("*.*")
        }
    return {file.resolve() for file in found if file.is_file() and file.suffix != ".pyc"}
