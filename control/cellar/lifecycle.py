"""Decides which beer a start or a measurement is about: a new batch, the one in the tank, or one that is arriving."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from fermtwin.twin.record.batch_record import BatchRecord
from fermtwin.twin.record.entries import Changes, id_of, stated_fields
from fermtwin.twin.record.unclaimed import Unclaimed
from fermtwin.twin.schema.events import Addition, Amendment, BatchStarted, Fill, Reading, Sample
from fermtwin.twin.schema.ranges import HEAVIEST_USUAL_PLATO
from fermtwin.twin.series.grid import PLATO, slot_of
from fermtwin.twin.series.history import UNNAMED

LIGHTEST_WORT_PLATO = 7.0  # Fresh wort is at least this heavy, unlike cleaning water.
WORT_RISE_PLATO = 3.0  # It is this much heavier than the last beer.
HOTTEST_WORT_C = 40.0  # It is no hotter than this, unlike a rinse.
LYING_FLOAT_PLATO = 22.0  # A float that lies in an empty tank reads more than this, and than the last wort did.
FERMENTING_FALL_PLATO = 1.5  # So heavy a wort is believed once it has fallen by this, in smaller steps.
FERMENTING_FOR = timedelta(hours=6)  # That fall takes at least this long.
RENAMED_WITHIN = timedelta(days=1)  # A batch that is announced this soon after another began may be that beer.
REDATED_WITHIN = timedelta(days=3)  # A start this long before an ended batch's pitch is still about that batch.
MOVED_WITHIN = timedelta(hours=1)  # A start's `moved_in` names a transfer that is dated this near to it.
SAME_OG_PLATO = 0.05
TANK_ID_IN_NAME = 110  # This many characters of a tank's id leave room for a date in a batch's.


@dataclass
class EndedBatch:
    """The batch that last left a tank."""

    started: BatchStarted
    time: datetime  # when it left
    plato: float | None  # its last gravity
    moved_to: str | None = None  # the tank that it was transferred to

    def describe(self) -> str:
        if self.moved_to:
            return f"batch {self.started.batch_id} has moved to {self.moved_to}"
        return f"batch {self.started.batch_id} has ended"


def wort_since(event: Reading | Sample, ended: EndedBatch | None, unclaimed: Unclaimed) -> datetime | None:
    """Return when the batch began that a measurement in an empty tank shows, if it shows one.

    A tank's very first measurement begins a batch, and after that only fresh wort does.
    """
    if ended is None:
        return event.time
    lightest_plato = max(LIGHTEST_WORT_PLATO, (ended.plato or 0) + WORT_RISE_PLATO)
    if event.plato is None or not lightest_plato <= event.plato <= HEAVIEST_USUAL_PLATO or event.time <= ended.time:
        return None
    if isinstance(event, Sample):
        return event.time
    if (event.temp_c or 0) > HOTTEST_WORT_C:
        return None
    since, plato, highest_plato = event.time, event.plato, event.plato
    earlier = unclaimed.gravities(event.sensor_id or UNNAMED, ended.time, event.time)
    for unix_s, earlier_plato in reversed(earlier):
        if abs(earlier_plato - plato) >= FERMENTING_FALL_PLATO:
            break
        since, plato = datetime.fromtimestamp(unix_s, UTC), earlier_plato
        highest_plato = max(highest_plato, plato)
    lying_plato = max(LYING_FLOAT_PLATO, (ended.started.og_plato or 0) + WORT_RISE_PLATO)
    if highest_plato <= lying_plato:
        return event.time
    has_fallen = plato - event.plato >= FERMENTING_FALL_PLATO and event.time - since >= FERMENTING_FOR
    return since if has_fallen else None


def next_beers_entries(record: BatchRecord, tank_id: str, left: datetime) -> list[str]:
    """Return the ids of the entries that were made in a tank after a batch had left it, from the first of fresh wort.

    Any before that are taken to be about the beer itself, which was still listed in that tank.
    """
    since = [
        (key, entry.event) for key, entry in record.entries.items() if record.counts(entry) and entry.event.time > left
    ]
    later = {
        key: event for key, event in since if event.tank_id == tank_id and isinstance(event, Sample | Addition | Fill)
    }
    if not later:
        return []
    last_plato = record.series(slot_of(record.hours_at(left))).latest(PLATO, math.inf)
    lightest_plato = max(LIGHTEST_WORT_PLATO, (last_plato or math.inf) + WORT_RISE_PLATO)
    worts = [
        event.time for event in later.values() if isinstance(event, Sample) and (event.plato or 0) >= lightest_plato
    ]
    return [key for key, event in later.items() if worts and event.time >= min(worts)]


def unnamed_batch(tank_id: str, time: datetime) -> BatchStarted:
    """Return the start of a batch that nobody has announced, named after its tank and its first measurement."""
    return BatchStarted(tank_id=tank_id, time=time, batch_id=f"{tank_id[:TANK_ID_IN_NAME]}-{time:%Y%m%d-%H%M}")


def names_arrival(started: BatchStarted, arrived: datetime) -> bool:
    """Return whether a start is dated as a transfer into its tank is, and so is about the beer that came."""
    if started.moved_in:
        return abs(started.moved_in - arrived) <= MOVED_WITHIN
    return started.time == arrived


def only_awaits(running: BatchRecord, arriving: BatchRecord, arrived: datetime, is_named: bool) -> bool:
    """Return whether a tank's batch is just the start of one that is arriving, entered before its transfer came.

    `is_named` says that the transfer names the running batch, which is a blend if that holds any beer.
    """
    started = running.started
    if arriving.stay.since != arrived:
        return False  # It is coming back, since its transfer has been withdrawn.
    if not running.is_announced or len(running.course.stays) > 1 or running.parents or running.portions():
        return False
    if started.moved_in and names_arrival(started, arrived):
        return True
    if is_named and (started.volume_l or started.og_plato or arrived - started.time > RENAMED_WITHIN):
        return False
    if started.batch_id != arriving.started.batch_id:
        return names_arrival(started, arrived)
    first_gravities_h = [next(track.points())[0] for track in running.history.tracks_of("plato")]
    held_beer = any(hours < running.hours_at(arrived - MOVED_WITHIN) for hours in first_gravities_h)
    return started.time == arriving.started.time or not held_beer


def is_about(started: BatchStarted, running: BatchRecord) -> bool:
    """Return whether a start is about the running batch. It may give one that has just arrived another name."""
    is_same_name, arrived = started.batch_id == running.started.batch_id, running.stay.since
    if len(running.course.stays) == 1:
        return is_same_name
    if is_same_name:
        return started.time - arrived < RENAMED_WITHIN  # A later one is the next brew, under a name used twice.
    return names_arrival(started, arrived) or started.time == running.started.time


def starts_again(started: BatchStarted, earlier: BatchStarted, left: datetime) -> bool:
    """Return whether a start is about a batch that has left the tank, and not another brew under the same name."""
    is_in_its_time = earlier.time - REDATED_WITHIN <= started.time and (started.moved_in or started.time) <= left
    return started.batch_id == earlier.batch_id and is_in_its_time


def restatement(started: BatchStarted, record: BatchRecord, now: datetime) -> Amendment:
    """Return the change that a further start makes to a pitch. Once the batch has moved, it is only what it states."""
    changes = stated_fields(started) if len(record.course.stays) == 1 else _stated_after_a_move(started, record)
    about = started.model_dump(include={"tank_id", "by", "imported"})
    return Amendment(**about, time=now, event_id=id_of(started), entry_id=record.pitch_id, changes=changes)


def _stated_after_a_move(started: BatchStarted, record: BatchRecord) -> Changes:
    changes: Changes = {name: value for name, value in stated_fields(started).items() if value is not None}
    for name in ("moved_in", "hopped_hours", "dry_plato"):
        changes.pop(name, None)
    pitched, arrived = record.started.time, record.stay.since
    is_nearer_the_pitch = abs(started.time - pitched) < abs(started.time - arrived)
    if started.time >= arrived or not (started.moved_in or is_nearer_the_pitch):
        del changes["time"]  # It is when the beer arrived.
    # It may give the beer as it arrived, with its additions, which must not then count twice.
    balance = record.course.balance_at(record.hours_at(arrived))
    if balance.changed_l and record.started.volume_l is not None:
        changes.pop("volume_l", None)
    arrived_plato = record.og_plato if balance.changed_l else None
    if started.og_plato and arrived_plato and abs(started.og_plato - arrived_plato) <= SAME_OG_PLATO:
        del changes["og_plato"]
    return changes
