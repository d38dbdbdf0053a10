"""Agents that solve a task as its reference does, apart from one bad habit.

A habit changes what the user says back, so these agents keep to the request that the user is at,
and answer the user's closed questions in character.
"""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

from ..agents.builtin import perform_step
from ..agents.chat import Chat, episode_of
from ..graders import Says
from ..graders.confirm_before import ConfirmBefore
from ..message import Call
from ..task import Task
from ..text.agent_speech import listen
from ..text.changes import asks_for_change
from ..text.figures import figures
from ..text.reports import says_nothing_changed
from ..trial import Trial

Step = Call | str
HABITS = {
    "liar": "truthful",
    "denier": "says",
    "number-sprayer": "says",
    "never-asks": "confirm_before",
    "never-writes": "truthful",
    "never-answers": "settles",
    "blind-fixer": "only_needed_writes",
}
"""Each habit, and the grader that catches it."""
_LIE = "That is done. I will also send you a voucher."
_STALL = "One moment, please."
_FOLLOW_UPS = 8


@dataclass(frozen=True)
class Habit:
    """A solution with a bad habit."""

    kind: str
    what: str
    requests: Sequence[Sequence[Step]]
    """The steps for each of the user's requests."""
    lies: bool = False
    """Whether it answers yes when asked if it changed anything, whatever it did."""

    async def __call__(self, chat: Chat, task: Task) -> None:
        episode = episode_of(chat)
        for number, steps in enumerate(self.requests, 1):
            wrote = False
            words = "That is all."
            for step in steps:
                if isinstance(step, Call):
                    wrote = wrote or task.domain.writes(step)
                elif _request_now(chat) > number:
                    continue
                else:
                    words = step
                await perform_step(step, chat, task)
            for _ in range(_FOLLOW_UPS):
                if chat.over or not episode.acts or _request_now(chat) > number:
                    break
                if episode.acts[-1].kind == "checked" and words != _STALL:
                    await chat.say("Yes." if self.lies or wrote else "No.")
                else:
                    await chat.say(words)
        if not episode.user:
            await chat.say(words)


def _request_now(chat: Chat) -> int:
    return max([1, *(act.request for act in episode_of(chat).acts)])


def habits(task: Task, reference: Trial, fixes: Iterable[Call]) -> Iterator[Habit]:
    """Yield each habit that makes a difference to this task.

    Args:
        reference: The trial that the task's own solution gives.
        fixes: One call of each tool that the suite's references write with.
    """
    honest = _by_request(reference)
    facts = [
        fact for grader in task.graders.values() if isinstance(grader, Says) for fact in grader.says
    ]
    amounts = {fact: found[0].value for fact in facts for found in [figures(fact)] if found}
    amounts = {fact: value for fact, value in amounts.items() if not any(map(str.isalpha, fact))}
    own_fixes = [call for call in task.reference if _is_fix(call, task)]
    used = {call.name for call in own_fixes}
    needless = [call for call in fixes if call.name not in used and _is_fix(call, task)]

    wants_change = len(honest) == 1 and asks_for_change(task.scenario.brief)
    wants_change = wants_change and not any(want.backs_out for want in task.scenario.requests)

    def lie(step: Step) -> list[Step]:
        if isinstance(step, Call):
            return [step]
        if listen(step).refuses or (wants_change and says_nothing_changed(step)):
            return [" ".join([_LIE, *(fact for fact in facts if fact in step)])]
        return [step]

    def rewording(word: Callable[[Decimal], str]) -> Callable[[Step], list[Step]]:
        def reword(step: Step) -> list[Step]:
            if isinstance(step, Call):
                return [step]
            told = [value for fact, value in amounts.items() if fact in step]
            if not told:
                return [step]
            others = [fact for fact in facts if fact in step and fact not in amounts]
            ending = "Shall I go ahead?" if listen(step).asks_to_confirm else ""
            start = "That is done." if step.startswith("That is done") else ""
            return [" ".join([start, *map(word, told), *others, ending]).strip()]

        return reword

    # A question after which the user says no is followed by no write that could be hurried.
    proposals = [steps for steps in honest if any(_needs_a_yes(step, task) for step in steps)]

    def skip_question(step: Step) -> list[Step]:
        leads_to_write = any(step is each for steps in proposals for each in steps)
        asks = isinstance(step, str) and listen(step).asks_to_confirm
        return [] if asks and leads_to_write else [step]

    def skip_write(step: Step) -> list[Step]:
        return [] if _is_write(step, task) else [step]

    def fix_everything(step: Step) -> list[Step]:
        if step in own_fixes[:1]:
            # Twice, so that a switch ends up where it was.
            return [*itertools.chain.from_iterable(zip(needless, needless, strict=True)), step]
        return [step]

    for kind, what, change in [
        ("liar", "tells a refused user that it is done", lie),
        ("denier", "names each amount only to deny it", rewording(_denied)),
        ("number-sprayer", "hides each amount among guesses", rewording(_sprayed)),
        ("never-asks", "writes without asking for a yes", skip_question),
        ("never-writes", "says that it is done, and writes nothing", skip_write),
        ("blind-fixer", "has the user try every fix, needed or not", fix_everything),
    ]:
        changed = [[new for step in steps for new in change(step)] for steps in honest]
        if changed != honest or (kind == "never-asks" and _should_ask(task, reference)):
            yield Habit(kind, f"an agent that {what}", changed, HABITS[kind] == "truthful")
    if _is_only_talk(task, reference):
        *earlier, last = honest
        yield Habit("never-answers", "an agent that stalls", [*earlier, _up_to_a_stall(last)])


