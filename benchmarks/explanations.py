"""Do OpenSetClassifier's instance scores point at the true keys, and does removing them matter?

    python benchmarks/explanations.py [--seed N]

Each class is novel in turn, as in the novel-class protocol. A key is an instance labelled with its
bag's class; the model never sees those labels.
"""

import argparse
import os
from pathlib import Path

import numpy as np
from accuracy import load

from bagwise import OpenSetClassifier
from bagwise.evaluation import NovelClassProtocol

N_REMOVED = 2
COLUMNS = ("Known bags", "Novel bags", "By chance", "Fall without top", "Fall without random")


def load_keys(data):
    with np.load(Path(os.environ["BAGWISE_DATA"]) / "bags" / f"{data.name}.npz") as file:
        return data.bags.split(file["instance_y"] == data.labels[data.bags.bag_index])


def measure(model, bags, labels, keys, rng):
    """Return, for each of COLUMNS, its values over the bags that the model gets right."""
    predicted, scores = model.predict(bags), model.instance_scores(bags)
    is_known, is_novel = predicted == labels, ~np.isin(labels, model.classes_)
    hits = np.array([own[each.argmax()] for own, each in zip(keys, scores, strict=True)])
    chance = np.array([own.mean() for own in keys])
    chosen = np.flatnonzero(is_known & (bags.sizes > N_REMOVED))
    own_class = np.arange(len(chosen)), np.searchsorted(model.classes_, labels[chosen])
    before = model.class_scores(bags[chosen])[own_class]
    without_top = [bags[i][np.argsort(scores[i])[:-N_REMOVED]] for i in chosen]
    without_random = [rng.permutation(bags[i])[:-N_REMOVED] for i in chosen]
    falls = [before - model.class_scores(rest)[own_class] for rest in (without_top, without_random)]
    return hits[is_known], hits[is_novel & (predicted == "novel")], chance[is_known], *falls


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    print("| Set | Path |", " | ".join(COLUMNS), "|")
    for data in map(load, ("needle", "birds")):
        keys, rng = load_keys(data), np.random.default_rng(seed)
        for path, landmarks in {"exact": False, "landmarks": True}.items():
            results = []
            for split in NovelClassProtocol(repeats=1, random_state=seed).splits(data):
                model = OpenSetClassifier(landmarks=landmarks)
                model.fit(data.bags[split.train], data.labels[split.train])
                test = data.bags[split.test], data.labels[split.test], [keys[i] for i in split.test]
                results.append(measure(model, *test, rng))
            means = [np.concatenate(values).mean() for values in zip(*results, strict=True)]
            cells = [f"{share:.1%}" for share in means[:3]] + [f"{fall:.2f}" for fall in means[3:]]
            print("|", " | ".join([data.name, path, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
