"""A float that is taken out and left in sanitiser does not rewrite the batch, and a ferment may still pass 0 °P."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from fermtwin.control import Cellar
from fermtwin.services.playback import with_ticks
from fermtwin.twin.schema.events import BatchStarted, Reading

PITCH = datetime(2026, 5, 1, tzinfo=UTC)
OUT_H = 130


def play(hours, plato, og_plato=14, product="beer"):
    """Return the forecasts, and the alerts that stand at the end by their kind."""
    started = BatchStarted(tank_id="FV1", batch_id="1", time=PITCH, og_plato=og_plato, product=product)
    readings = [
        Reading(tank_id="FV1", time=PITCH + timedelta(hours=at_h), plato=value, temp_c=19 + np.sin(at_h) / 10)
        for at_h, value in zip(hours.tolist(), plato.tolist(), strict=True)
        if np.isfinite(value)
    ]
    outputs = Cellar().process(list(with_ticks([started, *readings])))
    latest = {output.kind: output for output in outputs if output.type == "alert"}
    standing = {kind: alert for kind, alert in latest.items() if alert.state == "raised"}
    return [output for output in outputs if output.type == "forecast"], standing


@pytest.mark.parametrize(
    ("between_h", "between_plato", "noise_plato"),
    [(0, 0, 0.02), (8, np.nan, 0.02), (3, 28, 0.02), (0, 0, 0.2)],
    ids=["at once", "switched off", "lifted", "noisy"],
)
def test_a_float_in_sanitiser_leaves_a_finished_beer_as_it_was(between_h, between_plato, noise_plato):
    hours = np.arange(0, OUT_H + 30, 0.5)
    plato = 3.5 + 10.5 / (1 + np.exp((hours - 30) / 6))
    plato[hours > OUT_H] = between_plato
    plato[hours > OUT_H + between_h] = 0
    plato += np.random.default_rng(0).normal(0, noise_plato, len(hours))
    forecasts, standing = play(hours, plato)
    assert forecasts[-1].abv_percent == pytest.approx(5.8, abs=0.2)
    assert "finished" in standing
    assert standing["sensor_fault"].severity == "warning" and "out of the liquid" in standing["sensor_fault"].message


@pytest.mark.parametrize(("step_h", "gap"), [(0.5, (0, 0)), (0.5, (30, 44)), (0.5, (4, 50)), (24, (0, 0))])
def test_a_fast_ferment_may_end_at_the_gravity_of_water(step_h, gap):
    hours = np.arange(0, 73, step_h)
    plato = 14 / (1 + np.exp((hours - 28) / 4)) + np.random.default_rng(0).normal(0, 0.05, len(hours))
    plato[(gap[0] < hours) & (hours < gap[1])] = np.nan
    forecasts, standing = play(hours, plato)
    assert forecasts[-1].abv_percent == pytest.approx(7.5, abs=0.2) and "sensor_fault" not in standing
