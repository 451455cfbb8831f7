"""A recipe: the brewer's own temperatures, the limits around them, what to expect, and what to do."""

from typing import Annotated, Literal, Self

from pydantic import Field, ValidationInfo, model_validator

from fermtwin.twin.chemistry.units import Units
from fermtwin.twin.schema.base import AnyCase, Message, Name
from fermtwin.twin.schema.outputs import Stage, TaskAction
from fermtwin.twin.schema.ranges import Amount, AmountUnit, OgPlato, Ph, Plato

Product = Literal["beer", "wine", "wash"]

CRASH_BELOW_C = 7.0  # a step this far under an earlier one stops the yeast, whatever it is called
SLOWEST_RAMP_C_PER_H = 0.01
USUAL_RAMP_C_PER_H = 0.5
Ramp = Annotated[float, Field(ge=SLOWEST_RAMP_C_PER_H, le=20)]
Hours = Annotated[float, Field(gt=0, le=24 * 120)]
Attenuation = Annotated[float, Field(ge=2, le=125, description="Apparent")]
TANK_C = (-5.0, 50.0)  # the coldest and warmest that a recipe may ask for
MAX_STEPS = 20
MAX_TASKS = 20
TRIGGERS = ("plato", "attenuation_percent", "stage", "day")  # the fields that can say when a task falls due


class Step(Message):
    """One step of a recipe's temperature schedule.

    It ends once each of `hours`, `attenuation_percent` and `stable_hours` that it gives is met, or when it times out.
    """

    kind: Annotated[Literal["hold", "ramp", "free_rise", "rest", "crash"], AnyCase]
    temp_c: float
    min_c: float | None = None
    max_c: float | None = None
    max_ramp_c_per_h: Ramp | None = None
    hours: Hours | None = None
    attenuation_percent: Attenuation | None = None
    stable_hours: Annotated[float, Field(ge=6, le=240)] | None = None
    timeout_hours: Hours | None = None

    @property
    def needs_gravity(self) -> bool:
        return self.attenuation_percent is not None or self.stable_hours is not None

    @model_validator(mode="after")
    def _can_end(self) -> Self:
        if self.needs_gravity and self.timeout_hours is None:
            raise ValueError("timeout_hours: a step that waits on gravity needs one, in case the sensor dies")
        if self.kind == "ramp" and self.hours is None:
            raise ValueError("hours: a ramp needs its length")
        return self


class Task(Message):
    """Something that a person is to do to a batch, at one of a gravity, an attenuation, a stage or a day."""

    action: Annotated[TaskAction, AnyCase]
    name: Name | None = Field(default=None, description="What to add, such as a hop's variety, or any other detail")
    amount: Amount | None = Field(default=None, description="How much to add")
    amount_unit: AmountUnit | None = None
    plato: Plato | None = None
    attenuation_percent: Attenuation | None = None
    stage: Annotated[Stage | None, AnyCase] = None
    day: float | None = Field(default=None, ge=0, le=365, description="Days after the pitch")

    @property
    def trigger(self) -> tuple[str, float | str]:
        """The name and the value of the field that says when it falls due."""
        return next((name, value) for name in TRIGGERS if (value := getattr(self, name)) is not None)

    @model_validator(mode="after")
    def _can_fall_due(self) -> Self:
        if sum(getattr(self, name) is not None for name in TRIGGERS) != 1:
            raise ValueError(f"say when it falls due, by exactly one of {', '.join(TRIGGERS)}")
        if (self.amount is None) != (self.amount_unit is None):
            raise ValueError("give both amount and amount_unit, or neither")
        return self


class Recipe(Message):
    """The brewer's temperatures for a batch, the limits that the twin must keep to, what to expect and to do."""

    temp_c: float
    min_c: float
    max_c: float
    max_ramp_c_per_h: Ramp = USUAL_RAMP_C_PER_H
    aim: Annotated[Literal["follow", "speed"], AnyCase] = "follow"
    jacket: Annotated[Literal["heating-and-cooling", "cooling-only", "none"] | None, AnyCase] = None
    attenuation_percent: Attenuation | None = None
    finish_hours: Hours | None = Field(default=None, description="When gravity usually comes within 0.3 °P of its end")
    min_ph: Ph | None = None
    max_ph: Ph | None = None
    steps: list[Step] = Field(default_factory=list, max_length=MAX_STEPS)
    og_plato: OgPlato | None = Field(default=None, description="The original gravity that is aimed for")
    yeast_strain: Name | None = None
    product: Annotated[Product | None, AnyCase] = Field(default=None, description="For a batch that names none")
    # An event with no id is known by its JSON, which must stay the same for a recipe that was stored without tasks.
    tasks: list[Task] = Field(default_factory=list, max_length=MAX_TASKS, exclude_if=lambda tasks: not tasks)

    @property
    def final_plato(self) -> float | None:
        """The final gravity that follows from the original gravity and the attenuation."""
        if self.og_plato is None or self.attenuation_percent is None:
            return None
        return self.og_plato * (1 - self.attenuation_percent / 100)

    def limits_c(self, step: Step) -> tuple[float, float]:
        """Return the lowest and highest temperature during a step: its own limits, or else the recipe's."""
        lowest_c = step.temp_c if step.kind == "crash" else self.min_c
        low_c = lowest_c if step.min_c is None else step.min_c
        high_c = self.max_c if step.max_c is None else step.max_c
        return low_c, high_c

    @model_validator(mode="after")
    def _consistent(self, info: ValidationInfo) -> Self:
        """Check that the temperatures lie within their limits, and that the steps can follow each other.

        A file's reader passes its `Units` as the context, so that an error uses the file's own units.
        """
        units = info.context or Units()

        def check(place: str, name: str, value_c: float, low_c: float, high_c: float) -> None:
            if not low_c <= value_c <= high_c:
                field = f"{place}{name}_{units.temp_unit}"
                limits = f"{units.temp(low_c)} and {units.temp(high_c)}"
                raise ValueError(f"{field}: {units.temp(value_c)} must lie between {limits}")

        check("", "min", self.min_c, *TANK_C)
        check("", "max", self.max_c, self.min_c, TANK_C[1])
        check("", "temp", self.temp_c, self.min_c, self.max_c)
        for number, step in enumerate(self.steps):
            place = f"steps #{number + 1}: "
            last = number == len(self.steps) - 1
            low_c, high_c = self.limits_c(step)
            floor_c = TANK_C[0] if step.kind == "crash" else self.min_c
            check(place, "temp", step.temp_c, floor_c, self.max_c)
            check(place, "min", low_c, floor_c, step.temp_c)
            check(place, "max", high_c, step.temp_c, self.max_c)
            warmest_c = max([self.temp_c, *(earlier.temp_c for earlier in self.steps[:number])])
            if step.kind != "crash" and step.temp_c < warmest_c - CRASH_BELOW_C:
                raise ValueError(
                    f"{place}kind: {units.temp(step.temp_c)} after {units.temp(warmest_c)} must be a crash"
                )
            if step.kind == "crash" and (number == 0 or not last):
                raise ValueError(f"{place}kind: a crash comes last, after at least one other step")
            if not last and step.hours is None and not step.needs_gravity:
                raise ValueError(f"{place}hours: say when the step ends, by hours, attenuation_percent or stable_hours")
        return self
