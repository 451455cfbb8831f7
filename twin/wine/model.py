"""The wine model, which is the alcohol estimator and V-LSTM together: its file, and its part of a tank's forecast."""

from dataclasses import asdict, fields, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from fermtwin.twin.chemistry.units import ETHANOL_G_L_PER_ABV
from fermtwin.twin.errors import InputError
from fermtwin.twin.formats.model_file import checksum, read_model, write_model
from fermtwin.twin.schema.outputs import WineForecast
from fermtwin.twin.wine.alcohol import AlcoholEstimator
from fermtwin.twin.wine.channels import ETHANOL, NAMES, Wine
from fermtwin.twin.wine.vlstm import FRESH, WINDOW, VLstm

WINE_KIND = "wine"
VERSION = 1
SHIPPED_WINE_MODEL = Path(__file__).with_name("shipped.safetensors")
_DIGITS = dict(zip(NAMES, (1, 3, 2, 5, 2, 1), strict=True))
_NEVER_NEGATIVE = ("co2_g_l", "biomass_g_l", "ethanol_g_l")


class WineModel:
    """A fitted alcohol estimator and V-LSTM, named by the checksum of their weights."""

    def __init__(self, estimator: AlcoholEstimator, network: VLstm, about: dict[str, Any] | None = None) -> None:
        self.estimator = estimator
        self.network = network
        self.about = about or {}
        self._weights = {**asdict(estimator), **network.weights}
        self.name = f"wine-{checksum(self._weights)}"

    def save(self, path: Path) -> None:
        write_model(path, WINE_KIND, VERSION, self._weights, self.about)

    def forecast(self, wine: Wine) -> WineForecast:
        """Forecast the next 12 h from the last day. The estimate stands in for alcohol where none is being measured."""
        missing_slots = max(WINDOW - len(wine.slots), 0)
        past = np.pad(wine.slots[-WINDOW:], ((missing_slots, 0), (0, 0)), constant_values=np.nan)
        estimates = self.estimator.estimate(replace(wine, slots=past))
        if np.isnan(past[-FRESH:, ETHANOL]).all():
            past[:, ETHANOL] = estimates
        future = self.network.forecast(past[None])[0]
        ahead = {}
        for name, values in zip(NAMES, future.T, strict=True):
            if np.isfinite(values).all():
                bounded = np.maximum(values, 0) if name in _NEVER_NEGATIVE else values
                ahead[name] = bounded.round(_DIGITS[name]).tolist()
        fresh = estimates[-FRESH:][np.isfinite(estimates[-FRESH:])]
        abv_percent = round(float(fresh[-1]) / ETHANOL_G_L_PER_ABV, 1) if len(fresh) else None
        return WineForecast(abv_percent=abv_percent, model=self.name, **ahead)


def load_wine_model(path: Path) -> WineModel:
    stored, about = read_model(path, WINE_KIND, VERSION)
    weights = dict(stored)
    try:
        estimator = AlcoholEstimator(*(weights.pop(field.name) for field in fields(AlcoholEstimator)))
        network = VLstm(weights)
    except (KeyError, IndexError, ValueError):
        raise InputError(f"{path.name} is damaged: its weights do not fit the network") from None
    return WineModel(estimator, network, about)


@cache
def shipped_wine_model() -> WineModel:
    return load_wine_model(SHIPPED_WINE_MODEL)
