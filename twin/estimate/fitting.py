"""Fits one curve to a whole batch's gravities."""

import numpy as np
from scipy.optimize import leastsq

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.estimate.curve import Curves, bounded
from fermtwin.twin.estimate.gravities import Gravities

FIT_NOISE_PLATO = 0.25
# A batch's own gravities may take each parameter this many times further from the usual than a forecast would.
FIT_SPREADS = np.array([2, 1.5, 1.5, 1.5, 1.5, 2])
UNSEEN_PLATO_PER_DAY = 2.0  # With no stated original gravity, about this much may have gone before the first one.
MOST_EVALUATIONS = 30
FIRST_STEP_SHARE = 0.1  # of the parameters, beyond which the first step does not go
STEP = 1e-5  # of the finite differences


def fit_curve(seen: Gravities, og_plato: float, usual: Array, spread: Array) -> Array:
    """Return the parameters of the curve that a batch followed. A mistyped sample bends it little."""
    unseen_plato = FIT_NOISE_PLATO + (0 if seen.is_og_stated else UNSEEN_PLATO_PER_DAY * seen.days[0])

    def residuals(trials: Array) -> Array:
        """Each row of `trials` is a curve, and then how far it starts above `og_plato`."""
        curves, top_plato = Curves(bounded(trials[:, None, :-1])), og_plato + trials[:, -1:]
        left, slope = curves.left(seen.thermal_days)
        fall_plato = top_plato * curves.attenuation
        noise_plato = np.hypot(FIT_NOISE_PLATO, fall_plato * slope * seen.timing_days)
        misses = (top_plato - fall_plato * (1 - left) - seen.plato) / noise_plato
        from_usual = (trials[:, :-1] - usual) / (spread * FIT_SPREADS)
        errors = np.concatenate([misses, from_usual, trials[:, -1:] / unseen_plato], axis=1)
        # The square of this is the soft L1 loss, which grows in proportion to a large error.
        return errors * np.sqrt(2 / (1 + np.hypot(1, errors)))

    def jacobian(trial: Array) -> Array:
        stepped = residuals(trial + steps)
        return (stepped[1:] - stepped[0]) / STEP

    start = np.append(bounded(usual), 0)
    steps = STEP * np.eye(len(start) + 1, len(start), -1)
    fitted, *_ = leastsq(
        lambda trial: residuals(trial[None])[0],
        start,
        Dfun=jacobian,
        col_deriv=True,
        full_output=True,  # Otherwise it warns when it runs out of evaluations.
        ftol=1e-4,
        maxfev=MOST_EVALUATIONS,
        diag=1 / np.append(spread * FIT_SPREADS, unseen_plato),
        factor=FIRST_STEP_SHARE,
    )
    return bounded(fitted[:-1])
