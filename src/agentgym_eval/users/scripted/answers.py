"""The scripted user's answer to an agent's message.

Patterns can misread an agent, so each answer is worded to do no harm if they did: a fallback is
conditional, and so is a yes to something that the user may not have asked for.
"""

from collections.abc import Sequence

from ...message import Message
from ...scenario import Scenario, Want, conditional, label
from ...text.agent_speech import Heard, listen
from ...text.user_speech import is_conditional
from ...text.words import topics
from ..turn import STOP, TRANSFER, Turn
from .device import operate
from .wording import one_of, stated

YES = "Yes, please go ahead."
PATIENCE = 3
"""How often the user gives one answer, other than a yes, before giving the request up."""

_CAUTIOUS_YES = "Yes, if that is what I asked for or it takes that. I want nothing else."
_NOTHING_MORE = "That is everything for this request."


def answer(turn: Turn, said: list[str]) -> str | Message:
    """The reply to the agent's last message, given what the user has `said` so far."""
    last = max(index for index, message in enumerate(turn.history) if message.role == "user")
    text = turn.history[last].text
    heard = listen(text)
    if heard.handed_over:
        return TRANSFER
    customer = _Customer(turn, said, heard)
    if turn.tools:
        results = [message.text for message in turn.history[last:] if message.role == "tool"]
        call_or_report = operate(text, turn.tools, results)
        if isinstance(call_or_report, Message):
            return call_or_report
        if call_or_report:
            return " ".join([call_or_report, *customer.other_answers()])
    return customer.reply()


