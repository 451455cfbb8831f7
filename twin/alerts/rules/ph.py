"""The rule for `ph_abnormal`: a pH outside its limits, or falling late in a batch."""

from collections.abc import Iterator
from itertools import repeat
from statistics import median

from fermtwin.twin.alerts.limits import LimitAlarm
from fermtwin.twin.alerts.observation import BatchObservation
from fermtwin.twin.alerts.verdicts import Clear, Finding, Raise, Verdict
from fermtwin.twin.series.grid import PH, PLATO, SLOT_H
from fermtwin.twin.wording.phrase import Phrase, phrase

DEADBAND_PH = 0.05  # The pH must lie this far past a limit to raise the alert, and inside the limit to clear it.
DELAY_H = 3.0  # It must have done so for this long.
START_H = 6.0  # The wort's own pH is the median of its first values over this long.
SOURING_PH = 0.25  # A finished beer's pH stays or rises a little, so a fall of more than this is souring.
SOURING_H = 120.0  # That fall is looked for this far back.
SHORTEST_SOURING_H = 24.0  # It is judged over more than this long.
SETTLES_H = 12.0  # The pH still falls for this long after gravity reaches its expected range.
FRUIT_SOURS_H = 48.0  # It also falls for this long after an addition, since fruit is acid.
MEANT_SOUR_PH = 3.3  # A batch whose lower limit is this or less is meant to be sour, and may go on souring.

_ALARM = LimitAlarm(PH, DELAY_H, DEADBAND_PH)


def judge_ph(obs: BatchObservation) -> Iterator[Verdict]:
    series = obs.series
    if (recent := _ALARM.recent(obs)) is None:
        return
    start_ph = series.level(PH, START_H, max(float(series.ages_h(PH)[-1]) - (START_H - SLOT_H), 0))
    assert start_ph is not None
    low, high = obs.expected.limits_ph(start_ph)
    side, ph = _ALARM.side(recent, repeat((low, high))), median(recent.values)
    may_sour = low <= MEANT_SOUR_PH or "ph_abnormal" in obs.remarks.normal_h
    fall_ph = 0 if may_sour else _late_fall_ph(obs, ph)
    if side == "below":
        yield _warning(phrase("ph_low", ph=ph, limit_ph=low))
    elif side == "above":
        yield _warning(phrase("ph_high", ph=ph, limit_ph=high))
    elif fall_ph > SOURING_PH:
        yield _warning(phrase("souring", fall_ph=fall_ph, ph=ph))
    elif side == "inside" and fall_ph < DEADBAND_PH:
        yield Clear("ph_abnormal", phrase("ph_normal", ph=ph))


def _warning(message: Phrase) -> Raise:
    return Raise("ph_abnormal", Finding("warning", message))


def _late_fall_ph(obs: BatchObservation, ph: float) -> float:
    """Return how far pH has fallen in the last days, counting only since gravity reached its expected range."""
    gravity = obs.gravity
    if gravity is None or gravity.above_expected_final_plato > 0 or not gravity.has_started:
        return 0
    [in_range] = (obs.series.grid[:, PLATO] < gravity.expected_final_plato).nonzero()
    in_range_h = SLOT_H * (len(obs.series.grid) - int(in_range[0])) if len(in_range) else 0
    since_addition_h = obs.hours - (obs.mass_balance.added_h or 0)
    span_h = min(in_range_h - SETTLES_H, SOURING_H, since_addition_h - FRUIT_SOURS_H)
    if span_h <= SHORTEST_SOURING_H:
        return 0
    # The first half day of that span, widened to a whole day to catch a daily sample.
    before = obs.series.level(PH, 12 if PH in obs.sensed else 24, span_h - 12)
    return 0 if before is None else before - ph
