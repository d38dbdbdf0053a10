"""A cap on what a run may cost."""

import math
from collections.abc import Sequence

from ..core.trial import Trial


class Spending:
    """Trials in flight always finish, so room is kept for them, going by the dearest trial so far."""

    def __init__(self, cap: float | None, earlier: Sequence[float]) -> None:
        """`earlier` is what each attempt cost before a resume."""
        self._cap, self._spent = None if cap == math.inf else cap, sum(earlier)
        self._dearest = max(earlier, default=0) or None
        self._unpriced: str | None = None

    @property
    def unmeasured(self) -> bool:
        """There is a cap, and no trial has yet shown what one costs."""
        return self._cap is not None and self._dearest is None

    @property
    def exhausted(self) -> str | None:
        """Why no more may be spent."""
        if self._cap is not None and self._unpriced:
            return f"the spending cap cannot be kept, since {self._unpriced} has no known price; give the model one"
        if not self.allows(0):
            return f"${self._spent:,.4g} is spent, and another trial could pass the cap of ${self._cap:,g} (--max-cost)"
        return None

    def allows(self, playing: int) -> bool:
        """Whether one more trial may start beside those that are playing."""
        return self._cap is None or self._spent + (playing + 1) * (self._dearest or 0) <= self._cap

    def add(self, trial: Trial, counted: int = 0) -> None:
        """The first `counted` of its requests were paid for before."""
        cost = sum(request.cost or 0 for request in trial.requests)
        self._spent += sum(request.cost or 0 for request in trial.requests[counted:])
        if cost or trial.outcome != "unscored":
            self._dearest = max(cost, self._dearest or 0)
        for request in trial.requests:
            if request.cost is None and not request.error:
                self._unpriced = request.model
