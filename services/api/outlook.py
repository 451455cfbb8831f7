"""The endpoints that give the time to a gravity, and the twin's score on this cellar's latest batches."""

from datetime import datetime

from pydantic import BaseModel, Field

from fermtwin.services.api.errors import ApiError
from fermtwin.services.api.requests import NoParameters, Request
from fermtwin.services.queries import canonical_tank_id
from fermtwin.twin.schema.base import Message, Name
from fermtwin.twin.schema.ranges import RANGES


class GravityInTank(Message):
    """The parameters that ask for the time to a gravity."""

    tank_id: Name
    plato: float = Field(ge=RANGES["plato"][0], le=RANGES["plato"][1])


class TimeToGravity(BaseModel):
    """The 5th, 50th and 95th percentiles of when a gravity is reached. One that is not within six weeks is null."""

    tank_id: str
    plato: float
    is_reached: bool = Field(description="It has been measured already. All three times then say when")
    low: datetime | None
    median: datetime | None = Field(description="Null if the batch is not expected to get there")
    high: datetime | None


class RunningScore(BaseModel):
    """The mean error of forecasts one, two and four days ahead, over the cellar's latest ended batches."""

    batches: int = Field(default=0, description="How many were scored. With none, the other fields are null")
    error_plato: float | None = None
    inside_share: float | None = Field(default=None, description="Of the gravities, inside their 90 % intervals")
    golden_error_plato: float | None = Field(default=None, description="Of the median of the earlier batches' curves")
    compared_error_plato: float | None = Field(default=None, description="The twin's, on those same batches")


def get_time_to_gravity(request: Request[GravityInTank]) -> TimeToGravity:
    """Say when a tank's batch will be down to a gravity, or when it was."""
    known = request.queries.tank_ids()
    tank_id = canonical_tank_id(request.parameters.tank_id, known)
    if tank_id not in known:
        raise ApiError.of(404, "there is no such tank", "tank_id")
    return TimeToGravity(tank_id=tank_id, **request.queries.when(tank_id, request.parameters.plato)._asdict())


def get_score(request: Request[NoParameters]) -> RunningScore:
    """Show how well the twin has forecast this cellar's latest batches, beside the golden batch."""
    score = request.queries.score()
    return RunningScore(**score._asdict()) if score else RunningScore()
