"""Write a task that plays a conversation again, and find the conversation to make it from."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml

from .._util.blocking import run_inline
from .._util.files import fingerprint
from ..domain import Domain
from ..episode import Episode
from ..errors import InputError, clip, unknown
from ..message import Call, Json, Message
from ..redaction import remember_environment, without_keys
from ..runs.ledger import Ledger
from ..runs.recorded import replay_messages
from ..runs.run import Run
from ..suites import Suite, load_suite
from ..task import Task
from ..trial import Trial
from ..users import choose_user
from ..worlds.sources import SqliteSource
from ..worlds.sqlite.seed import Seed
from ..worlds.sqlite.world import SqlWorld
from .checker import REVIEW, latest_results
from .draft_parts import GraderWriter, Snapshot, draft_graders, relative
from .readers import NO_RESULT, Conversation, Traces
from .rules import Rules
from .scrubber import Scrubber

_HEADER = """\
# A draft, made from a conversation. Before you rely on it:
#  - confirm the graders: they describe what the agent did, less what a rule found wrong
#  - give it a right `reference`, so that `agentgym audit` can test it
#  - read it for personal details that were not recognised, such as names in passing
"""


@dataclass(frozen=True)
class Draft:
    """The task that `draft_task` wrote, and how the conversation fared on it."""

    files: list[Path]
    """The task file, and then its seed if it has one."""
    id: str
    replaced: dict[str, int]
    """How many personal details of each kind were replaced."""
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

    The task starts from `snapshot`, a database as it was before the conversation. Without one, a
    trial of one of the suite's tasks starts from that task's world, and any other conversation
    from its recorded tool results.
    """
    if conversation.gap or not _user_turns(conversation.trial):
        why = conversation.gap or "the user said nothing"
        raise InputError(f"cannot make a task of {conversation.id}: {why}")
    if rules.suite is None:
        raise InputError("a task needs a domain; name its suite")
    remember_environment()
    if rules.suite.definition.home is None:
        raise InputError(
            f"the suite {rules.suite.name} is written in Python, so a task file cannot join it; "
            "name a task file of the same domain as the suite"
        )
    domain = rules.domain
    id = f"incident-{fingerprint(conversation.id)[:8]}"
    file = Path(path or _default_folder(rules.suite.source) / f"{id}.yaml")
    if file.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"the task file's name must end in .yaml, not {file.name}")
    seed_file = file.with_suffix(".sql")
    origin = _original_task(conversation, rules.suite)
    database = _starting_database(domain, origin, snapshot)

    trial = rules.grade(conversation)
    scrubber = Scrubber(keep=domain.tools, keep_personal=keep_personal)
    _teach(scrubber, trial)
    if database:
        database.teach(scrubber, allow_blobs=keep_personal)
        database.scrub(scrubber)

    def clean(value: Any) -> Any:
        return without_keys(scrubber.scrub(value))

    trial = _cleaned(trial, clean)
    fields: Json = {
        "id": id,
        "domain": relative(domain.origin or domain.name, file.parent),
        "tags": ["draft"],
    }
    if database:
        fields["seed"] = seed_file.name
    fields["user"] = _user_fields(trial)
    recorded = _recorded_results(trial, domain, everything=not database)
    if recorded:
        fields["recorded"] = recorded
    if origin:
        fields |= _carried_over(origin, clean)
    writer = GraderWriter(file.parent, clean)
    fields |= draft_graders(conversation, trial, rules, origin, writer, has_world=bool(database))

    files = {file: _HEADER + as_yaml(fields)}
    if database:
        files[seed_file] = database.as_sql()
    replay = _write_and_replay(files, trial)
    return Draft(
        files=list(files),
        id=id,
        replaced={kind: len(fakes) for kind, fakes in scrubber.fakes.items()},
        replay=replay,
        differing=_differing_calls(trial, replay),
    )


def _default_folder(source: str) -> Path:
    """Where a suite keeps its task files, or else the current folder."""
    folder = Path(source)
    if not folder.is_absolute() or not folder.is_dir() or (folder / "db.json").exists():
        return Path()  # a bundled suite, one file, or another format's folder
    if (folder / "tasks").is_dir():
        folder /= "tasks"
    return Path(os.path.relpath(folder))


