"""Steps that turn the tree of an earlier model format into that of the next.

A step works on nodes and arrays alone, and spells out the constants that its format implied.
"""

from typing import Any

from bagwise.persistence.migrations import from_1, from_2, from_3

_STEPS = {1: from_1.migrate, 2: from_2.migrate, 3: from_3.migrate}


def migrate(tree: Any, version: int) -> Any:
    """Bring a tree of format `version` up to date."""
    for step in range(version, max(_STEPS) + 1):
        tree = _STEPS[step](tree)
    return tree
