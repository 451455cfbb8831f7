"""Says when a tank should next be sampled: when a sample would settle something, on a working day."""

from collections.abc import Collection
from dataclasses import dataclass

from fermtwin.twin.alerts.observation import BatchObservation
from fermtwin.twin.curves.brands import SPLIT_BATCH
from fermtwin.twin.profiles.expectations import batch_style
from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.wording.phrase import Phrase, phrase

SAMPLE_AFTER_H = 48.0  # A sample is asked for no sooner than this after the last gravity.
LATEST_SAMPLE_H = 168.0  # While a batch ferments, it is asked for no later than this.
ROUND_H = 6.0  # It is asked for once the usual hour of the day's round has passed by this.


@dataclass(frozen=True)
class DueSample:
    """The batch hour at which to ask for a sample, and what it would settle."""

    hours: float
    why: Phrase


def next_sample(record: BatchRecord, obs: BatchObservation | None, working_days: Collection[int]) -> DueSample | None:
    """Return the next sample to ask for, or None if none would settle anything. `obs` is of the latest slot."""
    if obs and (obs.stage in ("soaking", "crashing", "conditioning") or "finished" in obs.alerts.active):
        return None
    if obs is None and (record.started.moved_in or SPLIT_BATCH.fullmatch(record.started.batch_id)):
        return None  # It has fermented elsewhere, and nobody has measured it here.
    last_h = record.history.last_h("plato") or record.history.arrived_h
    style = batch_style(record.started)
    from_h, code = style.starts_within_h, "settles_start"
    if obs and obs.alerts.any_active("sluggish", "stuck"):
        from_h, code = last_h, "settles_stall"
    elif obs and obs.stage != "lag" and obs.latest_gravity and (finish := obs.forecast.finish_hours):
        # A finish takes a sample that agrees with one from some days before.
        may_have_finished_h = max(finish.median + style.samples_agree_h, obs.expected.profile.falls_until_h)
        from_h, code = min(may_have_finished_h, last_h + LATEST_SAMPLE_H), "settles_finish"
    # Rounds are made at about the same time each day, so that of the last one falls in working hours.
    round_h = last_h + SAMPLE_AFTER_H
    while round_h < from_h or record.time_at(round_h).weekday() not in working_days:
        round_h += 24
    return DueSample(round_h + ROUND_H, phrase(code))
