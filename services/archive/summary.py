"""`ArchivedBatch`, the facts of one batch and a few figures of how it fermented."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field

from fermtwin.twin.schema.recipe import Product


class ArchivedBatch(BaseModel):
    """One batch at a glance. A figure is None if the batch's measurements do not show it."""

    model_config = ConfigDict(frozen=True)

    record_id: str = Field(description="It is unique, which a `batch_id` need not be")
    batch_id: str
    brand: str | None = None
    style: str | None = None
    product: Product | None = None
    yeast_strain: str | None = None
    yeast_generation: int | None = None
    tank_ids: list[str] = Field(description="The tanks that it has been in, in order")
    pitched: datetime
    ended: datetime | None = Field(default=None, description="Null while it is running")
    og_plato: float | None = Field(default=None, description="With what was added later")
    final_plato: float | None = Field(default=None, description="Its last gravity, once it has ended")
    abv_percent: float | None = Field(default=None, description="Once it has ended")
    lag_h: float | None = Field(default=None, description="Until its gravity had fallen by 0.5 °P")
    peak_plato_per_day: float | None = Field(default=None, description="The most that its gravity fell in 24 hours")
    days_to_finish: float | None = Field(default=None, description="Until it was within 0.3 °P of its final gravity")
    days_in_tank: float | None = Field(default=None, description="From its pitch to its end, in all its tanks")
    volume_l: float | None = None
    parent_ids: list[str] = Field(default=[], description="The records that it was split from or blended from")
    child_ids: list[str] = Field(default=[], description="The records that its beer became or joined")
