"""The input events, which are everything that can change a tank, and their JSON form."""

from datetime import datetime, timedelta
from itertools import pairwise
from typing import Annotated, Any, Literal, Self, Union, get_args

from pydantic import Discriminator, Field, JsonValue, Tag, TypeAdapter, ValidationError, model_validator

from fermtwin.twin.chemistry.units import Units, plato_from_hydrometer
from fermtwin.twin.errors import InputError, explain
from fermtwin.twin.schema.base import Message, Name, Text, Time
from fermtwin.twin.schema.cooling import (
    MAX_CHILLER_TANKS,
    MAX_TANK_NAMES_BYTES,
    LoadForecast,
    NamedTanks,
    PlannedBrew,
    Shortage,
    TimeZone,
)
from fermtwin.twin.schema.lessons import Lesson
from fermtwin.twin.schema.outputs import AlertKind, PlanPoint, Stage, TeachableKind
from fermtwin.twin.schema.ranges import LAB_RANGES, RANGES, Celsius, OgPlato, Ph, Plato, SugarGL, within
from fermtwin.twin.schema.ranges import Amount as Amount
from fermtwin.twin.schema.ranges import AmountUnit as AmountUnit
from fermtwin.twin.schema.recipe import Product, Recipe
from fermtwin.twin.schema.references import Reference

MAX_INPUT_BYTES = 16_384
MAX_HANDOVER_PARTS = 500
MAX_CHANNELS = 20  # that an alert is delivered by
DIACETYL_LIMIT_MG_L = 0.1  # where a lager starts to taste of butter
USUAL_CALIBRATION_C = 20.0  # of a hydrometer
LONGEST_APPROVAL = timedelta(hours=12)
LONGEST_SNOOZE = timedelta(days=7)
FURTHEST_BOOKING = timedelta(days=400)
Method = Literal["hydrometer", "density_meter", "refractometer", "nir"]
AdditionKind = Literal["sugar", "fruit", "dry_hop", "nutrient", "yeast", "water", "other"]
Operation = Literal["spund", "harvest_yeast", "crash", "press"]
PitchRateUnit = Literal["million_cells_per_ml_per_plato", "million_cells_per_ml", "g_per_hl"]
SAMPLED = (
    "plato",
    "temp_c",
    "ph",
    "diacetyl_mg_l",
    "diacetyl_passed",
    "nitrogen_mg_l",
    "sugar_g_l",
    "abv_percent",
    "real_extract_plato",
    "og_plato",
)
Mode = Literal["off", "advise", "approve", "automatic"]
DISARMED_MODES = ("off", "advise")


class Event(Message):
    """Any input. `type` names its kind, and `v` is the version of its schema."""

    type: str
    v: Literal[1] = 1
    time: Time


class TankEvent(Event):
    """An input that is about one tank."""

    tank_id: Name
    event_id: Name | None = None
    batch_id: Name | None = Field(default=None, description="The batch that it is meant for. Any other refuses it")

    def measured(self) -> dict[str, float]:
        """Return the fields of RANGES that this event has a value for."""
        fields = self.__dict__
        return {name: value for name in RANGES if (value := fields.get(name)) is not None}


class Relay(Message):
    """Marks an action that one batch's record has passed to another's, after a split or a blend."""

    record_id: Name  # of the sender
    tank_id: Name  # where the sender is
    to_record_id: Name | None = Field(default=None, description="By default, it is for the sender's children")
    undo: dict[str, JsonValue] | None = Field(default=None, description="What to send back, if it is refused")

    @property
    def is_answer(self) -> bool:
        """Whether it puts back a change that another tank has refused."""
        return self.to_record_id == self.record_id


class Action(TankEvent):
    """Something that a person did to a tank. `by` names the person."""

    by: Name | None = None
    in_group: bool | None = Field(default=None, description="A repeat of it is dropped even if it was refused")
    imported: bool | None = Field(default=None, description="It came from a sheet, and a later import may change it")
    relay: Relay | None = Field(default=None, description="Only a worker sets it")


class EntryEvent(Action):
    """An action that becomes an entry in its batch's record, where it can be amended or withdrawn."""

    note: Text | None = None


