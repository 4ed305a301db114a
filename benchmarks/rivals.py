"""What a user could write in ten lines without bagwise: pool each bag, then use scikit-learn."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC


def pool(bags):
    return np.array([np.concatenate([bag.mean(axis=0), bag.max(axis=0)]) for bag in bags])


class OutlierThenSVM(ClassifierMixin, BaseEstimator):
    """The local outlier factor says which vectors are novel; an SVM classifies the others."""

    def fit(self, vectors, y):
        self.detector_ = LocalOutlierFactor(novelty=True, contamination=0.1).fit(vectors)
        self.classifier_ = SVC(C=10).fit(vectors, y)
        self.classes_ = self.classifier_.classes_
        return self

    def decision_function(self, vectors):
        return self.classifier_.decision_function(vectors)

    def novelty_score(self, vectors):
        return -self.detector_.decision_function(vectors)

    def predict(self, vectors):
        return np.where(self.novelty_score(vectors) > 0, "novel", self.classifier_.predict(vectors))


class LargestNorm(ClassifierMixin, BaseEstimator):
    """Rank bags by their longest instance. It uses no labels, so it exposes trivial tasks."""

    def fit(self, bags, y):
        self.classes_ = np.unique(y)
        self.median_ = np.median(self._longest(bags))
        return self

    def decision_function(self, bags):
        return self._longest(bags) - self.median_

    def predict(self, bags):
        return self.classes_[(self.decision_function(bags) > 0).astype(int)]

    def _longest(self, bags):
        return np.array([np.linalg.norm(bag, axis=1).max() for bag in bags])


def do_it_yourself(job):
    """Return the rival for the job "novel", "pu" or "closed"."""
    last = {"novel": OutlierThenSVM(), "pu": SVC(class_weight="balanced"), "closed": SVC(C=10)}[job]
    return make_pipeline(FunctionTransformer(pool), StandardScaler(), last)
