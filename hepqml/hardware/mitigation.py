"""Undoing depolarisation in a measured kernel (Schuhmacher et al., Appendix G 1)."""

import numpy as np

from hepqml.errors import InputError

FLOOR_SIGMAS = 3


def survival(diagonal: np.ndarray, n_qubits: int, shots: float) -> np.ndarray:
    """Return each event's lambda (G2), from its measured K(x, x), which is 1 without noise."""
    floor = 0.5**n_qubits
    lost = diagonal <= floor + FLOOR_SIGMAS * np.sqrt(floor * (1 - floor) / shots)
    if lost.any():
        raise InputError(
            f"for {lost.sum():,} of {len(diagonal):,} events the measured K(x, x) cannot be told "
            f"from the noise floor of 1/{2**n_qubits:,}, so there is no signal to restore. Use "
            "fewer qubits or more shots; mitigate=False gives the raw frequencies"
        )
    return np.asarray(np.sqrt((diagonal - floor) / (1 - floor)))


def mitigated(
    raw: np.ndarray, rows: np.ndarray | float, columns: np.ndarray | float, n_qubits: int
) -> np.ndarray:
    """Apply equation G3 with these survival probabilities, and keep the result within [0, 1]."""
    both = np.reshape(rows, (-1, 1)) * np.reshape(columns, (1, -1))
    return np.clip((raw - 0.5**n_qubits * (1 - both)) / both, 0, 1)


def repaired(matrix: np.ndarray) -> np.ndarray:
    """Give a matrix a diagonal of 1, and remove its negative eigenvalues."""
    matrix = matrix.copy()
    np.fill_diagonal(matrix, 1)
    values, vectors = np.linalg.eigh(matrix)
    if values[0] >= 0:
        return matrix
    factor = vectors * np.sqrt(np.maximum(values, 0))
    factor /= np.linalg.norm(factor, axis=1, keepdims=True)
    return np.asarray(factor @ factor.T)
