"""Fits a wine model to batches, and scores it on batches that neither fitting nor the search has seen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fermtwin.twin.errors import InputError
from fermtwin.twin.wine.alcohol import FEWEST_REFERENCES, AlcoholEstimator
from fermtwin.twin.wine.channels import ETHANOL, Wine
from fermtwin.twin.wine.training import no_change, scaled_rmse, windows_of
from fermtwin.twin.wine.tuning import Trial, tune_vlstm
from fermtwin.twin.wine.vlstm import VLstm

FEWEST_BATCHES = 3
SEARCH_SHARE = 0.15  # for the search, and as many again for the test
FEWEST_WINDOWS = 100


@dataclass(frozen=True)
class Fitted:
    """The models fitted to some wines, and the wines held out to test them. A model with too little data is None."""

    estimator: AlcoholEstimator | None
    tuned: tuple[VLstm, list[Trial]] | None
    tested_on: Sequence[Wine]


def fit_wine(
    wines: Sequence[Wine], cells: Sequence[int], layers: Sequence[int], seed: int, progress: Callable[[float], None]
) -> Fitted:
    """Fit the alcohol estimator and tune V-LSTM. The last batches are the test; those before guide the search."""
    if len(wines) < FEWEST_BATCHES:
        raise InputError(f"tuning needs {FEWEST_BATCHES} batches, to hold some out, and these logs have {len(wines)}")
    held_out = max(round(SEARCH_SHARE * len(wines)), 1)
    training = windows_of(wines[: -2 * held_out])
    validation = windows_of(wines[-2 * held_out : -held_out])
    enough_windows = min(len(training.past), len(validation.past)) >= FEWEST_WINDOWS
    estimator = AlcoholEstimator.fit(wines[:-held_out])
    if estimator is None and not enough_windows:
        raise InputError(
            f"nothing to fit: the alcohol estimator needs {FEWEST_REFERENCES} ethanol values taken with a gravity, "
            "and V-LSTM needs days of sensor readings"
        )
    tuned = tune_vlstm(training, validation, cells, layers, seed, progress) if enough_windows else None
    return Fitted(estimator, tuned, wines[-held_out:])


def alcohol_r2(estimator: AlcoholEstimator, wines: Sequence[Wine]) -> float:
    """Return the R² of the estimates against measured ethanol, or NaN with fewer than two measurements."""
    measured = np.concatenate([wine.slots[:, ETHANOL] for wine in wines])
    errors = np.concatenate([estimator.estimate(wine) for wine in wines]) - measured
    known = np.isfinite(errors)
    return float(1 - np.mean(errors[known] ** 2) / measured[known].var()) if known.sum() > 1 else np.nan


def vlstm_errors(networks: Sequence[VLstm], wines: Sequence[Wine]) -> list[float]:
    """Return the RMSE of each network and then of "no change", min-max scaled as the first network was."""
    windows = windows_of(wines)
    span = networks[0].span
    return [scaled_rmse(forecast, windows, span) for forecast in (*(one.forecast for one in networks), no_change)]
