"""Build all that a suite holds from its definition."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, cast

from pydantic import ConfigDict

from .._util.documents import OneOrMore, Spec, Text
from ..errors import InputError
from ..graders import Rubric, named
from ..message import Json
from ..models import Model
from ..task import Definition, Task, Tier
from ..users import DEFAULT_MODELS, PROMPTS, Casting, Pins, read_personas, read_prompt
from .builder import SuiteBuilder
from .files import PERSONA_FILES, SuiteDefinition
from .templates import Template, is_template
from .training import Training

if TYPE_CHECKING:
    from ..apps.domain import AppDomain


class Contents(TypedDict):
    """The attributes of a `Suite` that follow from its definition. That class describes them."""

    name: str
    tasks: tuple[Task, ...]
    all_tasks: dict[str, Task]
    label: str | None
    default_split: str | None
    user: str | Model | None
    pins: Pins
    pinned_judge: tuple[Model, ...]
    bundled: bool
    trusted: bool
    training: Training | None
    app: "AppDomain | None"
    definition: SuiteDefinition
    files: list[Path]


def build_contents(definition: SuiteDefinition) -> Contents:
    """Return the attributes of the `Suite` that a definition describes."""
    builder = SuiteBuilder(definition)
    defaults = builder.defaults
    manifest, folder, _ = definition.manifest

    persona_files = _persona_files(definition.home)
    personas = [persona for file in persona_files for persona in read_personas(file).values()]
    casting = Casting(tuple(personas))
    tasks = _build_tasks(definition, builder, casting)
    domains = {task.domain for task in tasks.values()}

    with manifest.blaming(["user"]):
        users = [_read_user(user) for user in defaults.user]
    if all(domain.alone for domain in domains) and "scripted" not in users:
        users.insert(0, "none")
    models = tuple(user for user in users if isinstance(user, Model))
    with manifest.blaming(["judge"]):
        judges = tuple(map(Model.of, defaults.judge))
    files = [*definition.paths, *builder.resources.files, *persona_files]
    prompt = None
    if defaults.user_prompt:
        files.append(folder / defaults.user_prompt)
        is_bundled = defaults.user_prompt in PROMPTS
        with manifest.blaming(["user_prompt"]):
            prompt = read_prompt(defaults.user_prompt if is_bundled else files[-1])

    training = None
    has_own_split = any("train" in task.splits for task in tasks.values())
    if (
        len(domains) == 1
        and not defaults.app
        and (definition.bundled or not (has_own_split or definition.foreign))
    ):
        training = Training(domains.pop(), builder)
    # A bundled suite pins its user's model, but nothing is spent on it unless the caller asks.
    chooses_user = users and (users[0] == "none" or not definition.bundled)
    return {
        "name": defaults.name or definition.name,
        "tasks": tuple(tasks.values()),
        "all_tasks": tasks,
        "label": defaults.version,
        "default_split": defaults.split,
        "user": users[0] if chooses_user else None,
        "pins": Pins(models or DEFAULT_MODELS, prompt, casting),
        "pinned_judge": judges,
        "bundled": definition.bundled,
        "trusted": definition.bundled or defaults.generated,
        "training": training,
        "app": cast("AppDomain", builder.domain) if defaults.app else None,
        "definition": definition._replace(tasks=()),
        "files": files,
    }


def _persona_files(home: Path | None) -> list[Path]:
    if home is None:
        return []
    return [home / name for name in PERSONA_FILES if (home / name).is_file()]


def _read_user(user: str | Json) -> str | Model:
    if isinstance(user, str) and user in ("scripted", "none"):
        return user
    return Model.of(user)


def _build_tasks(
    suite: SuiteDefinition, builder: SuiteBuilder, casting: Casting
) -> dict[str, Task]:
    tasks: dict[str, Task] = {}
    templates: set[str] = set()
    for given in suite.tasks:
        place = suite.manifest
        if isinstance(given, Task):
            built = [given.with_judge(None)]
        elif is_template(given):
            place, template = given, Template(given)
            if template.name in templates:
                problem = f"another template already has the id {template.name!r}"
                raise place.document.error([*place.location, "id"], problem)
            templates.add(template.name)
            built = list(_build_rows(template, builder, casting))
        elif builder.defaults.generated:
            place, built = given, [_build_later(given, builder)]
        else:
            place, built = given, [_build_now(given, builder, casting)]
        for task in built:
            if task.id in tasks:
                problem = f"another task already has the id {task.id!r}"
                raise place.document.error([*place.location, "id"], problem)
            tasks[task.id] = task
    return tasks


def _build_now(definition: Definition, builder: SuiteBuilder, casting: Casting) -> Task:
    task = builder.build(definition)
    if task.scenario.persona:
        with definition.document.blaming([*definition.location, "user", "persona"]):
            casting.pick(task.scenario.persona, seed=0)
    return task


def _build_rows(template: Template, builder: SuiteBuilder, casting: Casting) -> Iterator[Task]:
    for id, definition in template.tasks(builder).items():
        try:
            task = _build_now(definition, builder, casting)
        except InputError as error:
            raise InputError(f"{error} (in the task {id})") from error.__cause__
        task.template = template.name
        yield task


class _Part(Spec):
    model_config = ConfigDict(extra="ignore")


class _Judged(_Part):
    judge: tuple[Rubric, ...] = ()


class _Heading(_Part):
    """The fields by which tasks are selected."""

    id: Text
    domain: Text | None = None
    tier: Tier | None = None
    split: OneOrMore[Text] = ()
    tags: tuple[Text, ...] = ()
    graders: _Judged


def _build_later(definition: Definition, builder: SuiteBuilder) -> Task:
    """A generated task is built when it is first used, so that a large suite loads quickly."""
    heading = definition.document.validate(_Heading, definition.location)
    if heading.domain:
        return builder.build(definition)
    task = Task.with_attributes(
        id=heading.id,
        domain=builder.default_domain(),
        tier=heading.tier or builder.defaults.tier,
        splits=heading.split,
        tags=heading.tags,
        rubrics=named(heading.graders.judge),
    )
    task.resolve_later(partial(builder.build, definition))
    return task
