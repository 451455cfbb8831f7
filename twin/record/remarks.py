"""What people's notes tell the twin of a batch: its stage, and which of its alerts are normal for it."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from fermtwin.twin.schema.lessons import Normal
from fermtwin.twin.schema.outputs import AlertKind, Stage
from fermtwin.twin.schema.ranges import OG_RANGE
from fermtwin.twin.series.cleaned import CleanedSeries
from fermtwin.twin.series.grid import PH, PLATO, TEMP, slot_of

if TYPE_CHECKING:
    from fermtwin.twin.record.batch_record import BatchRecord

STILL_THERE_PLATO = 0.5


@dataclass(frozen=True)
class Remarks:
    """The notes that counted at some hour."""

    stage: Stage | None = None
    normal_h: dict[AlertKind, float] = field(default_factory=dict)  # when each kind was last called normal
    stage_h: float = 0  # when the stage was set

    @classmethod
    def of(cls, record: "BatchRecord", hours: float) -> Self:
        stage: Stage | None = None
        stage_h = 0.0
        normal_h: dict[AlertKind, float] = {}
        sweetened_h = record.course.balance_at(hours).sweetened_h or 0  # It starts again, whatever stage it was in.
        for note in record.judged_notes:
            at_h = _measured_before_h(record, record.hours_at(note.time))
            said = "crashing" if note.operation == "crash" else note.stage
            if said and at_h <= hours and record.hours_at(note.time) >= sweetened_h:
                stage, stage_h = said, record.hours_at(note.time)
            if at_h <= hours and note.normal:
                normal_h[note.normal] = at_h
        return cls(stage, normal_h, stage_h)

    def normal(self, series: CleanedSeries) -> Normal:
        """Return the values that were called normal: those that the batch had when each note was made."""

        def value(channel: int, *kinds: AlertKind) -> list[float]:
            hours = [self.normal_h[kind] for kind in kinds if kind in self.normal_h]
            return [found for at_h in hours if (found := series.before(channel, at_h)) is not None]

        if not self.normal_h:
            return _NOTHING
        temps_c, phs = value(TEMP, "temperature_high", "temperature_low"), value(PH, "ph_abnormal")
        attenuation, og_plato = None, series.og_plato or 0
        # A gravity that it has since fallen from was not its end after all.
        for end_plato in value(PLATO, "stuck"):
            if og_plato >= OG_RANGE[0] and end_plato - (series.latest(PLATO, math.inf) or 0) <= STILL_THERE_PLATO:
                attenuation = round(1 - end_plato / og_plato, 3)
        return Normal(
            attenuation=attenuation,
            temp_c=(min(temps_c), max(temps_c)) if temps_c else None,
            ph=(phs[0], phs[0]) if phs else None,
        )


def _measured_before_h(record: "BatchRecord", hours: float) -> float:
    """Return when a batch was last measured by an hour. A note is about that, and counts from then."""
    lasts_h = (track.timing_at(slot_of(hours))[0] for track in record.history.tracks_of())
    return max((last_h for last_h in lasts_h if last_h is not None), default=hours)


_NOTHING = Normal()
