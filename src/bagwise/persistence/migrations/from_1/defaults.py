"""`BagClassifier`, `OpenSetClassifier` and their parts."""

import math
from typing import Any

import numpy as np

from bagwise._splitting.identity import Identities, hash_names
from bagwise.bags import Bags
from bagwise.persistence.tree import Fields, Node, Step


def stack_node(members: list[Node], shares: Any, ids: Any, voices: Any = None) -> Node:
    fields = {"members": tuple(members), "shares": np.asarray(shares, float), "ids": ids}
    fields["covariates"] = None
    return Node("Stack", fields | {"voices": fields["shares"] if voices is None else voices})


def _take_training_bags(kernels: Node) -> tuple[Fields, Any, Node | None]:
    """Take out of the bank its list of bags, which of them are reserved, and the bags if kept."""
    bank = kernels.fields["bank"].fields
    space = bank["space"]
    bags = space.fields["bags"] if space.kind == "ExactSpace" else space.fields.pop("bags")
    return bank.pop("roster").fields, bank.pop("reserved"), bags


def _flat_curve() -> Node:
    return Node("SizeCurve", {"log_sizes": np.zeros(1), "log_factors": np.zeros(1)})


def head_fields(fields: Fields) -> bool:
    """Add what every default estimator has gained, and tell whether the model is fitted."""
    fields["device"] = None
    if is_fitted := "n_features_in_" in fields:
        fields["folding_"] = None
    return is_fitted


def _class_head(fields: Fields) -> bool:
    """Give every class and size the same treatment, and tell whether the model is fitted."""
    fields.update(class_weight=None, sensitivity=None)
    if is_fitted := head_fields(fields):
        fields["lifts_"] = np.zeros(len(fields["classes_"]))
        softmax = {"temperature": fields.pop("temperature_"), "biases": fields["lifts_"]}
        fields["softmax_"] = Node("Softmax", softmax | {"by_size": _flat_curve()})
    return is_fitted


def _bag_classifier(fields: Fields) -> None:
    if not _class_head(fields):
        return
    kernels = fields.pop("ridge_")
    members = [kernels, *fields.pop("pooled_ridges_")]
    fields["stack_"] = stack_node(
        members, fields.pop("shares_"), _take_training_bags(kernels)[0]["ids"]
    )


def _open_set(fields: Fields) -> None:
    fields["keep_bags"] = False
    if not _class_head(fields):
        return
    kernels = fields.pop("ridge_")
    roster, reserved, bags = _take_training_bags(kernels)
    fields["keep_bags"] = bool(bags) and kernels.fields["bank"].fields["space"].kind != "ExactSpace"
    hashes = ("fingerprints", "exact_hashes", "ties")
    identities = {
        "ids": roster["ids"],
        "groups": hash_names(roster["groups"], len(roster["ids"])),
        "has_byte_hashes": not bags,
    }
    identities |= dict.fromkeys(hashes, roster["digests"])
    if bags:
        found = Identities.of(Bags.from_matrix(**bags.fields))
        identities |= {name: getattr(found, name) for name in hashes}
    retained = {"codes": fields.pop("codes_"), "reserved": reserved, "bags": bags}
    # Unknown sizes count as 1, so that no bag is taken for smaller than usual.
    sizes = np.diff(bags.fields["offsets"]) if bags else np.ones(len(reserved), np.int64)
    retained |= {"weights": np.ones(len(reserved)), "sizes": sizes, "covariates": {}}
    fields["size_gains_"] = _flat_curve()
    fields["retained_"] = Node(
        "Retained", retained | {"identities": Node("Identities", identities)}
    )
    fields["stack_"] = stack_node([kernels], [1], roster["ids"])
    fields["class_scales_"] = np.ones(len(fields["classes_"]))  # they are in the kernels' weights


STEPS: dict[str, Step] = {
    "View": lambda fields: fields.update(gammas=(1.0, 4.0)),
    "LandmarkSpace": lambda fields: fields.update(piece_size=512, jitter=1e-3),
    "PooledRidge": lambda fields: fields.update(largest=math.inf),
    "PooledZScores": lambda fields: fields.update(limit=5.0),
    "NoveltyCalibration": lambda fields: fields.update(scores=fields.pop("novelty"), ceiling=0.999),
    "BagClassifier": _bag_classifier,
    "OpenSetClassifier": _open_set,
}
