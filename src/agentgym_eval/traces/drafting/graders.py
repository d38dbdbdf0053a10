"""The graders of a task that is made from a conversation."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from ...core.files import fingerprint
from ...core.message import Json
from ...core.trial import Trial
from ...graders import Grader
from ...graders.calls import NeverCall
from ...task import Task
from ..monitoring import Rules
from ..reading import Conversation

_SECTIONS = dict.fromkeys(["matches_reference", "says", "sql", "answer_schema"], "outcome") | {"rubric": "judge"}
_NEED_WORLD = ("own_account", "python")


@dataclass(frozen=True)
class Writing:
    """Turns a grader back into its entry, for a file in `folder` and without personal details."""

    folder: Path
    clean: Callable[[Any], Any]

    def entry(self, grader: Grader) -> Json:
        fields = grader.model_dump(mode="json", exclude_defaults=True)
        function = {"python": relative(fields["python"], self.folder)} if "python" in fields else {}
        entry: Json = {grader.kind: None} | self.clean(fields) | function
        return entry


def draft_graders(
    conversation: Conversation, trial: Trial, rules: Rules, origin: Task | None, writing: Writing, has_world: bool
) -> Json:
    """The fields of the task file that decide a pass. `trial` is the conversation's, graded and cleaned."""
    inherited = dict(list(rules.graders.items())[len(rules.added) :])  # every task gets these from its domain
    advisory, entries = False, list[Json]()
    if origin:
        graders = list(origin.graders.values())
        own = graders[: len(graders) - len(inherited)]
        advisory = [rule.required for rule in graders[len(own) :]] != [rule.required for rule in inherited.values()]
        own += origin.rubrics.values()
    else:
        # A rule that was only advisory decides the pass of the task that is about breaking it.
        broken = {score.name for score in trial.scores if score.failed and not score.required}
        own = [g.model_copy(update={"required": True}) for name, g in rules.graders.items() if name in broken]
        own = [g for g in own + rules.added if has_world or g.kind != "own_account"]
        entries += _drafted(trial, rules)
        judged_wrong = (score for score in conversation.trial.scores if score.case and score.failed)
        entries += [{"rubric": orjson.loads(score.case)["rubric"]} for score in judged_wrong]
    if not (has_world or advisory) and any(rule.kind in _NEED_WORLD for rule in inherited.values()):
        # They could never be scored, and so neither could the task. The domain's other rules still count.
        advisory = True
        own += [rule for rule in inherited.values() if rule.required and rule.kind not in _NEED_WORLD]

    sections: dict[str, list[Json]] = {}
    for entry in {fingerprint(entry): entry for entry in [*map(writing.entry, own), *entries]}.values():
        sections.setdefault(_SECTIONS.get(next(iter(entry)), "trajectory"), []).append(entry)
    return ({"advisory_rules": True} if advisory else {}) | {"graders": sections}


def _drafted(trial: Trial, rules: Rules) -> list[Json]:
    """The calls that worked and broke no rule must be made, and no write or loop goes on for longer than it should."""
    banned = [p for rule in rules.graders.values() if isinstance(rule, NeverCall) for p in rule.never_call]
    world_rules = {name for name, rule in rules.graders.items() if rule.kind in _NEED_WORLD}
    wrong_steps = {score.step for score in trial.scores if score.failed and score.name in world_rules}
    own = [((a.call.name, fingerprint(a.arguments)), a) for a in trial.actions if a.by == "agent"]
    worked = {key: action for key, action in own if action.result.ok}
    tools = {name: tool for name, tool in rules.domain.tools.items() if not tool.hands_over}
    fine = [a for a in worked.values() if a.call.name in tools and a.step not in wrong_steps]
    fine = [a for a in fine if not any(pattern.fits(a, rules.domain) for pattern in banned)]
    writes = [a for a in fine if tools[a.call.name].writes]
    needed: list[object] = [*dict.fromkeys(a.call.name for a in fine if not tools[a.call.name].writes)]
    needed += [{"name": a.call.name, "arguments": a.arguments} for a in writes]
    drafted: list[Json] = [{"must_call": needed}] if needed else []
    drafted += [{"max_calls": dict(Counter(a.call.name for a in writes))}] if writes else []
    if trial.measures["loops"]:
        drafted.append({"max_calls": len({key for key, _ in own}) + 1})
    return drafted or [{"max_turns": max(len(trial.said), 1)}]


def relative(reference: str, folder: Path) -> str:
    source, _, name = reference.rpartition(":")
    if not source.endswith(".py"):
        return reference
    return f"{Path(os.path.relpath(source, folder.resolve())).as_posix()}:{name}"
