"""How often a study's 95% intervals hold the truth, and its tests find what is not there.

python benchmarks/intervals.py {designs,protocols,confounders,log-rank} [STUDIES] [WIDENING]
"""

import sys
import warnings

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier
from sklearn.metrics import average_precision_score, roc_auc_score

from bagwise import Bags
from bagwise.evaluation import (
    CrossValidation,
    Dataset,
    NovelClassProtocol,
    PUProtocol,
    evaluate,
    paired_test,
    study,
)
from bagwise.metrics import open_set_f1

N_FEATURES = 5
MEASURES = ["auc", "accuracy", "balanced_accuracy", "sensitivity_1", "average_precision", "brier"]
# Patients, slides per patient, share of class 1, gap between the classes, folds (0: a test cohort).
SCENES = {
    "cohort": (80, 1, 0.5, 1.5, 0),
    "cohort, 4 slides a patient": (40, 4, 0.5, 1.5, 0),
    "cohort, rare class": (200, 1, 0.06, 1.5, 0),
    "cv, noise": (80, 1, 0.5, 0.0, 5),
    "cv": (80, 1, 0.5, 1.5, 5),
    "cv, nearly perfect": (80, 1, 0.5, 3.5, 5),
    "cv, 4 slides a patient": (40, 4, 0.5, 1.5, 5),
    "cv, rare class": (200, 1, 0.06, 1.5, 5),
    "cv, 3 folds": (80, 1, 0.5, 1.5, 3),
}
FITTED = []


class NearestMean(BaseEstimator):
    """Sees one of two equally informative halves of the features."""

    def __init__(self, half=0, trained_half=0):
        self.half = half
        self.trained_half = trained_half

    def fit(self, bags, y):
        rows = self._seen(bags, self.trained_half)
        other, own = (rows[y == label].mean(axis=0) for label in (0, 1))
        self.weights_ = own - other
        self.offset_ = np.log(y.mean() / (1 - y.mean())) - self.weights_ @ (own + other) / 2
        FITTED.append(self)
        return self

    def predict_proba(self, bags):
        chances = expit(self._seen(bags, self.half) @ self.weights_ + self.offset_)
        return np.column_stack([1 - chances, chances])

    def predict(self, bags):
        return self.predict_proba(bags).argmax(axis=1)

    def _seen(self, bags, half):
        return np.split(bags.instances, 2, axis=1)[half]


def draw(name, n_patients, n_slides, share, gap, rng):
    y = np.zeros(n_patients, int)
    y[: max(rng.binomial(n_patients, share), 3)] = 1
    patients = np.repeat(np.arange(n_patients), n_slides)
    own = rng.normal(0, 0.9, (n_patients, 2 * N_FEATURES))[patients]
    rows = own + rng.normal(0, 0.44, own.shape) + gap * y[patients, None] / np.sqrt(N_FEATURES)
    groups = np.char.add(name, patients.astype(str)) if n_slides > 1 else None
    return Dataset(name, single_instances(rows, groups=groups), y[patients])


def true_values(models, population):
    """Each new bag is answered by one of the folds' models, as in the study."""
    y, turn = population.labels, np.arange(len(population.labels)) % len(models)
    chances = np.choose(turn, [model.predict_proba(population.bags)[:, 1] for model in models])
    right = (chances > 0.5) == y
    found = [right[y == label].mean() for label in (0, 1)]
    auc, precision = roc_auc_score(y, chances), average_precision_score(y, chances)
    return [auc, right.mean(), np.mean(found), found[1], precision, np.mean((chances - y) ** 2)]


