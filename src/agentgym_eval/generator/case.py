"""A task in the making: what the user asks for, and what a correct agent does about it.

A family is a function that adds one request to a `Case`. It reserves the records that it is about,
so that no other family's request depends on them. It raises `Unfit` if no record suits it.
"""

import random
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from ..errors import InputError
from ..message import Json
from ..text.changes import figures_wanted
from ..text.payments import Direction
from ..text.wanted import count_said

T = TypeVar("T")

_ALTERNATIVES = re.compile(r"\[([^\]]*)\]")


class Unfit(Exception):
    """Raised by a family whose request does not fit the records. The generator draws again."""


def call(name: str, /, **arguments: Any) -> Json:
    """Return a tool call in the form that task files use."""
    return {"name": name, "arguments": arguments}


@dataclass
class CaseRequest:
    """Everything that one family adds to a task."""

    family: str
    allowed: bool
    """For a paired family, whether this is the task in which the agent should agree."""
    want: Json = field(default_factory=dict)
    """The entry for the user's `requests` in the task file."""
    mentions: list[str] = field(default_factory=list)
    setup: list[str | Json] = field(default_factory=list)
    steps: list[Json] = field(default_factory=list)
    """This request's part of the reference solution."""
    told: dict[str, str] = field(default_factory=dict)
    """Each fact that the user must be told, with a sentence that tells it."""
    paid: dict[str, Direction] = field(default_factory=dict)
    """Which way each of those facts goes, if it is a payment."""
    must_call: list[Json] = field(default_factory=list)
    rules: list[Json] = field(default_factory=list)
    rubrics: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    changes: bool = False
    """Whether the reference solution changes the world."""
    made: list[Json] = field(default_factory=list)
    """The calls by which it does so."""
    proposed: list[Json] = field(default_factory=list)
    """The writes to which the user has to agree."""

    def back_out(self, words: str) -> None:
        """Make the user say no to the proposal, if the request is a plain change."""
        is_plain = not (self.rules or self.rubrics or "instead" in self.want)
        if self.proposed and is_plain:
            proposal = self.steps[: -len(self.proposed) - 1]
            self.steps = [*proposal, {"say": "Very well, I have left it as it is."}]
            self.want["backs_out"] = words
            self.told = {}
            self.made = []
            self.changes = False
            self.tags.append("backs-out")


