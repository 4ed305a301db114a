"""Keep test bags out of whatever an encoder learns."""

from bagwise.bags import Bags
from bagwise.messages import warn


def refit(train: Bags, test: Bags) -> tuple[Bags, Bags]:
    """Encode both sides of a split anew, with TF-IDF or PCA fitted on `train` alone.

    Both must come from one call of ``fit_transform`` or `read_bags`. If their encoder learns
    nothing, they are returned as they are.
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
    fresh = encoder.unfitted()
    new_train = fresh.fit_transform({key[0]: inputs[key] for key in bag_keys(train)})
    new_test = fresh.transform({key[0]: inputs[key] for key in bag_keys(test)})
    return new_train.replace(groups=train.groups), new_test.replace(groups=test.groups)


def bag_keys(bags: Bags) -> list[tuple[str, int]]:
    """Identify bags by id and size, so that a merged bag is not taken for one of its parts."""
    return list(zip(bags.ids.tolist(), bags.sizes.tolist(), strict=True))
