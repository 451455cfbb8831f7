"""The rule for `off_reference`: gravity that lies outside its brand's reference band, or is forecast to."""

from collections.abc import Iterator

import numpy as np

from fermtwin.twin.alerts.observation import BatchObservation
from fermtwin.twin.alerts.verdicts import Clear, Finding, Raise, Verdict
from fermtwin.twin.series.grid import PLATO
from fermtwin.twin.wording.phrase import phrase

OUTSIDE_PLATO = 0.2  # Gravity must lie this far outside the band.
OUTSIDE_H = 6.0  # A sensor's must have been outside for this long.
FEWEST_OUTSIDE_VALUES = 6  # It needs this many values in that time.
FORECAST_H = 12.0  # The forecast is compared with the band this far ahead.


def judge_reference(obs: BatchObservation) -> Iterator[Verdict]:
    band, hours = obs.expected.band, obs.hours
    if band is None or obs.gravity is None or obs.alerts.readings_invalid:
        return
    if hours > band.hours[-1] or obs.mass_balance.pitched_share < 1:
        yield Clear("off_reference", phrase("band_over"))
        return
    recent = obs.series.values(PLATO, OUTSIDE_H)
    if not obs.by_hand and len(recent) < FEWEST_OUTSIDE_VALUES:
        return

    low, high = band.edges(hours)
    low_before, high_before = band.edges(hours if obs.by_hand else hours - OUTSIDE_H)
    _, high_ahead = band.edges(hours + FORECAST_H)
    first, typical, latest = recent[0], np.median(recent), recent[-1]
    ahead = obs.forecast.plato if obs.looks_ahead or "off_reference" in obs.alerts.active else None

    def warning(code: str) -> Raise:
        message = phrase(code, plato=latest, day=hours / 24, low_plato=low, high_plato=high)
        return Raise("off_reference", Finding("warning", message))

    if first > high_before and min(latest, typical) > high + OUTSIDE_PLATO:
        yield warning("behind_band")
    elif first < low_before and latest < low - OUTSIDE_PLATO and typical < low_before - OUTSIDE_PLATO:
        yield warning("ahead_of_band")
    elif ahead and hours + FORECAST_H <= band.hours[-1] and ahead.low[-1] > high_ahead + OUTSIDE_PLATO:
        yield warning("leaving_band")
    elif low <= recent.min() and recent.max() <= high and not (ahead and ahead.median[-1] > high_ahead):
        yield Clear("off_reference", phrase("back_in_band", plato=latest))
