"""Logistic curves of gravity over time, with three, four or five parameters, and their least-squares fits.

They are equations 1, 2 and 4 of "Predicting Fermentation Rates in Ale, Lager and Whisky".

All three are one curve, with parameters (start, end, b, m, ln s), of which the simpler ones fix some. `start` and `end`
are the asymptotes in °P, `b` is the rate per hour, `m` is the hour of the inflection, and `s` is the asymmetry.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import Literal

import numpy as np
from scipy.optimize import leastsq
from scipy.special import expit

from fermtwin.twin.chemistry.units import Array

ModelName = Literal["3p", "4p", "5p"]
# These are the parameters that each curve fits.
FREE: dict[ModelName, slice] = {"3p": slice(1, 4), "4p": slice(0, 4), "5p": slice(0, 5)}
LN_S_RANGE = (-9.0, 6.0)  # Past these limits, the shape no longer changes.
BINS = 60  # Starting points are tried on the readings' means in this many spans of time.
MAX_EVALUATIONS = 200


def curve(parameters: Array | Sequence[float], hours: Array) -> Array:
    """Return the curve's gravity in °P at each of `hours`."""
    start, end, b, m, ln_s = map(float, parameters)
    return end + (start - end) * _share_left(hours, b, m, min(max(ln_s, LN_S_RANGE[0]), LN_S_RANGE[1]), b < 0)


def slopes(parameters: Array, hours: Array) -> Array:
    """Return the curve's derivative by each parameter, with shape (5, hours)."""
    start, end, b, m, ln_s = parameters.tolist()
    clipped_ln_s = min(max(ln_s, LN_S_RANGE[0]), LN_S_RANGE[1])
    exponent = clipped_ln_s - b * (hours - m)
    log_base = np.logaddexp(0, exponent) * math.exp(-clipped_ln_s)
    share = expit(exponent) * math.exp(-clipped_ln_s)
    richards = np.exp(-log_base)
    if b < 0:
        left = richards
        scaled = (start - end) * richards
    else:
        left = 1 - richards
        scaled = (end - start) * richards
    by_shape = scaled * (log_base - share) * (clipped_ln_s == ln_s)  # A clipped shape has no effect.
    return np.array([left, 1 - left, scaled * share * (hours - m), -scaled * share * b, by_shape])


def fit_curves(hours: Array, plato: Array, og_plato: float) -> dict[ModelName, Array]:
    """Return each curve's best parameters. Starts come from a grid, and are tried on binned readings for speed."""
    bins = np.unique(np.floor((hours - hours.min()) / np.ptp(hours) * BINS), return_inverse=True)[1]
    counts = np.bincount(bins)
    binned = np.bincount(bins, hours) / counts, np.bincount(bins, plato) / counts, np.sqrt(counts)
    unbinned = hours, plato, np.ones(len(hours))

    def best(name: ModelName, *starts: Array) -> Array:
        rough_fits = [_least_squares(start, FREE[name], *binned) for start in starts]
        _, rough = min(rough_fits, key=lambda fit: fit[0])
        _, parameters = _least_squares(rough, FREE[name], *unbinned)
        return parameters

    three = best("3p", _grid_start(*binned, -1, [0.0], og_plato))
    four = best("4p", three, _grid_start(*binned, -1, [0.0]))
    five = best("5p", four, *(_grid_start(*binned, sign, [-3.0, -1.0, 1.0, 2.5]) for sign in (-1, 1)))
    # Each curve holds the one before it, so it may never fit worse.
    four = min(four, three, key=lambda parameters: rss(parameters, hours, plato))
    return {"3p": three, "4p": four, "5p": min(five, four, key=lambda parameters: rss(parameters, hours, plato))}


def rss(parameters: Array, hours: Array, plato: Array) -> float:
    """Return the residual sum of squares, in °P²."""
    return float(np.sum((curve(parameters, hours) - plato) ** 2))


def _share_left(hours: Array, b: Array | float, m: Array | float, ln_s: Array | float, is_b_negative: bool) -> Array:
    """Return the share of the whole fall in gravity that is still to come at each of `hours`.

    With b above 0, equation 2 rises, so its two asymptotes change places. That is a different asymmetry.
    """
    richards = np.exp(np.logaddexp(0, ln_s - b * (hours - m)) * -np.exp(-ln_s))
    return richards if is_b_negative else 1 - richards


def _grid_start(
    hours: Array, plato: Array, weights: Array, sign: int, ln_shapes: list[float], start: float | None = None
) -> Array:
    """Return the best point of a grid over b, m and s. The asymptotes are linear, and are solved for at each."""
    span_h = np.ptp(hours)
    middles_h = hours.min() + span_h * np.array([-0.1, 0, 0.04, 0.08, 0.12, 0.17, 0.23, 0.3, 0.4, 0.55, 0.75, 1])
    grid = np.array(list(product(sign * np.geomspace(2, 100, 7) / span_h, middles_h, ln_shapes)))
    b, m, ln_s = grid.T[..., None]
    left = _share_left(hours, b, m, ln_s, sign < 0)
    shares = weights**2 / np.sum(weights**2)
    # The line of gravity against `left` passes through the weighted means, or else through the fixed start.
    left_0 = left @ shares if start is None else np.ones(len(grid))
    plato_0 = plato @ shares if start is None else start
    x = left - left_0[:, None]
    y = plato - plato_0
    fall = (x * y) @ shares / ((x * x) @ shares + 1e-9)
    best = np.argmin((y - fall[:, None] * x) ** 2 @ shares)
    end = plato_0 - fall[best] * left_0[best]
    return np.array([end + fall[best], end, *grid[best]])


def _least_squares(start: Array, free: slice, hours: Array, plato: Array, weights: Array) -> tuple[float, Array]:
    """Fit the `free` parameters from `start`, and return the weighted sum of squares with all five parameters."""

    def with_fixed(values: Array) -> Array:
        parameters = start.copy()
        parameters[free] = values
        return parameters

    found, _, details, *_ = leastsq(
        lambda values: weights * (curve(with_fixed(values), hours) - plato),
        start[free],
        Dfun=lambda values: weights * slopes(with_fixed(values), hours)[free],
        col_deriv=True,
        full_output=True,
        ftol=1e-6,
        maxfev=MAX_EVALUATIONS,
    )
    return float(np.sum(details["fvec"] ** 2)), with_fixed(found)
