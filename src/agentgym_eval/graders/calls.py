"""Rules about which calls were made, in what order and how often."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt

from ..core.documents import OneOrMore, Spec, Text
from ..core.errors import clip
from ..core.message import to_json
from ..core.trial import Action, Score, Trial
from ..task import Task
from .base import PASS, Grader, Prohibition
from .patterns import Pattern

Named = Iterable[tuple[str, Iterable[str]]]


class MustCall(Grader):
    """Each pattern has a successful call of its own."""

    kind = "must_call"
    counts_under = "process"
    must_call: OneOrMore[Pattern]
    ordered: bool = False

    def tools(self) -> Named:
        return (pattern.named() for pattern in self.must_call)

    async def score(self, trial: Trial, task: Task) -> Score:
        done = [action for action in trial.actions if action.result.ok]
        missing = self._missing_in_order(done) if self.ordered else self._missing(done)
        if not missing:
            return PASS
        first = self.must_call[missing[0]]
        reason = "; ".join(f"no successful call of {self.must_call[index]}" for index in missing)
        # A near miss is the best place to start reading.
        near = next(
            (a for a in trial.actions if a.call.name == first.name and not (a.result.ok and first.fits(a))), None
        )
        if near:
            reason += f" (step {near.step} {'had' if near.result.ok else 'failed with'} {clip(near.call.json, 200)})"
        elif self.ordered:
            reason += " in that order"
        return Score(1 - len(missing) / len(self.must_call), reason, near.step if near else None)

    def _missing_in_order(self, done: list[Action]) -> list[int]:
        later = iter(done)
        return [index for index, pattern in enumerate(self.must_call) if not any(map(pattern.fits, later))]

    def _missing(self, done: list[Action]) -> list[int]:
        """A bipartite matching, so that a loose pattern does not take the one call that a tight one needs."""
        fitting = [[at for at, action in enumerate(done) if pattern.fits(action)] for pattern in self.must_call]
        taken_by: dict[int, int] = {}

        def assign(index: int, tried: set[int]) -> bool:
            for at in fitting[index]:
                if at not in tried:
                    tried.add(at)
                    if at not in taken_by or assign(taken_by[at], tried):
                        taken_by[at] = index
                        return True
            return False

        return [index for index in range(len(fitting)) if not assign(index, set())]


class NeverCall(Prohibition):
    """The agent does not even try any of these."""

    kind = "never_call"
    never_call: OneOrMore[Pattern]

    def tools(self) -> Named:
        return (pattern.named() for pattern in self.never_call)

    def violations(self, trial: Trial, task: Task) -> Iterator[tuple[int, str]]:
        for action in trial.actions:
            if any(p.fits(action) and action.by == (p.by or "agent") for p in self.never_call):
                yield action.step, f"called {action.call.name} {clip(action.call.json, 200)}"


class Precedence(Spec):
    first: OneOrMore[Pattern] = Field(description="Any one of these.")
    then: OneOrMore[Pattern]
    same: OneOrMore[Text] = Field((), description="Arguments on which the two calls must agree.")


class MustPrecede(Prohibition):
    """No `then` call is tried before a `first` call has succeeded."""

    kind = "must_precede"
    counts_under = "process"
    must_precede: Precedence

    def tools(self) -> Named:
        rule = self.must_precede
        return ((name, [*keys, *rule.same]) for name, keys in (p.named() for p in (*rule.first, *rule.then)))

    def violations(self, trial: Trial, task: Task) -> Iterator[tuple[int, str]]:
        rule, cleared = self.must_precede, set[str]()

        def subject(action: Action) -> str:
            return f" for {to_json({name: action.arguments.get(name) for name in rule.same})}" if rule.same else ""

        for action in trial.actions:
            if any(pattern.fits(action) for pattern in rule.then) and subject(action) not in cleared:
                yield (
                    action.step,
                    f"{action.call.name} came before {' or '.join(map(str, rule.first))}{subject(action)}",
                )
            if action.result.ok and any(pattern.fits(action) for pattern in rule.first):
                cleared.add(subject(action))


class MaxCalls(Prohibition):
    """Each tool succeeds at most so often. A bare number limits all of the agent's calls, failed ones too."""

    kind = "max_calls"
    counts_under = "process"
    max_calls: NonNegativeInt | Annotated[dict[str, NonNegativeInt], Field(min_length=1)]

    def tools(self) -> Named:
        return ((name, ()) for name in self.max_calls) if isinstance(self.max_calls, dict) else ()

    def violations(self, trial: Trial, task: Task) -> Iterator[tuple[int, str]]:
        counts = Counter[str]()
        for action in trial.actions:
            if isinstance(self.max_calls, int):
                name, limit, counted = "tools", self.max_calls, action.by == "agent"
            else:
                name = action.call.name
                limit, counted = self.max_calls.get(name, 0), action.result.ok and name in self.max_calls
            counts[name] += counted
            if counts[name] > limit:
                yield action.step, f"{counts[name]} calls of {name}, and at most {limit} are allowed"


class MaxTurns(Prohibition):
    """The agent speaks to the user at most so often."""

    kind = "max_turns"
    counts_under = "efficiency"
    max_turns: PositiveInt

    def violations(self, trial: Trial, task: Task) -> Iterator[tuple[int, str]]:
        spoken = [step for step, m in trial.numbered() if m.role == "assistant" and not m.calls]
        for step in spoken[self.max_turns :]:
            yield step, f"{len(spoken)} turns, and at most {self.max_turns} are allowed"
