"""The domains, worlds, policies and graders that a suite's tasks share, each loaded once."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from .._util.data_files import DataFiles
from .._util.documents import Document, Location
from .._util.files import fingerprint, read_text
from .._util.imports import anchor
from .._util.neighbours import watch_for
from .._util.values import Describer
from .._util.versions import Version, home_of, version_of
from ..apps.settings import AppFile
from ..domain import Domain, load_domain
from ..domain.remote import RemoteTool
from ..errors import InputError, reject_unknown
from ..graders import Grader, Graders
from ..graders.possible import check_patterns
from ..graders.python import Python, PythonFunction
from ..message import HANDOFF, HANDOFF_ARGUMENTS
from ..worlds import Start, WorldSpec
from ..worlds.checker import check_methods
from ..worlds.sources import ObjectSource, ReaderSource, SqliteSource

# The other fields of an app are in its agent's version or its seed's, or only say how to run it.
_APP_PARTS = {"writes", "outside", "tool_error", "settle", "stop_seconds"}
_APP_PARTS |= {"restart", "allow", "mount", "prices"}


class Resources:
    """Loads what tasks name, and remembers which files that took.

    Args:
        check_patterns: Whether to refuse a rule's pattern that no call could ever fit.
        app: The app that the suite describes, if it does.
    """

    def __init__(self, check_patterns: bool = True, app: AppFile | None = None) -> None:
        self._app = app
        self.files: set[Path] = set()
        """Whatever was read, so that an edit is noticed."""
        self._check_patterns = check_patterns
        self._domains: dict[tuple[str, Path], Domain] = {}
        self._domain_versions: dict[Domain, str] = {}
        self._domain_parts: dict[Domain, dict[str, str]] = {}
        self._starts: dict[tuple[Domain, Path | None], Start] = {}
        self._policies: dict[tuple[Path | str, ...], tuple[str, str]] = {}
        self._rules: dict[tuple[Domain, bool], list[Grader]] = {}
        self._grader_versions: dict[object, Version] = {}
        self._grader_data: dict[object, DataFiles] = {}

    def domain(self, reference: str | None, folder: Path) -> Domain:
        if not reference:
            raise InputError("no domain is named, here or in suite.yaml")
        if (reference, folder) not in self._domains:
            domain = load_domain(anchor(reference, folder))
            self.domain_version(domain)  # now, so that a fault in a tool is blamed on this field
            self._domains[reference, folder] = domain
        return self._domains[reference, folder]

    def domain_version(self, domain: Domain) -> str:
        """Return a hash of the domain's tools, middleware, recordings and articles."""
        if domain not in self._domain_versions:
            self._domain_versions[domain] = self._hash_domain(domain)
        return self._domain_versions[domain]

    def domain_parts(self, domain: Domain) -> dict[str, str]:
        """Return a hash of each thing that the domain has besides its tools' code."""
        if domain not in self._domain_parts:
            recordings = [recording.content() for recording in domain.recordings.values()]
            parts: dict[str, object] = {"ignore": sorted(domain.ignore), "recordings": recordings}
            search = domain.search_tools
            if search:
                parts["articles"] = [tuple(article) for article in search.knowledge.articles]
                parts["search"] = [search.knowledge.version, search.k]
            if self._app:
                given = self._app.model_dump(include=_APP_PARTS, exclude_defaults=True)
                for name, value in given.items():
                    parts[f"app.{name}"] = sorted(value) if isinstance(value, tuple) else [value]
            self._domain_parts[domain] = {
                name: fingerprint(value) for name, value in parts.items() if value
            }
        return self._domain_parts[domain]

    def start(self, domain: Domain, spec: WorldSpec) -> Start:
        """Return a task's world before its setup. Tasks with no settings of their own share it."""
        key = domain, spec.seed
        if not spec.settings and key in self._starts:
            return self._starts[key]
        start = domain.source.start(spec)
        if not isinstance(start, Start):
            kind = type(start).__name__
            raise InputError(f"the world of {domain.name} must be given as a Start, not a {kind}")
        check_methods(start.world)
        self.files.update(start.files)
        if not spec.settings:
            self._starts[key] = start
        return start

    def policy(self, *documents: Path | str) -> tuple[str, str]:
        """Return the documents as one text, and its version."""
        if documents not in self._policies:
            parts = []
            for document in documents:
                if isinstance(document, Path):
                    self.files.add(document)
                    document = read_text(document)
                parts.append(document.strip())
            text = "\n\n".join(parts)
            self._policies[documents] = text, fingerprint(text)
        return self._policies[documents]

    def rules(self, domain: Domain, advisory: bool) -> list[Grader]:
        """Return the graders that the domain gives to all of its tasks."""
        if (domain, advisory) not in self._rules:
            label = Path(f"the rules of the domain {domain.name}")
            document = Document(label, {"trajectory": domain.rules})
            entries = document.validate(Graders).trajectory
            rules = self.graders(entries, domain, domain.folder, document, ["trajectory"])
            if advisory:
                rules = [rule.model_copy(update={"required": False}) for rule in rules]
            self._rules[domain, advisory] = rules
        return self._rules[domain, advisory]

    def graders(
        self,
        graders: Sequence[Grader],
        domain: Domain,
        folder: Path,
        document: Document,
        at: Location,
    ) -> list[Grader]:
        """Resolve and check graders, since a rule about a tool that does not exist cannot fail."""
        found = []
        for index, grader in enumerate(graders):
            with document.blaming([*at, index]):
                if not self._app:  # whose tools are known only once it has offered them
                    self._check(grader, domain)
                grader.check_domain(domain)
                resolved = grader.resolved(folder)
                if isinstance(resolved, Python):
                    self._pin_version(resolved)
            found.append(resolved)
        return found

    def _check(self, grader: Grader, domain: Domain) -> None:
        for name, arguments in grader.tools():
            if name == HANDOFF:
                reject_unknown("argument", arguments, HANDOFF_ARGUMENTS)
            else:
                check_names(domain, name, arguments)
        if self._check_patterns:
            check_patterns(grader, domain)

    def _hash_domain(self, domain: Domain) -> str:
        if self._app:
            graded_by = {"writes", "outside", "ignore", "tool_error"}
            return fingerprint(self._app.model_dump(include=graded_by, exclude_defaults=True))
        functions: list[object] = []
        for tool in domain.tools.values():
            functions += [body for body in (tool.function, tool.stand_in) if body]
        # The code that calls a server is ours, and an upgrade must not change the suite's version.
        functions = [each for each in functions if not isinstance(each, RemoteTool)]
        search = domain.search_tools
        if search:  # whose code is ours too
            functions = [each for each in functions if each not in search.functions()]
            if home_of(search.knowledge.scoring.tokenize):
                functions.append(search.knowledge.scoring.tokenize)
        functions += domain.layers
        if not isinstance(domain.source, SqliteSource | ObjectSource | ReaderSource):
            functions.append(domain.source.start)
        code = self._version_of(functions, domain.origin)
        self.files.update(recording.path for recording in domain.recordings.values())
        parts: list[object] = [recording.content() for recording in domain.recordings.values()]
        # Two middleware from one factory differ only in the values that they hold.
        parts += [Describer().describe(layer) for layer in domain.layers]
        if search:
            parts += [search.knowledge.version, search.k]
            self.files.update(search.knowledge.files)
        schemas = [tool.schema for tool in domain.tools.values()]
        return fingerprint(code.own + code.imported, schemas, sorted(domain.ignore), *parts)

    def _pin_version(self, grader: Python) -> None:
        """Give a grader the version of its code as it was loaded, and work that out only once."""
        reference = None if isinstance(grader, PythonFunction) else grader.python
        key = reference or id(grader.function)
        if key not in self._grader_versions:
            self._grader_versions[key] = self._version_of([grader.function], reference)
        version = self._grader_versions[key]
        vars(grader)["version"] = version
        if not version.files:  # it is not the project's own
            return
        if key not in self._grader_data:
            self._grader_data[key] = DataFiles(grader.function, version.files)
        data = self._grader_data[key].given(grader.arguments)
        vars(grader)["data_files"] = data
        for file in data:
            watch_for(version.files, file)  # a module may have read it when it was imported
        self.files.update(data)

    def _version_of(self, functions: Sequence[object], reference: str | None) -> Version:
        """The file that a `file.py:name` reference names counts beside the functions' own."""
        source = (reference or "").rpartition(":")[0]
        named = [Path(source)] if source.endswith(".py") else []
        version = version_of(*functions, beside=named)
        self.files.update(named, version.files)
        return version


def check_names(domain: Domain, tool: str, arguments: Iterable[str] = ()) -> None:
    """Refuse an unknown tool or argument. The tool `*` stands for any."""
    tools = list(domain.tools.values())
    if tool != "*":
        reject_unknown("tool", [tool], domain.tools)
        tools = [domain.tools[tool]]
    known: list[str] = []
    for each in tools:
        known += each.schema["function"]["parameters"].get("properties", {})
    reject_unknown("argument", arguments, known)
