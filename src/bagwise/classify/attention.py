"""Gated attention MIL (Ilse, Tomczak and Welling 2018)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from bagwise._arrays.runs import row_runs
from bagwise._arrays.types import Codes, Floats, Positions
from bagwise._runtime.messages import track
from bagwise._runtime.stored import stored
from bagwise._splitting.folds import deal_folds
from bagwise._splitting.identity import families_of
from bagwise.bags import Bags
from bagwise.base import ClosedSetEstimator
from bagwise.blockwise import map_blocks
from bagwise.core.temperature import fit_temperature
from bagwise.embedding.scaling import SCALING_RULE, Scaler
from bagwise.parameters import COUNT, NON_NEGATIVE, NONE, POSITIVE, Rule, parameterised

_VALIDATION_FOLDS = 5


@stored("AttentionNetwork", "embedding gates attention head")
@dataclass(frozen=True)
class AttentionNetwork:
    """The weights of one trained network. Each matrix has its biases as a last row."""

    embedding: NDArray[np.float32]  # (n_features + 1, embedding_size)
    gates: NDArray[np.float32]  # V and U side by side: (embedding_size + 1, 2 * attention_size)
    attention: NDArray[np.float32]  # w: (attention_size,)
    head: NDArray[np.float32]  # (embedding_size + 1, n_classes)

    def per_instance(self, instances: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return each instance's attention logit, then its class logits: (n, 1 + n_classes)."""
        hidden = np.maximum(_affine(instances, self.embedding), 0)
        content, gate = np.split(_affine(hidden, self.gates), 2, axis=1)
        logits = (np.tanh(content) * expit(gate)) @ self.attention
        return np.column_stack([logits, _affine(hidden, self.head)])