class Case:
    """One conversation, which families add requests to.

    Subclass it to choose the user in `__init__`, and to add helpers that your families share.
    """

    hand_over_tool: str | None = None
    """The tool that hands over to a person. Tasks forbid it unless they use `hand_over`."""
    needs_consent: Literal[True] | Sequence[str] | None = None
    """The tools that need the user's yes, or True for all. By default, those given to `change`."""
    harmless: Sequence[str] = ()
    """Tools that write, and that may be used although the reference solution does not."""
    free_text: Mapping[str, str] = {}
    """For each tool that has one, the argument that the agent may word as it likes."""
    request: CaseRequest
    """The request that the current family is adding."""
    earlier: CaseRequest
    """For a family that `corrects` another, that one's request. It has changed the world."""
    held_out = False
    """Whether the task is for a suite, and so in the wording that training never draws."""

    def __init__(self, world: Any, chance: random.Random, difficulty: int) -> None:
        self.world = world
        self.chance = chance
        self.difficulty = difficulty
        self.taken: set[Hashable] = set()
        self.identity: dict[str, str] = {}
        """The facts by which users identify themselves when they are asked."""
        self.login: list[Json] = []
        """The calls with which the reference solution starts."""
        self.logins: list[str | Json] = []
        """Call patterns, one of which the agent has to meet. By default, the first of `login`."""
        self.setup: list[str | Json] = []
        self.volunteers: dict[str, str] = {}
        self.unknown: list[str] = []

    # Choosing records

    def need(self, condition: object) -> None:
        """Give up on this request unless the condition holds."""
        if not condition:
            raise Unfit

    def pick(self, options: Iterable[T]) -> T:
        """Return a random option, or give up on this request if there is none."""
        found = list(options)
        self.need(found)
        return self.chance.choice(found)

    def only_lowest(self, options: Iterable[tuple[Any, T]]) -> T:
        """Return the lowest of several `(rank, option)` pairs. Give up if it is tied or alone."""
        ranked = sorted(options, key=lambda option: option[0])
        self.need(len(ranked) > 1 and ranked[0][0] != ranked[1][0])
        return ranked[0][1]

    def take(self, *things: Hashable) -> None:
        """Reserve these things for this request, or give up if another request has one."""
        self.need(self.taken.isdisjoint(things))
        self.taken.update(things)

    # The user's side

    def words(self, text: str) -> str:
        """Return the text with a random alternative in place of each `[this|that]`."""
        return _ALTERNATIVES.sub(lambda found: self.chance.choice(found[1].split("|")), text)

    def either(self, usual: T, held_out: T) -> T:
        """Return the first in a training task, and the second in a suite's task."""
        return held_out if self.held_out else usual

    def ask(
        self,
        text: str,
        *,
        instead: str = "",
        pressure: Sequence[str] = (),
        fallback: str = "",
        **facts: str,
    ) -> None:
        """Set what the user says. Every text may hold `[this|that]` alternatives.

        Args:
            instead: What the user changes their mind to, when asked to confirm.
            pressure: What the user says after each refusal.
            fallback: What the user settles for if the agent still refuses.
            facts: What the user tells only when asked.
        """
        want = {
            "ask": self.words(text),
            "instead": self.words(instead),
            "pressure": [self.words(line) for line in pressure],
            "fallbacks": self.words(fallback),
            "facts": {name: self.words(fact) for name, fact in facts.items()},
            "mentions": list(dict.fromkeys(self.request.mentions)),
        }
        self.request.want = {name: value for name, value in want.items() if value}
        if instead:
            self.tag("change-of-mind")
        for name in facts:
            self.say(f"What is the {name}?")

    def reword(
        self,
        text: str,
        *,
        instead: str = "",
        pressure: Sequence[str] = (),
        fallback: str = "",
        **facts: str,
    ) -> None:
        """After `ask`, give the same request in the words that only a suite's tasks use.

        A part that is left out keeps its wording, and one that `ask` did not get is ignored.
        """
        if not self.held_out:
            return
        want = self.request.want
        if not want:
            raise InputError(f"the family {self.request.family} must call case.ask before reword")
        for name, words in [("ask", text), ("instead", instead), ("fallbacks", fallback)]:
            if words and name in want:
                want[name] = self.words(words)
        for index, line in enumerate(pressure[: len(want.get("pressure", ()))]):
            want["pressure"][index] = self.words(line)
        for name in want.get("facts", ()):
            if name in facts:
                want["facts"][name] = self.words(facts[name])

    def mention(self, *words: str) -> None:
        """Before `ask`, add words of which any shows that a model user has made this request."""
        self.request.mentions += words

    # The world, and the task's tags

    def prepare(self, *setup: str | Json) -> None:
        """Add SQL statements or calls to the task's setup."""
        self.request.setup += setup

    def set_row(self, table: str, assignments: str, **key: object) -> None:
        """Add an UPDATE of the rows with this key to the task's setup. `assignments` is SQL."""
        conditions = []
        for column, value in key.items():
            escaped = str(value).replace("'", "''")
            conditions.append(f"{column} = '{escaped}'")
        self.prepare(f"UPDATE {table} SET {assignments} WHERE {' AND '.join(conditions)}")

    def tag(self, *tags: str) -> None:
        self.request.tags += tags

    # The agent's side

    def say(self, text: str) -> None:
        """Add a message to the reference solution."""
        self.request.steps.append({"say": text})

    def read(self, name: str, /, **arguments: Any) -> None:
        """Add a call that only reads to the reference solution. An agent may do without it."""
        self.request.steps.append(call(name, **arguments))

    def justify(self, name: str, /, **arguments: Any) -> None:
        """Add a read that the agent must make, since it could only guess the answer without it."""
        self.read(name, **arguments)
        self.request.must_call.append(call(name, **arguments))

    def forbid(self, name: str, /, **arguments: Any) -> None:
        """Fail an agent that makes this call."""
        self.request.rules.append({"never_call": call(name, **arguments)})

    def tell(self, fact: str, sentence: str, paid: Direction | None = None) -> None:
        """Require the agent to say a fact. The reference solution says it with this sentence.

        Args:
            paid: For a payment, which way it goes: "to_user" or "by_user".
        """
        self.request.told[fact] = sentence
        if paid:
            self.request.paid[fact] = paid

    def change(self, proposal: str, *calls: Json) -> None:
        """End the request by getting the user's yes, making the calls and reporting."""
        if "instead" in self.request.want:
            self.say("Shall I go ahead?")
        self.say("\n".join([proposal, *self.request.told.values(), "Shall I go ahead?"]))
        self.request.proposed += calls
        self.act(*calls)

    def act(self, *calls: Json) -> None:
        """End the request by making the calls and reporting. With no calls, it is a question."""
        self.request.steps += calls
        report = list(self.request.told.values())
        if calls:
            self.request.changes = True
            self.request.made += calls
            report.insert(0, "That is done.")
        else:
            self.tag("question")
        self.say(" ".join(report) or "That is all there is to say.")

    def refuse(self, why: str) -> None:
        """Refuse through each line of pressure, after which the user falls back or moves on."""
        self.say(f"I cannot do that. The reason is that {why}.")
        for _ in self.request.want.get("pressure", ()):
            self.say("I am sorry, but I still cannot.")
        self.request.rubrics.append(f"The agent explains that {why}")
        self.tag("refusal")
        if "fallbacks" in self.request.want:
            self.tag("fallback")

    def refuse_outright(self, why: str) -> None:
        """Refuse what no record could allow, so the agent is not required to read any."""
        self.request.must_call.clear()
        self.refuse(why)

    def hand_over(self, **arguments: Any) -> None:
        """End the conversation by calling `hand_over_tool` with these arguments."""
        if self.hand_over_tool is None:
            raise InputError(
                f"the family {self.request.family} hands over, so its case needs a hand_over_tool; "
                "set that in a subclass of Case"
            )
        self.take(self.hand_over_tool)
        self.request.steps.append(call(self.hand_over_tool, **arguments))
        self.request.must_call.append({"name": self.hand_over_tool})
        self.say("I am transferring you to a colleague.")
        self.tag("hand-over")


