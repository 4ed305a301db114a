"""Save a tiny model, with its predictions, for each method that has none yet.

Files already in saved/ stand for what users have on disk: they are never written again.
"""

import json
from pathlib import Path

import numpy as np

import bagwise
from bagwise.encoders import TfidfEncoder
from bagwise.registry import METHODS, make_estimator

SAVED = Path(__file__).parent / "saved"

VARIANTS = {name: (name, method.job, {}) for name, method in METHODS.items()} | {
    "attention": ("attention", "closed", {"embedding_size": 8, "attention_size": 4}),
    "iforest": ("iforest", "novel", {"detector__n_trees": 5}),
    "miboosting": ("miboosting", "closed", {"n_estimators": 5}),
    "unlabelled-as-negative": ("pooling", "pu", {}),
    "open-set-landmarks": ("open-set", "novel", {"landmarks": 8}),
    "bag-classifier-landmarks": ("bag-classifier", "closed", {"landmarks": 8}),
    "mien-prototypes": ("mien", "novel", {"prototypes": True}),
}


def planted(n_bags, seed):
    instances = np.random.default_rng(seed).normal(size=(n_bags, 3, 3)).round(2)
    codes = np.arange(n_bags) % 3
    instances[np.arange(n_bags), 0, codes] += 6
    return instances, codes


def add(name, method, job, parameters):
    instances, codes = planted(24, 0)
    y = (codes == 0) & (np.arange(24) < 16) if job == "pu" else np.array(["a", "b", "c"])[codes]
    model = make_estimator(method, job).set_params(**parameters)
    model.fit(bagwise.Bags(instances, feature_names="xyz"), y)
    test = np.concatenate([planted(3, 1)[0], -planted(1, 2)[0]])
    record(name, model, test, test.tolist())


def add_with_encoder():
    words = np.array(
        ["goal", "match", "team", "oven", "flour", "butter", "rain", "wind", "snow"]
    ).reshape(3, 3)
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(words[number % 3], 6)) for number in range(21)]
    bags = TfidfEncoder().fit_transform(texts[:18])
    model = bagwise.OpenSetClassifier().fit(bags, np.arange(18) % 3)
    record("open-set-tfidf", model, model.encoder_.transform(texts[18:]), texts[18:])


def record(name, model, bags, inputs):
    outputs = ("predict", "decision_function", "novelty_score", "predict_proba", "instance_scores")
    expected = {
        o: np.asarray(getattr(model, o)(bags)).tolist() for o in outputs if hasattr(model, o)
    }
    bagwise.save_model(model, SAVED / f"{name}.bagwise")
    (SAVED / f"{name}.json").write_text(json.dumps({"bags": inputs, "expected": expected}) + "\n")
    print(f"Added {name}")


if __name__ == "__main__":
    SAVED.mkdir(exist_ok=True)
    for name, variant in VARIANTS.items():
        if not (SAVED / f"{name}.bagwise").exists():
            add(name, *variant)
    if not (SAVED / "open-set-tfidf.bagwise").exists():
        add_with_encoder()
