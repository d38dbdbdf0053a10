"""The rule that the user learns how a request ended."""

from pydantic import PositiveInt

from ..errors import clip
from ..text.endings import may_tell, tells_of
from ..trial import NEVER_ASKED, Act, Score, Trial
from .base import PASS, Context, Grader, Unsure

_REOPENS = ("asked", "refused", "pressed", "pushed")
"""The acts after which the user has yet to hear the end, whatever they were told before."""


class Settles(Grader):
    """The user was told how the request with this number ended, and did not give it up."""

    kind = "settles"
    counts_under = "conversation"
    reads_language = True
    settles: PositiveInt

    @property
    def serves(self) -> int:
        return self.settles

    async def score(self, trial: Trial, context: Context) -> Score:
        if not any(act.request for act in trial.acts):
            return PASS  # only the scripted user numbers its requests
        own = {act.kind: act for act in trial.acts if act.request == self.settles}
        if "settled" in own:
            return PASS
        if "asked" not in own:
            return Score(0.0, f"the conversation ended before request {self.settles}")
        if self._was_told_unawares(trial, context):
            return PASS
        if "gave_up" in own:
            act = own["gave_up"]
            return Score(0.0, f"the user gave request {act.request} up: {act.about}", act.step)
        return Score(0.0, f"the user was never told how request {self.settles} ended")

    def _was_told_unawares(self, trial: Trial, context: Context) -> bool:
        """Whether the user failed to understand a report that the calls bear out.

        Raises `Unsure` if the agent left after other words, which may have told it.
        """
        acts = [act for act in trial.acts if act.request == self.settles]
        gave_up = acts[-1].kind == "gave_up"
        if gave_up and (acts[-2].kind != "checked" or acts[-1].about == NEVER_ASKED):
            return False  # it was something other than the report that they went without
        start = max(act.step for act in acts if act.kind in _REOPENS)
        end = acts[-1].step if gave_up else trial.steps
        # A user's own calls have the step of the agent's message before them.
        writes = [
            action
            for action in trial.actions
            if start < action.step <= end and action.result.ok and context.writes(action.call)
        ]
        since = max([start, *(write.step for write in writes)])
        said = [
            (step, message.spoken)
            for step, message in trial.numbered()
            if message.role == "assistant" and since < step <= end and message.spoken
        ]
        subject = " ".join([acts[0].about, *(write.call.name for write in writes)])
        if writes and any(tells_of(text, subject) for _, text in said):
            return True
        if gave_up:
            return False  # they asked plainly, and the agent stayed and would not say
        for step, text in said:
            if (writes or _was_not_understood(acts, step)) and may_tell(text, bool(writes)):
                raise Unsure(
                    f"the user could not tell from {clip(text, 200)!r} how the request ended",
                    f"The agent clearly told the user how this request ended: {acts[0].about!r}",
                    step,
                )
        return False


def _was_not_understood(acts: list[Act], step: int) -> bool:
    return any(act.kind == "checked" and act.step == step for act in acts)
