"""Weights learned for the task, and alternatives per landmark: the paper's outlook (§8, §9).

The weights are a linear discriminant between the object and the background. Whitening by the covariance
makes a feature count for what it adds to the others, and lets the absence of a line count too.
A feature is a row of (wavelet, row, column).
"""

import numpy as np
import scipy

from engine.graphs.background import Statistics
from engine.jit import kernel

RIDGE = 0.2
"""Noise of a feature's own, as a share of the background's variance."""
OBJECT_SHARE = 1.0
"""How much the object's own variation counts beside the background's."""
MISPLACED_SHARE = 0.3
ALTERNATIVE_STRENGTH = 0.5
DISTINCT_KINDS = 0.75
"""The share of a landmark's main variation that kinds must explain. Halving a Gaussian explains 0.64."""


@kernel
def _covariances(table: np.ndarray, features: np.ndarray, chosen: int, out: np.ndarray) -> None:
    """Add the background's covariance of one feature with each of the others."""
    reach = table.shape[2] // 2
    wavelet, row, column = features[chosen, 0], features[chosen, 1], features[chosen, 2]
    for i in range(len(features)):
        down, right = features[i, 1] - row, features[i, 2] - column
        if abs(down) <= reach and abs(right) <= reach:
            out[i] += table[wavelet, features[i, 0], reach + down, reach + right]


@kernel
def _select(
    table: np.ndarray,
    features: np.ndarray,
    deviations: np.ndarray,
    ridge: float,
    gaps: np.ndarray,
    variances: np.ndarray,
    factor: np.ndarray,
) -> np.ndarray:
    """Greedy forward selection. `factor` becomes the rows of a Cholesky factor; `gaps` and `variances`
    keep what the features chosen so far leave unexplained."""
    chosen, count = np.empty(len(factor), np.int64), len(features)
    for k in range(len(factor)):
        best, most = 0, np.float32(-1)
        for i in range(count):
            if gaps[i] * gaps[i] > most * variances[i]:
                best, most = i, gaps[i] * gaps[i] / variances[i]
        chosen[k], column = best, factor[k]
        _covariances(table, features, best, column)
        column[best] += ridge
        for rows, sign in ((deviations, np.float32(1)), (factor[:k], np.float32(-1))):
            for j in range(len(rows)):
                weight = sign * rows[j, best]
                for i in range(count):
                    column[i] += weight * rows[j, i]
        scale = np.float32(1 / np.sqrt(variances[best]))
        explained = gaps[best] * scale
        for i in range(count):
            column[i] *= scale
            gaps[i] -= explained * column[i]
            variances[i] = max(variances[i] - column[i] * column[i], np.float32(ridge))
        variances[best] = np.inf
    return chosen


def discriminant(
    features: np.ndarray, values: np.ndarray, misplaced: np.ndarray, background: Statistics, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `count` most telling features, given their values [patch, feature] on the object.

    `misplaced` are their values on the object seen off centre, which should look like background: that keeps
    long lines, which match anywhere along them, from ruling. Returns their indices, weights and covariance.
    """
    table, mean = background.covariance, values.mean(axis=0)
    variances = np.einsum("iijk->ijk", table)[:, table.shape[2] // 2, table.shape[2] // 2]
    ridge = RIDGE * float(variances.mean()) + 1e-6
    deviations = (values - mean) * np.float32(np.sqrt(OBJECT_SHARE / (len(values) + 30)))
    usual = background.mean[features[:, 0]]
    gaps = mean - usual
    strays = (misplaced - usual) * np.float32(np.sqrt(MISPLACED_SHARE / (len(misplaced) + 30)))
    deviations = np.concatenate([deviations, strays])
    total = variances[features[:, 0]] + np.einsum("ij,ij->j", deviations, deviations) + np.float32(ridge)
    factor = np.zeros((min(count, len(features)), len(features)), np.float32)
    chosen = _select(table, features, deviations, ridge, gaps.copy(), total, factor)
    upper = np.triu(factor[:, chosen]).astype(float)
    return chosen, scipy.linalg.cho_solve((upper, False), gaps[chosen]), upper.T @ upper


def background_spread(features: np.ndarray, weights: np.ndarray, background: Statistics) -> float:
    """The standard deviation of the weighted sum on the background."""
    covariance = np.zeros((len(features), len(features)), np.float32)
    for index, row in enumerate(covariance):
        _covariances(background.covariance, features, index, row)
    return float(np.sqrt(weights @ covariance @ weights + 1e-12))


def alternatives(
    values: np.ndarray, covariance: np.ndarray, usual: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Split one landmark's appearances [patch, feature] into `count` kinds, along their main difference.

    Returns what each kind adds to the weights [feature, kind] and to the bias: its log-likelihood ratio
    against the landmark's average appearance. `usual` is the background's mean.
    """
    mean = values.mean(axis=0)
    gap = mean - usual
    towards = np.linalg.solve(covariance, gap)
    centred = values - mean
    # A kind that is merely fainter would flatter the background, so that direction is left out.
    centred = centred - np.outer(centred @ towards, gap / (gap @ towards + 1e-9))
    main = np.linalg.eigh(centred.T @ centred)[1][:, -1]
    order = np.argsort(centred @ main, kind="stable")
    centres = np.array([centred[part].mean(axis=0) for part in np.array_split(order, count)])
    for _ in range(3):  # k-means, since one kind may be rare
        kinds = (centred @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1) == np.arange(count)[
            :, None
        ]
        centres = kinds @ centred / np.maximum(kinds.sum(axis=1, keepdims=True), 1)
    if kinds.sum(axis=1) @ (centres @ main) ** 2 < DISTINCT_KINDS * ((centred @ main) ** 2).sum():
        centres[:] = 0
    weights = ALTERNATIVE_STRENGTH * np.linalg.solve(covariance, centres.T)
    return weights, -np.einsum("fk,kf->k", weights, mean + centres / 2)
