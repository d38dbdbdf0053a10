"""The parts of the host that a bubblewrap sandbox sees: system programs, one Python, and pytest."""

import json
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from agentgym_eval import InputError

from .scratch import home

# Not all of /usr, since projects are often kept in /usr/src.
_PARTS = ["bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share", "pyvenv.cfg"]
_SYSTEM = ["/etc/alternatives", "/etc/ld.so.cache"]
_OWN_ETC = {
    "hosts": "127.0.0.1 localhost sandbox\n",
    "passwd": "dev:x:1000:1000::/tmp/home:/bin/sh\n",
}
_PYTEST = ["pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments"]
_DESCRIBE = (
    "import json, pytest, site, sys; "
    "print(json.dumps([sys.prefix, sys.base_prefix, site.getsitepackages()]))"
)


@dataclass(frozen=True)
class Interpreter:
    program: str
    prefixes: tuple[Path, ...]
    sites: tuple[Path, ...] = ()
    """The only folders of installed packages that stay visible."""

    def mounts(self, packages: frozenset[str]) -> list[str]:
        """Return bubblewrap's arguments.

        They hide any installed copy of `packages`, and of the bundled answers.
        """
        arguments = []
        for path in map(Path, [f"/{part}" for part in _PARTS] + _SYSTEM):
            if path.is_symlink() and path.parent == Path("/"):
                arguments += ["--symlink", str(path.readlink()), str(path)]
            elif path.exists():
                arguments += read_only(path, str(path))
        for name in _OWN_ETC:
            arguments += read_only(_etc() / name, f"/etc/{name}")
        prefixes = sorted({Path("/usr"), Path("/usr/local"), *self.prefixes})
        for prefix in prefixes:
            for part in _PARTS:
                if (prefix / part).exists():
                    arguments += read_only(prefix / part, str(prefix / part))
        visible = {site.resolve() for site in self.sites}
        hidden = packages | {"agentgym_eval"}
        names = sorted([*hidden, *(f"{name}.py" for name in hidden)])
        covered = []
        for prefix in prefixes:
            for site in prefix.glob("lib*/python3*/*-packages"):
                if site.resolve() in visible:
                    covered += [site / name for name in names]
                else:
                    covered.append(site)
        for path in covered:
            if path.is_dir():
                arguments += ["--tmpfs", str(path), "--remount-ro", str(path)]
            elif path.exists():
                arguments += ["--ro-bind", "/dev/null", str(path)]
        return arguments


@cache
def _etc() -> Path:
    for name, text in _OWN_ETC.items():
        (home("etc") / name).write_text(text)
        (home("etc") / name).chmod(0o644)
    return home("etc")


def read_only(source: Path, target: str) -> list[str]:
    """Return the arguments for a read-only mount.

    The folders on the way are made first, since bubblewrap would make them private to root.
    """
    return ["--dir", str(Path(target).parent), "--ro-bind", str(source), target]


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
        prefix, base, sites = json.loads(done.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        raise InputError(
            f"{python} is not a Python that can import pytest; install pytest there"
        ) from None
    return Interpreter(python, _both_spellings(prefix, base), tuple(map(Path, sites)))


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
