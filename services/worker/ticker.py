"""Makes the ticks by which the wall clock enters the log, which is how silence can raise an alarm."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from fermtwin.twin.schema.events import Tick

LONGEST_INTERVAL_SECONDS = 15
# A tick runs this far behind, so that a reading on its way to the log still gets into its half hour.
GRACE = timedelta(seconds=0.5)


class Ticker:
    """The clock of one partition. It ticks on every quarter of a minute, and between when an event is waiting.

    Ticks that fall exactly on those times take no room in a SQLite file.
    """

    def __init__(self) -> None:
        self._last_tick = datetime.min.replace(tzinfo=UTC)
        self._last_quarter: datetime | None = None

    def due(self, awaited: Callable[[], list[datetime]]) -> Tick | None:
        """Return a tick if one is due. `awaited` gives the times that the cellar is waiting for."""
        now = datetime.now(UTC) - GRACE
        # It ticks at most once in each second, so that busy partitions tick together, in one write.
        if now.replace(microsecond=0) == self._last_tick.replace(microsecond=0):
            return None
        quarter = now.replace(second=now.second - now.second % LONGEST_INTERVAL_SECONDS, microsecond=0)
        is_awaited = any(self._last_tick < moment <= now for moment in awaited())
        if quarter == self._last_quarter and not is_awaited:
            return None
        self._last_quarter = quarter
        self._last_tick = now if is_awaited else quarter
        return Tick(time=self._last_tick)
