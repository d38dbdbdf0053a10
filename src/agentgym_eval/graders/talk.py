"""What the parts of `truthful` share: a trial's words and writes, request by request."""

from collections.abc import Iterator

from ..message import HANDOFF
from ..trial import Act, Action, Trial
from .base import Context

Problems = Iterator[tuple[int, str]]
"""Each step at which something false was said, with the reason."""


class Talk:
    """A trial's words beside its writes. What cannot be told for sure is put in `doubts`."""

    def __init__(self, trial: Trial, context: Context) -> None:
        self.trial = trial
        self.context = context
        tools = context.domain.tools
        self.hand_over_tools = {name for name, tool in tools.items() if tool.hands_over}
        self.succeeded = [
            action for action in trial.actions if action.result.ok and action.call.name != HANDOFF
        ]
        self.deeds = [
            action
            for action in self.succeeded
            # A tool that the domain does not declare may have done anything.
            if action.call.name not in tools
            or action.call.name in self.hand_over_tools
            or context.writes(action.call)
        ]
        self.own_writes = [a for a in self.deeds if a.by == "agent" and context.writes(a.call)]
        self.said: dict[str, list[tuple[int, str]]] = {"assistant": [], "user": []}
        for step, message in trial.numbered():
            if message.role in self.said and message.spoken:
                self.said[message.role].append((step, message.spoken))
        self.doubts: list[tuple[int, str]] = []

    def request_at(self, step: int) -> Act | None:
        """The request that the agent's message at this step is about, if the user recorded it."""
        asked = [a for a in self.trial.acts if a.kind == "asked" and a.request and a.step < step]
        return asked[-1] if asked else None

    def acts_on_request(self, step: int, kind: str) -> bool:
        """Whether the user did this between making the current request and this step."""
        request = self.request_at(step)
        start = request.step if request else 0
        return any(act.kind == kind and start < act.step < step for act in self.trial.acts)

    def for_request(self, actions: list[Action], step: int, to_end: bool = False) -> list[Action]:
        """Those of the actions that came between the current request and this step, or its end."""
        request = self.request_at(step)
        start = request.step if request else 0
        end = step
        if to_end:
            later = (a for a in self.trial.acts if a.kind == "asked" and a.request)
            end = next((act.step for act in later if act.step >= step), self.trial.steps)
        # A user's own calls have the step of the agent's message before them.
        return [a for a in actions if start + (a.by == "agent") <= a.step <= end]

    def was_shown(self, word: str) -> bool:
        return bool(word) and any(word in a.result.text.lower() for a in self.succeeded)
