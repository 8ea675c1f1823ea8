"""Support vector machines on a quantum kernel."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.svm import SVC, OneClassSVM
from sklearn.utils.validation import check_is_fitted

from hepqml._support.validation import require_between, require_whole
from hepqml.data.events import Events
from hepqml.models.base import BinaryClassifier, Detector, Estimator
from hepqml.models.low_rank import BLOCK, Kernel, Nystroem, hinge_minimum
from hepqml.quantum.kernel import QuantumKernel

MAX_EXACT = 10_000  # events, whose matrix takes 800 MB
MAX_KEPT_GRAM = 4000  # events: 128 MB


class KernelMachine(Estimator):
    """A score of the form sum(dual_coef_ K(x, support_vectors_)) + intercept_."""

    _defaults: ClassVar[dict[str, type[BaseEstimator]]] = {"kernel": QuantumKernel}
    _gram: np.ndarray | None = None
    kernel: Kernel | None
    max_exact: int
    check_angles = True  # also for a model that was saved without it

    def _solve(self, training: np.ndarray, exactly: Any, approximately: Any) -> None:
        """`exactly` fits libsvm to a matrix, and `approximately` finds (w, b) for features."""
        require_whole(1, max_exact=self.max_exact)
        kernel, gram = QuantumKernel() if self.kernel is None else self.kernel, None
        if len(training) <= self.max_exact:
            gram = self._gram if self._has_gram_of(kernel, training) else kernel(training, training)
            svm = exactly(gram)
            self.support_, self.dual_coef_ = svm.support_, svm.dual_coef_
            self.intercept_, self.rank_ = svm.intercept_, None
        else:
            low_rank = Nystroem(kernel, training, np.random.default_rng(0))
            w, b = approximately(low_rank.all_features(training))
            self.support_, self.dual_coef_ = low_rank.rows, (low_rank.projection @ w)[None]
            self.intercept_, self.rank_ = np.array([b]), len(w)
        self.kernel_ = clone(kernel) if isinstance(kernel, BaseEstimator) else kernel
        self.support_vectors_ = training[self.support_]
        self._training = self.support_vectors_ if self.rank_ else training
        self._coefficients = np.zeros(len(self._training))
        self._coefficients[slice(None) if self.rank_ else self.support_] = self.dual_coef_[0]
        self._gram = gram if len(training) <= MAX_KEPT_GRAM else None

    def _has_gram_of(self, kernel: Kernel, training: np.ndarray) -> bool:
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

    def decision_function(self, X: Events | ArrayLike) -> np.ndarray:
        """A continuous score: positive for `classes_[1]`, or with one class for its inliers."""
        check_is_fitted(self)
        angles = self._features(X)
        if hasattr(self.kernel_, "weighted_sums"):
            sums = self.kernel_.weighted_sums(angles, self._training, self._coefficients)
        else:
            blocks, support = (
                np.split(angles, range(BLOCK, len(angles), BLOCK)),
                self.support_vectors_,
            )
            sums = np.concatenate([self.kernel_(b, support) @ self.dual_coef_[0] for b in blocks])
        return np.asarray(sums + self.intercept_[0])

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves out the kernel matrix, which is large and quick to make again."""
        return {key: value for key, value in super().__getstate__().items() if key != "_gram"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Migrates a pickle from release 0.1, which was always exact."""
        super().__setstate__({"max_exact": MAX_EXACT} | state)
        if "support_" in state and "rank_" not in state:
            position = {event.tobytes(): row for row, event in enumerate(self._training)}
            rows = [position[event.tobytes()] for event in self.support_vectors_]
            self._coefficients = np.zeros(len(self._training))
            np.add.at(self._coefficients, rows, self.dual_coef_[0])
            self.rank_ = None


class QSVC(KernelMachine, BinaryClassifier):
    """Two-class SVC with a fidelity kernel (Schuhmacher et al., section III). Inputs are angles.

    Parameters
    ----------
    kernel : a `QuantumKernel` (by default the paper's), or any function of (X, Y) that returns
        the kernel matrix.
    C : the penalty on events inside the margin.
    max_exact : with more events than this, the kernel is approximated from 1,000 of them.

    Attributes
    ----------
    rank_ : that of the approximation, or None if the fit is exact.
    gram_ : the kernel matrix of the training events that have a positive weight, or of those 1,000.
    support_, support_vectors_, dual_coef_, intercept_, classes_ : as in `sklearn.svm.SVC`.
    """

    def __init__(
        self,
        kernel: Kernel | None = None,
        C: float = 1.0,
        max_exact: int = MAX_EXACT,
        check_angles: bool = True,
    ) -> None:
        self.check_angles = check_angles
        self.kernel = kernel
        self.C = C
        self.max_exact = max_exact

    def fit(
        self, X: Events | ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Events of zero or negative weight are left out, for an SVC cannot use them.

        The other weights are scaled to a mean of 1, so their unit does not act as a second C.
        """
        angles = self._features(X, reset=True)
        require_between(0, np.inf, C=self.C)
        classes, target, weights = self._classes(X, y, sample_weight, angles)
        # libsvm drops such rows itself, but then misnumbers those of a precomputed kernel.
        used = np.flatnonzero(weights > 0)
        target, weights = target[used], weights[used]
        self._solve(
            angles[used],
            lambda gram: SVC(kernel="precomputed", C=self.C).fit(gram, target, weights),
            lambda features: hinge_minimum(features, 2.0 * target - 1, self.C * weights),
        )
        self.classes_, self.support_ = classes, used[self.support_]
        return self


class OneClassQSVM(KernelMachine, Detector):
    """Schölkopf's one-class SVM with a fidelity kernel, fitted on background. Inputs are angles.

    `nu` is the share of the training events that may lie outside. The rest is as in `QSVC`.
    """

    def __init__(
        self, kernel: Kernel | None = None, nu: float = 0.01, max_exact: int = MAX_EXACT
    ) -> None:
        self.kernel = kernel
        self.nu = nu
        self.max_exact = max_exact

    def fit(
        self, X: Events | ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        require_between(0, 1, nu=self.nu)
        angles, weights = self._training_values(X, sample_weight)

        def approximately(features: np.ndarray) -> tuple[np.ndarray, float]:
            # In these units the scores spread about as widely as an SVC's margin.
            outside = self.nu * len(angles)
            unit = outside * (features @ features.mean(axis=0)).std() or 1.0
            w, _ = hinge_minimum(features, np.ones(len(angles)), weights / unit, outside / unit)
            scores = features @ (unit * w).astype(np.float32)
            return unit * w, -np.quantile(scores, self.nu, weights=weights, method="inverted_cdf")

        svm = OneClassSVM(kernel="precomputed", nu=self.nu, tol=1e-5)
        self._solve(angles, lambda gram: svm.fit(gram, sample_weight=weights), approximately)
        return self

    def anomaly_score(self, X: Events | ArrayLike) -> np.ndarray:
        """Positive outside the boundary; larger is more anomalous."""
        return -self.decision_function(X)

    def predict(self, X: Events | ArrayLike) -> np.ndarray:
        """As in scikit-learn: 1 inside the boundary, and -1 outside."""
        return np.where(self.decision_function(X) < 0, -1, 1)
