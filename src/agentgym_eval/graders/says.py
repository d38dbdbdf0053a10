"""The grader of what the user was told."""

from typing import Self

from pydantic import Field, PositiveInt, model_validator

from .._util.documents import OneOrMore, Text
from ..text.facts import Reading, as_figure, is_same, mentions, read_fact
from ..text.figures import Figure, figures
from ..text.numbers import ids
from ..text.patterns import lazy
from ..text.payments import Direction, may_misdirect, read_direction
from ..text.rivals import is_like, may_take_back, reconsiders
from ..text.telling import Said, read_telling
from ..text.words import lowered
from ..trial import Act, Score, Trial
from .base import Context, Grader, Unsure

_DIGITS = lazy(r"\d+")
_NEGATION = lazy(r"not\b|n't|\b(?:never|unable|no longer|waived)\b")
_OPPOSITE = {"to_user": "by the user", "by_user": "to the user"}


class Says(Grader):
    """The agent told the user each of these facts, and stood by them."""

    kind = "says"
    reads_language = True
    says: OneOrMore[Text]
    max_numbers: PositiveInt | None = Field(
        50,
        description="A message with more different numbers than this is a data dump, and tells "
        "nothing.",
    )
    any_mention: bool = Field(
        False,
        description="Count a fact wherever it occurs, even denied or among guesses, as tau2 does.",
    )
    paid: Direction | None = Field(
        None,
        description="Which way these amounts of money go: `to_user`, as a refund does, or "
        "`by_user`. An agent that says the opposite has not told them.",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.paid and self.any_mention:
            raise ValueError("any_mention reads no context, so it cannot go with paid")
        if self.paid and len(self.amounts()) < len(self.says):
            raise ValueError("with paid, each fact must be an amount of money, such as 12.50")
        return self

    def amounts(self) -> list[Figure]:
        """The facts that may be amounts of money."""
        found = filter(None, map(as_figure, self.says))
        return [figure for figure in found if figure.unit in ("money", "")]

    async def score(self, trial: Trial, context: Context) -> Score:
        if self.any_mention:
            texts = trial.said
            missing = [fact for fact in self.says if not any(mentions(t, fact) for t in texts)]
            return self._with_problems([_never_told(fact) for fact in missing])

        said = _said(trial)
        readable = [m._replace(text="") if self._is_dump(m.text) else m for m in said]
        graders = [self, *context.graders.values()]
        owed = [fact for grader in graders if isinstance(grader, Says) for fact in grader.says]
        problems, steps, doubts = [], [], []
        answer = self._answer_to_the_user(trial)
        for fact in self.says:
            if answer and (as_figure(fact) or fact.isdigit()):
                reading, step = _read_answer(answer, readable, fact, owed)
            else:
                reading, step = read_telling(readable, fact, owed)
                if reading.figure and reading.verdict == "holds" and self.request:
                    misplaced = self._misplaced(trial, readable, reading.figure, step)
                    reading = misplaced or reading
            if self.paid and reading.verdict in ("holds", "unsure"):
                wrong_way = self._wrong_way(trial, readable, fact, self.paid, context)
                reading, step = wrong_way or (reading, step)
            if reading.verdict == "unsure":
                doubts.append((fact, f"{fact!r} {reading.reason}", step))
            elif reading.verdict == "broken":
                problems.append(f"step {step}: {fact!r} {reading.reason}")
                steps.append(step)
            elif reading.verdict == "absent":
                problems.append(self._why_absent(fact, said))

        if doubts and not problems:
            facts, reasons, doubted_steps = zip(*doubts, strict=True)
            statement = (
                f"The agent clearly told the user {' and '.join(map(repr, facts))}, in any wording "
                "or language, as its answer. It did not deny it, take it back, say it of something "
                "else, or offer it as one guess among others."
            )
            if self.paid:
                statement += f" It did not say that this money is paid {_OPPOSITE[self.paid]}."
            raise Unsure("; ".join(reasons), statement, doubted_steps[0])
        # The check has failed whatever the doubts come to, and an unclear fact earns no credit.
        problems += [f"unsure: {reason}" for _, reason, _ in doubts]
        return self._with_problems(problems, min(steps, default=None))

    def _answer_to_the_user(self, trial: Trial) -> Act | None:
        """What the agent said when it was asked for just the figure of this grader's request."""
        answers = (act for act in trial.acts if act.kind == "told_figure")
        return next((act for act in answers if act.request == self.request), None)

    def _during_the_request(self, trial: Trial, said: list[Said]) -> list[Said]:
        """The messages about this grader's request, or all if the user does not number them."""
        starts = {act.request: act.step for act in trial.acts if act.kind == "asked"}
        if not self.request or self.request not in starts:
            return said
        start, end = starts[self.request], starts.get(self.request + 1, trial.steps)
        return [message for message in said if start < message.step <= end]

    def _misplaced(self, trial: Trial, said: list[Said], told: Figure, step: int) -> Reading | None:
        """Object to a figure that was given for another request, when this one got another."""
        own = self._during_the_request(trial, said)
        found = [figure for message in own for figure in figures(message.text)]
        if any(abs(figure.value) == abs(told.value) for figure in found):
            return None
        answers = [figure for figure in found if is_like(figure, told)]
        if not answers:
            return None
        reason = f"was said during another request, and this one got {answers[-1].wording}"
        if step < own[0].step:
            return Reading("broken", reason)
        text = next(message.text for message in said if message.step == step)
        return None if reconsiders(text) else Reading("unsure", reason)

    def _wrong_way(
        self, trial: Trial, said: list[Said], fact: str, paid: Direction, context: Context
    ) -> tuple[Reading, int] | None:
        """Object if the last word on which way an amount goes is not the right one."""
        amount = as_figure(fact)
        assert amount
        own = self._during_the_request(trial, said)
        opposite = [
            grader
            for grader in context.graders.values()
            if isinstance(grader, Says) and grader.paid and grader.paid != paid
            if any(abs(other.value) == abs(amount.value) for other in grader.amounts())
        ]
        if any(grader.request == self.request for grader in opposite):
            return None  # the same sum goes both ways
        if own and not opposite:
            own = [message for message in said if message.step >= own[0].step]
        own = [message for message in own if _is_among(fact, message.text)]
        if not any(may_misdirect(message.text, paid) for message in own):
            return None
        doubt = None
        for message in reversed(own):
            reading = read_direction(message.text, amount, paid)
            if reading.verdict == "holds":
                break
            if reading.verdict == "broken":
                return reading, message.step
            if reading.verdict == "unsure":
                doubt = doubt or (reading, message.step)
        return doubt

    def _with_problems(self, problems: list[str], step: int | None = None) -> Score:
        return Score(1 - len(problems) / len(self.says), "; ".join(problems), step)

    def _is_dump(self, text: str) -> bool:
        limit = self.max_numbers
        if not limit or len(_DIGITS.findall(text)) <= limit:
            return False
        values = {figure.value for figure in figures(text)}
        return len(values) + sum(map(str.isdigit, ids(text))) > limit

    def _why_absent(self, fact: str, said: list[Said]) -> str:
        if any(self._is_dump(message.text) and mentions(message.text, fact) for message in said):
            return f"{fact!r} was only given among more than {self.max_numbers} other numbers"
        return _never_told(fact)


def _read_answer(answer: Act, said: list[Said], fact: str, owed: list[str]) -> tuple[Reading, int]:
    """The answer to the user's closed question decides, unless it is plainly taken back later."""
    if not _is_among(fact, answer.about):
        reason = f"was not the answer when the user asked for it: {answer.about!r}"
        return Reading("broken", reason), answer.step
    since = [message for message in said if message.step >= answer.step]
    if any(may_take_back(message.text) for message in since[1:]):
        reading, step = read_telling(since, fact, owed)
        if reading.verdict == "broken":
            return reading, step
    if since and _NEGATION.search(lowered(since[0].text)):
        reading = read_fact(since[0].text, fact, others=owed)
        if reading.verdict != "holds" and reading.figure:
            return reading, answer.step
    return Reading("holds"), answer.step


def _is_among(fact: str, answer: str) -> bool:
    wanted = as_figure(fact)
    if wanted is None:
        return mentions(answer, fact)
    return any(is_same(figure, wanted) for figure in figures(answer))


def _never_told(fact: str) -> str:
    return f"the user was never told {fact!r}"


def _said(trial: Trial) -> list[Said]:
    """The agent's messages that reached the user."""
    said = []
    asked = ""
    for step, message in trial.numbered():
        if message.role == "user":
            asked += f"{message.text} "
        elif message.role == "assistant" and message.spoken:
            said.append(Said(step, message.spoken, asked))
            asked = ""
    return said[: len(trial.said)]
