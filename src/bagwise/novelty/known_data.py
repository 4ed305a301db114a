"""What a model still holds of its training instances, for comparing a batch with them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from bagwise._arrays.types import Codes, Floats, Positions
from bagwise.embedding.reduction import Reduction
from bagwise.embedding.sample import Sample


@dataclass(frozen=True)
class KnownData:
    """Training data in the features that `reduction` gives, and otherwise unscaled.

    Attributes
    ----------
    reduction : Reduction
    instances : ndarray of shape (n_instances, n_features)
        Training instances, or points that stand for them.
    codes : ndarray of shape (n_bags,)
        The classes of the bags of which the model kept instances, if it kept any.
    sample_of : callable
        Returns those instances for some of the bags.
    """

    reduction: Reduction
    instances: Floats
    codes: Codes
    sample_of: Callable[[Positions], Sample]


class KeepsInstances(ABC):
    """An estimator that can show its `KnownData`."""

    @abstractmethod
    def _known_data(self) -> KnownData: ...
