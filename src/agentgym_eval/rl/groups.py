"""Compare the rollouts of one task with each other."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.errors import InputError


def advantages(returns: ArrayLike, group_size: int) -> NDArray[np.float64]:
    """Each return minus the mean of its group. An unscored one (NaN or None) is left out of the mean, and gets 0."""
    flat = np.asarray(returns, float)
    if flat.ndim != 1 or group_size < 1 or len(flat) % group_size:
        raise InputError(f"returns of shape {flat.shape} do not make groups of {group_size}")
    groups = np.ma.masked_invalid(flat.reshape(-1, group_size))
    centred: NDArray[np.float64] = (groups - groups.mean(axis=1, keepdims=True)).filled(0.0).ravel()
    return centred
