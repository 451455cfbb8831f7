"""`Insight`, what the twin knows of a running batch's brand and instruments, for the page and the API."""

from typing import Self

from pydantic import BaseModel, Field

from fermtwin.twin.batch.batch_twin import BatchTwin
from fermtwin.twin.schema.lessons import Habit
from fermtwin.twin.series.history import UNNAMED
from fermtwin.twin.series.instruments import Instrument, Kind


class UsualRange(BaseModel):
    """The medians of the earlier batches' lowest and highest values."""

    low: float
    high: float


class BrandProfile(BaseModel):
    """What a brand's batches usually do, by those that had ended at this one's pitch. A figure needs three batches."""

    brand: str | None
    batches: int = Field(description="How many of the brand the cellar has learnt from")
    temp_c: UsualRange | None = Field(description="While fermenting")
    ph: UsualRange | None
    final_plato: float | None = Field(description="Where the median of the brand's learnt band ends")


class InstrumentErrors(BaseModel):
    """How far one instrument's gravities can be trusted. Noise and spread are standard deviations."""

    kind: Kind
    sensor_id: str | None = Field(description="A tank's sensors count as one, under the id of the one that leads")
    noise_plato: float
    bias_plato: float | None = Field(description="How much too high it reads. Null until compared with another")
    bias_spread_plato: float | None
    usual: Habit | None = Field(description="How it erred in the cellar's earlier batches")

    @classmethod
    def of(cls, instrument: Instrument, usual: Habit | None) -> Self:
        spread = instrument.bias_spread
        is_named = instrument.kind == "sensor" and instrument.name != UNNAMED.strip()
        if instrument.kind == "sensor" and not is_named:
            usual = None  # The unnamed sensors of earlier batches may have been other devices.
        return cls(
            kind=instrument.kind,
            sensor_id=instrument.name if is_named else None,
            noise_plato=round(instrument.noise, 3),
            bias_plato=None if spread is None else round(instrument.bias, 2),
            bias_spread_plato=None if spread is None else round(spread, 2),
            usual=usual,
        )


class Insight(BaseModel):
    """A running batch's profile, and the errors of each instrument that has measured its gravity."""

    profile: BrandProfile
    instruments: list[InstrumentErrors]

    @classmethod
    def of(cls, batch: BatchTwin) -> Self:
        learnt = batch.profile
        profile = BrandProfile(
            brand=batch.started.brand,
            batches=learnt.batches,
            temp_c=_usual_range(learnt.temp_c),
            ph=_usual_range(learnt.ph),
            final_plato=learnt.band.median[-1] if learnt.band else None,
        )
        instruments = [InstrumentErrors.of(one, learnt.instruments.get(one.name)) for one in batch.series().instruments]
        return cls(profile=profile, instruments=instruments)


def _usual_range(ends: tuple[float, float] | None) -> UsualRange | None:
    return UsualRange(low=ends[0], high=ends[1]) if ends else None
