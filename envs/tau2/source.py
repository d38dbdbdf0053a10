"""Find the folder that a suite was imported from."""

from pathlib import Path
from urllib.parse import parse_qsl

from agentgym_eval import Suite


def folder_and_options(suite: Suite) -> tuple[Path, dict[str, str]]:
    """Split a source such as `banking_knowledge?retrieval=bm25`, or the folder's `suite.yaml`."""
    path = Path(suite.source)
    if path.is_dir():
        return path, {}
    if path.is_file():
        return path.parent, {}
    name, _, query = suite.source.partition("?")
    return Path(name), dict(parse_qsl(query))
