"""Support vector machines on a quantum kernel."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.svm import SVC, OneClassSVM
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hepqml._support.validation import require_angles, require_between, require_whole
from hepqml.data.events import Events
from hepqml.errors import InputError
from hepqml.models.base import BinaryClassifier, Detector, Estimator, copied
from hepqml.models.kernels import as_kernel, is_precomputed, matrix
from hepqml.models.low_rank import BLOCK, Nystroem, hinge_minimum
from hepqml.quantum.kernel import QuantumKernel

MAX_EXACT = 10_000  # events, whose matrix takes 800 MB
MAX_KEPT_GRAM = 4000  # events: 128 MB


class KernelMachine(Estimator):
    """A model whose score is sum(dual_coef_ K(x, support_vectors_)) + intercept_."""

    _defaults: ClassVar[dict[str, type[BaseEstimator]]] = {"kernel": QuantumKernel}
    _gram: np.ndarray | None = None
    max_exact: int
    check_angles: bool

    def _solve(
        self, values: np.ndarray, used: np.ndarray, exactly: Any, approximately: Any
    ) -> None:
        """Fit the rows `used`, by `exactly(matrix)` or by `approximately(features)`.

        libsvm would drop rows of no weight itself, but then misnumbers those of a matrix.
        """
        require_whole(1, max_exact=self.max_exact)
        kernel, training, gram = self.kernel, values[used], None
        if is_precomputed(kernel):
            if values.shape[0] != values.shape[1]:
                raise InputError(f"a precomputed kernel must be square, not {values.shape}")
            gram, training = training[:, used], training[:, :0]
        else:
            kernel = as_kernel(kernel)
            names = getattr(self, "feature_names_in_", None)
            if names is not None and hasattr(kernel, "require_order"):
                kernel.require_order(names)
            if self.check_angles and hasattr(kernel, "bandwidths"):
                require_angles(training, names, kernel.bandwidths(training))
            if len(training) <= self.max_exact:
                known = self._has_gram_of(kernel, training)
                gram = self._gram if known else matrix(kernel, training, training)

        if gram is not None:
            svm = exactly(gram)
            support, self.dual_coef_ = svm.support_, svm.dual_coef_
            self.intercept_, self.rank_ = svm.intercept_, None
        else:
            low_rank = Nystroem(kernel, training, np.random.default_rng(0))
            w, b = approximately(low_rank.all_features(training))
            support, self.dual_coef_ = low_rank.rows, (low_rank.projection @ w)[None]
            self.intercept_, self.rank_ = np.array([b]), len(w)
        self.kernel_, self.support_ = copied(kernel), used[support]
        self.support_vectors_ = training[support]
        self._training = self.support_vectors_ if self.rank_ else training
        self._coefficients = np.zeros(len(self._training))
        self._coefficients[slice(None) if self.rank_ else support] = self.dual_coef_[0]
        self._gram = gram if len(training) <= MAX_KEPT_GRAM else None

    def _has_gram_of(self, kernel: Any, training: np.ndarray) -> bool:
        """Tell whether the last fit's matrix serves again, as it does in a scan of C."""
        return (
            self._gram is not None
            and isinstance(kernel, BaseEstimator)
            and type(kernel) is type(self.kernel_)
            # Anything but a plain setting could have been changed in place.
            and all(isinstance(v, str | int | float | None) for v in vars(kernel).values())
            and vars(kernel) == vars(self.kernel_)
            and np.array_equal(training, self._training)
        )

    @property
    def gram_(self) -> np.ndarray:
        check_is_fitted(self)
        return self.kernel_(self._training, self._training) if self._gram is None else self._gram

    def decision_function(self, X: Events | ArrayLike) -> np.ndarray:
        """Return a score that is positive for `classes_[1]`, or inside a one-class boundary."""
        check_is_fitted(self)
        values, kernel = self._features(X), self.kernel_
        if is_precomputed(kernel):
            sums = values[:, self.support_] @ self.dual_coef_[0]
        elif hasattr(kernel, "weighted_sums"):
            sums = kernel.weighted_sums(values, self._training, self._coefficients)
        else:
            blocks = np.split(values, range(BLOCK, len(values), BLOCK))
            matrices = (matrix(kernel, block, self.support_vectors_) for block in blocks)
            sums = np.concatenate([each @ self.dual_coef_[0] for each in matrices])
        return np.asarray(sums + self.intercept_[0])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed(self.kernel)
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves out the kernel matrix, which is large and quick to make again."""
        return {key: value for key, value in super().__getstate__().items() if key != "_gram"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Migrate a pickle from release 0.1, which was always exact."""
        super().__setstate__(state)
        if "support_" in state and "rank_" not in state:
            position = {event.tobytes(): row for row, event in enumerate(self._training)}
            rows = [position[event.tobytes()] for event in self.support_vectors_]
            self._coefficients = np.zeros(len(self._training))
            np.add.at(self._coefficients, rows, self.dual_coef_[0])
            self.rank_ = None


