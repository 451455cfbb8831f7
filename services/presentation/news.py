"""Lists what has happened in the cellar since some time, for a person who has been away."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from fermtwin.control.cellar.status import TankStatus
from fermtwin.services.presentation.agenda import JOB_ALERTS
from fermtwin.services.presentation.display_units import DisplayUnits
from fermtwin.services.presentation.processes import describe_task
from fermtwin.twin.alerts.names import NAMES, headline, takes_back_finish
from fermtwin.twin.schema.outputs import Alert


class News(NamedTuple):
    """One thing that happened. If it is a person's entry, `entry` has the ids of its record and of itself."""

    time: datetime
    tank_id: str | None
    text: str
    entry: tuple[str, str] | None = None


def news_since(
    since: datetime, tanks: Iterable[TankStatus], alerts: Iterable[Alert], display: DisplayUnits
) -> list[News]:
    """Return the newest first. Of a tank's samples, only its latest is listed."""
    news = _each_entry_once(one for tank in tanks for one in _tank_news(tank, since, display))
    news += filter(None, (_alert_news(alert) for alert in alerts if alert.time > since))
    # Every partition raises its own copy of an alert about the whole cellar.
    return sorted(dict.fromkeys(news), key=lambda one: one.time, reverse=True)


def _each_entry_once(news: Iterable[News]) -> list[News]:
    """Keep one line for an entry that several tanks have, because their batch was split after it."""
    kept: dict[object, News] = {}
    for one in news:
        kept.setdefault((one.time, one.text, one.entry[1]) if one.entry else one, one)
    return list(kept.values())


def _tank_news(tank: TankStatus, since: datetime, display: DisplayUnits) -> Iterator[News]:
    if tank.emptied and tank.emptied > since:
        yield News(tank.emptied, tank.tank_id, "Emptied")
    batch = tank.batch
    if batch is None:
        return
    if batch.pitched > since:
        yield News(batch.pitched, tank.tank_id, f"Pitched {batch.batch_id}" + (f", {batch.beer}" if batch.beer else ""))
    done_by = {status.entry_id for status in batch.tasks}
    for status in batch.tasks:
        if status.done and status.done > since:
            entry = (batch.record_id, status.entry_id) if status.entry_id else None
            yield News(status.done, tank.tank_id, f"Done: {describe_task(status.task, display)}", entry)
    if batch.sample and batch.sample.time > since and batch.sample.entry_id not in done_by:
        yield News(batch.sample.time, tank.tank_id, "Sampled", (batch.record_id, batch.sample.entry_id))


def _alert_news(alert: Alert) -> News | None:
    if alert.kind in JOB_ALERTS:
        return None
    name = NAMES[alert.kind].rstrip("?")
    if alert.state == "raised" or takes_back_finish(alert):
        text = headline(alert)
    elif alert.state == "acknowledged":
        text = f"{name}: {'snoozed' if alert.snoozed_until else 'acknowledged'}"
    elif alert.kind != "finished":
        text = f"{name}: over"
    else:
        return None
    return News(alert.time, alert.tank_id, f"{alert.chiller_id}: {text}" if alert.chiller_id else text)
