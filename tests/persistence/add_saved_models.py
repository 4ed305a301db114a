"""Save a tiny model, with its predictions, for each variant that has none in today's format.

Files already in saved/ stand for what users have on disk: they are never written again.
"""

import json
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sklearn.pipeline import make_pipeline

import bagwise
from bagwise import encoders
from bagwise.catalogue import METHODS
from bagwise.persistence.model_file import FORMAT_VERSION
from bagwise.tasks import TASKS

SAVED = Path(__file__).parent / "saved" / str(FORMAT_VERSION)  # format 1 is in saved/ itself

VARIANTS = {name: (name, method.task, {}) for name, method in METHODS.items()} | {
    "attention": ("attention", "closed", {"embedding_size": 8, "attention_size": 4}),
    "iforest": ("iforest", "novel", {"detector__n_trees": 5}),
    "miboosting": ("miboosting", "closed", {"n_estimators": 5}),
    "unlabelled-as-negative": ("pooling", "pu", {}),
    "open-set-landmarks": ("open-set", "novel", {"landmarks": 8}),
    "bag-classifier-landmarks": ("bag-classifier", "closed", {"landmarks": 8}),
    "mien-prototypes": ("mien", "novel", {"prototypes": True}),
    "mien-own-detector": ("mien", "novel", {"key_detector": bagwise.MISVM(), "n_bases": 8}),
    "mildm-nearest": ("mildm", "closed", {"classifier": "nearest"}),
    "pooling-linear": ("pooling", "closed", {"kernel": "linear"}),
    "pu-skc-authors": ("pu-skc", "pu", {"variant": "authors"}),
    "pu-directions": ("pu", "pu", {}),
    "bag-classifier-presence": ("bag-classifier", "closed", {}),
    "milble-minimax": ("milble", "pu", {"embedding": "minimax"}),
    "lof-then-default": ("lof", "novel", {"classifier": bagwise.BagClassifier()}),
    "default-as-negative": ("bag-classifier", "pu", {}),
    "open-set-summarised": ("open-set", "novel", {"landmarks": 8}),
    "bag-classifier-summarised": ("bag-classifier", "closed", {"landmarks": 8}),
    "mien-summarised": ("mien", "novel", {"n_bases": 8}),
    "open-set-one-class": ("open-set", "novel", {}),
    "open-set-weighted": ("open-set", "novel", {"class_weight": {"a": 3}}),
}
# Limits lowered so far that 24 bags take the paths of large data.
AS_IF_LARGE = {
    "bagwise.embedding.plan.EXACT_BAGS": 10,
    "bagwise.embedding.plan.N_ANCHORS": 9,
    "bagwise.embedding.plan.RETAINED_BAGS": 18,
    "bagwise.embedding.plan._FAMILIES_TO_RESERVE": 10,
    "bagwise.embedding.landmark_space._VECTOR_BYTES": 1500,
    "bagwise.persistence.tree._FEWEST_PACKED_VALUES": 100,
    "bagwise.novelty.kept_bags.MAX_KEPT_VALUES": 100,
}
AS_IF_WIDE_AND_LONG = {
    "bagwise.embedding.plan.EXACT_INSTANCES": 100,
    "bagwise.embedding.plan.N_LANDMARKS": 8,
    "bagwise.embedding.projection.WIDTH": 8,
    "bagwise.embedding.projection._INSTANCE_AXES": 3,
    "bagwise.embedding.projection._BAG_AXES": 1,
    "bagwise.embedding.projection._OUTLIER_AXES": 1,
    "bagwise.core.class_head._MOST_INSTANCES_KEPT": 100,
    "bagwise.core.survey.WIDEST_UNPROJECTED": 10,
    "bagwise.core.survey._USUAL_SAMPLE": 8,
    "bagwise.core.survey._SMALLEST_SAMPLE": 8,
}
ENCODERS = {
    "tfidf": (encoders.TfidfEncoder, {}),
    "sbn": (encoders.SBNEncoder, {"grid_size": 6}),
    "triads": (encoders.TriadEncoder, {"window": 12, "n_components": 4}),
    "image": (encoders.ImageEncoder, {"image_size": 28, "patches": 2, "n_components": 3}),
    "text": (encoders.TextEncoder, {"n_components": 3}),
    "esm": (encoders.ESMEncoder, {"window": 12, "n_components": 3}),
}


def planted(n_bags, seed):
    instances = np.random.default_rng(seed).normal(size=(n_bags, 3, 3)).round(2)
    codes = np.arange(n_bags) % 3
    instances[np.arange(n_bags), 0, codes] += 6
    return instances, codes


def targets(job, codes):
    order = np.arange(len(codes))
    return {
        "pu": (codes == 0) & (order < 16),
        "regression": codes + order / 50,
        "survival": np.rec.fromarrays([order % 4 > 0, 1 + codes + order / 50], names="event,time"),
        "multilabel": np.column_stack([codes > 0, codes < 2]).astype(int),
    }.get(job, np.array(["a", "b", "c"])[codes])


