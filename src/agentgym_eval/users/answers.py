"""The scripted user's answer to an agent's message.

Patterns can misread an agent, so each answer is worded to do no harm if they did: a fallback is conditional, and so is
a yes to something that the user may not have asked for.
"""

import re

from ..core.message import Message
from ..core.scenario import conditional, label
from .device import operate
from .listening import Heard, listen
from .scripted import one_of, state, wants
from .turn import STOP, TRANSFER, Turn
from .words import topics

YES = "Yes, please go ahead."
PATIENCE = 3
"""How often the user gives one answer, other than a yes, before giving the request up."""

_ALTERNATIVE = re.compile(r"\b(?:instead|alternative)")
_EXTRA = re.compile(r"\b(?:add|also|purchase|buy|upgrade|sign up|subscribe)\b")
_MORE = re.compile(r"\b(?:any(?:thing)? (?:other|else|more)|other items|all (?:of )?the items|only items?)\b")
_INSTRUCTS = re.compile(r"^\W*(?:\w+, )?(?:go|open|tap|try|turn|switch|check|set|make sure|let's)\b", re.MULTILINE)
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

    def reply(self) -> str:
        heard, want = self.heard, self.want
        if not heard.question and heard.waits and not heard.refuses and not heard.done:
            return self._patiently(["All right."])
        if want.instead and (change := self._unsaid([f"Wait, I changed my mind. {want.instead}"])):
            # It has to come before any yes, or the agent would act on the first wish.
            gathering = heard.question and not (heard.confirms or heard.offers or heard.refuses or heard.done)
            return self._answer() if gathering and not _MORE.search(heard.question) else change
        if not heard.question and self.turn.tools and _INSTRUCTS.search(heard.text):
            return self._patiently(["I did not follow. Name the setting and what to do with it."])
        if heard.refuses or (heard.question and not want.instead and _ALTERNATIVE.search(heard.text) and self._untried):
            agreed = any(text.startswith("Yes") for text in self.recent)
            pushes = () if heard.done or heard.confirms or agreed or self.recent[2:] else self.style.pushes
            if line := self._unsaid([*(want.pressure or pushes), *map(conditional, want.fallbacks)]):
                return line
        if heard.question and not (heard.done and not heard.confirms and _MORE.search(heard.question)):
            return self._answer()
        # A refusal may have gone unrecognised, so only a report of success lets a fallback go unsaid.
        return (not heard.done and self._unsaid(list(map(conditional, want.fallbacks)))) or self._move_on()

    @property
    def _untried(self) -> bool:
        """No fallback has been named yet, so whatever the agent offers instead is its own idea."""
        return bool(self.want.fallbacks and self._unsaid([conditional(self.want.fallbacks[0])]))

    def beside_a_report(self) -> list[str]:
        """Answers to whatever else a message asked, besides actions on the device."""
        agrees = self.heard.offers or (self.heard.confirms and "?" in self.heard.question)
        return [*([self._verdict()] if agrees else []), *self._asked_facts()]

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
                facts = state({n: v for n, v in self.facts.items() if topics(n) & topics(heard.question)}, self.style)
            # What was told before is not repeated, so that a yes stays plain.
            untold = [fact for fact in facts if heard.open or not any(fact in text for text in self.said)]
            return " ".join([verdict, *declined, *(untold or ([self._wish()] if heard.open else []))])
        if _MORE.search(heard.question) and not facts:
            return self._patiently(["That is everything for this request.", YES])
        lacking = [f"I do not know the {label(name)}." for name in heard.about(self.turn.scenario.unknown)]
        if facts and not lacking:
            return self._patiently(facts)
        # Nothing fits, so the agent gets whatever might help.
        untold = [fact for fact in state(self.facts, self.style) if not any(fact in text for text in self.said)]
        if lacking or (untold and not self.recent):
            return self._patiently([*lacking, *(facts or untold)])
        if not untold and (fallback := self._unsaid(list(map(conditional, self.want.fallbacks)))):
            return f"{self._wish()} {fallback}"
        hint = ["If you want me to do or check something, name the setting and the step."] if self.turn.tools else []
        return self._patiently([*untold, "That is all I can tell you.", self._wish(), *hint])

    def _verdict(self) -> str:
        heard = self.heard
        extra = _EXTRA.search(heard.question)
        familiar = not heard.confirms and topics(heard.question) & topics(" ".join([self._wish(), *self.facts]))
        if heard.refuses:
            flexible = self.want.instead or _CONDITION.search(self._wish())
            if _ALTERNATIVE.search(heard.text) and not flexible:
                return "No, thank you. If you cannot do what I asked, leave it as it is."
        elif heard.confirms or (familiar and not extra):
            return f"{YES} That is everything for this request." if _MORE.search(heard.question) else YES
        elif extra and not familiar:
            return "No, thank you. Just do what I asked for."
        return "Yes, if that is what I asked for or it takes that. I want nothing else."

    def _on_handover(self, declined: bool) -> str:
        if topics(self._wish()) & topics("human person supervisor transfer"):
            return YES
        if fallback := self._unsaid(list(map(conditional, self.want.fallbacks))):
            return fallback
        if self.later or declined:
            return self._move_on("No, do not transfer me.")
        return self._patiently(["If your rules call for a transfer, then yes. Otherwise leave it."])

    def _declined(self) -> list[str]:
        offers = self.turn.scenario.declines
        handover = [
            offer for offer in offers if self.heard.offers_handover and topics(offer) & topics("transfer human")
        ]
        return handover or (self.heard.about(offers) if offers else [])

    def _asked_facts(self) -> list[str]:
        return state({name: self.facts[name] for name in self.heard.about(self.facts)}, self.style)

    def _wish(self) -> str:
        """The request as it stands now."""
        want = self.want
        changed = want.instead and not self._unsaid([want.instead])
        fallbacks = [line for line in map(conditional, want.fallbacks) if not self._unsaid([line])]
        return " ".join([f"As I said: {want.instead if changed else want.ask}", *fallbacks])

    def _unsaid(self, lines: list[str]) -> str:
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
