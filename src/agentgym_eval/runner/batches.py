"""A worker's side of a run: make the plan again, and play a batch of its trials."""

import asyncio
import pickle
from dataclasses import replace
from pathlib import Path
from secrets import token_hex
from typing import NamedTuple

import cloudpickle

from ..agents import choose_agent, play
from ..core.errors import InputError, describe
from ..core.secrets import remember_environment
from ..core.threads import run_in_background
from ..core.trial import Trial
from ..ledger import dump_trial
from .journal import Journal
from .plan import Plan

MAX_PLANS = 16
_plans: dict[str, Plan] = {}


class Order(NamedTuple):
    """What a worker needs to know of a run."""

    key: str
    timeout: float
    journal: Path | None
    plan: bytes
    """The pickled plan. It is sent empty at first, and a worker that lacks it asks for it."""

    @classmethod
    def of(cls, plan: Plan, timeout: float, journal: Path | None) -> "Order":
        # A named agent's file is run again by the worker, as the suite's files are. Other code travels by value.
        agent = plan.agent.spec if isinstance(plan.agent.spec, str) and not plan.agent.model else None
        portable = replace(plan, agent=replace(plan.agent, act=None)) if agent else replace(plan)  # type: ignore[arg-type]
        try:
            return cls(token_hex(), timeout, journal, cloudpickle.dumps((portable, agent, plan.suite.grader_version)))
        except Exception as error:
            raise InputError(
                f"the agent or user cannot be sent to a worker ({describe(error)}); name the agent as file.py:name"
            ) from None


def play_batch(order: Order, slots: list[tuple[str, int]]) -> list[str] | None:
    """Each trial as the ledger stores it, with this machine's keys hidden. None asks for the plan."""
    if not (plan := _plans.get(order.key)):
        if not order.plan:
            return None
        plan = _plans[order.key] = _unpack(order.plan)
        for key in list(_plans)[:-MAX_PLANS]:  # a cluster's workers outlive many runs
            _plans.pop(key, None)

    try:
        journal = Journal(order.journal)
    except OSError:  # on another machine
        journal = Journal(None)

    async def play_one(task: str, number: int) -> Trial:
        episode = plan.episode(plan.suite.task(task), number)
        journal.follow(episode, number)
        return await play(plan.agent, episode, order.timeout, number)

    async def play_all() -> list[str]:
        return list(map(dump_trial, await asyncio.gather(*(play_one(*slot) for slot in slots))))

    return run_in_background(play_all())


def _unpack(packed: bytes) -> Plan:
    """Refuse to play anything but what was planned, so that a result does not depend on where it ran."""
    remember_environment()
    try:
        parts: tuple[Plan, str | None, str] = pickle.loads(packed)
        plan, spec, grader_version = parts
        agent = choose_agent(spec) if spec else plan.agent
    except Exception as error:
        raise InputError(
            f"a worker cannot load the run, whose files it needs at the same paths: {describe(error)}"
        ) from None
    if plan.suite.grader_version != grader_version or not plan.agent.version.endswith(agent.version):
        raise InputError("a worker has another version of the agent's or the graders' files than this run began with")
    return replace(plan, agent=agent)