class Reading(TankEvent):
    """What a sensor or a tank's controller measured at one time.

    Any number is accepted here. The tank rejects those that are out of range, since they tell it of a faulty sensor.
    """

    type: Literal["reading"] = "reading"
    sensor_id: Name | None = None
    plato: float | None = None
    temp_c: float | None = None
    ph: float | None = None
    setpoint_c: float | None = None
    remote: bool | None = None
    pressure_bar: float | None = None
    co2_ppm: float | None = None
    ethanol_ppm: float | None = None
    ethanol_g_l: float | None = None
    biomass_g_l: float | None = None
    battery_v: float | None = None
    battery_percent: float | None = None

    @model_validator(mode="after")
    def _has_a_value(self) -> Self:
        if self.remote is None and not self.measured():
            raise ValueError(f"a reading needs a value in one of {', '.join(RANGES)}")
        return self


class Sample(EntryEvent):
    """A measurement by hand, which corrects the tank's sensors of gravity and pH.

    `plato` is what the instrument showed, so a refractometer's is its raw °Bx. `temp_c` is the tank's temperature.
    """

    type: Literal["sample"] = "sample"
    method: Method = "hydrometer"
    plato: Plato | None = None
    temp_c: Celsius | None = None
    ph: Ph | None = None
    diacetyl_mg_l: float | None = within(
        LAB_RANGES["diacetyl_mg_l"], default=None, description="Total, with its precursor"
    )
    diacetyl_passed: bool | None = Field(default=None, description="A forced test, by smell")
    nitrogen_mg_l: float | None = within(
        LAB_RANGES["nitrogen_mg_l"], default=None, description="That yeast can take up"
    )
    sugar_g_l: SugarGL | None = Field(default=None, description="Residual. A result under zero is taken as zero")
    abv_percent: float | None = Field(default=None, ge=0, le=25)
    real_extract_plato: float | None = Field(default=None, ge=0, le=RANGES["plato"][1])
    og_plato: OgPlato | None = Field(default=None, description="As the beer itself now tells it")
    wort_correction_factor: float | None = Field(
        default=None, ge=0.9, le=1.2, description="Divides a refractometer's reading. About 1.04 for wort"
    )
    hydrometer_temp_c: float | None = Field(
        default=None, ge=-5, le=60, description="The sample's temperature when a hydrometer was read in it"
    )
    calibration_temp_c: float | None = Field(
        default=None, ge=4, le=30, description="At which that hydrometer reads true. 20 °C by default"
    )

    @property
    def corrected_plato(self) -> float | None:
        """The gravity after the corrections stated for its instrument. A refractometer's still includes the alcohol."""
        if self.plato is None:
            return None
        if self.wort_correction_factor is not None:
            return round(self.plato / self.wort_correction_factor, 2)
        if self.hydrometer_temp_c is not None:
            calibrated_at_c = self.calibration_temp_c or USUAL_CALIBRATION_C
            return round(plato_from_hydrometer(self.plato, self.hydrometer_temp_c, calibrated_at_c), 2)
        return self.plato

    @property
    def failed_diacetyl(self) -> bool:
        """Whether the sample failed a forced test, or measured too much diacetyl."""
        return self.diacetyl_passed is False or (self.diacetyl_mg_l or 0) > DIACETYL_LIMIT_MG_L

    @model_validator(mode="after")
    def _has_a_value(self) -> Self:
        if all(getattr(self, name) is None for name in SAMPLED):
            raise ValueError(f"a sample needs a value in one of {', '.join(SAMPLED)}")
        return self

    @model_validator(mode="after")
    def _corrections_fit_the_instrument(self) -> Self:
        instrument = self.method if self.plato is not None else None
        if self.wort_correction_factor is not None and instrument != "refractometer":
            raise ValueError("a wort correction factor needs a refractometer's reading")
        if self.hydrometer_temp_c is not None and instrument != "hydrometer":
            raise ValueError("a hydrometer's temperature needs a hydrometer's reading")
        if self.calibration_temp_c is not None and self.hydrometer_temp_c is None:
            raise ValueError("a calibration temperature needs the temperature at which the hydrometer was read")
        plato = self.corrected_plato
        low, high = RANGES["plato"]
        if plato is not None and not low <= plato <= high:
            raise ValueError(f"the corrected gravity, {plato:g} °P, must lie between {low:g} and {high:g}")
        return self


class Addition(EntryEvent):
    """Something was added to a running batch, such as sugar, fruit or dry hops."""

    type: Literal["addition"] = "addition"
    kind: AdditionKind
    name: Name | None = Field(default=None, description="What it was, such as a hop's variety")
    amount: Amount | None = Field(default=None, description="How much went in, as it was weighed or measured")
    amount_unit: AmountUnit | None = None
    extract_kg: Amount | None = Field(default=None, description="The sugar in it")
    volume_l: Amount | None = None

    @model_validator(mode="after")
    def _amount_has_a_unit(self) -> Self:
        if (self.amount is None) != (self.amount_unit is None):
            raise ValueError("give both amount and amount_unit, or neither")
        return self


