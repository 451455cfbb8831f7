"""Compares a batch's pace with its brand's: how long the earlier batches took over the fall that it has made."""

import math
from statistics import median

import numpy as np
from scipy.special import ndtr

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.curves.brands import FEWEST_BATCHES, SIGMAS_PER_MEDIAN_DEVIATION
from fermtwin.twin.estimate.curve import Curves
from fermtwin.twin.estimate.gravities import Gravities

LAGGING_PACE = 0.62  # A batch lags its brand at this share of its pace, or at what twice the brand's scatter gives.
COMPARED_DAYS = 1.5  # The pace is that of at least this long, at 20 °C.
FROM_SHARE = 0.1  # It is compared from this share of the fall,
TO_SHARE = 0.8  # up to this one. Before and after, it says little.
ERROR_PLATO = 0.5  # of a fall, besides the instrument's noise, since foam and gas move a sensor

_DAYS = np.geomspace(0.05, 60, 120)


def lagging_probability(seen: Gravities, brand_curves: Array) -> float:
    """Return the probability that a batch has been far slower than its brand, at the same temperature.

    That is counted from when it got going, since over a single day a float's errors are as large as a healthy fall.
    """
    if len(brand_curves) < FEWEST_BATCHES or seen.thermal_days[-1] - seen.thermal_days[0] < COMPARED_DAYS:
        return 0.0
    curves = Curves(brand_curves[:, None])
    fallen_plato = seen.og_plato * curves.attenuation * (1 - curves.left(_DAYS)[0])
    whole_fall_plato = median(fallen_plato[:, -1].tolist())
    least_plato, most_plato = FROM_SHARE * whole_fall_plato, TO_SHARE * whole_fall_plato
    start = int(np.flatnonzero(seen.og_plato - seen.plato < least_plato).max(initial=-1)) + 1
    if start == len(seen.plato):
        return 0.0
    before_plato, now_plato = seen.og_plato - seen.plato[[start, -1]]
    days = seen.thermal_days[-1] - seen.thermal_days[start]
    if days < COMPARED_DAYS or now_plato > most_plato:
        return 0.0
    # The fall that each earlier batch made from the same point, at a share of its own pace.
    reached = [np.interp([before_plato, least_plato, most_plato], row, _DAYS).tolist() for row in fallen_plato]
    log_days = [math.log(most_days - least_days + 0.1) for _, least_days, most_days in reached]
    usual_log_days = median(log_days)
    scatter = SIGMAS_PER_MEDIAN_DEVIATION * median(abs(one - usual_log_days) for one in log_days)
    pace = min(LAGGING_PACE, math.exp(-2 * scatter))
    to_days = [row[0] + pace * days for row in reached]
    lagging_plato = median(np.interp(at, _DAYS, row) for at, row in zip(to_days, fallen_plato, strict=True))
    error_plato = np.hypot(ERROR_PLATO, np.hypot(*seen.noise_plato[[start, -1]]))
    return round(float(ndtr((lagging_plato - now_plato) / error_plato)), 3)
