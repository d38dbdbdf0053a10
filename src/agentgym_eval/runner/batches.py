"""A worker's side of a run: make the plan again, and play a batch of its trials."""

import asyncio
import pickle
from dataclasses import replace
from secrets import token_hex
from typing import NamedTuple

import cloudpickle

from ..agents import choose_agent
from ..core.errors import InputError, describe
from ..core.secrets import remember_environment
from ..core.threads import run_in_background
from ..ledger import dump_trial
from .plan import Plan

MAX_PLANS = 16
_plans: dict[str, Plan] = {}


class Order(NamedTuple):
    """What a worker needs to know of a run."""

    key: str
    timeout: float
    plan: bytes
    """Empty, in the hope that the worker has it already."""

    @classmethod
    def of(cls, plan: Plan, timeout: float) -> "Order":
        # A named agent's file is run again by the worker, as the suite's files are. Other code travels by value.
        agent = plan.agent.spec if isinstance(plan.agent.spec, str) and not plan.agent.model else None
        portable = replace(plan, agent=replace(plan.agent, act=None)) if agent else replace(plan)  # type: ignore[arg-type]
        try:
            return cls(token_hex(), timeout, cloudpickle.dumps((portable, agent, plan.suite.grader_version)))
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

    async def play_all() -> list[str]:
        trials = [plan.play(plan.suite.task(task), number, order.timeout) for task, number in slots]
        return list(map(dump_trial, await asyncio.gather(*trials)))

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
