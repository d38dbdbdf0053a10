"""Requests whose parts interact, or that are corrected late."""

from ..world import free_bags
from .case import DIFFERENCE, HELD_OUT_DIFFERENCE, Traveller, ahead, bags_on, generator
from .changing import EITHER_WAY, more_bags, other_cabin


@generator.family()
def bags_and_upgrade(case: Traveller) -> None:
    """The bags are named first, and are free only once the cabin has been changed."""
    trip, name = case.trip(lambda trip: ahead(trip) and trip["cabin"] != "business")
    card, paying = case.card()
    party = len(trip["passengers"])
    free = free_bags(case.user, "business", party)
    bags = case.chance.randint(free_bags(case.user, trip["cabin"], party) + 1, free)
    noun = "bag" if bags == 1 else "bags"
    case.ask(
        f"[Please add|I need to add] {bags} checked {noun} to {name}, and move it to business on "
        f"the same flights. I do not want to pay a fee that I can avoid. Use {paying}. {DIFFERENCE}"
    )
    case.reword(
        f"The suitcase count for the hold on {name} has to go up by {bags}, and its seats get an "
        "upgrade to business with the planes kept. Arrange it so that it costs me least. "
        f"{EITHER_WAY} {paying}. {HELD_OUT_DIFFERENCE}"
    )
    upgrade = other_cabin(case, trip, "business", card)
    case.change("I will do both.", upgrade, bags_on(trip, bags, free, card))


@generator.family()
def correct_the_bags(case: Traveller) -> None:
    trip, name = case.trip()
    words, change = more_bags(case, trip, name)
    wrong = change["arguments"]["total_baggages"] - trip["total_baggages"] + 1
    case.ask(f"Please add {wrong} more checked bags to {name}.", instead=f"I miscounted. {words}")
    case.reword(
        f"The suitcase count for the hold on {name} has to go up by {wrong}.",
        instead=f"That number was one too high. {words}",
    )
    case.change("I will add them.", change)