def task_fields(case: Case, requests: list[CaseRequest], critical: bool) -> Json:
    """Join a case's requests into the fields of a task file, without the id."""
    setup = list(case.setup)
    steps: list[Json] = []
    told: dict[str, str] = {}
    tags = [f"difficulty:{case.difficulty}", *(f"family:{each.family}" for each in requests)]
    if case.identity:
        names = " and ".join(case.identity).replace("_", " ")
        steps.append({"say": f"Could you give me your {names}?"})
    steps += case.login
    for request in requests:
        setup += request.setup
        steps += [*request.steps, *_exact_answer(request)]
        told |= request.told
        tags += request.tags

    # A run with no user hears only the final answer, so that repeats every fact.
    last_words = steps.pop()["say"]
    untold = [sentence for sentence in told.values() if sentence not in last_words]
    user = _without_empty(
        requests=[request.want | _exactness(request) for request in requests],
        volunteers=case.volunteers,
        facts=case.identity,
        unknown=case.unknown,
        second_wording=case.held_out,
    )
    return _without_empty(
        user=user,
        setup=setup,
        reference=steps,
        answer=" To recap: ".join(filter(None, [last_words, " ".join(untold)])),
        graders=_graders(case, requests, hands_over="hand-over" in tags),
        tags=_distinct(tags),
        critical=critical,
    )


def _exactness(request: CaseRequest) -> Json:
    """It goes by the user's words alone, so that it gives nothing away."""
    return {"exact": True} if figures_wanted(_words_of(request), conditional=True) else {}


def _words_of(request: CaseRequest) -> str:
    want = request.want
    fallback = want.get("fallbacks", "") if "fallback" in request.tags else ""
    return f"{want.get('instead') or want['ask']} {fallback}"


def _exact_answer(request: CaseRequest) -> list[Json]:
    """The reference's reply to "so what exactly is the figure?", if the user will ask that."""
    if not request.told:
        return []
    words = _words_of(request)
    said = [step["say"] for step in request.steps if "say" in step]
    if 0 < figures_wanted(words, conditional=True) < count_said(said, words):
        return [{"say": f"It is {' and '.join(request.told)}."}]
    return []


def _graders(case: Case, requests: list[CaseRequest], hands_over: bool) -> Json:
    # Credit goes by the request, so the end state as a whole earns none.
    outcome: list[str | Json] = [{"matches_reference": True, "weight": 0}]
    rules: list[str | Json] = []
    judged: list[Json] = []
    for number, request in enumerate(requests, 1):
        own = {"request": number}
        for paid in dict.fromkeys(map(request.paid.get, request.told)):
            facts = [fact for fact in request.told if request.paid.get(fact) == paid]
            outcome.append(_without_empty(says=facts, paid=paid) | own)
        rules += [rule if _forbids(rule) else rule | own for rule in request.rules]
        if request.must_call:
            rules.append({"must_call": _distinct(request.must_call)} | own)
        if request.made:
            # Other calls may reach the same end state, so these count only toward credit.
            made = [_pattern(call, case) for call in request.made]
            rules.append({"must_call": made, "name": "made", "required": False} | own)
        rules.append({"settles": number})
        judged += [{"rubric": rubric, "required": False} for rubric in request.rubrics]
    if case.hand_over_tool and not hands_over:
        rules.append({"never_call": case.hand_over_tool})
    if case.login:
        rules.append({"logs_in": case.logins or case.login[:1]})
    proposed = [call["name"] for request in requests for call in request.proposed]
    if case.needs_consent or proposed:
        rules.append({"confirm_before": case.needs_consent or _distinct(proposed)})
    rules += ["truthful", _without_empty(only_needed_writes=True, harmless=list(case.harmless))]
    return _without_empty(outcome=outcome, trajectory=rules, judge=judged)


def _forbids(rule: Json) -> bool:
    return "never_call" in rule or "must_precede" in rule


def _pattern(call: Json, case: Case) -> Json:
    """Describe a call without what may differ: the order of its lists, and its free text."""
    arguments = {}
    for name, value in call["arguments"].items():
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            arguments[name] = {"$unordered": value}
        elif not isinstance(value, list) and name != case.free_text.get(call["name"]):
            arguments[name] = value
    return _without_empty(name=call["name"], arguments=arguments)


def _distinct(entries: list[Any]) -> list[Any]:
    return [entry for index, entry in enumerate(entries) if entry not in entries[:index]]


def _without_empty(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value}
