"""What the agent can do.

All of it happens inside the sandbox, so the host never opens a path that the agent names.
"""

from typing import Annotated

from pydantic import Field, PositiveInt

from agentgym_eval import ToolError

from ._guest.serving import MAX_PRINTED
from .domain import coding
from .workspace import Workspace, named_with_reasons


@coding.tool(writes=True, slow=True)
def shell(state: Workspace, command: str) -> str:
    """Run a bash command in the repository's root, and get what it printed.

    Each command gets a new shell, so `cd` and variables do not carry over. \
Files and background jobs do.
    """
    output, status, stopped = state.run(command)
    if stopped:
        limit = f"{MAX_PRINTED >> 20} MB"
        if stopped == "time":
            limit = f"{state.setting.limits.command_seconds:g} s"
        note = f"[stopped after {limit} of {stopped}, with every other running process]"
    elif status or not output:
        note = f"[exit status {status}]"
    else:
        note = ""
    return _with_notes(state, output, note)


@coding.tool(slow=True)
def read_file(
    state: Workspace, path: str, first_line: PositiveInt = 1, last_line: PositiveInt | None = None
) -> str:
    """Read a text file, or some of its lines.

    Args:
        path: Relative to the repository's root.
    """
    lines = state.ask("read", path=path).split("\n")
    count = len(lines)
    if not lines[-1]:  # nothing follows the last newline
        count -= 1
    if first_line > max(count, 1) or (last_line and last_line < first_line):
        raise ToolError(f"there are no such lines; {path} has {count}")
    text = "\n".join(lines[first_line - 1 : last_line])
    limit = state.setting.limits.output_bytes
    if len(text) <= limit:
        return text or "[empty]"
    shown = text[:limit].rpartition("\n")[0] or text[:limit]
    following = first_line + shown.count("\n") + 1
    return f"{shown}\n[cut here; the file has {count} lines, and goes on at first_line={following}]"


@coding.tool(writes=True, slow=True)
def write_file(state: Workspace, path: str, content: str) -> str:
    """Create a file, with any missing folders, or replace all that it holds."""
    state.ask("write", path=path, content=content)
    return _with_notes(state, f"Wrote {path}.")


@coding.tool(writes=True, slow=True)
def edit_file(
    state: Workspace, path: str, old: Annotated[str, Field(min_length=1)], new: str
) -> str:
    """Replace a piece of a file's text.

    Args:
        old: The exact text to replace, with its indentation. It must occur once.
    """
    state.ask("edit", path=path, old=old, new=new)
    return _with_notes(state, f"Edited {path}.")


def _with_notes(state: Workspace, text: str, note: str = "") -> str:
    notes = [note] if note else []
    if state.left_out:
        notes.append(f"[not submitted: {named_with_reasons(state.left_out)}]")
    if not notes:
        return text
    body = text.removesuffix("\n")
    if body:
        notes.insert(0, body)
    return "\n".join(notes)
