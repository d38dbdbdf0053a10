"""The grader of what the user was told."""

from pydantic import Field, PositiveInt

from .._util.documents import OneOrMore, Text
from ..text.facts import Reading, as_figure, is_same, mentions
from ..text.figures import figures
from ..text.numbers import ids
from ..text.patterns import lazy
from ..text.rivals import may_take_back
from ..text.telling import Said, read_telling
from ..trial import Act, Score, Trial
from .base import Context, Grader, Unsure

_DIGITS = lazy(r"\d+")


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
            raise Unsure("; ".join(reasons), statement, doubted_steps[0])
        # The check has failed whatever the doubts come to, and an unclear fact earns no credit.
        problems += [f"unsure: {reason}" for _, reason, _ in doubts]
        return self._with_problems(problems, min(steps, default=None))

    def _answer_to_the_user(self, trial: Trial) -> Act | None:
        """What the agent said when it was asked for just the figure of this grader's request."""
        answers = (act for act in trial.acts if act.kind == "told_figure")
        return next((act for act in answers if act.request == self.request), None)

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
