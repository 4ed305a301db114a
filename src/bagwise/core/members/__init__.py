"""The members of the default estimators: one way each to predict targets from a bag."""