@dataclass(eq=False, repr=False)
class QSVC(KernelMachine, BinaryClassifier):
    """A support vector classifier with a quantum kernel (Schuhmacher et al., section III).

    It tells two classes apart, and its inputs are angles.

    Parameters
    ----------
    kernel : kernel, circuit or callable, optional
        By default the paper's `QuantumKernel`. It may be a `CircuitKernel`, a Qiskit circuit or any
        function of (X, Y) that returns the kernel matrix. With "precomputed", X is that matrix,
        with a column for each training event. The kernel is used as it is, never trained.
    C : float
        The penalty on events inside the margin.
    max_exact : int
        With more events than this, the kernel is approximated from 1,000 of them.
    check_angles : bool
        Whether to refuse columns in raw units, on which a circuit learns nothing.

    Attributes
    ----------
    rank_ : int or None
        The rank of the approximation, or None if the fit is exact.
    gram_ : array
        The kernel matrix of the training events that have a weight, or of those 1,000.
    support_, support_vectors_, dual_coef_, intercept_, classes_
        As in `sklearn.svm.SVC`.

    Examples
    --------
    >>> QSVC().fit([[-1.0], [-0.8], [0.8], [1.0]], [0, 0, 1, 1]).predict([[-0.9], [0.9]])
    array([0, 1])
    """

    kernel: Any = None
    C: float = 1.0
    max_exact: int = MAX_EXACT
    check_angles: bool = True

    def fit(
        self, X: Events | ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train with both classes weighing the same. Negative weights are resampled."""
        angles = self._features(X, reset=True)
        require_between(0, np.inf, C=self.C)
        classes, target, weights = self._classes(X, y, sample_weight, angles)
        used = np.flatnonzero(weights)
        target, weights = target[used], weights[used]
        self._solve(
            angles,
            used,
            lambda gram: SVC(kernel="precomputed", C=self.C).fit(gram, target, weights),
            lambda features: hinge_minimum(features, 2.0 * target - 1, self.C * weights),
        )
        self.classes_ = classes
        return self


@dataclass(eq=False, repr=False)
class OneClassQSVM(KernelMachine, Detector):
    """Schölkopf's one-class SVM with a quantum kernel. It is fitted on the background's angles.

    Parameters
    ----------
    kernel, max_exact, check_angles
        As in `QSVC`.
    nu : float
        The fraction of the training events that may lie outside the boundary.
    """

    kernel: Any = None
    nu: float = 0.01
    max_exact: int = MAX_EXACT
    check_angles: bool = True

    def fit(
        self, X: Events | ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train on background events. Negative weights are resampled, and `y` is ignored."""
        require_between(0, 1, nu=self.nu)
        angles, weights = self._weighted(X, sample_weight)
        used = np.flatnonzero(weights)
        weights = weights[used]

        def approximately(features: np.ndarray) -> tuple[np.ndarray, float]:
            # In these units the scores spread about as widely as an SVC's margin.
            outside = self.nu * len(used)
            unit = outside * (features @ features.mean(axis=0)).std() or 1.0
            w, _ = hinge_minimum(features, np.ones(len(used)), weights / unit, outside / unit)
            scores = features @ (unit * w).astype(np.float32)
            return unit * w, -np.quantile(scores, self.nu, weights=weights, method="inverted_cdf")

        svm = OneClassSVM(kernel="precomputed", nu=self.nu, tol=1e-5)
        self._solve(angles, used, lambda gram: svm.fit(gram, sample_weight=weights), approximately)
        return self

    def anomaly_score(self, X: Events | ArrayLike) -> np.ndarray:
        """Return a score that is positive outside the boundary. Larger is more anomalous."""
        return -self.decision_function(X)

    def predict(self, X: Events | ArrayLike) -> np.ndarray:
        """Return 1 inside the boundary and -1 outside, as scikit-learn does."""
        return np.where(self.decision_function(X) < 0, -1, 1)
