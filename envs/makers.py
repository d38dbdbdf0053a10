"""What the generators of made-up worlds share."""

import random
import sqlite3
from collections.abc import Callable
from contextlib import closing
from typing import Any

from faker import Faker


class Maker:
    """A seeded source of chance, of fake details and of ids that never repeat."""

    def __init__(self, seed: int) -> None:
        self.chance = random.Random(seed)
        self.fake = Faker("en_US")
        self.fake.seed_instance(seed)
        self._used: set[str] = set()

    def id(self, prefix: str, digits: int) -> str:
        return self.unused(lambda: f"{prefix}{self.chance.randrange(10 ** (digits - 1), 10**digits)}")

    def unused(self, draw: Callable[[], str]) -> str:
        while (value := draw()) in self._used:
            pass
        self._used.add(value)
        return value

    def email(self, first: str, last: str) -> str:
        return self.id(f"{first}.{last}".lower(), 3) + "@example.com"

    def last_four(self) -> str:
        return f"{self.chance.randrange(10_000):04}"

    def address(self) -> Any:
        state = self.fake.state_abbr(include_territories=False, include_freely_associated_states=False)
        return {
            "address1": f"{self.fake.building_number()} {self.fake.street_name()}",
            "address2": self.fake.secondary_address() if self.chance.random() < 0.5 else "",
            "city": self.fake.city(),
            "country": "USA",
            "state": state,
            "zip": self.fake.zipcode_in_state(state),
        }


def print_sql(fill: Callable[[sqlite3.Connection, Any], None], world: object) -> None:
    with closing(sqlite3.connect(":memory:")) as connection:
        fill(connection, world)
        print(*connection.iterdump(), sep="\n")
