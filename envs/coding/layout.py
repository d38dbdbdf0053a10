"""Tell a repository's tests, with their helpers and data, from its source."""

import ast
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import PurePosixPath

from .sandbox.repository import Repository
from .syntax import parsed

CONFIGURATION = {
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    ".pytest.toml",
    "pyproject.toml",
    "setup.cfg",
    "tox.ini",
}
_DATA = re.compile(
    r"(^|/)(test[_-]?(data|files|cases)|__snapshots__)/|\.(golden|snap|ambr)$|\.approved\.\w+$"
)
_SUGGESTIVE = re.compile(
    r"(?i)(?<![a-z])(test|fixture|snapshot|golden|expect|baseline|cassette|helper|mock|fake)"
)
_CHECKS = re.compile(r"(?m)^\s*(assert |self\.assert|(import|from) (pytest|unittest|django\.test))")


def is_named_as_test(path: str) -> bool:
    """Whether its name alone settles it."""
    *folders, name = path.split("/")
    by_name = name == "conftest.py" or bool(re.fullmatch(r"test_.*\.py|.*_test\.py", name))
    return by_name or "tests" in folders or folders[:1] in (["test"], ["testing"])


def may_be_test(path: str) -> bool:
    """A first guess that needs no checkout."""
    return bool(
        is_named_as_test(path) or _DATA.search(path) or re.search(r"(^|/)test(/|s\.py$)", path)
    )


def files_of_tests(tests: Iterable[str]) -> list[str]:
    """The files of these pytest ids, apart from modules that are listed for their doctests."""
    found = set()
    for test in tests:
        path, _, rest = test.partition("::")
        file, name = PurePosixPath(path), re.split(r"::|\[", rest)[0]
        is_doctest = not name.isidentifier() or name in (file.stem, file.parent.name)
        if name and not (file.suffix == ".py" and is_doctest):
            found.add(path)
    return sorted(found)


def is_test(path: str, repository: Repository, known: Collection[str] = (), new: str = "") -> bool:
    """Whether a file is a test, or a test's helper or data.

    Args:
        known: The files of the task's listed tests.
        new: Its text, in case the repository does not have it.
    """
    if is_named_as_test(path) or path in known or _DATA.search(path):
        return True
    file = PurePosixPath(path)
    for folder in file.parents:
        # Django's `test` holds no tests, and NumPy's `testing` has them one folder down.
        if folder.name in ("test", "testing") and any(
            PurePosixPath(test).parent == folder for test in known
        ):
            return True
        if folder.name == "test" and any((repository.checkout().path / folder).glob("test_*.py")):
            return True
    if file.suffix != ".py":
        return False
    text = repository.text(path) or new
    if not (re.search(r"(?m)^\s*(async )?def test", text) and _CHECKS.search(text)):
        return False  # Jinja's tests.py is source
    patterns = ["tests.py", *_setting(repository, "python_files")]
    return any(fnmatch(file.name, pattern) or fnmatch(path, pattern) for pattern in patterns)


def may_serve_tests(
    path: str, repository: Repository, tests: Iterable[str], options: Iterable[str]
) -> bool:
    """Whether a file that passes for source could be a test's helper or its answer key.

    Args:
        tests: The text of each of the task's test files.
        options: Those of pytest, which may load it as a plugin.
    """
    if path.endswith(".py") and repository.original(path) is None:
        return False
    if _SUGGESTIVE.search(path):
        return True
    file = PurePosixPath(path)
    above = [repository.text(str(folder / "conftest.py")) for folder in file.parents]
    if file.suffix != ".py":
        in_package = any(repository.original(str(up / "__init__.py")) for up in file.parents)
        return not in_package or any(file.name in text for text in [*tests, *above])
    plugins = re.findall(r"pytest_plugins\s*=\s*([\[(][^\])]*|.*)", "\n".join([*tests, *above]))
    loaded = " ".join([*plugins, *(option.removeprefix("-p") for option in options)])
    return file.stem in re.findall(r"\w+", loaded) or bool(
        re.search(r"(?m)^(import|from) pytest\b", repository.text(path))
    )


def checks_in(source: str) -> set[str]:
    """The test functions and doctest examples of a module that also holds source."""
    found = set()
    with suppress(RecursionError, MemoryError):  # the source may be an agent's
        for node in ast.walk(parsed(source.encode())):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name.startswith(
                "test"
            ):
                found.add(ast.dump(node))
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                examples = re.findall(r">>> .*(?:\n(?![ \t]*>>>)[ \t]*\S.*)*", node.value)
                found |= {" ".join(example.split()) for example in examples}
    return found


def _setting(repository: Repository, name: str) -> list[str]:
    """The words of one of the project's pytest settings, in INI or TOML."""
    pattern = rf"(?m)^{name}\s*[=:]\s*(\[[^\]]*|.*(?:\n[ \t]+\S.*)*)"
    values = re.findall(pattern, "\n".join(map(repository.text, CONFIGURATION)))
    return re.findall(r"[\w*?./-]+", " ".join(values))