class Fill(EntryEvent):
    """More wort or must went into a running batch."""

    type: Literal["fill"] = "fill"
    volume_l: Amount
    og_plato: OgPlato


class Transfer(EntryEvent):
    """Beer leaves the tank, with its record: all of it, unless a volume is given, which splits the batch."""

    type: Literal["transfer"] = "transfer"
    to_tank_id: Name | None = None
    volume_l: Amount | None = None
    to_batch_id: Name | None = Field(
        default=None, description="The batch that it becomes there. If that is running there, it is blended in"
    )


class Note(EntryEvent):
    """Something that a person wrote down about the batch."""

    type: Literal["note"] = "note"
    note: Text
    operation: Operation | None = Field(default=None, description="The cellar work that it records, which does a task")
    stage: Stage | None = Field(default=None, description="The stage that the batch is in from now")
    normal: TeachableKind | None = Field(
        default=None, description="A kind of alert whose cause is normal for this beer"
    )

    @property
    def affects_judgement(self) -> bool:
        """Whether the twin judges by it."""
        return bool(self.operation or self.stage or self.normal)


class Amendment(Action):
    """A person corrects an entry, or brings back one that was withdrawn. `time` is when they did so."""

    type: Literal["amendment"] = "amendment"
    entry_id: Name = Field(description="The entry's `event_id`, or the id that the record gave it if it had none")
    changes: dict[str, JsonValue] = Field(default={}, description="The fields that change. Null empties one")


class Withdrawal(Action):
    """A person takes an entry back. It stays in the record, marked, and no longer counts."""

    type: Literal["withdrawal"] = "withdrawal"
    entry_id: Name


class Acknowledgement(Action):
    """A person has seen the tank's active alert of this kind. With `until`, they snooze it."""

    type: Literal["acknowledgement"] = "acknowledgement"
    kind: AlertKind
    until: Time | None = Field(default=None, description="It is raised again then, if it still stands")
    note: Text | None = Field(default=None, description="The reason, which a snooze needs")

    @model_validator(mode="after")
    def _snooze_is_bounded(self) -> Self:
        if self.until and not (self.note and self.time < self.until <= self.time + LONGEST_SNOOZE):
            raise ValueError(f"a snooze needs a note, and must end within the next {LONGEST_SNOOZE.days} days")
        return self


class ReadingStruck(Action):
    """A person marks as wrong what was read or sampled at `reading_time`, or from then to `until`."""

    type: Literal["reading_struck"] = "reading_struck"
    reading_time: Time
    until: Time | None = None
    sensor_id: Name | None = Field(default=None, description="By default every sensor, and samples")

    def covers(self, time: datetime) -> bool:
        return self.reading_time <= time <= (self.until or self.reading_time)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.until is not None and self.until < self.reading_time:
            raise ValueError("until must not come before reading_time")
        return self


class BatchStarted(EntryEvent):
    """A batch was pitched. Its `hours` count from this event's time."""

    type: Literal["batch_started"] = "batch_started"
    batch_id: Name
    product: Product | None = None
    brand: Name | None = None
    style: Name | None = None
    og_plato: OgPlato | None = None
    volume_l: Amount | None = None
    yeast_strain: Name | None = None
    yeast_generation: int | None = Field(default=None, ge=0, le=1_000)
    pitch_rate: Amount | None = None
    pitch_rate_unit: PitchRateUnit | None = Field(default=None, description="By default million cells per mL and °P")
    recipe: Recipe | None = None
    reference: Reference | None = None
    moved_in: Time | None = Field(default=None, description="When it came from another tank")
    hopped_hours: float | None = Field(default=None, ge=0, description="When it was dry-hopped there")
    dry_plato: float | None = Field(default=None, description="To which it must fall, by a sugar analysis there")


class BatchEnded(EntryEvent):
    """The tank's batch is over, and the twin stops following it."""

    type: Literal["batch_ended"] = "batch_ended"
    replaced_by: Name | None = Field(default=None, description="The record that took its tank. Only a worker sets it")


class ModeSet(Action):
    """A person chooses how far the twin may control the tank's temperature."""

    type: Literal["mode_set"] = "mode_set"
    mode: Mode

    @property
    def disarms(self) -> bool:
        """Whether it ends all commands, which nothing may hold up or undo."""
        return self.mode in DISARMED_MODES


