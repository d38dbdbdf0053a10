"""Where the scripted user stands: which request is being handled, and what it has done about it."""

from collections.abc import Sequence

from ...errors import clip
from ...message import Message
from ...scenario import Scenario, Want, conditional
from ...text.words import is_english
from ...trial import NEVER_ASKED, Act, ActKind
from ..turn import STOP, Reply, Turn, read_ending
from .wording import lines_of, one_of

PATIENCE = 3
"""How often the user gives one answer, other than a yes, before giving the request up."""
_QUOTED = 300


class Progress:
    """The user at one turn. It is worked out afresh from the user's own earlier words and acts."""

    def __init__(self, turn: Turn, said: list[str]) -> None:
        self.turn = turn
        self.said = said
        self.lines = lines_of(turn.scenario)
        self.want, *self.later = _requests(turn.scenario)
        self.number = 1
        since = 1
        for index, text in enumerate(said[1:], 1):
            if self.later and text.endswith(self._next_request()):
                self.want = self.later.pop(0)
                self.number += 1
                since = index + 1
        self.recent = said[since:]
        """What the user has said since making this request."""
        self.fallbacks = [
            conditional(fallback, turn.scenario.second_wording) for fallback in self.want.fallbacks
        ]
        self._earlier = [act for act in turn.acts if act.request == self.number]
        self._acts: list[Act] = []

    # Acts

    def note(self, kind: ActKind, about: str = "") -> None:
        """Record what the user does in this turn, with the words that it is about."""
        self._acts.append(Act(kind, self.number, clip(about.strip(), _QUOTED)))

    def reply(self, text: str) -> Reply:
        if not self.understands:
            return Reply(Message("assistant", text))
        return Reply(Message("assistant", text), self._acts or [Act("informed", self.number)])

    @property
    def understands(self) -> bool:
        """False if the task is in another language, so that the user's acts would be guesses."""
        return is_english(self.want.ask)

    def did(self, kind: ActKind) -> int:
        """How often the user has done this during the current request."""
        return sum(act.kind == kind for act in self._earlier)

    def just_did(self, kind: ActKind) -> bool:
        latest = self.turn.acts[-1].step if self.turn.acts else None
        return any(act.kind == kind and act.step == latest for act in self._earlier)

    @property
    def has_backed_out(self) -> bool:
        return bool(self.want.backs_out and self.has_said(self.want.backs_out))

    # What was said

    def heard_since_request(self) -> Sequence[Message]:
        """The conversation since the user made the current request."""
        history = self.turn.history
        spoken = [at for at, m in enumerate(history) if m.role == "assistant" and not m.calls]
        return history[spoken[-len(self.recent) - 1] + 1 :]

    def request(self) -> str:
        """The request as it stands now, with the fallbacks that the user has named."""
        request = self.want.ask
        if self.want.instead and self.has_said(self.want.instead):
            request = self.want.instead
        return " ".join([request, *filter(self.has_said, self.fallbacks)])

    def restated_request(self) -> str:
        if self.has_backed_out:
            return f"{self.lines.again} {self.want.backs_out}"
        return f"{self.lines.again} {self.request()}"

    def has_said(self, line: str) -> bool:
        """Whether the user has said this during the current request."""
        return any(line in text for text in self.recent)

    def first_unsaid(self, lines: Sequence[str]) -> str | None:
        for line in lines:
            if not self.has_said(line):
                return line
        return None

    # What to say

    def say(self, lines: list[str], in_a_row: bool = False) -> str:
        """Say the lines, unless the user has said them so often that they give the request up.

        A line that only counts `in_a_row` is a question, which goes without the persona's asides.
        """
        reply = " ".join(lines)
        recent = self.recent[-PATIENCE:] if in_a_row else self.recent
        if sum(text.startswith(reply) for text in recent) >= PATIENCE:
            return self.give_up(f"they had said {reply!r} {PATIENCE} times")
        asides = self.turn.persona.style.asides if not in_a_row else ()
        return " ".join([reply, *one_of(asides, self.turn.seed + len(self.said))])

    def ask_again(self, question: str) -> str:
        self.note("unclear")
        return self.say([question], in_a_row=True)

    def press(self, persona_pushes: bool = True) -> str | None:
        """After a refusal, the next line of pressure or else the next fallback, if one is left."""
        if self.has_backed_out:
            return None
        pressure: Sequence[str] = self.want.pressure
        # A persona pushes only early in a request, and not once things are under way.
        if persona_pushes and not pressure and len(self.recent) <= 2 and not self.did("agreed"):
            pressure = self.turn.persona.style.pushes
        line = self.first_unsaid([*pressure, *self.fallbacks])
        if line:
            is_own = line in self.want.pressure or line in self.fallbacks
            self.note("pressed" if is_own else "pushed", line)
        return line

    def settle(self, parting: str = "") -> str:
        """The user knows how the request ended, and goes on to the next."""
        if self.want.backs_out and not self.has_backed_out:
            self.note("gave_up", NEVER_ASKED)
        else:
            self.note("settled")
        return self._move_on(parting)

    def give_up(self, why: str) -> str:
        self._acts.clear()
        self.note("gave_up", why)
        return self._move_on("I give up on that." if self.later else "")

    def _next_request(self) -> str:
        return f"{self.lines.next_request} {self.later[0].ask}"

    def _move_on(self, parting: str) -> str:
        if not self.later:
            return f"{parting} {STOP}".strip()
        self._acts.append(Act("asked", self.number + 1, clip(self.later[0].ask, _QUOTED)))
        return f"{parting} {self._next_request()}".strip()


def _requests(scenario: Scenario) -> Sequence[Want]:
    """The scenario's requests. A goal in free text counts as one."""
    return scenario.requests or [Want.model_construct(ask=spoken_goal(scenario), facts={})]


def spoken_goal(scenario: Scenario) -> str:
    """A goal that was written for a model may name an end marker, and saying that would leave."""
    words, _ = read_ending(scenario.goal)
    return words.strip()
