"""The random numbers behind the paths. Every estimate uses the same, so that it follows from its record alone."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from fermtwin.twin.chemistry.units import Array

PATHS = 1_024
MOST_STEPS = 24
CURVE_DEGREES_OF_FREEDOM = 5  # Curves are drawn from Student's t, since some batches are like no other.
NOISE_DEGREES_OF_FREEDOM = 4  # So are the errors of gravities, so that one mistyped sample is not believed.
FLOAT: Any = np.float32  # The paths need no more, and NumPy takes its exponentials several times as fast.
_EVEN_SHARES = (np.arange(PATHS) + 0.5) / PATHS
_PRIMES = np.array([2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37])


class Draws(NamedTuple):
    """Each field's last axis has an entry for each path."""

    source: Array  # from 0 to 1: which earlier batch or usual curve it is drawn around
    stop: Array  # from 0 to 1: the lowest stop short
    curves: Array
    state: Array
    steps: Array
    noise: Array


@cache
def draws() -> Draws:
    """Return Richtmyer's sequence, which fills a cube more evenly than chance does, in pairs of opposite sign."""
    shares = np.outer(np.sqrt(_PRIMES), np.arange(1, PATHS // 2 + 1)) % 1

    def mirrored(half: Array) -> Array:
        return np.stack([half, -half], axis=-1).reshape(*half.shape[:-1], PATHS).astype(FLOAT)

    return Draws(
        source=np.repeat(shares[0], 2),
        stop=np.repeat(shares[1], 2),
        curves=mirrored(stdtrit(CURVE_DEGREES_OF_FREEDOM, shares[2:8])),
        state=mirrored(ndtri(shares[8:11])),
        steps=mirrored(np.random.default_rng(0).standard_normal((MOST_STEPS, 2, PATHS // 2))),
        noise=0.85 * mirrored(stdtrit(NOISE_DEGREES_OF_FREEDOM, shares[11])),
    )


def choose(weights: Array, shares: Array = _EVEN_SHARES) -> np.ndarray:
    """Return the index at which each share of the total weight is reached. By default the shares are even."""
    totals = weights.cumsum(dtype=float)
    return totals[:-1].searchsorted(shares * totals[-1])
