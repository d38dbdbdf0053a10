"""Write tasks as YAML that people can read and edit."""

import os
from pathlib import Path
from typing import Any

import yaml

from agentgym_eval import InputError


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar(
            "tag:yaml.org,2002:str", text, style="|" if "\n" in text else None
        )


_Dumper.add_representer(str, _Dumper.represent_text)


def write_tasks(file: Path, tasks: list[dict[str, Any]]) -> None:
    """Write a new task file. Paths on the host become relative to it."""
    for task in tasks:
        world = {
            name: value for name, value in task["world"].items() if value or name == "fail_to_pass"
        }
        for name in [name for name, value in world.items() if isinstance(value, Path)]:
            world[name] = os.path.relpath(world[name].absolute(), file.parent.resolve())
        task["world"] = world
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("x", encoding="utf-8") as out:
            yaml.dump(tasks, out, _Dumper, sort_keys=False, allow_unicode=True, width=120)
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}") from None
