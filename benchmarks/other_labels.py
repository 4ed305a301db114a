"""Numbers, survival and several labels: one shuffled 5-fold run of the defaults on each set.

    python benchmarks/other_labels.py [--seed N] [SET ...]

The sets are read from $BAGWISE_DATA/bags. benchmarks/other_labels.md has the method.
"""

import argparse
import os
from pathlib import Path

import numpy as np
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold

from bagwise import BagRegressor, BagSurvival, MultiLabelClassifier, read_bags
from bagwise.metrics import label_ranking_precisions
from bagwise.solvers.hazards import concordance

FOLDER = Path(os.environ.get("BAGWISE_DATA", "data")) / "bags"


def fitted_folds(estimator, bags, y, seed):
    for train, test in KFold(5, shuffle=True, random_state=seed).split(y):
        yield estimator().fit(bags[train], y[train]), test


def regression(name, seed):
    bags, y = read_bags(FOLDER / f"{name}.npz")
    predicted, ends = np.empty(len(y)), np.empty((len(y), 2))
    for model, test in fitted_folds(BagRegressor, bags, y, seed):
        predicted[test], ends[test] = model.predict(bags[test]), model.predict_interval(bags[test])
    covered = (ends[:, 0] <= y) & (y <= ends[:, 1])
    return {"r2": r2_score(y, predicted), "coverage": covered.mean()}


def uneven_errors(name, seed):
    """Ten simulations with 100 bags to learn from, in which errors grow with the target."""
    figures = []
    for rng in np.random.default_rng(seed).spawn(10):
        traits, noise = rng.normal(size=(700, 8)), rng.normal(size=700) / 2
        bags, first = traits[:, None] + rng.normal(size=(700, 4, 8)) / 2, traits[:, 0]
        y = np.exp(first + noise) if name == "skewed" else 2 * first + noise * np.exp(first)
        model, y = BagRegressor().fit(bags[:100], y[:100]), y[100:]
        predicted, (low, high) = model.predict(bags[100:]), model.predict_interval(bags[100:]).T
        covered = (low <= y) & (y <= high)
        of_highest = [covered[each > np.quantile(each, 0.8)].mean() for each in (predicted, y)]
        figures.append([covered.mean(), *of_highest, np.mean(low < 0)])
    names = "coverage", "of_highest_predictions", "of_highest_labels", "starts_below_zero"
    return dict(zip(names, np.mean(figures, axis=0), strict=True))


def survival(name, seed):
    bags, y = read_bags(FOLDER / f"{name}.npz")
    figures = {}
    if name == "haystack":  # a few trousers make the hazard five times as high
        rng, true_risks = np.random.default_rng(seed), np.log(5) * (y == "trouser")
        time, end = rng.exponential(np.exp(-true_risks)), rng.exponential(1.5, len(y))
        y = np.rec.fromarrays([time < end, np.minimum(time, end)], names="event,time")
        figures["c_index_of_true_risk"] = concordance(y["event"], y["time"], true_risks)[0]
    risks, tops = np.empty(len(y)), np.empty(len(y), int)
    for model, test in fitted_folds(BagSurvival, bags, y, seed):
        risks[test] = model.predict(bags[test])
        if name == "haystack":
            tops[test] = [each.argmax() for each in model.instance_scores(bags[test])]
    if name == "haystack":
        is_key = np.load(FOLDER / "haystack.npz")["instance_y"][bags.offsets[:-1] + tops] > 0
        figures["top_instance_is_key"] = is_key[true_risks > 0].mean()
    return {"c_index": concordance(y["event"], y["time"], risks)[0]} | figures


def multilabel(name, seed):
    bags, y = read_bags(FOLDER / f"{name}.npz")
    calls = np.load(FOLDER / f"{name}.npz").get("instance_y")
    chances, hits, by_chance = np.empty(y.shape), [], []
    for model, test in fitted_folds(MultiLabelClassifier, bags, y, seed):
        chances[test] = model.predict_proba(bags[test])
        for label in [] if calls is None else model.classes_.tolist():
            own = bags.split(calls == label)
            if heard := [at for at in test if own[at].any()]:
                scores = model.instance_scores(bags[heard], label)
                hits += [own[at][each.argmax()] for at, each in zip(heard, scores, strict=True)]
                by_chance += [own[at].mean() for at in heard]
    figures = {"average_precision": np.nanmean(label_ranking_precisions(y, chances))}
    if hits:
        figures |= {"top_instance_is_call": np.mean(hits), "by_chance": np.mean(by_chance)}
    return figures


SETS = {
    **dict.fromkeys(("esol", "a2a", "tcr_age"), regression),
    **dict.fromkeys(("skewed", "widening"), uneven_errors),
    **dict.fromkeys(("glioma", "ki67", "haystack"), survival),
    **dict.fromkeys(("scene_multi", "birds_multi"), multilabel),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print("data,measure,value")
    for name in arguments.sets:
        for measure, value in SETS[name](name, arguments.seed).items():
            print(f"{name},{measure},{value:.3f}", flush=True)
