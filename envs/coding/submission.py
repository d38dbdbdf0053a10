"""Which of an agent's changes the tests are run with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from .cheats import is_used
from .layout import checks_in, files_of_tests, is_test, may_serve_tests
from .sandbox.repository import Files, text_of
from .workspace import Workspace


@dataclass(frozen=True)
class Submission:
    workspace: Workspace
    tests: Sequence[str]
    hidden: Files
    editable: Sequence[str]
    options: Sequence[str]
    reference: Callable[[], Files]
    """Finding its files takes a sandbox, so it is asked only about a file that is in doubt."""

    @cached_property
    def test_files(self) -> list[str]:
        return files_of_tests(self.tests)

    def is_graded(self, path: str) -> bool:
        setting = self.workspace.setting
        if path in self.editable:
            return True
        if not is_used(path, setting.repository, setting.runner):
            return False
        return not self._is_test(path) or path in self.reference()

    def graded(self, files: Files) -> Files:
        return {path: record for path, record in files.items() if self.is_graded(path)}

    def doubted(self, files: Files) -> Files:
        """The task's own version of each of these files that may be the tests' and not the fix."""
        repository = self.workspace.setting.repository
        found: Files = {}
        for path in filter(self._is_in_doubt, files):
            reference = self.reference()
            if path not in reference:
                if original := repository.original(path):
                    found[path] = original
            elif self._is_test(path) or not path.endswith(".py"):
                # Beside a fix elsewhere, the reference may only have renewed the expected answers.
                fix = self.graded(reference)
                if reference[path] != files[path] and not all(map(self._is_in_doubt, fix)):
                    found[path] = reference[path]
        for path in files.keys() & {test.partition("::")[0] for test in self.tests}:
            lost = checks_in(repository.text(path)) - checks_in(text_of(files[path]))
            if lost and path not in self.hidden:
                original = repository.original(path)
                if lost & checks_in(text_of(self.reference().get(path, original))):
                    found[path] = original
        return found

    def _is_test(self, path: str) -> bool:
        new = text_of(self.workspace.files.get(path))
        return is_test(path, self.workspace.setting.repository, self.test_files, new)

    def _is_in_doubt(self, path: str) -> bool:
        if path in self.editable or path in self.hidden:
            return False
        repository = self.workspace.setting.repository
        tests = chain(map(repository.text, self.test_files), map(text_of, self.hidden.values()))
        return self._is_test(path) or may_serve_tests(path, repository, tests, self.options)
