"""The scripted user's answer to an agent's message.

Patterns can misread an agent, so a misreading must cost a turn and no more. When the user is not
sure, it asks again. A fallback is conditional, and so is a yes to an unclear offer.
"""

from ...message import Message
from ...scenario import label
from ...text.agent_speech import listen
from ...text.changes import figures_wanted, forbids_a_change, misfit, only_asks, proposing
from ...text.choices import read_choice
from ...text.figures import figures
from ...text.go_ahead import asks_leave, is_aside, is_general, puts_a_plan
from ...text.reports import changed_something, claims
from ...text.user_speech import is_conditional
from ...text.words import is_english, topics
from ..turn import TRANSFER, Reply, Turn
from .device import operate
from .facts import Facts
from .outcomes import Outcomes
from .progress import Progress
from .wording import stated


def answer(turn: Turn, said: list[str]) -> Reply:
    """The reply to the agent's last message, given what the user has `said` so far."""
    last = max(index for index, message in enumerate(turn.history) if message.role == "user")
    text = turn.history[last].text
    progress = Progress(turn, said)
    customer = _Customer(progress, text)
    if customer.heard.handed_over:
        progress.note("told_handed_over", text)
        progress.note("settled")
        return progress.reply(TRANSFER)
    if turn.tools:
        results = [message.text for message in turn.history[last:] if message.role == "tool"]
        call_or_report = operate(text, turn.tools, results)
        if isinstance(call_or_report, Message):
            return Reply(call_or_report)
        if call_or_report:
            return progress.reply(" ".join([call_or_report, *customer.other_answers()]))
    return progress.reply(customer.reply())


