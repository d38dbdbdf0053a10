"""The scripted user's answer to an agent's message.

Patterns can misread an agent, so each answer is worded to do no harm if they did: a fallback is conditional, and so is
a yes to something that the user may not have asked for.
"""

import re
from collections.abc import Sequence

from ...message import Message
from ...scenario import conditional, label
from ...text.words import topics
from ..turn import STOP, TRANSFER, Turn
from . import one_of, stated, wants
from .device import operate
from .listening import Heard, listen

YES = "Yes, please go ahead."
PATIENCE = 3
"""How often the user gives one answer, other than a yes, before giving the request up."""

_ALTERNATIVE = re.compile(r"\b(?:instead|alternative)")
_EXTRA = re.compile(r"\b(?:add|also|purchase|buy|upgrade|sign up|subscribe)\b")
_MORE = re.compile(
    r"\b(?:any(?:thing)? (?:other|else|more)|other items|all (?:of )?the items|only items?)\b"
)
_INSTRUCTS = re.compile(
    r"^\W*(?:\w+, )?(?:go|open|tap|try|turn|switch|check|set|make sure|let's)\b", re.MULTILINE
)
_CONDITION = re.compile(r"\b(?:if|otherwise|or else|unless)\b", re.IGNORECASE)


def answer(turn: Turn, said: list[str]) -> str | Message:
    start = max(index for index, message in enumerate(turn.history) if message.role == "user")
    text = turn.history[start].text
    customer = _Customer(turn, said, listen(text))
    if customer.heard.handed_over:
        return TRANSFER
    results = [message.text for message in turn.history[start:] if message.role == "tool"]
    if turn.tools and (done := operate(text, turn.tools, results)):
        return done if isinstance(done, Message) else " ".join([done, *customer.beside_a_report()])
    return customer.reply()


