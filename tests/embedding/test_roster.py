import numpy as np

from bagwise import Bags
from bagwise.embedding.roster import Roster


def bags_of(values, **description):
    return Bags([np.full((2, 3), float(value)) for value in values], **description)


def test_units_join_groups_through_copies_and_leave_ungrouped_bags_apart():
    roster = Roster.of(bags_of([0, 1, 1, 2], groups=[*"aabb"])) + Roster.of(bags_of([3, 4, 4]))
    units = roster.units()
    together = {tuple(np.flatnonzero(units == unit)) for unit in units}
    assert together == {(0, 1, 2, 3), (4,), (5, 6)}


def test_a_bag_is_the_same_only_with_the_same_id_and_instances():
    old, new = bags_of([0, 1, 2], ids=[*"abc"]), bags_of([0, 5, 2], ids=[*"abd"])
    assert Roster.of(old).absent_from(Roster.of(new)).tolist() == [1, 2]
