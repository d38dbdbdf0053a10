"""What a worker process is sent, and how it plays a batch of trials."""

import asyncio
import pickle
from dataclasses import replace
from pathlib import Path
from secrets import token_hex
from typing import NamedTuple

import cloudpickle

from .._util.threads import run_in_background
from ..agents import choose_agent
from ..errors import InputError, describe
from ..models.first_contact import FirstContact
from ..models.limits import sharers
from ..redaction import remember_environment
from ..trial import Trial
from .journal import Journal
from .ledger import dump_trial
from .plan import Plan

MAX_PLANS = 16
_plans: dict[str, tuple[Plan, FirstContact]] = {}


class Order(NamedTuple):
    """What a worker needs to know of a run."""

    key: str
    timeout: float
    journal: Path | None
    plan: bytes
    """The pickled plan. It is sent empty at first, and a worker that lacks it asks for it."""
    workers: int = 1

    @classmethod
    def of(cls, plan: Plan, timeout: float, journal: Path | None) -> "Order":
        # A worker loads a named agent from its file, as it does the suite. Other code is pickled.
        agent_spec = None
        portable = replace(plan)  # a copy, without the cached spec
        if isinstance(plan.agent.spec, str) and plan.agent.spec and not plan.agent.model:
            agent_spec = plan.agent.spec
            without_code = replace(plan.agent, act=None)  # type: ignore[arg-type]
            portable = replace(plan, agent=without_code)
        try:
            pickled = cloudpickle.dumps((portable, agent_spec, plan.suite.grader_version))
        except Exception as error:
            raise InputError(
                f"the agent or user cannot be sent to a worker ({describe(error)}); "
                "name the agent as file.py:name"
            ) from None
        return cls(key=token_hex(), timeout=timeout, journal=journal, plan=pickled)


class Played(NamedTuple):
    """The JSON records of a batch's trials, and what must be mended before more are played."""

    records: list[str]
    problem: str | None


def play_batch(order: Order, slots: list[tuple[str, int]]) -> Played | None:
    """Play trials in a worker, or return None to ask for the plan."""
    known = _plans.get(order.key)
    if known is None:
        if not order.plan:
            return None
        known = _plans[order.key] = _unpack(order.plan), FirstContact()
        for key in list(_plans)[:-MAX_PLANS]:  # a cluster's workers outlive many runs
            _plans.pop(key, None)
    plan, contact = known

    try:
        journal = Journal(order.journal)
    except OSError:  # on another machine
        journal = Journal(None)

    async def play_one(task: str, number: int) -> Trial:
        episode = plan.episode(plan.suite.task(task), number)
        journal.follow(episode, number)
        return await plan.play(episode, order.timeout, number)

    async def play_all() -> Played:
        sharers.set(order.workers)
        with contact.watching():
            trials = await asyncio.gather(*(play_one(*slot) for slot in slots))
        return Played(list(map(dump_trial, trials)), contact.problem)

    return run_in_background(play_all())


def _unpack(packed: bytes) -> Plan:
    """Unpickle a plan, and refuse it if this worker's files differ from those planned with."""
    remember_environment()
    try:
        parts: tuple[Plan, str | None, str] = pickle.loads(packed)
        plan, spec, grader_version = parts
        agent = choose_agent(spec) if spec else plan.agent
    except Exception as error:
        raise InputError(
            "a worker cannot load the run, whose files it needs at the same paths: "
            f"{describe(error)}"
        ) from None
    same_agent = plan.agent.version.endswith(agent.version)
    if plan.suite.grader_version != grader_version or not same_agent:
        raise InputError(
            "a worker has another version of the agent's or the graders' files "
            "than this run began with"
        )
    return replace(plan, agent=agent)
