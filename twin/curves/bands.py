"""Computes 99 % prediction bands whose width follows the scatter at each hour.

This is the paper's equation 5 with two changes. Samples seldom share a time, so the scatter is a weighted mean over
nearby hours. And Student's t takes the place of its factor 3, which is too small for a handful of batches.
"""

import numpy as np
from scipy.special import stdtrit

from fermtwin.twin.chemistry.units import Array

BAND_COVERAGE = 0.99
NEIGHBOURS = 8  # The kernel is widened until it reaches this many readings.
BANDWIDTH_H = 6  # This is the kernel's least width at the pitch.
BANDWIDTH_GROWTH = 0.15  # It widens by this share of the batch's age, as gravity changes more slowly.
LEAST_SAMPLE_SIZE = 3  # With fewer, Student's t would make the band too wide to use.
LEAST_SCATTER_PLATO = 0.05  # No instrument reads more finely than this.


def prediction_band(at_h: Array, hours: Array, residuals: Array, sources: np.ndarray) -> Array:
    """Return the band's low edge, middle and high edge at each of `at_h`, as offsets from the curve.

    Readings with the same number in `sources`, such as those of one batch among several, count as one observation.
    """
    distances_h = np.abs(hours - at_h[:, None])  # Each array has a row for each of `at_h`.
    nearest = min(NEIGHBOURS, len(hours)) - 1
    bandwidths_h = np.maximum(BANDWIDTH_H + BANDWIDTH_GROWTH * at_h, np.partition(distances_h, nearest)[:, nearest])
    weights = np.exp(-0.5 * (distances_h / bandwidths_h[:, None]) ** 2)
    totals = np.array([np.bincount(sources, row) for row in weights])
    weights /= np.maximum(totals, 1)[:, sources]
    source_weights = np.minimum(totals, 1)
    effective_n = np.maximum(source_weights.sum(axis=1) ** 2 / (source_weights**2).sum(axis=1), LEAST_SAMPLE_SIZE)
    middle = weights @ residuals / weights.sum(axis=1)
    variance = np.average((residuals - middle[:, None]) ** 2, axis=1, weights=weights) * effective_n / (effective_n - 1)
    scatter = np.maximum(np.sqrt(variance * (1 + 1 / effective_n)), LEAST_SCATTER_PLATO)
    return middle + np.outer([-1, 0, 1], stdtrit(effective_n - 1, (1 + BAND_COVERAGE) / 2) * scatter)
