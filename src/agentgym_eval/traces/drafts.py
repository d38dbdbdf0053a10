"""Write a task that plays a conversation again."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml

from .._util.blocking import run_inline
from .._util.files import fingerprint
from ..domain import Domain
from ..episode import Episode
from ..errors import InputError, Unscored, clip, unknown
from ..message import Call, Json
from ..redaction import remember_environment, without_keys
from ..runs.ledger import Ledger
from ..runs.run import Run
from ..suites import load_suite
from ..task import Task
from ..trial import Action, Trial
from ..users import choose_user
from ..worlds import Seed, SqlWorld
from .checker import REVIEW, Facts, standing
from .draft_parts import Snapshot, Writing, draft_graders, relative
from .readers import NO_RESULT, Conversation, Traces
from .rules import Rules
from .scrubber import Scrubber

_HEADER = """\
# A draft, made from a conversation. Before you rely on it:
#  - confirm the graders: they describe what the agent did, less what a rule found wrong
#  - give it a right `reference`, so that `agentgym audit` can test it
#  - read it for personal details that were not recognised, such as addresses
"""


@dataclass(frozen=True)
class Draft:
    files: list[Path]
    """The task file, and then its seed if it has one."""
    id: str
    replaced: dict[str, int]
    """How many personal details of each kind."""
    replay: Trial
    """The conversation, played on the new task and graded by it."""
    differing: list[str]
    """The calls that gave another result in that replay."""


def draft_task(
    conversation: Conversation,
    rules: Rules,
    path: str | os.PathLike[str] | None = None,
    *,
    snapshot: str | os.PathLike[str] | None = None,
    keep_personal: bool = False,
) -> Draft:
    """Write a task file, by default into the suite's folder.

    The task starts from `snapshot`, a database as it was before the conversation; or, for a trial of one of the
    suite's tasks, from that task's world; or else from the recorded tool results.
    """
    if conversation.gap or not any(
        m.role == "user" and m.spoken for m in conversation.trial.messages
    ):
        raise InputError(
            f"cannot make a task of {conversation.id}: {conversation.gap or 'the user said nothing'}"
        )
    if rules.suite is None:
        raise InputError("a task needs a domain; name its suite")
    remember_environment()
    domain, id = rules.domain, f"incident-{fingerprint(conversation.id)[:8]}"
    file = Path(path) if path else _folder(rules.suite.source) / f"{id}.yaml"
    if file.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"the task file's name must end in .yaml, not {file.name}")
    origin = rules.suite.all_tasks.get(conversation.trial.task) if conversation.exported else None
    if origin and origin.start_version != conversation.start_version:
        origin = None  # it happened in another world
    if snapshot and (domain.state or domain.world):
        raise InputError(
            f"the domain {domain.name} has no database; leave out the snapshot to use recorded results"
        )
    world = (
        SqlWorld(Seed.load(Path(snapshot), domain.fill)) if snapshot else origin and origin.start
    )
    database = Snapshot(world) if isinstance(world, SqlWorld) else None

    trial, scrubber = rules.grade(conversation), Scrubber(keep=domain.tools)
    if not keep_personal:
        _teach(scrubber, trial)
        if database:
            database.teach(scrubber)
            database.scrub(scrubber)

    def clean(value: Any) -> Any:
        return without_keys(value if keep_personal else scrubber.scrub(value))

    trial = _cleaned(trial, clean)
    fields: Json = {
        "id": id,
        "domain": relative(domain.origin or domain.name, file.parent),
        "tags": ["draft"],
    }
    fields |= {"seed": file.with_suffix(".sql").name} if database else {}
    fields |= {"user": _user(trial)} | _recorded(trial, domain, everything=not database)
    fields |= _carried_over(origin, clean) if origin else {}
    fields |= draft_graders(
        conversation, trial, rules, origin, Writing(file.parent, clean), has_world=bool(database)
    )

    text = yaml.dump(
        fields,
        Dumper=_Dumper,
        sort_keys=False,
        allow_unicode=True,
        width=118,
        default_flow_style=None,
    )
    files = {file: _HEADER + text} | ({file.with_suffix(".sql"): str(database)} if database else {})
    replay = _write(files, trial)
    pairs = zip(trial.actions, replay.actions, strict=False)
    differing = [f"{old.call.name} at step {old.step}" for old, new in pairs if not _same(old, new)]
    return Draft(
        list(files),
        id,
        {kind: len(fakes) for kind, fakes in scrubber.fakes.items()},
        replay,
        differing,
    )


def _folder(source: str) -> Path:
    folder = Path(source)
    if not folder.is_absolute() or not folder.is_dir() or (folder / "db.json").exists():
        return Path()  # a bundled suite, one file, or another format's folder
    return Path(os.path.relpath(folder / "tasks" if (folder / "tasks").is_dir() else folder))


def _teach(scrubber: Scrubber, trial: Trial) -> None:
    for action in trial.actions:
        scrubber.learn(action.result.value, action.call.name)
        scrubber.learn(action.arguments)
    scrubber.learn([message.text for message in trial.messages if message.role != "tool"])


def _cleaned(trial: Trial, clean: Callable[[Any], Any]) -> Trial:
    def call(old: Call) -> Call:
        return Call.of(
            old.name, clean(old.arguments if old.malformed is None else old.malformed), old.id
        )

    messages = (
        replace(m, text=clean(m.text), calls=tuple(map(call, m.calls)), extra="")
        for m in trial.messages
    )
    return replace(trial, messages=tuple(messages))


def _user(trial: Trial) -> Json:
    """The turns are for the scripted user. A model plays from the goal, and from the facts that the agent used."""
    turns = [
        message.spoken for message in trial.messages if message.role == "user" and message.spoken
    ]
    later = "\n".join(turns[1:])
    given = ((name, value) for action in trial.actions for name, value in action.arguments.items())
    facts = {
        name: value
        for name, value in given
        if isinstance(value, str) and len(value) > 3 and value in later
    }
    return {"goal": turns[0]} | ({"facts": facts} if facts else {}) | {"script": tuple(turns)}


def _recorded(trial: Trial, domain: Domain, everything: bool) -> Json:
    entries: list[Json] = []
    for _, _, call, arguments, result in trial.actions:
        tool = domain.tools.get(call.name)
        if (
            tool
            and (everything or tool.recorded)
            and result.text != NO_RESULT
            and call.malformed is None
        ):
            reply = (
                {"result": result.value}
                if result.ok
                else {"error": result.text.removeprefix("Error: ")}
            )
            entry = {"name": call.name, "arguments": arguments} | reply
            if entries[-1:] != [entry] or tool.writes:
                entries.append(entry)
    return {"recorded": entries} if entries else {}


def _carried_over(task: Task, clean: Callable[[Any], Any]) -> Json:
    steps = [
        {"say": clean(s)}
        if isinstance(s, str)
        else {"name": s.name, "arguments": clean(s.arguments)}
        for s in task.solution
    ]
    fields: Json = {
        "reference": steps,
        "answer": clean(task.answer),
        "policy": clean(task.instructions) or None,
    }
    fields |= {
        "skip_failed_reference": task.skip_failed_reference,
        "now": task.now and task.now.isoformat(),
    }
    given = {name: value for name, value in fields.items() if value}
    return given | {"budgets": task.budgets.model_dump(exclude_none=True)}


def _write(files: dict[Path, str], trial: Trial) -> Trial:
    """Write the files and replay the trial on them. Nothing stays of a task that does not load."""
    written: list[Path] = []
    try:
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                written.append(path)
                file.write(text)
        return run_inline(_replay(trial, written[0]))
    except (OSError, InputError) as error:
        for path in written:
            path.unlink()
        why = (
            f"{error.filename}: {error.strerror}; name a new file with --out"
            if isinstance(error, OSError)
            else error
        )
        raise InputError(f"cannot write the task: {clip(str(why), 600)}") from None


async def _replay(trial: Trial, path: Path) -> Trial:
    suite = load_suite(path).with_judge(False)
    episode = Episode(
        suite.tasks[0], None if trial.alone else choose_user("scripted", suite.pins), seed=0
    )
    with suppress(Unscored):  # the episode has recorded the fault
        for message in trial.messages:
            if message.role != "tool":
                await episode.add(message, message.party)
    episode.end(trial.stop, trial.error)
    return await episode.trial()


def _same(old: Action, new: Action) -> bool:
    alike = old.result.value == new.result.value or old.result.text == new.result.text
    return old.result.text == NO_RESULT or (
        old.result.ok == new.result.ok and (alike or not old.result.ok)
    )


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_float(self, data: float) -> yaml.ScalarNode:
        text = f"{Decimal(repr(data)):f}"  # task files read 1e-05 as text
        return self.represent_scalar(
            "tag:yaml.org,2002:float", text if "." in text else f"{text}.0"
        )


# Each turn gets a line of its own.
_Dumper.add_representer(
    tuple, lambda dumper, items: dumper.represent_sequence("tag:yaml.org,2002:seq", items, False)
)
_Dumper.add_representer(float, _Dumper.represent_float)


def find(
    source: Path, rules: Rules, id: str | None, run: str | None, number: int | None
) -> Conversation:
    if source.suffix.lower() in (".db", ".sqlite", ".sqlite3"):
        return _stored(Ledger(source), id, run, number)
    if run or number:
        raise InputError(
            "--run and --trial choose from a ledger, whose name ends in .db; for traces, give --id"
        )
    return _worst(Traces(source), rules, source) if id is None else _named(Traces(source), id)


def _named(conversations: Traces, id: str) -> Conversation:
    others = []
    for conversation in conversations:
        if conversation.id == id:
            return conversation
        others.append(conversation.id)
    raise InputError(unknown("conversation", id, others))


def _worst(conversations: Traces, rules: Rules, source: Path) -> Conversation:
    """The first that failed, or else the first that is flagged, or else the only one."""
    flagged = conversation = None
    for conversation in conversations:
        trial = rules.grade(conversation)
        if trial.outcome == "failed":
            return conversation
        if not flagged and not conversation.gap and any(score.failed for score in trial.scores):
            flagged = conversation
    only = conversation if conversations.intake.conversations == 1 else None
    if chosen := flagged or only:
        return chosen
    raise InputError(f"nothing in {source} is flagged; choose one with --id")


def _stored(ledger: Ledger, id: str | None, run: str | None, number: int | None) -> Conversation:
    if run is None and id and (seen := standing(ledger).get(id)):
        run = seen.run
    stored = Run(ledger, run)
    if id is None:
        suspects = [a for a in stored.results if a.outcome == "failed"]
        suspects = suspects or [a for a in stored.results if REVIEW in a.figures["scores"]]
        if not suspects:
            raise InputError(
                f"nothing in run {stored.id} failed or is flagged; choose one with --id"
            )
        id = suspects[0].task
    failed = (a.number for a in stored.results if a.task == id and a.outcome == "failed")
    trial = stored.trial(id, number or next(failed, None))
    if "monitor" in stored.plan:
        whole = Facts(*stored.plan["monitor"]["conversations"][id]).size
        return Conversation(id, trial, gap="" if whole else trial.reason)
    start = stored.plan["start_versions"].get(id)
    return Conversation(
        f"{stored.id}/{id}/{trial.number}", trial, exported=True, start_version=start
    )
