"""The default classifier for when new classes may appear."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bagwise._arrays.labels import NOVEL
from bagwise._arrays.types import Codes, Floats, Positions
from bagwise._runtime.stored import stored
from bagwise.bags import Bags
from bagwise.core.class_head import ClassHead, lead_contrasts
from bagwise.core.head import Targets
from bagwise.core.held_out import HeldOut
from bagwise.core.member import Fit, Learner
from bagwise.core.members.bag_kernels import BAG_KERNELS, BagKernels
from bagwise.core.members.key_instances import KEY_INSTANCES, KeyInstances
from bagwise.core.members.nearest_known import NEAREST_KNOWN
from bagwise.core.mixing import Mixture
from bagwise.core.training import Training
from bagwise.embedding.sample import Sample
from bagwise.novelty.batch_answers import BatchAnswering
from bagwise.novelty.known_data import KeepsInstances, KnownData
from bagwise.parameters import BOOLEAN, SHARE, one_of, parameterised


@stored(
    "OpenSetClassifier", "class_scales_ size_gains_ calibration_ automatic_rate_ site_allowance_"
)
@parameterised
class OpenSetClassifier(BatchAnswering, KeepsInstances):
    """The default classifier of bags, for when new classes may turn up after training.

    A bag is a set of feature vectors, called instances, with one label for the whole set. The
    estimator gives each bag a known class, or "novel" if it fits none. Features need no scaling,
    and the defaults seldom need tuning.

    Each class is scored by an ensemble: ridge regressions on how alike two bags' instances are, and
    learned scores of single instances. A bag's novelty is one minus its top class score. The
    threshold on it is set from training bags that were held out, so that only a chosen share of
    known bags is called novel. If training has a single class, novelty comes from how far a bag's
    instances lie from the training instances.

    Parameters
    ----------
    false_novel_rate : "auto" or float, default="auto"
        The share of bags from known classes that may be called novel by mistake. Raise it to catch
        more novel bags, and lower it for fewer false alarms. "auto" picks the rate, up to 0.1, that
        does best when each known class in turn is treated as novel. Changing it on a fitted model
        takes effect at once.
    penalty : float, default=0.1
        How strongly the ridge regressions inside the model are regularised. Larger values give
        smoother scores, which helps with few bags or noisy labels. Smaller ones follow the training
        bags more closely.
    landmarks : "auto", bool or int, default="auto"
        Whether to compare instances with a fixed number of typical points, called landmarks, and
        not with every training instance. That is approximate, but its time grows only linearly with
        the data. "auto" does so above 10,000 instances or 2,500 bags. True uses 640 landmarks, and
        an integer that many: more are slower and keep more detail. False compares all instances,
        however many there are.
    class_weight : "auto", "balanced", None or dict, default="auto"
        How much it costs in `predict` to miss a bag of each class. None favours large classes,
        "balanced" makes all classes count alike, and "auto" lets none count for less than a third
        of the largest. In a dict, a larger weight makes that class be predicted more often.
        `predict_proba` does not change.
    sensitivity : dict of class to float, optional
        The share of a class's bags that must be found, as in ``{"tumour": 0.95}``. That class's
        score is raised until held-out training bags reach the share, at the price of more false
        alarms. Set it when a miss is worse than a false alarm.
    novel_label : optional
        What `predict` returns for a bag of no known class. The default is "novel" for text labels
        and -1 for numbers. Set it if one of your classes is called "novel".
    keep_bags : bool, default=False
        Whether the model keeps every training instance however many there are, so that
        `partial_fit` gives what a fit from scratch would. By default it does so only up to 25,000
        instances and 2,500 bags, and updates beyond that are approximate. True makes the model as
        large as its data.
    random_state : int or None, default=0
        Seeds the inner folds and all sampling. An integer gives the same result on every run.
    device : str or None, default=None
        A torch device, such as "cuda", for the large matrix products. It needs the ``torch`` extra,
        and is meant for large data. None uses NumPy on the CPU.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The known classes in sorted order, which is the order of the columns of scores.
    novel_label_
        What `predict` returns for a novel bag.
    threshold_ : float
        The `novelty_score` above which a bag is novel.
    expected_false_novel_rate_ : float
        The share of new bags from known classes that are expected to exceed `threshold_`.
    held_out_accuracy_ : ndarray of shape (n_classes,)
        The share of each class's training bags that get their class when held out, and are not
        called novel.
    held_out_novelty_ : ndarray
        The novelty scores of held-out training bags, from which `threshold_` is set, in rising
        order.
    n_bags_seen_ : int
        The number of labelled bags that the model has learned from.
    ridge_ : BagKernels
        The part of the ensemble that compares whole bags.

    See Also
    --------
    BagClassifier : Never answers "novel".
    assess_novelty : Tests whether a batch holds something new.
    discover_classes : Groups the novel bags.

    Examples
    --------
    >>> from bagwise import OpenSetClassifier, datasets
    >>> bags, y = datasets.make_digit_bags(45, digits=(0, 1, 4))
    >>> model = OpenSetClassifier().fit(bags, y)
    >>> new_bags, _ = datasets.make_digit_bags(20, digits=(0, 7), random_state=1)
    >>> {"zero", "novel"} <= set(model.predict(new_bags))
    True
    """

    false_novel_rate: float | str = "auto"
    penalty: float = 0.1
    landmarks: str | bool | int = "auto"
    class_weight: Any = "auto"
    sensitivity: Mapping[Any, float] | None = None
    novel_label: Any = None
    keep_bags: bool = False
    random_state: int | None = 0

    _fewest_classes = 1
    learners = (BAG_KERNELS, *KEY_INSTANCES)
    _constraints = ClassHead._constraints | {
        "false_novel_rate": one_of("auto") | SHARE,
        "keep_bags": BOOLEAN,
    }

    @property
    def ridge_(self) -> BagKernels:
        """The member that compares bags by the eight kernels."""
        return self._kernels()

    def describe_evidence(self) -> str:
        """Say whether a few instances or the whole bag carried the answer.

        Returns
        -------
        str
        """
        if len(self.classes_) > 1:
            return super().describe_evidence()
        return (
            "With one class, a bag is novel if its instances lie far from the training instances."
        )

    def _known_data(self) -> KnownData:
        reduction, retained = self.stack_.reduction, self.retained_
        keys = [m for m in self.stack_.members.values() if isinstance(m, KeyInstances) and m.kept]

        def sample_of(positions: Positions) -> Sample:
            if retained.bags is None:
                return keys[0].kept_sample(positions)
            return reduction.reduce(retained.bags[positions]).sample

        codes = retained.codes if keys or retained.bags else retained.codes[:0]
        return KnownData(reduction, self.ridge_.bank.space.known_instances, codes, sample_of)

    def _keeps_bags(self, bags: Bags, n_landmarks: int) -> bool:
        return self.keep_bags or super()._keeps_bags(bags, n_landmarks)

    def _learners(self) -> tuple[Learner, ...]:
        return self.learners if len(self.classes_) > 1 else (BAG_KERNELS, NEAREST_KNOWN)

    def _settings(self, bags: Bags, targets: Targets, n_landmarks: int) -> dict[str, Any]:
        return super()._settings(bags, targets, n_landmarks) | {
            "holds_out_classes": True,
            "allows_novel": True,
        }

    def _mix(self, training: Training, fits: Mapping[Learner, Fit]) -> Mixture:
        if len(self.classes_) > 1:
            return super()._mix(training, fits)
        # No labels can weigh the members, and the kernels serve only to find similar bags.
        weights = np.array([learner.name == NEAREST_KNOWN.name for learner in fits], float)
        return Mixture(weights, weights, HeldOut.mix([f.held_out for f in fits.values()], weights))

    def _instance_scores(self, bags: Bags, codes: Codes) -> Floats:
        scores, is_novel = np.empty(bags.n_instances), codes == NOVEL
        in_novel = np.repeat(is_novel, bags.sizes)
        if is_novel.any():
            scores[in_novel] = self._novelty_evidence(bags[is_novel])
        if not is_novel.all():
            n_classes, known = len(self.classes_), codes[~is_novel]
            contrasts = np.ones((len(known), 1))
            if n_classes > 1:
                contrasts = lead_contrasts(known, n_classes) / self.class_scales_
            scores[~in_novel] = self._class_evidence(bags[~is_novel], contrasts)
        return scores

    def _novelty_evidence(self, bags: Bags) -> Floats:
        """Score instances by their distance from the known ones, or by the adapted model."""
        if len(self.classes_) == 1:
            scores = self.stack_.instance_scores(bags, np.full((len(bags), 1), -1.0))
        else:
            projected, kernels = self.stack_.reduction.project(bags), self.ridge_
            scores = kernels.bank.instance_novelty(projected, kernels.kernel_weights)
        if self.adaptation_ and (stack := self.adaptation_.stack):
            is_learned = stack.scores(bags)[:, -1] > self.adaptation_.least_new
            if is_learned.any():
                new = np.full(is_learned.sum(), len(self.classes_))
                learned = stack.instance_scores(bags[is_learned], lead_contrasts(new, new[0] + 1))
                scores[np.repeat(is_learned, bags.sizes)] = learned
        return scores
