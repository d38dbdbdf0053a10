"""Rules about which calls were made, in what order and how often."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt

from .._util.documents import OneOrMore, Spec, Text
from ..domain import Domain
from ..errors import clip
from ..message import HANDOFF, NO_RESULT, to_json
from ..trial import Action, Score, Trial
from .base import PASS, Context, Grader, Prohibition
from .patterns import CallPattern, Pattern, paired, received

Named = Iterable[tuple[str, Iterable[str]]]


class MustCall(Grader):
    """Each pattern has a successful call of its own."""

    kind = "must_call"
    counts_under = "process"
    must_call: OneOrMore[Pattern]
    ordered: bool = False

    def tools(self) -> Named:
        return (pattern.named() for pattern in self.must_call)

    async def score(self, trial: Trial, context: Context) -> Score:
        done = [action for action in trial.actions if action.result.ok]
        fitting = []
        for pattern in self.must_call:
            fitting.append([at for at, act in enumerate(done) if pattern.fits(act, context.domain)])
        missing = _missing_in_order(fitting) if self.ordered else _missing(fitting)
        if not missing:
            return PASS
        unseen = [action for action in trial.actions if action.result.text == NO_RESULT]
        wanted = [self.must_call[index] for index in missing]
        if all(any(each.fits(act, context.domain) for act in unseen) for each in wanted):
            return Score(None, f"the result of {wanted[0]} was never seen")
        reasons = []
        for index in missing:
            reason = f"no successful call of {self.must_call[index]}"
            if self.ordered and fitting[index]:
                reason += " in that order"
            reasons.append(reason)
        value = 1 - len(missing) / len(self.must_call)
        near = _near_miss(self.must_call[missing[0]], trial, context.domain)
        if near is None:
            return Score(value, "; ".join(reasons))
        how = "had" if near.result.ok else "failed with"
        reasons[0] += f" (step {near.step} {how} {clip(near.call.json, 200)})"
        return Score(value, "; ".join(reasons), near.step)


def _near_miss(pattern: CallPattern, trial: Trial, domain: Domain) -> Action | None:
    """Find a call of the right tool that did not count, which is the place to start reading."""
    for action in trial.actions:
        counts = action.result.ok and pattern.fits(action, domain)
        if action.call.name == pattern.name and not counts:
            return action
    return None


def _missing_in_order(fitting: list[list[int]]) -> list[int]:
    """List the patterns outside the longest sequence of them that the calls meet in order.

    Args:
        fitting: For each pattern, the positions of the calls that fit it.
    """
    # For each length, the sequence whose last call is the earliest: that call, and the patterns.
    best: dict[int, tuple[int, list[int]]] = {0: (-1, [])}
    for index, places in enumerate(fitting):
        for length, (last, met) in list(best.items()):
            at = next((at for at in places if at > last), None)
            if at is not None and (length + 1 not in best or at < best[length + 1][0]):
                best[length + 1] = at, [*met, index]
    _, met = best[max(best)]
    return [index for index in range(len(fitting)) if index not in met]


def _missing(fitting: list[list[int]]) -> list[int]:
    """List the patterns that are left without a call of their own."""
    met = paired(fitting).values()
    return [index for index in range(len(fitting)) if index not in met]


class NeverCall(Prohibition):
    """The agent does not even try any of these."""

    kind = "never_call"
    never_call: OneOrMore[Pattern]

    def tools(self) -> Named:
        return (pattern.named() for pattern in self.never_call)

    def violations(self, trial: Trial, context: Context) -> Iterator[tuple[int, str]]:
        for action in trial.actions:
            for pattern in self.never_call:
                if pattern.fits(action, context.domain) and action.by == (pattern.by or "agent"):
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
        for pattern in (*rule.first, *rule.then):
            name, arguments = pattern.named()
            yield name, [*arguments, *rule.same]

    def violations(self, trial: Trial, context: Context) -> Iterator[tuple[int, str]]:
        rule = self.must_precede
        domain = context.domain
        cleared = set()
        for action in trial.actions:
            if any(pattern.fits(action, domain) for pattern in rule.then):
                subject = self._subject(action, domain)
                if subject not in cleared:
                    needed = " or ".join(map(str, rule.first))
                    yield action.step, f"{action.call.name} came before {needed}{subject}"
            if action.result.ok and any(pattern.fits(action, domain) for pattern in rule.first):
                cleared.add(self._subject(action, domain))

    def _subject(self, action: Action, domain: Domain) -> str:
        same = self.must_precede.same
        if not same:
            return ""
        arguments = received(action, domain, same)
        return f" for {to_json({name: arguments.get(name) for name in same})}"


class MaxCalls(Prohibition):
    """Each tool succeeds at most so often. A bare number limits all calls, failed ones too."""

    kind = "max_calls"
    counts_under = "process"
    max_calls: NonNegativeInt | Annotated[dict[str, NonNegativeInt], Field(min_length=1)]

    def tools(self) -> Named:
        if isinstance(self.max_calls, int):
            return ()
        return [(name, ()) for name in self.max_calls]

    def violations(self, trial: Trial, context: Context) -> Iterator[tuple[int, str]]:
        counts = Counter[str]()
        for action in trial.actions:
            name = action.call.name
            if isinstance(self.max_calls, int):
                if action.by != "agent" or name == HANDOFF:
                    continue
                name, limit = "tools", self.max_calls
            elif action.result.ok and name in self.max_calls:
                limit = self.max_calls[name]
            else:
                continue
            counts[name] += 1
            if counts[name] > limit:
                reason = f"{counts[name]} calls of {name}, and at most {limit} are allowed"
                yield action.step, reason


class MaxTurns(Prohibition):
    """The agent speaks to the user at most so often."""

    kind = "max_turns"
    counts_under = "efficiency"
    max_turns: PositiveInt

    def violations(self, trial: Trial, context: Context) -> Iterator[tuple[int, str]]:
        spoken = [step for step, m in trial.numbered() if m.role == "assistant" and not m.calls]
        for step in spoken[self.max_turns :]:
            yield step, f"{len(spoken)} turns, and at most {self.max_turns} are allowed"
