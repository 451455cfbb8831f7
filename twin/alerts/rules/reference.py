"""The rule for `off_reference`: gravity that lies outside its brand's reference band."""

from collections.abc import Iterator

import numpy as np

from fermtwin.twin.alerts.limits import LimitAlarm
from fermtwin.twin.alerts.observation import SAW_PITCH_H, BatchObservation
from fermtwin.twin.alerts.verdicts import Clear, Finding, Raise, Verdict
from fermtwin.twin.series.grid import PLATO
from fermtwin.twin.wording.phrase import phrase

OUTSIDE_PLATO = 0.6  # Gravity must lie this far outside the band.
OUTSIDE_H = 6.0  # A sensor's must have been outside for this long.
MOST_SHIFT_PLATO = 1.5  # The band is moved by up to this, to start where this batch's instrument did.

_ALARM = LimitAlarm(PLATO, OUTSIDE_H, OUTSIDE_PLATO)


def judge_reference(obs: BatchObservation) -> Iterator[Verdict]:
    band, hours, series = obs.expected.band, obs.hours, obs.series
    if band is None or obs.alerts.readings_invalid or (recent := _ALARM.recent(obs)) is None:
        return
    is_excused = (
        obs.mass_balance.pitched_share < 1 or obs.mass_balance.unmeasured or "off_reference" in obs.remarks.normal_h
    )
    if hours > band.hours[-1] or is_excused or obs.stage in ("soaking", "crashing", "conditioning"):
        yield Clear("off_reference", phrase("band_over"))
        return
    shift_plato = 0.0
    if series.first_h <= SAW_PITCH_H and series.first_plato is not None:
        shift_plato = float(np.clip(series.first_plato - band.median[0], -MOST_SHIFT_PLATO, MOST_SHIFT_PLATO))
    # A stronger wort need not end higher, so the band is widened to take the shift in.
    low = np.interp(recent.hours, band.hours, band.low) + min(shift_plato, 0)
    high = np.interp(recent.hours, band.hours, band.high) + max(shift_plato, 0)
    side = _ALARM.side(recent, low, high)
    if side == "inside":
        yield Clear("off_reference", phrase("back_in_band", plato=recent.latest))
    elif side == "below" or (side == "above" and not obs.alerts.any_active("late_start", "sluggish", "stuck")):
        values = {"plato": recent.latest, "day": hours / 24, "low_plato": float(low[-1]), "high_plato": float(high[-1])}
        code = "behind_band" if side == "above" else "ahead_of_band"
        yield Raise("off_reference", Finding("warning", phrase(code, **values)))
