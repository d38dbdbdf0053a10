"""The domains, worlds and policies that a suite's tasks share, each loaded once."""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from .._util.documents import Document
from .._util.files import fingerprint, read_text
from .._util.imports import anchor
from .._util.versions import Version, version_of
from ..domain import Domain, load_domain
from ..errors import InputError, describe, unknown
from ..graders import Grader, Graders
from ..graders.possible import check_patterns
from ..graders.python import Python
from ..worlds import ObjectWorld, Seed, SqlWorld, World


class Resources:
    def __init__(self, check_patterns: bool = True) -> None:
        self._check_patterns = check_patterns
        self.files: set[Path] = set()
        """Whatever was read, so that an edit is noticed."""
        self.domain, self.world = cache(self._domain), cache(self._world)
        self._grader_versions: dict[str, Version] = {}
        self.policy, self.rules = cache(self._policy), cache(self._rules)

    def _domain(self, reference: str | None, folder: Path) -> tuple[Domain, str]:
        if not reference:
            raise InputError("no domain is named, here or in suite.yaml")
        reference = anchor(reference, folder)
        domain = load_domain(reference)
        source = reference.rpartition(":")[0]
        named = [Path(source)] if source.endswith(".py") else []
        tools = domain.tools.values()
        code = version_of(
            *(body for tool in tools for body in (tool.function, tool.stand_in) if body),
            beside=named,
        )
        self.files.update(named, code.files, (file.path for file in domain.recordings.values()))
        recorded = [file.content() for file in domain.recordings.values()]
        schemas = [tool.schema for tool in tools]
        return domain, fingerprint(
            code.own + code.imported, schemas, sorted(domain.ignore), *recorded
        )

    def _world(self, domain: Domain, path: Path | None) -> tuple[World, str]:
        self.files.update(Seed.files(path) if path else [])
        world: World
        if domain.state:
            try:
                world = ObjectWorld(domain.state(path) if path else domain.state())
            except Exception as error:
                raise InputError(
                    f"cannot make the state of the domain {domain.name}: {describe(error)}"
                ) from error
            return world, fingerprint(list(world.records()))
        seed = Seed.load(path, domain.fill, domain.foreign_keys)
        names = [
            *seed.tables,
            *(f"{t.name}.{column}" for t in seed.tables.values() for column in t.columns),
        ]
        for name in sorted(domain.ignore.difference(names)):
            raise InputError(f"the domain ignores an {unknown('table or column', name, names)}")
        return SqlWorld(seed), seed.version

    def _policy(self, *documents: Path | str) -> tuple[str, str]:
        self.files.update(document for document in documents if isinstance(document, Path))
        text = "\n\n".join((read_text(d) if isinstance(d, Path) else d).strip() for d in documents)
        return text, fingerprint(text)

    def _rules(self, domain: Domain, advisory: bool) -> list[Grader]:
        document = Document(
            Path(f"the rules of the domain {domain.name}"), {"trajectory": domain.rules}
        )
        rules = self.graders(
            document.validate(Graders).trajectory, domain, domain.folder, document, ["trajectory"]
        )
        return (
            [rule.model_copy(update={"required": False}) for rule in rules] if advisory else rules
        )

    def graders(
        self,
        graders: Sequence[Grader],
        domain: Domain,
        folder: Path,
        document: Document,
        at: list[int | str],
    ) -> list[Grader]:
        """Check the names in each grader, since a rule about a tool that does not exist could never fail."""
        found = []
        for index, grader in enumerate(graders):
            with document.blaming([*at, index]):
                for name, arguments in grader.tools():
                    check_names(domain, name, arguments)
                if self._check_patterns:
                    check_patterns(grader, domain)
                if grader.kind == "sql" and (domain.state or domain.world):
                    raise InputError(
                        f"the domain {domain.name} has no database; grade its state with python:"
                    )
                found.append(grader.resolved(folder))
                if isinstance(found[-1], Python):
                    self._pin(found[-1])
        return found

    def _pin(self, grader: Python) -> None:
        """Give a grader the version of its code as it was loaded, which is worked out once for all that share it."""
        if grader.python not in self._grader_versions:
            source = grader.python.rpartition(":")[0]
            named = [Path(source)] if source.endswith(".py") else []
            self._grader_versions[grader.python] = version_of(grader.function, beside=named)
            self.files.update(named, self._grader_versions[grader.python].files)
        vars(grader)["version"] = self._grader_versions[grader.python]


def check_names(domain: Domain, tool: str, arguments: Iterable[str] = ()) -> None:
    """Refuse an unknown tool or argument. The tool `*` stands for any."""
    if tool != "*" and tool not in domain.tools:
        raise InputError(unknown("tool", tool, domain.tools))
    tools = domain.tools.values() if tool == "*" else [domain.tools[tool]]
    known = [
        name
        for each in tools
        for name in each.schema["function"]["parameters"].get("properties", {})
    ]
    for name in arguments:
        if name not in known:
            raise InputError(unknown("argument", name, known))
