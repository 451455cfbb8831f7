"""Puts each batch's log together with the twin's outputs about it, for scoring and for the report."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from statistics import median

from fermtwin.twin.profiles.styles import family_of
from fermtwin.twin.schema.batch_log import BatchLog
from fermtwin.twin.schema.outputs import Alert, Forecast, Output, Proposal, Rejected
from fermtwin.twin.series.track import usual_interval_h


@dataclass(frozen=True)
class Series:
    """One measured quantity over a batch's hours."""

    hours: list[float]  # They ascend.
    values: list[float]

    def between(self, after_h: float, until_h: float) -> "Series":
        span = slice(bisect_right(self.hours, after_h), bisect_right(self.hours, until_h))
        return Series(self.hours[span], self.values[span])

    def level(self, after_h: float, until_h: float) -> float | None:
        """Return the median of the readings in a span of hours, if there are any."""
        values = self.between(after_h, until_h).values
        return median(values) if values else None

    def latest(self, until_h: float, over_h: float) -> float | None:
        """Return the median of the `over_h` hours that end at the last reading up to `until_h`."""
        count = bisect_right(self.hours, until_h)
        return self.level(self.hours[count - 1] - over_h, until_h) if count else None

    def next_h(self, after_h: float) -> float | None:
        """Return the hour of the first reading after `after_h`, if there is one."""
        index = bisect_right(self.hours, after_h)
        return self.hours[index] if index < len(self.hours) else None


@dataclass
class BatchRecord:
    """One batch's log and the twin's outputs about it, oldest first."""

    log: BatchLog
    forecasts: list[Forecast] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    proposals: list[Proposal] = field(default_factory=list)

    @cached_property
    def series(self) -> dict[str, Series]:
        return {name: Series(*self.log.series(name)) for name in ("plato", "temp_c", "ph", "setpoint_c")}

    @property
    def style(self) -> str:
        return family_of(self.log.started.style, self.log.started.product) or "unknown"

    @cached_property
    def by_hand(self) -> bool:
        """Whether its gravity was usually measured too seldom for a sensor's."""
        return usual_interval_h([later - earlier for earlier, later in pairwise(self.series["plato"].hours)]) is None


@dataclass
class ReportRecords:
    """Every batch's record, and the outputs that belong to no batch."""

    batches: list[BatchRecord]
    other_alerts: list[Alert] = field(default_factory=list)  # The clock's alert is one such.
    rejected: list[Rejected] = field(default_factory=list)


def collect(logs: Sequence[BatchLog], outputs: Sequence[Output]) -> ReportRecords:
    """Sort outputs into the batches that they are about."""
    records = ReportRecords([BatchRecord(log) for log in logs])
    named: dict[tuple[str | None, str | None], list[BatchRecord]] = defaultdict(list)
    for record in records.batches:
        named[record.log.started.tank_id, record.log.started.batch_id].append(record)

    for output in {output.id: output for output in outputs}.values():  # An output may be delivered twice.
        if isinstance(output, Rejected):
            records.rejected.append(output)
        elif namesakes := named.get((output.tank_id, output.batch_id)):
            # Two files of one name give two batches of one name, which their pitch tells apart.
            pitch_s = output.time.timestamp() - 3600 * (output.hours or 0)
            record = min(namesakes, key=lambda record: abs(record.log.started.time.timestamp() - pitch_s))
            match output:
                case Forecast():
                    record.forecasts.append(output)
                case Alert():
                    record.alerts.append(output)
                case Proposal():
                    record.proposals.append(output)
        elif isinstance(output, Alert):
            records.other_alerts.append(output)
    return records


def expiry_h(proposal: Proposal) -> float:
    """Return the hour from the pitch at which a proposal expires."""
    return proposal.hours + (proposal.expires_at - proposal.time).total_seconds() / 3600
