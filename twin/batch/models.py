"""The trained models that a cellar runs."""

from dataclasses import dataclass, field

from fermtwin.twin.forecast.model import Model, shipped_model
from fermtwin.twin.profiles.memory import CellarMemory
from fermtwin.twin.schema.events import ModelNames
from fermtwin.twin.wine.model import WineModel, shipped_wine_model


@dataclass(frozen=True)
class Models:
    """The forecaster and the wine models. By default they are those that ship."""

    forecaster: Model = field(default_factory=shipped_model)
    wine: WineModel = field(default_factory=shipped_wine_model)
    memory: CellarMemory = field(default_factory=CellarMemory, compare=False)  # A cellar gives its tanks its own.

    @property
    def names(self) -> ModelNames:
        return ModelNames(forecaster=self.forecaster.name, wine=self.wine.name)
