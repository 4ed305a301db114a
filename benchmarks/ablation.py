"""What each member of a default adds: python benchmarks/ablation.py {classes,novel,pu} [--seed N]

Each model is fitted once. Its members are then mixed again without one of them, or by a simpler
rule, and scored on the test bags. The seeds are not those of the recorded results.
"""

import argparse
import warnings
from collections import defaultdict
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from accuracy import CLASSIC_SETS, KEY_SETS, NOVEL_SETS, PU_TASKS, SUITES, load
from sklearn.metrics import roc_auc_score

from bagwise import BagClassifier, OpenSetClassifier, PUClassifier
from bagwise._runtime.messages import BagwiseWarning
from bagwise.core.mixing import least_squares_weights, mix
from bagwise.evaluation import CrossValidation, NovelClassProtocol, PUProtocol
from bagwise.pu import mixture


def class_auc(scores, model, fold):
    leads = scores - scores.mean(axis=1, keepdims=True)
    by_class = zip(model.classes_, leads.T, strict=True)
    return np.mean([roc_auc_score(fold.test_labels == name, lead) for name, lead in by_class])


def novelty_auc(scores, model, fold):
    return roc_auc_score(np.isin(fold.test_labels, model.classes_), scores.max(axis=1))


def pu_auc(scores, model, fold):
    return roc_auc_score(fold.test_labels, scores[:, 0])


JOBS = {
    "classes": (
        BagClassifier,
        CrossValidation(folds=3),
        [*CLASSIC_SETS, *KEY_SETS, "trx", "scene", "birds", "tcga_breast", "kather_tumour"],
        class_auc,
    ),
    "novel": (OpenSetClassifier, NovelClassProtocol(repeats=1), NOVEL_SETS[1:], novelty_auc),
    "pu": (PUClassifier, PUProtocol(repeats=1), [*PU_TASKS, *SUITES["pu-keys"][1]], pu_auc),
}


def simpler_rules(model, training, fits):
    """Yield the name and the weights of each simpler way to mix all the members."""
    even = np.full(len(fits), 1 / len(fits))
    if model.task == "pu":
        yield "equal weights", mixture.mix_by_importance(training, fits, even).weights
    else:
        yield "equal weights", even
        parts = [fit.held_out for fit in fits.values()]
        yield "no caution", mix(parts, training, least_squares_weights)[0]


def variants(kind, fold):
    """Fit a model; return it, and the test bags' scores under each variant."""
    with patch.object(kind, "_mix", autospec=True, side_effect=kind._mix) as spy:
        model = kind().fit(fold.train, fold.targets)
    _, training, fits = spy.call_args.args
    test = model.stack_.reduction.reduce(fold.test)
    own = {each: np.maximum(fit.member.scores(test), -1e6) for each, fit in fits.items()}

    def total(members, weights):
        return sum(weight * own[each] for each, weight in zip(members, weights, strict=True))

    scores = {"all": total(fits, model._mix(training, fits).weights)}
    for dropped in fits:
        rest = {each: fit for each, fit in fits.items() if each is not dropped}
        scores[f"without {dropped.name}"] = total(rest, model._mix(training, rest).weights)
    rules = simpler_rules(model, training, fits)
    return model, scores | {name: total(fits, weights) for name, weights in rules}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("--seed", type=int, default=100)
    options = parser.parse_args()
    kind, protocol, tasks, auc = JOBS[options.job]
    protocol = replace(protocol, random_state=options.seed)
    warnings.simplefilter("ignore", BagwiseWarning)

    changes = defaultdict(lambda: defaultdict(list))
    for dataset in map(load, tasks):
        for split in protocol.splits(dataset):
            fold = protocol.fold(dataset, split)
            model, scores = variants(kind, fold)
            whole = auc(scores.pop("all"), model, fold)
            for name, each in scores.items():
                changes[name][dataset.name].append(100 * (auc(each, model, fold) - whole))
    for name, by_set in changes.items():
        means = {data: np.mean(each) for data, each in by_set.items()}
        values, worst = list(means.values()), min(means, key=means.get)
        error = np.std(values, ddof=1) / np.sqrt(len(values))
        print(f"| {name} | {np.mean(values):+.2f} ± {error:.2f} | {worst} {means[worst]:+.1f} |")


if __name__ == "__main__":
    main()
