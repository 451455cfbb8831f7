"""The messages that the twin publishes: forecasts, alerts, proposals, setpoints and rejections.

An output's id derives from what it is about, so consumers can drop repeats.
"""

import hashlib
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, TypeAdapter

MAX_RAW_LENGTH = 2_000

AlertKind = Literal[
    "late_start",
    "sluggish",
    "stuck",
    "finished",
    "off_reference",
    "gravity_step",
    "temperature_high",
    "temperature_low",
    "ph_abnormal",
    "og_mismatch",
    "low_nitrogen",
    "sensor_silent",
    "sample_due",
    "sensor_fault",
    "unit_mismatch",
    "low_battery",
    "control_fault",
    "clock_fault",
    "inputs_lost",
    "tank_fault",
    "task_due",
    "deadline_at_risk",
    "chiller_overload",
    "chiller_fault",
]
CHILLER_KINDS: tuple[AlertKind, ...] = ("chiller_overload", "chiller_fault")
TeachableKind = Literal[
    "late_start", "sluggish", "stuck", "off_reference", "temperature_high", "temperature_low", "ph_abnormal"
]  # A person may say that the cause of one of these is normal for a beer.
Stage = Literal["soaking", "lag", "fermenting", "resting", "crashing", "conditioning"]
TaskAction = Literal["dry_hop", "spund", "add_nutrient", "test_diacetyl", "harvest_yeast", "crash", "press"]
TaskState = Literal["upcoming", "due", "done"]
Severity = Literal["info", "warning", "critical"]
ProposalStatus = Literal["solved", "rule", "fallback", "failed"]
AlertState = Literal["raised", "acknowledged", "cleared"]


def output_id(*about: object) -> str:
    """Return an id that is always the same for the same arguments."""
    return hashlib.sha256(repr([str(part) for part in about]).encode()).hexdigest()[:24]


class FrozenModel(BaseModel):
    """An output, or a part of one. It is immutable, and its numbers are finite."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class QuantileSeries(FrozenModel):
    """The 5th, 50th and 95th percentiles at each step ahead."""

    low: list[float]
    median: list[float]
    high: list[float]


class Interval(FrozenModel):
    """The 5th, 50th and 95th percentiles of one number."""

    low: float
    median: float
    high: float


class PlanPoint(FrozenModel):
    """One setpoint of a plan, at a batch hour. The plan runs in straight lines between its points."""

    hours: float
    setpoint_c: float


def setpoint_at(plan: Sequence[PlanPoint], hours: float) -> float:
    """Return a plan's setpoint at a batch hour. Beyond its ends, the nearest point holds."""
    return float(setpoints_at(plan, [hours])[0])


def setpoints_at(plan: Sequence[PlanPoint], hours: Sequence[float]) -> NDArray[np.float64]:
    """Return a plan's setpoint at each of some batch hours."""
    return np.round(np.interp(hours, [point.hours for point in plan], [point.setpoint_c for point in plan]), 3)


class WineForecast(FrozenModel):
    """The fuzzy estimate of alcohol now, and V-LSTM's 24 steps for each channel that is being measured."""

    abv_percent: float | None
    apparent_sugar_g_l: list[float] | None = None
    ph: list[float] | None = None
    temp_c: list[float] | None = None
    co2_g_l: list[float] | None = None
    biomass_g_l: list[float] | None = None
    ethanol_g_l: list[float] | None = None
    model: str


class DueHours(FrozenModel):
    """The 5th, 50th and 95th percentiles of the batch hour at which a task falls due. Null is not within six weeks."""

    low: float | None
    median: float | None
    high: float | None


class TaskForecast(FrozenModel):
    """One task of a batch's recipe, with when it falls due or was done. `number` counts the recipe's tasks from 1."""

    number: int
    action: TaskAction
    name: str | None = None
    state: TaskState
    due_hours: DueHours | None = None  # None if it cannot be foretold, or is done
    done_hours: float | None = None
    entry_id: str | None = None  # of the entry that did it


class BatchOutput(FrozenModel):
    """An output about one batch. `hours` count from its pitch."""

    type: str
    v: Literal[1] = 1
    id: str
    tank_id: str
    batch_id: str
    time: datetime
    hours: float


class Forecast(BatchOutput):
    """What the twin expects of a batch's gravity and pH, and when it expects the batch to finish.

    `plato` and `ph` hold 24 steps, for `hours` + 0.5 … + 12. `outlook` holds gravity at + 24, + 48, …
    """

    type: Literal["forecast"] = "forecast"
    plato: QuantileSeries | None
    ph: QuantileSeries | None
    finish_hours: Interval | None
    final_plato: Interval | None
    outlook: QuantileSeries | None = None
    stage: Stage | None = None
    attenuation_percent: float | None = None
    abv_percent: float | None = None
    rate_plato_per_day: float | None = None
    wine: WineForecast | None = None
    tasks: list[TaskForecast] = []
    model: str


class Proposal(BatchOutput):
    """A temperature plan, and the reason for it, as advice for people. No plant may apply it."""

    type: Literal["proposal"] = "proposal"
    setpoint_c: float
    from_c: float
    plan: list[PlanPoint]
    reason: str
    status: ProposalStatus
    finish_hours: float | None = None  # with this plan
    recipe_finish_hours: float | None = None  # without it
    expires_at: datetime

    def at(self, hours: float) -> float:
        """Return the proposed setpoint at a batch hour, starting from the one in force."""
        return setpoint_at([PlanPoint(hours=self.hours, setpoint_c=self.from_c), *self.plan], hours)


class Setpoint(BatchOutput):
    """A temperature command, held as a lease. A plant ignores it once expired, or if `sequence` has not risen."""

    type: Literal["setpoint"] = "setpoint"
    setpoint_c: float
    sequence: int
    expires_at: AwareDatetime


class OutputBase(FrozenModel):
    """An output that need not be about one tank or batch."""

    type: str
    v: Literal[1] = 1
    id: str
    tank_id: str | None = None
    batch_id: str | None = None
    time: datetime | None = None
    hours: float | None = None


class Alert(OutputBase):
    """An alert was raised, acknowledged or cleared. `message` says what was seen, and `advice` what to do."""

    type: Literal["alert"] = "alert"
    time: datetime
    kind: AlertKind
    severity: Severity
    state: AlertState
    message: str
    advice: str
    snoozed_until: datetime | None = None  # of an acknowledgement that lasts only until then
    chiller_id: str | None = None  # of an alert that is about a chiller, and so has no `tank_id`


class Rejected(OutputBase):
    """An input could not be used. It gives the reason, the start of the input's text, and where that came from."""

    type: Literal["rejected"] = "rejected"
    reason: str
    raw: str
    source: str
    event_id: str | None = None  # of the input, if it had one

    @classmethod
    def of(cls, reason: str, raw: str, source: str, event_id: str | None = None, /, **known: object) -> Self:
        """Return the rejection of an input. `known` gives its tank, batch, time and hours, where those are known."""
        raw = raw[:MAX_RAW_LENGTH]
        identity = output_id("rejected", source, reason, raw, *known.values())
        stated = {"reason": reason, "raw": raw, "source": source, "event_id": event_id}
        return cls.model_validate({"id": identity, **stated, **known})


Output = Forecast | Alert | Proposal | Setpoint | Rejected
_OUTPUT: TypeAdapter[Output] = TypeAdapter(Annotated[Output, Field(discriminator="type")])


def parse_output(text: str | bytes) -> Output:
    return _OUTPUT.validate_json(text)
