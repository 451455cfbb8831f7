"""Says when a batch will leave its tank, by how long its relatives stayed. That is more a habit than a ferment."""

from datetime import datetime, timedelta

import numpy as np

from fermtwin.twin.curves.brands import LONGEST_STAY_H
from fermtwin.twin.profiles.memory import Relatives
from fermtwin.twin.schema.outputs import Interval

STAY_FADE = 0.6  # in place of `BRAND_FADE`, since a schedule changes sooner than a yeast does
LEAST_WEIGHT = 1.0  # of the relatives that stayed at least as long as this batch has: one of its brand, or a few others
SPREAD_SHARE = 0.1  # A stay may differ from an earlier one by about this share,
FEW_SPREAD_SHARE = 0.3  # and by this much more, over the number of them.
STEP_H = 6.0


def usual_stay_h(relatives: Relatives, pitched: datetime, now_h: float) -> Interval | None:
    """Return the batch hour at which a batch that is still in its tank will leave it, or None if nothing says."""
    weights = relatives.weights(STAY_FADE)
    stays_h, weekdays = relatives.table.stay_h[relatives.rows], relatives.table.end_weekday[relatives.rows]
    used = (weights > 0) & (now_h < stays_h) & (stays_h < LONGEST_STAY_H)
    weights, stays_h = weights[used], stays_h[used]
    if weights.sum() < LEAST_WEIGHT:
        return None
    count = weights.sum() ** 2 / (weights @ weights)
    spread = SPREAD_SHARE + FEW_SPREAD_SHARE / count
    at_h = np.arange(now_h, 2.5 * stays_h.max(), STEP_H) + STEP_H / 2
    density = weights @ np.exp(-((np.log(at_h) - np.log(stays_h)[:, None]) ** 2) / (2 * spread**2)) / at_h
    # Few cellars empty a tank on a Sunday.
    week_h = (pitched - pitched.replace(hour=0, minute=0, second=0)) / timedelta(hours=1) + 24 * pitched.weekday()
    density *= (1 + np.bincount(weekdays, minlength=7))[((week_h + at_h) // 24 % 7).astype(int)]
    shares = (np.cumsum(density) - density / 2) / density.sum()
    low, median, high = np.interp([0.05, 0.5, 0.95], shares, at_h).round(1).tolist()
    return Interval(low=low, median=median, high=high)
