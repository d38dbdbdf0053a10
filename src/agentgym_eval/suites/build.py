"""Resolve the names and paths in a task file."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from ..core.documents import Document, Location
from ..core.errors import InputError, unknown
from ..core.files import fingerprint, read_text
from ..core.imports import anchor, source_version
from ..core.message import Call
from ..domain import Domain, load_domain
from ..graders import Says
from ..task import Task
from ..worlds import Seed, SqlWorld
from .schema import SuiteFile, TaskFile

_TASK = TypeAdapter(TaskFile)


class TaskBuilder:
    """Builds the tasks of one suite, loading each domain, seed and policy once."""

    def __init__(self, manifest: Document, defaults: SuiteFile) -> None:
        self.files: set[Path] = set()
        self._manifest, self._defaults = manifest, defaults
        self._domain, self._seed, self._policy = (
            cache(self._load_domain),
            cache(self._load_seed),
            cache(self._read),
        )

    def build(self, document: Document, at: Location) -> Task:
        spec = document.validate(_TASK, at)

        def resolve(field: str, load: Callable[[Any, Path], Any]) -> Any:
            """Load a field from the task or else from the suite, and blame that file if it fails."""
            own = getattr(spec, field) or not getattr(self._defaults, field)
            file, source, where = (document, spec, at) if own else (self._manifest, self._defaults, ())
            try:
                return load(getattr(source, field), file.path.parent)
            except InputError as error:
                raise file.error([*where, field], str(error)) from None

        domain, domain_version = resolve("domain", self._domain)
        seed = resolve("seed", lambda name, folder: self._seed(domain, folder / name if name else domain.seed))
        policy, policy_version = resolve(
            "policy", lambda name, folder: self._policy(folder / name if name else domain.policy)
        )
        lenient = bool(spec.skip_failed_reference or self._defaults.skip_failed_reference)
        for index, call in enumerate(spec.reference):
            if call.name not in domain.tools:
                raise document.error([*at, "reference", index], unknown("tool", call.name, domain.tools))

        graders = spec.graders.named()
        facts = [fact for grader in graders.values() if isinstance(grader, Says) for fact in grader.says]
        budgets = self._defaults.budgets.override(spec.budgets)
        content = spec.model_dump(include={"id", "user", "reference", "answer"}, exclude_defaults=True)
        return Task(
            id=spec.id,
            domain=domain,
            instructions=policy,
            start=SqlWorld(seed),
            scenario=spec.user,
            reference=tuple(Call.of(call.name, call.arguments) for call in spec.reference),
            answer=spec.answer or (f"That is done: {'; '.join(facts)}." if facts else "That is done."),
            skip_failed_reference=lenient,
            graders=graders,
            budgets=budgets,
            trials=spec.trials or self._defaults.trials or 1,
            splits=spec.split,
            version=fingerprint(content, budgets.model_dump(), domain_version, seed.version, policy_version),
        )

    def _load_domain(self, reference: str | None, folder: Path) -> tuple[Domain, str]:
        if not reference:
            raise InputError("no domain is named, here or in suite.yaml")
        reference = anchor(reference, folder)
        domain = load_domain(reference)
        self.files.add(Path(reference.rpartition(":")[0] or __file__))
        tools = domain.tools.values()
        code = source_version(*(tool.function for tool in tools))
        return domain, fingerprint(code, [tool.schema for tool in tools], sorted(domain.ignore))

    def _load_seed(self, domain: Domain, path: Path | None) -> Seed:
        seed = Seed.load(path, domain.fill, domain.foreign_keys)
        self.files.update([path, Path(f"{path}-wal")] if path else [])
        names = [*seed.tables, *(f"{t.name}.{column}" for t in seed.tables.values() for column in t.columns)]
        for name in sorted(domain.ignore.difference(names)):
            raise InputError(f"the domain ignores an {unknown('table or column', name, names)}")
        return seed

    def _read(self, policy: Path | str) -> tuple[str, str]:
        if isinstance(policy, Path):
            self.files.add(policy)
            policy = read_text(policy)
        return policy.strip(), fingerprint(policy.strip())
