import numpy as np
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeRegressor

from bagwise.solvers.trees import Forest


def test_class_shares_match_the_random_forest():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(80, 5)), rng.integers(3, size=80)
    forest = RandomForestClassifier(12, random_state=0).fit(X, y)
    queries = np.asfortranarray(rng.normal(size=(6000, 5)))  # more than one batch
    assert_allclose(
        Forest.from_trees(forest.estimators_).predict(queries), forest.predict_proba(queries)
    )


def test_given_node_values_and_a_tree_without_splits():
    X = np.arange(20.0)[:, None] / 3
    trees = [DecisionTreeRegressor().fit(X, y) for y in (np.sin(X[:, 0]), np.ones(20))]
    thresholds = trees[0].tree_.threshold[:, None]  # ties must fall as they do in scikit-learn
    node_numbers = [np.arange(tree.tree_.node_count, dtype=float) for tree in trees]
    assert_allclose(
        Forest.from_trees(trees, node_numbers).predict(thresholds)[:, 0],
        np.mean([tree.apply(thresholds) for tree in trees], axis=0),
    )
