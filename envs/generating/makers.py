"""What the generators of made-up worlds share."""

import random
from collections.abc import Callable
from typing import Any

from faker import Faker


class Maker:
    """A seeded source of chance, of fake details and of ids that never repeat."""

    def __init__(self, seed: int | str) -> None:
        self.chance = random.Random(seed)
        self.fake = Faker("en_US", use_weighting=False)
        self.fake.seed_instance(seed)
        self._used: set[str] = set()
        self._names: list[tuple[str, str]] = []

    def id(self, prefix: str, digits: int) -> str:
        return self.unused(
            lambda: f"{prefix}{self.chance.randrange(10 ** (digits - 1), 10**digits)}"
        )

    def unused(self, draw: Callable[[], str]) -> str:
        while (value := draw()) in self._used:
            pass
        self._used.add(value)
        return value

    def name(self) -> tuple[str, str]:
        """A first and a last name. About one person in eight is the namesake of an earlier one."""
        if self._names and self.chance.random() < 0.125:
            return self._names.pop(self.chance.randrange(len(self._names)))
        self._names.append((self.fake.first_name(), self.fake.last_name()))
        return self._names[-1]

    def email(self, first: str, last: str) -> str:
        return self.id(f"{first}.{last}".lower(), 3) + "@example.com"

    def last_four(self) -> str:
        return f"{self.chance.randrange(1000, 10_000)}"

    def address(self) -> Any:
        state = self.fake.state_abbr(
            include_territories=False, include_freely_associated_states=False
        )
        return {
            "address1": f"{self.chance.randint(2, 9899)} {self.fake.street_name()}",
            "address2": self.fake.secondary_address() if self.chance.random() < 0.5 else "",
            "city": self.fake.city(),
            "country": "USA",
            "state": state,
            "zip": self.fake.zipcode_in_state(state),
        }
