"""The file that describes a command-line agent, and the install that it names."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from pydantic import StringConstraints

from .._util.documents import Document, OneOrMore, Spec, Text
from .._util.files import fingerprint
from ..apps.settings import Prices, Verbatim
from ..errors import InputError
from ..sandbox import holds_credentials, scratch_home

_KEYS = ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"]
_MIN_KEY = 12  # a shorter one is a placeholder, and may be an ordinary word
_SEARCHED_BYTES = 1 << 20
_ANSWERS = {"agentgym_eval": "the bundled answers", ".agentgym": "earlier runs"}
# Packages ship sample keys and certificates, which are nobody's credentials.
_PACKAGE_FOLDERS = {"node_modules", "site-packages", "lib"}


class CommandFile(Spec):
    command: Text
    install: OneOrMore[Text]
    env: dict[Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")], Verbatim] = {}
    ignore: tuple[Text, ...] = ()
    prices: dict[str, Prices] = {}


def read_command_file(file: Path) -> tuple[CommandFile, list[Path], str]:
    """Return the settings, the install's folders, and the agent's version."""
    document = Document(file)
    settings = document.validate(CommandFile)
    written = settings.model_dump_json(include={"command", "env", "ignore"})
    if _has_real_key(written.encode()):
        raise InputError(f"{file} holds your real key; the agent is given a dummy one")
    folders = [(file.parent / Path(name).expanduser()).resolve() for name in settings.install]
    with document.blaming(["install"]):
        hashes = [_hash_of(folder) for folder in folders]
    return settings, folders, fingerprint(written, hashes)


def _hash_of(folder: Path) -> str:
    """Hash an install, and refuse one that holds what the agent must not have."""
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}; install the agent there first")
    if scratch_home("agents").is_relative_to(folder):
        raise _too_wide(folder, "other trials' sandboxes")
    hashes = {}
    try:
        for path in _contents(folder):
            name = path.relative_to(folder)
            if path.name in _ANSWERS:
                raise _too_wide(path, _ANSWERS[path.name])
            if _PACKAGE_FOLDERS.isdisjoint(name.parts) and holds_credentials(folder, str(name)):
                raise _too_wide(path, "credentials")
            hashes[ascii(str(name))] = _hash_of_entry(path)
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
    return fingerprint(hashes)


def _contents(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name != "__pycache__":
            yield path
            if path.is_dir() and not path.is_symlink():
                yield from _contents(path)


def _hash_of_entry(path: Path) -> str:
    if path.is_symlink():
        return ascii(path.readlink())
    if path.is_dir():
        return ""
    if not path.is_file():  # a socket or a pipe works on a read-only mount too
        raise _too_wide(path, "a way out of the sandbox")
    with path.open("rb") as file:
        if _has_real_key(file.read(_SEARCHED_BYTES)):
            raise _too_wide(path, "your real key")
        file.seek(0)
        return hashlib.file_digest(file, "sha256").hexdigest()


def _has_real_key(data: bytes) -> bool:
    keys = [os.environ.get(name, "").strip() for name in _KEYS]
    return any(os.fsencode(key) in data for key in keys if len(key) >= _MIN_KEY)


def _too_wide(path: Path, what: str) -> InputError:
    return InputError(f"{path} would give the agent {what}; install it in a folder of its own")
