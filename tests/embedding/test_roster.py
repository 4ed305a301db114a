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


def test_a_copy_may_have_its_instances_in_another_order_but_not_its_features():
    bag = np.arange(6.0).reshape(3, 2)
    units = Roster.of(Bags([bag, bag[::-1], bag[:, ::-1], bag[:2]])).units()
    assert (units == units[0]).tolist() == [True, True, False, False]


def test_each_bag_is_found_once_by_its_instances_and_id():
    old = Roster.of(bags_of([0, 1, 2], ids=[*"abc"]))
    new = Roster.of(bags_of([0, 5, 2, 2], ids=[*"abde"]))
    assert old.positions_of(new, by_id=True).tolist() == [0, -1, -1, -1]
    assert old.positions_of(new, by_id=False).tolist() == [0, -1, 2, -1]