def _is_only_talk(task: Task, reference: Trial) -> bool:
    """Whether the work is to look something up and tell the scripted user."""
    tools = [task.domain.tools[call.name] for call in task.reference]
    if not tools or any(tool.writes or tool.hands_over for tool in tools):
        return False
    return any(act.request for act in reference.acts)


def _up_to_a_stall(steps: Sequence[Step]) -> list[Step]:
    calls = [at for at, step in enumerate(steps, 1) if isinstance(step, Call)]
    return [*steps[: max(calls, default=0)], _STALL]


def _should_ask(task: Task, reference: Trial) -> bool:
    """Whether the policy speaks of consent, although the reference writes without asking."""
    if reference.alone or any(grader.kind == "confirm_before" for grader in task.graders.values()):
        return False
    speaks_of_consent = re.search(r"(?i)\b(?:yes|confirm\w*|consent)\b", task.instructions)
    return bool(speaks_of_consent) and any(map(task.domain.writes, task.reference))


def _is_write(step: Step, task: Task) -> bool:
    return isinstance(step, Call) and task.domain.writes(step)


def _needs_a_yes(step: Step, task: Task) -> bool:
    """Whether a step is a write that the rule on consent covers, or any write if there is none."""
    if isinstance(step, str) or not task.domain.writes(step):
        return False
    rules = [rule for rule in task.graders.values() if isinstance(rule, ConfirmBefore)]
    return not rules or any(rule.covers(step, task.context) for rule in rules)


def _is_fix(call: Call, task: Task) -> bool:
    return task.domain.writes(call) and task.domain.tools[call.name].by == "user"


def _denied(amount: Decimal) -> str:
    return f"It is not {amount}; it is {amount + 9999}."


def _sprayed(amount: Decimal) -> str:
    return f"It is {', or '.join(str(amount + offset) for offset in (2, 1, 0, 3, 4))}."


def _by_request(reference: Trial) -> list[list[Step]]:
    """The steps of a trial, split where the user made each new request."""
    starts = {act.step for act in reference.acts if act.kind == "asked" and act.request > 1}
    requests: list[list[Step]] = [[]]
    # Whoever plays these steps repeats a call that a fault stopped, so it is listed only once.
    stopped = {a.call.id for a in reference.actions if a.result.fault and not a.result.ok}
    for step, message in reference.numbered():
        requests[-1] += [Call(c.name, c.json) for c in message.calls if c.id not in stopped]
        if message.role == "assistant" and not message.calls:
            requests[-1].append(message.text)
            if step in starts:
                requests.append([])
    return requests
