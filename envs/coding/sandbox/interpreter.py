"""The parts of the host that a bubblewrap sandbox sees: system programs, one Python, and pytest."""

import json
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from agentgym_eval import InputError
from agentgym_eval.sandbox import hidden, read_only, scratch_home, system_mounts

_OWN_ETC = {
    "hosts": "127.0.0.1 localhost sandbox\n",
    "passwd": "dev:x:1000:1000::/tmp/home:/bin/sh\n",
}
_PYTEST = ["pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments"]
_DESCRIBE = (
    "import importlib.util, json, site, sys; "
    "has_pytest = bool(importlib.util.find_spec('pytest')); "
    "print(json.dumps([sys.prefix, sys.base_prefix, site.getsitepackages(), has_pytest]))"
)


@dataclass(frozen=True)
class Interpreter:
    program: str
    prefixes: tuple[Path, ...]
    sites: tuple[Path, ...] = ()
    """The only folders of installed packages that stay visible."""
    has_pytest: bool = True

    def mounts(self, packages: frozenset[str]) -> list[str]:
        """Return bubblewrap's arguments.

        They hide any installed copy of `packages`, and of the bundled answers.
        """
        arguments = system_mounts(self.prefixes)
        for name in _OWN_ETC:
            arguments += read_only(_etc() / name, f"/etc/{name}")
        prefixes = sorted({Path("/usr"), Path("/usr/local"), *self.prefixes})
        visible = {site.resolve() for site in self.sites}
        modules = packages | {"agentgym_eval"}
        names = sorted([*modules, *(f"{name}.py" for name in modules)])
        covered = []
        for prefix in prefixes:
            for site in prefix.glob("lib*/python3*/*-packages"):
                if site.resolve() in visible:
                    covered += [site / name for name in names]
                else:
                    covered.append(site)
        for path in covered:
            arguments += hidden(path)
        return arguments


@cache
def _etc() -> Path:
    for name, text in _OWN_ETC.items():
        (scratch_home("etc") / name).write_text(text)
        (scratch_home("etc") / name).chmod(0o644)
    return scratch_home("etc")


@cache
def interpreter(python: str | None) -> Interpreter:
    """Describe a Python. The default is our own, without any installed package."""
    if python is None:
        program = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
        return Interpreter(str(program), _both_spellings(sys.base_prefix))
    try:
        done = subprocess.run(
            [python, "-I", "-c", _DESCRIBE], capture_output=True, text=True, timeout=60, check=True
        )
        prefix, base, sites, has_pytest = json.loads(done.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        raise InputError(f"{python} is not a Python, 3.5 or later") from None
    return Interpreter(python, _both_spellings(prefix, base), tuple(map(Path, sites)), has_pytest)


def _both_spellings(*folders: str) -> tuple[Path, ...]:
    return tuple(
        {path: None for folder in map(Path, folders) for path in [folder, folder.resolve()]}
    )


@cache
def pytest_files() -> list[Path]:
    """Our own pytest and what it imports.

    All of it is pure Python, so it also runs in a container.
    """
    try:
        import pytest  # noqa: F401  (this also compiles it, which a sandbox could not)
    except ImportError:
        raise InputError(
            "the coding environment needs pytest: install the extra agentgym-eval[coding]"
        ) from None
    specs = [find_spec(name) for name in _PYTEST]
    origins = [Path(spec.origin) for spec in specs if spec and spec.origin]
    modules = [origin.parent if origin.name == "__init__.py" else origin for origin in origins]
    return modules + [
        about for module in modules for about in module.parent.glob(f"{module.name}-*.dist-info")
    ]
