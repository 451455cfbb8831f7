"""The rule for `off_reference`: gravity that lies outside its brand's reference band, or falls past its usual end."""

from collections.abc import Iterator

import numpy as np

from fermtwin.twin.alerts.limits import LimitAlarm, Recent
from fermtwin.twin.alerts.observation import CREEP_PLATO_PER_DAY, LATEST_WORT_H, SAW_PITCH_H, BatchObservation
from fermtwin.twin.alerts.verdicts import Clear, Finding, Raise, Verdict
from fermtwin.twin.schema.references import Reference
from fermtwin.twin.series.grid import PLATO
from fermtwin.twin.wording.phrase import phrase

OUTSIDE_PLATO = 0.6  # Gravity must lie this far outside the band.
OUTSIDE_H = 6.0  # A sensor's must have been outside for this long.
MOST_SHIFT_PLATO = 1.5  # The band is moved by up to this, to start where this batch's instrument did.
PAST_END_PLATO = 0.8  # Gravity that creeps down this far below its lowest usual end has something else at work.

_ALARM = LimitAlarm(PLATO, OUTSIDE_H, OUTSIDE_PLATO)


def judge_reference(obs: BatchObservation) -> Iterator[Verdict]:
    band = obs.expected.band
    if obs.alerts.readings_invalid or (recent := _ALARM.recent(obs)) is None:
        return
    is_called_normal = "off_reference" in obs.remarks.normal_h or "stuck" in obs.remarks.normal_h
    is_excused = obs.mass_balance.pitched_share < 1 or obs.mass_balance.unmeasured or is_called_normal
    if not is_excused and (finding := _past_its_end(obs)):
        yield Raise("off_reference", finding)
    elif is_excused or not band or obs.hours > band.hours[-1] or obs.stage in ("soaking", "crashing", "conditioning"):
        yield Clear("off_reference", phrase("band_over"))
    else:
        yield from _judge_band(band, recent, obs)


def _past_its_end(obs: BatchObservation) -> Finding | None:
    """Return a finding for a batch that goes on falling below any usual end. It stands until the batch has finished."""
    gravity, day_plato = obs.gravity, obs.day_plato
    if gravity is None or day_plato is None or not gravity.saw_wort or "finished" in obs.alerts.active:
        return None
    lowest_plato = obs.expected.lowest_final_plato(gravity.og_plato)
    standing = obs.alerts.active.get("off_reference")
    if standing and standing.finding.quantities and gravity.plato < lowest_plato:
        return standing.finding
    if max(gravity.plato, day_plato) > lowest_plato - PAST_END_PLATO or obs.creep_plato_per_day > -CREEP_PLATO_PER_DAY:
        return None
    message = phrase("past_its_end", plato=gravity.plato, lowest_plato=lowest_plato)
    return Finding("warning", message, quantities=("final gravity",))


def _judge_band(band: Reference, recent: Recent, obs: BatchObservation) -> Iterator[Verdict]:
    hours, series = obs.hours, obs.series
    if series.first_h > LATEST_WORT_H:  # It was split from another batch, whose original gravity is often copied to it.
        return
    shift_plato = 0.0
    if series.first_h <= SAW_PITCH_H and series.first_plato is not None:
        shift_plato = min(max(series.first_plato - band.median[0], -MOST_SHIFT_PLATO), MOST_SHIFT_PLATO)
    # A stronger wort need not end higher, so the band is widened to take the shift in.
    low = np.interp(recent.hours, band.hours, band.low) + min(shift_plato, 0)
    high = np.interp(recent.hours, band.hours, band.high) + max(shift_plato, 0)
    side = _ALARM.side(recent, zip(low.tolist(), high.tolist(), strict=True))
    if side == "inside":
        yield Clear("off_reference", phrase("back_in_band", plato=recent.latest))
    elif side == "below" or (side == "above" and not obs.alerts.any_active("late_start", "sluggish", "stuck")):
        values = {"plato": recent.latest, "day": hours / 24, "low_plato": float(low[-1]), "high_plato": float(high[-1])}
        code = "behind_band" if side == "above" else "ahead_of_band"
        yield Raise("off_reference", Finding("warning", phrase(code, **values)))
