"""Count a pattern's matches, when the pattern comes from an agent and may never finish.

Nothing can interrupt `re` in a thread, so a pattern that could backtrack gets a process.
"""

import pickle
import re
import signal
import subprocess
import sys
from collections.abc import Sequence

from ..errors import Outage, ToolError

MAX_SECONDS = 2.0
"""Of CPU time, and as much again for each five million characters that are searched."""

# With no repeat, group or set, a short pattern takes time in proportion to the text.
_HARMLESS = re.compile(r"[^*+?{(\[]{1,200}")

# The process times itself, so it ends even if we are killed, and a busy machine changes nothing.
_PROGRAM = """
import pickle, re, resource, signal, sys
pattern, flags, texts, seconds = pickle.load(sys.stdin.buffer)
if sys.platform == "linux":
    resource.setrlimit(resource.RLIMIT_DATA, [(1 << 29) + 5 * sum(map(len, texts))] * 2)
signal.signal(signal.SIGPROF, signal.SIG_DFL)
signal.setitimer(signal.ITIMER_PROF, seconds)
try:
    compiled = re.compile(pattern, flags)
except Exception:
    compiled = re.compile(re.escape(pattern), flags)
try:
    print(*[len(compiled.findall(text)) for text in texts])
except MemoryError:
    signal.raise_signal(signal.SIGPROF)
"""


def count_matches(pattern: str, texts: Sequence[str], case_sensitive: bool) -> list[int]:
    """Count the matches in each text. A pattern that does not compile is taken literally."""
    flags = 0 if case_sensitive else int(re.IGNORECASE)
    if not _HARMLESS.fullmatch(pattern):
        return _count_in_process(pattern, flags, texts)
    try:
        compiled = re.compile(pattern, flags)
    except (re.error, OverflowError):
        compiled = re.compile(re.escape(pattern), flags)
    return [len(compiled.findall(text)) for text in texts]


def _count_in_process(pattern: str, flags: int, texts: Sequence[str]) -> list[int]:
    seconds = MAX_SECONDS * (1 + sum(map(len, texts)) / 5e6)
    order = pickle.dumps((pattern, flags, texts, seconds))
    command = [sys.executable, "-I", "-S", "-c", _PROGRAM]
    try:
        done = subprocess.run(command, input=order, capture_output=True)
    except OSError as error:
        raise Outage(f"cannot start a process for grep: {error.strerror}") from None
    if done.returncode == -signal.SIGPROF:
        raise ToolError("the pattern takes too long; use a simpler one")
    done.check_returncode()
    return [int(count) for count in done.stdout.split()]
