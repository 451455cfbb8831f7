"""The wine models: their conversions, their accuracy on simulated wines, their fitting, and a tank's forecast."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from fermtwin.simulators import Brew, Scenario, draw_batches
from fermtwin.simulators.live import LiveCellar
from fermtwin.simulators.records import training_wines
from fermtwin.twin import InputError
from fermtwin.twin.chemistry.units import plato_from_baume
from fermtwin.twin.wine.alcohol import AlcoholEstimator
from fermtwin.twin.wine.channels import ETHANOL, NAMES
from fermtwin.twin.wine.conversions import apparent_sugar_g_l, dissolved_co2_g_l, ethanol_g_l
from fermtwin.twin.wine.fitting import alcohol_r2, fit_wine, vlstm_errors
from fermtwin.twin.wine.model import WineModel, load_wine_model, shipped_wine_model
from helpers import PITCH, only, readings, run, tick, unadvised


@cache
def wines(plant="fuzzy"):
    return list(training_wines(8, seed=77, plant=plant))


def without(wine, *names):
    return replace(wine, slots=np.where(np.isin(NAMES, names), np.nan, wine.slots))


def test_the_probes_conversions():
    assert plato_from_baume(12.0) == pytest.approx(1.8 * 12, abs=0.1)
    assert apparent_sugar_g_l(21.6) == pytest.approx(235.5, abs=0.5)
    assert dissolved_co2_g_l(10_000.0) == pytest.approx(7.262e-3, rel=1e-3)
    assert ethanol_g_l(1_000.0) == pytest.approx(7.537, rel=1e-3)


@pytest.mark.parametrize("plant", ["fuzzy", "coleman"])
def test_the_shipped_models_on_new_wines(plant):
    model = shipped_wine_model()
    assert alcohol_r2(model.estimator, wines(plant)) > 0.95
    assert alcohol_r2(model.estimator, [without(wine, "biomass_g_l", "ph") for wine in wines(plant)]) > 0.95
    error, no_change = vlstm_errors([model.network], wines(plant))
    assert error < min(0.08, 0.8 * no_change)


def test_the_estimator_learns_a_winerys_own_yield_from_daily_lab_values():
    def own(wine):
        slots = without(wine, "biomass_g_l", "co2_g_l").slots
        slots[:, ETHANOL] = np.where(np.arange(len(slots)) % 48 == 0, 0.8 * slots[:, ETHANOL], np.nan)
        return replace(wine, slots=slots)

    training, test = [*map(own, wines()[:6])], [*map(own, wines()[6:])]
    assert alcohol_r2(AlcoholEstimator.fit(training), test) > 0.97 > alcohol_r2(shipped_wine_model().estimator, test)


def test_an_estimate_uses_only_the_past():
    estimator, wine = shipped_wine_model().estimator, wines()[0]
    np.testing.assert_allclose(
        estimator.estimate(wine)[:200], estimator.estimate(replace(wine, slots=wine.slots[:200]))
    )


def test_the_search_tries_cells_and_then_layers(tmp_path):
    short = [replace(wine, slots=wine.slots[:300]) for wine in wines()[:5]]
    fitted = fit_wine(short, (4, 24), (1, 2), 0, lambda share: None)
    network, trials = fitted.tuned
    assert [trial[:2] for trial in trials] == [(4, 1), (24, 1), (network.cells, 2)]
    model = WineModel(fitted.estimator, network)
    model.save(tmp_path / "wine")
    assert load_wine_model(tmp_path / "wine").forecast(short[0]) == model.forecast(short[0])
    with pytest.raises(InputError, match="nothing to fit"):
        fit_wine([without(wine, *NAMES) for wine in short], (4,), (1,), 0, lambda share: None)


def test_a_tank_with_a_nose_gets_the_wine_forecast():
    brew = Brew(name="FV1", style="red-wine", plant="coleman", sensor="nose-tongue", temp_c=25)
    cellar, events = LiveCellar(draw_batches(Scenario(days=4, tank=[brew])), PITCH), []
    for _ in range(12 * 60):
        events += cellar.step()
    wine = only("forecast", run(events, [tick(60.1)]))[-1].wine
    assert 7.89 * wine.abv_percent == pytest.approx(cellar.truth("FV1")["ethanol_g_l"], abs=4)
    for _ in range(12 * 12):
        cellar.step()
    assert wine.ethanol_g_l[-1] == pytest.approx(cellar.truth("FV1")["ethanol_g_l"], abs=6)
    assert all(len(getattr(wine, name)) == 24 for name in NAMES)


def test_other_tanks_and_unmeasured_channels_get_none():
    def wine(product, **probes):
        return only("forecast", run(unadvised(product=product), readings(5, plato=22.0, **probes)))[-1].wine

    assert wine("wine") is None and wine("beer", co2_ppm=900.0) is None
    assert wine("wine", co2_ppm=900.0).biomass_g_l is None
