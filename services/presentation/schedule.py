"""Lays a tank's running batch, its cleaning and its bookings out over the coming days, and finds where they clash."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Literal, NamedTuple

from fermtwin.control.cellar.bookings import Bookings
from fermtwin.control.cellar.status import TankStatus
from fermtwin.services.presentation.cooling import describe_chance
from fermtwin.services.presentation.display_units import DisplayUnits
from fermtwin.services.presentation.sparkline import Box
from fermtwin.twin.schema.cooling import LoadForecast
from fermtwin.twin.schema.events import TankBooked

USUAL_CLEANING = timedelta(hours=TankBooked.model_fields["cleaning_hours"].default)
NO_BREW_STAY = timedelta(days=1)  # A booking that names no brew is drawn this long.


class Bar(NamedTuple):
    """A stretch of a tank's time."""

    kind: Literal["running", "range", "cleaning", "planned", "clash"]
    since: datetime
    until: datetime
    label: str = ""


class Window(NamedTuple):
    """The days that a schedule shows. `until` is the end of the last."""

    since: datetime
    until: datetime

    def percent(self, time: datetime) -> float:
        """Return how far across the window a time lies."""
        first_s, last_s = self.since.timestamp(), self.until.timestamp()
        return round(100 * (time.timestamp() - first_s) / (last_s - first_s), 2)

    def place(self, since: datetime, until: datetime) -> str:
        """Return the style that puts a stretch of time in its place, or an empty text if it lies outside."""
        left, right = max(self.percent(since), 0), min(self.percent(until), 100)
        return f"left:{left}%;width:{right - left:.2f}%" if left < right else ""


@dataclass
class TankSchedule:
    """One row of the schedule. `clashes` has a sentence for each."""

    tank: TankStatus
    bookings: list[TankBooked]
    bars: list[Bar] = field(default_factory=list)
    clashes: list[str] = field(default_factory=list)


class LoadPaths(NamedTuple):
    """A chiller's load as SVG paths across a window."""

    range: str
    median: str
    planned: str
    capacity: str


def tank_schedule(
    tank: TankStatus, now: datetime, window: Window, stay_of: Callable[[str | None], timedelta], display: DisplayUnits
) -> TankSchedule:
    """Lay out one tank. `stay_of` gives a brand's usual time in the tank, for a batch that has no forecast yet.

    A batch that is stopping short holds its tank to the window's end.
    """
    row = TankSchedule(tank, Bookings(tank.bookings).open_at(now))
    batch, empty_at, occupant = tank.batch, now, ""
    if batch:
        occupant = f"{batch.batch_id} · {batch.beer}" if batch.beer else batch.batch_id
        if batch.stops_short:
            empty_at = max([window.until, *(booking.needed_at or now for booking in row.bookings)])
        else:
            empty_at = max(batch.free.median if batch.free else batch.pitched + stay_of(batch.beer), now)
        row.bars.append(Bar("running", batch.pitched, empty_at, occupant))
        if batch.free:
            row.bars.append(Bar("range", max(batch.free.low, now), batch.free.high))
            row.bars.append(Bar("cleaning", empty_at, empty_at + _cleaning(row.bookings[:1])))
    for number, booking in enumerate(row.bookings):
        needed_at, brew = max(booking.needed_at or now, now), booking.brew
        until = needed_at + (stay_of(brew.brand) if brew else NO_BREW_STAY)
        name = (brew.brand or brew.style or "A batch") if brew else booking.note or "Needed"
        row.bars.append(Bar("planned", needed_at, until, name))
        if brew:
            row.bars.append(Bar("cleaning", until, until + _cleaning(row.bookings[number + 1 :])))
        clean_at = empty_at + _cleaning([booking])
        if occupant and clean_at > needed_at:
            row.bars.append(Bar("clash", needed_at, min(clean_at, until)))
            has_no_end = batch is not None and batch.stops_short
            when = "has no foreseen end" if has_no_end else f"would leave it clean on {display.moment(clean_at)}"
            chance = describe_chance(batch.on_time_probability) if batch and number == 0 else ""
            row.clashes.append(f"It is needed on {display.moment(needed_at)}, and {occupant} {when}. {chance}".rstrip())
        if brew and until > empty_at:
            empty_at, occupant = until, f"the planned {name}"
    return row


def load_paths(load: LoadForecast, capacity_kw: float, window: Window) -> LoadPaths:
    box = Box(0, 100, 0, max(*load.high_kw, 1.1 * capacity_kw))
    steps = list(pairwise(map(window.percent, load.times)))

    def points(loads_kw: list[float]) -> list[tuple[float, float]]:
        return [((left + right) / 2, kw) for (left, right), kw in zip(steps, loads_kw, strict=True)]

    return LoadPaths(
        range=box.path([*points(load.high_kw), *reversed(points(load.low_kw))]),
        median=box.path(points(load.median_kw)),
        planned=box.path(points(load.planned_kw)),
        capacity=box.path([(0, capacity_kw), (100, capacity_kw)]),
    )


def _cleaning(next_bookings: list[TankBooked]) -> timedelta:
    return timedelta(hours=next_bookings[0].cleaning_hours) if next_bookings else USUAL_CLEANING
