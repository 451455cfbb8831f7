"""Reference bands, which say where a brand's gravity usually lies at each hour, and the file that holds them."""

import math
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, ValidationError, model_validator

from fermtwin.twin.errors import InputError, explain
from fermtwin.twin.schema.base import Message, Name
from fermtwin.twin.schema.outputs import Interval

MAX_REFERENCES_BYTES = 20_000_000
Plato = Annotated[float, Field(ge=-100, le=100)]
Line = Annotated[list[Plato], Field(min_length=2, max_length=200)]
Hours = Annotated[float, Field(ge=0, le=1e5)]


class ConditioningHours(Interval, extra="forbid"):
    """How long a brand's batches stay in the tank after their gravity has settled."""

    low: Hours
    median: Hours
    high: Hours


class Reference(Message):
    """The band, in °P, that holds 99 % of a brand's gravities.

    It runs in straight lines between its points, and says nothing after the last.
    """

    batches: int = Field(ge=1)
    hours: list[Hours]
    low: Line
    median: Line
    high: Line
    highest_final_plato: Plato | None = None  # a batch that settles above this has stopped short
    kept_hours: ConditioningHours | None = None  # how long its batches stay in the log once their gravity has settled

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not len(self.hours) == len(self.low) == len(self.median) == len(self.high):
            raise ValueError("hours, low, median and high must be equally long")
        if any(later < earlier for earlier, later in pairwise(self.hours)):
            raise ValueError("hours must rise")
        return self

    def free_hours(self, finish: Interval) -> Interval:
        """Return when a batch with that finish leaves its tank. The two spreads are taken to be independent."""
        kept = self.kept_hours or ConditioningHours(low=0, median=0, high=0)
        median = finish.median + kept.median
        below = math.hypot(finish.median - finish.low, kept.median - kept.low)
        above = math.hypot(finish.high - finish.median, kept.high - kept.median)
        return Interval(low=median - below, median=median, high=median + above)

    def edges(self, hours: float) -> tuple[float, float]:
        """Return the band's low and high gravity at a batch hour."""
        return float(np.interp(hours, self.hours, self.low)), float(np.interp(hours, self.hours, self.high))


class References(Message):
    """The reference bands of a cellar's brands, as `fermtwin fit` writes them."""

    v: Literal[1] = 1
    brands: dict[Name, Reference] = Field(default_factory=dict)
    # By brand, the labels of the batches that its band was fitted on. A file from release 0.1.0 has none.
    fitted_on: dict[Name, list[Name]] = Field(default_factory=dict)

    def of(self, brand: str | None) -> Reference | None:
        """Return a brand's band, whatever the case of its name, or None."""
        wanted = (brand or "").casefold()
        return next((band for name, band in self.brands.items() if name.casefold() == wanted), None)


def load_references(path: Path) -> References:
    if path.stat().st_size > MAX_REFERENCES_BYTES:
        raise InputError(f"{path.name}: a file of reference bands may have at most {MAX_REFERENCES_BYTES:,} bytes")
    try:
        return References.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(f"{path.name} does not hold reference bands from `fermtwin fit`: {explain(error)}") from None
