"""A support vector classifier on a quantum kernel."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.svm import SVC
from sklearn.utils.validation import check_is_fitted

from hepqml.data.events import Events
from hepqml.models.base import BinaryClassifier
from hepqml.quantum.kernel import QuantumKernel

SCORING_BLOCK = 1024
MAX_KEPT_GRAM = 4000  # events: 128 MB


class QSVC(BinaryClassifier):
    """Two-class SVC with a fidelity kernel (Schuhmacher et al., section III). Inputs are angles.

    Parameters
    ----------
    kernel : a `QuantumKernel` (by default the paper's), or any function of (X, Y) that returns
        the kernel matrix.
    C : the penalty on events inside the margin.

    Attributes
    ----------
    gram_ : the kernel matrix of the training events that have a positive weight.
    support_, support_vectors_, dual_coef_, intercept_, classes_ : as in `sklearn.svm.SVC`.
    """

    _defaults: ClassVar[dict[str, type[BaseEstimator]]] = {"kernel": QuantumKernel}
    _gram: np.ndarray | None = None

    def __init__(self, kernel: Callable[..., np.ndarray] | None = None, C: float = 1.0) -> None:
        self.kernel = kernel
        self.C = C

    def fit(
        self, X: Events | ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Events of zero or negative weight are left out, for an SVC cannot use them.

        The other weights are scaled to a mean of 1, so their unit does not act as a second C.
        """
        angles = self._features(X, reset=True)
        classes, target, weights = self._labels(X, y, sample_weight, len(angles))
        # libsvm drops such rows itself, but then misnumbers those of a precomputed kernel.
        used = np.flatnonzero(weights > 0)

        kernel = QuantumKernel() if self.kernel is None else self.kernel
        training = angles[used]
        gram = self._gram if self._has_gram_of(kernel, training) else kernel(training, training)
        svc = SVC(kernel="precomputed", C=self.C)
        svc.fit(gram, target[used], weights[used] / weights[used].mean())

        self.kernel_ = clone(kernel) if isinstance(kernel, BaseEstimator) else kernel
        self.classes_, self._training = classes, training
        self._gram = gram if len(training) <= MAX_KEPT_GRAM else None
        self.support_, self.support_vectors_ = used[svc.support_], training[svc.support_]
        self.dual_coef_, self.intercept_ = svc.dual_coef_, svc.intercept_
        return self

    def _has_gram_of(self, kernel: Callable[..., np.ndarray], training: np.ndarray) -> bool:
        """Whether the last fit's matrix serves again, as it does in a scan of C."""
        return (
            self._gram is not None
            and isinstance(kernel, QuantumKernel)
            and isinstance(self.kernel_, QuantumKernel)
            and kernel.get_params() == self.kernel_.get_params()
            and np.array_equal(training, self._training)
        )

    @property
    def gram_(self) -> np.ndarray:
        check_is_fitted(self)
        return self.kernel_(self._training, self._training) if self._gram is None else self._gram

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """A continuous score, positive for `classes_[1]`."""
        check_is_fitted(self)
        angles, support, coefficients = self._features(X), self.support_vectors_, self.dual_coef_[0]
        if isinstance(self.kernel_, QuantumKernel):
            sums = self.kernel_.weighted_sums(angles, support, coefficients)
        else:
            blocks = np.split(angles, range(SCORING_BLOCK, len(angles), SCORING_BLOCK))
            sums = np.concatenate([self.kernel_(block, support) @ coefficients for block in blocks])
        return sums + self.intercept_[0]

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves out the kernel matrix, which is large and quick to make again."""
        return {key: value for key, value in super().__getstate__().items() if key != "_gram"}
