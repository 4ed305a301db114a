"""Apply a scikit-learn transformer to the instances of bags."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from bagwise._arrays.instances import as_instance_matrix, check_finite
from bagwise._arrays.targets import as_targets, has_target
from bagwise.bags import Bags, as_bags
from bagwise.parameters import COUNT, NONE, check_parameters

_MOST_LAZY_VALUES = 2**25


class PerInstance(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Apply a scikit-learn transformer, such as a PCA, to every instance of every bag.

    Transformers expect one table, so wrap them in this to use them on bags in a `Pipeline`. Bags in
    files are transformed as they are read.

    Parameters
    ----------
    transformer : scikit-learn transformer
        It is cloned, and fitted to the instances of all bags as one table. If `y` has a class or
        number for each bag, only the labelled bags are used, and each instance gets its bag's
        label.
    max_instances : int, optional
        Fit on a random sample of this many instances; set it if the transformer is slow. The
        default is all, or for bags in files as many as make 32 million numbers.
    random_state : int or None, default=0
        Seeds that sample.

    Attributes
    ----------
    transformer_ : the fitted copy

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from bagwise import BagClassifier
    >>> from bagwise.preprocessing import PerInstance
    >>> model = make_pipeline(PerInstance(StandardScaler()), BagClassifier())
    """

    def __init__(
        self, transformer: Any, *, max_instances: int | None = None, random_state: int | None = 0
    ) -> None:
        self.transformer = transformer
        self.max_instances = max_instances
        self.random_state = random_state

    def fit(self, bags: Any, y: Any = None) -> Self:
        """Fit a copy of the transformer to the instances.

        Returns
        -------
        self
        """
        check_parameters(self, {"max_instances": COUNT | NONE})
        checked, labels = as_bags(bags), None
        rows = np.arange(checked.n_instances)
        if y is not None:
            targets = as_targets(y, checked.ids, {})[0]
            if targets.ndim == 1 and not targets.dtype.names:
                labels, rows = targets, rows[has_target(targets)[checked.bag_index]]
        most = _MOST_LAZY_VALUES // checked.n_features if checked.is_lazy else len(rows)
        if (most := self.max_instances or most) < len(rows):
            rows = np.sort(np.random.default_rng(self.random_state).choice(rows, most, False))
        instances = checked.take_instances(rows)
        first = instances[:1].copy()  # a transformer may work in place
        own = None if labels is None else labels[checked.bag_index[rows]]
        self.transformer_ = clone(self.transformer).fit(instances, own)
        self.n_features_in_, self.names_in_ = checked.n_features, checked.feature_names
        self.n_features_out_ = _apply(self.transformer_, first).shape[1]
        return self

    def transform(self, bags: Any) -> Bags:
        """Return the bags with new features, and all else as it was."""
        check_is_fitted(self)
        checked = as_bags(bags).with_features(self.names_in_) if self.names_in_ else as_bags(bags)
        if checked.n_features != self.n_features_in_:
            raise ValueError(
                f"These bags have {checked.n_features} features, but PerInstance was fitted on "
                f"{self.n_features_in_}. Give them the same features as in training."
            )
        new = checked.map_instances(partial(_apply, self.transformer_), self.n_features_out_)
        if not new.is_lazy:
            check_finite(new.instances, new.offsets, new.ids, None)
        return new.replace(encoder=None)  # that encoder alone no longer makes these features

    def set_output(self, *, transform: str | None = None) -> Self:
        """Accept a pipeline's choice of output. The result is always `Bags`, never a data frame.

        Returns
        -------
        self
        """
        return self


def _apply(transformer: Any, instances: NDArray[Any]) -> NDArray[Any]:
    return as_instance_matrix(transformer.transform(instances.copy()), "The transformer's output")