def designs(n_studies):
    print("| Scene |", " | ".join(MEASURES), "| false differences |")
    print("|---" * (len(MEASURES) + 2) + "|")
    for number, (scene, (n_patients, n_slides, share, gap, folds)) in enumerate(SCENES.items()):
        rng = np.random.default_rng(100 + number)
        population, hits = draw("all", 10_000, 1, share, gap, rng), []
        for _ in range(n_studies):
            train, test = (draw(name, n_patients, n_slides, share, gap, rng) for name in "ab")
            design = {"protocol": CrossValidation(folds=folds)} if folds else {"test": test}
            FITTED.clear()
            # A cohort tests fitted models, which are equally good only with the same weights.
            methods = {"one": NearestMean(0, 0), "two": NearestMean(1, 1 if folds else 0)}
            results = evaluate(methods, train, **design, check_confounders=False)
            figures = {k.column: f for k, f in results.studies["a", "one"].figures.items()}
            truths = true_values([model for model in FITTED if model.half == 0], population)
            pairs = zip(MEASURES, truths, strict=True)
            hits.append([figures[name].low <= true <= figures[name].high for name, true in pairs])
            hits[-1].append(results.compare("one", "two", results.measure)["pvalue"][0] < 0.05)
        print_row(scene, hits)


class NearestCentre(BaseEstimator):
    """Sees one half of the features, and calls a bag novel if it is far from every class."""

    def __init__(self, half=0):
        self.half = half

    def fit(self, bags, y):
        self.classes_ = np.unique(y)
        self.centres_ = np.array([self._seen(bags)[y == c].mean(axis=0) for c in self.classes_])
        self.threshold_ = np.quantile(self.novelty_score(bags), 0.9)
        FITTED.append(self)
        return self

    def novelty_score(self, bags):
        return self._distances(bags).min(axis=1)

    def predict(self, bags):
        nearest = self.classes_[self._distances(bags).argmin(axis=1)]
        return np.where(self.novelty_score(bags) > self.threshold_, -1, nearest)

    def _distances(self, bags):
        return np.linalg.norm(self._seen(bags)[:, None] - self.centres_, axis=2)

    def _seen(self, bags):
        return np.split(bags.instances, 2, axis=1)[self.half]


class LabelledAgainstRest(NearestCentre):
    def decision_function(self, bags):
        return self._seen(bags) @ (self.centres_[1] - self.centres_[0])

    def predict(self, bags):
        return self._distances(bags).argmin(axis=1)


def single_instances(rows, **description):
    return Bags.from_matrix(rows, np.arange(len(rows) + 1), **description)


def draw_classes(n_bags, n_classes, gap, second_half, rng):
    y = np.arange(n_bags) % n_classes
    centres = gap * np.eye(N_FEATURES)[y]
    noise = rng.normal(size=(n_bags, 2 * N_FEATURES))
    return single_instances(noise + np.c_[centres, second_half * centres]), y


def protocols(n_studies):
    """The second method's features are as good as the first's, and then weaker by 35%."""

    def of_novel(model, bags, y):
        return open_set_f1(y, model.predict(bags), model.classes_)

    def of_pu(model, bags, y):
        return roc_auc_score(y, model.decision_function(bags))

    novel, pu = (NearestCentre, of_novel, 4, 3.0), (LabelledAgainstRest, of_pu, 2, 1.1)
    scenes = {
        "novel, 120 bags": (NovelClassProtocol(), 120, *novel),
        "pu, 100 bags": (PUProtocol(), 100, *pu),
        "pu, 600 bags": (PUProtocol(), 600, *pu),
    }
    print("| Scene | coverage | false differences | true lead | found | found by corrected t |")
    print("|---" * 6 + "|")
    for scene, (protocol, n_bags, method, true_value, n_classes, gap) in scenes.items():
        rng, rows = np.random.default_rng(0), []
        for _ in range(n_studies):
            FITTED.clear()
            methods = {"one": method(0), "two": method(1)}
            equal, unequal = (
                evaluate(methods, draw_classes(n_bags, n_classes, gap, strength, rng), protocol)
                for strength in (1, 0.65)
            )
            splits = equal.plans["data"][1]
            # As in the novel protocol's test bags, the hidden class is twice as common.
            bags, y = draw_classes(2000, n_classes, gap, 1, rng)
            is_kept = [(y == int(float(s.case))) | (np.arange(2000) < 1000) for s in splits]
            pairs = zip(FITTED, is_kept, strict=False)
            truth = np.mean([true_value(model, bags[kept], y[kept]) for model, kept in pairs])
            figure = equal.figures().filter(method="one", measure=equal.measure).row(0, named=True)
            by_split = unequal.splits()[unequal.measure].to_numpy().reshape(2, -1)
            ratio = sum(len(s.test) for s in splits) / sum(len(s.train) for s in splits)
            rows.append(
                [
                    figure["low"] <= truth <= figure["high"],
                    equal.compare("one", "two")["pvalue"][0] < 0.05,
                    unequal.compare("one", "two")["difference"][0],
                    unequal.compare("one", "two")["pvalue"][0] < 0.05,
                    paired_test(*by_split, "t", test_to_train_ratio=ratio).pvalue < 0.05,
                ]
            )
        print_row(scene, rows)


