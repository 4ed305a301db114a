"""What ``bagwise inspect MODEL`` shows: what a model is, reads, was trained on and promises."""

import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bagwise.cli.flags import flag_of, method_of
from bagwise.tables.remarks import quoted

if TYPE_CHECKING:
    from bagwise.io.contents import Contents

_ANSWERS = {
    "novel": "one of the classes that it knows, or 'novel' for a bag that is like none of them",
    "closed": "one of the classes that it knows",
    "pu": "whether it is like the bags that were marked positive",
    "regression": "a number, with a range around it",
    "survival": "its risk, and its chance of no event over time",
    "multilabel": "any number of the labels that it knows",
}
_MOST_NAMED = 50


def is_model_file(path: Path) -> bool:
    """Tell a model from data, whatever it is called."""
    if not path.is_file() or path.suffix.lower() == ".bagwise":
        return path.is_file()
    try:
        with zipfile.ZipFile(path) as archive:
            return "model.json" in archive.namelist()
    except zipfile.BadZipFile:
        return False


def count_training(contents: "Contents") -> dict[str, Any]:
    """Count the training data, in plain values for a model to keep. No id or group is named."""
    bags = contents.bags
    counts: dict[str, Any] = {"bags": len(bags), "instances": bags.n_instances}
    for kind, names in (("groups", bags.groups), ("sites", bags.sites)):
        if names is not None:
            counts[kind] = len(set(names))
    if contents.y is not None and not contents.task:
        counts["labels"] = dict(sorted(Counter(contents.y.tolist()).most_common(_MOST_NAMED)))
    return counts


def describe_model(path: Path) -> Iterator[str]:
    """Yield the lines that describe a saved model."""
    from bagwise.base import BagEstimator
    from bagwise.persistence import load_model

    model = load_model(path)
    in_python = " ".join(repr(model).split())
    if not isinstance(model, BagEstimator):
        yield f"Model:     {in_python}"
        yield "It is no single bagwise estimator. Use it from Python, with bagwise.load_model."
        return
    yield f"Model:     the method {method_of(model)}; in Python, {in_python}"
    yield f"Answers:   for each bag, {_ANSWERS.get(model.task, 'a score')}"
    if hasattr(model, "classes_") and model.task != "pu":
        yield f"Classes:   {len(model.classes_)} ({quoted(model.classes_.tolist(), _MOST_NAMED)})"
    for title, lines in (("Reads", _reading), ("Trained on", _training), ("Promises", _promises)):
        yield f"{title}:"
        yield from (f"  - {line}" for line in lines(model) if line)


def _reading(model: Any) -> Iterator[str]:
    from bagwise.bags import FEATURE_MAKERS
    from bagwise.reading.transforms import describe_transform

    provenance, names = model.provenance_, getattr(model, "feature_names_in_", ())
    if model.encoder_ is not None:
        yield f"Instances are {model.encoder_.describe()}."
    else:
        named = f", found by name: {quoted(names, 12)}" if len(names) else ", in their order"
        yield f"{model.n_features_in_:,} features for each instance{named}."
    for key, what in FEATURE_MAKERS.items():
        if key in provenance:
            yield f"They must come from the {what} {provenance[key]!r}."
    if covariates := provenance.get("covariates"):
        yield f"Each bag also needs a value for {quoted(covariates)}."
    options = provenance.get("options", {})
    if "transform" in options:
        yield f"Values get the transform {options['transform'][0]}: {describe_transform(options)}."
    for keyword, values in options.items():
        if keyword == "id_part":
            yield f"Groups are a part of each id: {values[0]}."
        elif keyword not in ("transform", "cofactor"):
            flag = flag_of("label_column" if keyword == "label_columns" else keyword)
            yield f"As if given {flag}{'' if values == [True] else ' ' + quoted(values, 12)}."


def _training(model: Any) -> Iterator[str]:
    from bagwise.base import Ability

    provenance = model.provenance_
    counts = dict(provenance.get("training", {}))
    labels = counts.pop("labels", {})
    if source := provenance.get("source"):
        sizes = ", ".join(f"{n:,} {kind}" for kind, n in counts.items())
        yield f"{source}{sizes and ': '}{sizes}."
    else:
        yield "It was fitted in Python, so the file that it learned from is not recorded."
    if labels:
        each = (f"{name!r} {n:,}" if name else f"none {n:,}" for name, n in labels.items())
        yield f"Bags by label: {', '.join(each)}."
    yield from (f"Updated with {later}." for later in provenance.get("later_sources", ()))
    if model.can(Ability.REVISE):
        held = sorted(Counter(map(str, model.taught()["label"].tolist())).items())
        if dict(held) != labels:
            yield f"It now holds: {', '.join(f'{name!r} {n:,}' for name, n in held)}."
    if (shares := getattr(model, "held_out_accuracy_", None)) is not None:
        each = (
            f"{name!r} {n:.0%}" for name, n in zip(model.classes_.tolist(), shares, strict=True)
        )
        yield f"Accuracy on training bags, while they were held out: {', '.join(each)}."
    yield from model.describe_evidence().splitlines()
    yield model.describe_retained()


def _promises(model: Any) -> Iterator[str]:
    parameters = model.get_params(deep=False)
    promises = []
    if (rate := getattr(model, "expected_false_novel_rate_", None)) is not None:
        promises.append(f"About {rate:.1%} of the bags of known classes are wrongly called novel.")
    if isinstance(wanted := parameters.get("sensitivity"), dict):
        promises += [
            f"About {100 * n:g}% of the {name!r} bags are found." for name, n in wanted.items()
        ]
    if hasattr(model, "predict_interval"):
        promises.append("The range around a prediction holds the true value for about 90% of bags.")
    yield from promises or ["No rate of error is promised."]
    if promises:
        yield "That holds on average, for new bags that are made as the training bags were."
    yield "To measure how often it is right, run bagwise predict on new labelled bags."
