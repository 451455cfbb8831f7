"""Fits one curve to a whole batch's gravities."""

import numpy as np
from scipy.optimize import least_squares

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.estimate.curve import HIGHEST_CURVE, LOWEST_CURVE, Curves
from fermtwin.twin.estimate.gravities import Gravities

FIT_NOISE_PLATO = 0.25
# A batch's own gravities may take each parameter this many times further from the usual than a forecast would.
FIT_SPREADS = np.array([2, 1.5, 1.5, 1.5, 1.5, 2])
UNSEEN_PLATO_PER_DAY = 2.0  # With no stated original gravity, about this much may have gone before the first one.
MOST_EVALUATIONS = 30
STEP = 1e-5  # of the finite differences


def fit_curve(seen: Gravities, og_plato: float, usual: Array, spread: Array) -> Array:
    """Return the parameters of the curve that a batch followed. A mistyped sample bends it little."""
    unseen_plato = FIT_NOISE_PLATO + (0 if seen.is_og_stated else UNSEEN_PLATO_PER_DAY * seen.days[0])

    def residuals(trials: Array) -> Array:
        """Each row of `trials` is a curve, and then how far it starts above `og_plato`."""
        curves, top_plato = Curves(trials[:, None, :-1]), og_plato + trials[:, -1:]
        left, slope = curves.left(seen.thermal_days)
        fall_plato = top_plato * curves.attenuation
        noise_plato = np.hypot(FIT_NOISE_PLATO, fall_plato * slope * seen.timing_days)
        misses = (top_plato - fall_plato * (1 - left) - seen.plato) / noise_plato
        from_usual = (trials[:, :-1] - usual) / (spread * FIT_SPREADS)
        return np.hstack([misses, from_usual, trials[:, -1:] / unseen_plato])

    def jacobian(trial: Array) -> Array:
        here, *stepped = residuals(np.vstack([trial, trial + STEP * np.eye(len(trial))]))
        return np.asarray((np.array(stepped) - here).T / STEP)

    fitted = least_squares(
        lambda trial: residuals(trial[None])[0],
        [*usual.clip(LOWEST_CURVE, HIGHEST_CURVE), 0],
        jacobian,
        bounds=([*LOWEST_CURVE, -np.inf], [*HIGHEST_CURVE, np.inf]),
        loss="soft_l1",
        ftol=1e-4,
        max_nfev=MOST_EVALUATIONS,
    ).x
    return np.asarray(fitted[:-1])
