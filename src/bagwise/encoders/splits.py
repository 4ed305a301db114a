"""Keep test bags out of whatever an encoder learns."""

from typing import Any

from sklearn.base import clone

from bagwise._runtime.messages import warn
from bagwise.bags import Bags


def refit(train: Bags, test: Bags) -> tuple[Bags, Bags]:
    """Encode both sides of a split anew, with TF-IDF or PCA fitted on `train` alone.

    Call it before measuring accuracy, so that the test bags have no influence on the features. Both
    sides must come from one call of ``fit_transform`` or `read_bags`. If their encoder learns
    nothing from the data, they are returned as they are.

    Parameters
    ----------
    train : Bags
        The bags that the encoder may learn from.
    test : Bags
        The bags that it is only applied to.

    Returns
    -------
    train, test : Bags
    """
    encoder = train.encoder
    if encoder is None or not encoder.learns:
        return train, test
    inputs = encoder._inputs or {}
    if not all(key in inputs for key in bag_keys(train) + bag_keys(test)):
        warn(
            f"These features ({encoder.describe()}) were fitted before the split. If the test "
            "bags took part, the figures are optimistic: evaluate the raw files instead."
        )
        return train, test
    fresh = clone(encoder._before_fit)
    new_train = fresh.fit_transform(_inputs_of(train), groups=train.groups)
    new_test = fresh.transform(_inputs_of(test))
    return (
        new_train.replace(
            sites=train.sites, covariates=train.covariates, provenance=train.provenance
        ),
        new_test.replace(groups=test.groups, sites=test.sites, covariates=test.covariates),
    )


def refit_by_groups(bags: Bags) -> Bags:
    """Fit TF-IDF or PCA again on bags that were given groups after it was fitted on them.

    Any other bags are returned as they are.
    """
    if bags.groups is None or getattr(bags.encoder, "_inputs", None) is None:
        return bags
    new = clone(bags.encoder._before_fit).fit_transform(_inputs_of(bags), groups=bags.groups)
    return new.replace(sites=bags.sites, covariates=bags.covariates, provenance=bags.provenance)


def _inputs_of(bags: Bags) -> dict[str, Any]:
    return {key[0]: bags.encoder._inputs[key] for key in bag_keys(bags)}


def bag_keys(bags: Bags) -> list[tuple[str, int]]:
    """Identify bags by id and size, so that a merged bag is not taken for one of its parts."""
    return list(zip(bags.ids.tolist(), bags.sizes.tolist(), strict=True))
