"""Builds minibatches of labelled forecasts, and the loss that the forecaster is trained on.

An origin is a slot that a forecast starts from. NaN marks a label that does not exist.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from fermtwin.twin.estimate.paths import FINISH_SCALE_H
from fermtwin.twin.forecast.examples import Example
from fermtwin.twin.forecast.features import FEATURE_COUNT
from fermtwin.twin.forecast.network import OUTLOOK_DAYS, QUANTILES, STEPS, Prediction, decode, encode
from fermtwin.twin.forecast.torch_layers import TorchLayers
from fermtwin.twin.series.grid import PH, PLATO, SETPOINT, SLOT_H, SLOTS_PER_DAY

# Each error is divided by its usual size, so near steps, whose errors are smaller, count as much as far ones.
USUAL_ERROR_PLATO = (0.08, 0.3)  # at the first and the last step
PLATO_ERROR_PER_PH = 6
EXTRA_ERROR_PH = 0.01
USUAL_FINISH_ERROR = 0.2  # on the log scale of `Prediction.finish`
USUAL_FINAL_ERROR_PLATO = 0.6

# These weigh the other terms against gravity's next 12 hours.
PH_WEIGHT = 0.5  # as in the paper
FINISH_WEIGHT = 0.7
FINAL_WEIGHT = 0.25
OUTLOOK_WEIGHT = 0.15
NEAR_OUTLOOK_DAYS = 3  # these are counted a second time
HUBER_WEIGHT = 0.25  # of the median's own error, beside the quantile loss


class Minibatch(NamedTuple):
    """Some examples' inputs and labels. Each field after `origins` has a row for every origin of every example."""

    features: Tensor
    style: Tensor
    origins: Tensor
    anchors: Tensor
    plan_c: Tensor
    plato: Tensor
    ph: Tensor
    outlook: Tensor
    final_plato: Tensor
    finish: Tensor
    finish_known: Tensor
    weight: Tensor


def make_minibatch(examples: Sequence[Example], origins: np.ndarray, planned: np.ndarray) -> Minibatch:
    """Pad some examples to one length, and label their origins.

    `origins` has a row of slots for each example, and `planned` says which of them know the coming setpoints.
    """
    features = np.zeros((len(examples), max(len(example.features) for example in examples), FEATURE_COUNT), np.float32)
    for row, example in enumerate(examples):
        features[row, : len(example.features)] = example.features
    labels = [_labels(*row) for row in zip(examples, origins, planned, strict=True)]
    return Minibatch(
        torch.from_numpy(features),
        torch.tensor([example.style for example in examples]),
        torch.from_numpy(origins),
        *(torch.from_numpy(np.concatenate(part).astype(np.float32)) for part in zip(*labels, strict=True)),
    )


def _labels(example: Example, origins: np.ndarray, planned: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return one example's rows of the fields of `Minibatch`, from `anchors` on."""
    truth = np.concatenate([example.truth, np.full((1, example.truth.shape[1]), np.nan)])
    ahead = truth[np.minimum(origins[:, None] + np.arange(1, STEPS + 1), len(truth) - 1)]
    days = origins[:, None] + SLOTS_PER_DAY * np.arange(1, OUTLOOK_DAYS + 1)
    foreseeable = np.where(origins >= example.ends_from_slot, 1, np.nan)
    left_h = np.maximum(example.finish_slot - origins, 0) * SLOT_H
    return (
        example.anchors[origins],
        np.nan_to_num(ahead[..., SETPOINT] - truth[origins, SETPOINT, None]) * planned[:, None],
        ahead[..., PLATO],
        np.where(example.has_ph[origins, None], ahead[..., PH], np.nan),
        np.where(days < len(example.truth), truth[np.minimum(days, len(truth) - 1), PLATO], example.final_plato),
        example.final_plato * foreseeable,
        np.log1p(left_h / FINISH_SCALE_H) * foreseeable,
        np.full(len(origins), np.isfinite(example.final_plato)),
        np.full(len(origins), example.weight),
    )


def predict(network: TorchLayers, batch: Minibatch) -> Prediction:
    """Run the encoder over each whole example, and forecast from its origins."""
    encoded, _ = encode(network, batch.features, batch.style)
    at_origins = encoded.gather(1, batch.origins[..., None].expand(-1, -1, encoded.shape[-1]))
    return decode(network, at_origins.flatten(0, 1), batch.anchors, batch.plan_c)


def loss(prediction: Prediction, batch: Minibatch) -> Tensor:
    """Return the weighted sum of the quantile losses of every output, averaged over the origins."""
    usual_plato = torch.linspace(*USUAL_ERROR_PLATO, STEPS)
    usual_ph = usual_plato / PLATO_ERROR_PER_PH + EXTRA_ERROR_PH
    # The finish of a log that never settled is only known to come later: a later forecast is not wrong.
    unrefuted = (batch.finish_known[:, None] == 0) & (prediction.finish >= batch.finish[:, None])
    finish = torch.where(unrefuted, torch.nan, batch.finish[:, None])
    per_origin = (
        _series_loss(prediction.plato, batch.plato, usual_plato)
        + PH_WEIGHT * _series_loss(prediction.ph, batch.ph, usual_ph)
        + FINISH_WEIGHT * _pinball(prediction.finish, finish) / USUAL_FINISH_ERROR
        + FINAL_WEIGHT * _pinball(prediction.final_plato, batch.final_plato[:, None]) / USUAL_FINAL_ERROR_PLATO
    )
    by_day = _pinball(prediction.outlook, batch.outlook[..., None])
    outlook = by_day[:, :NEAR_OUTLOOK_DAYS].mean(dim=1) + by_day.mean(dim=1)
    # Tanks sampled by hand have a low weight, but depend on the outlook, and most of all on its first days.
    return (per_origin * batch.weight + (OUTLOOK_WEIGHT / batch.weight) * outlook).mean()


def _pinball(quantiles: Tensor, truth: Tensor) -> Tensor:
    """Return the quantile loss, summed over the three quantiles. It is zero where the truth is NaN."""
    levels = quantiles.new_tensor(QUANTILES)
    error = (truth.nan_to_num() - quantiles) * truth.isfinite()
    return torch.maximum(levels * error, (levels - 1) * error).sum(dim=-1)


def _series_loss(quantiles: Tensor, truth: Tensor, usual: Tensor) -> Tensor:
    """Return the loss of a forecast's steps, in units of their usual errors."""
    error = (truth.nan_to_num() - quantiles[..., 1]) * truth.isfinite() / usual
    huber = huber_loss(error, torch.zeros_like(error), reduction="none")
    return (_pinball(quantiles, truth[..., None]) / usual + HUBER_WEIGHT * huber).mean(dim=1)
