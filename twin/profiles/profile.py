"""`Profile`, what a brand's ended batches say to expect of its next."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from statistics import median
from typing import Self

import numpy as np

from fermtwin.twin.curves.brands import FEWEST_BATCHES, LONGEST_H, fit_band, has_risen
from fermtwin.twin.profiles.memory import CellarMemory
from fermtwin.twin.schema.events import BatchStarted
from fermtwin.twin.schema.lessons import Habit, Lesson, Normal
from fermtwin.twin.schema.references import Reference

LIKE_OG_SHARE = 0.15  # A batch whose first gravity is further than this from its brand's is another beer, or a part.
LIKE_END_PLATO = 2.0  # One that ended further than this from its brand was faulty, or was cut short.
MORE_TO_FALL_PLATO = 0.45  # A batch is near to its end within this.
STARTED_PLATO = 1.0  # A fall of this shows yeast at work.
LAST_FALL_H = 48.0  # One that ended while it fell had twice as much to go as it fell in this long.
FALLEN_SHARE = 0.7  # "Most" of a brand's batches are this share.
LATEST_BATCHES = 20  # A style's habits, and the cellar's, are those of this many batches.
WEEKDAYS = (0, 1, 2, 3, 4)
EPOCH_WEEKDAY = 3  # 1 January 1970 was a Thursday.
WORKING_DAYS_SAMPLES = 40  # It takes this many samples to show other working days than those.
WORKING_DAY_SHARE = 0.4  # A working day has this share of the samples of the busiest.
HABIT_BATCHES = 5  # An instrument's habits are those of this many of its latest batches.


@dataclass(frozen=True)
class Profile:
    """A brand's habits, as they stood at a batch's pitch. Each is a median, so that a faulty batch moves it little."""

    checksum: int = 0  # of the brand, and of the lessons that it was made from
    batches: int = 0
    band: Reference | None = None
    temp_c: tuple[float, float] | None = None  # the range in which it ferments
    ph: tuple[float, float] | None = None  # its lowest and its highest
    instruments: dict[str, Habit] = field(default_factory=dict)  # of the whole cellar
    called_normal: Normal = field(default_factory=Normal)  # One batch is enough for this, since a person has said so.
    falls_until_h: float = 0.0  # Until then many of its batches, or its style's, have had more to fall.
    starts_by_h: float = 0.0  # when its batches usually show that they have started
    most_attenuation: float | None = None  # apparent, as a share
    working_days: tuple[int, ...] = WEEKDAYS  # on which the cellar samples, by UTC, with Monday as 0

    def renewed(self, started: BatchStarted, memory: CellarMemory) -> Self:
        """Return the profile for a batch, which is this one unless its brand or the earlier lessons have changed."""
        checksum = zlib.crc32(repr((started.brand, started.style)).encode(), memory.checksum_at(started.time))
        if checksum == self.checksum:
            return self
        relatives = memory.relatives(started, started.time)
        lessons = relatives.of_brand
        typical = _typical(lessons)
        return type(self)(
            checksum=checksum,
            batches=len(lessons),
            band=_band(tuple((tuple(one.hours), tuple(one.plato)) for one in typical)),
            temp_c=_usual_range([one.temp_c for one in lessons if one.temp_c]),
            ph=_usual_range([one.ph for one in lessons if one.ph]),
            instruments=_habits(memory.known_at(started.time)),
            called_normal=_called_normal([one.called_normal for one in lessons if one.called_normal]),
            falls_until_h=_falls_until_h(lessons) or _falls_until_h(relatives.of_style[-LATEST_BATCHES:]),
            starts_by_h=_starts_by_h(typical),
            most_attenuation=_most_attenuation(typical),
            working_days=_working_days(memory.known_at(started.time)[-LATEST_BATCHES:]),
        )


def _typical(lessons: Sequence[Lesson]) -> list[Lesson]:
    """Return the batches that stand for their brand."""
    whole = [one for one in lessons if one.curve and one.hours[1] <= LONGEST_H and not has_risen(np.array(one.plato))]
    if not whole:
        return []
    og_plato, end_plato = median(one.og_plato for one in whole), median(one.plato[-1] for one in whole)
    alike = [one for one in whole if abs(one.og_plato / og_plato - 1) <= LIKE_OG_SHARE]
    return [one for one in alike if abs(one.plato[-1] - end_plato) <= LIKE_END_PLATO]


@lru_cache(maxsize=256)
def _band(batches: tuple[tuple[tuple[float, ...], tuple[float, ...]], ...]) -> Reference | None:
    if len(batches) < FEWEST_BATCHES:
        return None
    pairs = [np.array(batch) for batch in batches]
    return fit_band([pair[:, pair[0] <= LONGEST_H] for pair in pairs], None).reference


def _usual_range(ranges: Sequence[tuple[float, float]]) -> tuple[float, float] | None:
    if len(ranges) < FEWEST_BATCHES:
        return None
    return round(median(low for low, _ in ranges), 2), round(median(high for _, high in ranges), 2)


def _called_normal(calls: Sequence[Normal]) -> Normal:
    """Return the latest value of each kind that was called normal."""
    latest: dict[str, object] = {}
    for call in calls:
        latest |= call.model_dump(exclude_none=True)
    return Normal.model_validate(latest)


def _falls_until_h(lessons: Sequence[Lesson]) -> float:
    """Return the hour by which most of some batches had come near to their ends, or 0 if they are too few."""
    ends_h = []
    for lesson in lessons:
        with_more = [at for at, plato in enumerate(lesson.plato) if plato > lesson.plato[-1] + MORE_TO_FALL_PLATO]
        if lesson.curve and with_more:
            ends_h.append(lesson.hours[with_more[-1] + 1])
    return round(float(np.quantile(ends_h, FALLEN_SHARE)), 1) if len(ends_h) >= FEWEST_BATCHES else 0.0


def _starts_by_h(lessons: Sequence[Lesson]) -> float:
    """Return the hour by which half of some batches had started, or 0 if they are too few."""
    starts_h = [
        float(np.interp(STARTED_PLATO, np.maximum.accumulate(one.og_plato - np.array(one.plato)), one.hours))
        for one in lessons
        if one.og_plato - one.plato[-1] > STARTED_PLATO
    ]
    return round(median(starts_h), 1) if len(starts_h) >= FEWEST_BATCHES else 0.0


def _most_attenuation(lessons: Sequence[Lesson]) -> float | None:
    """Return the furthest that any of some batches went, or would have gone had it been left a few days more."""
    if len(lessons) < FEWEST_BATCHES:
        return None
    shares = []
    for lesson in lessons:
        last_fall_plato = np.interp(lesson.hours[-1] - LAST_FALL_H, lesson.hours, lesson.plato) - lesson.plato[-1]
        shares.append(1 - (lesson.plato[-1] - 2 * max(last_fall_plato, 0)) / lesson.og_plato)
    return round(float(max(shares)), 3)


def _working_days(lessons: Sequence[Lesson]) -> tuple[int, ...]:
    days = [one.pitched.timestamp() / 86_400 + np.array(one.hours) / 24 for one in lessons if one.by_hand]
    if sum(map(len, days)) < WORKING_DAYS_SAMPLES:
        return WEEKDAYS
    counts = np.bincount((np.concatenate(days).round(6).astype(int) + EPOCH_WEEKDAY) % 7)
    return tuple(np.flatnonzero(counts >= WORKING_DAY_SHARE * counts.max()).tolist())


def _habits(lessons: Sequence[Lesson]) -> dict[str, Habit]:
    """Return the usual noise and bias of each instrument that has served in the latest batches."""
    seen: dict[str, list[Habit]] = {}
    for lesson in lessons:
        for name, habit in lesson.instruments.items():
            seen.setdefault(name, []).append(habit)
    habits = {}
    for name, every in seen.items():
        latest = every[-HABIT_BATCHES:]
        biases = [one.bias_plato for one in latest if one.bias_plato is not None]
        noise_plato = round(median(one.noise_plato for one in latest), 3)
        habits[name] = Habit(noise_plato=noise_plato, bias_plato=round(median(biases), 2) if biases else None)
    return habits
