"""The facts that the scripted user gives when it is asked for them."""

from collections.abc import Callable, Sequence

from ...scenario import label
from ...text.agent_speech import listen
from ...text.reports import claims
from .progress import Progress
from .wording import stated


class Facts:
    """What the user knows, held against one message of the agent."""

    def __init__(self, progress: Progress, text: str) -> None:
        self.progress = progress
        self.text = text
        self.heard = listen(text)
        self.turn = progress.turn
        self.scenario = progress.turn.scenario
        self.lines = progress.lines
        self.known = self.scenario.volunteers | self.scenario.facts | progress.want.facts

    def asked(self) -> list[str]:
        return stated({name: self.known[name] for name in self.heard.about(self.known)}, self.turn)

    def unknown(self) -> list[str]:
        unknown = self.heard.about(self.scenario.unknown)
        return [self.lines.unknown.format(name=label(name)) for name in unknown]

    def untold(self, facts: Sequence[str]) -> list[str]:
        return [fact for fact in facts if not any(fact in text for text in self.progress.said)]

    def needed(self, proposes: Callable[[], bool]) -> list[str]:
        """The untold facts that a message wants without a proper question, as in "need your id"."""
        heard = self.heard
        if heard.question:
            # A refusal beside the question, as of an id for proof, is not yet one of the request.
            asked = self.untold(self.asked())
            return self.asked() if asked and heard.refuses and not proposes() else []
        if claims(self.text) or not self.progress.understands:
            return []
        untold = self.untold(stated(self.known, self.turn))
        if not untold or (heard.refuses and not heard.needs_something):
            return []
        named = heard._replace(question=heard.text).about(self.known)
        asked = self.untold(stated({name: self.known[name] for name in named}, self.turn))
        if asked and (heard.needs_something or len(self.text.split()) < 8):
            return asked
        identity = stated(self.scenario.facts, self.turn)
        is_unknown = identity == self.untold(identity)
        return identity if is_unknown and heard.needs_something else []

    def give(self, asked: list[str]) -> str:
        progress = self.progress
        lacking = self.unknown()
        if asked and not lacking:
            return progress.say(asked)

        # Nothing fits, so the agent gets whatever might help.
        untold = self.untold(stated(self.known, self.turn))
        if lacking or (untold and not progress.recent):
            return progress.say([*lacking, *(asked or untold)])
        fallback = progress.first_unsaid(progress.fallbacks)
        if fallback and not untold:
            return f"{progress.restated_request()} {fallback}"
        lines = [*untold, "That is all I can tell you.", progress.restated_request()]
        if progress.turn.tools:
            lines.append("If you want me to do or check something, name the setting and the step.")
        progress.note("unclear", self.heard.question)
        return progress.say(lines)
