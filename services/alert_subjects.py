"""Says what an alert is about, so that its copies from several partitions count once, and two chillers' count twice."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from fermtwin.twin.schema.outputs import Alert, AlertKind

if TYPE_CHECKING:
    from fermtwin.control.cellar.deliveries import AlertDelivery
    from fermtwin.services.storage.partition_status import PartitionStatus


def subject_of(alert: Alert) -> str | None:
    """Return the name of an alert's tank or chiller, or None if it is about the whole cellar."""
    return alert.tank_id or alert.chiller_id


def matter_of(alert: Alert) -> tuple[str | None, AlertKind]:
    """Return what an alert shares only with its own copies, and with its earlier and later states."""
    return subject_of(alert), alert.kind


def cellar_wide_notices(partitions: Iterable["PartitionStatus"]) -> list["AlertDelivery"]:
    """Return the alerts that are about no one tank, each once, although every partition raises some of them."""
    return list({matter_of(notice.alert): notice for partition in partitions for notice in partition.notices}.values())
