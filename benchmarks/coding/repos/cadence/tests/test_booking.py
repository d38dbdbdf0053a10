from checks import same

from cadence.booking import first_meeting, free_slots
from cadence.spans import merge


def test_merge():
    same(merge([(5, 6), (1, 3), (2, 4), (6, 7)]), [(1, 4), (5, 7)])


def test_free_slots():
    same(free_slots([(8, 10), (12, 13), (20, 21)], (9, 17)), [(10, 12), (13, 17)])


def test_first_meeting():
    calendars = [[(9, 10)], [(11, 12)]]
    same([first_meeting(calendars, (9, 17), 2), first_meeting(calendars, (9, 13), 2)], [(12, 14), None])
