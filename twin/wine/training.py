"""Trains V-LSTM on windows cut from some wines, and scores it on others."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.forecast.network import STEPS
from fermtwin.twin.forecast.torch_layers import TorchLayers
from fermtwin.twin.wine.channels import Wine
from fermtwin.twin.wine.vlstm import CHANNEL_COUNT, FRESH, USUAL_CHANGE, WINDOW, VLstm, run_vlstm, vlstm_sizes

VLSTM_MINIBATCH = 128
VLSTM_LEARNING_RATE = 4e-3
PROBE_DROPOUT = 0.1  # few tanks have every probe
MAX_GRADIENT_NORM = 1.0
MAX_WINDOWS = 24_000  # bounds the time and memory that training takes
MIN_STRIDE = 2  # neighbouring windows are nearly the same


class Windows(NamedTuple):
    """Training examples: days of measurements, and the 12 hours that followed each."""

    past: np.ndarray  # (n, WINDOW, CHANNELS), NaN where nothing was measured
    future: np.ndarray  # (n, STEPS, CHANNELS), NaN too for a channel with no fresh past


def windows_of(wines: Sequence[Wine]) -> Windows:
    """Cut some wines into evenly spaced windows, no more than MAX_WINDOWS in all."""
    stride = max(sum(len(wine.slots) for wine in wines) // MAX_WINDOWS + 1, MIN_STRIDE)
    found = [np.empty((0, CHANNEL_COUNT, WINDOW + STEPS))]
    for position, wine in enumerate(wines):
        padded = np.pad(wine.slots, ((WINDOW - 1, STEPS), (0, 0)), constant_values=np.nan)
        found.append(sliding_window_view(padded, WINDOW + STEPS, axis=0)[position % stride :: stride])
    past, future = np.split(np.concatenate(found, dtype=np.float32).swapaxes(1, 2), [WINDOW], axis=1)
    future = np.where(np.isfinite(past[:, -FRESH:]).any(axis=1, keepdims=True), future, np.nan)
    useful = np.isfinite(future).any(axis=(1, 2))
    return Windows(past[useful], future[useful])


def no_change(past: Array) -> Array:
    """Forecast that each channel stays at its latest value. This is the baseline to beat."""
    latest = (np.isfinite(past) * np.arange(WINDOW)[:, None]).argmax(axis=1, keepdims=True)
    return np.take_along_axis(past, latest, axis=1).repeat(STEPS, axis=1)


def scaled_rmse(forecast: Callable[[Array], Array], windows: Windows, span: Array) -> float:
    """Return a forecaster's root mean square error, with each channel divided by its span."""
    starts = range(0, len(windows.past), VLSTM_MINIBATCH)
    forecasts = [forecast(windows.past[start : start + VLSTM_MINIBATCH]) for start in starts]
    if not forecasts:
        return math.nan
    return float(np.sqrt(np.nanmean(((np.concatenate(forecasts) - windows.future) / span) ** 2)))


def train_vlstm(
    windows: Windows, cells: int, layers: int, epochs: int, seed: int, after_epoch: Callable[[], None]
) -> VLstm:
    """Return a new network of this size, trained on the windows."""
    torch.set_num_threads(1)  # The weights must not depend on the number of cores.
    torch.manual_seed(seed)
    network = TorchLayers(vlstm_sizes(cells, layers))
    past, future = map(torch.from_numpy, windows)
    values = past.flatten(0, 1)
    low = values.nan_to_num(torch.inf).amin(dim=0)
    high = values.nan_to_num(-torch.inf).amax(dim=0)
    span = torch.where(high > low, high - low, 1)
    network.weight("low").copy_(torch.where(high >= low, low, 0))
    network.weight("span").copy_(span)

    optimiser = torch.optim.Adam(network.parameters())
    steps = epochs * math.ceil(len(past) / VLSTM_MINIBATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, VLSTM_LEARNING_RATE, total_steps=steps + 1)
    for _ in range(epochs):
        for rows in torch.randperm(len(past)).split(VLSTM_MINIBATCH):
            lacking = torch.rand(len(rows), 1, CHANNEL_COUNT) < PROBE_DROPOUT
            errors = run_vlstm(network, past[rows].masked_fill(lacking, torch.nan)) - future[rows]
            optimiser.zero_grad()
            ((errors.nan_to_num() / span / USUAL_CHANGE) ** 2).mean().backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM)
            optimiser.step()
            schedule.step()
        after_epoch()
    return VLstm(network.weights())