def add(name, method, job, parameters, wrap=lambda model: model, **description):
    instances, codes = planted(24, 0)
    y = targets(job, 0 * codes if name.endswith("one-class") else codes)
    model = TASKS[job].make(method).set_params(**parameters)
    with ExitStack() as stack:
        for limit, value in AS_IF_LARGE.items() if name.endswith("summarised") else ():
            stack.enter_context(patch(limit, value))
        model.fit(bagwise.Bags(instances, feature_names="xyz", **description), y)
        test = np.concatenate([planted(3, 1)[0], -planted(1, 2)[0]])
        more = {name: values[:4] for name, values in description.get("covariates", {}).items()}
        record(
            name, wrap(model), bagwise.Bags(test, covariates=more), test.tolist(), covariates=more
        )


def raw_inputs(kind):
    """21 inputs of three kinds, in a form that JSON holds."""
    rng = np.random.default_rng(0)
    if kind == "photographs":
        colours = 60 + 120 * np.eye(3, dtype=int)
        return [(colours[n % 3] + rng.integers(60, size=(16, 16, 3))).tolist() for n in range(21)]
    if kind == "proteins":
        acids = ["AGVILF", "YMTSHN", "RKDEQW"]
        return ["".join(rng.choice(list(acids[n % 3]), 30)) for n in range(21)]
    words = [["goal", "match", "team"], ["oven", "flour", "butter"], ["rain", "wind", "snow"]]
    return [" ".join(rng.choice(words[n % 3], 6)) for n in range(21)]


def add_with_encoder(name, encoder):
    inputs = raw_inputs(encoder.kind)
    given = [np.array(each, np.uint8) if isinstance(each, list) else each for each in inputs]
    bags = encoder.fit_transform(given[:18])
    model = bagwise.OpenSetClassifier().fit(bags, np.arange(18) % 3)
    test = model.encoder_.transform(given[18:])
    record(name, model, test, inputs[18:], features=[bag.tolist() for bag in test])
    bagwise.write_bags(test, None, SAVED / f"{name}.npz")


def record(name, model, bags, inputs, **more):
    outputs = ("predict", "decision_function", "novelty_score", "predict_proba", "instance_scores")
    outputs += ("similar_bags", "novelty_pvalue", "predict_interval")
    expected = {
        o: np.asarray(getattr(model, o)(bags)).tolist() for o in outputs if hasattr(model, o)
    }
    bagwise.save_model(model, SAVED / f"{name}.bagwise")
    text = json.dumps({"bags": inputs, "expected": expected} | more)
    (SAVED / f"{name}.json").write_text(text + "\n")
    print(f"Added {name}")


def named_positive(model):
    model.positive_label_ = "a"
    return model


def adapted(model):
    """Adapt to a batch in which a third of the bags are of a new class."""
    instances, codes = planted(24, 3)
    instances[codes == 2, 0, 2] -= 12
    return model.adapt(bagwise.Bags(instances, feature_names="xyz", sites=np.arange(24) // 3 + 2))


def is_missing(name):
    return not (SAVED / f"{name}.bagwise").exists()


def add_reduced(name, job):
    """Wide, long bags, with limits lowered so that they are projected and sampled."""
    rng, codes = np.random.default_rng(0), np.arange(27) % 3
    instances = rng.normal(size=(27, 9, 12)).round(2)
    instances[np.arange(27), 0, codes] += 6
    with ExitStack() as stack:
        for limit, value in AS_IF_WIDE_AND_LONG.items():
            stack.enter_context(patch(limit, value))
        model = TASKS[job].make("auto").fit(instances[:24], targets(job, codes[:24]))
    record(name, model, instances[24:], instances[24:].tolist())


if __name__ == "__main__":
    SAVED.mkdir(exist_ok=True)
    for name in filter(is_missing, VARIANTS):
        add(name, *VARIANTS[name])
    for name, (cls, parameters) in ENCODERS.items():
        if is_missing(f"open-set-{name}"):
            add_with_encoder(f"open-set-{name}", cls(**parameters))
    for job in ("novel", "closed", "pu"):
        if is_missing(f"{job}-reduced"):
            add_reduced(f"{job}-reduced", job)
    if is_missing("pipeline"):
        add("pipeline", "migraph", "closed", {}, make_pipeline)
    if is_missing("pu-named"):
        add("pu-named", "pu", "pu", {}, named_positive)
    for job in ("novel", "closed"):
        if is_missing(f"{job}-adapted"):
            add(f"{job}-adapted", "auto", job, {}, adapted, sites=np.arange(24) // 6)
    if is_missing("open-set-grouped"):
        ids = [f"slide{number}" for number in range(24)]
        add("open-set-grouped", "open-set", "novel", {}, ids=ids, groups=np.arange(24) // 2)
    for job in ("pu", "novel", "regression"):
        if is_missing(f"{job}-covariates"):
            covariates = {"age": list(range(40, 64)), "stage": ["I", "II", "II"] * 8}
            add(f"{job}-covariates", "auto", job, {}, covariates=covariates)
