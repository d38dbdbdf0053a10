"""A cap on what a run may cost."""

import math
from collections.abc import Sequence

from ..agents import Agent
from ..errors import InputError
from ..models.wire import Usage
from ..trial import Request, Stop
from ..users.user import ModelUser
from .attempts import Attempt
from .plan import Plan

_NOT_KEPT = "the spending cap cannot be kept, since"
_STARTED_FOR_EACH_SEEN = 4
_LIFT = "or lift the cap with --max-cost inf"


class Spending:
    """Tracks what a run has cost, and says whether another trial fits under the cap.

    Trials in flight always finish, so each is reserved the cost of the dearest trial so far. An
    attempt whose spending was not all seen, such as one that a kill cut off, counts as that too.

    Replies from the cache cost nothing. They only limit how many trials are in flight together,
    since the next trials may not be in the cache.
    """

    def __init__(self, cap: float | None, earlier: Sequence[float] = ()) -> None:
        """`earlier` is what each attempt is known to have cost before a resume."""
        self._cap = None if cap == math.inf else cap
        self._known = sum(earlier)
        self._dearest = max(earlier, default=0.0)
        self._dearest_uncached = self._dearest
        self._partly_seen = 0
        self._partly_seen_cost = 0.0
        self._measured = 0  # how many trials were played to their end
        self._unpriced: str | None = None
        self._reporting: set[str] = set()
        self._silent: dict[str, str] = {}
        """By version, the name of each agent that has played and never reported a request."""

    @property
    def blind(self) -> str | None:
        """Why the cap cannot be kept, if an agent's spending is out of sight."""
        if not self._silent:
            return None
        return (
            f"{_NOT_KEPT} the agent {min(self._silent.values())} reported no usage. Have it report "
            "each request with chat.record(model, input_tokens, output_tokens, cost=DOLLARS), "
            f"over MCP with record_usage, and start a new run; {_LIFT}"
        )

    @property
    def exhausted(self) -> str | None:
        """Why no more may be spent."""
        if self._cap is None:
            return None
        if self.blind:
            return self.blind
        if self._unpriced:
            return (
                f"{_NOT_KEPT} {self._unpriced} has no known price; "
                f"give its price or each request's cost, {_LIFT}"
            )
        if self.allows(0):
            return None
        spent = f"${self._known:,.4g} is spent"
        if not math.isclose(self._spent, self._known):
            spent += f", or up to ${self._spent:,.4g} with what was not seen"
        return f"{spent}, and another trial could pass the cap of ${self._cap:,g} (--max-cost)"

    @property
    def left(self) -> float:
        """US dollars that may still be spent."""
        return math.inf if self._cap is None else self._cap - self._spent

    @property
    def _spent(self) -> float:
        return self._known - self._partly_seen_cost + self._partly_seen * self._dearest

    def allows(self, playing: int) -> bool:
        """Whether one more trial may start beside those that are playing."""
        if self._cap is None:
            return True
        # Concurrency grows step by step, since the first few trials may have been cheap ones.
        if playing and playing >= _STARTED_FOR_EACH_SEEN * self._measured:
            return False
        return self._spent + self._dearest + playing * self._dearest_uncached <= self._cap

    def check_prices(self, plan: Plan) -> None:
        """Refuse a model with no known price, before anything is spent."""
        if self._cap is None:
            return
        models = [plan.agent.model] if plan.agent.model else []
        if plan.user and isinstance(plan.user.reply, ModelUser):
            models.append(plan.user.reply.model)
        if plan.suite.judge and any(task.rubrics for task in plan.suite.tasks):
            models += plan.suite.judge.models
        for domain in dict.fromkeys(task.domain for task in plan.suite.tasks):
            search = domain.search_tools
            if search and "dense" in search.searches and search.knowledge.embeddings:
                models.append(search.knowledge.embeddings.model)
        for model in models:
            if model.cost(Usage()) is None:
                raise InputError(
                    f"{_NOT_KEPT} {model} has no known price; give it one in US dollars per "
                    f"million tokens, as in '{{id: MODEL, price: [INPUT, OUTPUT]}}', {_LIFT}"
                )

    def recall(self, agent: Agent, attempts: Sequence[Attempt]) -> None:
        """Take in the attempts from before a resume, so that it stops for the same reasons."""
        if self._cap is None:
            return
        for attempt in attempts:
            self._learn(agent, attempt)
        paid = [attempt for attempt in attempts if "agent" in attempt.usage]
        if paid and all(attempt.usage["agent"]["cost"] is None for attempt in paid):
            self._unpriced = f"the model of the agent {agent.name}"

    def add(self, agent: Agent, attempt: Attempt, requests: Sequence[Request]) -> None:
        """Count an attempt that was just stored. `requests` leaves out those counted before."""
        if self._cap is None:
            return
        self._known += sum(request.cost or 0 for request in requests)
        self._learn(agent, attempt)
        for request in requests:
            if request.cost is None and not request.error:
                self._unpriced = request.model

    def _learn(self, agent: Agent, attempt: Attempt) -> None:
        costs = [usage["cost"] for usage in attempt.usage.values()]
        stop = Stop(attempt.stop)
        cost = sum(known or 0 for known in costs)
        self._dearest = max(self._dearest, cost)
        saved = [total["saved"] for total in attempt.figures.cached.values()]
        uncached = cost + sum(known or 0 for known in saved)
        self._dearest_uncached = max(self._dearest_uncached, uncached)
        if not attempt.cut_off and (stop.normal or stop.truncated) and None not in saved:
            self._measured += 1

        silent = _has_own_client(agent) and _has_acted(attempt) and "agent" not in attempt.usage
        if "agent" in attempt.usage:
            self._reporting.add(agent.version)
            self._silent.pop(agent.version, None)
        elif silent and agent.version not in self._reporting:
            self._silent[agent.version] = agent.name
        if attempt.cut_off or silent or None in costs:
            self._partly_seen += 1
            self._partly_seen_cost += cost


def _has_own_client(agent: Agent) -> bool:
    return agent.model is None and not agent.knows_reference


def _has_acted(attempt: Attempt) -> bool:
    """Whether the agent got far enough to have had a reply from its model."""
    if attempt.cut_off:
        return False
    if attempt.figures.measures["steps"] > 0:
        return True
    return attempt.stop not in (Stop.OUTAGE, Stop.USER_FAULT)
