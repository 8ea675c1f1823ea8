"""Classification without labels (CWoLa: Metodiev, Nachman and Thaler, arXiv:1708.02949)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, ndtr
from sklearn.utils.validation import check_is_fitted

from hepqml.data.events import Events
from hepqml.errors import InputError
from hepqml.models.base import BinaryClassifier
from hepqml.models.boxes import best_boxes, bits_below, digitize, weighted_membership

QUANTILES = ndtr(np.linspace(-3, 3, 31))  # the bin edges, which are finest in the tails
N_EDGES = len(QUANTILES) + 2  # with the two infinite ones
FIRST_CUTS, FEATURES_PER_SWEEP = 4, 6
MIN_BOXES, CHAINS_PER_BOX = 128, 5  # how many of the boxes are kept
# Many boxes hold almost the same events, so the prior of a single one would count too heavily.
PRIOR_WEIGHT = 0.3
TEMPERATURE = 3  # of the average over boxes
# The width of a box's edge, in bins: purity falls quickly beside a peak, and slowly along a tail.
PEAK_SOFTNESS, TAIL_SOFTNESS = 0.5, 4
EDGE_EVENTS = 20_000  # enough to place the bin edges


@dataclass(eq=False, repr=False)
class CWoLaClassifier(BinaryClassifier):
    """Find a small, localised signal by comparing a mixed sample with its background.

    The classifier looks for boxes, which are cuts on a few features, that hold more events of the
    mixed sample than the background predicts. Many short Markov chains search for such boxes. The
    score is an average over the best ones, with soft edges, weighted by the significance and the
    purity of each excess. It depends only on the order of each feature's values.

    Parameters
    ----------
    n_chains
        The number of Markov chains. The time is proportional to it. More chains help with a faint
        signal among many features.
    random_state
        The seed of the chains.

    Attributes
    ----------
    edges_
        The finite bin edges of each feature.
    boxes_
        The positions of the lower and upper edges, of shape (boxes, features, 2). Position 0 is
        minus infinity, and the last is infinity. The box with the largest vote comes first.
    votes_
        The weight of each box in the score.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X, y = rng.normal(size=(10_000, 3)), np.arange(10_000) < 5000
    >>> X[:60] = rng.normal([2, 2, 0], 0.2, size=(60, 3))  # a signal, hidden in class 1
    >>> model = CWoLaClassifier(random_state=0).fit(X, y)
    >>> model.predict([[2, 2, 0], [0, 0, 0]])
    array([ True, False])
    """

    n_chains: int = 4000
    random_state: Any = None

    def fit(
        self, X: Events | ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn where class 1 exceeds class 0.

        Parameters
        ----------
        X
            The features of both samples, which may differ in size.
        y
            1 for the sample that may hold a signal, and 0 for its background.
        sample_weight
            The event weights. The total of each class does not matter.
        """
        if not isinstance(self.n_chains, int | np.integer) or self.n_chains < 1:
            raise InputError(f"n_chains must be a whole number above 0, not {self.n_chains!r}")
        values = self._features(X, reset=True)
        self.classes_, target, weights = self._classes(X, y, sample_weight, values)
        values, target, weights = (array[weights > 0] for array in (values, target, weights))
        # Each class then sums to its effective number of events, and fluctuates like a count.
        weights = weights * (np.bincount(target, weights) / np.bincount(target, weights**2))[target]
        rng = np.random.default_rng(self.random_state)
        sample = values[rng.choice(len(values), min(len(values), EDGE_EVENTS), replace=False)]
        self.edges_ = np.sort(sample.T)[:, (QUANTILES * len(sample)).astype(int)]
        bins = digitize(values, self.edges_)
        boxes = random_boxes(self.n_chains, len(bins), rng)
        posterior, observed, expected = best_boxes(
            bins,
            target.astype(np.uint8),
            weights.astype(np.float32),
            bits_below(bins, N_EDGES),
            np.float32(PRIOR_WEIGHT * log_prior(len(bins))),
            np.float32(PRIOR_WEIGHT * rng.gumbel(size=8192)),
            boxes,
            1 + len(bins) // FEATURES_PER_SWEEP,
        ).T
        signal_to_background = np.maximum((observed + 2) / (expected + 2) - 1, 1e-3)
        votes = np.exp((posterior - posterior.max()) / TEMPERATURE) * signal_to_background
        best = np.argsort(-votes, kind="stable")[: max(MIN_BOXES, self.n_chains // CHAINS_PER_BOX)]
        self.boxes_, self.votes_ = boxes[best], votes[best] / votes[best].sum()
        return self

    def decision_function(self, X: Events | ArrayLike) -> np.ndarray:
        """Return a score for each event of `X`. It is zero at a typical box's corner."""
        check_is_fitted(self)
        low, high = self.boxes_.T[:, :, None]
        centres = np.arange(N_EDGES - 1)[:, None] + 0.5
        softness = np.where((low == 0) | (high == N_EDGES - 1), TAIL_SOFTNESS, PEAK_SOFTNESS)
        above = np.where(low == 0, 1, expit((centres - low) / softness))
        under = np.where(high == N_EDGES - 1, 1, expit((high - centres) / softness))
        membership = np.ascontiguousarray(np.maximum(above * under, 1e-3), np.float32)
        bins = digitize(self._features(X), self.edges_)
        inside = weighted_membership(bins, membership, self.votes_.astype(np.float32))
        n_cuts = ((low > 0) | (high < N_EDGES - 1)).sum(axis=(0, 1))
        at_corners = self.votes_ @ 0.5 ** n_cuts.clip(1)  # each edge halves the membership
        return np.asarray(np.log((inside + 1e-40) / at_corners))


def log_prior(n_features: int) -> np.ndarray:
    """The log probability of each pair of edges. About three features have a cut, mostly a tail."""
    cut, inner = min(0.5, 3 / n_features), N_EDGES - 2
    prior = np.full((N_EDGES, N_EDGES), 0.3 * cut / (inner * (inner - 1) / 2))
    prior[0, :] = prior[:, -1] = 0.7 * cut / (2 * inner)
    prior[0, -1] = 1 - cut
    return np.asarray(np.log(prior))


def random_boxes(n_boxes: int, n_features: int, rng: np.random.Generator) -> np.ndarray:
    """Boxes with cuts on a few random features, from which the chains start."""
    centres = rng.integers(4, N_EDGES - 5, (n_boxes, n_features))
    uncut = rng.random(centres.shape).argsort() >= FIRST_CUTS
    low = np.where(uncut | (centres < 11), 0, centres - 3)
    high = np.where(uncut | (centres > N_EDGES - 12), N_EDGES - 1, centres + 4)
    return np.stack([low, high], axis=2)
