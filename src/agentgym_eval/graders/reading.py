"""The rule that the agent reads before it acts."""

from collections.abc import Iterator
from typing import Self

from pydantic import Field, model_validator

from .._util.documents import OneOrMore, Spec, Text
from ..domain import Domain
from ..errors import InputError, clip, reject_unknown
from ..message import Message
from ..trial import Trial
from .base import Context, Prohibition
from .calls import Named
from .patterns import Pattern


class Reading(Spec):
    article: OneOrMore[Text] = Field((), description="Ids of articles, each to be shown whole.")
    passage: OneOrMore[Text] = Field((), description="Texts, each to be shown word for word.")
    before: OneOrMore[Pattern]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.article or self.passage):
            raise ValueError("name an article or a passage to read")
        return self


class MustRead(Prohibition):
    """No `before` call is tried until tools have shown the agent all of these texts."""

    kind = "must_read"
    counts_under = "process"
    must_read: Reading

    def tools(self) -> Named:
        return (pattern.named() for pattern in self.must_read.before)

    def check_domain(self, domain: Domain) -> None:
        for name, lines in self._required(domain).items():
            if not any(lines):
                raise InputError(f"{name} is empty, so there is nothing to read")

    def violations(self, trial: Trial, context: Context) -> Iterator[tuple[int, str]]:
        actions = [action for action in trial.actions if action.by == "agent"]
        for action in actions:
            if not any(pattern.fits(action, context.domain) for pattern in self.must_read.before):
                continue
            # A call in the same message was chosen before its neighbours' results were seen.
            shown = [_text(other.result) for other in actions if other.step < action.step]
            for name, lines in self._required(context.domain).items():
                if not all(any(line in text for text in shown) for line in lines):
                    yield action.step, f"{action.call.name} came before reading {name}"

    def _required(self, domain: Domain) -> dict[str, list[str]]:
        """The lines of each thing to read. They count one by one, as a shell may show parts."""
        rule = self.must_read
        required = {repr(clip(text, 200)): [_spaced(text)] for text in rule.passage}
        for id in rule.article:
            if domain.search_tools is None:
                raise InputError(f"the domain {domain.name} has no knowledge; quote a `passage`")
            knowledge = domain.search_tools.knowledge
            reject_unknown("article", [id], knowledge.by_id)
            lines = knowledge.read(id).content.splitlines()
            required[f"the article {id}"] = [_spaced(line) for line in lines]
        return required


def _text(result: Message) -> str:
    seen = result.as_seen
    if not seen.ok:
        return ""
    return _spaced(" ".join(_strings(seen.value)) if seen.is_json else seen.text)


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)


def _spaced(text: str) -> str:
    return " ".join(text.split())
