"""From model format 3 to format 4, in which members have names and share one contract."""

from typing import Any

import numpy as np

from bagwise.persistence.migrations.from_3_regression import bag_regressor
from bagwise.persistence.tree import Fields, Node, Step, map_children

_NAMES = {
    "BagKernels": "bag kernels",
    "ChamferRanker": "chamfer ridge",
    "ColumnRanker": "rank contrast",
    "InstanceRanker": "best instance",
    "LandmarkRanker": "landmark ridge",
    "MeanRanker": "bag means",
    "NearestKnown": "nearest known",
    "PooledTrees": "pooled trees",
    "SumRidge": "sum ridge",
}
_LOG_LARGEST_SIZE = 40.0


def migrate(tree: Any) -> Any:
    """Rewrite each node, after those that it holds."""
    tree = map_children(migrate, tree)
    if not isinstance(tree, Node):
        return tree
    if tree.kind == "Sketch":
        return _sample(tree.fields)
    if tree.kind == "Identities":
        tree.fields["sites"] = np.full(len(tree.fields["ids"]), "")
    if tree.kind == "Retained":
        tree.fields["held_out"] = None
    if tree.kind == "Stack":
        _stack(tree.fields)
    if "provenance_" in tree.fields:  # a fitted estimator
        _estimator(tree.fields)
        if tree.kind in _HEADS:
            _HEADS[tree.kind](tree.fields)
    return tree


def _sample(fields: Fields) -> Node:
    bags = {"instances": fields["instances"], "offsets": np.append(0, fields["sizes"].cumsum())}
    bags |= dict.fromkeys(("ids", "feature_names", "groups", "origins"))
    return Node("Sample", {"bags": Node("Bags", bags), "weights": fields["weights"]})


def _stack(fields: Fields) -> None:
    members: dict[str, Node] = {}
    for member in fields["members"]:
        members[_name(member, members)] = _member(member)
    fields |= {
        "members": members,
        "similarity": next(iter(members)),
        "weights": fields.pop("shares"),
        "explanation_weights": fields.pop("voices"),
        "reduction": Node("Reduction", {"projection": None, "sampler": None}),
    }


def _name(member: Node, earlier: dict[str, Node]) -> str:
    match member:
        case Node("PooledRidge", {"scaling": Node(kind)}):
            return "pooled ranks" if kind == "Ranks" else "pooled z-scores"
        case Node("KeyInstances", {"view": view}):
            return f"key instances, {view}"
        case Node("KeyRanker"):
            return (
                f"key search, {'standardised' if 'key search, centred' in earlier else 'centred'}"
            )
    return _NAMES[member.kind]


def _member(member: Node) -> Node:
    """Give the members of `PUClassifier` a column for their one output, and a common form."""
    kind, fields = member.kind, member.fields
    if kind == "PooledRidge":
        fields["intercept"] = np.zeros(fields["weights"].shape[1])
    if kind.endswith("Ranker"):
        for name in fields.keys() & {"coef", "contrast", "intercept", "boundary"}:
            fields[name] = np.asarray(fields[name])[..., None]
    match kind:
        case "LandmarkRanker":
            references = fields.pop("references").fields
            bags = references["bags"].fields
            landmarks = bags["instances"][: bags["offsets"][references["n_labelled"]]]
            fields |= {"scaler": references["scaler"], "landmarks": landmarks}
        case "InstanceRanker":  # a mean kernel to each bag is a sum over its instances
            references = fields.pop("references").fields
            bags = references["bags"].fields
            features = {"scaler": references["scaler"], "landmarks": bags["instances"]}
            sizes = np.diff(bags["offsets"])
            fields["coef"] = np.repeat(fields["coef"] / sizes[:, None], sizes, axis=0)
            fields |= {"features": Node("InstanceFeatures", features), "boundary": np.zeros(1)}
            return Node("KeyRanker", fields)
        case "MeanRanker":
            fields["scaling"] = Node("ZScores", fields.pop("scaler").fields | {"limit": 1e12})
            fields |= {"weights": fields.pop("coef"), "largest": np.inf}
            return Node("PooledRidge", fields)
    return member


def _estimator(fields: Fields) -> None:
    fields["fingerprints_"] = np.empty(0, np.uint64)
    fields["usual_bags_"] = None
    if "retained_" in fields:
        fields["fingerprints_"] = fields["retained_"].fields["identities"].fields["fingerprints"]
    if "stack_" in fields:
        fields["found_signal_"] = None
    if "lifts_" in fields:
        fields["class_offsets_"] = fields.pop("lifts_")
        fields |= {"adaptation_": None, "class_errors_": None}


def _bag_classifier(fields: Fields) -> None:
    fields |= {"retained_": None, "n_bags_seen_": len(fields["stack_"].fields["ids"])}


def _pu_classifier(fields: Fields) -> None:
    def curve(log_sizes: Any, log_factors: Any) -> Node:
        return Node("SizeCurve", {"log_sizes": log_sizes, "log_factors": log_factors})

    rule = fields.pop("size_rule_").fields
    above = np.array([0, _LOG_LARGEST_SIZE])
    below, shortfalls = np.log([0.5, rule["small"]]), np.log([2 * rule["small"], 1])
    fields |= {
        "size_trend_": curve(np.log(rule["small"]) + above, rule["trend"] * above),
        "size_slopes_": curve(below, -rule["flattening"] * shortfalls),
        "size_odds_": curve(below, rule["shift"] * shortfalls),
        "piece_size_": rule["large"],
        "largest_whole_": rule["limit"],
    }


_HEADS: dict[str, Step] = {
    "BagClassifier": _bag_classifier,
    "BagRegressor": bag_regressor,
    "OpenSetClassifier": lambda fields: fields.update(site_allowance_=None),
    "PUClassifier": _pu_classifier,
}
