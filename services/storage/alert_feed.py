"""Reads the alerts topic, for `fermtwin watch`."""

from collections.abc import Iterable, Iterator

from pydantic import ValidationError

from fermtwin.services.alert_subjects import matter_of
from fermtwin.services.storage.interface import Storage
from fermtwin.services.storage.topics import OUTPUTS
from fermtwin.twin.schema.outputs import Alert


def follow_alerts(storage: Storage) -> Iterator[Alert]:
    """Yield the alerts that are active now, oldest first, and then each new one. Repeats are dropped."""
    seen: set[str] = set()
    with storage.open_reader([OUTPUTS["alert"]]) as reader:
        latest = {(matter_of(alert), alert.batch_id): alert for alert in _unseen(reader.drain(), seen)}
        yield from sorted(
            (alert for alert in latest.values() if alert.state != "cleared"), key=lambda alert: alert.time
        )
        while True:
            yield from _unseen(reader.poll(1), seen)


def _unseen(values: Iterable[bytes], seen: set[str]) -> Iterator[Alert]:
    for value in values:
        try:
            alert = Alert.model_validate_json(value)
        except ValidationError:
            continue  # Another program's message must not end the reading.
        if alert.id not in seen:
            seen.add(alert.id)
            yield alert