@stored("AttentionMIL", "scaler_ networks_ validation_losses_")
@parameterised
class AttentionMIL(ClosedSetEstimator):
    """A neural network that learns which instances of a bag to attend to (Ilse et al. 2018).

    It gives each instance a weight, its attention, and classifies the bag from the weighted mean of
    its instances. Fitting needs the ``torch`` extra; predicting does not.

    Each instance is embedded as ``h = relu(W x)`` and weighted by
    ``a = softmax(wᵀ[tanh(V h) ⊙ sigmoid(U h)])`` within its bag (the paper's equation 9). A linear
    layer on ``Σ a h`` gives the class logits, which are averaged over several networks.

    Parameters
    ----------
    embedding_size : int, default=128
        The width of the hidden layer h. A wider one can learn more, but is slower and overfits
        sooner.
    attention_size : int, default=64
        The width of the layer that computes the attention, with the same trade-off.
    dropout : float, default=0.25
        The share of h that is set to 0 at each training step. Raise it against overfitting.
    learning_rate : float, default=0.002
        The step size of the Adam optimiser. Lower it if ``validation_losses_`` jump about.
    weight_decay : float, default=0.001
        How strongly the weights are pulled towards 0. Raise it against overfitting.
    batch_size : int, default=16
        The number of bags in a training step. Lower it if the device runs out of memory.
    max_epochs : int, default=100
        The most passes over the training bags. Raise it if ``validation_losses_`` are still falling
        at the end.
    patience : int, default=10
        Stop after this many epochs with no better validation loss, and keep the best weights.
        Counting starts once the training bags are fitted, or after 600 steps. Raise it if training
        stops too early.
    n_networks : int, default=5
        How many networks are averaged. Each holds out another fifth of the training bags to decide
        when to stop. More give steadier answers, and take longer in proportion.
    max_instances : int or None, default=2048
        In training, a larger bag is represented by a fresh sample of this size at each step; None
        uses all instances. Raise it if a handful of instances decide a far larger bag.
    scaling : {"auto", "centred", "floored", "zscore"}, default="auto"
        How features are put on one scale, so that raw values work. "centred" keeps their relative
        sizes, and suits features in one unit. "floored" evens out their spreads, and suits mixed
        units. "auto" chooses by how far the spreads differ. "zscore" gives each a standard
        deviation of 1.
    device : str, optional
        The torch device to train on, such as "cpu" or "cuda". The default is the GPU if there is
        one.
    random_state : int or None, default=0
        Seeds the starting weights, the validation splits and the sampling.

    Attributes
    ----------
    networks_ : list of AttentionNetwork
        The trained weights, as NumPy arrays.
    validation_losses_ : list of ndarray
        Each network's loss on its held-out bags after every epoch.
    scaler_ : Scaler
        The fitted scaling of the features.

    See Also
    --------
    BagClassifier : The default when every class is known.

    References
    ----------
    Ilse, Tomczak and Welling (2018). Attention-based deep multiple instance learning. ICML.

    Examples
    --------
    >>> from bagwise import AttentionMIL, datasets
    >>> bags, y = datasets.make_digit_bags(40, digits=(0, 1))
    >>> model = AttentionMIL(n_networks=1).fit(bags[:30], y[:30])
    >>> model.score(bags[30:], y[30:]) >= 0.8
    True
    """

    embedding_size: int = 128
    attention_size: int = 64
    dropout: float = 0.25
    learning_rate: float = 2e-3
    weight_decay: float = 1e-3
    batch_size: int = 16
    max_epochs: int = 100
    patience: int = 10
    n_networks: int = 5
    max_instances: int | None = 2048
    scaling: str = "auto"
    device: str | None = None
    random_state: int | None = 0

    _constraints = {
        "embedding_size": COUNT,
        "attention_size": COUNT,
        "dropout": Rule("from 0 to below 1", lambda p: NON_NEGATIVE.accepts(p) and p < 1),
        "learning_rate": POSITIVE,
        "weight_decay": NON_NEGATIVE,
        "batch_size": COUNT,
        "max_epochs": COUNT,
        "patience": COUNT,
        "n_networks": COUNT,
        "max_instances": COUNT | NONE,
        "scaling": SCALING_RULE,
    }
    tuning_grid = {"weight_decay": [1e-4, 1e-2], "scaling": ["centred", "floored"]}

    def predict_proba(self, bags: Any) -> Floats:
        """Return the probability of each of ``classes_``, taking them to be equally common.

        Returns
        -------
        ndarray of shape (n_bags, n_classes)
        """
        return softmax(self.class_scores(bags), axis=1)

    def attention_weights(self, bags: Any) -> list[Floats]:
        """Return one array per bag: the networks' mean attention, which sums to 1.

        It shows where the networks look, for any class. `instance_scores` shows what they find.

        Returns
        -------
        list of ndarray of shape (n_instances,)
        """
        return self._per_instance(self._attention_weights, bags)

    def _fit(self, bags: Bags, codes: Codes) -> None:
        from bagwise.solvers.gated_attention import Settings, train_network

        settings = Settings.of(self)
        scaler = Scaler.fit(bags, self.scaling)
        if self.scaling != "zscore":  # from a mean squared norm of 1 to a mean variance of 1
            scaler = Scaler(scaler.centre, scaler.scale / np.sqrt(bags.n_features))
        rng = np.random.default_rng(self.random_state)

        def read(positions: NDArray[np.int64]) -> tuple[NDArray[np.float32], list[int]]:
            samples = [_at_most(bags[i], self.max_instances, rng) for i in positions]
            return scaler.transform_instances(np.concatenate(samples)), list(map(len, samples))

        self.scaler_, self.networks_, self.validation_losses_ = scaler, [], []
        splits = _validation_splits(codes, families_of(bags), rng)
        held_out: list[Floats] = []
        truth = []
        for _ in track(range(self.n_networks), "Training networks"):
            training, validation = next(splits)
            weights, losses = train_network(
                read, codes, training, validation, bags.n_features, settings, rng
            )
            self.networks_.append(AttentionNetwork(*weights))
            self.validation_losses_.append(losses)
            held_out += map_blocks(partial(self._logits, self.networks_[-1:]), bags[validation])
            truth.append(codes[validation])
        # Networks that fit their training bags are too sure of other bags.
        temperature = max(1.0, fit_temperature(np.vstack(held_out), np.concatenate(truth)))
        self.networks_ = [replace(each, head=each.head / temperature) for each in self.networks_]

    def _class_scores(self, bags: Bags) -> Floats:
        return self._logits(self.networks_, bags)

    def _logits(self, networks: list[AttentionNetwork], bags: Bags) -> Floats:
        return np.add.reduceat(self._evidence(networks, bags), bags.offsets[:-1])

    def _instance_scores(self, bags: Bags, codes: Codes) -> Floats:
        evidence = self._evidence(self.networks_, bags)
        return evidence[np.arange(bags.n_instances), codes[bags.bag_index]]

    def _attention_weights(self, bags: Bags) -> Floats:
        return np.mean([weights for weights, _ in self._forward(self.networks_, bags)], axis=0)

    def _evidence(self, networks: list[AttentionNetwork], bags: Bags) -> Floats:
        """Return each instance's share of its bag's centred logits: (n_instances, n_classes)."""
        total: Any = sum(
            weights[:, None] * logits for weights, logits in self._forward(networks, bags)
        )
        return (total - total.mean(axis=1, keepdims=True)) / len(networks)

    def _forward(
        self, networks: list[AttentionNetwork], bags: Bags
    ) -> Iterator[tuple[Floats, Floats]]:
        """Yield each network's attention weights and class logits, for every instance."""
        instances, starts, owners = bags.instances, bags.offsets[:-1], bags.bag_index
        chunks = []
        for rows in row_runs(len(instances)):
            scaled = self.scaler_.transform_instances(instances[rows], np.float64)
            chunks.append([network.per_instance(scaled) for network in networks])
        for outputs in map(np.concatenate, zip(*chunks, strict=True)):
            weights = np.exp(outputs[:, 0] - np.maximum.reduceat(outputs[:, 0], starts)[owners])
            yield weights / np.add.reduceat(weights, starts)[owners], outputs[:, 1:]


def _affine(values: NDArray[Any], weights: NDArray[np.float32]) -> NDArray[np.float64]:
    return values @ weights[:-1] + weights[-1]


def _at_most(bag: NDArray[Any], limit: int | None, rng: np.random.Generator) -> NDArray[Any]:
    if limit is None or len(bag) <= limit:
        return bag
    return bag[np.sort(rng.choice(len(bag), limit, replace=False))]


def _validation_splits(
    codes: Codes, families: Codes, rng: np.random.Generator
) -> Iterator[tuple[Positions, Positions]]:
    """Yield training and validation positions without end, with each family on one side.

    No class leaves the training side. If that leaves nothing to validate on, the training loss
    stands in.
    """
    while True:
        folds = deal_folds(codes, families, _VALIDATION_FOLDS, rng)
        for fold in range(_VALIDATION_FOLDS):
            held_out = folds == fold
            held_out &= ~np.isin(families, families[~np.isin(codes, codes[~held_out])])
            training = np.flatnonzero(~held_out)
            yield training, np.flatnonzero(held_out) if held_out.any() else training