def confounders(n_studies):
    """The first column is a batch that agrees with the label; ten others are noise."""
    print("| Scene | a noise column is flagged | the batch is flagged |\n|---|---|---|")
    for n_patients, n_slides, agreement in [
        (24, 1, 0.9),
        (40, 4, 0.85),
        (80, 1, 0.8),
        (400, 1, 0.65),
    ]:
        rng, rows = np.random.default_rng(0), []
        for _ in range(n_studies):
            patients = np.repeat(np.arange(n_patients), n_slides)
            y = np.arange(n_patients) % 2
            columns = {"batch": y ^ (rng.permutation(n_patients) >= agreement * n_patients)}
            columns |= {f"kind {k}": rng.integers(k, size=n_patients) for k in range(2, 7)}
            columns |= {f"amount {k}": rng.normal(size=n_patients) for k in range(5)}
            columns = {name: values[patients] for name, values in columns.items()}
            bags = single_instances(rng.normal(size=(len(patients), 2)), groups=patients)
            data = Dataset("data", bags, y[patients], columns=columns)
            found = evaluate(DummyClassifier(), data, CrossValidation(folds=2)).confounders()
            flagged = set(found.filter("predicts")["confounder"])
            rows.append([bool(flagged - {"the column 'batch'"}), "the column 'batch'" in flagged])
        print_row(f"{n_patients} patients × {n_slides}, batch agrees in {agreement:.0%}", rows)


class LinearRisk(BaseEstimator):
    task = "survival"

    def fit(self, bags, y):
        excess = y["event"] - y["time"] * y["event"].sum() / y["time"].sum()
        self.weights_ = np.linalg.lstsq(bags.instances, excess)[0]
        return self

    def predict(self, bags):
        return bags.instances @ self.weights_


def log_rank(n_studies):
    """The features are noise."""
    print("| Scene | p < 0.05 | the C-index clears 0.5 |")
    print("|---" * 3 + "|")
    for n_people in (60, 300):
        rng, rows = np.random.default_rng(0), []
        for _ in range(n_studies):
            y = np.empty(n_people, [("event", bool), ("time", float)])
            y["event"], y["time"] = rng.random(n_people) < 0.7, rng.exponential(size=n_people)
            bags = single_instances(rng.normal(size=(n_people, N_FEATURES)))
            results = evaluate(LinearRisk(), (bags, y), check_confounders=False)
            pvalue = results.risk_groups()["log_rank_pvalue"][0]
            rows.append([pvalue < 0.05, results.summary()["c_index_low"][0] > 0.5])
        print_row(f"{n_people} people", rows)


def print_row(scene, rows):
    print(
        f"| {scene} |", " | ".join(f"{each:.0%}" for each in np.mean(rows, axis=0)), "|", flush=True
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if len(sys.argv) > 3:
        study.CROSS_TRAINING_WIDENING = float(sys.argv[3])
    parts = {"designs": designs, "protocols": protocols, "confounders": confounders}
    (parts | {"log-rank": log_rank})[sys.argv[1]](int(sys.argv[2]) if len(sys.argv) > 2 else 200)
