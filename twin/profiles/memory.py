"""`CellarMemory`, the lessons of a cellar's latest batches, and how much each says about a batch that is running."""

import zlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache, cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.estimate.curve import parameters_of
from fermtwin.twin.profiles.scores import Widening, widening_of
from fermtwin.twin.schema.events import BatchLearnt, BatchStarted
from fermtwin.twin.schema.lessons import Lesson
from fermtwin.twin.series.grid import SLOT_H

USED_PER_BRAND = 12
USED_BATCHES = 300
# More are kept than are used, so that what was known at an earlier time does not change when another batch ends.
KEPT_PER_BRAND = 20
KEPT_BATCHES = 400
# An earlier batch weighs this much, beside 1 for all the usual curves together, for each thing that it shares.
SAME_BRAND, SAME_YEAST, SAME_STYLE, SAME_KIND = 5.0, 0.3, 0.3, 0.06
BRAND_FADE = 0.9  # Each later batch of its brand leaves it this share of that weight.
OTHERS_FADE = 0.97  # Each later batch of its style or its yeast leaves it this share.
KIND_FADE = 0.991  # Each later batch of any kind leaves it this share.

_order = attrgetter("time", "record_id")


class _Table(NamedTuple):
    """The lessons as columns, oldest first, which are quick to weigh."""

    lessons: list[Lesson]
    ended: list[datetime]
    names: np.ndarray  # the brand, the style and the yeast, by their numbers
    name_numbers: dict[str, int]  # of each in lower case
    kinds: np.ndarray
    curves: Array  # NaN where there is none
    og_plato: Array
    stay_h: Array
    end_weekday: np.ndarray
    identities: np.ndarray  # a hash of each one's record and revision
    superseded_at: np.ndarray  # the row of the batch with which its brand has enough later ones


class _Known(NamedTuple):
    """The lessons that are used once some number of batches have ended."""

    rows: np.ndarray
    checksum: int
    widenings: dict[bool, Widening]  # those that have been asked for, by whether the batch is sampled by hand


@dataclass(frozen=True)
class Relatives:
    """The batches that had ended by some time, and what each shares with one batch."""

    table: _Table
    rows: np.ndarray  # of those batches
    is_same: np.ndarray  # a row for each: whether it has that one's brand, its style, and its yeast

    @property
    def of_brand(self) -> list[Lesson]:
        return [self.table.lessons[row] for row in self.rows[self.is_same[:, 0]].tolist()]

    @property
    def curves_of_brand(self) -> Array:
        curves = self.table.curves[self.rows[self.is_same[:, 0]]]
        return curves[np.isfinite(curves[:, 0])]

    @property
    def of_style(self) -> list[Lesson]:
        return [self.table.lessons[row] for row in self.rows[self.is_same[:, 1]].tolist()]

    def weights(self, brand_fade: float = BRAND_FADE) -> Array:
        """Return each one's weight for its brand, style and yeast. Recent ones count more."""
        brand, style, yeast = self.is_same.T
        others = SAME_STYLE * _faded(style, OTHERS_FADE) + SAME_YEAST * _faded(yeast, OTHERS_FADE)
        return SAME_BRAND * _faded(brand, brand_fade) + others

    def curves(self, kinds: Iterable[str]) -> tuple[Array, Array, Array]:
        """Return the curves that say something about a batch of these kinds, their original gravities and weights."""
        rows, table = self.rows, self.table
        weights = self.weights() + SAME_KIND * _faded(np.ones(len(rows), bool), KIND_FADE)
        # A yeast or a style says nothing across kinds: an alcohol-free IPA does not end as an IPA does.
        is_alike = np.logical_or.reduce([self.is_same[:, 0], *((table.kinds == kind)[rows] for kind in kinds)])
        is_used = is_alike & np.isfinite(table.curves[:, 0])[rows]
        return table.curves[rows[is_used]], table.og_plato[rows[is_used]], weights[is_used]