class Approval(Action):
    """A person approves a plan of temperatures, which the twin may command until a time."""

    type: Literal["approval"] = "approval"
    plan: list[PlanPoint] = Field(min_length=1, max_length=64)
    until: Time
    proposal_id: Name | None = None

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        _check_plan(self.plan, self.until - self.time)
        return self


def _check_plan(plan: list[PlanPoint], lasts: timedelta) -> None:
    if not timedelta(0) < lasts <= LONGEST_APPROVAL:
        raise ValueError("until must lie within the next 12 h")
    if any(later.hours <= earlier.hours for earlier, later in pairwise(plan)):
        raise ValueError("the plan's hours must rise")


class Decline(Action):
    """A person declines a proposal, which can then no longer be approved."""

    type: Literal["decline"] = "decline"
    proposal_id: Name


class CrashApproval(Action):
    """A person lets the recipe's cold crash begin once the steps before it are over."""

    type: Literal["crash_approval"] = "crash_approval"
    waive_diacetyl: bool = False


class TankBooked(Action):
    """A person says when a tank is needed, perhaps for a planned brew. A later event with its id changes a booking."""

    type: Literal["tank_booked"] = "tank_booked"
    booking_id: Name
    needed_at: Time | None = Field(default=None, description="When it must be empty and clean. Null cancels it")
    cleaning_hours: float = Field(default=4, ge=0, le=240, description="It must be empty this long before")
    brew: PlannedBrew | None = None
    note: Text | None = None

    @model_validator(mode="after")
    def _is_ahead(self) -> Self:
        if self.needed_at and not self.time < self.needed_at <= self.time + FURTHEST_BOOKING:
            raise ValueError(f"needed_at: must lie within the next {FURTHEST_BOOKING.days} days")
        return self


class ChillerSet(Event):
    """A chiller cools these tanks, and no others. It goes to every partition. With no tanks, it has been taken out."""

    type: Literal["chiller_set"] = "chiller_set"
    chiller_id: Name
    capacity_kw: float = Field(gt=0, le=1e6, description="Of cooling, and not of electricity")
    tanks: list[Name] = Field(max_length=MAX_CHILLER_TANKS)
    prices: list[Annotated[float, Field(ge=-1e9, le=1e9)]] | None = Field(
        default=None, min_length=24, max_length=24, description="Of power, in any unit, for each hour from midnight"
    )
    time_zone: TimeZone = Field(default="UTC", description="Of those hours")
    room_c: Celsius = Field(default=18.0, description="The air around the tanks")
    event_id: Name | None = None
    by: Name | None = None

    @model_validator(mode="after")
    def _names_each_tank_once(self) -> Self:
        if len(set(self.tanks)) < len(self.tanks):
            raise ValueError("tanks: a tank is named twice")
        if len("".join(self.tanks).encode()) > MAX_TANK_NAMES_BYTES:
            raise ValueError(f"tanks: their names may have {MAX_TANK_NAMES_BYTES:,} bytes in all")
        return self


class ChillerPlanned(Event):
    """A chiller's forecast load, and what is wrong with it. The planner writes it to the partition of `chiller_id`."""

    type: Literal["chiller_planned"] = "chiller_planned"
    chiller_id: Name
    basis: int = Field(description="A checksum of the chiller's setting and its tanks' courses")
    capacity_kw: float
    time_zone: TimeZone
    load: LoadForecast | None = Field(default=None, description="None while no tank has a batch with a volume")
    shortage: Shortage | None = None
    failed_tanks: NamedTanks = Field(default=[], description="Those whose warming shows that it has failed")
    without_volume: NamedTanks = Field(default=[], description="Their batches count as the size of the others")
    wall_per_h: dict[Name, Annotated[float, Field(gt=0, lt=1)]] = Field(
        default={}, max_length=MAX_CHILLER_TANKS, description="How fast each tank has been seen to near the room"
    )


class Allocation(TankEvent):
    """The temperatures that a chiller's plan asks of one tank. Only the planner writes it."""

    type: Literal["allocation"] = "allocation"
    chiller_id: Name
    basis: Name = Field(description="The tank's course that it was planned for. A tank that has left that drops it")
    plan: list[PlanPoint] = Field(max_length=64, description="With none, the tank goes on by itself")
    until: Time
    is_for_price: bool = False

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        _check_plan(self.plan, self.until - self.time)
        return self


class Tick(Event):
    """Time has passed, whether or not any tank reported. With `accepted`, a person confirms a time that looks wrong."""

    type: Literal["tick"] = "tick"
    accepted: bool = False
    by: Name | None = None


