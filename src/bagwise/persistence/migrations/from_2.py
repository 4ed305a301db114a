"""From model format 2 to format 3."""

from typing import Any

import numpy as np

from bagwise.persistence.tree import Node, map_children


def migrate(tree: Any) -> Any:
    """Rewrite each node, after those that it holds."""
    tree = map_children(migrate, tree)
    match tree:
        case Node("LandmarkSpace", fields):
            fields["gains"] = np.ones(fields["vectors"].shape[:2], np.float32)
        case Node("MIENMetric", fields) if "n_features_in_" in fields:
            flat = {"log_sizes": np.zeros(1), "log_factors": np.zeros(1)}
            fields["size_allowance_"] = Node("SizeCurve", flat)
    return tree
