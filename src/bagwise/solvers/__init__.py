"""Optimisers and predictors on plain arrays; none knows an estimator."""
