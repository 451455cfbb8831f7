"""What an ended batch teaches its cellar. It travels by value, in a `batch_learnt` input."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from fermtwin.twin.schema.base import Message, Name, Time
from fermtwin.twin.schema.ranges import OgPlato

MOST_POINTS = 48
Hours = Annotated[float, Field(ge=0, le=1e6)]
Value = Annotated[float, Field(ge=-100, le=100)]
Size = Annotated[float, Field(ge=0, le=1_000)]
Ratios = Annotated[list[Size], Field(max_length=MOST_POINTS)]


class FittedCurve(Message):
    """The curve that a batch followed, in days at 20 °C."""

    kind: Name
    fall_days: float = Field(gt=0, le=1_000, description="That its whole fall would take at its peak rate")
    lag_days: float = Field(gt=0, le=1_000)
    rise: float = Field(gt=0, le=100, description="How long it took to gather pace, as a share of the lag")
    decline: float = Field(gt=0, le=100)
    reach: float = Field(gt=0, le=100, description="What its yeast could have fermented, as a share of the fall")
    attenuation: float = Field(ge=0, le=2, description="Apparent, as a share")


class Habit(Message):
    """How one instrument erred in a batch, in °P."""

    noise_plato: Size
    bias_plato: Value | None = Field(default=None, description="Against the samples, if it was compared with any")


class Score(Message):
    """How well a batch was forecast, one, two and four days ahead. Each figure is a mean over those forecasts."""

    error_plato: Size
    inside_share: float = Field(ge=0, le=1)
    golden_error_plato: Size | None = Field(default=None, description="Of the median of the earlier curves")
    outlook_ratios: Ratios = Field(description="Each miss, over the distance to its interval's edge before widening")
    twelve_hour_ratios: Ratios = Field(default=[], description="The same, of a sensor's 12 h forecasts")


class Normal(Message):
    """The values that people have called normal, after an alert about them."""

    attenuation: Value | None = Field(default=None, description="At which it ends, as a share")
    temp_c: tuple[Value, Value] | None = None
    ph: tuple[Value, Value] | None = None


class Lesson(Message):
    """How one batch went."""

    pitched: Time
    og_plato: OgPlato
    by_hand: bool
    hours: list[Hours] = Field(min_length=2, max_length=MOST_POINTS, description="Of its gravities, thinned")
    plato: list[Value]
    curve: FittedCurve | None = Field(default=None, description="None if it had too few gravities, or hardly fell")
    temp_c: tuple[Value, Value] | None = Field(default=None, description="The range that it fermented in")
    ph: tuple[Value, Value] | None = Field(default=None, description="Its lowest and its highest")
    instruments: dict[Name, Habit] = Field(default={}, max_length=MOST_POINTS)
    called_normal: Normal | None = None
    score: Score | None = None

    @model_validator(mode="after")
    def _has_a_gravity_for_each_hour(self) -> Self:
        if len(self.hours) != len(self.plato) or self.hours != sorted(self.hours):
            raise ValueError("hours must rise, and be as many as plato")
        return self
