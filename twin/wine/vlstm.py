"""V-LSTM, the network that forecasts a wine's six channels for 12 hours from their last day."""

import numpy as np

from fermtwin.twin.chemistry.units import Array
from fermtwin.twin.forecast.layers import Constant, Layers, Linear, Lstm, NumpyLayers, Sizes, Values
from fermtwin.twin.forecast.network import STEPS
from fermtwin.twin.formats.model_file import Weights
from fermtwin.twin.wine.channels import NAMES

WINDOW = 48  # slots of the past that the network reads
FRESH = 4  # a channel with no value in these last slots is not forecast
CHANNEL_COUNT = len(NAMES)
USUAL_CHANGE = 0.05  # in 12 h, as a share of a channel's range


class VLstm:
    """A trained V-LSTM, whose size follows from its weights."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.cells = weights["lstm.weight_hh_l0"].shape[1]
        self.layer_count = sum("lstm.weight_hh" in name for name in weights)
        self._layers = NumpyLayers(vlstm_sizes(self.cells, self.layer_count), weights)

    @property
    def span(self) -> Array:
        """Each channel's range in training."""
        return self._layers.weight("span")

    def forecast(self, past: Array) -> Array:
        return run_vlstm(self._layers, past)


def vlstm_sizes(cells: int, layer_count: int) -> Sizes:
    """Return stacked LSTM layers and two dense ones. `low` and `span` scale each channel to its range in training."""
    return {
        "lstm": Lstm(3 * CHANNEL_COUNT, cells, layer_count),
        "dense.0": Linear(cells, CHANNEL_COUNT * cells),
        "dense.2": Linear(CHANNEL_COUNT * cells, STEPS * CHANNEL_COUNT),
        "low": Constant((CHANNEL_COUNT,)),
        "span": Constant((CHANNEL_COUNT,)),
    }


def run_vlstm(layers: Layers, past: Values) -> Values:
    """Forecast each channel in its own unit, as a change from now. A channel with no fresh value gets NaN.

    `past` has the shape (n, WINDOW, CHANNELS), with NaN where nothing was measured.
    """
    xp, low, span = layers.xp, layers.weight("low"), layers.weight("span")
    scaled = (past - low) / span
    is_measured = xp.isfinite(scaled)
    fresh_count = is_measured[:, -FRESH:].sum(1)[:, None]
    now = xp.nansum(scaled[:, -FRESH:], 1)[:, None] / fresh_count.clip(1)
    from_now = xp.arcsinh((scaled - now) / USUAL_CHANGE) * (fresh_count > 0)
    inputs = xp.nan_to_num(xp.concatenate([2 * scaled - 1, from_now, is_measured], axis=-1))
    outputs, _ = layers.run_lstm("lstm", inputs)
    hidden = layers.run_linear("dense.0", outputs[:, -1]).clip(0)
    change = USUAL_CHANGE * layers.run_linear("dense.2", hidden).reshape(-1, STEPS, CHANNEL_COUNT)
    return xp.where(fresh_count > 0, low + span * (now + change), np.nan)