class InputsLost(Event):
    """The worker reports a gap in this partition's log. With `accepted`, a person confirms that it is dealt with."""

    type: Literal["inputs_lost"] = "inputs_lost"
    cause: str = Field(default="Inputs are missing", max_length=300)
    accepted: bool = False
    by: Name | None = None


class Delivery(Event):
    """An alert was sent to people, or could not be. It goes to the alert's partition, and waits for no tick."""

    type: Literal["delivery"] = "delivery"
    tank_id: Name | None = None
    alert_id: Name
    channel: Name
    error: str | None = Field(default=None, max_length=300)


class ModelNames(Message):
    """The names of the trained models that the twin runs."""

    forecaster: Name
    wine: Name


class SettingsChanged(Event):
    """The cellar's units or models have changed. It goes to every partition, as a tick does."""

    type: Literal["settings_changed"] = "settings_changed"
    units: Units
    models: ModelNames | None = None


class BatchLearnt(Event):
    """What the cellar has learnt from a batch that ended at `time`. It goes to every partition, as a tick does."""

    type: Literal["batch_learnt"] = "batch_learnt"
    record_id: Name
    revision: int = Field(ge=0, description="Of the record. A later one takes the place of an earlier")
    brand: Name | None = None
    style: Name | None = None
    yeast_strain: Name | None = None
    lesson: Lesson | None = Field(default=None, description="With none, the batch teaches nothing")


def _type_of(value: Any) -> str:
    """Return the type of a parsed message or of an event. One that states none is a reading."""
    if isinstance(value, dict):
        return str(value.get("type", "reading"))
    return str(getattr(value, "type", "reading"))


class Handover(TankEvent):
    """One part of a batch's record on its way to another tank. Only a worker writes it."""

    type: Literal["handover"] = "handover"
    handover_id: Name
    checksum: int = Field(description="Of the whole, so that the parts of two attempts are never mixed")
    part: int = Field(ge=0)
    parts: int = Field(ge=1, le=MAX_HANDOVER_PARTS)
    data: str


EntryInput = Sample | Addition | Fill | Note | Transfer | BatchStarted | BatchEnded
Correction = Amendment | Withdrawal | ReadingStruck
RecordInput = Reading | EntryInput | Correction  # all that can change a batch's record
ControlInput = Acknowledgement | ModeSet | Approval | Decline | CrashApproval | TankBooked
TankInput = RecordInput | ControlInput | Handover | Allocation


class PastBatch(Event):
    """Events for a batch that no tank holds any longer: history from a sheet, or corrections to it.

    The twin ignores it, and the archive applies it. It goes to the partition of the batch's last tank.
    """

    type: Literal["past_batch"] = "past_batch"
    event_id: Name
    record_id: Name = Field(description="A record that the archive lacks begins with a `batch_started`")
    events: list[Annotated[RecordInput, Field(discriminator="type")]] = Field(min_length=1)


class EventGroup(Event):
    """Events that must all reach their tanks, in one message, which is stored whole or not at all.

    The twin ignores it. The worker that reads it writes each of its events to the log, and a tank drops a repeat.
    """

    type: Literal["event_group"] = "event_group"
    events: list[Annotated[TankInput, Field(discriminator="type")]] = Field(min_length=1)

    @model_validator(mode="after")
    def _have_ids(self) -> Self:
        if any(event.event_id is None for event in self.events):
            raise ValueError("each event of a group needs an event_id")
        return self


ChillerInput = ChillerSet | ChillerPlanned
Input = TankInput | Tick | SettingsChanged | InputsLost | Delivery | EventGroup | PastBatch | BatchLearnt | ChillerInput

_TAGGED: Any = tuple(Annotated[event, Tag(event.model_fields["type"].default)] for event in get_args(Input))
_INPUT: TypeAdapter[Input] = TypeAdapter(Annotated[Union[_TAGGED], Discriminator(_type_of)])  # noqa: UP007


def parse_input(text: str | bytes) -> Input:
    """Turn one JSON message into an event, or raise `InputError` with the reason."""
    if len(text) > MAX_INPUT_BYTES:
        raise InputError(f"message too large: {len(text):,} bytes, and the limit is {MAX_INPUT_BYTES:,}")
    try:
        return _INPUT.validate_json(text, strict=True)
    except ValidationError as error:
        raise InputError(explain(error, skip=1)) from None


def to_json(event: Event) -> str:
    return event.model_dump_json(exclude_none=True)
