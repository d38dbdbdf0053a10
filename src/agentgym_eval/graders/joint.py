"""Ask a judge about all of a task's rubrics in one request, in a protocol's own words."""

from collections.abc import Iterator, Mapping, Sequence
from string import Template

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..errors import ContextOverflow, Undecided, Unfinished, Unscored, clip, describe
from ..message import Message, unfenced
from ..models import Model
from ..models.sampling import Sampling
from ..protocol import Protocol
from ..trial import Score, Trial
from .base import Context
from .judge import UNSURE, Judge, Record, Rubric, agreed_score


class _Result(BaseModel):
    model_config = ConfigDict(defer_build=True)

    rubric: str = Field("", alias="expectedOutcome")
    met: bool = Field(alias="metExpectation")
    reasoning: str = ""


class _Answer(BaseModel):
    model_config = ConfigDict(defer_build=True)

    results: list[_Result]


async def decide_jointly(
    judge: Judge,
    protocol: Protocol,
    named: Mapping[str, Rubric],
    trial: Trial,
    context: Context,
    record: Record,
) -> dict[str, Score]:
    """Score each rubric. None has a value unless the judge has answered for all of them."""
    assert protocol.judge_prompt
    if not named:
        return {}
    rubrics = [rubric.rubric for rubric in named.values()]
    system, question = protocol.judge_prompt
    conversation = "\n".join(_lines([*protocol.opening(), *trial.messages], trial.stop.marker))
    question = Template(question).safe_substitute(conversation=conversation, rubrics=rubrics)
    messages = [Message("system", system), Message("user", question)]
    sampling = Sampling(protocol.temperature)
    try:
        answers = [await _ask(model, messages, rubrics, sampling, record) for model in judge.models]
    except Unscored as error:
        outage = not isinstance(error, Undecided)
        return dict.fromkeys(named, Score(None, describe(error), outage=outage))
    scores = {}
    for (name, rubric), *verdicts in zip(named.items(), *answers, strict=True):
        # A person who labels the verdict is shown the same material, as one rubric's case.
        scores[name] = agreed_score(verdicts, rubric.case(trial, context))
    return scores


def _lines(messages: Sequence[Message], marker: str) -> Iterator[str]:
    """The conversation, with the marker back in the user's last message."""
    *earlier, last = messages
    for message in earlier:
        yield _line(message)
    if marker and last.role == "user":
        yield f"{_line(last)} {marker}"
        return
    yield _line(last)
    if marker:
        yield f"user: {marker}"


def _line(message: Message) -> str:
    return f"{message.role}: {message.text or None}"


async def _ask(
    model: Model, messages: list[Message], rubrics: list[str], sampling: Sampling, record: Record
) -> list[tuple[str, str]]:
    """Return a verdict and its explanation for each rubric."""
    try:
        reply = await model.complete(messages, (), "judge", record, sampling=sampling)
    except (ContextOverflow, Unfinished) as error:
        raise Undecided(str(error)) from None
    try:
        results = _Answer.model_validate_json(unfenced(reply.spoken)).results
    except ValidationError:
        results = []
    if len(results) != len(rubrics):
        problem = f"the judge gave no verdict for each rubric: {clip(reply.spoken, 2000)}"
        return [(UNSURE, problem)] * len(rubrics)
    if sorted(result.rubric for result in results) == sorted(rubrics):
        results.sort(key=lambda result: rubrics.index(result.rubric))
    return [("pass" if result.met else "fail", result.reasoning) for result in results]
