"""`AlertRecord`, an alert's change of state as it is stored. It becomes a published `Alert` once it is worded."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from fermtwin.twin.chemistry.units import Units
from fermtwin.twin.schema.outputs import Alert, AlertKind, AlertState, Severity
from fermtwin.twin.wording.phrase import Phrase


@dataclass(frozen=True)
class AlertRecord:
    """The fields of an `Alert`, with a phrase in place of its message and advice."""

    id: str
    time: datetime
    kind: AlertKind
    severity: Severity
    state: AlertState
    message: Phrase
    tank_id: str | None = None
    batch_id: str | None = None
    hours: float | None = None
    acknowledged_by: str | None = None
    snoozed_until: datetime | None = None
    chiller_id: str | None = None
    type: Literal["alert"] = "alert"

    def worded(self, units: Units) -> Alert:
        message = self.message.worded(units)
        if subject := self.tank_id or self.chiller_id:
            message = f"{subject}: {message}"
        if self.acknowledged_by:
            message += f" Seen by {self.acknowledged_by}."
        return Alert(
            id=self.id,
            tank_id=self.tank_id,
            batch_id=self.batch_id,
            time=self.time,
            hours=self.hours,
            kind=self.kind,
            severity=self.severity,
            state=self.state,
            message=message,
            advice=self.message.advice(units),
            snoozed_until=self.snoozed_until,
            chiller_id=self.chiller_id,
        )
