"""Every file that release 0.1.0 stored opens whole."""

import json
import tomllib
from dataclasses import asdict

import pytest
from safetensors.numpy import load_file

from fermtwin.control import Cellar
from fermtwin.services.report.scores import Scores
from fermtwin.services.settings import load_settings
from fermtwin.simulators import load_scenario
from fermtwin.twin import InputError, InputsLost, parse_input, parse_output
from fermtwin.twin.forecast.model import load_model
from fermtwin.twin.formats.recipe_file import load_recipe
from fermtwin.twin.schema.references import load_references
from fermtwin.twin.wine.model import load_wine_model
from helpers import alerts, at, only


def lost(old, new, path=""):
    """The places at which a value of the old JSON is missing from the new, which may have gained fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [place for key in old for place in lost(old[key], new.get(key, "missing"), f"{path}/{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [place for n, pair in enumerate(zip(old, new, strict=True)) for place in lost(*pair, f"{path}/{n}")]
    return [] if old == new else [path]


@pytest.fixture
def snapshot(stored):
    return {key: state.encode() for key, state in json.loads((stored / "snapshot.json").read_text()).items()}


def leaves(value):
    """Every number and text in some JSON, wherever it is."""
    if isinstance(value, dict | list):
        return [leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in leaves(item)]
    return [value]


def test_a_snapshot_keeps_every_value_wherever_it_is_now_stored(snapshot):
    cellar = Cellar.restore(snapshot)
    again = Cellar.restore(cellar.snapshot()).snapshot()
    for key in [key for key in snapshot if key.startswith("tank:")]:
        stored, batch = json.loads(snapshot[key]), cellar.tank(key[5:]).batch
        kept = leaves(json.loads(again[key]))
        if batch:  # These now follow from the record.
            kept += asdict(batch.mass_balance).values()
            del stored["batch"]["dry_plato"]
            assert stored["batch"].pop("top_plato") == pytest.approx(batch.series().first_plato, abs=0.05)
        else:  # The archive has what the diary said of ended batches.
            del stored["diary"], stored["announced"]
        # An alert's words no longer begin with its tank, and a mode is now part of a state.
        old = {str(leaf).removeprefix(f"{key[5:]}: ") for leaf in leaves(stored)}
        assert old - set(map(str, kept)) <= {"advise"}
    assert (cellar.now, cellar.settings[0].temp_unit) == (at(100.01), "f")
    assert cellar.awaited() == [at(100.1)]


def test_a_checkpoint_that_is_laid_over_one_of_the_release_opens(snapshot, expected):
    cellar = Cellar.restore(snapshot)
    cellar.process([InputsLost(time=at(100), accepted=True), *map(parse_input, expected["inputs"][:2])])
    layered = snapshot | cellar.checkpoint()
    assert layered["tank:FV4"] == snapshot["tank:FV4"] and Cellar.restore(layered).snapshot() == cellar.snapshot()


def test_a_snapshot_keeps_its_batches_alerts_and_modes(snapshot):
    cellar = Cellar.restore(snapshot)
    tanks = {tank.tank_id: tank for tank in cellar.statuses()}
    assert {name: tank.batch and (tank.batch.batch_id, tank.batch.mode) for name, tank in tanks.items()} == {
        "BT1": ("B5", "advise"),
        "FV1": ("B1", "automatic"),
        "FV2": ("B2", "advise"),
        "FV3": ("W1", "advise"),
        "FV4": None,
    }
    standing = {one.alert.kind: (one.acknowledged, [*one.delivered]) for one in tanks["FV2"].notices}
    assert standing == {
        "off_reference": (False, ["ntfy 1234"]),
        "stuck": (True, []),
        "temperature_high": (False, []),
    }
    assert alerts(cellar.process([InputsLost(time=at(100), accepted=True)]), "inputs_lost", "cleared")


def test_a_snapshot_goes_on_as_it_did_under_the_release(snapshot, expected):
    outputs = Cellar.restore(snapshot).process(map(parse_input, expected["inputs"]))
    before = [parse_output(json.dumps(output)) for output in expected["outputs"]]
    assert only("setpoint", outputs) == only("setpoint", before) != [] and not only("alert", outputs)
    forecasts = (sorted(only("forecast", some), key=lambda forecast: forecast.id) for some in (outputs, before))
    for now, then in zip(*forecasts, strict=True):
        assert now.id == then.id and now.plato.median == pytest.approx(then.plato.median, abs=0.3)
        assert now.abv_percent == pytest.approx(then.abv_percent, abs=0.2)
    assert "°F" in only("proposal", outputs)[0].reason


@pytest.mark.parametrize(
    ("key", "old", "new"),
    [
        ("tank:FV1", "supervisor", "overseer"),
        ("tank:FV2", "quantities", "channels"),
        ("tank:FV3", "rate_plato_per_day", "rate"),
        ("clock", "ticking", "running"),
    ],
)
def test_a_field_that_is_not_known_is_refused_and_not_dropped(snapshot, key, old, new):
    with pytest.raises(InputError, match=f"'{key}' cannot be opened.*{new}: unknown field"):
        Cellar.restore(snapshot | {key: snapshot[key].replace(old.encode(), new.encode())})


@pytest.mark.parametrize(("entry", "reason"), [({"boilers": b"{}"}, "boilers"), ({"version": b"99"}, "format 99")])
def test_an_entry_or_a_version_that_is_not_known_is_refused(snapshot, entry, reason):
    with pytest.raises(InputError, match=reason):
        Cellar.restore(snapshot | entry)


@pytest.mark.parametrize(("name", "load"), [("forecaster", load_model), ("wine", load_wine_model)])
def test_a_model_keeps_every_weight(stored, tmp_path, name, load):
    load(stored / f"{name}.safetensors").save(tmp_path / "again")
    old, new = load_file(stored / f"{name}.safetensors"), load_file(tmp_path / "again")
    assert old and all((weight == new[key]).all() for key, weight in old.items())


def test_a_calibration_gives_the_answers_that_it_gave(stored, expected, fermtwin):
    def numbers(table):
        return [float(cell) for row in table.splitlines()[1:] for cell in row.split(",")[1:6]]

    predicted = fermtwin("nir", "predict", stored / "calibration.nir", stored / "spectra.csv").stdout
    assert numbers(predicted) == pytest.approx(numbers(expected["predicted"]), rel=1e-3)


def test_a_recipe_a_scenario_bands_and_scores_keep_every_value(stored, expected):
    opened = [
        (expected["recipe"], load_recipe(stored / "recipe.toml")),
        (tomllib.loads((stored / "scenario.toml").read_text()), load_scenario(stored / "scenario.toml")),
        (json.loads((stored / "references.json").read_text()), load_references(stored / "references.json")),
        (json.loads(text := (stored / "scores.json").read_text()), Scores.model_validate_json(text)),
    ]
    assert [lost(old, new.model_dump(mode="json")) for old, new in opened] == [[]] * 4


def test_settings_keep_every_value(stored, monkeypatch):
    monkeypatch.chdir(stored)
    settings = load_settings()
    opened = settings.model_dump(mode="json") | {"notify": [url.get_secret_value() for url in settings.notify]}
    for name in ("kafka_password", "redis", "metrics_token", "mqtt"):
        opened[name] = getattr(settings, name).get_secret_value()
    assert lost(tomllib.loads((stored / "fermtwin.toml").read_text()), opened) == []