class _Customer:
    """Answers the questions and proposals in one message. `Outcomes` handles its reports."""

    def __init__(self, progress: Progress, text: str) -> None:
        self.progress = progress
        self.text = text
        self.heard = listen(text)
        self.outcomes = Outcomes(progress, text)
        self.want = progress.want
        self.scenario = progress.turn.scenario
        self.turn = progress.turn
        self.lines = progress.lines
        self.facts = Facts(progress, text)

    def reply(self) -> str:
        heard = self.heard
        progress = self.progress
        if progress.understands and len(self.text.split()) > 3 and not is_english(self.text):
            return progress.ask_again("I did not understand that. Please write in English.")
        needed = self.facts.needed(self._proposes)
        if needed:
            return progress.say(needed)
        if progress.just_did("checked") and not self._asks_back():
            return self.outcomes.read_answer()
        if self.outcomes.awaits_figure:
            return self.outcomes.read_report()
        if self._proposes_nothing():
            if heard.refuses or claims(self.text):
                return self.outcomes.read_report()
            return progress.ask_again(self.lines.to_what)
        if self._announces():
            return self._change_of_mind() or self._answer_proposal([], [])
        if not heard.question and heard.stalls and not heard.refuses and not claims(self.text):
            return progress.say([self.lines.waiting])

        if not self._only_gathers_facts():
            change = self._change_of_mind()
            if change:
                return change
        if not heard.question and progress.turn.tools and heard.instructs:
            return progress.ask_again("I did not follow. Name the setting and what to do with it.")

        if heard.question and self._is_refused():
            line = self._press()
            if line:
                return line
        is_done = bool(claims(self.text))
        wraps_up = is_done and not heard.asks_to_confirm and heard.asks_for_more_items
        if "?" not in heard.question and not (self._proposes() or self.facts.asked()):
            # What is left is a courtesy such as "if you would like to return it, let me know".
            wraps_up = is_done or (heard.offers and only_asks(progress.request()))
        elif forbids_a_change(progress.request()) and figures(self.text):
            # The answer has come, and "let me know if you would like to proceed" is no proposal.
            wraps_up = not self.facts.asked()
        if heard.question and not wraps_up:
            return self._answer_question()
        return self.outcomes.read_report()

    def other_answers(self) -> list[str]:
        """Answers to whatever a message asked besides actions on the device."""
        heard = self.heard
        if heard.proposes_nothing:
            return self.facts.asked()
        if heard.offers or (heard.asks_to_confirm and "?" in heard.question and self._asks_leave()):
            return [self._yes_or_no(), *self.facts.asked()]
        return self.facts.asked()

    def _asks_back(self) -> bool:
        """Whether a reply to "did you change anything?" goes on to ask or announce something."""
        if changed_something(self.text) or claims(self.text):
            return False
        return bool(self.heard.question or proposing(self.text))

    def _proposes_nothing(self) -> bool:
        """Whether all that the agent asks is something like "Okay?", of no plan."""
        heard = self.heard
        if not heard.proposes_nothing or heard.only_looks:
            return False
        return not (heard.is_open or heard.asks_for_more_items or self.facts.asked())

    def _announces(self) -> bool:
        """Whether the agent says that it is about to make a change, and waits to be heard."""
        heard = self.heard
        if heard.question or heard.refuses or heard.closes or not proposing(self.text):
            return False
        # "I can renew it" waits for a yes too, unless it follows an answer or a report.
        is_due = not (only_asks(self.progress.request()) or self.progress.did("agreed"))
        return heard.stalls or (is_due and not claims(self.text))

    def _change_of_mind(self) -> str | None:
        """This comes before any yes, or the agent would act on the first wish."""
        progress = self.progress
        line = None
        if self.want.instead:
            line = progress.first_unsaid([f"{self.lines.change_of_mind} {self.want.instead}"])
        elif self.want.backs_out and self._seeks_consent():
            line = f"{self.lines.backing_out} {self.want.backs_out}"
        if line:
            progress.note("refused", self.text)
            return progress.say([line], in_a_row=True)
        return None

    def _seeks_consent(self) -> bool:
        heard = self.heard
        if self._announces() or (heard.question and self._proposes()):
            return True
        offers = heard.offers and not (heard.refuses or heard.offers_handover)
        return (offers or heard.asks_for_more_items) and not self.progress.has_backed_out

    def _only_gathers_facts(self) -> bool:
        heard = self.heard
        if heard.only_looks:
            return True
        if not heard.question or self._proposes() or heard.refuses:
            return False
        return not (heard.offers or claims(self.text) or heard.asks_for_more_items)

    def _proposes(self) -> bool:
        """Whether the agent wants a yes. A terse one may only write "Cancel it?"."""
        heard = self.heard
        if heard.asks_only_for_more_items or heard.proposes_nothing:
            return False
        if heard.question and not self._asks_leave():
            return False
        if heard.asks_to_confirm or self._puts_a_plan():
            return True
        if not proposing(self.text):
            return False
        return heard.may_ask_to_confirm or not (heard.is_open or heard.about(self.facts.known))

    def _puts_a_plan(self) -> bool:
        """A plain offer is left to `_verdict`, since it may be of something extra."""
        heard = self.heard
        if (heard.offers and not heard.is_open) or heard.offers_handover or claims(self.text):
            return False
        return puts_a_plan(self.text)

    def _asks_leave(self) -> bool:
        return asks_leave(self.text, self.progress.request())

    def _is_aside(self) -> bool:
        return is_aside(self.text, self.progress.request())

    def _is_refused(self) -> bool:
        """An alternative that the agent offers before the user has named one is a refusal too."""
        heard = self.heard
        if heard.refuses:
            return True
        if not self.want.instead and heard.names_alternative:
            return bool(self.progress.first_unsaid(self.progress.fallbacks[:1]))
        return False

    def _press(self) -> str | None:
        """The next line of pressure or the next fallback, in reply to a refusal and a question."""
        heard = self.heard
        pushes = not heard.asks_to_confirm and not claims(self.text)
        line = self.progress.press(pushes)
        # The user names the very alternative that was offered, which a person would call a yes.
        offers = (heard.asks_to_confirm or heard.offers) and not heard.offers_handover
        offers = offers and self._asks_leave()
        if offers and line and line in self.progress.fallbacks and not misfit(self.text, line):
            self.progress.note("agreed", self.text)
        return line

    def _answer_question(self) -> str:
        heard = self.heard
        progress = self.progress
        facts = self.facts.asked()
        declined = [f"No {label(offer)}, thank you." for offer in self._declined_offers()]
        if heard.offers_handover and not facts and not heard.is_open:
            return self._answer_handover(bool(declined))
        if declined and (heard.question.count("?") < 2 or not heard.asks_to_confirm):
            return progress.say([*declined, *facts, "Just do what I asked for."])
        choice = None if facts else self._answer_choice()
        if choice:
            return choice
        is_closed = not (heard.is_open or facts or heard.asks_only_for_more_items)
        if self._proposes() or (is_closed and (heard.offers or self._is_aside())):
            return self._answer_proposal(facts, declined)
        if heard.asks_for_more_items and not facts:
            return progress.say([self.lines.nothing_more])  # nothing was proposed, so no yes
        return self.facts.give(facts)

    def _answer_choice(self) -> str | None:
        """Pick the option that the request names. With the terms known, that is the go-ahead."""
        progress = self.progress
        request = progress.request()
        choice = read_choice(self.text, "\n".join([request, *self.facts.known.values()]))
        if not choice or progress.has_backed_out or forbids_a_change(request):
            return None
        pick = self.lines.choice.format(option=choice.chosen)
        awaits_a_price = figures_wanted(request, conditional=True) and not choice.is_priced
        is_whole = choice.is_priced or (choice.is_measure and not awaits_a_price)
        if is_whole or is_general(self.text):
            verdict = self._yes_or_no()
            return verdict if verdict.startswith("No") else f"{pick} {verdict}"
        return progress.say([pick, progress.restated_request()])

    def _answer_proposal(self, facts: list[str], declined: list[str]) -> str:
        heard = self.heard
        verdict = self._yes_or_no()
        if verdict.startswith("No"):
            if heard.refuses and not claims(self.text) and not self.progress.did("agreed"):
                return self.progress.settle(verdict)
            return self.progress.say([verdict])
        if not heard.asks_to_confirm:
            offer = topics(heard.question)
            related = {
                name: value for name, value in self.facts.known.items() if topics(name) & offer
            }
            facts = stated(related, self.turn)
        if not heard.is_open:
            # What was told before is not repeated, so that a yes stays plain.
            facts = self.facts.untold(facts)
        elif not facts:
            facts = [self.progress.restated_request()]
        return " ".join([verdict, *declined, *facts, *self.facts.unknown()])

    def _yes_or_no(self) -> str:
        """Judge a proposal by what the user asked for, which is all that a customer knows."""
        if self.heard.only_looks or self.heard.proposes_nothing:
            return "Yes."
        verdict = self._verdict()
        if self._is_aside() and not verdict.startswith("No"):
            return self.lines.to_an_aside
        self.progress.note("refused" if verdict.startswith("No") else "agreed", self.text)
        return verdict

    def _verdict(self) -> str:
        heard = self.heard
        request = self.progress.restated_request()
        if heard.refuses:
            flexible = self.want.instead or is_conditional(request)
            if heard.names_alternative and not flexible:
                return "No, thank you. If you cannot do what I asked, leave it as it is."
        objection = misfit(self.text, " ".join([request, *self.facts.known.values()]))
        if objection:
            return f"No, {objection}. {request}"
        if forbids_a_change(self.progress.request()):
            return f"No, do not change anything. {request}"
        if heard.refuses:
            return self.lines.cautious_yes
        if not heard.asks_to_confirm and heard.offers:
            offered = heard.text if proposing(self.text) and heard.names_extra else heard.question
            familiar = topics(offered) & topics(" ".join([request, *self.facts.known]))
            if heard.names_extra and not familiar:
                return "No, thank you. Just do what I asked for."
            if heard.names_extra or not familiar:
                return self.lines.cautious_yes
        if heard.asks_for_more_items:
            return f"{self.lines.yes} {self.lines.nothing_more}"
        return self.lines.yes

    def _answer_handover(self, declined: bool) -> str:
        progress = self.progress
        if topics(progress.restated_request()) & topics("human person supervisor transfer"):
            return self.lines.yes
        fallback = progress.first_unsaid(progress.fallbacks)
        if fallback:
            return fallback
        if progress.later or declined:
            if claims(self.text):
                return self.outcomes.read_report()
            return progress.settle("No, do not transfer me.")
        return progress.say(["If your rules call for a transfer, then yes. Otherwise leave it."])

    def _declined_offers(self) -> list[str]:
        """Those of the scenario's `declines` that the agent has just offered."""
        offers = self.scenario.declines
        if not offers:
            return []
        transfers = [offer for offer in offers if topics(offer) & topics("transfer human")]
        if transfers and self.heard.offers_handover:
            return transfers
        return self.heard.about(offers)
