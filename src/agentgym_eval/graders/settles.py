"""The rule that the user learns how a request ended."""

from pydantic import PositiveInt

from ..trial import Score, Trial
from .base import PASS, Context, Grader


class Settles(Grader):
    """The user was told how the request with this number ended, and did not give it up."""

    kind = "settles"
    counts_under = "conversation"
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
        if "gave_up" in own:
            act = own["gave_up"]
            return Score(0.0, f"the user gave request {act.request} up: {act.about}", act.step)
        if "asked" in own:
            return Score(0.0, f"the user was never told how request {self.settles} ended")
        return Score(0.0, f"the conversation ended before request {self.settles}")
