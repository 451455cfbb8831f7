"""A network gives the same in NumPy, where it runs, as in torch, where it was trained."""

import subprocess
import sys

import numpy as np
import torch

from fermtwin.twin.forecast.features import ANCHORS, FEATURE_COUNT
from fermtwin.twin.forecast.layers import NumpyLayers
from fermtwin.twin.forecast.model import shipped_model
from fermtwin.twin.forecast.network import SIZES, STEPS, decode, encode
from fermtwin.twin.forecast.torch_layers import TorchLayers
from fermtwin.twin.wine.vlstm import CHANNEL_COUNT, WINDOW, VLstm, run_vlstm, vlstm_sizes


def test_the_forecaster_runs_as_it_was_trained():
    rng, weights, trained = np.random.default_rng(0), shipped_model().weights, TorchLayers(SIZES)
    trained.load(weights)
    inputs = [rng.normal(size=shape) for shape in ((3, 20, FEATURE_COUNT), (3, 2, ANCHORS), (3, STEPS))]

    def forecast(layers, features, anchors, plan_c):
        _, state = encode(layers, features[:, :15], [0, 1, 2])
        encoded, _ = encode(layers, features[:, 15:], [0, 1, 2], state)
        return decode(layers, encoded[:, -1], anchors, 3 * plan_c)

    in_torch = forecast(trained, *(torch.tensor(one).float() for one in inputs))
    for ours, theirs in zip(forecast(NumpyLayers(SIZES, weights), *inputs), in_torch, strict=True):
        np.testing.assert_allclose(ours, theirs.detach(), atol=1e-3)


def test_a_deep_vlstm_runs_as_it_was_trained():
    torch.manual_seed(0)
    trained, past = TorchLayers(vlstm_sizes(8, 3)), np.random.default_rng(0).random((4, WINDOW, CHANNEL_COUNT))
    past[past < 0.5] = np.nan
    forecast = VLstm(trained.weights()).forecast(past)
    np.testing.assert_allclose(forecast, run_vlstm(trained, torch.tensor(past).float()).detach(), atol=1e-5)
    assert np.isnan(forecast).any() and np.isfinite(forecast).any()


def test_a_cellar_runs_without_loading_torch():
    code = "import sys; from fermtwin.control import Cellar; Cellar(); assert 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-P", "-c", code], check=False).returncode == 0
