"""A backtest gives what one cellar would, however its work is shared out and whatever it works out ahead."""

import numpy as np
import pytest

from fermtwin.control import Cellar
from fermtwin.services.backtest import jobs, workers
from fermtwin.services.playback import events_of, separated
from fermtwin.twin import FermtwinError, Sample
from fermtwin.twin.batch.models import Models
from fermtwin.twin.chemistry.units import Units
from fermtwin.twin.forecast.features import Context
from fermtwin.twin.forecast.model import ForecastRequest, shipped_model
from fermtwin.twin.forecast.precomputed import PrecomputedModel, WholeGrid
from fermtwin.twin.schema.batch_log import BatchLog
from helpers import ALE, at, kinds, readings, started


def log(number, from_h, tank_id, **how):
    """Return a batch of one brand, which is pitched at `from_h`."""
    measured = [
        one.model_copy(update={"time": one.time + (at(from_h) - at(0))}) for one in readings(tank_id=tank_id, **how)
    ]
    return BatchLog(started(from_h, tank_id, f"B{number}", brand="Pale", og_plato=12), measured)


@pytest.fixture(scope="module")
def logs():
    by_hand = [log(number, 100 * number, f"FV{number % 2}", until_h=170, every_h=24) for number in range(4)]
    silent = log(4, 250, "FV2", until_h=30, ph=4.6)
    del silent.readings[20:36]
    corrected = log(5, 300, "FV3", until_h=20)
    corrected.samples.append(Sample(tank_id="FV3", time=at(310), plato=ALE(10) + 0.5))
    return separated([*by_hand, silent, corrected])


@pytest.fixture
def on_two_cores(monkeypatch):
    monkeypatch.setattr(jobs, "FEWEST_SLOTS", 1)
    monkeypatch.setattr(workers, "SLOTS_PER_PROCESS", 1)
    monkeypatch.setattr(workers, "_core_count", lambda: 2)


def test_two_processes_give_the_outputs_and_the_score_of_one_cellar(logs, on_two_cores):
    cellar, shares = Cellar(), []
    expected = cellar.process(events_of(logs))
    outputs, score = workers.run_backtest(logs, Models(), Units(), shares.append)
    assert "sensor_silent" in kinds(expected) and cellar.score().batches >= 3
    assert sorted(outputs, key=lambda one: one.batch_id) == sorted(expected, key=lambda one: one.batch_id)
    assert score == cellar.score() and sum(shares) == pytest.approx(1)


def test_a_brands_oldest_batches_are_set_aside_as_one_cellar_does_it(monkeypatch):
    monkeypatch.setattr("fermtwin.twin.profiles.memory.USED_PER_BRAND", 2)
    logs = separated([log(number, 24 * number, f"FV{number}", until_h=97, every_h=24) for number in range(9)])
    cellar = Cellar()
    expected = cellar.process(events_of(logs))
    outputs, _ = workers.run_backtest(logs, Models(), Units(), lambda share: None)
    assert cellar.score().batches == 2
    assert sorted(outputs, key=lambda one: one.batch_id) == sorted(expected, key=lambda one: one.batch_id)


def test_a_process_that_dies_fails_the_backtest_and_leaves_no_batch_out_in_silence(logs, on_two_cores, monkeypatch):
    monkeypatch.setattr(workers.sys, "executable", "false")
    with pytest.raises(FermtwinError, match="ended with status 1"):
        workers.run_backtest(logs, Models(), Units(), lambda share: None)


@pytest.mark.parametrize("every_slots", [1, 5, 48])
def test_nothing_of_a_batchs_future_reaches_a_precomputed_forecast(every_slots):
    whole, rng = np.full((200, 4), np.nan), np.random.default_rng(0)
    whole[::every_slots] = rng.normal((8, 20, 4.5, 20), 0.3, whole[::every_slots].shape)
    whole[:100, 2] = np.nan  # Its pH probe goes in later.
    revised = whole[:97] + 0.5
    requests = [ForecastRequest(grid, Context()) for grid in (whole[:1], whole[:97], whole[:98], whole[:145], revised)]
    precomputed = PrecomputedModel(shipped_model(), [WholeGrid(Context(), whole.ravel())]).run(requests)
    for ours, plain in zip(precomputed, shipped_model().run(requests), strict=True):
        np.testing.assert_allclose([ours.plato, ours.ph], [plain.plato, plain.ph], atol=1e-9)
    assert precomputed[0].state is None and precomputed[-1].state is not None  # Only the last was run by itself.
