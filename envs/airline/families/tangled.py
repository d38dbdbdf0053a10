"""Requests whose parts interact, or that are corrected late."""

from agentgym_eval.generator import call

from ..world import free_bags
from .case import DIFFERENCE, HELD_OUT_DIFFERENCE, Traveller, ahead, bags_on, generator, person
from .changing import EITHER_WAY, more_bags, other_cabin, replace_passenger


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


@generator.family(corrects=replace_passenger)
def correct_the_newcomer(case: Traveller) -> None:
    (earlier,) = case.earlier.made
    id, party = earlier["arguments"]["reservation_id"], earlier["arguments"]["passengers"]
    before = case.world["reservations"][id]["passengers"]
    (newcomer,) = (passenger for passenger in party if passenger not in before)
    born = f"{newcomer['dob'][:8]}{int(newcomer['dob'][8:]) % 28 + 1:02}"
    case.mention(born)
    case.ask(f"I gave you the wrong date of birth for {person(newcomer)}. Change it to {born}.")
    case.reword(
        f"{person(newcomer)} has just told me that {born} is the true birthday, "
        "so update the ticket."
    )
    party = [each | {"dob": born} if each is newcomer else each for each in party]
    change = call("update_reservation_passengers", reservation_id=id, passengers=party)
    case.change("I will correct it.", change)
