"""The user's checkout of tau2-bench, from which its texts are read when a suite is loaded."""

import ast
import hashlib
import json
import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from agentgym_eval import Document, InputError

RELEASE = "1.0.1"
CLONE = f"git clone --branch v{RELEASE} https://github.com/sierra-research/tau2-bench"
DOMAINS = Path("data/tau2/domains")

_DUMP = """
import json, sys
from tau2.registry import registry
environment = registry.get_env_constructor(sys.argv[1])(**json.loads(sys.argv[2]))
tools = environment.get_tools()
if environment.user_tools:
    tools += environment.get_user_tools()
with open("tools.json", "w") as file:
    json.dump([tool.openai_schema for tool in tools], file)
"""


class Missing(Exception):
    """A text is not where release 1.0.1 keeps it."""


class Checkout:
    """A clone of tau2-bench. Making one refuses a release whose tasks are not those of 1.x."""

    def __init__(self, root: Path) -> None:
        self.root = root
        project = Document(root / "pyproject.toml").data.get("project", {})
        self.release = str(project.get("version", "unknown"))
        major = self.release.partition(".")[0]
        if major.isdigit() and int(major) >= 2:
            raise InputError(
                f"{root} is tau2-bench {self.release}, which gives other tasks the same ids and "
                f"grades them differently; only 1.x is supported, so run `git checkout v{RELEASE}` "
                f"there, or `{CLONE}`"
            )

    @classmethod
    def around(cls, folder: Path) -> "Checkout | None":
        """The checkout whose root is this folder, or whose data holds it.

        Data of a later release is refused even if it was copied out of its checkout.
        """
        for root in [folder, *folder.parents]:
            is_inside = root == folder or folder.is_relative_to(root / "data")
            if is_inside and (root / "src/tau2").is_dir() and (root / "pyproject.toml").is_file():
                return cls(root)
        # From 2.0 on, a language pack beside the domains replaces some of their tasks.
        for home in [
            folder.parent.parent,
            folder.parent,
            folder,
            folder / "tau2",
            folder / "data/tau2",
        ]:
            if (home / "domains").is_dir() and (home / "multilingual/en/pack.yaml").is_file():
                raise InputError(
                    f"{home} has language packs, so it is the data of tau2-bench 2.0 or later, "
                    "which gives other tasks the same ids; only 1.x is supported, so take the "
                    f"data from `{CLONE}`"
                )
        return None

    def text(self, name: str) -> str:
        try:
            return (self.root / name).read_text(encoding="utf-8")
        except (OSError, UnicodeDecodeError):
            raise Missing(f"{name} cannot be read") from None

    def constant(self, module: str, name: str) -> str:
        """The text that a module first assigns to a name. The module is parsed, and never run."""
        with suppress(SyntaxError):
            for node in ast.walk(ast.parse(self.text(f"src/tau2/{module}"))):
                if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
                    return _written(node.value, name)
        raise Missing(f"{module} has no {name}")

    def tools(self, domain: str, options: dict[str, str]) -> list[Any]:
        """Both parties' tool schemas. Only tau2's Python can derive them, so they are cached."""
        pythons = [self.root / ".venv/bin/python", self.root / ".venv/Scripts/python.exe"]
        python = os.environ.get("AGENTGYM_TAU2_PYTHON") or next(filter(Path.exists, pythons), None)
        if not python:
            raise Missing("run `uv sync` in the checkout, or set AGENTGYM_TAU2_PYTHON")
        command = [str(Path(python).absolute()), "-c", _DUMP, domain, json.dumps(options)]
        digest = hashlib.sha256(repr(command).encode())
        for part in ["environment", f"domains/{domain}"]:
            for source in sorted((self.root / "src/tau2" / part).rglob("*.py")):
                digest.update(source.read_bytes())
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        cached = home / "agentgym" / "tau2" / f"{digest.hexdigest()[:24]}.json"
        with suppress(OSError, ValueError):
            return list(json.loads(cached.read_bytes()))
        dumped = self._dump(command)
        with suppress(OSError):  # a file that is cut short does not parse, and is written again
            cached.parent.mkdir(parents=True, exist_ok=True)
            cached.write_bytes(dumped)
        return list(json.loads(dumped))

    def _dump(self, command: list[str]) -> bytes:
        # It gets none of our keys, and has no reason to connect anywhere.
        env = {name: os.environ[name] for name in ["PATH", "SYSTEMROOT"] if name in os.environ}
        env |= {
            "PYTHONPATH": str(self.root / "src"),
            "PYTHONDONTWRITEBYTECODE": "1",
            "TAU2_DATA_DIR": str(self.root / "data"),
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        }
        with tempfile.TemporaryDirectory() as folder:
            try:
                subprocess.run(
                    command, cwd=folder, env=env, capture_output=True, check=True, timeout=300
                )
                return Path(folder, "tools.json").read_bytes()
            except subprocess.CalledProcessError as error:
                last_line = error.stderr.decode(errors="replace").strip().rpartition("\n")[2]
                raise Missing(f"{command[0]} failed: {last_line[:200]}") from None
            except (OSError, subprocess.TimeoutExpired) as error:
                raise Missing(f"{command[0]} failed: {type(error).__name__}") from None


def _written(node: ast.expr, name: str) -> str:
    """A literal, a stripped one, a message's content, or an f-string with its fields in braces."""
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.JoinedStr(values=parts):
            return "".join(_written(part, name) for part in parts)
        case ast.FormattedValue(value=ast.Name(id=field)):
            return f"{{{field}}}"
        case ast.Call(func=ast.Attribute(value=inner, attr="strip"), args=[]):
            return _written(inner, name).strip()
        case ast.Call(keywords=keywords):
            for keyword in keywords:
                if keyword.arg == "content":
                    return _written(keyword.value, name)
    raise Missing(f"{name} is not plain text")
