"""Undoing depolarisation in a measured kernel (Schuhmacher et al., Appendix G 1)."""

import numpy as np

from hepqml.errors import InputError

FLOOR_SIGMAS = 3


def survival(diagonal: np.ndarray, n_qubits: int, shots: float) -> np.ndarray:
    """Each event's lambda, from the measured K(x, x), which would be 1 without noise (G2)."""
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
    """Equation G3 for these survival probabilities, kept to the range of a fidelity."""
    both = np.reshape(rows, (-1, 1)) * np.reshape(columns, (1, -1))
    return np.clip((raw - 0.5**n_qubits * (1 - both)) / both, 0, 1)


def repaired(matrix: np.ndarray) -> np.ndarray:
    """With a diagonal of 1 and no negative eigenvalue. A matrix that has both stays as it is."""
    matrix = matrix.copy()
    np.fill_diagonal(matrix, 1)
    values, vectors = np.linalg.eigh(matrix)
    if values[0] >= 0:
        return matrix
    factor = vectors * np.sqrt(np.maximum(values, 0))
    factor /= np.linalg.norm(factor, axis=1, keepdims=True)
    return np.asarray(factor @ factor.T)