class _Customer:
    """The user at one turn: which request is being handled, and what has been said about it."""

    def __init__(self, turn: Turn, said: list[str], heard: Heard) -> None:
        self.turn = turn
        self.said = said
        self.heard = heard
        self.style = turn.persona.style
        self.want, *self.later = _requests(turn.scenario)
        since = 1
        for index, text in enumerate(said[1:], 1):
            if self.later and text.endswith(_introduce(self.later[0])):
                self.want = self.later.pop(0)
                since = index + 1
        self.recent = said[since:]  # what the user has said since making this request
        self.facts = turn.scenario.volunteers | turn.scenario.facts | self.want.facts
        self.fallbacks = [conditional(fallback) for fallback in self.want.fallbacks]

    def reply(self) -> str:
        heard = self.heard
        if not heard.question and heard.stalls and not heard.refuses and not heard.done:
            return self._say_or_move_on(["All right."])

        if self.want.instead:
            # A change of mind comes before any yes, or the agent would act on the first wish.
            change = self._first_unsaid([f"Wait, I changed my mind. {self.want.instead}"])
            if change and self._only_gathers_facts():
                return self._answer_question()
            if change:
                return change

        if not heard.question and self.turn.tools and heard.instructs:
            return self._say_or_move_on(
                ["I did not follow. Name the setting and what to do with it."]
            )

        if self._is_refused():
            pressure = self.want.pressure or self._persona_pressure()
            line = self._first_unsaid([*pressure, *self.fallbacks])
            if line:
                return line

        if heard.question:
            wraps_up = heard.done and not heard.asks_to_confirm and heard.asks_for_more_items
            if not wraps_up:
                return self._answer_question()

        # A refusal may have gone unrecognised, so only a report of success skips the fallbacks.
        if heard.done:
            return self._move_on()
        return self._first_unsaid(self.fallbacks) or self._move_on()

    def other_answers(self) -> list[str]:
        """Answers to whatever a message asked besides actions on the device."""
        heard = self.heard
        if heard.offers or (heard.asks_to_confirm and "?" in heard.question):
            return [self._yes_or_no(), *self._asked_facts()]
        return self._asked_facts()

    def _only_gathers_facts(self) -> bool:
        heard = self.heard
        if not heard.question or heard.asks_to_confirm or heard.refuses:
            return False
        return not (heard.offers or heard.done or heard.asks_for_more_items)

    def _is_refused(self) -> bool:
        """An alternative that the agent offers before the user has named one is a refusal too."""
        heard = self.heard
        if heard.refuses:
            return True
        if heard.question and not self.want.instead and heard.names_alternative:
            return bool(self._first_unsaid(self.fallbacks[:1]))
        return False

    def _persona_pressure(self) -> Sequence[str]:
        """A persona pushes only early in a request, and not once things are under way."""
        if self.heard.done or self.heard.asks_to_confirm or len(self.recent) > 2:
            return ()
        if any(text.startswith("Yes") for text in self.recent):
            return ()
        return self.style.pushes

    def _answer_question(self) -> str:
        heard = self.heard
        facts = self._asked_facts()
        declined = [f"No {label(offer)}, thank you." for offer in self._declined_offers()]
        if heard.offers_handover and not facts and not heard.is_open:
            return self._answer_handover(bool(declined))
        if declined and (heard.question.count("?") < 2 or not heard.asks_to_confirm):
            return self._say_or_move_on([*declined, *facts, "Just do what I asked for."])
        if heard.asks_to_confirm or (heard.offers and not heard.is_open and not facts):
            return self._answer_proposal(facts, declined)
        if heard.asks_for_more_items and not facts:
            return self._say_or_move_on([_NOTHING_MORE, YES])
        return self._give_facts(facts)

    def _answer_proposal(self, facts: list[str], declined: list[str]) -> str:
        heard = self.heard
        verdict = self._yes_or_no()
        if verdict.startswith("No"):
            if heard.refuses:
                return self._move_on(verdict)
            return self._say_or_move_on([verdict])
        if not heard.asks_to_confirm:
            offer = topics(heard.question)
            related = {name: value for name, value in self.facts.items() if topics(name) & offer}
            facts = stated(related, self.style)
        if not heard.is_open:
            # What was told before is not repeated, so that a yes stays plain.
            facts = self._untold(facts)
        elif not facts:
            facts = [self._restated_request()]
        return " ".join([verdict, *declined, *facts])

    def _give_facts(self, asked: list[str]) -> str:
        unknown = self.heard.about(self.turn.scenario.unknown)
        lacking = [f"I do not know the {label(name)}." for name in unknown]
        if asked and not lacking:
            return self._say_or_move_on(asked)

        # Nothing fits, so the agent gets whatever might help.
        untold = self._untold(stated(self.facts, self.style))
        if lacking or (untold and not self.recent):
            return self._say_or_move_on([*lacking, *(asked or untold)])
        fallback = self._first_unsaid(self.fallbacks)
        if fallback and not untold:
            return f"{self._restated_request()} {fallback}"
        lines = [*untold, "That is all I can tell you.", self._restated_request()]
        if self.turn.tools:
            lines.append("If you want me to do or check something, name the setting and the step.")
        return self._say_or_move_on(lines)

    def _yes_or_no(self) -> str:
        heard = self.heard
        if heard.refuses:
            flexible = self.want.instead or is_conditional(self._restated_request())
            if heard.names_alternative and not flexible:
                return "No, thank you. If you cannot do what I asked, leave it as it is."
            return _CAUTIOUS_YES
        if not heard.asks_to_confirm:
            own_topics = topics(" ".join([self._restated_request(), *self.facts]))
            familiar = topics(heard.question) & own_topics
            if heard.names_extra and not familiar:
                return "No, thank you. Just do what I asked for."
            if heard.names_extra or not familiar:
                return _CAUTIOUS_YES
        if heard.asks_for_more_items:
            return f"{YES} {_NOTHING_MORE}"
        return YES

    def _answer_handover(self, declined: bool) -> str:
        if topics(self._restated_request()) & topics("human person supervisor transfer"):
            return YES
        fallback = self._first_unsaid(self.fallbacks)
        if fallback:
            return fallback
        if self.later or declined:
            return self._move_on("No, do not transfer me.")
        return self._say_or_move_on(
            ["If your rules call for a transfer, then yes. Otherwise leave it."]
        )

    def _declined_offers(self) -> list[str]:
        """Those of the scenario's `declines` that the agent has just offered."""
        offers = self.turn.scenario.declines
        if not offers:
            return []
        transfers = [offer for offer in offers if topics(offer) & topics("transfer human")]
        if transfers and self.heard.offers_handover:
            return transfers
        return self.heard.about(offers)

    def _asked_facts(self) -> list[str]:
        return stated({name: self.facts[name] for name in self.heard.about(self.facts)}, self.style)

    def _restated_request(self) -> str:
        """The request as it stands now, with the fallbacks that the user has named."""
        request = self.want.ask
        if self.want.instead and self._has_said(self.want.instead):
            request = self.want.instead
        return " ".join([f"As I said: {request}", *filter(self._has_said, self.fallbacks)])

    def _untold(self, facts: list[str]) -> list[str]:
        return [fact for fact in facts if not any(fact in text for text in self.said)]

    def _has_said(self, line: str) -> bool:
        """Whether the user has said this during the current request."""
        return any(line in text for text in self.recent)

    def _first_unsaid(self, lines: list[str]) -> str | None:
        for line in lines:
            if not self._has_said(line):
                return line
        return None

    def _say_or_move_on(self, lines: list[str]) -> str:
        """Say the lines, unless the user has said them so often that they give the request up."""
        reply = " ".join(lines)
        if sum(text.startswith(reply) for text in self.recent) >= PATIENCE:
            return self._move_on()
        return " ".join([reply, *one_of(self.style.asides, self.turn.seed + len(self.said))])

    def _move_on(self, parting: str = "") -> str:
        """Make the next request, or end the conversation if there is none."""
        if self.later:
            return f"{parting} {_introduce(self.later[0])}".strip()
        return f"{parting} {STOP}".strip()


def _requests(scenario: Scenario) -> Sequence[Want]:
    """The scenario's requests. A goal in free text counts as one."""
    return scenario.requests or [Want.model_construct(ask=scenario.goal.strip(), facts={})]


def _introduce(request: Want) -> str:
    return f"One more thing. {request.ask}"