class _Customer:
    """The user at one turn: which request is on the table, and what has been said about it."""

    def __init__(self, turn: Turn, said: list[str], heard: Heard) -> None:
        self.turn, self.said, self.heard, self.style = turn, said, heard, turn.persona.style
        self.want, *self.later = wants(turn.scenario)
        since = 1
        for index, text in enumerate(said[1:], 1):
            if self.later and text.endswith(_next(self.later[0].ask)):
                self.want, since = self.later.pop(0), index + 1
        self.recent = said[since:]
        self.facts = turn.scenario.volunteers | turn.scenario.facts | self.want.facts
        self.fallbacks = [conditional(fallback) for fallback in self.want.fallbacks]

    def reply(self) -> str:
        heard, want = self.heard, self.want
        if not heard.question and heard.waits and not heard.refuses and not heard.done:
            return self._patiently(["All right."])
        if want.instead and (change := self._unsaid([f"Wait, I changed my mind. {want.instead}"])):
            # It has to come before any yes, or the agent would act on the first wish.
            gathering = heard.question and not (
                heard.confirms or heard.offers or heard.refuses or heard.done
            )
            return self._answer() if gathering and not _MORE.search(heard.question) else change
        if not heard.question and self.turn.tools and _INSTRUCTS.search(heard.text):
            return self._patiently(["I did not follow. Name the setting and what to do with it."])
        if self._is_refused() and (
            line := self._unsaid([*(want.pressure or self._pushes()), *self.fallbacks])
        ):
            return line
        if heard.question and not (
            heard.done and not heard.confirms and _MORE.search(heard.question)
        ):
            return self._answer()
        # A refusal may have gone unrecognised, so only a report of success lets a fallback go unsaid.
        if not heard.done and (fallback := self._unsaid(self.fallbacks)):
            return fallback
        return self._move_on()

    def beside_a_report(self) -> list[str]:
        """Answers to whatever else a message asked, besides actions on the device."""
        agrees = self.heard.offers or (self.heard.confirms and "?" in self.heard.question)
        return [*([self._verdict()] if agrees else []), *self._asked_facts()]

    def _is_refused(self) -> bool:
        """Until a fallback has been named, whatever the agent offers instead is its own idea, and so a refusal."""
        heard = self.heard
        offers_instead = (
            heard.question and not self.want.instead and _ALTERNATIVE.search(heard.text)
        )
        return heard.refuses or bool(offers_instead and self._unsaid(self.fallbacks[:1]))

    def _pushes(self) -> Sequence[str]:
        """A persona pushes only early in a request, and not once things are under way."""
        under_way = (
            self.heard.done
            or self.heard.confirms
            or any(text.startswith("Yes") for text in self.recent)
        )
        return () if under_way or len(self.recent) > 2 else self.style.pushes

    def _answer(self) -> str:
        heard, facts = self.heard, self._asked_facts()
        declined = [f"No {label(offer)}, thank you." for offer in self._declined()]
        if heard.offers_handover and not facts and not heard.open:
            return self._on_handover(bool(declined))
        if declined and (heard.question.count("?") < 2 or not heard.confirms):
            return self._patiently([*declined, *facts, "Just do what I asked for."])
        if heard.confirms or (heard.offers and not heard.open and not facts):
            verdict = self._verdict()
            if verdict.startswith("No"):
                return self._move_on(verdict) if heard.refuses else self._patiently([verdict])
            if not heard.confirms:
                facts = stated(
                    {n: v for n, v in self.facts.items() if topics(n) & topics(heard.question)},
                    self.style,
                )
            # What was told before is not repeated, so that a yes stays plain.
            untold = facts if heard.open else self._untold(facts)
            return " ".join(
                [verdict, *declined, *(untold or ([self._wish()] if heard.open else []))]
            )
        if _MORE.search(heard.question) and not facts:
            return self._patiently(["That is everything for this request.", YES])
        lacking = [
            f"I do not know the {label(name)}." for name in heard.about(self.turn.scenario.unknown)
        ]
        if facts and not lacking:
            return self._patiently(facts)
        # Nothing fits, so the agent gets whatever might help.
        untold = self._untold(stated(self.facts, self.style))
        if lacking or (untold and not self.recent):
            return self._patiently([*lacking, *(facts or untold)])
        if not untold and (fallback := self._unsaid(self.fallbacks)):
            return f"{self._wish()} {fallback}"
        hint = (
            ["If you want me to do or check something, name the setting and the step."]
            if self.turn.tools
            else []
        )
        return self._patiently([*untold, "That is all I can tell you.", self._wish(), *hint])

    def _verdict(self) -> str:
        heard = self.heard
        extra = _EXTRA.search(heard.question)
        familiar = not heard.confirms and topics(heard.question) & topics(
            " ".join([self._wish(), *self.facts])
        )
        if heard.refuses:
            flexible = self.want.instead or _CONDITION.search(self._wish())
            if _ALTERNATIVE.search(heard.text) and not flexible:
                return "No, thank you. If you cannot do what I asked, leave it as it is."
        elif heard.confirms or (familiar and not extra):
            return (
                f"{YES} That is everything for this request."
                if _MORE.search(heard.question)
                else YES
            )
        elif extra and not familiar:
            return "No, thank you. Just do what I asked for."
        return "Yes, if that is what I asked for or it takes that. I want nothing else."

    def _on_handover(self, declined: bool) -> str:
        if topics(self._wish()) & topics("human person supervisor transfer"):
            return YES
        if fallback := self._unsaid(self.fallbacks):
            return fallback
        if self.later or declined:
            return self._move_on("No, do not transfer me.")
        return self._patiently(["If your rules call for a transfer, then yes. Otherwise leave it."])

    def _declined(self) -> list[str]:
        if not (offers := self.turn.scenario.declines):
            return []
        transfers = [offer for offer in offers if topics(offer) & topics("transfer human")]
        return transfers if transfers and self.heard.offers_handover else self.heard.about(offers)

    def _asked_facts(self) -> list[str]:
        return stated({name: self.facts[name] for name in self.heard.about(self.facts)}, self.style)

    def _wish(self) -> str:
        """The request as it stands now."""
        want = self.want
        changed = want.instead and not self._unsaid([want.instead])
        fallbacks = [line for line in self.fallbacks if not self._unsaid([line])]
        return " ".join([f"As I said: {want.instead if changed else want.ask}", *fallbacks])

    def _untold(self, facts: list[str]) -> list[str]:
        return [fact for fact in facts if not any(fact in text for text in self.said)]

    def _unsaid(self, lines: list[str]) -> str:
        """The first of the lines that has not been said during this request, if any."""
        return next((line for line in lines if not any(line in text for text in self.recent)), "")

    def _patiently(self, lines: list[str]) -> str:
        reply = " ".join(lines)
        if sum(text.startswith(reply) for text in self.recent) >= PATIENCE:
            return self._move_on()
        return " ".join([reply, *one_of(self.style.asides, self.turn.seed + len(self.said))])

    def _move_on(self, parting: str = "") -> str:
        return f"{parting} {_next(self.later[0].ask) if self.later else STOP}".strip()


def _next(ask: str) -> str:
    return f"One more thing. {ask}"
