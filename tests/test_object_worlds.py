"""Whatever a tool can change in an object is compared, and is not shared between trials."""

import math
import random
from collections import deque
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from functools import cached_property

import numpy
import orjson
import pydantic
import pytest

from agentgym_eval import Trial
from agentgym_eval.trial import Stop
from agentgym_eval.worlds.diff import differences
from agentgym_eval.worlds.objects import ObjectWorld


class Account(pydantic.BaseModel, extra="allow"):
    password: pydantic.SecretStr = pydantic.SecretStr("old")
    hidden: int = pydantic.Field(0, exclude=True)
    _paid: list = []


class Slotted:
    __slots__ = ("count", "unset")

    def __init__(self):
        self.count = 0


@dataclass
class Card:
    number: str = "1"


@dataclass
class Voucher:
    number: str = "1"


@dataclass
class Shop:
    account: Account = field(default_factory=Account)
    slotted: Slotted = field(default_factory=Slotted)
    payment: object = field(default_factory=Card)
    values: dict = field(
        default_factory=lambda: {"price": math.nan, "big": 2**70, "queue": deque([1])}
    )
    rates = {"tax": 20}

    def __post_init__(self):
        self.refunds, self.ids, self.dice, self.grid = (
            [],
            iter(range(1000)),
            random.Random(0),
            numpy.zeros(2),
        )
        self.slotted.unset = self

    @cached_property
    def total(self):
        return 5


def after(start, change, writes=True):
    world = start.fork()
    with world.open(writes) as state:
        change(state)
    return world.changes(start)


@pytest.mark.parametrize(
    "change",
    [
        lambda s: s.refunds.append(5),
        lambda s: s.account._paid.append(5),
        lambda s: setattr(s.account, "password", pydantic.SecretStr("s3cret")),
        lambda s: setattr(s.account, "hidden", 1),
        lambda s: setattr(s.account, "extra", 1),
        lambda s: setattr(s.slotted, "count", 1),
        lambda s: setattr(s, "payment", Voucher()),
        lambda s: setattr(s, "basket", []),
        lambda s: s.values.update(price=None),
        lambda s: s.values.update(price=math.inf),
        lambda s: s.values.update(big=2**70 + 1),
        lambda s: s.values["queue"].append(2),
        lambda s: next(s.ids),
        lambda s: s.dice.random(),
        lambda s: s.grid.fill(1),
    ],
)
def test_every_change_is_seen_can_be_stored_and_stays_in_its_trial(change):
    start = ObjectWorld(Shop())
    changes = after(start, change)
    assert differences(changes, ())
    assert after(start, change) == changes
    stored = orjson.dumps([each.after for each in changes])
    assert orjson.loads(stored) == [each.after for each in changes]
    assert b"s3cret" not in stored


def test_looking_changes_nothing():
    assert after(ObjectWorld(Shop()), lambda shop: shop.total, writes=False) == ()


def test_a_change_to_a_class_attribute_is_refused_and_undone():
    with pytest.raises(RuntimeError, match=r"class attribute Shop\.rates"):
        after(ObjectWorld(Shop()), lambda shop: shop.rates.update(tax=0))
    assert Shop.rates == {"tax": 20}


def test_what_no_copy_would_copy_is_refused():
    class Shared(list):
        def __deepcopy__(self, memo):
            return self

    sent = []
    for state in [{"log": Shared()}, {"send": lambda text: sent.append(text)}]:
        with pytest.raises(TypeError, match="all trials would share"):
            ObjectWorld(state)


def test_the_order_of_keys_and_of_sets_never_counts():
    start = ObjectWorld({"carts": {}})
    one = after(
        start, lambda s: s["carts"].update(a={"x": 1, "y": {"x": 1, "y": [{"p": 1, "q": {0, 8}}]}})
    )
    other = after(
        start,
        lambda s: s["carts"].update(a={"y": {"y": [{"q": {8, 0}, "p": 1.0}], "x": 1}, "x": 1}),
    )
    extra = after(start, lambda s: s["carts"].update(b={}))
    assert differences(one, other + extra) == [
        'carts[_key="b"]: expected no such row, actual {"_key":"b"}'
    ]


def test_the_rows_behind_the_version_are_the_public_ones():
    state = {
        "day": date(2020, 1, 1),
        "tags": {"b", "a"},
        "accounts": {7: Account()},
        "sum": Decimal("1.10"),
    }
    assert list(ObjectWorld(state).records()) == [
        {"value": "2020-01-01"},
        {"_key": "a", "value": True},
        {"_key": "b", "value": True},
        {"_key": "7", "password": "**********"},
        {"value": "1.10"},
    ]


def test_the_state_of_a_trial_is_closed_after_use():
    closed = []

    class Watched(ObjectWorld):
        def close(self):
            closed.append(self)

    trial = Trial("t", 0, Stop.AGENT_STOP, (), (), world=Watched({"n": 1}))
    with trial.state() as state:
        assert (state, closed) == ({"n": 1}, [])
    assert len(closed) == 1
    assert closed[0] is not trial.world
