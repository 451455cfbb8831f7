"""`Chillers`, what a cellar knows of its chillers: how each is set up, its latest plan, and its alerts."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Self
from zoneinfo import ZoneInfo

from fermtwin.twin.alerts.notices import Notice
from fermtwin.twin.alerts.record import AlertRecord
from fermtwin.twin.alerts.verdicts import Finding
from fermtwin.twin.errors import InputError
from fermtwin.twin.schema.events import Acknowledgement, ChillerPlanned, ChillerSet
from fermtwin.twin.schema.outputs import AlertKind, output_id
from fermtwin.twin.wording.phrase import phrase


@dataclass
class Chillers:
    """Each field is keyed by a chiller's id. Of several partitions, one has a chiller's plan and its alerts."""

    settings: dict[str, ChillerSet] = field(default_factory=dict)
    plans: dict[str, ChillerPlanned] = field(default_factory=dict)
    alerts: dict[str, dict[AlertKind, Notice]] = field(default_factory=dict)

    @classmethod
    def merged(cls, parts: Iterable[Self]) -> Self:
        """Return what all of a log's partitions know together."""
        whole = cls()
        for part in parts:
            for setting in part.settings.values():
                whole.set(setting)
            whole.plans |= part.plans
            whole.alerts |= part.alerts
        return whole

    def in_force(self) -> list[ChillerSet]:
        """Return the settings, by name. A tank that two chillers name belongs to the one that was set later."""
        oldest_first = sorted(self.settings.values(), key=lambda setting: (setting.time, setting.chiller_id))
        owners = {tank_id: setting.chiller_id for setting in oldest_first for tank_id in setting.tanks}
        return [
            setting.model_copy(update={"tanks": [one for one in setting.tanks if owners[one] == name]})
            for name, setting in sorted(self.settings.items())
        ]

    def notices(self) -> list[Notice]:
        return [notice for notices in self.alerts.values() for notice in notices.values()]

    def set(self, event: ChillerSet) -> None:
        known = self.settings.get(event.chiller_id)
        if known is None or known.time <= event.time:
            self.settings[event.chiller_id] = event

    def take_plan(self, plan: ChillerPlanned) -> list[AlertRecord]:
        """Keep a chiller's plan, and return the alerts that it raises or clears."""
        self.plans[plan.chiller_id] = plan
        return [
            *self._change(plan, "chiller_overload", _overload(plan)),
            *self._change(plan, "chiller_fault", _fault(plan)),
        ]

    def acknowledge(self, event: Acknowledgement) -> list[AlertRecord]:
        """Mark as seen an alert of the chiller whose id is the event's `tank_id`."""
        notice = self.alerts.get(event.tank_id, {}).get(event.kind)
        if notice is None:
            raise InputError(f"no {event.kind} alert stands for a chiller named {event.tank_id}")
        if event.until:
            raise InputError("a chiller's alert can be marked as seen, but not snoozed")
        if notice.acknowledged:
            return []
        notice.acknowledged, identity = True, output_id(notice.record.id, "acknowledged")
        return [replace(notice.record, id=identity, time=event.time, state="acknowledged", acknowledged_by=event.by)]

    def _change(self, plan: ChillerPlanned, kind: AlertKind, finding: Finding | None) -> list[AlertRecord]:
        """Raise an alert when it begins or grows grave, update a standing one, and clear one that ends."""
        notices = self.alerts.setdefault(plan.chiller_id, {})
        standing, identity = notices.get(kind), output_id("alert", plan.chiller_id, kind, plan.time, plan.basis)
        if finding is None:
            if standing is None:
                return []
            message = phrase("chiller_copes" if kind == "chiller_overload" else "chiller_cools")
            return [replace(notices.pop(kind).record, id=identity, time=plan.time, state="cleared", message=message)]
        if standing and (standing.record.severity != "info" or finding.severity == "info"):
            standing.record = replace(standing.record, message=finding.message)
            return []
        record = AlertRecord(
            identity, plan.time, kind, finding.severity, "raised", finding.message, chiller_id=plan.chiller_id
        )
        notices[kind] = Notice(record)
        return [record]


def _overload(plan: ChillerPlanned) -> Finding | None:
    shortage = plan.shortage
    if shortage is None:
        return None
    if shortage.peak_kw <= plan.capacity_kw:
        values = {"peak_kw": shortage.peak_kw, "capacity_kw": plan.capacity_kw}
        return Finding("info", phrase("nearly_short", **values))
    message = phrase(
        "shortage_planned" if shortage.is_planned_around else "shortage",
        since=_local(shortage.since, plan.time_zone),
        until=_local(shortage.until, plan.time_zone),
        peak_kw=shortage.peak_kw,
        capacity_kw=plan.capacity_kw,
        tanks=", ".join(shortage.tanks),
    )
    return Finding("info" if shortage.is_planned_around else "warning", message)


def _fault(plan: ChillerPlanned) -> Finding | None:
    if not plan.failed_tanks:
        return None
    return Finding("critical", phrase("chiller_failed", tanks=", ".join(plan.failed_tanks)))


def _local(time: datetime, time_zone: str) -> str:
    return f"{time.astimezone(ZoneInfo(time_zone)):%a %H:%M %Z}"
