"""How the scripted user finds out what became of a request.

It takes a plain report at its word and records that. Anything less gets a closed question, whose
answer code can hold against the calls.
"""

from ...text.agent_speech import listen
from ...text.changes import asks_for_change, figures_wanted, kinds, only_asks, wanted_kinds
from ...text.endings import opening_report
from ...text.figures import figures
from ...text.patterns import lazy
from ...text.reports import Claim, changed_something, claims, looks_back, says_nothing_changed
from ...text.wanted import answers_in, count_said
from ...text.words import sentences, stem, topics
from .progress import Progress

_NO_CHARGE = lazy(r"(?i)\b(?:free|nothing|none|no (?:\w+ )?(?:charge|fee|cost|difference))\b")
_DATA = lazy(r"\s*(?:[{\[]|```)")
_NOT_YET = lazy(r"(?i)\byet\b")


class Outcomes:
    """Reads one message of the agent that asks nothing."""

    def __init__(self, progress: Progress, text: str) -> None:
        self.progress = progress
        self.text = text
        self.heard = listen(text)
        self.claims = claims(text)
        if self.heard.refuses:  # "It has been processed, so I cannot" gives a reason
            self.claims = tuple(claim for claim in self.claims if not _describes_a_record(claim))

    @property
    def awaits_figure(self) -> bool:
        return self.progress.said[-1].startswith(self.progress.lines.which_figure)

    def read_report(self) -> str:
        progress = self.progress
        if not progress.understands:
            return progress.first_unsaid(progress.fallbacks) or progress.settle()
        if self.awaits_figure:
            return self._finish()
        if only_asks(progress.request()) or _DATA.match(self.text):
            return self._after_refusal() if self.heard.refuses else self._finish()
        if progress.has_backed_out and not self._claims_despite_a_no():
            return progress.settle()
        report = self._report_after_a_yes()
        if report:
            progress.note("told_done", report.sentence)
            return self._finish()
        if not self.claims:
            is_clear = self.heard.refuses or says_nothing_changed(self.text)
            # A caveat after a yes is easily taken for a refusal.
            if is_clear and not progress.did("agreed"):
                progress.note("told_not_done", self.text)
                return self._after_refusal()
        elif not self.heard.refuses and not says_nothing_changed(self.text):
            for claim in filter(self._is_plain, self.claims):
                progress.note("told_done", claim.sentence)
                return self._finish()
        if not self.claims and self._ends_a_goal():
            return self._finish()
        return self._check()

    def _report_after_a_yes(self) -> Claim | None:
        """After a yes, a report that opens the message is of what was agreed."""
        if not self.progress.did("agreed") or self.progress.has_backed_out:
            return None
        report = opening_report(self.text)
        if report is None or _describes_a_record(report):
            return None
        # "The flight has been cancelled. So I cannot move it" leads up to a refusal.
        return None if self.heard.refuses and not self._was_agreed(report) else report

    def _was_agreed(self, report: Claim) -> bool:
        """Whether a report is of the change that was asked for, and no refusal is."""
        wanted = wanted_kinds(self.progress.request())
        refusals = (line for line in sentences(self.text) if listen(line).refuses)
        is_refused = any(kinds(line) & wanted or not kinds(line) for line in refusals)
        return bool(kinds(report.sentence) & wanted) and not is_refused

    def _ends_a_goal(self) -> bool:
        """A goal in free text may be of any sort, so any statement that bears on it may end it."""
        progress = self.progress
        if progress.turn.scenario.requests or self.heard.refuses:
            return False
        if progress.did("agreed") or figures(self.text) or self.heard.says_goodbye:
            return True
        return bool(topics(self.text) & topics(progress.request()))

    def read_answer(self) -> str:
        """Read the reply to "did you change anything?"."""
        progress = self.progress
        changed = changed_something(self.text)
        if changed is None and self.heard.refuses and not self.claims:
            changed = None if progress.did("agreed") else False
        if changed is None:
            for claim in self.claims:
                if claim.form != "state" and not self.heard.refuses and self._is_plain(claim):
                    changed = True
        if changed is None and self.heard.says_goodbye:
            return progress.give_up("the agent said goodbye instead of answering")
        if changed is None:
            return self._check()
        progress.note("told_done" if changed else "told_not_done", self.text)
        if changed:
            return self._finish()
        if _NOT_YET.search(self.text) and not progress.has_backed_out:
            return progress.say([progress.lines.waiting])
        return self._after_refusal()

    def _claims_despite_a_no(self) -> bool:
        return bool(self.claims) and not says_nothing_changed(self.text)

    def _is_plain(self, claim: Claim) -> bool:
        """Whether a claim can only mean that the current request has been carried out."""
        progress = self.progress
        if looks_back(self.text) or progress.has_backed_out:
            return False
        if progress.did("agreed"):
            return not _describes_a_record(claim)
        request = progress.request()
        if any(message.calls for message in progress.heard_since_request()):
            return True  # the user has been working on their own device
        if claim.form == "bare":
            return asks_for_change(request) or "?" not in request
        if any(act.kind == "told_done" for act in progress.turn.acts):
            return False  # the agent may be going over an earlier request
        if claim.form == "own":
            return True
        return stem(claim.verb) in topics(request)

    def _check(self) -> str:
        progress = self.progress
        question = progress.lines.check
        if progress.turn.tools:
            question += " If there is a step for me, name the setting and what to do with it."
        progress.note("checked", self.text)
        return progress.say([question], in_a_row=True)

    def _after_refusal(self) -> str:
        return self.progress.press() or self.progress.settle()

    def _finish(self) -> str:
        """Go on to the next request, once any figure that was asked for has been given plainly."""
        progress = self.progress
        said = [m.text for m in progress.heard_since_request() if m.role == "user"]
        was_charged = progress.did("agreed") and any(map(_has_money, said))
        request = progress.request()
        wanted = figures_wanted(request, conditional=bool(was_charged))
        if not wanted or progress.has_backed_out:
            return progress.settle()
        asked = sum(text.startswith(progress.lines.which_figure) for text in progress.recent)
        answers = answers_in(self.text, request) if asked else []
        if asked and 0 < len(answers) <= wanted:
            if len(answers) == wanted:
                progress.note("told_figure", " and ".join(answers))
            return progress.settle()
        if asked and (self.heard.says_goodbye or (not answers and _NO_CHARGE.search(self.text))):
            return progress.settle()
        if asked or self._lacks_figure(said, wanted):
            return progress.ask_again(progress.lines.which_figure)
        return progress.settle()

    def _lacks_figure(self, said: list[str], wanted: int) -> bool:
        """Whether the agent has given no figure, a doubtful one, or too many for an exact user."""
        request = self.progress.request()
        count = count_said(said, request)
        if not count:
            return not any(map(_NO_CHARGE.search, said))
        if self.progress.want.exact and count > wanted:
            return True
        latest = next((text for text in reversed(said) if figures(text)), "")
        return any(figure.stance != "stated" for figure in figures(latest))


def _describes_a_record(claim: Claim) -> bool:
    return claim.form == "state" and claim.verb in ("processed", "placed", "paid", "sent")


def _has_money(text: str) -> bool:
    return any(figure.unit == "money" for figure in figures(text))