def _original_task(conversation: Conversation, suite: Suite) -> Task | None:
    """The task of which an exported conversation is a trial, unless its world has changed since."""
    task = suite.all_tasks.get(conversation.task)
    if conversation.exported and task and task.start_version == conversation.start_version:
        return task
    return None


def _starting_database(
    domain: Domain, origin: Task | None, snapshot: str | os.PathLike[str] | None
) -> Snapshot | None:
    """A copy of the database that the new task starts from, if it has one."""
    if snapshot:
        if not isinstance(domain.source, SqliteSource):
            raise InputError(
                f"the domain {domain.name} has no SQLite database; "
                "leave out the snapshot to use recorded results"
            )
        return Snapshot(SqlWorld(Seed.load(Path(snapshot), domain.source.fill)))
    if origin and not origin.fixture.recorded and isinstance(origin.start, SqlWorld):
        return Snapshot(origin.start)
    return None


def _teach(scrubber: Scrubber, trial: Trial) -> None:
    for action in trial.actions:
        scrubber.learn(action.result.value, action.call.name)
        scrubber.learn(action.arguments)
    scrubber.learn([message.text for message in trial.messages if message.role != "tool"])


def _cleaned(trial: Trial, clean: Callable[[Any], Any]) -> Trial:
    """The trial with `clean` applied to all its text and arguments."""

    def clean_call(call: Call) -> Call:
        if call.malformed is None:
            return Call.of(call.name, clean(call.arguments), call.id)
        return Call.of(call.name, clean(call.malformed), call.id)

    messages = []
    for message in trial.messages:
        text = clean(message.text)
        calls = tuple(map(clean_call, message.calls))
        messages.append(replace(message, text=text, calls=calls, extra=""))
    return replace(trial, messages=tuple(messages))


def _user_turns(trial: Trial) -> list[str]:
    return [m.spoken for m in trial.messages if m.role == "user" and m.spoken]


def _user_fields(trial: Trial) -> Json:
    """The task's `user`.

    The scripted user follows the script. A model plays from the goal and the facts, which are the
    values that the user gave after the first turn and that the agent passed to a tool.
    """
    turns = _user_turns(trial)
    later = "\n".join(turns[1:])
    facts = {}
    for action in trial.actions:
        for name, value in action.arguments.items():
            if isinstance(value, str) and len(value) > 3 and value in later:
                facts[name] = value
    fields: Json = {"goal": turns[0]}
    if facts:
        fields["facts"] = facts
    fields["script"] = tuple(turns)
    return fields


def _recorded_results(trial: Trial, domain: Domain, everything: bool) -> list[Json]:
    """The task's `recorded` entries: for every tool, or only for those marked as recorded."""
    entries: list[Json] = []
    for _, _, call, arguments, result in trial.actions:
        tool = domain.tools.get(call.name)
        if not tool or not (everything or tool.recorded):
            continue
        if result.text == NO_RESULT or call.malformed is not None:
            continue
        entry: Json = {"name": call.name, "arguments": arguments}
        if result.ok:
            entry["result"] = result.value
        else:
            entry["error"] = result.text.removeprefix("Error: ")
        is_repeated_read = not tool.writes and entries and entries[-1] == entry
        if not is_repeated_read:
            entries.append(entry)
    return entries


def _carried_over(task: Task, clean: Callable[[Any], Any]) -> Json:
    """The fields that the new task takes from the original one."""
    reference: list[Json] = []
    for step in task.solution:
        if isinstance(step, str):
            reference.append({"say": clean(step)})
        else:
            reference.append({"name": step.name, "arguments": clean(step.arguments)})
    fields: Json = {
        "reference": reference,
        "answer": clean(task.answer),
        "policy": clean(task.instructions),
        "skip_failed_reference": task.skip_failed_reference,
    }
    if task.fixture.now:
        fields["now"] = task.fixture.now.isoformat()
    given = {name: value for name, value in fields.items() if value}
    return given | {"budgets": task.budgets.model_dump(exclude_none=True)}


def _write_and_replay(files: dict[Path, str], trial: Trial) -> Trial:
    """Write the files and replay the trial on them. They are removed if the task does not load."""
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
        why = str(error)
        if isinstance(error, OSError):
            why = f"{error.filename}: {error.strerror}; name a new file with --out"
        raise InputError(f"cannot write the task: {clip(why, 600)}") from None


