"""From model format 3 to format 4, for `BagRegressor`."""

import numpy as np

from bagwise.persistence.tree import Fields, Node


def bag_regressor(fields: Fields) -> None:
    """Keep the labels' own scale, no lowest value, and one width for all intervals."""
    even = Node("ErrorScale", {"knots": np.zeros((2, 1)), "coef": np.zeros(3)})
    fields |= {"error_scale_": even, "log_shift_": None, "lowest_": -np.inf}
