"""Supply what a bare checkout lacks before its tests can run, using no package index."""

import re
import shlex
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace

from agentgym_eval import InputError

from ..sandbox.repository import Repository, git
from ..sandbox.setting import Setting
from ..workspace import Workspace, is_inside

_LIST_INSTALLED = """
from importlib.metadata import distributions
for found in distributions():
    print("package", found.metadata["Name"])
    for entry in found.entry_points:
        if entry.group == "pytest11":
            print("plugin", entry.name, entry.value)
"""
# These measure, shuffle, repeat, spread or redraw a run, which makes grading slow or unsteady.
_UNWANTED_PLUGIN = re.compile(
    r"(pytest_)?(agentgym|benchmark|codspeed|cov|memray|mypy|mypy_plugins|pretty|randomly|"
    r"random_order|rerunfailures|reverse|sugar|testmon|xdist)\b"
)
_NEEDED_OPTION = re.compile(r"""(--asyncio-mode|--import-mode)[= "',]+(\w+)""")
BUILD_SETTINGS = ["pyproject.toml", "setup.cfg", "setup.py"]
_VERSION_FILE = re.compile(r"""\b(?:version[-_]file|write_to)["']?\s*[=:]\s*["']?([\w/.-]+\.py)""")
_NAME = re.compile(
    r"""(?ms)(?:^\[(?:project|tool\.poetry|metadata)\]|\bsetup\().*?\bname\s*=\s*["']?([\w.-]+)"""
)
_READS_METADATA = re.compile(r"importlib[._]metadata|importlib import metadata|pkg_resources")


def ready_for_tests(setting: Setting, options: Sequence[str] = ()) -> tuple[Setting, list[str]]:
    """Return the setting with the files that an install would make, and options with the plugins.

    A task needs both: `dict(setting.repository.files)` as `files`, and the `pytest_options`.
    """
    repository = setting.repository
    installed = _installed(setting)
    files = _version_files(repository) | _metadata(repository, installed) | dict(repository.files)
    ready = replace(setting, repository=replace(repository, files=tuple(files.items())))
    return ready, [*options, *_pytest_options(repository, installed, options)]


def last_release(repository: Repository) -> str:
    """Return the version in the nearest earlier tag, which says nothing of later history."""
    tag = ""
    if repository.path and repository.is_commit:
        with suppress(InputError):
            tag = git(repository.path, "describe", "--tags", "--abbrev=0", repository.version)
    number = re.search(r"\d+(\.\d+)+", tag)
    return number[0] if number else "0.0.0"


def metadata_file(name: str, version: str) -> dict[str, str]:
    """Return the file from which `importlib.metadata` learns a package's version."""
    text = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    return {f"{_plain(name)}-{version}.dist-info/METADATA": text}


def _installed(setting: Setting) -> str:
    """List the packages and pytest plugins. The sandbox does it, as they may be in an image."""
    if not (setting.python or setting.image):
        return ""
    with closing(Workspace(setting)) as workspace:
        return workspace.run(f"python -c {shlex.quote(_LIST_INSTALLED)}", keep=1 << 20).output


def _pytest_options(repository: Repository, installed: str, given: Sequence[str]) -> list[str]:
    found = []
    named = {option.removeprefix("-p").strip().removeprefix("no:") for option in given}
    for name, module in sorted(set(re.findall(r"(?m)^plugin (\S+) (\S+)$", installed))):
        if not (_UNWANTED_PLUGIN.match(module) or named & {name, module}):
            found.append(f"-p{name}")
    settings = _text_of(repository, ["pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg"])
    for option, value in _NEEDED_OPTION.findall(settings):
        can_be_used = option == "--import-mode" or "-pasyncio" in found
        if can_be_used and option not in " ".join([*given, *found]):
            found.append(f"{option}={value}")
    return found


def _version_files(repository: Repository) -> dict[str, str]:
    """Stand in for the modules that setuptools-scm and hatch-vcs write."""
    files = {}
    for path in _VERSION_FILE.findall(_text_of(repository, BUILD_SETTINGS)):
        path = path.removeprefix("./")
        if is_inside(path) and repository.original(path) is None:
            version = last_release(repository)
            files[path] = (
                f"__version__ = version = {version!r}\n"
                f"__version_tuple__ = version_tuple = {tuple(map(int, version.split('.')))}\n"
                "__commit_id__ = commit_id = None\n"
            )
    return files


def _metadata(repository: Repository, installed: str) -> dict[str, str]:
    """Return metadata for a package that may look up its own, unless it has some."""
    name = _NAME.search(_text_of(repository, BUILD_SETTINGS))
    known = map(_plain, re.findall(r"(?m)^package (\S+)$", installed))
    if not name or _plain(name[1]) in known:
        return {}
    base = repository.checkout()
    if any(base.path.glob("*.dist-info")):
        return {}
    modules = [str(file.relative_to(base.path)) for file in base.path.rglob("*.py")]
    if not _READS_METADATA.search(_text_of(repository, modules)):
        return {}
    return metadata_file(name[1], last_release(repository))


def _text_of(repository: Repository, paths: Sequence[str]) -> str:
    """Return these files' texts as one, without the lines that are comments."""
    text = "\n".join(map(repository.text, paths))
    return re.sub(r"(?m)^[ \t]*#.*", "", text)


def _plain(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()