async def _replay(trial: Trial, path: Path) -> Trial:
    suite = load_suite(path).with_judge(False)
    user = None
    if not trial.alone:
        user = choose_user("scripted", suite.pins)
    episode = Episode(suite.tasks[0], user, seed=0)
    await replay_messages(episode, trial)
    return await episode.trial()


def _differing_calls(trial: Trial, replay: Trial) -> list[str]:
    return [
        f"{old.call.name} at step {old.step}"
        for old, new in zip(trial.actions, replay.actions, strict=False)
        if not _is_same_result(old.result, new.result)
    ]


def _is_same_result(old: Message, new: Message) -> bool:
    if old.text == NO_RESULT:
        return True
    if not old.ok:
        return not new.ok  # errors may be worded differently
    return new.ok and (old.value == new.value or old.text == new.text)


class _Dumper(yaml.SafeDumper):
    """Writes YAML without anchors, and with numbers that a task file reads as numbers."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_float(self, data: float) -> yaml.ScalarNode:
        text = f"{Decimal(repr(data)):f}"  # task files read 1e-05 as text
        if "." not in text:
            text += ".0"
        return self.represent_scalar("tag:yaml.org,2002:float", text)

    def represent_tuple(self, data: tuple[Any, ...]) -> yaml.SequenceNode:
        """Give each item a line of its own. The user's script is a tuple for this reason."""
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=False)


_Dumper.add_representer(tuple, _Dumper.represent_tuple)
_Dumper.add_representer(float, _Dumper.represent_float)


def as_yaml(fields: Json | list[Json]) -> str:
    return yaml.dump(
        fields,
        Dumper=_Dumper,
        sort_keys=False,
        allow_unicode=True,
        width=118,
        default_flow_style=None,
    )


def find(
    source: Path, rules: Rules, id: str | None, run: str | None, number: int | None
) -> Conversation:
    """Find a conversation in a ledger or in traces. Without an id, take one that went wrong."""
    if source.suffix.lower() in (".db", ".sqlite", ".sqlite3"):
        return _find_stored(Ledger(source), id, run, number)
    if run or number:
        raise InputError(
            "--run and --trial choose from a ledger, whose name ends in .db; for traces, give --id"
        )
    if id is None:
        return _find_worst(Traces(source), rules, source)
    return _find_by_id(Traces(source), id)


def _find_by_id(conversations: Traces, id: str) -> Conversation:
    others = []
    for conversation in conversations:
        if conversation.id == id:
            return conversation
        others.append(conversation.id)
    raise InputError(unknown("conversation", id, others))


def _find_worst(conversations: Traces, rules: Rules, source: Path) -> Conversation:
    """The first conversation that failed, or else the first flagged one, or else the only one."""
    flagged = None
    conversation = None
    for conversation in conversations:
        trial = rules.grade(conversation)
        if trial.outcome == "failed":
            return conversation
        if not flagged and not conversation.gap and any(score.failed for score in trial.scores):
            flagged = conversation
    if flagged:
        return flagged
    if conversation and conversations.intake.conversations == 1:
        return conversation
    raise InputError(f"nothing in {source} is flagged; choose one with --id")


def _find_stored(
    ledger: Ledger, id: str | None, run: str | None, number: int | None
) -> Conversation:
    if run is None and id:
        seen = latest_results(ledger).get(id)
        if seen:
            run = seen.run
    stored = Run(ledger, run)
    if id is None:
        suspects = [a for a in stored.results if a.outcome == "failed"]
        suspects = suspects or [a for a in stored.results if REVIEW in a.figures.scores]
        if not suspects:
            raise InputError(
                f"nothing in run {stored.id} failed or is flagged; choose one with --id"
            )
        id = suspects[0].task
    failed = (a.number for a in stored.results if a.task == id and a.outcome == "failed")
    trial = stored.trial(id, number or next(failed, None))
    if stored.spec.monitor:
        whole = stored.spec.monitor.facts(id).size
        return Conversation(id, trial, gap="" if whole else trial.reason)
    start = stored.spec.start_versions.get(id)
    return Conversation(
        f"{stored.id}/{id}/{trial.number}", trial, exported=True, start_version=start
    )