@dataclass
class CellarMemory:
    """What a cellar has learnt from its latest batches."""

    batches: dict[str, BatchLearnt] = field(default_factory=dict)  # by record, in the order in which they ended

    def learn(self, event: BatchLearnt) -> bool:
        """Keep a batch's lesson in place of any earlier one, and return whether it is news."""
        if self.knows(event.record_id, event.revision):
            return False
        newest_first = sorted((self.batches | {event.record_id: event}).values(), key=_order, reverse=True)
        brand, lesson_count = _name(event.brand), 0
        kept = []
        for one in newest_first:
            is_of_brand = one.brand is not None and one.brand.casefold() == brand
            lesson_count += is_of_brand and one.lesson is not None
            if not is_of_brand or lesson_count <= KEPT_PER_BRAND:
                kept.append(one)
        self.batches = {one.record_id: one for one in reversed(kept[:KEPT_BATCHES])}
        vars(self).pop("_table", None)
        vars(self).pop("_known_by_count", None)
        return True

    def knows(self, record_id: str, revision: int) -> bool:
        """Return whether it has the lesson of a record, from this revision or a later one."""
        return record_id in self.batches and self.batches[record_id].revision >= revision

    @property
    def lessons(self) -> list[Lesson]:
        """The lessons that are used from now on, oldest first."""
        return self.known_at(datetime.max.replace(tzinfo=UTC))

    def known_at(self, time: datetime) -> list[Lesson]:
        """Return the lessons that a forecast for a time may use, oldest first."""
        return [self._table.lessons[row] for row in self._known(time).rows.tolist()]

    def checksum_at(self, time: datetime) -> int:
        """Return a number that changes when those lessons do."""
        return self._known(time).checksum

    def widening_at(self, time: datetime, by_hand: bool) -> Widening:
        """Return the factors that those lessons put on the intervals. All tanks share them, so they are kept."""
        widenings = self._known(time).widenings
        if by_hand not in widenings:
            widenings[by_hand] = widening_of(self.known_at(time), by_hand)
        return widenings[by_hand]

    def relatives(self, started: BatchStarted, time: datetime) -> Relatives:
        table, rows = self._table, self._known(time).rows
        numbers = [table.name_numbers.get(name, -1) if name else -1 for name in _names(started)]
        return Relatives(table, rows, table.names.take(rows, axis=0) == numbers)

    def _known(self, time: datetime) -> _Known:
        # A slot's forecast may be made as the slot opens, so it knows only what had ended by then.
        count = bisect_right(self._table.ended, time - timedelta(hours=SLOT_H))
        if count not in self._known_by_count:
            rows = (self._table.superseded_at[:count] >= count).nonzero()[0][-USED_BATCHES:]
            self._known_by_count[count] = _Known(rows, zlib.crc32(self._table.identities[rows].tobytes()), {})
        return self._known_by_count[count]

    @cached_property
    def _known_by_count(self) -> dict[int, _Known]:
        return {}

    @cached_property
    def _table(self) -> _Table:
        events = [(one, one.lesson) for one in self.batches.values() if one.lesson]
        lessons = [lesson for _, lesson in events]
        names = [name for one, _ in events for name in _names(one)]
        name_numbers = {name: number for number, name in enumerate(names)}
        return _Table(
            lessons=lessons,
            ended=[one.time for one, _ in events],
            names=np.array([name_numbers[name] for name in names], int).reshape(-1, 3),
            name_numbers=name_numbers,
            kinds=np.array([lesson.curve.kind if lesson.curve else "" for lesson in lessons], str),
            curves=parameters_of(lesson.curve for lesson in lessons),
            og_plato=np.array([lesson.og_plato for lesson in lessons]),
            stay_h=np.array([(one.time - lesson.pitched).total_seconds() / 3600 for one, lesson in events]),
            end_weekday=np.array([one.time.weekday() for one, _ in events], int),
            identities=np.array([zlib.crc32(f"{one.record_id} {one.revision}".encode()) for one, _ in events], "<u4"),
            superseded_at=_superseded_at([_name(one.brand) for one, _ in events]),
        )


def _superseded_at(brands: list[str]) -> np.ndarray:
    superseded_at = np.full(len(brands), len(brands))
    rows_by_brand = defaultdict(list)
    for row, brand in enumerate(brands):
        rows_by_brand[brand].append(row)
        if brand and len(rows_by_brand[brand]) > USED_PER_BRAND:
            superseded_at[rows_by_brand[brand][-USED_PER_BRAND - 1]] = row
    return superseded_at


def _faded(is_alike: np.ndarray, fade: float) -> Array:
    """Return 1 for the latest batch that is alike, `fade` for the one before it, and so on. The others get 0."""
    [alike] = is_alike.nonzero()
    faded = np.zeros(len(is_alike))
    faded[alike[::-1]] = _powers(fade)[: len(alike)]
    return faded


@cache
def _powers(fade: float) -> Array:
    return fade ** np.arange(USED_BATCHES, dtype=float)


def _names(batch: BatchStarted | BatchLearnt) -> list[str]:
    return [_name(batch.brand), _name(batch.style), _name(batch.yeast_strain)]


def _name(name: str | None) -> str:
    return (name or "").casefold()
