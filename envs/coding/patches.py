"""Convert between patches and changed files.

Both ways run in a sandbox, since a patch may be an agent's.
"""

from contextlib import closing
from functools import lru_cache
from typing import Any

from agentgym_eval import InputError

from ._guest.files import MAX_TOTAL
from .sandbox.repository import Files
from .sandbox.setting import Setting
from .workspace import Workspace

_FILE = "../tmp/change.patch"  # the same place with a sandbox and without
# As in SWE-bench's harness, a patch that git rejects gets a second, looser try.
_LOOSELY = f"patch --batch --forward --fuzz=5 --no-backup-if-mismatch -p1 -i {_FILE}"
_APPLY = f"git apply --whitespace=nowarn {_FILE} || {{ {_LOOSELY} --dry-run && {_LOOSELY}; }}"


def calls_that_apply(patch: str) -> list[dict[str, Any]]:
    return [
        {
            "name": "write_file",
            "arguments": {"path": _FILE, "content": patch.removesuffix("\n") + "\n"},
        },
        {"name": "shell", "arguments": {"command": _APPLY}},
    ]


@lru_cache(maxsize=64)
def files_after(setting: Setting, patch: str) -> Files:
    with closing(Workspace(setting)) as workspace:
        workspace.ask("write", **calls_that_apply(patch)[0]["arguments"])
        ran = workspace.run(_APPLY)
        if ran.status != 0:
            raise InputError(f"the patch does not apply: {' '.join(ran.output.split())[:300]}")
        return workspace.files


def hidden_files(setting: Setting, hidden: dict[str, str | None] | None, test_patch: str) -> Files:
    """Return the task's own files, which are laid over the submission before the tests run."""
    files = files_after(setting, test_patch) if test_patch else {}
    return files | {
        path: None if text is None else {"text": text} for path, text in (hidden or {}).items()
    }


def patch_of(workspace: Workspace) -> str:
    if not workspace.files:
        return ""
    with closing(workspace.fork()) as fresh:
        ran = fresh.run(
            "git add --all 2>/dev/null && git diff --cached --binary --no-renames",
            keep=4 * MAX_TOTAL,
        )
    if ran.status != 0:
        raise InputError(f"cannot make a patch: {ran.output[:300]}")
    return ran.output
